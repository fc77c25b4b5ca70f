"""Strands Agents: `Agent(hooks=[HeadwayHooks()])`."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway.frameworks._extras import needs_extra
from headway.frameworks._options import OnStop, Options
from headway.frameworks._shield import Shield
from headway.frameworks._stop import TurnStopped, final_text, metadata, stop_in
from headway.frameworks._turn import Turn

with needs_extra("strands"):
    from strands.agent import AgentResult
    from strands.hooks import (
        AfterInvocationEvent,
        AfterToolsEvent,
        BeforeInvocationEvent,
        BeforeToolCallEvent,
        BeforeToolsEvent,
        HookOrder,
        HookProvider,
        HookRegistry,
    )
    from strands.types.tools import ToolResult

__all__ = ["HeadwayHooks", "stop_verdict"]

_shield = Shield("the Strands adapter")
_PAUSES = ("interrupt", "checkpoint")


@dataclass
class _Run:
    turn: Turn
    request: object
    """The same for each pass of one request, as when a hook tells the agent to carry on."""
    wants_typed_output: bool = False


class HeadwayHooks(HookProvider):
    """One instance may serve many agents."""

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        self._options = Options(guard, on_stop)
        self._runs: WeakKeyDictionary[object, _Run] = WeakKeyDictionary()

    def register_hooks(self, registry: HookRegistry, **kwargs: Any) -> None:
        registry.add_callback(BeforeInvocationEvent, self._start)
        registry.add_callback(BeforeToolsEvent, self._check)
        registry.add_callback(BeforeToolCallEvent, self._refuse)
        # Last, to see results as the user's hooks leave them, and to raise only once the session is saved.
        registry.add_callback(AfterToolsEvent, self._record, order=HookOrder.SDK_LAST + 1)
        registry.add_callback(AfterInvocationEvent, self._finish, order=HookOrder.SDK_LAST + 1)

    async def _start(self, event: BeforeInvocationEvent) -> None:
        with _shield:
            agent, paused = event.agent, self._runs.get(event.agent)
            # Answers to interrupts bring no message.
            if paused and (not event.messages or paused.request is event.invocation_context):
                paused.request = event.invocation_context
                return
            if paused:
                await paused.turn.end()
            self._runs[agent] = _Run(Turn(self._options.guard, agent.session_id, agent.name), event.invocation_context)

    async def _check(self, event: BeforeToolsEvent) -> None:
        with _shield:
            if (run := self._runs.get(event.agent)) is None:
                return
            turn = run.turn
            calls = [block["toolUse"] for block in event.message["content"] if "toolUse" in block]
            if not any(turn.awaits(call["toolUseId"]) for call in calls):  # After an interrupt the step comes again.
                await turn.check_step((call["toolUseId"], call["name"], call["input"]) for call in calls)

    def _refuse(self, event: BeforeToolCallEvent) -> None:
        with _shield:
            run = self._runs.get(event.agent)  # There is none when the program calls a tool directly.
            if run and (refusal := run.turn.refusal(event.tool_use["toolUseId"])):
                event.cancel_tool = refusal

    async def _record(self, event: AfterToolsEvent) -> None:
        with _shield:
            if (run := self._runs.get(event.agent)) is None:
                return
            for block in event.message["content"]:
                if run.turn.awaits(block["toolResult"]["toolUseId"]):
                    await _settle(run.turn, block["toolResult"])
            if run.turn.stop:
                event.end_turn = final_text(run.turn.stop)
                tools = event.agent.tool_registry.dynamic_tools.values()
                run.wants_typed_output = any(tool.tool_type == "structured_output" for tool in tools)

    async def _finish(self, event: AfterInvocationEvent) -> None:
        stopped = None
        with _shield:
            result, run = event.result, self._runs.get(event.agent)
            if run is None or (result and result.stop_reason in _PAUSES):
                return
            if event.resume is not None and run.turn.stop is None:
                return
            del self._runs[event.agent]
            await run.turn.end()
            if result and (stop := run.turn.stop):
                event.resume = None  # Another hook's wish to carry on.
                result.message.setdefault("metadata", {}).setdefault("custom", {}).update(metadata(stop=stop))
                if self._options.raises or (run.wants_typed_output and result.structured_output is None):
                    stopped = TurnStopped(stop, event.agent.messages)
        if stopped:
            raise stopped  # From any earlier hook, Strands would wrap it in an exception of its own.


def stop_verdict(result: AgentResult) -> Verdict | None:
    """The verdict that ended the turn, if one did."""
    return stop_in(result.message.get("metadata", {}).get("custom"))


async def _settle(turn: Turn, result: ToolResult) -> None:
    call_id, content = result["toolUseId"], result["content"]
    refusal = turn.refusal(call_id)
    outcome = content[0]["text"] if len(content) == 1 and "text" in content[0] else content
    advice = await turn.record(call_id, outcome, error=result["status"] == "error")
    if refusal:  # A call with a malformed name never reaches the hook that would have cancelled it.
        result["content"], result["status"] = [{"text": refusal}], "error"
    elif advice:
        result["content"] = [*content, {"text": advice}]
