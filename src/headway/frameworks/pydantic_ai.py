"""Pydantic AI: `Agent(model, capabilities=[HeadwayCapability()])`."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from copy import copy
from typing import Any

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway.frameworks._adapter import OnStop, Options, needs_extra
from headway.frameworks._stop import TurnStopped, final_text, mark_in, metadata
from headway.frameworks._turn import Call, Piece, Turn, arguments

with needs_extra("pydantic-ai"):
    from anyio import CancelScope
    from pydantic_ai import (
        AgentRunResult,
        BinaryContent,
        CallToolsNode,
        DeferredToolRequests,
        FileUrl,
        ModelRequestNode,
        ModelResponse,
        PartDeltaEvent,
        PartStartEvent,
        RequestUsage,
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
    from pydantic_ai.models import ModelRequestContext

__all__ = ["HeadwayCapability", "stop_verdict"]


class HeadwayCapability(AbstractCapability[Any]):
    """Calls are judged, and results read, between the graph's nodes: no tool hook sees an unknown tool."""

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        self._options = Options(guard, on_stop)
        self._turn: Turn | None = None
        self._said_stop = False
        self._extra_content: dict[str, Any] = {}
        self._request: CancelScope | None = None
        """Around the model's response, while it comes in."""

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
                await self._settle(result.all_messages()[-1].parts)  # The step's calls that needed no approval.
            return result
        finally:
            if self._turn and not paused:
                await self._turn.end()

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if self._turn is None:
            return node
        with self._turn.shield:
            if isinstance(node, CallToolsNode) and node.tool_call_results is None:
                calls = (call for call in node.model_response.tool_calls if call.tool_name not in ctx.output_tools)
                await self._turn.check_step(_call_of(call, ctx) for call in calls)
            elif isinstance(node, CallToolsNode):
                for call_id, result in (node.tool_call_results or {}).items():
                    self._note_content(call_id, result)
            elif isinstance(node, ModelRequestNode):
                await self._settle(node.request.parts)
        return node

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
        if self._turn is None:
            return await handler(request_context)  # type: ignore[no-any-return]
        usage = RequestUsage()
        if self._turn.stop is None:
            with CancelScope() as self._request:
                response: ModelResponse = await handler(request_context)
            if self._turn.stop is None:
                usage = response.usage
                finished = response.finish_reason != "length"
                await self._turn.read(_pieces(response.parts), calls=bool(response.tool_calls), finished=finished)
        if (stop := self._turn.stop) is None:
            return response
        wanted = request_context.model_request_parameters
        takes_text = wanted.allow_text_output and wanted.output_object is None
        # A second request means that an output validator turned the final message down.
        if self._options.raises or not takes_text or self._said_stop:
            raise TurnStopped(stop, ctx.messages)
        self._said_stop = True
        return ModelResponse(
            [TextPart(final_text(stop))], usage=usage, finish_reason="stop", metadata=metadata(stop=stop)
        )

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """True would make every run stream. The hook below is called all the same in a run that does."""
        return False

    async def wrap_run_event_stream(self, ctx: RunContext[Any], *, stream: AsyncIterable[Any]) -> AsyncIterator[Any]:
        watch = self._turn.watch() if self._turn and not self._turn.stop else None
        async for event in stream:
            part = (
                event.part
                if isinstance(event, PartStartEvent)
                else event.delta
                if isinstance(event, PartDeltaEvent)
                else None
            )
            if watch and self._request and await watch.cuts(_pieces([part])):
                watch = None
                self._request.cancel()
            yield event

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if self._said_stop and output_context.has_function and self._turn and self._turn.stop:
            raise TurnStopped(self._turn.stop, ctx.messages)  # TextOutput would make typed output of our message.
        return output

    def _note_content(self, call_id: str, result: object) -> None:
        """The model is shown `ToolReturn.content` in a part of its own, which does not name the call."""
        if self._turn and isinstance(result, ToolReturn) and result.content:
            self._extra_content[call_id] = result.content

    async def _settle(self, parts: Iterable[object]) -> None:
        for part in parts:
            if self._turn and isinstance(part, ToolReturnPart):
                with self._turn.shield:
                    await _settle(self._turn, part, self._extra_content.pop(part.tool_call_id, ()))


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


async def _settle(turn: Turn, part: ToolReturnPart, extra: Any) -> None:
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
