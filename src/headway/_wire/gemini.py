"""The contents of Gemini's API, with the REST API's names or the Python SDK's."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from headway._wire.events import Event
from headway._wire.fields import Row, first_of, is_set, keyword, object_at, objects, text_of, total, words_in
from headway._wire.timeline import Timeline

NAME: Final = "gemini"
_CALL: Final = ("functionCall", "function_call")
_RESULT: Final = ("functionResponse", "function_response")


def recognises(content: Mapping[str, Any]) -> bool:
    if not isinstance(parts := content.get("parts"), list):
        return False
    is_models = keyword(content.get("role")) == "model"
    return is_models or any(isinstance(part, dict) and first_of(part, *_CALL, *_RESULT) for part in parts)


def events_of(contents: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    timeline = timeline or Timeline()
    for content in contents:
        parts = objects(content.get("parts"), "parts")
        results = [result for part in parts if (result := first_of(part, *_RESULT))]
        if keyword(content.get("role")) == "model":
            _add_response(timeline, parts, object_at(content, "usage"))
        elif not results and keyword(content.get("role")) != "system":
            timeline.user_message({**content, "content": words_in(parts)})
        for result in results:
            timeline.answer(result.get("id") or result.get("name"), *_outcome(result))
            timeline.response = None
    return timeline.events


def _add_response(timeline: Timeline, parts: list[Row], usage: Row) -> None:
    if usage or timeline.response is None:  # The SDK's chat keeps each piece of a stream as a content of its own.
        tokens = total(first_of(usage, "totalTokenCount", "total_token_count"))
        timeline.start_response(tokens)
        timeline.start_step()
    thoughts = [part for part in parts if is_set(part.get("thought"))]
    timeline.say(words_in([part for part in parts if not is_set(part.get("thought"))]), words_in(thoughts))
    for part in parts:
        if call := first_of(part, *_CALL):
            timeline.call(call.get("id") or call["name"], call["name"], call.get("args") or {})


def _outcome(result: Row) -> tuple[str, bool]:
    """A response must be an object, so a plain value is wrapped in one."""
    response = object_at(result, "response")
    is_wrapped = len(response) == 1 and response.keys() <= {"output", "result", "error"}
    text = text_of(next(iter(response.values())) if is_wrapped else response)
    return text_of([text, *objects(result.get("parts"), "parts")]), bool(response.get("error"))
