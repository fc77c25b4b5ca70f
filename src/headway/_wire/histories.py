"""A list of messages from a program, in whichever model API it is written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, Protocol

from headway._wire import anthropic, bedrock, gemini, ollama, openai_chat, openai_responses, written
from headway._wire.events import Event
from headway._wire.fields import Row, keyword


class Reader(Protocol):
    @property
    def NAME(self) -> str: ...

    def recognises(self, message: Row, /) -> bool: ...

    def events_of(self, messages: Sequence[Row], /) -> list[Event]: ...


READERS: Final[tuple[Reader, ...]] = (ollama, openai_chat, openai_responses, anthropic, gemini, bedrock, written)
_OF_A_CALL: Final = re.compile(r"(tool|function)[-_]?(call|use|invocation)s?$|^tool-", re.IGNORECASE)


def events_in(given: Iterable[Any]) -> list[Event]:
    """The messages and their blocks may be an SDK's objects. Raises a ValueError for a shape that it cannot read."""
    messages = [_plain(message) for message in given]
    if not all(isinstance(message, Mapping) for message in messages):
        raise ValueError("each message must be a mapping, or a Pydantic model")
    return reader_of(messages).events_of(messages)


def reader_of(messages: Sequence[Row], among: Sequence[Reader] = READERS) -> Reader:
    """The first that recognises a message. Messages with no calls are read as chat."""
    reader = next((each for each in among if any(map(each.recognises, messages))), None)
    if reader is None and any(map(holds_a_call, messages)):
        raise ValueError(f"its tool calls are in none of these formats: {', '.join(each.NAME for each in among)}")
    return reader or openai_chat


def holds_a_call(message: Row) -> bool:
    """In any shape. Calls that no reader knows must not pass for a history with none, which has no loop."""
    parts = message.get("parts") or message.get("content")
    return any(
        _OF_A_CALL.search(keyword(part.get("type") or part.get("part_kind")))
        or any(part[key] and _OF_A_CALL.search(key) for key in part)
        for part in [message, *(parts if isinstance(parts, list) else ())]
        if isinstance(part, dict)
    )


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if not isinstance(value, Mapping):
        return value
    lists = (key for key in ("content", "parts", "tool_calls") if isinstance(value.get(key), list | tuple))
    return {**value, **{key: [_plain(each) for each in value[key]] for key in lists}}
