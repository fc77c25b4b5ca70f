"""OpenAI Chat Completions messages."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from headway._wire.events import Event
from headway._wire.fields import first_of, is_set, keyword, text_of, tokens_in, words_in
from headway._wire.timeline import Timeline

NAME: Final = "openai-chat"
ROLES: Final = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}


def recognises(message: Mapping[str, Any]) -> bool:
    has_calls = message.get("tool_calls") or message.get("function_call")
    return bool(has_calls) and role_of(message) == "assistant"


def events_of(messages: Iterable[Mapping[str, Any]]) -> list[Event]:
    timeline = Timeline()
    for message in messages:
        role = message.get("role")
        if role != "assistant" and role != "tool":  # Nearly all are one of these, and this loop is the hot one.
            role = role_of(message)
        if role == "assistant":
            tokens = tokens_in(message["usage"]) if "usage" in message else None
            content = message.get("content")
            timeline.start_response(tokens, words_in(content), reasoning_in(message) or words_in(content, "thinking"))
            calls = message.get("tool_calls")
            if not calls and (older := message.get("function_call")):
                calls = [older]
            if calls:
                timeline.start_step(tokens)
                _add_calls(timeline, calls)
        elif role == "tool":
            content, error = message.get("content"), message.get("is_error")
            timeline.answer(
                message.get("tool_call_id") or message.get("id"),
                content if type(content) is str else text_of(content),
                is_set(error) if error else message.get("status") == "error" or message.get("error") is True,
            )
        elif role == "user":
            timeline.start_turn("host" if is_set(message.get("synthetic")) else None)
    return timeline.events


def role_of(message: Mapping[str, Any]) -> str | None:
    """Models that speak this format have many names for the role of a result."""
    return ROLES.get(keyword(message.get("role"))) or ("tool" if message.get("tool_call_id") else None)


def reasoning_in(message: Mapping[str, Any]) -> str:
    """OpenAI shows none. These are the names that other servers give it."""
    return words_in(message.get("reasoning_content") or message.get("reasoning"))


def _add_calls(timeline: Timeline, calls: Iterable[Mapping[str, Any]]) -> None:
    try:
        for call in calls:
            named = call.get("function") or call.get("custom") or call  # Some logs leave out the inner object.
            args = named.get("arguments") or first_of(named, "arguments", "input", "args")
            timeline.call(call.get("id"), named["name"], args)
    except (AttributeError, KeyError, TypeError):
        raise ValueError("tool_calls must be a list of objects, each with the name of a function") from None
