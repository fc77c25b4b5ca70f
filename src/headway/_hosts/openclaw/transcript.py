"""OpenClaw's sessions: events in its database, large ones in zstd, or the JSON lines that it used to keep."""

import json
from collections.abc import Iterable, Iterator
from io import BufferedReader, BytesIO
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Final

from headway._core.messages import MARK
from headway._hosts.openclaw import hook as openclaw
from headway._hosts.pi.transcript import add_response
from headway._transcripts.families import Member, families, related
from headway._transcripts.interface import Database, Format, Reader, Row, Run, Source
from headway._transcripts.json_rows import value_in
from headway._transcripts.opening import text_stream
from headway._wire.events import By
from headway._wire.fields import label, object_at, text_of, total


class _Session:
    def __init__(self, parent_key: str | None = None) -> None:
        self.timeline = Member()
        self._parent_key = parent_key
        self._run: str | None = None
        self._prompts: list[Row] = []
        """Those that the model has yet to answer."""
        self._calls: dict[str, object] = {}

    def add(self, row: Row) -> None:
        if row.get("type") != "message":
            return
        message = row["message"]
        if message["role"] == "user" and MARK not in text_of(message.get("content"))[:80]:
            self._prompts.append(message)
        elif message["role"] == "assistant" and message.get("provider") != "openclaw":  # That is a copy of a notice.
            self._note_turn(message)
            for call in add_response(self.timeline, message):
                self._calls[call["id"]] = object_at(call, "arguments").get("code")
                self.timeline.call(call["id"], *openclaw.call(call["name"], call.get("arguments")))
        elif message["role"] == "toolResult":
            self._add_result(message)

    def _note_turn(self, message: Row) -> None:
        """A run is a turn, as it is to the plugin. Older versions record no runs, and no keys on real prompts."""
        run, now = object_at(message, "__openclaw").get("runId"), total(message.get("timestamp"))
        senders = [self._sender(each) for each in self._prompts if run is None or each.get("idempotencyKey")]
        if senders or run not in (None, self._run):
            by = "person" if "person" in senders else senders[-1] if senders else None
            self.timeline.start_turn("event" if run != self._run and str(run).startswith(openclaw.REPORT_RUN) else by)
            idle = (now - self.timeline.now) / 1000 if now and self.timeline.now else 0
            if by == "host" and idle >= openclaw.SHORTEST_WAIT_SECONDS:
                self.timeline.waited(idle)
        self._run, self._prompts = run or self._run, []
        self.timeline.at(now)

    def _sender(self, prompt: Row) -> By | None:
        provenance = object_at(prompt, "provenance")
        if self._parent_key and provenance.get("sourceSessionKey") == self._parent_key:  # A task from its parent.
            return None
        if not provenance or provenance.get("kind") == "external_user":
            return "person"
        return openclaw.SOURCES.get(label(provenance.get("sourceTool")), "host")

    def _add_result(self, message: Row) -> None:
        timeline, id, tool = self.timeline, message["toolCallId"], message.get("toolName", "")
        if id not in self._calls and tool:  # Of a call to an unknown tool, OpenClaw stores the result alone.
            self._note_turn(message)
            timeline.start_response()
            timeline.start_step()
            timeline.call(id, tool, {"not recorded": id})
        timeline.answer(id, *openclaw.outcome(tool, message))
        if "setTimeout" in str(self._calls.get(id)) and timeline.now and (now := total(message.get("timestamp"))):
            timeline.waited(max(0, now - timeline.now) / 1000)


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
        if self._id or self._session.timeline.events:
            yield Run(self._id or self.source.name, self._session.timeline.events)


def _in_database(connection: Connection, source: Source) -> Iterator[Run]:
    # A parent is named by a key, under which its sessions follow one another.
    sessions = connection.execute(
        "SELECT session_id, spawned_by, coalesce((SELECT session_id FROM session_windows AS parent"
        "  WHERE parent.session_key = coalesce(child.spawned_by, child.parent_session_key)"
        "  AND parent.created_at <= child.created_at ORDER BY parent.created_at DESC), spawned_by)"
        " FROM session_windows AS child WHERE session_id IN (SELECT session_id FROM transcript_events)"
        " ORDER BY created_at, session_id"
    ).fetchall()
    parents, keys = {id: parent for id, _, parent in sessions}, {id: key for id, key, _ in sessions}
    for family in families(parents).values():
        yield from related(_stored(connection, source, id, keys[id]).run(id, parents[id]) for id in family)


def _stored(connection: Connection, source: Source, id: str, parent_key: str | None) -> Member:
    session = _Session(parent_key)
    for columns in connection.execute("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq", (id,)):
        with source.reporting(f"event {columns['seq']} of session {id}"):
            session.add(_event(columns))
    return session.timeline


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
