"""pi's sessions: a tree of entries in each file, read in the order in which they were written."""

import os
from collections.abc import Iterator
from pathlib import Path

from headway._hosts.pi import hook as pi
from headway._hosts.pi.install import INSTALLER
from headway._transcripts.interface import Format, Reader, Row, Run, Source, blocks_in
from headway._wire.fields import label, object_at, total, words_in
from headway._wire.timeline import Timeline


class _Sessions(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._id: str | None = None
        self._timeline = Timeline()
        self._forked_at = ""
        """A fork begins with a copy of its parent's entries, which are that session's calls."""

    def add(self, row: Row) -> Iterator[Run]:
        kind, timeline = row.get("type"), self._timeline
        if kind == "session":  # Files can be joined end to end.
            yield from self.finish()
            self._id, self._timeline = label(row.get("id")), Timeline()
            self._forked_at = str(row.get("timestamp")) if row.get("parentSession") else ""
        elif str(row.get("timestamp")) < self._forked_at:
            return
        elif kind == "custom_message" and timeline.response and not timeline.response.called:
            timeline.start_turn("event")  # An extension woke the agent.
        elif kind == "message":
            self._add_message(row["message"])

    def finish(self) -> Iterator[Run]:
        if self._id or self._timeline.events:
            yield Run(self._id or self.source.name, self._timeline.events)

    def _add_message(self, message: Row) -> None:
        timeline, role = self._timeline, message["role"]
        if role == "user":
            timeline.start_turn("person" if timeline.events else None)
        elif role == "toolResult":
            timeline.answer(message["toolCallId"], *pi.outcome(message.get("toolName", ""), message))
        elif role == "assistant":
            for call in add_response(timeline, message):
                timeline.call(call["id"], call["name"], call.get("arguments"))


def add_response(timeline: Timeline, message: Row) -> list[Row]:
    """Gives its calls, which are yet to be added. OpenClaw's responses have this shape too."""
    content, usage = message.get("content"), object_at(message, "usage")
    if message.get("stopReason") in ("error", "aborted") and not content:
        return []  # The model did not answer.
    tokens = total(*map(usage.get, ("input", "output", "cacheRead", "cacheWrite"))) or None
    timeline.start_response(tokens, words_in(content), words_in(content, "thinking"))
    timeline.start_step()
    return [block for block in blocks_in(content) if block.get("type") == "toolCall"]


def _find() -> Iterator[Path]:
    sessions = Path(os.environ.get("PI_CODING_AGENT_SESSION_DIR") or INSTALLER.folder() / "sessions").expanduser()
    yield from sessions.glob("*.jsonl")
    yield from sessions.glob("*/*.jsonl")


FORMAT = Format(
    name="pi",
    recognises=lambda row: "cwd" in row if row["type"] == "session" else "parentId" in row and "role" in row["message"],
    # OpenClaw is built on pi, and its rows are alike. It also names a fork's file in this way.
    names=lambda path: path.match("????-??-??T*Z_*.jsonl") and not path.match("agents/*/sessions/*"),
    reader=_Sessions,
    find=_find,
)
