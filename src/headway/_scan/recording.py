"""A run's events as numbered calls with their results, and as whole responses."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from headway._scan.display import as_text
from headway._wire.events import Called, Event, Responded, Returned, TurnStarted
from headway._wire.marks import without_advice


class RecordedCall(Struct, gc=False):
    number: int
    turn: int
    """The index of the event that opened its turn."""
    since: int
    """The index of the latest event that would lift a stop: a new turn, or news from a background job."""
    index: int
    """The index of its own event."""
    called: Called
    response: Responded | None
    returned: Returned | None = None

    def result(self) -> str | None:
        """What the tool answered, without any advice from a guard that was live at the time."""
        return None if self.returned is None else without_advice(as_text(self.returned.result))


class Response(Struct):
    event: Responded
    calls: list[Called]

    def whole_text(self) -> str:
        """In the order in which the guard reads it."""
        return "".join([self.event.reasoning, self.event.text, *(as_text(each.args) for each in self.calls)])


def calls_of(events: Iterable[Event]) -> list[RecordedCall]:
    calls: list[RecordedCall] = []
    unanswered: dict[str, RecordedCall] = {}
    turn, since, response = 0, 0, None
    for index, event in enumerate(events):
        if isinstance(event, Called):
            calls.append(RecordedCall(len(calls) + 1, turn, since, index, event, response))
            unanswered[event.id] = calls[-1]
        elif isinstance(event, Responded):
            response = event
        elif isinstance(event, Returned):
            if call := unanswered.pop(event.id, None):
                call.returned = event
        elif isinstance(event, TurnStarted) and event.by != "host":
            turn, since = index if event.afresh else turn, index
    return calls


def responses_of(events: Iterable[Event]) -> list[Response]:
    responses: list[Response] = []
    for event in events:
        if isinstance(event, Responded):
            responses.append(Response(event, []))
        elif isinstance(event, Called) and responses:
            responses[-1].calls.append(event)
    return responses


def count_unanswered(calls: list[RecordedCall]) -> int:
    """Calls with no recorded result. The last step's are left out, as the session may be live or interrupted."""
    last_step = (calls[-1].turn, calls[-1].called.step) if calls else None
    return sum(call.returned is None and (call.turn, call.called.step) != last_step for call in calls)


def tokens_of(calls: list[RecordedCall]) -> list[float] | None:
    """Each call's equal share of its response's tokens, or None if the transcript records no usage."""
    used = [call.response.tokens if call.response else None for call in calls]
    sharing = Counter(id(call.response) for call in calls)
    shares = [(tokens or 0) / sharing[id(call.response)] for call, tokens in zip(calls, used, strict=True)]
    return shares if any(tokens is not None for tokens in used) else None
