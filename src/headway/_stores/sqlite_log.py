"""The intervention log of a SQLite store. It holds no arguments and no results."""

from time import time
from typing import Final

from msgspec import Struct, convert

from headway._core.canonical import printable
from headway._core.verdict import Intervention
from headway._stores.sqlite_file import SqliteFile

MOST_ROWS: Final = 10_000
_MOST_CHARACTERS: Final = 500
_COLUMNS: Final = "time, kind, conversation, agent, tool, call_id, rule, count, reason, observed"
INSERT: Final = f"INSERT INTO interventions (expires, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
TRIM: Final = f"DELETE FROM interventions WHERE id <= (SELECT max(id) FROM interventions) - {MOST_ROWS}"


class Logged(Struct, array_like=True):
    time: float
    kind: str
    conversation: str
    agent: str | None
    tool: str
    call_id: str
    rule: str
    count: int
    reason: str
    observed: bool


def row_of(event: Intervention, ttl: float) -> list[object]:
    now = time()
    return [now + ttl, now, *(_fit(getattr(event, name)) for name in Logged.__struct_fields__[1:])]


def recent(path: str, limit: int, conversation: str = "") -> list[Logged]:
    """The last interventions in the conversations whose id contains the given text, oldest first."""
    file = SqliteFile(path, writing=False)
    try:
        rows = file.execute(
            f"SELECT {_COLUMNS} FROM interventions WHERE expires > ? AND instr(conversation, ?) "
            "ORDER BY id DESC LIMIT ?",
            (time(), printable(conversation), min(limit, 2**62)),
            wait=2,
        )
    finally:
        file.close()
    return convert(rows[::-1], list[Logged], strict=False)


def _fit(value: object) -> object:
    """A model can make up a tool's name, of any length."""
    return printable(value[:_MOST_CHARACTERS]) if isinstance(value, str) else value
