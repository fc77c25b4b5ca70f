"""Pydantic AI's messages, as `all_messages_json` writes them."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from headway._wire.events import Event
from headway._wire.fields import Row, first_of, keyword, object_at, objects, text_of, total, words_in
from headway._wire.timeline import Timeline

NAME: Final = "pydantic-ai"
_RETRIES: Final = ("retry-prompt", "retry-feedback")


def recognises(message: Mapping[str, Any]) -> bool:
    return keyword(message.get("kind")) in ("request", "response") and isinstance(message.get("parts"), list)


def events_of(messages: Sequence[Row]) -> list[Event]:
    timeline = Timeline()
    for message in messages:
        parts = [(keyword(part.get("part_kind")), part) for part in objects(message.get("parts"), "parts")]
        if keyword(message.get("kind")) == "response":
            timeline.start_response(_tokens(object_at(message, "usage")))
            timeline.start_step()
        has_results = any(_is_result(kind, part) for kind, part in parts)
        for kind, part in parts:
            if kind == "text":
                timeline.say(words_in(part.get("content")))
            elif kind == "thinking":
                timeline.say(reasoning=words_in(part.get("content")))
            elif kind.endswith("tool-call"):
                timeline.call(part.get("tool_call_id"), part["tool_name"], part.get("args") or {})
            elif _is_result(kind, part):
                _add_result(timeline, kind, part)
            elif kind in _RETRIES:
                timeline.start_turn("host")
            elif kind == "user-prompt" and not has_results:  # Beside results, it holds the files that a tool returned.
                timeline.start_turn()
    return timeline.events


def _is_result(kind: str, part: Row) -> bool:
    return kind.endswith("tool-return") or (kind in _RETRIES and bool(part.get("tool_name")))


def _add_result(timeline: Timeline, kind: str, part: Row) -> None:
    outcome = keyword(part.get("outcome")) or "success"
    if outcome not in ("interrupted", "skipped"):  # These stand in for a result that there never was.
        timeline.answer(
            part.get("tool_call_id"), text_of(part.get("content")), kind in _RETRIES or outcome != "success"
        )
    timeline.start_step()  # A provider's own tool is answered within the response.


def _tokens(usage: Row) -> int | None:
    """The second names are those of versions before 1.0."""
    return total(first_of(usage, "input_tokens", "request_tokens"), first_of(usage, "output_tokens", "response_tokens"))
