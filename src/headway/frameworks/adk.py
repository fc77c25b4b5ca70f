"""Google ADK: `App(name=..., root_agent=..., plugins=[HeadwayPlugin()])`."""

import weakref
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway.frameworks._extras import needs_extra
from headway.frameworks._options import OnStop, Options
from headway.frameworks._shield import Shield
from headway.frameworks._stop import KEY, TurnStopped, final_text, metadata, stop_in
from headway.frameworks._turn import Turn

with needs_extra("adk"):
    from google.adk.agents import InvocationContext, LlmAgent
    from google.adk.agents.context import Context
    from google.adk.events import Event
    from google.adk.models.llm_request import LlmRequest
    from google.adk.models.llm_response import LlmResponse
    from google.adk.plugins import BasePlugin
    from google.adk.tools.base_tool import BaseTool
    from google.genai import types

__all__ = ["HeadwayPlugin", "stop_verdict"]

_shield = Shield("the ADK adapter")
_to_raise: ContextVar[tuple[LlmRequest, TurnStopped] | None] = ContextVar("headway_stop", default=None)


class _Invocation:
    """The turns of the agents that answer one message."""

    def __init__(self, guard: Guard, context: InvocationContext) -> None:
        self._guard, self._session_id = guard, context.session.id
        self.turns: dict[tuple[str, str | None], Turn] = {}
        self.last_to_work: Turn | None = None
        # A cancelled run gets no callback, so only its session object keeps this alive.
        self.release = weakref.finalize(context.session, lambda held: None, self)

    def turn(self, context: Context) -> Turn:
        key = context.agent_name, context.branch
        if key not in self.turns:
            self.turns[key] = Turn(self._guard, self._session_id, context.agent_name)
        return self.turns[key]


class HeadwayPlugin(BasePlugin):
    """List it first: a plugin that returns a value hides that callback from the plugins after it.

    For the same reason this one edits results in their event, which leaves every after-tool callback working.
    """

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        super().__init__(name="headway")
        self._options = Options(guard, on_stop)
        self._invocations: weakref.WeakValueDictionary[str, _Invocation] = weakref.WeakValueDictionary()

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        with _shield:
            self._invocations[invocation_context.invocation_id] = _Invocation(self._options.guard, invocation_context)

    async def before_agent_callback(self, *, agent: object, callback_context: Context) -> None:
        with _shield:
            invocation = self._invocations[callback_context.invocation_id]
            turn = invocation.turns.get((callback_context.agent_name, callback_context.branch))
            # Another agent's work, which this one's ledger has not seen, may have changed every answer.
            if turn and invocation.last_to_work not in (None, turn):
                await turn.restart()

    async def before_model_callback(self, *, callback_context: Context, llm_request: LlmRequest) -> LlmResponse | None:
        with _shield:
            turn = self._invocations[callback_context.invocation_id].turn(callback_context)
            turn.start_step()
            if turn.stop is None:
                return None
            agent = callback_context.get_invocation_context().agent
            if isinstance(agent, LlmAgent) and (self._options.raises or agent.output_schema):
                _raise_from(agent, llm_request, TurnStopped(turn.stop, callback_context.session.events))
                return None
            callback_context.actions.escalate = True  # Or a LoopAgent would send the agent round again.
            content = types.Content(role="model", parts=[types.Part(text=final_text(turn.stop))])
            return LlmResponse(content=content, custom_metadata=metadata(stop=turn.stop))
        return None

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> dict[str, Any] | None:
        with _shield:
            invocation = self._invocations[tool_context.invocation_id]
            # A workflow's tool node is the program's call, not a model's.
            turn = invocation.turns.get((tool_context.agent_name, tool_context.branch))
            if turn is None or (call_id := tool_context.function_call_id) is None:
                return None
            await turn.check(call_id, tool.name, tool_args)
            if refusal := turn.refusal(call_id):
                return {"error": refusal}
            if tool.name != "transfer_to_agent":
                invocation.last_to_work = turn
        return None

    async def on_tool_error_callback(self, *, error: Exception, **_: Any) -> dict[str, Any] | None:
        # A sub-agent's stop ends its own turn, not this one.
        return {"error": str(error)} if isinstance(error, TurnStopped) else None

    async def on_event_callback(self, *, invocation_context: InvocationContext, event: Event) -> None:
        with _shield:
            invocation = self._invocations.get(invocation_context.invocation_id)
            turn = invocation.turns.get((event.author, event.branch)) if invocation else None
            if turn and not event.partial:
                for response in event.get_function_responses():
                    await _settle(turn, response, event)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        with _shield:
            if invocation := self._invocations.pop(invocation_context.invocation_id, None):
                invocation.release()
                for turn in invocation.turns.values():
                    await turn.end()

    async def on_run_error_callback(self, *, invocation_context: InvocationContext, error: Exception) -> None:
        await self.after_run_callback(invocation_context=invocation_context)


def stop_verdict(events: Iterable[Event]) -> Verdict | None:
    """The verdict that ended an agent's turn, if one did, from the events of one run."""
    return next(filter(None, (stop_in(event.custom_metadata) for event in events)), None)


async def _settle(turn: Turn, response: types.FunctionResponse, event: Event) -> None:
    call_id, result = response.id or "", response.response or {}
    if not turn.awaits(call_id) or turn.refusal(call_id):
        return
    if call_id in event.actions.requested_tool_confirmations or call_id in event.actions.requested_auth_configs:
        await turn.cancel(call_id)
        return
    outcome = result["result"] if result.keys() == {"result"} else result  # ADK's wrapping of a plain value.
    if advice := await turn.record(call_id, outcome, error=bool(result.get("error"))):
        response.response = {**result, KEY: advice}


def _raise_from(agent: LlmAgent, request: LlmRequest, stopped: TurnStopped) -> None:
    """ADK wraps what a plugin raises in a RuntimeError. The agent's own callbacks come next, and it wraps none."""
    own = agent.before_model_callback or []
    callbacks = own if isinstance(own, list) else [own]
    if _raise_if_stopped not in callbacks:
        agent.before_model_callback = [_raise_if_stopped, *callbacks]
    _to_raise.set((request, stopped))


def _raise_if_stopped(callback_context: Context, llm_request: LlmRequest) -> None:
    if (pending := _to_raise.get()) and pending[0] is llm_request:
        _to_raise.set(None)
        raise pending[1]
