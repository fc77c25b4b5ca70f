"""What `headway stats` counts: the calls, and what became of each loop.

`counted` watches a change to the state, and leaves what it saw for the store to write along with that state. A loop is
written again whenever more is known of it, so nothing is owed when its turn ends. No verdict depends on any of this.
"""

from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeVar
from zlib import crc32

from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from headway._core import rescue, turn
from headway._core.acts import DUPLICATE_ACT
from headway._core.evidence import brought_nothing
from headway._core.referee import Decision, Referee
from headway._core.state import Codec, State
from headway._core.verdict import Verdict, read_note

_Result = TypeVar("_Result")
_MOST_LOOPS: Final = 16
_LONGEST_NAME: Final = 100
_CODEC: Final = Codec(excerpts=True)


class Loop(Struct, omit_defaults=True):
    """One incident, as it is stored."""

    incident: str
    began: float
    project: str | None = None
    rule: str = ""
    tool: str = ""
    observed: bool = False
    objected: bool = False
    """It got further than advice."""
    refusals: int = 0
    stopped: bool = False
    went_on: bool = False
    """Other work came after the last objection."""
    asked_again: bool = False
    overruled: bool = False
    """A person may overrule a loop after its turn. So that is a record of its own, which names the incident."""
    duplicates: frozenset[int] = frozenset()
    """The acts that were refused, and were not made after all."""
    calls_after: int = 0
    """After a stop that was only observed."""
    tokens_after: int | None = None
    step: int = 0
    """Of the last objection."""
    replayed: bool = False
    """It began in a replay, so an earlier record may have its first part."""


class Counts(NamedTuple):
    """What one change adds."""

    time: float
    project: str | None
    calls: int
    loops: list[Loop]


class Tally(Struct, omit_defaults=True):
    """The note of a turn that has had a loop, or a call that was cancelled."""

    loops: dict[str, Loop] = field(default_factory=dict)
    sequel: bytes | None = None
    """The guard judges nothing after a stop, but an observed turn goes on. It is followed in this copy of the state."""
    counts_tokens: bool = False
    """Not until the response that met the stop is over, since enforcing would have paid for that one too."""
    aside: list[int] = field(default_factory=list)
    """Marks of the calls that have been counted, and have no entry."""

    def set_aside(self, mark: int) -> None:
        self.aside = [*self.aside, mark][-turn.WINDOW :]


class Teller(NamedTuple):
    """Where a change comes from."""

    referee: Referee
    project: str | None
    time: float
    is_heard: bool
    is_retold: bool

    @property
    def is_replay(self) -> bool:
        """Its calls were counted when they were made."""
        return self.is_retold or not self.is_heard


class _Seen(NamedTuple):
    """A change that has been made."""

    change: Callable[..., object]
    args: tuple[Any, ...]
    decision: Decision | None
    calls: int
    tokens: int
    was_stopped: bool
    incident: str
    """Of the stop before the change."""


def counted(state: State, teller: Teller, change: Callable[..., _Result], args: tuple[Any, ...]) -> _Result:
    """Apply `change(state, *args)`, and leave its counts for `take`."""
    calls, tokens, was_stopped = state.calls, state.tokens_in_turn, state.stopped is not None
    incident = state.incident or ""
    cancelled = turn.find(state, args[0]) if change is turn.cancel else None
    result = change(state, *args)
    decision: Any = result if isinstance(result, tuple) and isinstance(result[0], Verdict) else None
    calls, loops = state.calls - calls, []
    if change is turn.allow and result:
        loops = [Loop(args[0] or next(reversed(state.loops)), teller.time, overruled=True)]
    elif Tally.__name__ in state.notes or state.stopped or cancelled or (decision and decision[1]):
        tally = read_note(state.notes.get(Tally.__name__), Tally) or Tally()
        if cancelled and turn.find(state, cancelled.id) is not cancelled:
            tally.set_aside(_mark(cancelled.id, cancelled.call.key))
        seen = _Seen(change, args, decision, calls, state.tokens_in_turn - tokens, was_stopped, incident)
        calls, loops = _update(state, teller, tally, seen)
        turn.note(state, Tally.__name__, msgpack.encode(tally))
    if teller.is_heard:
        vars(state)["counts"] = Counts(teller.time, teller.project, 0 if teller.is_replay else calls, loops)
    return result


def take(state: State) -> Counts | None:
    counts: Counts | None = vars(state).pop("counts", None)
    return counts


def _update(state: State, teller: Teller, tally: Tally, seen: _Seen) -> tuple[int, list[Loop]]:
    """The number of new calls, and the loops that have changed."""
    referee = teller.referee
    blank = Loop("", teller.time, teller.project, observed=referee.observing, replayed=teller.is_replay)
    if any(loop.observed != blank.observed for loop in tally.loops.values()):  # A pause began or ended.
        tally.loops, tally.sequel = {}, None
    before = {incident: replace(loop) for incident, loop in tally.loops.items()}
    is_past_stop = seen.was_stopped and state.stopped is not None
    calls = _new_calls(state, referee, tally, seen, is_past_stop=is_past_stop)
    if not is_past_stop:
        tally.sequel, tally.counts_tokens = None, False
    is_second_firing = is_past_stop and calls < seen.calls
    if seen.decision and not is_second_firing:
        _take_decision(state, tally, seen, blank)
    if seen.change is rescue.climb and not state.stopped and (loop := tally.loops.get(seen.args[-1] or seen.incident)):
        loop.refusals += seen.was_stopped and bool(loop.tool)  # A stop at a call gave way to another try.
        loop.stopped = False
        loop.asked_again |= rescue.Climb.__name__ in state.notes
    if state.stopped and not seen.was_stopped:
        _take_stop(state, tally, seen, blank)
    elif tally.sequel and (loop := tally.loops.get(seen.incident)):
        calls = _follow(referee, tally, loop, seen._replace(calls=calls))
        loop.calls_after += calls
    tally.loops = dict(list(tally.loops.items())[-_MOST_LOOPS:])
    if teller.is_replay:  # It shows where a loop stands, and adds to no figure.
        for incident, loop in tally.loops.items():
            earlier = before.get(incident, blank)
            loop.refusals, loop.calls_after = earlier.refusals, earlier.calls_after
    return calls, [loop for incident, loop in tally.loops.items() if loop != before.get(incident)]


def _new_calls(state: State, referee: Referee, tally: Tally, seen: _Seen, *, is_past_stop: bool) -> int:
    """The guard knows a call by its entry. One that was cancelled, or came after the stop, has none."""
    if seen.change == referee.check:
        given, call_id = seen.args[:2]
    elif seen.change == referee.record:
        call_id, given = seen.args[2:4]
    else:
        return 0
    if given is None or call_id is None:
        return seen.calls
    mark = _mark(call_id, given.call.key)
    if is_past_stop and turn.find(state, call_id):  # It came before the stop, or the provider uses its ids again.
        return seen.calls
    if mark in tally.aside:
        if not is_past_stop:
            tally.aside.remove(mark)
        return 0
    if is_past_stop:
        tally.set_aside(mark)
    return 1 if is_past_stop else seen.calls


def _mark(call_id: str, key: int) -> int:
    return crc32(f"{call_id} {key}".encode())


def _take_decision(state: State, tally: Tally, seen: _Seen, blank: Loop) -> None:
    assert seen.decision is not None
    verdict, notice = seen.decision
    entry = turn.find(state, verdict.call_id)
    if notice and notice.incident:
        loop = tally.loops.get(notice.incident)
        if loop is None or (loop.stopped and verdict.action != "stop"):  # Its stop was lifted, and it came back.
            loop = tally.loops[notice.incident] = replace(blank, incident=notice.incident)
        if not loop.objected:
            loop.rule, loop.tool = verdict.rule or "", notice.tool[:_LONGEST_NAME]
        if verdict.action != "allow" or (entry and entry.objected):  # A host that cannot refuse runs it anyway.
            loop.objected, loop.went_on, loop.step = True, False, state.step
            loop.refusals += verdict.action == "refuse" or seen.was_stopped or loop.stopped
        if entry and entry.act and entry.refused and verdict.rule == DUPLICATE_ACT:
            loop.duplicates |= {entry.act.key}
    if entry and entry.reported and not entry.refused:
        is_work = not (entry.objected or brought_nothing(state, entry) or state.stopped)
        for loop in tally.loops.values():
            if loop.objected and entry.step > loop.step:
                loop.went_on |= is_work
                loop.duplicates -= {entry.act and entry.act.key}


def _take_stop(state: State, tally: Tally, seen: _Seen, blank: Loop) -> None:
    assert state.stopped is not None
    for loop in tally.loops.values():
        loop.went_on = False  # No loop of a turn that was stopped has recovered.
    if (incident := state.incident) is None:  # An earlier stop is only being put back, and it has been counted.
        return
    loop = tally.loops.setdefault(incident, replace(blank, incident=incident, rule=state.stopped.rule or ""))
    loop.objected = loop.stopped = True
    if seen.decision is None and loop.refusals:  # Asking again gave up, and made the last refusal a stop.
        loop.refusals -= 1
    if loop.observed:
        sequel = _CODEC.load(_CODEC.dump(state))
        sequel.notes.clear()
        for entry in sequel.entries:
            entry.refused &= entry.step != state.step  # The calls of this step are about to run.
        tally.sequel = _CODEC.dump(sequel)


def _follow(referee: Referee, tally: Tally, loop: Loop, seen: _Seen) -> int:
    """See what a turn did after a stop that it never heard of. Gives the number of new calls."""
    assert tally.sequel is not None
    if seen.tokens > 0 and tally.counts_tokens:
        loop.tokens_after = (loop.tokens_after or 0) + seen.tokens
    if seen.decision is None:
        return 0
    is_check, call_id = seen.change == referee.check, seen.decision[0].call_id
    tally.counts_tokens |= not is_check
    sequel = _CODEC.load(tally.sequel)
    sequel.stopped, calls = None, sequel.calls
    if is_check and seen.calls:
        referee.enter(sequel, seen.args[0], call_id, seen.args[2])
    elif seen.change == referee.record:
        entry = turn.find(sequel, referee.record(sequel, *seen.args)[0].call_id)
        if entry and not entry.refused:
            loop.went_on = not brought_nothing(sequel, entry) or (loop.went_on and not entry.objected)
    tally.sequel = _CODEC.dump(sequel)
    return sequel.calls - calls
