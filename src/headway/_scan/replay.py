"""What the guard would have done in a recorded run."""

from collections.abc import Iterable
from typing import Final, Literal

from msgspec import Struct

from headway._core import ledger
from headway._core.acts import DUPLICATE_ACT
from headway._core.referee import Referee
from headway._core.text import SHORTEST_CUT, TextWatch
from headway._core.verdict import Verdict
from headway._playback import Playback
from headway._scan.display import as_text
from headway._scan.recording import RecordedCall
from headway._wire.events import Called, Event, Responded

Fate = Literal["advice", "refusal", "stop", "overrun", "prevented"]
"""After a stop, a call is an `overrun` if it goes on with a loop. Any other call of that turn is `prevented`."""
WASTED: Final = ("refusal", "stop", "overrun")

Verdicts = dict[int, Verdict]
"""By the `id` of each event at which a rule fired. That includes a probe, and an act that is insisted on."""


class Mark(Struct, gc=False):
    fate: Fate
    verdict: Verdict | None = None
    """None for a call that is `prevented`."""


def replay(referee: Referee, events: Iterable[tuple[str | None, Event]]) -> Verdicts:
    """Each event comes with the name of its sub-agent, or with None."""
    head = _Agent(referee)
    agents: dict[str | None, _Agent] = {None: head}
    verdicts: Verdicts = {}
    for name, event in events:
        agent = agents.get(name) or agents.setdefault(name, _Agent(referee, head))
        agent.judge(event, verdicts)
    return verdicts


class _Agent(Playback):
    """It judges text too, and goes on after a stop, which would hide how long the loop went on."""

    _response: Responded | None = None
    _length = 0
    """Of that response so far. The arguments of its calls are its last part."""

    def judge(self, event: Event, verdicts: Verdicts) -> None:
        if isinstance(event, Responded):
            self._response, self._length = event, len(event.reasoning) + len(event.text)
            if self._length >= SHORTEST_CUT or not event.called:
                self._keep(self._on_response(event), event, verdicts)
        elif isinstance(event, Called) and self._response is not None:
            self._keep(self._on_arguments(as_text(event.args)), self._response, verdicts)
        self._keep(self.take(event), event, verdicts)
        if isinstance(event, Called) and id(event) not in verdicts:
            entry = self.state.entries[-1]
            if (probe := entry.ruling) and probe.action == "probe":
                verdicts[id(event)] = Verdict("allow", event.id, None, probe.rule, probe.count, probe.reason)
            elif ledger.has(self.state, entry):
                verdicts[id(event)] = Verdict("allow", event.id, rule=DUPLICATE_ACT)

    def _keep(self, verdict: Verdict | None, event: Event, verdicts: Verdicts) -> None:
        if verdict is not None and verdict.rule is not None:
            verdicts.setdefault(id(event), verdict)
            self.state.stopped = None  # `marks_of` gives a stop its effect.

    def _on_response(self, response: Responded) -> Verdict | None:
        watch = TextWatch()
        watch.feed(response.reasoning, "reasoning")
        offset = watch.feed(response.text, "text")
        if offset is not None and self.referee.watches("text_repeat"):
            return self.referee.cut(self.state, offset)[0]
        return None if response.called else self.referee.take_reply(self.state, watch.reply())[0]

    def _on_arguments(self, arguments: str) -> Verdict | None:
        before, self._length = self._length, self._length + len(arguments)
        watched = len(arguments) >= SHORTEST_CUT and self.referee.watches("text_repeat")
        offset = TextWatch().feed(arguments, "arguments") if watched else None
        return self.referee.cut(self.state, before + offset)[0] if offset else None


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
