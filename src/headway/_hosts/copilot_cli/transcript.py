"""Copilot CLI's sessions: a log of events for each, with those of its sub-agents among them."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Final

from headway._hosts.copilot_cli.hook import cleaned, is_a_report, sessions_folder
from headway._transcripts.families import Member, related
from headway._transcripts.interface import Format, Reader, Row, Run, Source
from headway._wire.events import By
from headway._wire.fields import is_set, keyword, label, object_at, objects, text_of, total, words_in

_OWN_EVENTS: Final = ("session.start", "session.resume", "tool.execution_start", "tool.execution_complete")


class _Agent:
    def __init__(self) -> None:
        self.timeline = Member()
        self._tokens: int | None = None
        self._known: set[str | None] = set()
        """The calls that need no adding when they start."""

    def add(self, kind: str, data: Row) -> None:
        timeline, id = self.timeline, label(data.get("toolCallId"))
        if kind == "user.message":
            timeline.start_turn(_who_began(data) if timeline.events else None)
        elif kind == "system.notification" and is_a_report(keyword(object_at(data, "kind").get("type"))):
            timeline.start_turn("event")
        elif kind == "session.usage_record":  # It comes before its response.
            usage = object_at(data, "usage")
            self._tokens = total(usage.get("inputTokens"), usage.get("outputTokens"))
        elif kind == "assistant.message":
            self._add_message(data)
        elif kind == "tool.user_requested":
            self._known.add(id)
            timeline.changed()
        elif kind == "tool.execution_start" and id not in self._known:
            timeline.call(id, data["toolName"], data.get("arguments"))
        elif kind == "tool.execution_complete" and not is_set(data.get("isUserRequested")):
            timeline.answer(id, *_outcome(data))
            timeline.start_step()

    def _add_message(self, message: Row) -> None:
        if not total(message.get("chunkIndex")):  # A response may be written in several.
            self.timeline.start_response(self._tokens)
            self.timeline.start_step()
            self._tokens = None
        self.timeline.say(words_in(message.get("content")), words_in(message.get("reasoningText")))
        for request in objects(message.get("toolRequests"), "toolRequests"):
            self._known.add(label(request["toolCallId"]))
            self.timeline.call(request["toolCallId"], request["name"], request.get("arguments"))


def _who_began(message: Row) -> By:
    source = keyword(message.get("source")) or "user"
    if source.startswith("schedule"):
        return "schedule"
    is_typed = source.startswith(("user", "command")) and not is_set(message.get("isAutopilotContinuation"))
    return "person" if is_typed else "host"


def _outcome(data: Row) -> tuple[str, bool]:
    result, error = object_at(data, "result"), object_at(data, "error")
    text = cleaned(text_of(result.get("content") or error.get("message")))
    failed = (
        not is_set(data.get("success", True)) or label(object_at(data, "shellExecution").get("exitCode") or 0) != "0"
    )
    return text_of([text, *objects(result.get("binaryResultsForLlm"), "binaryResultsForLlm")]), failed


class _Sessions(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._id: str | None = None
        self._agents: dict[str | None, _Agent] = {}
        self._order = count()

    def add(self, row: Row) -> Iterator[Run]:
        kind, data = keyword(row.get("type")), object_at(row, "data")
        if kind == "session.start":  # Files can be joined end to end.
            yield from self.finish()
            self._id, self._agents = label(data.get("sessionId")), {None: _Agent()}
        elif data:
            name = label(row.get("agentId") or data.get("parentToolCallId"))
            agent = self._agents.setdefault(name, _Agent())
            agent.timeline.at(next(self._order))
            agent.add(kind, data)

    def finish(self) -> list[Run]:
        session = self._id or self.source.name
        return related(agent.timeline.run(name or session, name and session) for name, agent in self._agents.items())


def _find() -> Iterator[Path]:
    sessions = Path(sessions_folder(os.environ))
    yield from sessions.glob("*/events.jsonl")
    yield from sessions.glob("*.jsonl")  # As older versions kept them.


FORMAT = Format(
    name="copilot-cli",
    recognises=lambda row: row.get("type") in _OWN_EVENTS and isinstance(row.get("data"), dict),
    reader=_Sessions,
    find=_find,
    companions=("rewind-*snapshots/*.json", "session-state/*/session.db"),
)
