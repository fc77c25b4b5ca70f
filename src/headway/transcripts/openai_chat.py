"""OpenAI Chat Completions messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from headway.transcripts.events import Called, Event, Returned, TurnStarted


def events_of(messages: Iterable[Mapping[str, Any]]) -> list[Event]:
    events: list[Event] = []
    waiting: list[tuple[object, str]] = []  # The recorded ids of this step's unanswered calls, and ours.
    for step, message in enumerate(messages):
        role = message.get("role")
        if role == "user" and not message.get("synthetic"):
            events.append(TurnStarted())
        elif role == "assistant" and (calls := message.get("tool_calls")):
            waiting = []
            for index, call in enumerate(calls):
                function = call.get("function") or {}
                own_id = f"{step}.{index}"  # Recorded ids can be missing, or all alike.
                waiting.append((call.get("id"), own_id))
                events.append(Called(own_id, function.get("name") or "", function.get("arguments"), step))
        elif role == "tool" and waiting:
            wanted = message.get("tool_call_id")
            index = next((index for index, (recorded, _) in enumerate(waiting) if recorded == wanted), 0)
            events.append(
                Returned(waiting.pop(index)[1], text_of(message.get("content")), bool(message.get("is_error")))
            )
    return events


def text_of(content: object) -> object:
    """Text parts as one text. Anything else, such as an image, is left as it is."""
    if isinstance(content, list) and all(isinstance(part, Mapping) and "text" in part for part in content):
        return "\n".join(str(part["text"]) for part in content)
    return content
