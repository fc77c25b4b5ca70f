"""LangChain messages, as `model_dump`, `messages_to_dict` and `dumpd` write them."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from headway._transcripts.interface import Row
from headway._wire import openai_chat
from headway._wire.events import Event
from headway._wire.fields import keyword, object_at, objects, words_in

NAME: Final = "langchain"


def unwrapped(message: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """Its type, such as `ai`, and its fields."""
    kind, fields = message.get("type"), object_at(message, "data") or message
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        kind, fields = path[-1], object_at(message, "kwargs")
    return keyword(kind).removesuffix("chunk").removesuffix("message"), fields


def recognises(message: Mapping[str, Any]) -> bool:
    if "type" not in message:
        return False
    kind, fields = unwrapped(message)
    if kind == "tool":
        return "tool_call_id" in fields
    return kind in ("human", "ai") and ("content" in fields or "tool_calls" in fields)


def events_of(messages: Sequence[Row]) -> list[Event]:
    return openai_chat.events_of(map(_as_chat, messages))


def _as_chat(message: Row) -> Row:
    kind, fields = unwrapped(message)
    raw, metadata = object_at(fields, "additional_kwargs"), object_at(fields, "response_metadata")
    calls = [call for key in ("tool_calls", "invalid_tool_calls") for call in objects(fields.get(key), key)]
    return {
        "role": openai_chat.ROLES.get(kind) or fields.get("role"),
        "content": fields.get("content"),
        "reasoning": openai_chat.reasoning_in(raw) or words_in(fields.get("content"), "reasoning"),
        "tool_calls": calls or raw.get("tool_calls"),
        "function_call": raw.get("function_call"),
        "tool_call_id": fields.get("tool_call_id"),
        "is_error": keyword(fields.get("status")) == "error",
        "usage": fields.get("usage_metadata") or metadata.get("token_usage") or metadata.get("usage"),
        "synthetic": raw.get("lc_source") == "summarization",
    }
