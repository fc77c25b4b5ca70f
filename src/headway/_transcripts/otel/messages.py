"""The messages that a model span records, as OpenAI chat messages."""

import re
from collections.abc import Iterator
from typing import Final, Literal

from headway._transcripts.interface import Row
from headway._wire.fields import decoded, first_of, keyword, words_in

_THOUGHTS: Final = ("reasoning", "thinking")
_INDEXED: Final = re.compile(r"(\d{1,9})\.(.+)")


def chat_messages(attributes: Row, side: Literal["input", "output"]) -> list[Row]:
    # Text that an exporter has cut at its length limit is no JSON, and counts as not recorded.
    messages = _objects_in(decoded(attributes.get(f"gen_ai.{side}.messages")))
    if messages:
        # Several outputs are alternatives, of which the first is used.
        return [chat for message in (messages if side == "input" else messages[:1]) for chat in _from_gen_ai(message)]
    return [_from_open_inference(message) for message in _numbered(attributes, f"llm.{side}_messages.")]


def _from_gen_ai(message: Row) -> Iterator[Row]:
    parts = _objects_in(message.get("parts"))
    answers = [part for part in parts if keyword(part.get("type")) == "tool_call_response"]
    for part in answers:
        yield {"role": "tool", "tool_call_id": part.get("id"), "content": first_of(part, "response", "result")}
    if not answers:
        calls = [part for part in parts if keyword(part.get("type")) == "tool_call"]
        thoughts = [part for part in parts if keyword(part.get("type")) in _THOUGHTS]
        yield {
            "role": keyword(message.get("role")),
            "content": words_in([part for part in parts if part not in thoughts], "content") or message.get("content"),
            "reasoning": words_in(thoughts, "content"),
            "tool_call_id": message.get("tool_call_id"),
            "tool_calls": [{key: call.get(key) for key in ("id", "name", "arguments")} for call in calls],
        }


def _from_open_inference(message: Row) -> Row:
    parts = _numbered(message, "message.contents.")
    thoughts = [part for part in parts if keyword(part.get("message_content.type")) in _THOUGHTS]
    text = words_in([part for part in parts if part not in thoughts], "message_content.text")
    return {
        "role": "tool" if message.get("message.tool_call_id") else keyword(message.get("message.role")),
        "content": message.get("message.content") or text,
        "reasoning": words_in(thoughts, "message_content.text"),
        "tool_call_id": message.get("message.tool_call_id"),
        "tool_calls": [
            {
                "id": call.get("tool_call.id"),
                "name": call.get("tool_call.function.name"),
                "arguments": call.get("tool_call.function.arguments"),
            }
            for call in _numbered(message, "message.tool_calls.")
        ],
    }


def _numbered(attributes: Row, prefix: str) -> list[Row]:
    """A list that was flattened into `PREFIX0.key`, `PREFIX1.key` and so on."""
    items: dict[int, Row] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and (match := _INDEXED.match(key, len(prefix))):
            items.setdefault(int(match[1]), {})[match[2]] = value
    return [items[index] for index in sorted(items)]


def _objects_in(value: object) -> list[Row]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
