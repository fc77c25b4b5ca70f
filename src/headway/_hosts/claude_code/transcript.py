"""Claude Code's sessions: a file for each, and one for each of its sub-agents."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from headway._hosts.claude_code.hook import cleaned
from headway._hosts.claude_code.install import INSTALLER
from headway._transcripts.families import FamilyReader, Member
from headway._transcripts.interface import Format, Row, Run, Source, blocks_in
from headway._wire.events import Responded
from headway._wire.fields import is_set, keyword, label, object_at, text_of, tokens_in, words_in
from headway._wire.senders import sender_of

_BOOKKEEPING: Final = ("queue-operation", "file-history-snapshot", "api-request-route")
_ABOUT_A_SESSION: Final = ("ai-title", "custom-title", "agent-name", "last-prompt", "permission-mode")
_SUB_AGENTS: Final = "subagents/**/agent-*.jsonl"


class _Agent:
    def __init__(self, *, is_sub_agent: bool) -> None:
        self.timeline = Member(is_sub_agent=is_sub_agent)
        self._response: Responded | None = None
        self._response_id: object = None
        self._prompt_id: object = None
        self._seen: set[object] = set()

    def is_new(self, id: object, *content: object) -> bool:
        """A compaction or a resumed session writes rows again, perhaps under new uuids. Without an id, all is new."""
        key = id, hash(content)
        is_new = not id or key not in self._seen
        self._seen.add(key)
        return is_new

    def add_response(self, message: Row) -> None:
        """A response is written a block to a row, and the first results can come between those rows."""
        id, timeline = label(message.get("id")), self.timeline
        blocks = blocks_in(message.get("content"))
        text, reasoning = words_in(blocks), words_in(blocks, "thinking")
        calls = [block for block in blocks if keyword(block.get("type")) == "tool_use"]
        call_ids = (call["id"] for call in calls)
        if message.get("model") == "<synthetic>" or not self.is_new(id, text, reasoning, *call_ids):
            return
        if self._response is None or id is None or id != self._response_id:
            self._response, self._response_id = timeline.start_response(), id
        timeline.response = response = self._response
        if not response.called:  # Each row has the usage so far.
            response.tokens = tokens_in(message.get("usage"))
            timeline.start_step()
        timeline.say(text, reasoning)
        for call in calls:
            timeline.call(call["id"], call["name"], call.get("input"))

    def add_user_row(self, row: Row) -> None:
        message, prompt_id = row["message"], label(row.get("promptId"))
        results = [block for block in blocks_in(message.get("content")) if keyword(block.get("type")) == "tool_result"]
        for block in results:
            self.timeline.answer(block["tool_use_id"], cleaned(block.get("content")), is_set(block.get("is_error")))
        if results or is_set(row.get("isCompactSummary")):
            return
        if not self.is_new(prompt_id or label(row.get("timestamp")), text_of(message.get("content"))):
            return
        # The host's own messages are marked as meta. So is a scheduled prompt, but it has an id of its own.
        is_new_prompt = prompt_id not in (None, self._prompt_id)
        self._prompt_id = prompt_id
        if is_new_prompt or not is_set(row.get("isMeta")):
            self.add_prompt(message.get("content"), scheduled=is_new_prompt and row.get("turnOrigin") == "scheduled")

    def add_prompt(self, content: object, *, scheduled: bool = False) -> None:
        by = "schedule" if scheduled else sender_of(text_of(content), "claude-code") or "person"
        if by != "context" and by != "compaction":
            self.timeline.start_turn(by)


class _Session(FamilyReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._id: str | None = None
        self._agents: dict[tuple[str, str | None], _Agent] = {}
        self._rows_seen: set[str] = set()

    def add(self, row: Row) -> None:
        kind, attachment = keyword(row.get("type")), object_at(row, "attachment")
        self._id = label(row.get("sessionId")) or self._id
        queued = kind == "attachment" and attachment.get("type") == "queued_command"
        if kind not in ("user", "assistant") and not queued:
            return
        if uuid := label(row.get("uuid")):
            if uuid in self._rows_seen:  # A resumed session may copy it under its own id.
                return
            self._rows_seen.add(uuid)
        sub_agent = label(row.get("agentId")) or "sidechain" if is_set(row.get("isSidechain")) else None
        key = self._id or self.source.name, sub_agent
        agent = self._agents.get(key) or self._agents.setdefault(key, _Agent(is_sub_agent=bool(sub_agent)))
        agent.timeline.at(time := label(row.get("timestamp")))
        if kind == "user":
            agent.add_user_row(row)
        elif kind == "assistant":
            agent.add_response(row["message"])
        elif agent.is_new(time, text_of(attachment.get("prompt"))):  # Typed while the agent was at work.
            agent.add_prompt(attachment.get("prompt"))

    def runs(self) -> Iterator[Run]:
        """Older versions kept sub-agents in the session's own file."""
        for (session, sub_agent), agent in self._agents.items():
            yield agent.timeline.run(sub_agent or session, sub_agent and session)
        if self._id and not self._agents:
            yield Run(self._id, [])

    def relatives(self, path: Path) -> list[Path]:
        folder = next((each.parent for each in path.parents if each.name == "subagents"), path.with_suffix(""))
        files = list(folder.glob(_SUB_AGENTS))
        return [*files, Path(f"{folder}.jsonl")] if files else []


def _recognises(row: Row) -> bool:
    if "sessionId" in row and ("parentUuid" in row or row.get("type") in _ABOUT_A_SESSION):
        return True
    return "leafUuid" in row or row.get("type") in _BOOKKEEPING


def _find() -> Iterator[Path]:
    projects = INSTALLER.folder() / "projects"
    yield from projects.glob("*/*.jsonl")
    yield from projects.glob(f"*/*/{_SUB_AGENTS}")


FORMAT = Format(
    name="claude-code",
    recognises=_recognises,
    reader=_Session,
    find=_find,
    companions=("agent-*.meta.json", "tool-results/*", "sessions-index.json"),
)
