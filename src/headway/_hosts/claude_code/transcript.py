"""Claude Code's sessions: a file for each, and one for each of its sub-agents."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from headway._hosts.claude_code.hook import cleaned, starts_turn
from headway._hosts.claude_code.install import INSTALLER
from headway._transcripts.interface import Format, Reader, Row, Source
from headway._wire.events import Run
from headway._wire.fields import is_set, keyword, label, object_at, objects, text_of, tokens_in
from headway._wire.timeline import Timeline

_BOOKKEEPING: Final = ("queue-operation", "file-history-snapshot", "api-request-route")
_NO_PROMPTS: Final = ("[Request interrupted", "<command-name>/compact", "<local-command-")


class _Agent:
    def __init__(self) -> None:
        self.timeline = Timeline()
        self._response: object = None
        self._prompt: object = None

    def add_response(self, message: Row) -> None:
        """A response is written a block to a row, and the first results can come between those rows."""
        for block in _blocks(message, "tool_use"):
            if self._response is None or message.get("id") != self._response:
                self.timeline.start_step(tokens_in(message.get("usage")))
            self._response = message.get("id")
            self.timeline.call(block["id"], block["name"], block.get("input"))

    def add_user_row(self, row: Row) -> None:
        message = row["message"]
        results = _blocks(message, "tool_result")
        for block in results:
            self.timeline.answer(block["tool_use_id"], cleaned(block.get("content")), is_set(block.get("is_error")))
        if results or is_set(row.get("isCompactSummary")):
            return
        # The host's own messages are marked as meta. So is a scheduled prompt, but it has an id of its own.
        new_prompt = row.get("promptId") not in (None, self._prompt)
        self._prompt = row.get("promptId")
        if new_prompt or not is_set(row.get("isMeta")):
            self.add_prompt(message.get("content"))

    def add_prompt(self, content: object) -> None:
        text = text_of(content)
        if starts_turn(text) and not text.startswith(_NO_PROMPTS):
            self.timeline.start_turn()
            self._response = None


class _Session(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._agents: dict[tuple[str, str | None], _Agent] = {}
        self._rows_seen: set[str] = set()

    def add(self, row: Row) -> None:
        kind, attachment = keyword(row.get("type")), object_at(row, "attachment")
        queued = kind == "attachment" and attachment.get("type") == "queued_command"
        if kind not in ("user", "assistant") and not queued:
            return
        if uuid := label(row.get("uuid")):
            if uuid in self._rows_seen:  # Written again after a compaction.
                return
            self._rows_seen.add(uuid)
        sub_agent = label(row.get("agentId")) or "sidechain" if is_set(row.get("isSidechain")) else None
        agent = self._agents.setdefault((label(row.get("sessionId")) or self.source.name, sub_agent), _Agent())
        if queued:  # Typed while the agent was at work.
            agent.add_prompt(attachment.get("prompt"))
        elif kind == "user":
            agent.add_user_row(row)
        else:
            agent.add_response(row["message"])

    def finish(self) -> Iterator[Run]:
        for (session, sub_agent), agent in self._agents.items():
            yield Run(sub_agent or session, agent.timeline.events, session if sub_agent else None)


def _blocks(message: Row, kind: str) -> list[Row]:
    content = message.get("content")
    blocks = [] if isinstance(content, str) else objects(content, "content")
    return [block for block in blocks if keyword(block.get("type")) == kind]


def _recognises(row: Row) -> bool:
    return ("parentUuid" in row and "sessionId" in row) or "leafUuid" in row or row.get("type") in _BOOKKEEPING


def _find() -> Iterator[Path]:
    projects = INSTALLER.folder() / "projects"
    yield from projects.glob("*/*.jsonl")
    yield from projects.glob("*/*/subagents/**/agent-*.jsonl")


FORMAT = Format(
    name="claude-code",
    recognises=_recognises,
    reader=_Session,
    find=_find,
    companions=("agent-*.meta.json", "tool-results/*", "sessions-index.json"),
)
