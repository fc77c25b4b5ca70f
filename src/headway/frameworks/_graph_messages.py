"""A LangGraph state's messages. A stop travels in them, so it outlasts an interrupt and costs no read of the store."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import GraphOutput

from headway._core.verdict import Verdict
from headway.frameworks._stop import final_text, metadata, stop_in


def messages_in(state: Any, key: str = "messages") -> list[Any]:
    """A graph's state is a list of messages, a mapping or an object."""
    if isinstance(state, list):
        return state
    found = state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
    return list(found or ())


def last_step(messages: list[Any]) -> tuple[int, list[ToolMessage]]:
    """How many calls the latest response made, and their results so far."""
    answers: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return len(message.tool_calls), answers[::-1]
        if isinstance(message, ToolMessage):
            answers.append(message)
    return 0, []


def first_stop(answers: Iterable[ToolMessage]) -> Verdict | None:
    return next(filter(None, (stop_in(answer.response_metadata) for answer in answers)), None)


def final_message(stop: Verdict) -> AIMessage:
    return AIMessage(final_text(stop), response_metadata=metadata(stop=stop))


def stop_verdict(result: Any, *, messages_key: str = "messages") -> Verdict | None:
    """The verdict that ended the turn, if one did, from what `invoke` returned."""
    messages = messages_in(result.value if isinstance(result, GraphOutput) else result, messages_key)
    return stop_in(messages[-1].response_metadata) if messages else None
