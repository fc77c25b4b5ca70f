"""The guard around one call of a LangGraph ToolNode, which LangChain's agents use too."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from headway._core.verdict import Verdict
from headway._guard import Conversation
from headway.frameworks._shield import Shield
from headway.frameworks._stop import TurnStopped, metadata

_shield = Shield("the LangGraph tool wrapper")


class Place(NamedTuple):
    chat: Conversation
    turn: str
    in_every_result: bool = False
    """For a graph with no state of ours, where the turn's id has to travel in the results' metadata."""


Locate = Callable[[ToolCallRequest], Place]


def run_guarded(locate: Locate, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
    call = None
    with _shield:
        found = _Call(request, locate(request))
        verdict = found.chat.check(**found.question)
        if verdict.action != "allow":
            return found.failure(verdict.message, verdict)
        call = found
    if call is None:
        return handler(request)
    try:
        result = handler(request)
    except TurnStopped as stopped:  # A sub-agent's stop ends its own turn, not this one.
        result = call.failure(str(stopped))
    except GraphBubbleUp:  # An interrupt: the call will be made again.
        with _shield:
            call.chat.cancel(verdict.call_id)
        raise
    except Exception as error:
        with _shield:
            call.chat.record(error, call_id=verdict.call_id, error=True)
        raise
    with _shield:
        return call.amended(result, call.chat.record(call_id=verdict.call_id, **call.outcome(result)).message)
    return result


async def arun_guarded(
    locate: Locate, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
) -> Any:
    call = None
    with _shield:
        found = _Call(request, locate(request))
        verdict = await found.chat.acheck(**found.question)
        if verdict.action != "allow":
            return found.failure(verdict.message, verdict)
        call = found
    if call is None:
        return await handler(request)
    try:
        result = await handler(request)
    except TurnStopped as stopped:
        result = call.failure(str(stopped))
    except GraphBubbleUp:
        with _shield:
            await call.chat.acancel(verdict.call_id)
        raise
    except Exception as error:
        with _shield:
            await call.chat.arecord(error, call_id=verdict.call_id, error=True)
        raise
    with _shield:
        after = await call.chat.arecord(call_id=verdict.call_id, **call.outcome(result))
        return call.amended(result, after.message)
    return result


class _Call:
    def __init__(self, request: ToolCallRequest, place: Place) -> None:
        self.chat, self._turn, self._always_notes = place
        self._id, self._tool = request.tool_call["id"], request.tool_call["name"]
        info = request.runtime.execution_info
        # The calls of one response run in one superstep, whether as one task or many.
        step = info.checkpoint_id if info else None
        self.question: dict[str, Any] = {
            "tool": self._tool,
            "args": request.tool_call["args"],
            "call_id": self._id,
            "step": step,
        }

    def failure(self, text: str | None, verdict: Verdict | None = None) -> ToolMessage:
        stop = verdict if verdict and verdict.action == "stop" else None
        noted = metadata(turn=self._turn, stop=stop)
        return ToolMessage(text or "", tool_call_id=self._id, name=self._tool, status="error", response_metadata=noted)

    def outcome(self, result: Any) -> dict[str, Any]:
        answers: list[ToolMessage] = []

        def collect(answer: ToolMessage) -> ToolMessage:
            answers.append(answer)
            return answer

        self._with_answer(result, collect)
        if not answers:
            return {"result": result}
        content = answers[0].content
        if not isinstance(content, str):  # LangChain gives each block a random id.
            content = [{**block, "id": None} if isinstance(block, dict) else block for block in content]
        return {"result": content, "error": answers[0].status == "error"}

    def amended(self, result: Any, advice: str | None) -> Any:
        def amend(answer: ToolMessage) -> ToolMessage:
            content, noted = answer.content, metadata(turn=self._turn) if self._always_notes else {}
            if advice and isinstance(content, str):
                content = f"{content}\n\n{advice}"
            elif advice:
                content = [*content, {"type": "text", "text": advice}]
            # A copy, since a cache may hand out the same message again.
            return answer.model_copy(update={"content": content, "response_metadata": answer.response_metadata | noted})

        return self._with_answer(result, amend) if advice or self._always_notes else result

    def _with_answer(self, result: Any, change: Callable[[ToolMessage], ToolMessage]) -> Any:
        """Apply `change` to this call's message, which a tool may have put in a list or a Command."""
        if isinstance(result, ToolMessage):
            return change(result) if result.tool_call_id == self._id else result
        if isinstance(result, Command):
            changed = self._with_answer(result.update, change)
            return result if changed is result.update else replace(result, update=changed)
        if type(result) is list:
            items = [self._with_answer(item, change) for item in result]
            return result if all(new is old for new, old in zip(items, result, strict=True)) else items
        if type(result) is dict:
            for key, value in result.items():
                if (changed := self._with_answer(value, change)) is not value:
                    return {**result, key: changed}
        return result
