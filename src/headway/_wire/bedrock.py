"""Messages of Amazon Bedrock's Converse API, which Strands also keeps as its history."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from headway._wire.events import Event
from headway._wire.fields import Row, keyword, object_at, objects, text_of, total, words_in
from headway._wire.timeline import Timeline

NAME: Final = "bedrock"
_OWN_BLOCKS: Final = frozenset({"toolUse", "toolResult", "reasoningContent"})


def recognises(message: Mapping[str, Any]) -> bool:
    content = message.get("content")
    blocks = content if isinstance(content, list) and "role" in message else ()
    return any(isinstance(block, dict) and not _OWN_BLOCKS.isdisjoint(block) for block in blocks)


def events_of(messages: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    timeline = timeline or Timeline()
    for message in messages:
        role, content = keyword(message.get("role")), message.get("content")
        blocks = [] if isinstance(content, str) else objects(content, "content")
        if role == "assistant":
            usage = object_at(message, "usage") or object_at(object_at(message, "metadata"), "usage")
            thoughts = [object_at(object_at(block, "reasoningContent"), "reasoningText") for block in blocks]
            timeline.start_response(total(usage.get("totalTokens")), words_in(content), words_in(thoughts))
            timeline.start_step()
        for block in blocks:
            if use := block.get("toolUse"):
                timeline.call(use.get("toolUseId"), use["name"], use.get("input"))
            elif result := block.get("toolResult"):
                parts = [part.get("json", part) for part in objects(result.get("content"), "a result's content")]
                text = "\n\n".join(text_of([part]) for part in parts)
                timeline.answer(result.get("toolUseId"), text, keyword(result.get("status")) == "error")
        if role == "user" and not any("toolResult" in block for block in blocks):
            # Strands has blocks of its own for a summary, and for what a hook adds.
            is_hosts = bool(blocks) and all(block.keys() & {"summary", "injected"} for block in blocks)
            timeline.user_message(message | {"synthetic": True} if is_hosts else message)
        elif role == "user" and (said := [block for block in blocks if block.keys() == {"text"}]):
            timeline.user_message({"content": said})
    return timeline.events
