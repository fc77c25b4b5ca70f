"""Messages of Anthropic's Messages API."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from headway._wire.events import Event
from headway._wire.fields import Row, is_set, keyword, object_at, text_of, tokens_in, words_in
from headway._wire.timeline import Timeline

NAME: Final = "anthropic"


def recognises(message: Mapping[str, Any]) -> bool:
    return "role" in message and bool(_tool_blocks(message)) and not message.get("tool_calls")


def _tool_blocks(message: Mapping[str, Any]) -> list[Row]:
    """The server's own tools have longer types, such as `server_tool_use` and `web_search_tool_result`."""
    content = message.get("content")
    blocks = (block for block in content if isinstance(block, dict)) if isinstance(content, list) else ()
    return [block for block in blocks if keyword(block.get("type")).endswith(("tool_use", "tool_result"))]


def events_of(messages: Sequence[Row]) -> list[Event]:
    timeline = Timeline()
    response_id = None
    for message in messages:
        role, blocks = keyword(message.get("role")), _tool_blocks(message)
        if role == "assistant":
            # A streamed response can be logged a block at a time, under one id.
            if response_id is None or message.get("id") != response_id:
                timeline.start_step(timeline.start_response(tokens_in(message.get("usage"))).tokens)
            timeline.say(words_in(message.get("content")), words_in(message.get("content"), "thinking"))
            response_id = message.get("id")
        elif role == "user" and not blocks:  # Text beside a result is the host's.
            timeline.start_turn("host" if is_set(message.get("synthetic")) else None)
        for block in blocks:
            if keyword(block["type"]).endswith("tool_use"):
                timeline.call(block.get("id"), _tool(block), block.get("input"))
            else:
                timeline.answer(block.get("tool_use_id"), text_of(block.get("content")), _failed(block))
                timeline.start_step()
    return timeline.events


def _tool(block: Row) -> object:
    group = block.get("server_name") or block.get("toolset_name")
    return f"{group}.{block['name']}" if group else block["name"]


def _failed(block: Row) -> bool:
    server_error = keyword(object_at(block, "content").get("type")).endswith("_error")
    return is_set(block.get("is_error")) or keyword(block.get("status")) == "failed" or server_error
