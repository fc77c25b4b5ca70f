"""Pydantic AI: `Agent(model, capabilities=[HeadwayCapability()])`."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway._rescue import RUNGS, Ask, End, Name
from headway.frameworks._adapter import OnStop, Options, needs_extra
from headway.frameworks._asking import Asking, Request, Said
from headway.frameworks._stop import TurnStopped, mark_in, metadata
from headway.frameworks._turn import Call, Piece, Turn, arguments, is_json

with needs_extra("pydantic-ai"):
    from anyio import CancelScope
    from pydantic_ai import (
        AgentRunResult,
        BinaryContent,
        CallToolsNode,
        DeferredToolRequests,
        FileUrl,
        ModelRequest,
        ModelResponse,
        PartDeltaEvent,
        PartStartEvent,
        RetryModelRequest,
        RunContext,
        TextPart,
        TextPartDelta,
        ThinkingPart,
        ThinkingPartDelta,
        ToolCallPart,
        ToolCallPartDelta,
        ToolFailed,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.models import CompletedStreamedResponse, ModelRequestContext, ModelRequestParameters
    from pydantic_ai.models.wrapper import WrapperModel

__all__ = ["HeadwayCapability", "stop_verdict"]


class HeadwayCapability(AbstractCapability[Any]):
    """Calls are judged, and results read, around the model's requests: no tool hook sees an unknown tool."""

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        self._options = Options(guard, on_stop)
        self._turn: Turn | None = None
        self._asking: Asking[ModelResponse] | None = None
        self._follows_a_refusal = self._said_stop = False
        self._framework_drives = False
        """Whether the framework itself is running the current node. Only then can it take a streamed response back."""
        self._extra_content: dict[str, Any] = {}
        self._request: CancelScope | None = None
        """Around the model's response, while it comes in."""
        self._is_live = False
        """Whether the current request streams from the provider."""
        self._model: _Streamed | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """A guard cannot be written in an agent spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> "HeadwayCapability":
        fresh = copy(self)
        fresh._extra_content = {}
        return fresh

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        with self._options.shield:
            names = ctx.conversation_id, ctx.agent.name if ctx.agent else None
            self._turn = Turn(self._options.guard, *names, _turn_id(ctx), stored_as=names)
            if self._turn.id != ctx.run_id:
                await self._turn.resume()
        paused = False
        try:
            result: AgentRunResult[Any] = await handler()
            if paused := isinstance(result.output, DeferredToolRequests):
                await self._settle(result.all_messages())  # The step's calls that needed no approval.
            return result
        finally:
            if self._turn and not paused:
                await self._turn.end()

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if self._turn is None:
            return node
        with self._turn.shield:
            if isinstance(node, CallToolsNode) and node.tool_call_results is None:
                await self._turn.check_step(_said(node.model_response, ctx).calls)
            elif isinstance(node, CallToolsNode):
                for call_id, result in (node.tool_call_results or {}).items():
                    self._note_content(call_id, result)
        return node

    async def wrap_node_run(self, ctx: RunContext[Any], *, node: Any, handler: Any) -> Any:
        """`run_stream`, and a caller's own `node.stream`, make their request outside this hook."""
        self._framework_drives = True
        try:
            return await handler(node)
        finally:
            self._framework_drives = False

    async def before_tool_validate(self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any) -> Any:
        # This early, nobody is asked to approve the call. Unlike ModelRetry, ToolFailed spends no retry.
        if self._turn and (refusal := self._turn.refusal(call.tool_call_id)):
            raise ToolFailed(refusal)
        return args

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        if self._turn:
            self._turn.enter(call.tool_call_id)
        return await handler(args)

    async def after_tool_execute(self, ctx: RunContext[Any], *, call: ToolCallPart, result: Any, **_: Any) -> Any:
        self._note_content(call.tool_call_id, result)
        return result

    async def on_tool_execute_error(self, ctx: RunContext[Any], *, error: Exception, **_: Any) -> Any:
        if isinstance(error, TurnStopped):  # A sub-agent's stop ends its own turn, not this one.
            raise ToolFailed(str(error)) from error
        raise error

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        if (turn := self._turn) is None:
            return await handler(request_context)  # type: ignore[no-any-return]
        await self._settle(ctx.messages)  # Not before its node: a caller may stream that ahead of the node's hooks.
        if turn.stop and self._raises(request_context):
            raise TurnStopped(turn.stop, ctx.messages)
        self._asking, self._follows_a_refusal, response = None, bool(turn.refusals), ModelResponse([])
        with CancelScope() as self._request:
            response = await handler(request_context)
        if turn.stop is None or self._said_stop:
            return response
        return self._final(ctx, request_context, turn.plain_ending(), response.usage)

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> Any:
        if self._turn is None:
            return request_context
        self._is_live = request_context.streaming
        with self._turn.shield:
            # If a stream could not be taken back, its refusal is in the history. The response after it comes whole.
            comes_whole = request_context.streaming and (self._follows_a_refusal or self._turn.stop is not None)
            if not (self._asking and self._asking.goes_on):
                without: Collection[Name] = ()
                if comes_whole:
                    without = ["refusal"]
                elif request_context.streaming and not self._framework_drives:
                    without = RUNGS
                request = _request_of(request_context, ctx, self._raises(request_context))
                self._asking = await Asking(self._turn, request, lambda got: _said(got, ctx), without).start()
            if comes_whole or self._asking.change or self._asking.ending:
                self._is_live = False
                ask = partial(self._ask_again, ctx, request_context, self._asking)
                return replace(request_context, model=_AskedAgain(request_context.model, ask))
        return request_context

    def get_wrapper_model(self, model: Any) -> "_Streamed | None":
        self._model = _Streamed(model) if self._is_live else None
        return self._model

    async def after_model_request(self, ctx: RunContext[Any], *, response: ModelResponse, **_: Any) -> ModelResponse:
        if not (self._asking and self._asking.goes_on):
            return response
        if kept := self._asking.broken_off:
            response = replace(response, parts=response.parts[: len(kept.parts)], state="interrupted")
        await self._asking.take(response)
        if self._asking.goes_on:
            raise RetryModelRequest  # It keeps this response out of the history, and counts its usage.
        return replace(response, state="complete", finish_reason="tool_call") if kept else response

    async def _ask_again(
        self, ctx: RunContext[Any], context: ModelRequestContext, asking: Asking[ModelResponse], *request: Any
    ) -> ModelResponse:
        async def send(change: Ask | None) -> Any:
            model, *changed = _changed(change, asking.held, *request) if change else request
            if not context.streaming:
                return await model.request(*changed)
            async with model.request_stream(*changed, ctx) as stream:  # Some models only stream.
                async for _ in stream:
                    pass
            return stream.get()

        counted = len(asking.responses)
        await asking.run(send)
        *held, last = asking.responses[counted:] or [ModelResponse([])]
        for response in held:
            ctx.usage.incr(response.usage)
            ctx.usage.requests += 1
        if asking.ending and self._raises(context):
            ctx.usage.incr(last.usage)
        return self._final(ctx, context, asking.ending, last.usage) if asking.ending else last

    def _raises(self, context: ModelRequestContext) -> bool:
        """A request after the final message means that an output validator turned it down."""
        wanted = context.model_request_parameters
        return self._options.raises or not wanted.allow_text_output or bool(wanted.output_object) or self._said_stop

    def _final(self, ctx: RunContext[Any], context: ModelRequestContext, ending: End, usage: Any) -> ModelResponse:
        if self._raises(context):
            raise TurnStopped(ending.stop, ctx.messages)
        self._said_stop = True
        noted = metadata(stop=ending.stop)
        return ModelResponse([TextPart(ending.text)], usage=usage, finish_reason="stop", metadata=noted)

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """True would make every run stream. The hook below is called all the same in a run that does."""
        return False

    async def wrap_run_event_stream(self, ctx: RunContext[Any], *, stream: AsyncIterable[Any]) -> AsyncIterator[Any]:
        watch = self._turn.watch() if self._turn and not self._turn.stop else None
        async for event in stream:
            if isinstance(event, PartStartEvent | PartDeltaEvent):
                part = event.part if isinstance(event, PartStartEvent) else event.delta
                if isinstance(part, ToolCallPart):
                    await self._judge_calls_before(event.index)
                if watch and self._request and await watch.cuts(_pieces([part])):
                    watch = None
                    self._request.cancel()
            yield event

    async def _judge_calls_before(self, place: int) -> None:
        if not (self._turn and self._asking and self._model and self._model.stream) or self._asking.broken_off:
            return
        with self._turn.shield:
            if await self._asking.breaks_off(partial(_before, place, self._model.stream)):
                await self._model.stream.cancel()

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if self._said_stop and output_context.has_function and self._turn and self._turn.stop:
            raise TurnStopped(self._turn.stop, ctx.messages)  # TextOutput would make typed output of our message.
        return output

    def _note_content(self, call_id: str, result: object) -> None:
        """The model is shown `ToolReturn.content` in a part of its own, which does not name the call."""
        if self._turn and isinstance(result, ToolReturn) and result.content:
            self._extra_content[call_id] = result.content

    async def _settle(self, messages: list[Any]) -> None:
        """Record the results that follow the last response."""
        requests = list(takewhile(lambda message: isinstance(message, ModelRequest), reversed(messages)))
        for part in (part for request in reversed(requests) for part in request.parts):
            if self._turn and isinstance(part, ToolReturnPart):
                with self._turn.shield:
                    await _record(self._turn, part, self._extra_content.pop(part.tool_call_id, ()))


class _Streamed(WrapperModel):
    """Gives a way to close a stream. Cancelling the request would keep its calls from the user's hooks."""

    stream: Any = None

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with self.wrapped.request_stream(*args, **kwargs) as self.stream:
            yield self.stream


def _before(place: int, stream: Any) -> ModelResponse | None:
    """The response up to this part, unless a call in it is unfinished."""
    response: ModelResponse = replace(so_far := stream.get(), parts=so_far.parts[:place])
    written = (call.args for call in response.tool_calls if call.args and isinstance(call.args, str))
    return response if all(map(is_json, written)) else None


class _AskedAgain(WrapperModel):
    """Climbs the ladder inside one request. Its response comes whole, so that a stream shows none that is held back."""

    def __init__(self, model: Any, ask: Callable[..., Awaitable[ModelResponse]]) -> None:
        super().__init__(model)
        self._ask = ask

    async def request(self, messages: Any, model_settings: Any, model_request_parameters: Any) -> ModelResponse:
        return await self._ask(self.wrapped, messages, model_settings, model_request_parameters)

    @asynccontextmanager
    async def request_stream(
        self, messages: Any, model_settings: Any, model_request_parameters: Any, run_context: Any = None
    ) -> AsyncIterator[Any]:
        response = await self._ask(self.wrapped, messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=model_request_parameters, replay_events=True)


def _changed(change: Ask, held: Any, model: Any, messages: Any, settings: Any, wanted: Any) -> tuple[Any, ...]:
    if change.is_aside:
        messages, settings, wanted = [], None, ModelRequestParameters()
    if change.held:
        answers = zip(held.tool_calls, change.held, strict=True)
        results = [ToolReturnPart(call.tool_name, each.result, call.tool_call_id) for call, each in answers]
        messages = [*messages, held, ModelRequest(results)]
    if change.note:
        messages = [*messages, ModelRequest([UserPromptPart(change.note)])]
    if change.forbids_calls:
        settings = {**(settings or {}), "tool_choice": "none"}
    if change.model:
        while isinstance(model, WrapperModel):
            model = model.wrapped
        model = type(model)(change.model, provider=model.provider)
    tools = [tool for tool in wanted.function_tools if tool.name not in change.withheld]
    return model, messages, settings, replace(wanted, function_tools=tools)


def _request_of(context: ModelRequestContext, ctx: RunContext[Any], raises: bool) -> Request:
    wanted, settings = context.model_request_parameters, dict(context.model_settings or {})
    tools = [tool.name for tool in (*wanted.function_tools, *wanted.output_tools)]
    forces = not isinstance(settings.get("tool_choice"), str | None)
    task = ctx.prompt if isinstance(ctx.prompt, str) else ""
    return Request(context.messages, tools, task, forces, raises, "openai_conversation_id" in settings)


def _said(response: ModelResponse, ctx: RunContext[Any]) -> Said:
    calls = [_call_of(call, ctx) for call in response.tool_calls if call.tool_name not in ctx.output_tools]
    words = sum(isinstance(part, TextPart | ThinkingPart) for part in response.parts)
    # The framework makes no second attempt after a stream that was closed.
    can_be_held = len(calls) + words == len(response.parts) and response.state != "interrupted"
    finished = response.finish_reason != "length"
    return Said(list(_pieces(response.parts)), calls, response.usage.total_tokens, finished, can_be_held)


def stop_verdict(result: Any) -> Verdict | None:
    """The verdict that ended the turn, if one did, from a run's result, streamed or not."""
    return mark_in(result.response.metadata).stop


def _turn_id(ctx: RunContext[Any]) -> str | None:
    """A run with no prompt, such as one that brings approvals, goes on with the last prompt's turn."""
    if ctx.prompt is None:
        for message in reversed(ctx.messages):
            if any(isinstance(part, UserPromptPart) for part in message.parts):
                return ctx.run_id if message is ctx.messages[-1] else message.run_id
    return ctx.run_id


def _call_of(call: ToolCallPart, ctx: RunContext[Any]) -> Call:
    """The framework reads MCP's annotations into fields of its own, which any tool may have."""
    noted = getattr(ctx.tools.get(call.tool_name), "annotations", None)
    hints = noted and {
        "readOnlyHint": noted.read_only,
        "destructiveHint": noted.destructive,
        "idempotentHint": noted.idempotent,
        "openWorldHint": noted.open_world,
    }
    return Call(call.tool_call_id, call.tool_name, call.args, hints)


def _pieces(parts: Iterable[object]) -> Iterator[Piece]:
    for part in parts:
        match part:
            case TextPart(content=text) | TextPartDelta(content_delta=text):
                yield text, "text"
            case ThinkingPart(content=str(text)) | ThinkingPartDelta(content_delta=str(text)):
                yield text, "reasoning"
            case ToolCallPart() if part.args:
                yield arguments(part.args)
            case ToolCallPartDelta(args_delta=str(text)):
                yield text, "arguments"


def _content_of(item: object) -> object:
    """A file is its data or its address, whatever it is called."""
    return item.data if isinstance(item, BinaryContent) else item.url if isinstance(item, FileUrl) else item


async def _record(turn: Turn, part: ToolReturnPart, extra: Any) -> None:
    if refusal := turn.refusal(part.tool_call_id):
        part.content, part.outcome = refusal, "failed"
        return
    if not turn.awaits(part.tool_call_id):
        return
    text = part.model_response_str(wrap_if_error=False)
    files = part.files
    shown = [*files, *([extra] if isinstance(extra, str) else extra)]
    outcome = [text, *map(_content_of, shown)] if shown else text
    if advice := await turn.record(part.tool_call_id, outcome, error=part.outcome != "success"):
        if part.tool_kind is not None:  # The framework reads its own tools' results back, so their shape must stay.
            return
        part.content = [f"{text}\n\n{advice}", *files] if files else f"{text}\n\n{advice}"
