"""Logs of requests, in which each repeats the history of the one before. A conversation comes out once, whole."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from headway._transcripts import limits
from headway._transcripts.interface import Row, Run, Source
from headway._wire.events import Event, Responded
from headway._wire.fields import first_of, keyword, text_of


class Reply(Struct, frozen=True):
    """A response of a model's API."""

    messages: list[Row] = []
    usage: object = None
    id: str | None = None


class Found(Struct):
    messages: list[Row]
    id: str | None = None
    reply: Reply = Reply()
    is_request: bool = False
    """A later row may repeat these messages and add to them."""
    follows: str | None = None
    """The id of the response whose history the server puts before these messages."""


def with_usage(messages: list[Row], usage: object) -> list[Row]:
    """A response's messages, with its usage on the first, where each dialect looks for it."""
    return [{**messages[0], "usage": usage}, *messages[1:]] if usage and messages else messages


class _Conversation(Struct, eq=False):
    id: str | None
    opening: object
    asked: list[Event] = []
    """The events of the longest request. Unlike its messages, they do not change as caching marks move."""
    request_length: int = 0
    messages: list[Row] = []
    reply_id: str | None = None
    usages: dict[int, object] = {}
    """By the position of the response in the history, which does not keep them."""


class RequestLog:
    def __init__(self, source: Source, run_of: Callable[[str, list[Row]], Run]) -> None:
        self._source, self._run_of = source, run_of
        self._open: list[_Conversation] = []
        """The one that was added to last comes last."""

    def add(self, request: Found) -> Iterator[Run]:
        """Gives the runs that have been idle too long to hold."""
        self._run_of("", request.reply.messages)  # If it is bad, this is the row to report.
        held = next((each for each in self._open if request.follows and each.reply_id == request.follows), None)
        messages = [*held.messages, *request.messages] if held else request.messages
        # Clients drop old reasoning, so what the model said cannot tell conversations apart.
        asked: list[Event] = [each for each in self._run_of("", messages).events if not isinstance(each, Responded)]
        opening = _opening(messages)
        held = held or self._continued(request, opening, asked) or _Conversation(request.id, opening)
        self._open = [*(each for each in self._open if each is not held), held]
        if request.reply.usage:
            held.usages[len(messages)] = request.reply.usage
        if len(messages) >= held.request_length:
            held.asked, held.request_length = asked, len(messages)
            held.messages, held.reply_id = [*messages, *request.reply.messages], request.reply.id
        if len(self._open) > limits.MOST_OPEN_CONVERSATIONS:
            yield self._run(self._open.pop(0))

    def finish(self) -> Iterator[Run]:
        while self._open:
            yield self._run(self._open.pop(0))

    def _continued(self, request: Found, opening: object, asked: list[Event]) -> _Conversation | None:
        for held in reversed(self._open):
            if held.opening != opening:
                continue
            longer = len(request.messages) > held.request_length
            same_thread = request.id is not None and request.id == held.id  # Its states may come newest first.
            is_retry = asked == held.asked and len(held.messages) == held.request_length == len(request.messages)
            shared = min(len(asked), len(held.asked)) if same_thread else len(held.asked)
            if (longer or same_thread or is_retry) and asked[:shared] == held.asked[:shared]:
                return held
        return None

    def _run(self, held: _Conversation) -> Run:
        for position, usage in held.usages.items():
            held.messages[position : position + 1] = with_usage(held.messages[position : position + 1], usage)
        return self._run_of(held.id or self._source.unnamed_run(), held.messages)


def _opening(messages: list[Row]) -> object:
    """What the user first said, which tells apart conversations that have made the same calls."""
    said = (message for message in messages if keyword(message.get("role") or message.get("type")) in ("user", "human"))
    return text_of(first_of(next(said, {}), "content", "parts"))
