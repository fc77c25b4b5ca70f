"""Read a state that was stored in format 1, whose fields were known by their order alone."""

from typing import Any, Final

import msgspec
from msgspec import Struct

from headway._core.answer import Answer, Substance
from headway._core.call import Call, Waits
from headway._core.command import Effect
from headway._core.state import Count, Entry, Ruling, Signal, State, Track
from headway._core.verdict import Verdict

_PENDING, _ANSWERED, _LOST, _REFUSED = range(4)
_FAILED, _UNFINISHED, _NO_SUCH_TOOL, _TELLING, _UNPARSED = (1 << bit for bit in range(5))
_EFFECTS: Final = dict(
    enumerate((Effect.IDLE, Effect.LOOK, Effect.UNKNOWN, Effect.SEND, Effect.CHANGE, Effect.CHANGE_AND_RUN))
)
_SIGNALS: Final = dict(enumerate((Signal.SAME, Signal.SAME_AFTER_GLANCE, Signal.NO_ADVANCE, Signal.NEWS, Signal.NEWS)))
_PROGRESS: Final = 4


class _Nature(Struct, array_like=True):
    effect: int
    waiting: Waits = Waits.NO
    moves: bool = False
    replaces: bool = False
    gauges: bool = False


class _Outcome(Struct, array_like=True):
    digest: int
    rough: int
    byte_sum: int
    size: int
    error: bool
    text: None
    quiet: int
    lines: int
    traits: int


class _Tally(Struct, array_like=True):
    unbroken: int
    identical: int
    same: int
    stale: int
    flat: int
    waited: int
    copies: int
    since: int
    excused: bool


class _Ruling(Struct, array_like=True):
    rule: str
    count: int
    stops: bool
    too_late: bool


class _Entry(Struct, array_like=True):
    id: str
    step: int
    tool: str
    key: int
    identity: None
    state: int
    outcome: _Outcome | None
    tally: _Tally | None
    nature: _Nature
    sketch: int
    news: int | None
    echo: bool
    excerpt: str | None
    ruling: _Ruling | None
    reported: bool


class _Ledger(Struct, array_like=True):
    entries: list[_Entry]
    sightings: Any
    roughs: Any
    last_byte_sum: int
    calls: int
    alert_until: int
    step: int
    step_label: str | None
    pending: int
    turn_id: str | None
    stopped: Verdict | None


def migrated(data: memoryview) -> State:
    old = msgspec.msgpack.decode(data, type=_Ledger)
    entries: list[Entry] = []
    for each in old.entries:
        entries.append(_entry(each, entries))
    return State(
        entries=entries,
        turn_id=old.turn_id,
        calls_in_turn=len(entries),
        step_label=old.step_label,
        stopped=old.stopped,
        calls=old.calls,
        wary_until=old.alert_until,
        step=old.step,
        last_refused=next((entry.call.key for entry in reversed(entries) if entry.objected), None),
    )


def _entry(old: _Entry, earlier: list[Entry]) -> Entry:
    nature, ruling = old.nature, old.ruling
    call = Call(
        key=old.key,
        effect=_EFFECTS.get(nature.effect, Effect.UNKNOWN),
        waits=nature.waiting,
        moves_on=nature.moves,
        counts=nature.gauges,
        replaces=nature.replaces,
    )
    entry = Entry(old.id, old.step, old.tool, call, echo=old.echo, reported=old.reported)
    entry.refused = old.state == _REFUSED and not (ruling and ruling.too_late)
    if old.outcome and old.state != _LOST:
        entry.answer = _answer(old.outcome, old.excerpt)
    if old.tally:
        entry.track = _track(old.tally, [other for other in [*earlier, entry] if other.call.key == old.key])
        entry.signal = None if old.news is None else _SIGNALS.get(old.news)
    if ruling:
        reason = f"{old.tool} was repeated, and brought nothing new"
        action: Any = "stop" if ruling.stops else "refuse" if old.state == _REFUSED else "advise"
        entry.ruling = Ruling(action, ruling.rule, ruling.count, reason)
    return entry


def _answer(old: _Outcome, excerpt: str | None) -> Answer:
    return Answer(
        digest=old.digest,
        size=old.size,
        quiet=old.quiet,
        bare=old.quiet,
        gist=old.quiet,
        substance=Substance.CONTENT if old.traits & _TELLING else Substance.RECEIPT,
        excerpt=excerpt,
        lines=old.lines,
        error=old.error,
        failed=bool(old.traits & _FAILED),
        not_run=bool(old.traits & _UNPARSED),
        unfinished=bool(old.traits & _UNFINISHED),
        no_such_tool=bool(old.traits & _NO_SUCH_TOOL),
    )


def _track(old: _Tally, tries: list[Entry]) -> Track:
    def count(number: int) -> Count:
        return Count(number, number - sum(entry.refused for entry in tries[-number:]))

    numbers = {
        Signal.SAME: old.same,
        Signal.SAME_AFTER_GLANCE: old.stale,
        Signal.NO_ADVANCE: old.flat,
        Signal.UNKNOWN: old.flat,
    }
    return Track(
        tries=len(tries),
        # Format 1 went on counting through a wait, where the counts now stand still.
        counts={signal: count(number) for signal, number in numbers.items() if number > 1 and not old.waited},
        in_a_row=count(old.unbroken),
        identical=count(old.identical),
        copies=old.copies,
        polls=count(old.waited) if old.waited else None,
        after_change=old.since == _PROGRESS,
        excused=old.excused,
    )
