"""The input and output items of OpenAI's Responses API, which the Agents SDK also keeps as its history."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from headway._wire.events import Event
from headway._wire.fields import Row, first_of, is_set, keyword, text_of, tokens_in, words_in
from headway._wire.timeline import Timeline

NAME: Final = "openai-responses"
_ARGUMENTS: Final = ("arguments", "input", "actions", "action", "operation", "queries", "code", "revised_prompt")
_RESULTS: Final = ("output", "outputs", "results", "result", "tools", "error")
_RUN_BY_THE_SERVER: Final = frozenset(
    "web_search_call file_search_call code_interpreter_call image_generation_call mcp_call".split()
)
"""One item holds the call and its result."""
_RUN_BY_THE_CLIENT: Final = frozenset(
    "function_call custom_tool_call computer_call shell_call local_shell_call apply_patch_call tool_search_call".split()
)
_ANSWERS: Final = frozenset(f"{kind}_output" for kind in _RUN_BY_THE_CLIENT) | {"tool_search_output"}
_TOOL_ITEMS: Final = _RUN_BY_THE_SERVER | _RUN_BY_THE_CLIENT | _ANSWERS


def recognises(item: Mapping[str, Any]) -> bool:
    return keyword(item.get("type")) in _TOOL_ITEMS


def events_of(items: Sequence[Row]) -> list[Event]:
    """Items do not say which response made them. A step ends where the model is next given something."""
    timeline = Timeline()
    for item in items:
        kind = keyword(item.get("type"))
        if item.get("usage"):
            timeline.start_step(timeline.start_response(tokens_in(item["usage"])).tokens)
        add_words(timeline, item)
        if kind in _RUN_BY_THE_CLIENT or kind in _RUN_BY_THE_SERVER:
            timeline.call(first_of(item, "call_id", "id"), _tool(item, kind), _arguments(item))
        if kind in _ANSWERS or kind in _RUN_BY_THE_SERVER:
            failed = keyword(item.get("status")) == "failed" or bool(item.get("error"))
            timeline.answer(first_of(item, "call_id", "id"), text_of(first_of(item, *_RESULTS)), failed)
            timeline.start_step()
        elif keyword(item.get("role")) == "user":
            timeline.start_turn("host" if is_set(item.get("synthetic")) else None)
            timeline.start_step()
    return timeline.events


def add_words(timeline: Timeline, item: Row) -> None:
    """Group the model's items into responses: reasoning, at most one message, and calls."""
    kind = keyword(item.get("type"))
    is_message = keyword(item.get("role")) == "assistant"
    if kind in _ANSWERS or ((is_message or kind == "reasoning") and timeline.response and timeline.response.text):
        timeline.response = None
    if is_message:
        timeline.say(words_in(item.get("content")))
    elif kind == "reasoning":
        timeline.say(reasoning=words_in(item.get("content")) or words_in(item.get("summary")))
    elif kind in _RUN_BY_THE_CLIENT or kind in _RUN_BY_THE_SERVER:
        timeline.say()


def _tool(item: Row, kind: str) -> str:
    if kind not in ("function_call", "custom_tool_call", "mcp_call"):
        return kind.removesuffix("_call")
    group = item.get("namespace") or item.get("server_label")
    return f"{group}.{item['name']}" if group else item["name"]


def _arguments(item: Row) -> object:
    """Without the id in their place, two searches that record no query would be the same call."""
    args = first_of(item, *_ARGUMENTS)
    return {"id": item.get("id")} if args is None and "name" not in item else args
