"""opencode's database in both versions, version 1's rows dumped as JSON lines, and what `opencode export` prints."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from sqlite3 import Connection
from typing import Final

from headway._hosts.opencode import hook as opencode
from headway._transcripts.families import Member, families, related
from headway._transcripts.interface import Database, Format, Reader, Row, Run, Source
from headway._transcripts.opening import tables_in
from headway._wire.events import By
from headway._wire.fields import keyword, object_at, objects, total, words_in
from headway._wire.senders import sender_of

_TABLES: Final = {"session": {"message", "part"}, "session_v2": {"session_message"}}
"""Each version's table of sessions, and those that go with it."""
_Message = tuple[Row, list[Row]]
"""Its own fields, and its parts."""


def _run(id: str, messages: Iterable[_Message], created: int, parent: str | None) -> Run:
    timeline = Member(is_sub_agent=bool(parent))
    resent = False  # After compacting a context that overflowed, opencode 1 sends the last prompt again.
    for info, parts in messages:
        role, parts = keyword(info["role"]), [part | {"type": keyword(part["type"])} for part in parts]
        timeline.at(time := total(object_at(info, "time").get("created")))
        if (time or created) < created:
            continue  # A fork starts with copies of another session's messages.
        if role == "assistant":
            _add_response(timeline, info, parts)
            continue
        if not resent and (by := _sender(role, info, parts)):
            timeline.start_turn(by)
        resent = any(part.get("overflow") for part in parts)
    return timeline.run(id, parent)


def _sender(role: str, info: Row, parts: list[Row]) -> By | None:
    """None for a message that asks nothing of the model."""
    if role == "synthetic":
        metadata = object_at(info, "metadata")
        if metadata.get("source") == "goal":
            return "person" if info.get("description") or "The user resumed" in info["text"] else "host"
        return "event" if metadata.get("state") else None  # The state in which a background job ended.
    sent = [part for part in parts if not part.get("ignored") and part["type"] != "compaction"]
    if role != "user" or not (sent or "text" in info):
        return None
    if "text" in info or not all(part.get("synthetic") for part in sent):
        return "person"
    return "event" if sender_of(words_in(sent), "opencode") == "event" else "host"


def _add_response(timeline: Member, info: Row, parts: list[Row]) -> None:
    text, reasoning = (words_in([part for part in parts if part["type"] == kind]) for kind in ("text", "reasoning"))
    # The model had not finished writing the others.
    tools = [part for part in parts if part["type"] == "tool" and "raw" not in part["state"]]
    tools = [part for part in tools if part["state"]["status"] not in ("pending", "streaming")]
    if info.get("summary") is True or (info.get("error") and not (text or reasoning or tools)):
        return  # A compaction's, or a request that failed.
    timeline.start_response(_tokens(info), text, reasoning)
    timeline.start_step()
    calls = [(part.get("callID") or part["id"], part.get("tool") or part["name"], part["state"]) for part in tools]
    for id, tool, state in calls:
        timeline.call(id, *opencode.call(tool, state.get("input")))
    for id, tool, state in calls:
        if state["status"] != "running":
            timeline.answer(id, *opencode.outcome(tool, state))


def _tokens(info: Row) -> int | None:
    used = info.get("tokens", {})
    counts = [used.get("input"), used.get("output"), used.get("reasoning"), *used.get("cache", {}).values()]
    return total(used.get("total")) or total(*counts) or None


def _versions(tables: set[str]) -> list[str]:
    return [name for name, others in _TABLES.items() if {name, *others} <= tables]


def _in_database(connection: Connection, source: Source) -> Iterator[Run]:
    tables = tables_in(connection)
    # Version 2 copies version 1's sessions into its own tables, and either may have gone on with one since.
    rows: list[Row] = [
        dict(row, table=name) for name in _versions(tables) for row in connection.execute(f"SELECT * FROM {name}")
    ]
    rows.sort(key=lambda row: (row["time_created"], row["id"], row.get("time_updated", 0)))
    sessions, parents = {row["id"]: row for row in rows}, {row["id"]: row["parent_id"] for row in rows}
    for family in families(parents).values():
        runs = []
        for id in family:
            with source.reporting(f"session {id}"):
                is_old = sessions[id]["table"] == "session"
                stored = _messages_1(connection, id) if is_old else _messages_2(connection, id, tables)
                runs.append(_run(id, stored, sessions[id]["time_created"], parents[id]))
        yield from related(runs)


def _messages_1(connection: Connection, session: str) -> Iterator[_Message]:
    rows = connection.execute(
        "SELECT message.id, message.data, part.data FROM message JOIN part ON part.message_id = message.id"
        " WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id",
        (session,),
    )
    for (_, info), parts in groupby(rows, lambda row: row[:2]):
        yield json.loads(info), [json.loads(row[2]) for row in parts]


def _messages_2(connection: Connection, session: str, tables: set[str]) -> Iterator[_Message]:
    """A message holds its parts, unless they have rows of their own."""
    apart = defaultdict(list)
    if "session_part" in tables:
        query = "SELECT message_id, data FROM session_part WHERE session_id = ? ORDER BY message_id, ordinal"
        for id, data in connection.execute(query, (session,)):
            apart[id].append(json.loads(data))
    query = "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq"
    for id, kind, data in connection.execute(query, (session,)):
        info, parts = _exported(json.loads(data) | {"type": kind})
        yield info, apart[id] or parts


def _exported(message: Row) -> _Message:
    if "info" in message:  # Version 1.
        return message["info"], message["parts"]
    return message | {"role": message["type"]}, objects(message.get("content"), "content")


class _Reader(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._sessions: dict[str, Row] = {}
        self._messages: dict[str, list[tuple[int, str, Row]]] = defaultdict(list)
        self._parts: dict[str, dict[str, Row]] = defaultdict(dict)

    def add(self, row: Row) -> Iterable[Run] | None:
        if _is_export(row):
            info, messages = row["info"], map(_exported, row["messages"])
            created, parent = info.get("time", {}).get("created", 0), info.get("parentID")
            return [_run(info["id"], messages, created, parent)]
        table, columns = row.get("table"), row.get("row", {})
        if table == "session":
            self._sessions[columns["id"]] = columns
        elif table == "message":
            message = (columns["time_created"], columns["id"], json.loads(columns["data"]))
            self._messages[columns["session_id"]].append(message)
        elif table == "part":
            self._parts[columns["message_id"]][columns["id"]] = json.loads(columns["data"])
        return None

    def finish(self) -> list[Run]:
        runs = []
        for id in self._sessions | self._messages:
            session, stored = self._sessions.get(id, {}), sorted(self._messages[id], key=lambda each: each[:2])
            messages = ((info, [part for _, part in sorted(self._parts[key].items())]) for _, key, info in stored)
            with self.source.reporting(f"session {id}"):
                runs.append(_run(id, messages, session.get("time_created", 0), session.get("parent_id")))
        return related(runs)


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
    database=Database(recognises=lambda tables: bool(_versions(tables)), read=_in_database),
    find=_find,
)
