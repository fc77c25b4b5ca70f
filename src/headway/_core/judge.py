"""Compare and weigh. The table of rules is here, and every count changes here.

The question is whether the agent has learnt or changed anything since it last made this call.

1. When a call is made again, look at what each call between brought. The most that any brought is the least that this
   try can bring. After nothing at all, it may be SAME. After a CHANGE, nothing is known against it.
2. Suppose that least, and count. A signal adds one to its own count and to those of the signals above it, and clears
   those below. So the count for SAME is the strictest, and that for UNKNOWN the most patient.
3. Weigh the counts against the rules. A rule that is sure refuses every try. A guess refuses one, lets the next run as
   a probe, and stops the turn only straight after a probe that brought nothing.
4. When the answer comes, compare it with the last one, and clear the counts that it does not bear out.

A wait holds those counts still and starts another, which all stuck polls share.
"""

from collections.abc import Callable
from enum import Enum, auto
from itertools import takewhile
from typing import Final, Literal, NamedTuple

from msgspec import Struct

from headway._core import cases
from headway._core.advance import Trend
from headway._core.answer import AnswerReader
from headway._core.call import Waits
from headway._core.cases import Case
from headway._core.command import Effect
from headway._core.compare import (
    REACH,
    brought,
    came_to_nothing,
    is_dead_click,
    is_echo,
    is_pause,
    is_poll,
    is_same,
    is_wait,
    looks_alike,
    resembling,
    was_seen,
)
from headway._core.state import FIRST, Count, Entry, Signal, State, Track
from headway._core.turn import before, known_to, last_try


class Scale(Enum):
    """How a rule answers to thresholds that were not set for it by name."""

    MAIN = auto()
    POLL = auto()
    OTHER = auto()
    REFUSALS = auto()


class Rule(Struct, frozen=True):
    name: str
    case: Callable[[State, Entry], Case | None]
    advise_at: int | None
    refuse_at: int | None
    stop_at: int | None
    scale: Scale = Scale.OTHER
    guess: bool = False
    outlasts_change: bool = False
    """It can have a case against a call that is repeated after a change."""


RULES: Final = (
    Rule("unknown_tool_repeat", cases.missing_tool, 2, 4, 6),
    Rule("generic_repeat", cases.same_in_a_row, 2, 3, 5, Scale.MAIN),
    Rule("ping_pong", cases.same_in_a_cycle, 2, 3, 5, Scale.MAIN),
    Rule("consecutive_repeat", cases.in_a_row, 50, 101, 103),
    Rule("duplicate_in_step", cases.copies, None, 5, None),
    Rule("known_poll_no_progress", cases.stuck_polls, 11, 21, 23, Scale.POLL, guess=True),
    Rule("stale_repeat", cases.same_after_glances, 3, 5, 7, guess=True),
    Rule("edit_revert", cases.redone_edits, 3, 4, 6, guess=True, outlasts_change=True),
    Rule("same_outcome", cases.same_for_varied_calls, 4, 6, 20, guess=True),
    Rule("no_advance", cases.no_advance, 6, 10, 12, guess=True),
    Rule("same_failure", cases.same_failure, 10, None, None, outlasts_change=True),
    Rule("ignored_refusals", cases.ignored_refusals, None, None, 10, Scale.REFUSALS),
)
"""The gravest action wins, and among equals the rule listed first."""

_COUNTED: Final = (Signal.SAME, Signal.SAME_AFTER_GLANCE, Signal.NO_ADVANCE, Signal.UNKNOWN)
_NEW_CALLS_THAT_ADD_UP: Final = 4
_RECEIPT_BYTES: Final = 400
_ALIKE_TO_BE_READ: Final = 3
_ALIKE_TO_SEEM_IDLE: Final = 4


# Steps 1 and 2: a call is made again.


def open_track(state: State, entry: Entry, previous: Entry, *, declared: bool) -> None:
    """Count a try, supposing that it brings as little as it can. `previous` is the latest entry for the same call."""
    earlier = previous.track or FIRST
    track = entry.track = Track(earlier.tries + 1, identical=earlier.identical.plus(1, 1))
    if state.entries[-2] is previous and not previous.then_changed:
        track.in_a_row = earlier.in_a_row.plus(1, 1)
    between = list(takewhile(lambda other: other is not previous, before(state, entry)))
    least = _most_brought(state, entry, previous, between)
    if least is Signal.CHANGE:
        track.after_change = True
        return
    if previous.step == entry.step:  # A copy is part of the same decision, and so is no further try.
        track.counts = {signal: previous.count(signal).plus(0, 1) for signal in _COUNTED if signal >= least}
        track.copies, track.polls, track.seconds = earlier.copies + 1, earlier.polls, earlier.seconds
        track.excused = earlier.excused
        return
    if previous.answer is None:
        least = max(least, Signal.UNKNOWN)
    elif entry.call.remark != previous.call.remark or entry.call.waits is Waits.MAYBE:
        least = max(least, Signal.SAME_AFTER_GLANCE)
    redone = (other for other in between if other.track and other.track.after_change and not other.refused)
    track.excused = entry.call.effect is not Effect.CHANGE and any(each.call.effect >= Effect.CHANGE for each in redone)
    waited = previous.then_waited is not None or any(each.then_waited is not None or is_wait(each) for each in between)
    polling = waited or state.patient_with == entry.call.key or is_poll(entry, previous, declared=declared)
    track.counts = {
        signal: previous.count(signal).plus(0 if polling else 1, 1) for signal in _COUNTED if signal >= least
    }
    if polling:
        track.polls, track.seconds = _polls_so_far(state, entry) if least < Signal.NEWS else (Count(), 0)


def _most_brought(state: State, entry: Entry, previous: Entry, between: list[Entry]) -> Signal:
    if previous.then_changed or any(other.then_changed for other in between):
        return Signal.CHANGE
    new = [other for other in between if other.track is None and not (other.refused or other.echo or other.suspect)]
    if len(new) >= _NEW_CALLS_THAT_ADD_UP:  # Even if they only looked, the agent has moved on.
        return Signal.CHANGE
    most = Signal.SAME
    for other in sorted(between, key=lambda other: other.track is not None):  # A new call most often settles it.
        signal = brought(state, other)
        if signal is Signal.CHANGE and not is_dead_click(state, other, previous):
            return signal
        # A handoff or a step back is a means to the next thing, so that thing need only be one new look.
        if signal is Signal.SAME_AFTER_GLANCE and entry.call.effect is Effect.ACT and not came_to_nothing(other):
            return Signal.CHANGE
        most = max(most, Signal.NO_ADVANCE if signal is Signal.CHANGE else signal)
    return most


def _polls_so_far(state: State, entry: Entry) -> tuple[Count, float]:
    """The steps of polling since the last news, this one included, and the time waited in them."""
    steps, ran, seconds = {entry.step}, 1, entry.call.seconds
    pausing = is_pause(entry)
    for other in known_to(state, entry):
        seconds += other.then_waited or 0
        if is_pause(other) != pausing:
            if pausing:
                break  # The poll that a pause belongs to does the counting.
            seconds += other.call.seconds
            continue
        if other.track and other.track.polls:
            return other.track.polls.plus(len(steps - {other.step}), ran), other.track.seconds + seconds
        steps.add(other.step)
        ran += not other.refused
        seconds += other.call.seconds
        says_wait = other.track is None and other.answer is not None and other.answer.unfinished
        if brought(state, other) not in (Signal.SAME, Signal.NO_ADVANCE) and not says_wait:
            break
    return Count(len(steps), ran), seconds


# Step 3: weigh.


class Finding(NamedTuple):
    action: Literal["advise", "refuse", "probe", "stop"]
    rule: Rule
    case: Case


def weigh(state: State, entry: Entry, rules: tuple[Rule, ...], *, recurs: bool) -> Finding | None:
    """Whether to refuse a call, probe it or stop the turn. A loop that `recurs` has ended the last scheduled turn."""
    found: Finding | None = None
    for rule in rules:
        is_sure = found is not None and not found.rule.guess
        limit = rule.refuse_at or rule.stop_at
        # Refusals add up to a stop only on a call that is surely a repeat, and a guess adds nothing to that.
        if limit is None or (rule.guess if is_sure else rule.scale is Scale.REFUSALS):
            continue
        case = rule.case(state, entry)
        if case is None or case.count.tries < limit:
            continue
        action = _action(state, entry, rule, case, recurs=recurs)
        if action == "stop":
            return Finding(action, rule, case)
        if rule.refuse_at and (found is None or (found.rule.guess and not rule.guess)):
            found = Finding(action, rule, case)
    return found


def _action(state: State, entry: Entry, rule: Rule, case: Case, *, recurs: bool) -> Literal["refuse", "probe", "stop"]:
    """For a call that is past a rule's limit."""
    due = rule.stop_at is not None and (recurs or case.count.tries >= rule.stop_at)
    tests = rule.guess and not (recurs and due)
    # A guess also goes by what it did in the last step, to whichever call.
    earlier = known_to(state, entry) if tests or case.last_try is None else iter(())
    recent = takewhile(lambda other: other.step == entry.step - 1, earlier)
    rulings = [other.ruling for other in recent if other.ruling and other.ruling.rule == rule.name]
    lately = {ruling.action for ruling in (*rulings, case.last_try and case.last_try.ruling) if ruling}
    refused = "refuse" in lately or "stop" in lately
    if not tests:
        return "stop" if due and refused else "refuse"
    return "probe" if refused else "stop" if due and "probe" in lately else "refuse"


def advice(state: State, entry: Entry, rules: tuple[Rule, ...]) -> Finding | None:
    """A rule advises at its threshold, and at every tenth try from there until it refuses."""
    for rule in rules:
        if rule.advise_at is not None and (case := rule.case(state, entry)) is not None:
            past = case.count.tries - rule.advise_at
            if past == 0 or (past > 0 and past % 10 == 0 and case.count.tries < (rule.refuse_at or 0)):
                return Finding("advise", rule, case)
    return None


def still_holds(state: State, entry: Entry, rules: tuple[Rule, ...]) -> bool:
    """For a call that ran in spite of a ruling: whether its answer bears the ruling out."""
    named = (rule for rule in rules if entry.ruling and rule.name == entry.ruling.rule)
    return any((case := rule.case(state, entry)) and case.count.tries >= (rule.refuse_at or 2) for rule in named)


def refuse(state: State, entry: Entry, at: int) -> None:
    """Keep the call in its count, as if it had got the answer that it was refused for."""
    entry.refused = True
    same_tool = (other for other in known_to(state, entry) if other.tool == entry.tool)
    source = last_try(state, entry) if entry.track else next(same_tool, None)
    if source is not None:
        entry.answer, entry.echo = source.answer, source.echo
    state.wary_until = state.calls + REACH
    if track := entry.track:
        # Nothing bears out a count that this try would have begun, unless it is the one that it was refused for.
        kept = {signal: count for signal, count in track.counts.items() if count.tries != 2 or at == 2}
        track.counts = {signal: count.plus(0, -1) for signal, count in kept.items()}
        track.in_a_row, track.identical = track.in_a_row.plus(0, -1), track.identical.plus(0, -1)
        track.polls = track.polls and track.polls.plus(0, -1)
        if source and source.track:
            track.trend, source.track.trend = source.track.trend, None


# Step 4: the answer comes.


def settle(state: State, entry: Entry, answer: AnswerReader, idle_tool: bool) -> bool:
    """Compare the answer, clear the counts that it does not bear out, and say whether any rule could care."""
    track = entry.track
    alike = resembling(state, entry, 1 if entry.suspect or track else _ALIKE_TO_BE_READ)
    if alike:
        _note_echoes(entry, alike)
    # From here on, new calls too are put to the rules.
    if entry.echo or answer.no_such_tool:
        state.wary_until, entry.suspect = state.calls + REACH, True
    elif len(alike) >= _ALIKE_TO_SEEM_IDLE or (idle_tool and state.entries[-2:][0].call.effect <= Effect.NOTE):
        state.wary_until, entry.suspect = max(state.wary_until, state.calls + 1), True
    if track is None:
        return entry.suspect or entry.failures > 0
    last = next((other for other in before(state, entry) if other.call.key == entry.call.key and other.answer), None)
    if last and last.track:
        track.trend, last.track.trend = last.track.trend, None
    if not (last and last.answer and last.answer.digest == answer.digest):
        track.identical = Count()
    if last and track.after_change:
        _count_failure(entry, last)
        return True
    signal = entry.signal = _compare(state, entry, answer, last) if last else Signal.UNKNOWN
    for later in reversed(state.entries):  # Copies, and tries made before a late result, took over the same counts.
        if later.track and later.call.key == entry.call.key:
            later.track.counts = {level: count for level, count in later.track.counts.items() if level >= signal}
            if signal is Signal.NEWS and later.track.polls:
                later.track.polls, later.track.seconds = Count(), entry.call.seconds
        if later is entry:
            break
    return True


def _compare(state: State, entry: Entry, answer: AnswerReader, last: Entry) -> Signal:
    call, track, earlier = entry.call, entry.track, last.answer
    assert track is not None and earlier is not None
    if answer.opaque:
        return Signal.UNKNOWN
    # To a call that times something or steps onwards, a duration or a heading may be the whole point.
    same = is_same(entry.answer, earlier) and (answer.digest == earlier.digest or answer.failed or not call.times)
    if track.tries == 2 and not (same or track.polls or looks_alike(entry.answer, earlier)):
        return Signal.SAME_AFTER_GLANCE if call.edits or call.writes else Signal.UNKNOWN  # Too early to study it.
    trend = track.trend = track.trend or Trend()
    first = not trend.states
    followed = _follow(state, entry, answer, trend) if not same or (first and track.polls) else Signal.SAME
    if same:
        # A key press may do something and only ever say "ok", and a flaky test may pass twice by chance.
        blind = call.moves_on and answer.size <= _RECEIPT_BYTES and not answer.failed
        return Signal.NO_ADVANCE if blind or trend.by_chance else Signal.SAME
    if not (call.times or call.moves_on) and was_seen(state, entry):
        if is_same(entry.answer, earlier, but_for_asides=True):
            return Signal.SAME_AFTER_GLANCE
        trend.by_chance |= answer.failed != earlier.failed and track.in_a_row.tries > 2
        return Signal.NO_ADVANCE
    if call.edits and answer.failed == earlier.failed:  # Making one edit again only piles it up.
        return Signal.SAME_AFTER_GLANCE
    if not first:
        return followed
    # There is nothing yet to measure an advance from, so go by what the call does.
    if call.writes:
        return Signal.SAME_AFTER_GLANCE
    return Signal.NO_ADVANCE if call.effect <= Effect.NOTE else Signal.UNKNOWN


def _follow(state: State, entry: Entry, answer: AnswerReader, trend: Trend) -> Signal:
    """Add the answer to the call's trend, and say what it brought."""
    call, polling = entry.call, bool(entry.track and entry.track.polls)
    # After a step onwards, even a new id, number or picture is another item.
    moved = call.moves_on or (bool(answer.picture_size) and state.entries[-2].call.moves_on)
    change = trend.take_state(answer.without_doubts if moved else answer.wording, with_figures=moved)
    new_picture = trend.is_new_picture(answer.picture_size)
    figure = trend.figure_advances(answer.wording, bare=call.counts or polling)
    if call.writes and change.slight and not moved:  # As with an edit, whatever figure grows on the screen.
        return Signal.SAME_AFTER_GLANCE
    # A figure from a call that does nothing is a clock, and a bare one from a call that makes something is its id.
    if call.effect <= Effect.NOTE or (call.effect >= Effect.SEND and answer.wording.strip().isdigit()):
        figure = False
    if change.new or new_picture or figure or answer.partly_read:
        return Signal.NEWS
    return Signal.UNKNOWN if answer.picture_size else Signal.NO_ADVANCE


def _note_echoes(entry: Entry, alike: list[Entry]) -> None:
    """Mark each of these calls but the first that got this answer."""
    echoed = [other for other in alike if is_echo(entry, other)]
    for other in echoed[1:]:
        other.echo = other.echo or is_echo(other, echoed[0])
    entry.echo = bool(echoed)
    if not echoed and entry.track is None and entry.call.effect is Effect.CHANGE_AND_RUN:
        entry.failures = (alike[-1].failures or len(alike)) + 1


def _count_failure(entry: Entry, last: Entry) -> None:
    """By looks alone, as it happens after most edits. The rule reads the answers before it speaks."""
    if looks_alike(entry.answer, last.answer):
        entry.failures = (last.failures or 1) + 1
