"""Google ADK: `App(name=..., root_agent=..., plugins=[HeadwayPlugin()])`."""

import weakref
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway.frameworks._adapter import OnStop, Options, Shield, needs_extra
from headway.frameworks._stop import KEY, TurnStopped, final_text, mark_in, metadata
from headway.frameworks._turn import Call, Piece, Turn, Watch, arguments, hints_of

with needs_extra("adk"):
    from google.adk.agents import Context, InvocationContext, LlmAgent
    from google.adk.events import Event
    from google.adk.models.llm_request import LlmRequest
    from google.adk.models.llm_response import LlmResponse
    from google.adk.plugins import BasePlugin
    from google.genai import types

__all__ = ["HeadwayPlugin", "stop_verdict"]

_to_raise: ContextVar[tuple[object, TurnStopped] | None] = ContextVar("headway_stop", default=None)


class _Invocation:
    """The agents that answer one message. Those that see each other's events, on one branch, share a turn."""

    def __init__(self, guard: Guard, context: InvocationContext) -> None:
        self._guard, self._id, self._session = guard, context.invocation_id, context.session.id
        earlier = [event for event in context.session.events if event.invocation_id == self._id]
        self._started = {event.author for event in earlier}
        self._resumed = bool(self._started - {"user"})
        self._turns: dict[str, Turn] = {}
        self.turn_of: dict[tuple[str, str | None], Turn] = {}
        """By agent and branch."""
        self.streams: dict[tuple[str, str | None], Watch] = {}
        self.instructions: dict[tuple[str, str | None], tuple[object, object]] = {}
        """Those of an agent's last two requests."""
        self.stops: dict[tuple[str, str | None], Verdict] = {}
        self._calls = {_identity(call) for event in earlier for call in event.get_function_calls()}
        self.behind: set[str] = set()
        """The agents whose calls may have new answers, since another has made a new call or changed the state."""
        self.paused = False
        self.ending: LlmResponse | None = None
        """The final message, once a stream has been cut."""
        # A cancelled run gets no callback, so only its session object keeps this alive.
        self.release = weakref.finalize(context.session, lambda held: None, self)

    async def start(self, agent: LlmAgent, branch: str | None) -> None:
        name = f"{self._id}/{branch or ''}/{agent.name if _works_alone(agent) else ''}"
        turn = self._turns.get(name)
        if turn and turn.stop in self.stops.values():  # That agent stays stopped. A sequence goes on to the next.
            await turn.end()
            turn = None
        if turn is None:
            turn = self._turns[name] = Turn(self._guard, self._session, agent.name, name)
            if self._resumed:
                await turn.resume()
        elif agent.name not in self._started:  # It may need what the others have already looked at.
            await turn.chat.achanged()
        self._started.add(agent.name)
        turn.name(self._session, agent.name)
        self.turn_of[agent.name, branch] = turn

    def note(self, event: Event, state: dict[str, Any]) -> None:
        calls, actions = set(map(_identity, event.get_function_calls())), event.actions
        if calls - self._calls or any(state.get(key) != value for key, value in actions.state_delta.items()):
            self.behind |= self._started - {event.author}
        self._calls |= calls
        self.paused |= bool(actions.requested_tool_confirmations or actions.requested_auth_configs)

    async def end(self) -> None:
        self.release()
        if not self.paused:
            for turn in self._turns.values():
                await turn.end()


class HeadwayPlugin(BasePlugin):
    """List it first: a plugin that returns a value hides that callback from the plugins after it.

    For the same reason this one edits results in their event, which leaves every after-tool callback working.
    """

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        super().__init__(name="headway")
        self._options = Options(guard, on_stop)
        self._invocations: weakref.WeakValueDictionary[str, _Invocation] = weakref.WeakValueDictionary()

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        with self._options.shield:
            self._invocations[invocation_context.invocation_id] = _Invocation(self._options.guard, invocation_context)

    async def before_agent_callback(self, *, agent: object, callback_context: Context) -> None:
        with self._shield(callback_context, _who(callback_context)):
            if isinstance(agent, LlmAgent):
                await self._invocations[callback_context.invocation_id].start(agent, callback_context.branch)

    async def before_model_callback(self, *, callback_context: Context, llm_request: LlmRequest) -> LlmResponse | None:
        with self._shield(callback_context, _who(callback_context)):
            invocation, who = self._invocations[callback_context.invocation_id], _who(callback_context)
            if who not in invocation.turn_of:  # ADK skips the agent's callbacks when it resumes one.
                await invocation.start(_agent_of(callback_context), callback_context.branch)
            turn = invocation.turn_of[who]
            turn.start_step()
            invocation.streams.pop(who, None)
            given = llm_request.config.system_instruction
            invocation.instructions[who] = invocation.instructions.get(who, (None, given))[1], given
            if stop := invocation.stops.get(who) or turn.stop:
                return self._ending(callback_context, stop, "before_model_callback", llm_request)
        return None

    async def after_model_callback(self, *, callback_context: Context, llm_response: LlmResponse) -> LlmResponse | None:
        with self._shield(callback_context, _who(callback_context)):
            invocation, who = self._invocations[callback_context.invocation_id], _who(callback_context)
            turn, parts = invocation.turn_of.get(who), (llm_response.content and llm_response.content.parts) or []
            # A live session is one invocation for many turns, and most of its responses are not replies.
            if turn is None or callback_context.get_invocation_context().live_request_queue:
                return None
            if llm_response.partial:
                if who not in invocation.streams:
                    invocation.streams[who] = turn.watch()
                await invocation.streams[who].cuts(_pieces(parts))
            else:
                # An agent that is asked something new each time may well give the same answer.
                agent, (before, now) = _agent_of(callback_context), invocation.instructions.get(who, (None, None))
                asked_anew = _works_alone(agent) or agent.include_contents == "none" or before != now
                finished = llm_response.finish_reason != types.FinishReason.MAX_TOKENS
                await turn.read(_pieces(parts), calls=asked_anew or any(map(_acts, parts)), finished=finished)
            if turn.stop:
                final = self._ending(callback_context, turn.stop, "after_model_callback", llm_response)
                if final and llm_response.partial:
                    invocation.ending = final
                    callback_context.get_invocation_context().abort()  # Nothing else ends a model's stream.
                    return LlmResponse(content=final.content, partial=True)
                return final
        return None

    async def before_tool_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Context
    ) -> dict[str, Any] | None:
        with self._shield(tool_context, _who(tool_context)):
            invocation = self._invocations[tool_context.invocation_id]
            # A workflow's tool node is the program's call, not a model's.
            turn = invocation.turn_of.get(_who(tool_context))
            if turn is None or tool_context.function_call_id is None:
                return None
            if tool_context.agent_name in invocation.behind:
                invocation.behind.remove(tool_context.agent_name)
                await turn.chat.achanged()
            annotations = getattr(getattr(tool, "raw_mcp_tool", None), "annotations", None)
            turn.calls.append(call := Call(tool_context.function_call_id, tool.name, tool_args, hints_of(annotations)))
            if not turn.awaits(call_id := turn.id_of(call)):  # After a confirmation the call comes again.
                await turn.check(call)
            if refusal := turn.refusal(call_id):
                return {"error": refusal}
            turn.enter(call_id)
        return None

    async def on_tool_error_callback(self, *, error: Exception, **_: Any) -> dict[str, Any] | None:
        # A sub-agent's stop ends its own turn, not this one.
        return {"error": str(error)} if isinstance(error, TurnStopped) else None

    async def on_event_callback(self, *, invocation_context: InvocationContext, event: Event) -> None:
        with self._shield(invocation_context, (event.author, event.branch)):
            invocation = self._invocations.get(invocation_context.invocation_id)
            if invocation is None or event.partial:
                return
            invocation.note(event, invocation_context.session.state)
            if turn := invocation.turn_of.get((event.author, event.branch)):
                responses = event.get_function_responses()
                for response, id in zip(responses, turn.answered_by(each.id or "" for each in responses), strict=True):
                    await _settle(turn, id, response, event)
            if invocation.ending and event.error_code:  # ADK's report of our abort.
                event.error_code = event.error_message = None
                event.content = event.content or invocation.ending.content
                event.custom_metadata = (event.custom_metadata or {}) | (invocation.ending.custom_metadata or {})

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if invocation := self._invocations.pop(invocation_context.invocation_id, None):
            await invocation.end()

    async def on_run_error_callback(self, *, invocation_context: InvocationContext, error: Exception) -> None:
        await self.after_run_callback(invocation_context=invocation_context)

    def _shield(self, context: Context | InvocationContext, who: tuple[str, str | None]) -> Shield:
        invocation = self._invocations.get(context.invocation_id)
        return ((invocation and invocation.turn_of.get(who)) or self._options).shield

    def _ending(self, context: Context, stop: Verdict, callback: str, subject: object) -> LlmResponse | None:
        """The final message, or None if the agent's own `callback` is to raise when it is shown `subject`."""
        self._invocations[context.invocation_id].stops[_who(context)] = stop
        agent = _agent_of(context)
        if self._options.raises or agent.output_schema:
            # ADK wraps what a plugin raises in a RuntimeError. The agent's callbacks come next, and it wraps none.
            own = getattr(agent, callback) or []
            callbacks = own if isinstance(own, list) else [own]
            if _raise_if_stopped not in callbacks:
                setattr(agent, callback, [_raise_if_stopped, *callbacks])
            _to_raise.set((subject, TurnStopped(stop, context.session.events)))
            return None
        context.actions.escalate = True  # Or a LoopAgent would send the agent round again.
        content = types.Content(role="model", parts=[types.Part(text=final_text(stop))])
        usage = getattr(subject, "usage_metadata", None)
        return LlmResponse(content=content, custom_metadata=metadata(stop=stop), usage_metadata=usage)


def stop_verdict(events: Iterable[Event]) -> Verdict | None:
    """The verdict that ended an agent's turn, if one did, from the events of one run."""
    return next(filter(None, (mark_in(event.custom_metadata).stop for event in events)), None)


def _who(context: Context) -> tuple[str, str | None]:
    return context.agent_name, context.branch


def _agent_of(context: Context) -> Any:
    return context.get_invocation_context().agent


def _works_alone(agent: LlmAgent) -> bool:
    """A workflow's node, or an agent that is given a task, does not see the others' events."""
    return agent.mode in ("single_turn", "task")


def _identity(call: types.FunctionCall) -> tuple[str | None, int]:
    return call.name, hash(repr(call.args))


def _acts(part: types.Part) -> bool:
    return bool(part.function_call or part.executable_code or part.inline_data)


def _pieces(parts: list[types.Part]) -> Iterator[Piece]:
    for part in parts:
        if part.function_call:
            yield arguments(part.function_call.args or {})
        yield part.text or "", "reasoning" if part.thought else "text"


async def _settle(turn: Turn, call_id: str, response: types.FunctionResponse, event: Event) -> None:
    result = response.response or {}
    if not turn.awaits(call_id) or turn.refusal(call_id):
        return
    if response.id in (*event.actions.requested_tool_confirmations, *event.actions.requested_auth_configs):
        return
    outcome = result["result"] if result.keys() == {"result"} else result  # ADK's wrapping of a plain value.
    if response.parts:
        outcome = [outcome, *(part.inline_data.data if part.inline_data else part.file_data for part in response.parts)]
    if advice := await turn.record(call_id, outcome, error=bool(result.get("error"))):
        response.response = {**result, KEY: advice}


def _raise_if_stopped(callback_context: Context, llm_request: object = None, llm_response: object = None) -> None:
    if (pending := _to_raise.get()) and pending[0] is (llm_request or llm_response):
        _to_raise.set(None)
        raise pending[1]
