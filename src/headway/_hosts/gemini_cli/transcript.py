"""Gemini CLI's sessions: a log of changes to a list of messages or, from older versions, one document.

A message is written again as it progresses. What a compaction or a rewind removes did still happen, and is kept.
"""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from headway._hosts.gemini_cli.hook import arguments, cleaned
from headway._hosts.gemini_cli.install import INSTALLER
from headway._transcripts.families import FamilyReader, Member
from headway._transcripts.interface import Format, Row, Run, Source
from headway._wire.events import By
from headway._wire.fields import first_of, keyword, label, object_at, objects, text_of, total, words_in
from headway._wire.senders import sender_of

_NO_RESPONSE: Final = "[The previous response was interrupted"


class _Call(NamedTuple):
    id: object
    tool: object
    args: object
    outcome: tuple[str, bool] | None


class _Response(NamedTuple):
    time: str | None
    tokens: int | None
    text: str
    reasoning: str
    calls: list[_Call]


class _Session(FamilyReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._header: Row = {}
        self._messages: dict[object, _Response | By] = {}
        """Of a prompt, only who sent it."""
        self._unstamped: list[object] = []
        """The new messages without calls since the last `$set`. One follows each, but for a compaction's copies."""

    def add(self, row: Row) -> Iterator[Run]:
        if "projectHash" in row:
            if self._header and row.get("sessionId") != self._header["sessionId"]:  # Files joined end to end.
                yield from self.runs()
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

    def runs(self) -> Iterator[Run]:
        path = self.source.path
        parent = path.resolve().parent.name if path and self._header.get("kind") == "subagent" else None
        yield self._timeline().run(label(self._header.get("sessionId")) or self.source.name, parent)

    def relatives(self, path: Path) -> list[Path]:
        """A session's file is named for the start of its id, and the folder of its sub-agents for all of it."""
        if self._header.get("kind") == "subagent":
            head = path.parents[1].glob(f"session-*-{glob.escape(path.parent.name[:8])}.jsonl")
            return [*head, *path.parent.glob("*.jsonl")]
        return list((path.parent / Path(str(self._header.get("sessionId"))).name).glob("*.jsonl"))

    def _timeline(self) -> Member:
        timeline = Member(is_sub_agent=self._header.get("kind") == "subagent")
        for message in self._messages.values():
            if not isinstance(message, _Response):
                timeline.start_turn(message)
                continue
            timeline.at(message.time)
            timeline.start_response(message.tokens, message.text, message.reasoning)
            timeline.start_step()
            for call in message.calls:
                timeline.call(call.id, call.tool, call.args)
            for call in message.calls:
                if call.outcome:
                    timeline.answer(call.id, *call.outcome)
        return timeline

    def _add_message(self, message: Row) -> None:
        kind, key = keyword(message.get("type")), label(message.get("id")) or object()
        found = (
            _response(message) if kind == "gemini" else _who_began(message.get("content")) if kind == "user" else None
        )
        if isinstance(found, _Response) and found.calls:
            self._messages[key] = found
            self._unstamped = [each for each in self._unstamped if each != key]
        elif found and key not in self._messages:
            self._messages[key] = found
            self._unstamped.append(key)


def _response(message: Row) -> _Response | None:
    text, usage = words_in(message.get("content")), object_at(message, "tokens")
    if text.startswith(_NO_RESPONSE):
        return None
    calls = objects(message.get("toolCalls"), "toolCalls")
    return _Response(
        label(message.get("timestamp")),
        total(usage.get("input"), usage.get("output"), usage.get("thoughts")),
        text,
        "\n".join(words_in(thought.get("description")) for thought in objects(message.get("thoughts"), "thoughts")),
        [_Call(call["id"], call["name"], arguments(call.get("args")), _outcome(call)) for call in calls],
    )


def _who_began(content: object) -> By | None:
    """None for a user message that asks nothing of the model."""
    if isinstance(content, list) and any(isinstance(part, dict) and "functionResponse" in part for part in content):
        return None
    by = sender_of(text_of(content), "gemini-cli") or "person"
    return None if by == "context" or by == "compaction" else by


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
