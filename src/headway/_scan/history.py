"""A run's events as numbered calls, each with its result."""

from collections.abc import Iterable

from msgspec import Struct

from headway._core.canonical import text_bytes
from headway._core.messages import without_advice
from headway._wire.events import Called, Event, Returned, TurnStarted


class RecordedCall(Struct, gc=False):
    number: int
    turn: int
    """The index of the event that opened its turn."""
    index: int
    """The index of its own event."""
    called: Called
    returned: Returned | None = None

    def result(self) -> str | None:
        """What the tool answered, without any advice from a guard that was live at the time."""
        if self.returned is None:
            return None
        return without_advice(text_bytes(self.returned.result).decode("utf-8", "replace"))


def calls_of(events: Iterable[Event]) -> list[RecordedCall]:
    calls: list[RecordedCall] = []
    unanswered: dict[str, RecordedCall] = {}
    turn = 0
    for index, event in enumerate(events):
        if isinstance(event, Called):
            calls.append(RecordedCall(len(calls) + 1, turn, index, event))
            unanswered[event.id] = calls[-1]
        elif isinstance(event, Returned):
            if call := unanswered.pop(event.id, None):
                call.returned = event
        elif isinstance(event, TurnStarted) and event.afresh:
            turn = index
    return calls


def count_unanswered(events: list[Event]) -> int:
    """Calls with no recorded result. The last step's are left out, as the session may be live or interrupted."""
    calls = calls_of(events)
    last_step = (calls[-1].turn, calls[-1].called.step) if calls else None
    return sum(call.returned is None and (call.turn, call.called.step) != last_step for call in calls)


def tokens_of(calls: list[RecordedCall]) -> list[float] | None:
    """Each call's equal share of its response's tokens, or None if the transcript records no usage."""
    if all(call.called.tokens is None for call in calls):
        return None
    steps: dict[tuple[int, int], list[RecordedCall]] = {}
    for call in calls:
        steps.setdefault((call.turn, call.called.step), []).append(call)
    shares = {step: sum(call.called.tokens or 0 for call in made) / len(made) for step, made in steps.items()}
    return [shares[call.turn, call.called.step] for call in calls]
