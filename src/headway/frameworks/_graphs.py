"""What the LangChain and LangGraph adapters share: a state's messages, and the guard around a tool.

A turn's id and its stop travel in the messages' metadata, so they outlast an interrupt and reach a parent graph.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, GraphOutput

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway._rescue import End
from headway._wire.marks import with_advice
from headway.frameworks._stop import Mark, TurnStopped, mark_in, metadata
from headway.frameworks._turn import TRANSFER, Call, Turn, handoff, hints_of


class GraphTurn(Turn):
    """A graph keeps no object from one node to the next, so each node makes this anew."""

    def __init__(
        self, guard: Guard, id: str | None, agent: str | None, first_agent: str | None, blocking: bool
    ) -> None:
        thread = get_config().get("configurable", {}).get("thread_id")
        conversation = None if thread is None else str(thread)
        self.agent, self.first_agent = agent, first_agent
        """`first_agent` is None until there has been a handoff."""
        stored_as = conversation, (agent if first_agent is None else first_agent or None)
        super().__init__(guard, conversation, agent, id, stored_as=stored_as, blocking=blocking)

    def take_step(self, response: AIMessage, step: str | None) -> None:
        self.start_step(step)
        self.calls = [call_of(call) for call in response.tool_calls]

    def metadata(self, *, stop: Verdict | None = None, hands_off: bool = False) -> dict[str, Any]:
        if hands_off:
            first = (self.agent or "") if self.first_agent is None else self.first_agent
            return metadata(turn=self.id, first_agent=first, handoff_step=self.step)
        agent = None if self.first_agent is None else self.agent
        return metadata(turn=self.id, stop=stop, first_agent=self.first_agent, agent=agent)


# Messages.


def messages_in(state: Any, key: str = "messages") -> list[Any]:
    """A graph's state is a list of messages, a mapping or an object."""
    if isinstance(state, list):
        return state
    found = state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
    return list(found or ())


def mark_of(message: Any) -> Mark:
    return mark_in(getattr(message, "response_metadata", None))


def last_step(messages: list[Any]) -> tuple[AIMessage, list[ToolMessage]]:
    """The latest response, or an empty one if there is none, and its calls' results so far."""
    answers: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return message, answers[::-1]
        if isinstance(message, ToolMessage):
            answers.append(message)
    return AIMessage(""), []


def first_stop(answers: Iterable[ToolMessage]) -> Verdict | None:
    return next(filter(None, (mark_of(answer).stop for answer in answers)), None)


def final_message(ending: End, **marks: Any) -> AIMessage:
    return AIMessage(ending.text, response_metadata=metadata(stop=ending.stop, **marks))


def stop_verdict(result: Any, *, messages_key: str = "messages") -> Verdict | None:
    """The verdict that ended the turn, if one did, from what `invoke` returned."""
    messages = messages_in(result.value if isinstance(result, GraphOutput) else result, messages_key)
    return mark_of(messages[-1]).stop if messages else None


# Tools.


def call_of(tool_call: Mapping[str, Any], hints: Mapping[str, Any] | None = None) -> Call:
    return Call(tool_call["id"], tool_call["name"], tool_call["args"], hints)


def hints_in(tool: object) -> dict[str, Any] | None:
    return hints_of((getattr(tool, "metadata", None) or {}).get("mcp", {}).get("tool", {}).get("annotations"))


def failure(turn: GraphTurn, call: Call, text: str | None, verdict: Verdict | None = None) -> ToolMessage:
    noted = turn.metadata(stop=verdict if verdict and verdict.action == "stop" else None)
    return ToolMessage(text or "", tool_call_id=call.id, name=call.tool, status="error", response_metadata=noted)


async def run_tool(turn: GraphTurn, call: Call, run: Callable[[], Awaitable[Any]], *, always_mark: bool) -> Any:
    """Run a call that was let through, and record its result. With `always_mark`, the result carries the turn's id."""
    turn.enter(id := turn.id_of(call))
    try:
        result = await run()
    except TurnStopped as stopped:  # A sub-agent's stop ends its own turn, not this one.
        result = failure(turn, call, str(stopped))
    except GraphBubbleUp:  # An interrupt is no outcome: the call will be made again.
        raise
    except Exception as error:
        await turn.record(id, error, error=True)
        raise
    with turn.shield:
        answer = next(_answers_in(result, call.id), None)
        if answer is None:
            await turn.record(id, result, unchecked=call)
            return result
        # A list of destinations is a fan-out, whose branches must not share a history.
        hands_off = isinstance(result, Command) and result.graph == Command.PARENT and isinstance(result.goto, str)
        if hands_off and not call.tool.startswith(TRANSFER):
            await turn.chat.acancel(id)
            call = handoff(call, result.goto)
        advice = await turn.record(id, outcome_of(answer), error=answer.status == "error", unchecked=call)
        if hands_off:
            await turn.resume()  # For the step, as the store has it.
        if advice or always_mark or hands_off:
            noted = turn.metadata(hands_off=hands_off) if always_mark or hands_off else {}
            return _replaced(result, answer, amended(answer, advice, noted))
    return result


def outcome_of(answer: ToolMessage) -> object:
    if isinstance(answer.content, str):
        return answer.content
    # LangChain gives each block a random id.
    return [{**block, "id": None} if isinstance(block, dict) else block for block in answer.content]


def amended(answer: ToolMessage, advice: str | None, noted: dict[str, Any]) -> ToolMessage:
    """A copy, since a cache may hand out the same message again."""
    is_screenshot = answer.additional_kwargs.get("type") == "computer_call_output"  # Its text is the picture's URL.
    content = with_advice(answer.content, advice) if advice and not is_screenshot else answer.content
    return answer.model_copy(update={"content": content, "response_metadata": answer.response_metadata | noted})


def _answers_in(result: Any, call_id: str) -> Iterator[ToolMessage]:
    """A tool may put its call's message in a list or a Command."""
    if isinstance(result, ToolMessage) and result.tool_call_id == call_id:
        yield result
    elif isinstance(result, Command):
        yield from _answers_in(result.update, call_id)
    elif type(result) in (list, dict):
        # Latest first: a handoff passes the whole history on, where a provider may have used this id before.
        for item in reversed(result.values() if type(result) is dict else result):
            yield from _answers_in(item, call_id)


def _replaced(result: Any, old: ToolMessage, new: ToolMessage) -> Any:
    if isinstance(result, Command):
        return replace(result, update=_replaced(result.update, old, new))
    if type(result) is list:
        return [_replaced(item, old, new) for item in result]
    if type(result) is dict:
        return {key: _replaced(value, old, new) for key, value in result.items()}
    return new if result is old else result
