"""Gemini CLI's sessions: a log of changes to a list of messages or, from older versions, one document.

A message is written again as it progresses. What a compaction or a rewind removes did still happen, and is kept.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from headway._hosts.gemini_cli.hook import arguments, cleaned
from headway._hosts.gemini_cli.install import INSTALLER
from headway._transcripts.interface import Format, Reader, Row, Source
from headway._wire.events import Run
from headway._wire.fields import first_of, keyword, label, object_at, objects, text_of, total
from headway._wire.timeline import Timeline

_NO_PROMPTS: Final = (
    "<session_context>",
    "<state_snapshot>",
    "System: Potential loop detected",
    "[System: ",
    "Please continue.",
    "/compress",
)


class _Call(NamedTuple):
    id: object
    tool: object
    args: object
    outcome: tuple[str, bool] | None


class _Step(NamedTuple):
    tokens: int | None
    calls: list[_Call]


class _Session(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._header: Row = {}
        self._messages: dict[object, _Step | None] = {}
        """The responses that have calls, and None for each prompt."""
        self._unstamped: list[object] = []
        """The prompts since the last `$set`. One follows every new message, but for a compaction's copies."""

    def add(self, row: Row) -> Iterator[Run]:
        if "projectHash" in row:
            if self._header and row.get("sessionId") != self._header["sessionId"]:  # Files joined end to end.
                yield from self.finish()
                self._messages, self._unstamped = {}, []
            self._header = {key: row.get(key) for key in ("sessionId", "kind")}
        elif "$patch" in row:
            for copy in self._unstamped:
                del self._messages[copy]
        elif "$set" not in row:
            self._add_message(row)
            return
        for message in objects((object_at(row, "$set") or row).get("messages"), "messages"):
            self._add_message(message)
        self._unstamped = []

    def finish(self) -> Iterator[Run]:
        timeline = Timeline()
        for step in self._messages.values():
            if step is None:
                timeline.start_turn()
                continue
            timeline.start_step(step.tokens)
            for call in step.calls:
                timeline.call(call.id, call.tool, call.args)
            for call in step.calls:
                if call.outcome:
                    timeline.answer(call.id, *call.outcome)
        path = self.source.path
        parent = path.parent.name if path and self._header.get("kind") == "subagent" else None
        yield Run(label(self._header.get("sessionId")) or self.source.name, timeline.events, parent)

    def _add_message(self, message: Row) -> None:
        kind, key = keyword(message.get("type")), label(message.get("id")) or object()
        if kind == "gemini" and (calls := objects(message.get("toolCalls"), "toolCalls")):
            usage = object_at(message, "tokens")
            self._messages[key] = _Step(
                total(usage.get("input"), usage.get("output"), usage.get("thoughts")),
                [_Call(call["id"], call["name"], arguments(call.get("args")), _outcome(call)) for call in calls],
            )
        elif kind == "user" and key not in self._messages and _is_prompt(message.get("content")):
            self._messages[key] = None
            self._unstamped.append(key)


def _is_prompt(content: object) -> bool:
    if isinstance(content, list) and any(isinstance(part, dict) and "functionResponse" in part for part in content):
        return False
    return not text_of(content).lstrip().startswith(_NO_PROMPTS)


def _outcome(call: Row) -> tuple[str, bool] | None:
    """The result, and whether it is an error."""
    parts = objects(call.get("result"), "result")
    answer = next((object_at(part, "functionResponse") for part in parts if "functionResponse" in part), None)
    if answer is None:
        return None
    response = object_at(answer, "response")
    result = first_of(response, "error", "output")
    attachments = [*objects(answer.get("parts"), "parts"), *(part for part in parts if "functionResponse" not in part)]
    text = cleaned((response or "") if result is None else result)
    return text_of([{"text": text}, *attachments]), "error" in response


def _find() -> Iterator[Path]:
    for chats in (INSTALLER.folder() / "tmp").glob("*/chats"):
        yield from chats.rglob("*.jsonl")
        # When such a session is resumed, all of it is copied to a log.
        yield from (path for path in chats.rglob("*.json") if not path.with_suffix(".jsonl").exists())


FORMAT = Format(
    name="gemini-cli",
    recognises=lambda row: "sessionId" in row and "projectHash" in row,
    reader=_Session,
    find=_find,
)
