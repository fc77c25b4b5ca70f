"""opencode's database, its rows dumped as JSON lines, and what `opencode export` prints."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from sqlite3 import Connection

from headway._hosts.opencode import hook as opencode
from headway._transcripts.interface import Database, Format, Reader, Row, Source
from headway._wire.events import Called, Event, Returned, Run, TurnStarted
from headway._wire.fields import total

_Message = tuple[Row, list[Row]]
"""Its own fields, and its parts."""


def _events(messages: Iterable[_Message], created: int = 0) -> list[Event]:
    events: list[Event] = []
    resent = False  # After compacting a context that overflowed, opencode sends the last prompt again.
    for step, (info, parts) in enumerate(messages):
        if info.get("time", {}).get("created", created) < created:
            continue  # A fork starts with copies of another session's messages.
        if info["role"] != "user":
            events += _step(step, info, [part for part in parts if part["type"] == "tool"])
            continue
        if not resent and any(not part.get("synthetic") and part["type"] != "compaction" for part in parts):
            events.append(TurnStarted())
        resent = any(part.get("overflow") for part in parts)
    return events


def _step(step: int, info: Row, parts: list[Row]) -> list[Event]:
    calls: list[Event] = []
    results: list[Event] = []
    for part in parts:
        state = part["state"]
        if state["status"] == "pending" or "raw" in state:
            continue  # The model had not finished writing it.
        tool, args = opencode.call(part["tool"], state.get("input"))
        calls.append(Called(part["callID"], tool, args, step, None if calls else _tokens(info)))
        if state["status"] != "running":
            results.append(Returned(part["callID"], *opencode.outcome(part["tool"], state)))
    return calls + results


def _tokens(info: Row) -> int | None:
    used = info.get("tokens", {})
    counts = [used.get("input"), used.get("output"), used.get("reasoning"), *used.get("cache", {}).values()]
    return total(used.get("total")) or total(*counts) or None


def _in_database(connection: Connection, source: Source) -> Iterator[Run]:
    sessions = connection.execute("SELECT id, parent_id, time_created FROM session ORDER BY time_created, id")
    for id, parent, created in sessions.fetchall():
        with source.reporting(f"session {id}"):
            yield Run(id, _events(_stored_messages(connection, id), created), parent)


def _stored_messages(connection: Connection, session: str) -> Iterator[_Message]:
    rows = connection.execute(
        "SELECT message.id, message.data, part.data FROM message JOIN part ON part.message_id = message.id"
        " WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id",
        (session,),
    )
    for (_, info), parts in groupby(rows, lambda row: row[:2]):
        yield json.loads(info), [json.loads(row[2]) for row in parts]


class _Reader(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._sessions: dict[str, Row] = {}
        self._messages: dict[str, list[tuple[int, str, Row]]] = defaultdict(list)
        self._parts: dict[str, dict[str, Row]] = defaultdict(dict)

    def add(self, row: Row) -> Iterable[Run] | None:
        if _is_export(row):
            info, messages = row["info"], ((each["info"], each["parts"]) for each in row["messages"])
            return [Run(info["id"], _events(messages, info.get("time", {}).get("created", 0)), info.get("parentID"))]
        table, columns = row.get("table"), row.get("row", {})
        if table == "session":
            self._sessions[columns["id"]] = columns
        elif table == "message":
            message = (columns["time_created"], columns["id"], json.loads(columns["data"]))
            self._messages[columns["session_id"]].append(message)
        elif table == "part":
            self._parts[columns["message_id"]][columns["id"]] = json.loads(columns["data"])
        return None

    def finish(self) -> Iterator[Run]:
        for id in self._sessions | self._messages:
            session, stored = self._sessions.get(id, {}), sorted(self._messages[id], key=lambda each: each[:2])
            messages = ((info, [part for _, part in sorted(self._parts[key].items())]) for _, key, info in stored)
            with self.source.reporting(f"session {id}"):
                yield Run(id, _events(messages, session.get("time_created", 0)), session.get("parent_id"))


def _is_export(row: Row) -> bool:
    return "messages" in row and isinstance(info := row.get("info"), dict) and str(info.get("id")).startswith("ses")


def _recognises(row: Row) -> bool:
    return _is_export(row) or (row["table"] == "session" and row["row"]["id"].startswith("ses"))


def _find() -> Iterator[Path]:
    folder = opencode.xdg_folder("XDG_DATA_HOME", ".local", "share")
    yield from folder.glob("opencode*.db")  # Each release channel has its own.
    if (chosen := folder / os.environ.get("OPENCODE_DB", "")).is_file():
        yield chosen


FORMAT = Format(
    name="opencode",
    recognises=_recognises,
    reader=_Reader,
    database=Database(recognises={"session", "message", "part"}.issubset, read=_in_database),
    find=_find,
)
