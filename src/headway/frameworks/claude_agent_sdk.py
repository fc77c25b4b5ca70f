"""Claude Agent SDK: this module's `query` and `HeadwayClient`, in place of the SDK's `query` and `ClaudeSDKClient`."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Final

from headway._core.messages import final_line
from headway._core.verdict import Verdict
from headway._guard import Guard
from headway._hosts.claude_code import hook as claude_code
from headway._wire.fields import tokens_in
from headway.frameworks._adapter import OnStop, Options, Shield, needs_extra
from headway.frameworks._stop import TurnStopped
from headway.frameworks._turn import Piece, Watch

with needs_extra("claude-agent-sdk"):
    import anyio.to_thread
    import claude_agent_sdk as sdk

__all__ = ["HeadwayClient", "query", "stop_verdict"]

_ENDED_BY_A_HOOK: Final = ("hook_stopped", "stop_hook_prevented")
_STATUS_SECONDS: Final = 10
"""Its answer may be queued behind messages that the caller has yet to read."""


async def query(
    *,
    prompt: str | AsyncIterable[dict[str, Any]],
    options: sdk.ClaudeAgentOptions | None = None,
    transport: sdk.Transport | None = None,
    guard: Guard | None = None,
    on_stop: OnStop = "end",
) -> AsyncIterator[sdk.Message]:
    """The SDK's `query`, with a guard."""
    session, stopped = _Session(Options(guard, on_stop), options), None
    async for message in sdk.query(prompt=prompt, options=session.options, transport=transport):
        try:
            message = await session.passed_on(message)
        except TurnStopped as error:
            if not isinstance(prompt, str):  # A stream of prompts may have no end to wait for.
                raise
            stopped = error  # Raised once Claude Code has saved the session and gone.
        else:
            yield message
    if stopped:
        raise stopped


class HeadwayClient(sdk.ClaudeSDKClient):
    """A `ClaudeSDKClient` with a guard."""

    def __init__(
        self,
        options: sdk.ClaudeAgentOptions | None = None,
        transport: sdk.Transport | None = None,
        *,
        guard: Guard | None = None,
        on_stop: OnStop = "end",
    ) -> None:
        self._headway = _Session(Options(guard, on_stop), options, self)
        super().__init__(self._headway.options, transport)

    async def receive_messages(self) -> AsyncIterator[sdk.Message]:
        async for message in super().receive_messages():
            yield await self._passed_on(message)

    async def receive_response(self) -> AsyncIterator[sdk.Message]:
        """When it waits for background agents, the SDK's own does not go through `receive_messages`."""
        async for message in super().receive_response():
            yield await self._passed_on(message)

    async def _passed_on(self, message: sdk.Message) -> sdk.Message:
        if await self._headway.cuts(message):
            # The answer may be queued behind messages that only this loop can read, so it is not waited for.
            with self._headway.shield, anyio.move_on_after(1):
                await self.interrupt()
        return await self._headway.passed_on(message)


def stop_verdict(result: sdk.Message) -> Verdict | None:
    """The verdict that ended the turn, if one did, from the turn's `ResultMessage`."""
    return result.verdict if isinstance(result, _StoppedResult) else None


@dataclass
class _StoppedResult(sdk.ResultMessage):
    verdict: Verdict = field(kw_only=True)


class _Session:
    """Hooks can end a turn, but only the stream of messages can tell the caller why."""

    def __init__(
        self, ours: Options, theirs: sdk.ClaudeAgentOptions | None, client: HeadwayClient | None = None
    ) -> None:
        self._client = client
        self._hints: dict[str, dict[str, Any] | None] = {}
        theirs = theirs or sdk.ClaudeAgentOptions()
        self._guard, self.shield = ours.guard, ours.shield
        ours.cannot_ask_again("Claude Code makes the requests")
        self._raises = ours.raises or theirs.output_format is not None
        self._stops: dict[object, Verdict] = {}
        """By prompt, oldest first: the caller may read a turn's result after the next turn has begun."""
        self._open_prompts = 0
        """Those whose result the caller has not read yet."""
        self._prompt: object = None
        self._watch: Watch | None = None
        self._cut = False
        self._counted: tuple[str | None, int] = None, 0
        self._history: list[sdk.Message] = []
        self._latest: sdk.Message | None = None
        hooks: dict[Any, list[sdk.HookMatcher]] = dict((theirs.hooks or {}).items())
        for event in claude_code.EVENTS:
            hooks[event] = [*hooks.get(event, ()), sdk.HookMatcher(hooks=[self._hook])]
        self.options = replace(theirs, hooks=hooks)

    async def cuts(self, message: sdk.Message) -> bool:
        """Whether to interrupt the response that is being streamed. Never if a later prompt may be under way."""
        if not isinstance(message, sdk.StreamEvent) or message is self._latest or message.parent_tool_use_id:
            return False
        with self.shield:
            if self._open_prompts > 1 or self._cut:
                return False
            if self._watch is None or message.event["type"] == "message_start":
                self._watch = Watch(self._guard.conversation(message.session_id).response(), self.shield, self._heed)
            return await self._watch.cuts(_pieces(message.event.get("delta", {})))
        return False

    def _heed(self, stop: Verdict) -> None:
        self._cut = True
        self._stops.setdefault(self._prompt, stop)

    async def passed_on(self, message: sdk.Message) -> sdk.Message:
        """The message as the caller gets it. One that has just come through here is not handled again."""
        if message is not self._latest:
            await self._count(message)
            self._latest = self._ending(message) if isinstance(message, sdk.ResultMessage) else message
            if self._raises and isinstance(message, sdk.AssistantMessage | sdk.UserMessage):
                self._history.append(message)
        return self._latest

    async def _count(self, message: sdk.Message) -> None:
        """Each block of a response comes as a message, with the response's usage so far."""
        with self.shield:
            if isinstance(message, sdk.AssistantMessage) and message.session_id and not message.parent_tool_use_id:
                tokens, (last_id, counted) = tokens_in(message.usage) or 0, self._counted
                self._counted = message.message_id, tokens
                more = tokens - counted if message.message_id == last_id else tokens
                await self._guard.conversation(message.session_id).aspent(more)

    def _ending(self, result: sdk.ResultMessage) -> sdk.ResultMessage:
        history, self._history = self._history, []
        self._open_prompts = max(0, self._open_prompts - 1)
        cut, self._cut = self._cut, False
        if not self._stops or not (cut or result.terminal_reason in _ENDED_BY_A_HOOK):
            return result
        if cut:  # Claude Code reports an interrupt as an error.
            result = replace(result, subtype="success", is_error=False, errors=None)
        stop = self._stops.pop(next(iter(self._stops)))
        result = _StoppedResult(
            **vars(replace(result, result=final_line(self._guard.policy.messages, stop))), verdict=stop
        )
        if self._raises:
            raise TurnStopped(stop, [*history, result])
        return result

    async def _hook(self, payload: Any, _call_id: str | None, _context: sdk.HookContext) -> Any:
        with self.shield, Shield(self._guard.conversation(payload["session_id"])):
            if payload["hook_event_name"] == "UserPromptSubmit":
                self._open_prompts, self._prompt = self._open_prompts + 1, payload.get("prompt_id")
            hints = await self._hints_of(payload.get("tool_name", ""))
            return await anyio.to_thread.run_sync(self._respond, payload, hints)
        return {}

    async def _hints_of(self, tool: str) -> dict[str, Any] | None:
        """No hook shows a tool's MCP annotations. A client can ask for them, once for each tool."""
        if self._client and tool.startswith("mcp__") and tool not in self._hints:
            self._hints[tool] = None
            with anyio.move_on_after(_STATUS_SECONDS):
                for server in (await self._client.get_mcp_status())["mcpServers"]:
                    for each in server.get("tools", ()):
                        name = re.sub("[^A-Za-z0-9_-]", "_", f"mcp__{server['name']}__{each['name']}")
                        self._hints[name] = {f"{key}Hint": hint for key, hint in each.get("annotations", {}).items()}
        return self._hints.get(tool)

    def _respond(self, payload: dict[str, Any], hints: dict[str, Any] | None) -> dict[str, Any]:
        reply = claude_code.respond(self._guard, payload | {"hints": hints})
        if "continue" in reply:
            reply["continue_"] = reply.pop("continue")
            if not payload.get("agent_id") and (stop := self._guard.conversation(payload["session_id"]).stopped):
                self._stops.setdefault(payload.get("prompt_id"), stop)
        return reply


def _pieces(delta: dict[str, Any]) -> Iterator[Piece]:
    yield delta.get("text", ""), "text"
    yield delta.get("thinking", ""), "reasoning"
    yield delta.get("partial_json", ""), "arguments"
