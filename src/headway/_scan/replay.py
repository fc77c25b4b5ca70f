"""What the guard would have done in a recorded run."""

from collections.abc import Iterable
from typing import Final, Literal

from msgspec import Struct

from headway._core.referee import Referee
from headway._core.state import State
from headway._core.verdict import Verdict
from headway._playback import play
from headway._scan.history import RecordedCall
from headway._wire.events import Called, Event, Returned

Fate = Literal["advice", "refusal", "stop", "overrun", "cut"]
"""After a stop, the rest of the turn is `overrun` where the recording still loops, and `cut` where it does not."""
WASTED: Final = ("refusal", "stop", "overrun")

Objection = tuple[Called | Returned, Verdict]


class Mark(Struct, gc=False):
    fate: Fate
    verdict: Verdict | None = None
    """None for a call that is `cut`."""


def replay(referee: Referee, events: Iterable[Event]) -> tuple[int, list[Objection]]:
    """The number of calls, and the events at which a rule fired. This is all the work that a clean run costs."""
    ledger = State()
    objections = []
    for event, verdict in play(referee, ledger, events):
        if verdict.rule is not None:
            objections.append((event, verdict))
            # A stop that held would hide how long the loop went on. `marks_of` gives it its effect.
            ledger.stopped = None
    return ledger.calls, objections


def marks_of(calls: list[RecordedCall], objections: list[Objection]) -> dict[int, Mark]:
    """By call number, in order: every call that would not simply have run."""
    verdicts = {id(event): verdict for event, verdict in objections}
    marks = {}
    ended_turn = None
    for call in calls:
        verdict = verdicts.get(id(call.called))
        if call.turn == ended_turn:
            marks[call.number] = Mark("cut" if verdict is None else "overrun", verdict)
        elif verdict is not None:
            marks[call.number] = Mark("stop" if verdict.action == "stop" else "refusal", verdict)
            ended_turn = call.turn if verdict.action == "stop" else None
        elif advice := verdicts.get(id(call.returned)):
            marks[call.number] = Mark("advice", advice)
    return marks
