"""What the guard would have done in a recorded run."""

from collections.abc import Iterable, Iterator
from typing import Final, Literal

from msgspec import Struct

from headway._core.referee import Referee
from headway._core.state import State
from headway._core.text import SHORTEST_CUT, TextWatch
from headway._core.verdict import Verdict
from headway._playback import play, play_response
from headway._scan.recording import RecordedCall, arguments_as_sent
from headway._wire.events import Called, Event, Responded

Fate = Literal["advice", "refusal", "stop", "overrun", "prevented"]
"""After a stop, a call is an `overrun` if it goes on with a loop. Any other call of that turn is `prevented`."""
WASTED: Final = ("refusal", "stop", "overrun")

Verdicts = dict[int, Verdict]
"""By the `id` of each event at which a rule fired. A probe is among them, though it is allowed."""


class Mark(Struct, gc=False):
    fate: Fate
    verdict: Verdict | None = None
    """None for a call that is `prevented`."""


def replay(referee: Referee, events: Iterable[Event]) -> Verdicts:
    state = State()
    verdicts: Verdicts = {}
    if referee.watches("text_repeat") or referee.watches("reply_repeat"):
        events = _judging_responses(referee, state, events, verdicts)
    for event, verdict in play(referee, state, events):
        if verdict.rule is not None:
            verdicts[id(event)] = verdict
            # A stop that held would hide how long the loop went on. `marks_of` gives it its effect.
            state.stopped = None
        elif isinstance(event, Called) and (probe := state.entries[-1].ruling) and probe.action == "probe":
            verdicts[id(event)] = Verdict("allow", event.id, None, probe.rule, probe.count, probe.reason)
    return verdicts


def _judging_responses(referee: Referee, state: State, events: Iterable[Event], verdicts: Verdicts) -> Iterator[Event]:
    """Pass the events on. Each response is judged on the way, and the arguments of its calls as its last part."""
    response, length = None, 0
    for event in events:
        verdict = None
        if isinstance(event, Responded):
            response, length = event, len(event.reasoning) + len(event.text)
            if length >= SHORTEST_CUT or not event.called:
                verdict = play_response(referee, state, event)
        elif isinstance(event, Called) and response is not None and referee.watches("text_repeat"):
            arguments = arguments_as_sent(event)
            if len(arguments) >= SHORTEST_CUT and (offset := TextWatch().feed(arguments, "arguments")):
                verdict = referee.cut(state, length + offset)[0]
            length += len(arguments)
        if verdict is not None and verdict.rule is not None:
            verdicts.setdefault(id(response), verdict)
            state.stopped = None
        yield event


def marks_of(calls: list[RecordedCall], verdicts: Verdicts) -> dict[int, Mark]:
    """By call number, in order: every call that would not simply have run."""
    marks = {}
    stopped_since = None
    for call in calls:
        verdict = verdicts.get(id(call.called))
        if call.since == stopped_since:
            marks[call.number] = Mark("prevented" if verdict is None else "overrun", verdict)
        elif verdict is not None and verdict.action != "allow":
            marks[call.number] = Mark("stop" if verdict.action == "stop" else "refusal", verdict)
            stopped_since = call.since if verdict.action == "stop" else None
        elif advice := verdicts.get(id(call.returned)):
            marks[call.number] = Mark("advice", advice)
    return marks
