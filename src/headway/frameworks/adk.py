"""Google ADK: `App(name=..., root_agent=..., plugins=[HeadwayPlugin()])`."""

import weakref
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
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

_Who = tuple[str, str | None]
"""An agent's name and branch."""


class _Stream:
    """The chunks of one response. A plugin can add no event, so only the last chunk can stream a replacement."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.parts: list[types.Part] = []
        self.is_judged = False
        self.replacement: LlmResponse | None = None

    def whole(self, chunk: LlmResponse) -> LlmResponse | None:
        """The response, if this chunk ends it and ADK will assemble the very same calls."""
        if not (chunk.finish_reason and chunk.usage_metadata):
            return None
        calls = [part.function_call for part in self.parts if part.function_call]
        in_pieces = any(call.partial_args or call.will_continue for call in calls)
        if not calls or in_pieces or len({call.id for call in calls}) < len(calls):
            return None
        return chunk.model_copy(update={"content": types.ModelContent(self.parts), "partial": False})


@dataclass
class _Agent:
    """One agent on one branch."""

    turn: Turn
    request: LlmRequest | None = None
    """The latest. Callbacks edit it in place, so once there is a response it is as it was sent."""
    instruction: object = None
    is_asked_anew: bool = False
    """Whether it is asked something new each time, and so may well give the same answer."""
    stream: _Stream | None = None
    stop: Verdict | None = None


class _Invocation:
    """The agents that answer one message. Those that see each other's events, on one branch, share a turn."""

    def __init__(self, guard: Guard, context: InvocationContext) -> None:
        self._guard, self._id, self._session = guard, context.invocation_id, context.session.id
        earlier = [event for event in context.session.events if event.invocation_id == self._id]
        self._started = {event.author for event in earlier}
        self._resumed = bool(self._started - {"user"})
        self._turns: dict[str, Turn] = {}
        self.agents: dict[_Who, _Agent] = {}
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
        if turn and turn.stop and any(each.stop == turn.stop for each in self.agents.values()):
            await turn.end()  # That agent stays stopped. A sequence goes on to the next.
            turn = None
        if turn is None:
            turn = self._turns[name] = Turn(self._guard, self._session, agent.name, name)
            if self._resumed:
                await turn.resume()
        elif agent.name not in self._started:  # It may need what the others have already looked at.
            await turn.chat.achanged()
        self._started.add(agent.name)
        turn.name(self._session, agent.name)
        self.agents.setdefault((agent.name, branch), _Agent(turn)).turn = turn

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
            invocation, given = self._invocations[callback_context.invocation_id], _agent_of(callback_context)
            if _who(callback_context) not in invocation.agents:  # ADK skips an agent's callbacks when it resumes it.
                await invocation.start(given, callback_context.branch)
            agent, instruction = self._agent(callback_context), llm_request.config.system_instruction
            if given.name in invocation.behind:
                invocation.behind.remove(given.name)
                await agent.turn.chat.achanged()
            has_changed = agent.request is not None and instruction != agent.instruction
            agent.is_asked_anew = has_changed or _works_alone(given) or given.include_contents == "none"
            agent.request, agent.instruction, agent.stream = llm_request, instruction, None
            if stop := agent.stop or agent.turn.stop:  # To ask from here would pass by the user's callbacks.
                ending = agent.turn.plain_ending(stop)
                return self._ending(callback_context, ending, "before_model_callback", llm_request)
            if change := (await self._asking(callback_context, llm_request)).change:
                llm_request.model = change.model
        return None

    async def after_model_callback(self, *, callback_context: Context, llm_response: LlmResponse) -> LlmResponse | None:
        """What is to be passed on is put into `llm_response` itself, so that the callbacks after this one see it."""
        with self._shield(callback_context, _who(callback_context)):
            agent = self._invocations[callback_context.invocation_id].agents.get(_who(callback_context))
            # A live session is one invocation for many turns, and most of its responses are not replies.
            if not (agent and agent.request) or callback_context.get_invocation_context().live_request_queue:
                return None
            if llm_response.partial:
                return await self._take_chunk(callback_context, agent.request, llm_response)
            if agent.stream and agent.stream.is_judged:
                other = agent.stream.replacement
            else:
                other = await self._replacement(callback_context, agent.request, llm_response, llm_response)
            for field, value in other or ():
                setattr(llm_response, field, value)
            calls = [part.function_call for part in _parts(llm_response) if part.function_call]
            for call, judged in zip(calls, agent.turn.calls, strict=False):  # None, if the ladder did not judge them.
                call.id = judged.id
        return None

    async def _take_chunk(self, context: Context, request: LlmRequest, chunk: LlmResponse) -> LlmResponse | None:
        agent, invocation = self._agent(context), self._invocations[context.invocation_id]
        stream = agent.stream = agent.stream or _Stream(agent.turn.watch())
        earlier = len(stream.parts)
        stream.parts += _parts(chunk)
        if await stream.watch.cuts(_pieces(_parts(chunk))):
            invocation.ending = self._ending(context, agent.turn.plain_ending(), "after_model_callback", chunk)
            if invocation.ending:
                context.get_invocation_context().abort()  # Nothing else ends a model's stream.
                return LlmResponse(content=invocation.ending.content, partial=True)
        elif not stream.is_judged and (whole := stream.whole(chunk)):
            stream.is_judged = True
            if other := await self._replacement(context, request, whole, chunk):
                stream.replacement = other
                has_spoken = any(part.text and not part.thought for part in stream.parts[:earlier])
                gap = [types.Part(text="\n\n")] if has_spoken else []
                chunk.content = types.Content(role="model", parts=gap + deepcopy(_parts(other)))
        return None

    async def _asking(self, context: Context, request: LlmRequest) -> Asking[LlmResponse]:
        agent, asked = self._agent(context), _request_of(request, context, self._raises(_agent_of(context)))
        read = partial(_said, tools=request.tools_dict, may_recur=agent.is_asked_anew)
        return await Asking[LlmResponse](agent.turn, asked, read).start()

    async def _replacement(
        self, context: Context, request: LlmRequest, response: LlmResponse, shown: LlmResponse
    ) -> LlmResponse | None:
        """Judge a response, and give any that is to take its place. The agent's callbacks are about to get `shown`."""
        await (asking := await self._asking(context, request)).take(response)
        await asking.run(lambda change: _send(context, request, change, asking.held))
        last, ending = asking.responses[-1], asking.ending
        other = self._ending(context, ending, "after_model_callback", shown) if ending else last
        if other is None or other is response:
            return None
        noted = metadata(stop=ending and ending.stop, extra_tokens=asking.extra_tokens)
        other.usage_metadata, other.custom_metadata = last.usage_metadata, (other.custom_metadata or {}) | noted
        return other

    async def before_tool_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Context
    ) -> dict[str, Any] | None:
        with self._shield(tool_context, _who(tool_context)):
            invocation = self._invocations[tool_context.invocation_id]
            # A workflow's tool node is the program's call, not a model's.
            agent = invocation.agents.get(_who(tool_context))
            if agent is None or tool_context.function_call_id is None:
                return None
            turn, call = agent.turn, Call(tool_context.function_call_id, tool.name, tool_args, _hints(tool))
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
            if agent := invocation.agents.get((event.author, event.branch)):
                turn, responses = agent.turn, event.get_function_responses()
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

    def _shield(self, context: Context | InvocationContext, who: _Who) -> Shield:
        invocation = self._invocations.get(context.invocation_id)
        return invocation.agents[who].turn.shield if invocation and who in invocation.agents else self._options.shield

    def _agent(self, context: Context) -> _Agent:
        return self._invocations[context.invocation_id].agents[_who(context)]

    def _raises(self, agent: LlmAgent) -> bool:
        return self._options.raises or bool(agent.output_schema)

    def _ending(self, context: Context, ending: End, callback: str, subject: object) -> LlmResponse | None:
        """The final message, or None if the agent's own `callback` is to raise when it is shown `subject`."""
        self._agent(context).stop = stop = ending.stop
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


def _who(context: Context) -> _Who:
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
