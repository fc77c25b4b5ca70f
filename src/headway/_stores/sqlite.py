"""Conversations in a SQLite file, for the processes of one machine. A hook loads this, so it imports little."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from time import monotonic, time
from typing import TYPE_CHECKING, Final

from msgspec import convert
from msgspec.structs import asdict

from headway._core.state import Codec
from headway._core.verdict import Intervention
from headway._folders import default_database
from headway._stores.base import DAY, Options, T
from headway._stores.log import MOST_ENTRIES, Logged, entry_of
from headway._stores.shared import SharedStore, Steps, Stored, Swap
from headway._stores.sqlite_file import SqliteFile

if TYPE_CHECKING:
    from concurrent.futures import Executor

_SWEEP_EVERY_SECONDS: Final = 60
_SWEEP_ROWS: Final = 50
"""Expired rows are deleted this many at a time, so that no call is slow after a long absence."""
_COMMAND_WAIT_SECONDS: Final = 2


class SqliteStore(SharedStore):
    def __init__(self, path: str, codec: Codec, *, timeout: float, ttl: float, log_ttl: float) -> None:
        super().__init__(codec, timeout, path)
        self._file = SqliteFile(path)
        self._ttl, self._log_ttl = ttl, log_ttl
        self._sweep_at = 0.0
        self._worker: tuple[int, Executor] | None = None

    def exchange(self, key: str, swap: Swap | None, deadline: float) -> Stored | None:
        if swap and self._swapped(key, swap.old.data, swap.new, deadline):
            return None
        select = "SELECT CAST(state AS BLOB) FROM conversations WHERE key = ? AND expires > ?"
        rows = self._file.execute(select, (key, time()), deadline)
        return Stored(rows[0][0] if rows else None)

    async def arun(self, key: str, steps: Steps[T], deadline: float) -> T:
        return await self._in_worker(lambda: self.run(key, steps, deadline))

    def write_missed(self, key: str) -> None:
        if os.path.exists(self._file.path):  # Or it would bring back a database that was deleted.
            super().write_missed(key)

    def log(self, event: Intervention) -> None:
        self._log(event, self.log_deadline())

    async def alog(self, event: Intervention) -> None:
        deadline = self.log_deadline()
        await self._in_worker(lambda: self._log(event, deadline))

    def close(self) -> None:
        self._file.close()

    def _swapped(self, key: str, old: bytes | None, new: bytes | None, deadline: float) -> bool:
        now = time()
        values: tuple[object, ...]
        if old is None:
            statement = (
                "INSERT INTO conversations VALUES (?, ?, ?) ON CONFLICT (key) "
                "DO UPDATE SET expires = excluded.expires, state = excluded.state WHERE expires <= ?"
            )
            values = (key, now + self._ttl, new, now)
        elif new is None:
            statement, values = "DELETE FROM conversations WHERE key = ? AND CAST(state AS BLOB) = ?", (key, old)
        else:
            statement = (
                "UPDATE conversations SET expires = ?, state = ? "
                "WHERE key = ? AND expires > ? AND CAST(state AS BLOB) = ?"
            )
            values = (now + self._ttl, new, key, now, old)
        swapped = self._file.execute(statement, values, deadline) == [1]
        if swapped and monotonic() >= self._sweep_at:
            self._sweep(now)
        return swapped

    def _log(self, event: Intervention, deadline: float) -> None:
        entry = entry_of(event)
        row = asdict(entry) | {"expires": entry.time + self._log_ttl}
        insert = f"INSERT INTO interventions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self._file.execute(insert, list(row.values()), deadline)
        self._tidy("DELETE FROM interventions WHERE id <= (SELECT max(id) FROM interventions) - ?", (MOST_ENTRIES,))

    def _sweep(self, now: float) -> None:
        deleted = [
            self._tidy(
                f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE expires <= ? LIMIT ?)",
                (now, _SWEEP_ROWS),
            )
            for table in ("conversations", "interventions")
        ]
        if all(rows is not None and rows < _SWEEP_ROWS for rows in deleted):
            self._sweep_at = monotonic() + _SWEEP_EVERY_SECONDS

    def _tidy(self, statement: str, values: Sequence[object]) -> int | None:
        """How many rows were deleted, or None if the database is busy. It neither waits nor raises."""
        try:
            return int(self._file.execute(statement, values, 0)[0])
        except (OSError, sqlite3.Error):
            return None

    async def _in_worker(self, job: Callable[[], T]) -> T:
        """One thread of our own keeps calls in order, and out of the queue behind an agent's blocking tools."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        if self._worker is None or self._worker[0] != os.getpid():
            self._worker = (os.getpid(), ThreadPoolExecutor(1, "headway"))
        return await asyncio.get_running_loop().run_in_executor(self._worker[1], job)


def url_of(path: str) -> str:
    return f"sqlite:///{path}?"  # The last `?` starts the options, so the path may have one.


def located(url: str) -> tuple[str, Options]:
    """The file that a `sqlite://` URL names, and its options."""
    rest = url.removeprefix("sqlite://")
    place, _, query = rest.rpartition("?") if "?" in rest else (rest, "", "")
    if place == "/:memory:":
        raise ValueError("store: for a store in memory, use memory://")
    if place and (place[0] != "/" or place.endswith("/") or "\0" in place):
        raise ValueError("store: name a file, as in sqlite:///relative/path.db or sqlite:////absolute/path.db")
    path = os.path.expanduser(place[1:]) if place else default_database()
    return os.path.abspath(path), Options.of_query(query)


def from_url(url: str, codec: Codec) -> SqliteStore:
    path, options = located(url)
    timeout, ttl = options.seconds("timeout", 0.8), options.seconds("ttl", DAY)
    log_ttl = options.seconds("log_ttl", 30 * DAY)
    options.refuse_the_rest()
    return SqliteStore(path, codec, timeout=timeout, ttl=ttl, log_ttl=log_ttl)


def read_log(url: str) -> list[Logged]:
    """The file may have an older schema, which a reader leaves as it is."""
    with closing(SqliteFile(located(url)[0], writing=False)) as file:
        select = "SELECT * FROM interventions WHERE expires > ? ORDER BY id"
        rows = file.execute(select, (time(),), monotonic() + _COMMAND_WAIT_SECONDS)
    return convert([dict(row) for row in rows], list[Logged], strict=False)


def mark_allowed(path: str, entry: Logged) -> None:
    with closing(SqliteFile(path)) as file:
        update = "UPDATE interventions SET allowed = 1 WHERE time = ? AND conversation = ? AND call_id = ?"
        file.execute(update, (entry.time, entry.conversation, entry.call_id), monotonic() + _COMMAND_WAIT_SECONDS)
