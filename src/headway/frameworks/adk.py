"""Google ADK: `App(name=..., root_agent=..., plugins=[HeadwayPlugin()])`."""

import weakref
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway._rescue import Ask, End
from headway.frameworks._adapter import OnStop, Options, Shield, needs_extra
from headway.frameworks._asking import Asking, Request, Said
from headway.frameworks._stop import KEY, TurnStopped, mark_in, metadata
from headway.frameworks._turn import Call, Piece, Turn, Watch, arguments, distinct_ids, hints_of, new_id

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
        self.requests: dict[tuple[str, str | None], LlmRequest] = {}
        """The latest. Callbacks edit it in place, so once there is a response it is as it was sent."""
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
            if callback_context.agent_name in invocation.behind:
                invocation.behind.remove(callback_context.agent_name)
                await turn.chat.achanged()
            invocation.streams.pop(who, None)
            invocation.requests[who], given = llm_request, llm_request.config.system_instruction
            invocation.instructions[who] = invocation.instructions.get(who, (None, given))[1], given
            if stop := invocation.stops.get(who) or turn.stop:  # To ask from here would pass by the user's callbacks.
                return self._ending(callback_context, turn.plain_ending(stop), "before_model_callback", llm_request)
            if change := (await self._asking(callback_context)).change:
                llm_request.model = change.model
        return None

    async def after_model_callback(self, *, callback_context: Context, llm_response: LlmResponse) -> LlmResponse | None:
        with self._shield(callback_context, _who(callback_context)):
            invocation, who = self._invocations[callback_context.invocation_id], _who(callback_context)
            # A live session is one invocation for many turns, and most of its responses are not replies.
            if who not in invocation.requests or callback_context.get_invocation_context().live_request_queue:
                return None
            turn = invocation.turn_of[who]
            if not llm_response.partial:
                await self._judge(callback_context, invocation.requests[who], llm_response)
                return None
            if who not in invocation.streams:
                invocation.streams[who] = turn.watch()
            if await invocation.streams[who].cuts(_pieces(_parts(llm_response))):
                invocation.ending = self._ending(
                    callback_context, turn.plain_ending(), "after_model_callback", llm_response
                )
                if invocation.ending:
                    callback_context.get_invocation_context().abort()  # Nothing else ends a model's stream.
                    return LlmResponse(content=invocation.ending.content, partial=True)
        return None

    async def _asking(self, context: Context) -> Asking[LlmResponse]:
        invocation, who, agent = self._invocations[context.invocation_id], _who(context), _agent_of(context)
        # An agent that is asked something new each time may well give the same answer.
        before, now = invocation.instructions[who]
        asked_anew = _works_alone(agent) or agent.include_contents == "none" or before != now
        request = _request_of(invocation.requests[who], context, self._raises(agent))
        tools = invocation.requests[who].tools_dict
        return await Asking[LlmResponse](
            invocation.turn_of[who], request, lambda got: _said(got, tools, asked_anew)
        ).start()

    async def _judge(self, context: Context, request: LlmRequest, response: LlmResponse) -> None:
        """What is to be passed on is put into `response` itself, so that the callbacks after this one see it."""
        await (asking := await self._asking(context)).take(response)
        await asking.run(lambda change: _send(context, request, change, asking.held))
        last, extra_tokens = asking.responses[-1], asking.extra_tokens
        final = self._ending(context, asking.ending, "after_model_callback", response) if asking.ending else last
        if final is None:
            return
        if final is not response:
            noted = metadata(stop=asking.ending.stop if asking.ending else None, extra_tokens=extra_tokens)
            kept = {"usage_metadata": last.usage_metadata, "custom_metadata": (final.custom_metadata or {}) | noted}
            for field, value in (dict(final) | kept).items():
                setattr(response, field, value)
        calls = [part.function_call for part in _parts(response) if part.function_call]
        turn = self._invocations[context.invocation_id].turn_of[_who(context)]
        for call, judged in zip(calls, turn.calls, strict=False):  # It has none if the ladder did not judge them.
            call.id = judged.id

    async def before_tool_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Context
    ) -> dict[str, Any] | None:
        with self._shield(tool_context, _who(tool_context)):
            invocation = self._invocations[tool_context.invocation_id]
            # A workflow's tool node is the program's call, not a model's.
            turn = invocation.turn_of.get(_who(tool_context))
            if turn is None or tool_context.function_call_id is None:
                return None
            call = Call(tool_context.function_call_id, tool.name, tool_args, _hints(tool))
            if not any(each.id == call.id for each in turn.calls):
                turn.calls.append(call)
            if not turn.awaits(call_id := turn.id_of(call)):  # Most have been judged with their response.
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

    def _raises(self, agent: LlmAgent) -> bool:
        return self._options.raises or bool(agent.output_schema)

    def _ending(self, context: Context, ending: End, callback: str, subject: object) -> LlmResponse | None:
        """The final message, or None if the agent's own `callback` is to raise when it is shown `subject`."""
        self._invocations[context.invocation_id].stops[_who(context)] = stop = ending.stop
        agent = _agent_of(context)
        if self._raises(agent):
            # ADK wraps what a plugin raises in a RuntimeError. The agent's callbacks come next, and it wraps none.
            own = getattr(agent, callback) or []
            callbacks = own if isinstance(own, list) else [own]
            if _raise_if_stopped not in callbacks:
                setattr(agent, callback, [_raise_if_stopped, *callbacks])
            _to_raise.set((subject, TurnStopped(stop, context.session.events)))
            return None
        context.actions.escalate = True  # Or a LoopAgent would send the agent round again.
        content = types.Content(role="model", parts=[types.Part(text=ending.text)])
        return LlmResponse(content=content, custom_metadata=metadata(stop=stop))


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


def _hints(tool: object) -> dict[str, Any] | None:
    return hints_of(getattr(getattr(tool, "raw_mcp_tool", None), "annotations", None))


def _parts(response: LlmResponse) -> list[types.Part]:
    return (response.content and response.content.parts) or []


def _request_of(request: LlmRequest, context: Context, raises: bool) -> Request:
    task = "".join(part.text or "" for part in (context.user_content and context.user_content.parts) or ())
    choice = request.config.tool_config and request.config.tool_config.function_calling_config
    forces, is_kept = bool(choice and choice.allowed_function_names), bool(request.previous_interaction_id)
    return Request(request.contents, list(request.tools_dict), task, forces, raises, is_kept)


def _said(response: LlmResponse, tools: dict[str, Any], may_recur: bool) -> Said:
    """Gemini's calls have no ids. ADK gives them ids that begin like these, and sends no such id to the model."""
    parts, usage = _parts(response), response.usage_metadata
    calls = [
        Call(call.id or f"adk-{new_id()}", call.name or "", call.args or {}, _hints(tools.get(call.name or "")))
        for part in parts
        if (call := part.function_call)
    ]
    calls = [call._replace(id=id) for call, id in zip(calls, distinct_ids(calls), strict=True)]
    is_plain = not any(part.executable_code or part.inline_data for part in parts)
    finished = response.finish_reason != types.FinishReason.MAX_TOKENS
    return Said(list(_pieces(parts)), calls, usage.total_token_count if usage else None, finished, is_plain, may_recur)


async def _send(context: Context, request: LlmRequest, change: Ask | None, held: Any) -> LlmResponse:
    assert change is not None
    request = LlmRequest(model=request.model) if change.is_aside else request
    contents, config = list(request.contents), request.config.model_copy()
    if change.held:
        answers = zip((part.function_call for part in _parts(held) if part.function_call), change.held, strict=True)
        results = (
            types.FunctionResponse(id=call.id, name=call.name, response={"error": each.result})
            for call, each in answers
        )
        contents += [held.content, types.UserContent([types.Part(function_response=each) for each in results])]
    if change.note:
        contents.append(types.UserContent(change.note))
    if change.forbids_calls:
        choice = types.FunctionCallingConfig(mode=types.FunctionCallingConfigMode.NONE)
        config.tool_config = types.ToolConfig(function_calling_config=choice)
    if change.withheld:
        config.tools = [_without(change.withheld, tool) for tool in config.tools or ()]
    # The context cache has been applied to the request already.
    update = {"model": change.model or request.model, "contents": contents, "config": config, "cache_config": None}
    model = await _agent_of(context).canonical_model_async(context)
    *_, response = [each async for each in model.generate_content_async(request.model_copy(update=update))]
    if response.error_code and not _parts(response):
        raise RuntimeError(response.error_code)
    return response  # type: ignore[no-any-return]


def _without(names: tuple[str, ...], tool: Any) -> Any:
    declared = getattr(tool, "function_declarations", None)
    kept = [each for each in declared or () if each.name not in names]
    return tool.model_copy(update={"function_declarations": kept}) if declared else tool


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
