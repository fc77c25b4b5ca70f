"""Pydantic AI: `Agent(model, capabilities=[HeadwayCapability()])`."""

from copy import copy
from typing import Any

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway.frameworks._extras import needs_extra
from headway.frameworks._options import OnStop, Options
from headway.frameworks._shield import Shield
from headway.frameworks._stop import TurnStopped, final_text, metadata, stop_in
from headway.frameworks._turn import Turn

with needs_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, CallToolsNode, DeferredToolRequests, ModelRequestNode, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
    from pydantic_ai.models import ModelRequestContext

__all__ = ["HeadwayCapability", "stop_verdict"]

_shield = Shield("the Pydantic AI adapter")


class HeadwayCapability(AbstractCapability[Any]):
    """Calls are judged, and results read, between the graph's nodes: no tool hook sees an unknown tool."""

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        self._options = Options(guard, on_stop)
        self._turn: Turn | None = None
        self._said_stop = False

    @classmethod
    def get_serialization_name(cls) -> None:
        """A guard cannot be written in an agent spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> "HeadwayCapability":
        return copy(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        with _shield:
            agent = ctx.agent.name if ctx.agent else None
            self._turn = Turn(self._options.guard, ctx.conversation_id, agent, _turn_id(ctx))
        paused = False
        try:
            result: AgentRunResult[Any] = await handler()
            paused = isinstance(result.output, DeferredToolRequests)
            return result
        finally:
            if self._turn and not paused:
                await self._turn.end()

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        with _shield:
            if self._turn and isinstance(node, CallToolsNode) and node.tool_call_results is None:
                calls = (call for call in node.model_response.tool_calls if call.tool_name not in ctx.output_tools)
                await self._turn.check_step((call.tool_call_id, call.tool_name, call.args) for call in calls)
            elif self._turn and isinstance(node, ModelRequestNode):
                for part in node.request.parts:
                    if isinstance(part, ToolReturnPart):
                        await _settle(self._turn, part)
        return node

    async def before_tool_validate(self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any) -> Any:
        # This early, nobody is asked to approve the call. Unlike ModelRetry, ToolFailed spends no retry.
        if self._turn and (refusal := self._turn.refusal(call.tool_call_id)):
            raise ToolFailed(refusal)
        return args

    async def on_tool_execute_error(self, ctx: RunContext[Any], *, error: Exception, **_: Any) -> Any:
        if isinstance(error, TurnStopped):  # A sub-agent's stop ends its own turn, not this one.
            raise ToolFailed(str(error)) from error
        raise error

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        if self._turn is None or (stop := self._turn.stop) is None:
            return await handler(request_context)  # type: ignore[no-any-return]
        wanted = request_context.model_request_parameters
        takes_text = wanted.allow_text_output and wanted.output_object is None
        # A second request means that an output validator turned the final message down.
        if self._options.raises or not takes_text or self._said_stop:
            raise TurnStopped(stop, ctx.messages)
        self._said_stop = True
        return ModelResponse([TextPart(final_text(stop))], finish_reason="stop", metadata=metadata(stop=stop))

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if self._said_stop and output_context.has_function and self._turn and self._turn.stop:
            raise TurnStopped(self._turn.stop, ctx.messages)  # TextOutput would make typed output of our message.
        return output


def stop_verdict(result: Any) -> Verdict | None:
    """The verdict that ended the turn, if one did, from a run's result, streamed or not."""
    return stop_in(result.response.metadata)


def _turn_id(ctx: RunContext[Any]) -> str | None:
    """A run with no prompt, such as one that brings approvals, goes on with the last prompt's turn."""
    if ctx.prompt is None:
        for message in reversed(ctx.messages):
            if any(isinstance(part, UserPromptPart) for part in message.parts):
                return ctx.run_id if message is ctx.messages[-1] else message.run_id
    return ctx.run_id


async def _settle(turn: Turn, part: ToolReturnPart) -> None:
    if refusal := turn.refusal(part.tool_call_id):
        part.content, part.outcome = refusal, "failed"
        return
    text = part.model_response_str(wrap_if_error=False)
    files = part.files
    outcome = [text, *(file.identifier for file in files)] if files else text
    if advice := await turn.record(part.tool_call_id, outcome, error=part.outcome != "success"):
        if part.tool_kind is not None:  # The framework reads its own tools' results back, so their shape must stay.
            return
        part.content = [f"{text}\n\n{advice}", *files] if files else f"{text}\n\n{advice}"
