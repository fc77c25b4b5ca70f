"""OpenClaw's sessions: events in its database, large ones in zstd, or the JSON lines that it used to keep."""

import json
from collections.abc import Iterable, Iterator
from io import BufferedReader, BytesIO
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Final

from headway._core.messages import is_ours
from headway._hosts.openclaw import hook as openclaw
from headway._transcripts.interface import Database, Format, Reader, Row, Source
from headway._transcripts.json_rows import value_in
from headway._transcripts.opening import text_stream
from headway._wire.events import Called, Event, Returned, Run, TurnStarted
from headway._wire.fields import text_of, total

_REPORT_RUN: Final = "announce:"
"""The run that a sub-agent's report starts in its parent."""


class _Session:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._run: str | None = None
        self._prompted = False
        self._step = 0
        self._calls: set[str] = set()

    def add(self, row: Row) -> None:
        if row.get("type") != "message":
            return
        message = row["message"]
        if message["role"] == "user":
            self._prompted |= _is_prompt(message)
        elif message["role"] == "assistant":
            self._note_turn(message)
            self._add_calls(message)
        elif message["role"] == "toolResult":
            self._add_result(message)

    def _add_result(self, message: Row) -> None:
        id, tool = message["toolCallId"], message.get("toolName", "")
        if id not in self._calls and tool:  # Of a call to an unknown tool, OpenClaw stores the result alone.
            self._note_turn(message)
            self._step += 1
            self.events.append(Called(id, tool, {"not recorded": id}, self._step, None))
        self.events.append(Returned(id, *openclaw.outcome(tool, message)))

    def _note_turn(self, message: Row) -> None:
        """A run is a turn, as it is to the plugin. Older versions record no runs."""
        run = message.get("__openclaw", {}).get("runId")
        if self._prompted if run is None else run != self._run and not run.startswith(_REPORT_RUN):
            self.events.append(TurnStarted())
        self._run, self._prompted = run or self._run, False

    def _add_calls(self, message: Row) -> None:
        self._step += 1
        usage = message.get("usage") or {}
        tokens = total(*map(usage.get, ("input", "output", "cacheRead", "cacheWrite"))) or None
        for block in message["content"] if isinstance(message.get("content"), list) else ():
            if block.get("type") == "toolCall":
                tool, args = openclaw.call(block["name"], block.get("arguments"))
                self.events.append(Called(block["id"], tool, args, self._step, tokens))
                self._calls.add(block["id"])
                tokens = None


def _is_prompt(message: Row) -> bool:
    reported = (message.get("provenance") or {}).get("sourceTool") == "subagent_announce"
    return not (reported or is_ours(text_of(message.get("content"))))


class _Reader(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._id: str | None = None
        self._session = _Session()

    def add(self, row: Row) -> Iterable[Run] | None:
        if row.get("type") != "session":
            self._session.add(row)
            return None
        earlier = list(self.finish())
        self._id, self._session = row["id"], _Session()
        return earlier

    def finish(self) -> Iterator[Run]:
        if self._id or self._session.events:
            yield Run(self._id or self.source.name, self._session.events)


def _in_database(connection: Connection, source: Source) -> Iterator[Run]:
    # A parent is named by a key, under which its sessions follow one another.
    sessions = connection.execute(
        "SELECT session_id, coalesce((SELECT session_id FROM session_windows AS parent"
        "  WHERE parent.session_key = coalesce(child.spawned_by, child.parent_session_key)"
        "  AND parent.created_at <= child.created_at ORDER BY parent.created_at DESC), spawned_by)"
        " FROM session_windows AS child ORDER BY created_at, session_id"
    ).fetchall()
    for id, parent in sessions:
        session, stored = _Session(), False
        rows = connection.execute("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq", (id,))
        names = [column[0] for column in rows.description]  # Older databases have no `event_zstd`.
        for values in rows:
            columns, stored = dict(zip(names, values, strict=True)), True
            with source.reporting(f"event {columns['seq']} of session {id}"):
                session.add(_event(columns))
        if stored:
            yield Run(id, session.events, parent)


def _event(columns: Row) -> Any:
    if columns["event_json"]:
        return json.loads(columns["event_json"])
    return value_in(text_stream(BufferedReader(BytesIO(columns["event_zstd"]))))


def _recognises(row: Row) -> bool:
    if row["type"] == "session":
        return "id" in row and "cwd" in row
    return row["type"] == "message" and "parentId" in row and "role" in row["message"]


def _find() -> Iterator[Path]:
    agents = openclaw.state_folder() / "agents"
    yield from agents.glob("*/agent/openclaw-agent.sqlite")
    for pattern in ("*.jsonl", "*.jsonl.reset.*", "*.jsonl.deleted.*"):
        yield from (path for path in agents.glob(f"*/sessions/{pattern}") if not any(map(path.match, _COMPANIONS)))


_COMPANIONS: Final = (
    "sessions/sessions.json",
    "*.trajectory.jsonl*",
    "*.trajectory-path.json",
    "sessions/*.checkpoint.*.jsonl*",
)

FORMAT = Format(
    name="openclaw",
    recognises=_recognises,
    reader=_Reader,
    database=Database(recognises={"transcript_events", "session_windows"}.issubset, read=_in_database),
    find=_find,
    companions=_COMPANIONS,
)
