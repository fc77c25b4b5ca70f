"""A history whose calls are written as text. The step is the model's reply, and its result is the next user message.

A person may write about such a format, or paste one. So a call counts only where the model wrote it and a result in
the same dialect follows, and a system prompt must teach that dialect.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from headway._wire import ollama, openai_chat
from headway._wire.dialects import DIALECTS, Calls, Dialect
from headway._wire.events import Event
from headway._wire.fields import Row, attachments_in, tokens_in, words_in
from headway._wire.openai_chat import reasoning_in, role_of
from headway._wire.timeline import Timeline

NAME: Final = "text-calls"
_UNTAUGHT: Final = [replace(dialect, left_out=lambda text: []) for dialect in DIALECTS]
"""For a log that lacks the system prompt. There an error that names a call may be one that a person has pasted."""


class _Entry(Struct):
    """A reply, and one message that the agent sent after it. Either may be missing."""

    reply: Row | None = None
    message: Row | None = None
    text: str = ""
    calls: Calls = []
    """If there are any, the message is their result."""
    failed: bool = False


def recognises(message: Mapping[str, Any]) -> bool:
    text = text_in(message.get("content")) if role_of(message) == "user" else ""
    return text.startswith("New task:\n") or any(dialect.result.match(text) for dialect in DIALECTS)


def events_of(given: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    messages = list(given)
    instructions = instructions_in(messages)
    dialect = dialect_of(messages, taught_by(instructions) if instructions else _UNTAUGHT)
    return read(dialect, messages, timeline or Timeline()) if dialect else openai_chat.events_of(messages, timeline)


def text_in(content: object) -> str:
    """Each block on a line of its own, as it may have been a message of its own."""
    blocks = content if isinstance(content, list) else ()
    return "\n".join(filter(None, (words_in([block]) for block in blocks))) or words_in(content)


def instructions_in(messages: Iterable[Row]) -> str:
    others = [message for message in messages if message.get("role") not in ("assistant", "tool", "user")]  # For speed.
    return "\n".join(text_in(message.get("content")) for message in others if role_of(message) == "system")


def taught_by(instructions: str) -> list[Dialect]:
    return [dialect for dialect in DIALECTS if dialect.taught.search(instructions)]


def dialect_of(messages: Sequence[Row], among: Iterable[Dialect]) -> Dialect | None:
    """The first in which a call has had its result."""
    return next((each for each in among if any(it.calls and it.message for it in _entries(each, messages))), None)


def read(dialect: Dialect, messages: Sequence[Row], timeline: Timeline) -> list[Event]:
    for entry in _entries(dialect, messages):
        reply, message = entry.reply, entry.message
        if reply is not None:
            timeline.start_response(tokens_in(reply.get("usage")), text_in(reply.get("content")), reasoning_in(reply))
            timeline.start_step()
        for tool, args in entry.calls:
            timeline.call(None, tool, args, {})
        if message is None:
            continue
        for _ in entry.calls:  # Calls that are made together get one message between them.
            timeline.answer(None, entry.text + attachments_in(ollama.content_of(message)), entry.failed, message)
        if not entry.calls:
            timeline.user_message({"content": entry.text, "synthetic": bool(dialect.nudge.match(entry.text))})
    return timeline.events


def _entries(dialect: Dialect, messages: Sequence[Row]) -> Iterator[_Entry]:
    reply = None
    for message in messages:
        role = role_of(message)
        if role == "assistant":
            yield from [_Entry(reply)] if reply else ()
            reply = message
        elif role == "user":
            for text in dialect.split(text_in(message.get("content"))):
                yield _entry(dialect, reply, message, text)
                reply = None
    if reply:
        yield _Entry(reply, calls=_calls_in(dialect, reply))


def _entry(dialect: Dialect, reply: Row | None, message: Row, text: str) -> _Entry:
    if reply and (result := dialect.result.match(text)) and (calls := _calls_in(dialect, reply)):
        return _Entry(reply, message, text[result.end() :], calls, result.groupdict().get("failed") is not None)
    if dialect.nudge.match(text):  # The reply that it complains of may have been left out. It was a step all the same.
        stand_in = {"content": text} if dialect.has_tools else {}  # Calls that fail in different ways are not alike.
        return _Entry(reply or stand_in, message, text, dialect.left_out(text), failed=True)
    return _Entry(reply, message, text)


def _calls_in(dialect: Dialect, reply: Row) -> Calls:
    return [call for call in dialect.calls(text_in(reply.get("content"))) if dialect.answer(*call) is None]
