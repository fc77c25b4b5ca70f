"""Compare and weigh. Every count of the `default` preset changes in this file.

The question is whether the agent has learnt or changed anything since it last made this call.

1. When a call is made again, look at what each call between brought. The most that any brought is the least that this
   try can bring. After nothing at all, it may be SAME. After a CHANGE, nothing is known against it.
2. Suppose that least, and count. A signal adds one to its own count and to those of the signals above it, and clears
   those below. So the count for SAME is the strictest, and that for UNKNOWN the most patient.
3. When the answer comes, compare it with the last one, and clear the counts that it does not bear out.
4. Weigh the counts against the rules. A rule that is sure refuses every try. A guess refuses one, lets the next run as
   a probe, and stops the turn only straight after a probe that brought nothing.

A wait suspends the counts and starts another, which all stuck polls share. A few loops have no repeated call. Those
are counted from the window when a rule asks.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from itertools import islice, takewhile
from typing import Final, Literal, NamedTuple

from msgspec import Struct

from headway._core.advance import Trend
from headway._core.answer import Answer, AnswerReader, Substance, near_in_size
from headway._core.call import Call, Waits, word_list
from headway._core.command import Effect
from headway._core.state import Count, Entry, Signal, State, Track
from headway._core.turn import before, known_to, last_try

FIRST: Final = Track()
"""The track of a call that is no repeat."""
REACH: Final = 8
"""How many calls back an answer is looked for among other calls' answers."""

_COUNTED: Final = (Signal.SAME, Signal.SAME_AFTER_GLANCE, Signal.NO_ADVANCE, Signal.UNKNOWN)
_GLANCES_THAT_ADD_UP: Final = 4
_RECEIPT_BYTES: Final = 400
_LONG_WAIT_SECONDS: Final = 20
_PATIENCE_SECONDS: Final = 3600
_PATIENCE_STEPS: Final = 120
_FEWEST_IDLE_STEPS: Final = 5
_STEPS_TO_RECOVER: Final = 8


# What a call brought.


def brought(state: State, entry: Entry) -> Signal:
    """What this entry did for the calls around it."""
    if entry.refused or entry.same_as_another:
        return Signal.SAME
    if entry.signal is not None:
        return Signal.SAME if entry.signal <= Signal.SAME_AFTER_GLANCE else entry.signal
    effect = entry.call.effect
    if effect <= Effect.NOTE:
        return Signal.SAME
    if entry.track is not None:
        if entry.answer is not None:  # It followed a change, so it was not compared at the time.
            return Signal.SAME if entry.track.identical.tries > 1 or _was_seen(state, entry) else Signal.NEWS
        if entry.step != state.step:
            return Signal.UNKNOWN
        last = last_try(state, entry)  # It is still running, so go by what it brought last time.
        return brought(state, last) if last and last.track else Signal.SAME
    return Signal.SAME_AFTER_GLANCE if effect is Effect.LOOK or _came_to_nothing(entry) else Signal.CHANGE


def is_new_change(state: State, entry: Entry) -> bool:
    return entry.call.effect >= Effect.CHANGE and brought(state, entry) is Signal.CHANGE


def _came_to_nothing(entry: Entry) -> bool:
    """Whether it failed outright. A test that fails after an edit in the same command did not."""
    answer = entry.answer
    return answer is not None and (answer.not_run if entry.call.effect is Effect.CHANGE_AND_RUN else answer.failed)


def _is_same(one: Answer | None, other: Answer | None) -> bool:
    if one is None or other is None or one.opaque:
        return False
    return one.digest == other.digest or (near_in_size(one, other) and one.quiet == other.quiet)


def _was_seen(state: State, entry: Entry) -> bool:
    """Whether an earlier try had this answer."""
    tries = (other for other in before(state, entry) if other.call.key == entry.call.key)
    return any(_is_same(entry.answer, other.answer) for other in tries)


def _is_pause(entry: Entry) -> bool:
    return entry.call.effect is Effect.IDLE and entry.call.waits >= Waits.YES


def _is_wait(entry: Entry) -> bool:
    """Whether time passed in it. A poll that fails outright is no wait."""
    if entry.refused or entry.call.waits < Waits.YES:
        return False
    return entry.call.blocks or entry.answer is None or not entry.answer.dead_end


# When a call is made again.


def open_track(state: State, entry: Entry, previous: Entry, *, declared: bool) -> None:
    """Count a try, supposing that it brings as little as it can. `previous` is the latest entry for the same call."""
    earlier = previous.track or FIRST
    track = entry.track = Track(identical=_plus_one(earlier.identical))
    if state.entries[-2] is previous and not previous.then_changed:
        track.in_a_row = _plus_one(earlier.in_a_row)
    least, waited = _look_between(state, entry, previous)
    if least is Signal.CHANGE:
        track.after_change = True
        return
    if previous.step == entry.step:  # A copy is part of the same decision, and so is no further try.
        track.copies, track.polls, track.seconds = earlier.copies + 1, earlier.polls, earlier.seconds
        track.counts = {signal: _ran(_count(previous, signal), 1) for signal in _COUNTED if signal >= least}
        track.excused = earlier.excused
        return
    if previous.answer is None:
        least = max(least, Signal.UNKNOWN)
    elif entry.call.remark != previous.call.remark or entry.call.waits is Waits.MAYBE:
        least = max(least, Signal.SAME_AFTER_GLANCE)
    polling = waited or state.patient_with == entry.call.key or _is_poll(entry, previous, declared)
    for signal in _COUNTED:
        if signal >= least:
            count = _count(previous, signal)
            track.counts[signal] = _ran(count, 1) if polling else _plus_one(count)
    if polling:
        track.polls, track.seconds = _polls_so_far(state, entry) if least < Signal.NEWS else (Count(), 0)


def _look_between(state: State, entry: Entry, previous: Entry) -> tuple[Signal, bool]:
    """The most that was brought since the call was last made, and whether the agent waited."""
    between = []
    for other in before(state, entry):
        if other.then_changed:
            return Signal.CHANGE, False
        if other is previous:
            break
        between.append(other)
    # New calls come first, as they most often settle it with the least reading.
    most, glances = Signal.SAME, 0
    for other in sorted(between, key=lambda other: other.track is not None):
        signal = brought(state, other)
        if signal is Signal.CHANGE and _is_dead_click(state, other, previous):
            signal = Signal.NO_ADVANCE
        glances += signal is Signal.SAME_AFTER_GLANCE
        # A handoff or a step back is a means to the next thing, so that thing need only be one new look.
        a_means = signal is Signal.SAME_AFTER_GLANCE and entry.call.effect is Effect.ACT and not _came_to_nothing(other)
        if signal is Signal.CHANGE or a_means or glances >= _GLANCES_THAT_ADD_UP:
            return Signal.CHANGE, False
        most = max(most, signal)
    redone = (other for other in between if other.track and other.track.after_change and not other.refused)
    if entry.track and entry.call.effect is not Effect.CHANGE:
        entry.track.excused = any(other.call.effect >= Effect.CHANGE for other in redone)
    waited = any(other.then_waited is not None for other in (previous, *between)) or any(map(_is_wait, between))
    return most, waited


def _is_dead_click(state: State, click: Entry, look: Entry) -> bool:
    """A click that differs from an earlier one only in a number may be the same button under a new id."""
    if not (click.call.points and look.call.effect is Effect.LOOK and look.answer):
        return False
    alike = any(other.call.shape == click.call.shape for other in islice(before(state, click), REACH))
    return alike and look.answer.substance is Substance.PAGE


def _is_poll(entry: Entry, previous: Entry, declared: bool) -> bool:
    call, answer = entry.call, previous.answer
    if call.waits >= Waits.YES:
        return call.blocks or answer is None or not answer.dead_end
    return not declared and call.effect < Effect.SEND and answer is not None and answer.unfinished


def _polls_so_far(state: State, entry: Entry) -> tuple[Count, float]:
    """The steps of polling since the last news, this one included, and the time waited in them."""
    steps, ran, seconds = {entry.step}, 1, entry.call.seconds
    pausing = _is_pause(entry)
    for other in known_to(state, entry):
        seconds += other.then_waited or 0
        if _is_pause(other) != pausing:
            if pausing:
                break  # The poll that a pause belongs to does the counting.
            seconds += other.call.seconds
            continue
        if other.track and other.track.polls:
            so_far = other.track.polls
            return Count(so_far.tries + len(steps - {other.step}), so_far.ran + ran), other.track.seconds + seconds
        steps.add(other.step)
        ran += not other.refused
        seconds += other.call.seconds
        says_wait = other.track is None and other.answer is not None and other.answer.unfinished
        if brought(state, other) not in (Signal.SAME, Signal.NO_ADVANCE) and not says_wait:
            break
    return Count(len(steps), ran), seconds


def _count(entry: Entry, signal: Signal) -> Count:
    return (entry.track or FIRST).counts.get(signal) or Count(1, int(not entry.refused))


def _plus_one(count: Count) -> Count:
    return Count(count.tries + 1, count.ran + 1)


def _ran(count: Count, more: int) -> Count:
    return Count(count.tries, count.ran + more)


# When it is refused.


def refuse(state: State, entry: Entry, at: int) -> None:
    """Keep the call in its count, as if it had got the answer that it was refused for."""
    entry.refused = True
    same_tool = (other for other in known_to(state, entry) if other.tool == entry.tool)
    source = last_try(state, entry) if entry.track else next(same_tool, None)
    if source is not None:
        entry.answer, entry.excerpt, entry.same_as_another = source.answer, source.excerpt, source.same_as_another
    if track := entry.track:
        # Nothing bears out a count that this try would have begun, unless it is the one that it was refused for.
        track.counts = {
            signal: _ran(count, -1) for signal, count in track.counts.items() if count.tries != 2 or count.tries == at
        }
        track.in_a_row, track.identical = _ran(track.in_a_row, -1), _ran(track.identical, -1)
        track.polls = track.polls and _ran(track.polls, -1)
        if source and source.track:
            track.trend, source.track.trend = source.track.trend, None


# When its answer comes.


def settle(state: State, entry: Entry, answer: AnswerReader) -> bool:
    """Compare the answer, clear the counts that it does not bear out, and say whether any rule could care."""
    alike = _answered_alike(state, entry, answer)
    entry.same_as_another = alike is not None and _is_an_echo(entry)
    track = entry.track
    if track is None:
        if alike is not None and not entry.same_as_another and entry.call.effect is Effect.CHANGE_AND_RUN:
            _count_failure(entry, alike)
        return entry.same_as_another or entry.suspect or entry.failures > 0 or answer.no_such_tool
    same_call = (other for other in before(state, entry) if other.call.key == entry.call.key and other.answer)
    last = next(same_call, None)
    if last and last.track:
        track.trend, last.track.trend = last.track.trend, None
    if not (last and last.answer and last.answer.digest == answer.digest):
        track.identical = Count()
    if last is None or last.answer is None:
        entry.signal = Signal.UNKNOWN
    elif not track.after_change:
        entry.signal = _compare(state, entry, answer, last)
    else:
        _count_failure(entry, last)
        return True
    entry.same_as_another |= entry.signal is Signal.SAME and bool(last and last.same_as_another)
    for later in reversed(state.entries):  # Copies, and tries made before a late result, took over the same counts.
        if later.track and later.call.key == entry.call.key:
            later.track.counts = {signal: n for signal, n in later.track.counts.items() if signal >= entry.signal}
            if entry.signal is Signal.NEWS and later.track.polls:
                later.track.polls, later.track.seconds = Count(), entry.call.seconds
        if later is entry:
            break
    return True


def _compare(state: State, entry: Entry, answer: AnswerReader, last: Entry) -> Signal:
    call, track, earlier = entry.call, entry.track, last.answer
    assert track is not None and earlier is not None
    if answer.opaque:
        return Signal.UNKNOWN
    same = answer.digest == earlier.digest or (_is_same(entry.answer, earlier) and (answer.failed or not call.times))
    first = track.trend is None
    trend = track.trend = track.trend or Trend()
    followed = _follow(state, entry, answer, trend) if first or not same else Signal.SAME
    if same:
        # A key press may do something and only ever say "ok", and a flaky test may pass twice by chance.
        blind = call.moves_on and answer.size <= _RECEIPT_BYTES and not answer.failed
        return Signal.NO_ADVANCE if blind or (trend.by_chance and call.effect is Effect.UNKNOWN) else Signal.SAME
    if _was_seen(state, entry) and not call.times:
        trend.by_chance |= answer.failed != earlier.failed and track.in_a_row.tries > 2
        return Signal.NO_ADVANCE
    if call.edits and answer.failed == earlier.failed:  # Making one edit again only piles it up.
        return Signal.SAME_AFTER_GLANCE
    if first and call.effect > Effect.NOTE:  # There is nothing yet to measure an advance from.
        return Signal.UNKNOWN
    return Signal.NO_ADVANCE if first else followed


def _follow(state: State, entry: Entry, answer: AnswerReader, trend: Trend) -> Signal:
    """What an answer that differs from the last has brought."""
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


def _answered_alike(state: State, entry: Entry, answer: AnswerReader) -> Entry | None:
    """The latest other call to this tool that may have got the same answer, going by the cheap marks."""
    marks, tool = set(answer.marks), entry.tool
    for other in islice(before(state, entry), REACH):
        theirs = other.answer
        if other.tool != tool or theirs is None or marks.isdisjoint(theirs.marks):
            continue
        if not other.refused and other.call.key != entry.call.key and _has_the_gist(entry, other):
            return other
    return None


def _has_the_gist(entry: Entry, other: Entry) -> bool:
    mine, theirs = entry.answer, other.answer
    # A failure may quote arguments of any size.
    if not (mine and theirs) or not (near_in_size(mine, theirs) or (mine.error and theirs.error)) or mine.opaque:
        return False
    call = entry.call
    if call.effect > Effect.UNKNOWN and not (call.points or mine.failed):
        # Different changes may well get one receipt, however long. But one message may be sent in other words.
        return call.effect is Effect.SEND and _is_reworded(call, other.call)
    return mine.digest == theirs.digest or mine.gist == theirs.gist


def _is_an_echo(entry: Entry) -> bool:
    """Whether getting another call's answer shows that this one got nowhere."""
    assert entry.answer is not None
    effect = entry.call.effect
    if _came_to_nothing(entry) or Effect.LOOK <= effect <= Effect.UNKNOWN:
        return entry.answer.substance >= Substance.CONTENT
    return effect is Effect.SEND or (entry.call.points and entry.answer.substance is Substance.PAGE)


def _is_reworded(message: Call, earlier: Call) -> bool:
    """The same recipient and figures, and mostly the same words, but not one form with a new word filled in."""
    mine, theirs = word_list(message), word_list(earlier)
    new = set(mine).difference(theirs)
    if message.shape != earlier.shape or 2 * len(new) >= len(mine):
        return False
    kept_at_ends = _alike_at_first(mine, theirs) + _alike_at_first(mine[::-1], theirs[::-1])
    replaced = min(len(mine), len(theirs)) - kept_at_ends
    return not (new and (len(mine) == len(theirs) or 0 < replaced <= len(new)))


def _alike_at_first(one: list[bytes], other: list[bytes]) -> int:
    return sum(takewhile(bool, map(bytes.__eq__, one, other)))


def _count_failure(entry: Entry, last: Entry) -> None:
    if entry.answer and last.answer and near_in_size(entry.answer, last.answer) and entry.answer.failed:
        entry.failures = (last.failures or 1) + 1 if _is_same(entry.answer, last.answer) else 0


# What each rule counts.


class Case(NamedTuple):
    """What a rule has against a call, the call itself included."""

    reason: str
    """A key of `messages.REASONS`."""
    count: Count
    last_try: Entry | None


def _counted(state: State, entry: Entry, signal: Signal, reason: str) -> Case | None:
    track = entry.track or FIRST
    count = track.counts.get(signal)
    if count is None or track.polls or (track.excused and signal < Signal.NO_ADVANCE):
        return None
    return Case(reason, count, last_try(state, entry))


def same_in_a_row(state: State, entry: Entry) -> Case | None:
    return _counted(state, entry, Signal.SAME, "same") if (entry.track or FIRST).in_a_row.tries > 1 else None


def same_in_a_cycle(state: State, entry: Entry) -> Case | None:
    return _counted(state, entry, Signal.SAME, "cycle") if (entry.track or FIRST).in_a_row.tries == 1 else None


def same_after_glances(state: State, entry: Entry) -> Case | None:
    return _counted(state, entry, Signal.SAME_AFTER_GLANCE, "stale")


def no_advance(state: State, entry: Entry) -> Case | None:
    """This call's own tries or, if it has come round twice or does nothing, everyone's steps since the last news."""
    own = _counted(state, entry, Signal.UNKNOWN, "no advance")
    came_round = own is not None and _count(entry, Signal.NO_ADVANCE).tries >= 3
    if not (came_round or (entry.track is None and _is_idle(state, entry))):
        return own
    idle = list(_while(lambda other: _is_idle(state, other), known_to(state, entry)))
    steps = _steps(entry, idle)
    if own and own.count.tries >= steps.tries:
        return own
    return Case("no news", steps, own.last_try if own else next(iter(idle), None))


def _is_idle(state: State, entry: Entry) -> bool:
    """Whether it changed nothing and brought nothing. Before its answer, whether it is likely to."""
    if entry.refused:
        return True
    if entry.track is not None:
        return not entry.track.polls and brought(state, entry) in (Signal.SAME, Signal.NO_ADVANCE)
    call, answer = entry.call, entry.answer
    if call.effect is Effect.IDLE:
        return call.waits is Waits.NO
    if call.effect > Effect.UNKNOWN:
        return False
    earlier = next((other for other in islice(before(state, entry), REACH) if other.call.shape == call.shape), None)
    if earlier is None or call.effect is Effect.NOTE:
        return earlier is not None
    answer = answer or earlier.answer
    return answer is not None and (answer.substance is Substance.EMPTY or answer.dead_end)


def stuck_polls(state: State, entry: Entry) -> Case | None:
    track = entry.track or FIRST
    if track.polls is None:
        return None
    steps, seconds = track.polls.tries, track.seconds
    if _LONG_WAIT_SECONDS * (steps - 1) <= seconds <= _PATIENCE_SECONDS and steps <= _PATIENCE_STEPS:
        return None
    return Case("poll", track.polls, last_try(state, entry))


def in_a_row(state: State, entry: Entry) -> Case | None:
    track = entry.track or FIRST
    return None if track.polls else Case("in a row", track.in_a_row, last_try(state, entry))


def copies(state: State, entry: Entry) -> Case | None:
    count = (entry.track or FIRST).copies
    asked_for = state.patient_with == entry.call.key and count <= 20
    return None if asked_for else Case("copies", Count(count, count), None)


def redone_edits(state: State, entry: Entry) -> Case | None:
    """One replacement that keeps working, so it keeps being undone."""
    identical = (entry.track or FIRST).identical
    last = last_try(state, entry) if identical.tries >= 3 and entry.call.replaces else None
    return Case("undone", identical, last) if last and last.answer and not last.answer.failed else None


def same_failure(state: State, entry: Entry) -> Case | None:
    return Case("same failure", Count(entry.failures, entry.failures), None)


def same_for_varied_calls(state: State, entry: Entry) -> Case | None:
    """Steps in which varied calls to one tool got nowhere, most of them with an answer that it had just given."""
    if entry.answer is not None and not entry.same_as_another:
        return None
    tries = list(_fruitless_tries(state, entry))
    echoes = [other for other in tries if other.same_as_another]
    if not echoes or 2 * len(echoes) < len(tries) or entry.call.waits >= Waits.YES:
        return None
    if (echoes[0].answer and echoes[0].answer.unfinished) or _changes_course(entry, echoes):
        return None
    return Case("varied", _steps(entry, tries), tries[0])


def _fruitless_tries(state: State, entry: Entry) -> Iterator[Entry]:
    """This tool's calls since the last news or wait, latest first, and the call that first got their answer."""
    latest = None
    for other in known_to(state, entry):
        if other.then_changed or other.then_waited is not None or _is_wait(other):
            return
        same_tool = other.tool == entry.tool
        if brought(state, other) is Signal.SAME:
            if same_tool:
                latest = other
                yield other
        else:
            if same_tool and latest and (_has_the_gist(latest, other) or _came_to_nothing(other)):
                yield other
                if _came_to_nothing(other):  # Another failure is no way out.
                    continue
            return


def _changes_course(entry: Entry, tries: list[Entry]) -> bool:
    """Whether the call lacks something that all those tries had in common."""
    ran = [set(word_list(other.call)) for other in tries if not other.refused]
    common = set.intersection(*ran) if ran else set()
    return 8 * len(common.difference(word_list(entry.call))) > len(common)


def missing_tool(state: State, entry: Entry) -> Case | None:
    """Steps in which the tool turned out not to exist, with no change between that could have added it."""
    if entry.answer is not None and not entry.answer.no_such_tool:
        return None
    tries = []
    for other in known_to(state, entry):
        if other.then_changed or (other.tool != entry.tool and brought(state, other) is Signal.CHANGE):
            break
        if other.tool == entry.tool:
            if not (other.answer and other.answer.no_such_tool):
                break
            tries.append(other)
    return Case("no such tool", _steps(entry, tries), next(iter(tries), None))


def ignored_refusals(state: State, entry: Entry) -> Case | None:
    """Steps with a sure refusal. They stop counting after an edit, a wait, or eight steps without one."""
    refused, latest = [], entry.step
    for other in known_to(state, entry):
        if other.then_changed or other.then_waited is not None:
            break
        if other.objected:
            refused.append(other)
            latest = other.step
        elif latest - other.step >= _STEPS_TO_RECOVER or _is_wait(other) or is_new_change(state, other):
            break
    return Case("refusals", _steps(entry, refused), next(iter(refused), None))


def _steps(entry: Entry, earlier: list[Entry]) -> Count:
    return Count(len({other.step for other in earlier}) + 1, sum(not other.refused for other in earlier) + 1)


def _while(holds: Callable[[Entry], bool], entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if entry.then_changed or not holds(entry):
            return
        yield entry


def may_be_in_a_loop(state: State, entry: Entry) -> bool:
    """Whether any rule could have a case against a new call. It spares most calls the rules, and changes no verdict."""
    recent = state.entries[-REACH - 1 :]
    for other in recent:
        if (
            other.same_as_another
            or other.refused
            or (other.tool == entry.tool and other.answer and other.answer.no_such_tool)
        ):
            return True
    # A run of idle steps takes in every one of the last few entries. Asking the same one each time reads fewer calls.
    if len(recent) < _FEWEST_IDLE_STEPS:
        return False
    return _is_idle(state, recent[-2 - state.calls % (_FEWEST_IDLE_STEPS - 1)])


# Weighing.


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


RULES: Final = (
    Rule("unknown_tool_repeat", missing_tool, 2, 4, 6),
    Rule("generic_repeat", same_in_a_row, 2, 3, 5, Scale.MAIN),
    Rule("ping_pong", same_in_a_cycle, 2, 3, 5, Scale.MAIN),
    Rule("consecutive_repeat", in_a_row, 50, 101, 103),
    Rule("duplicate_in_step", copies, None, 5, None),
    Rule("known_poll_no_progress", stuck_polls, 11, 21, 23, Scale.POLL, guess=True),
    Rule("stale_repeat", same_after_glances, 3, 5, 7, guess=True),
    Rule("edit_revert", redone_edits, 3, 4, 6, guess=True),
    Rule("same_outcome", same_for_varied_calls, 4, 6, 20, guess=True),
    Rule("no_advance", no_advance, 6, 10, 12, guess=True),
    Rule("same_failure", same_failure, 10, None, None),
    Rule("ignored_refusals", ignored_refusals, None, None, 10, Scale.REFUSALS),
)
"""The gravest action wins, and among equals the rule listed first."""


class Finding(NamedTuple):
    action: Literal["advise", "refuse", "probe", "stop"]
    rule: Rule
    case: Case


def weigh(state: State, entry: Entry, rules: tuple[Rule, ...], *, recurs: bool) -> Finding | None:
    """Whether to refuse a call, probe it or stop the turn. A loop that `recurs` has ended the last scheduled turn."""
    found: Finding | None = None
    for rule in rules:
        sure_already = found is not None and found.action == "refuse" and not found.rule.guess
        if rule.scale is Scale.REFUSALS and not sure_already:
            continue
        limit = rule.refuse_at or rule.stop_at
        if limit is None or (case := rule.case(state, entry)) is None or case.count.tries < limit:
            continue
        due = rule.stop_at is not None and (recurs or case.count.tries >= rule.stop_at)
        if not rule.guess or (recurs and due):
            action = "stop" if due and _was_refused(state, entry, rule, case) else "refuse"
        elif sure_already:
            continue
        elif "refuse" in (lately := _lately(state, entry, rule, case)) or "stop" in lately:
            action = "probe"
        else:
            action = "stop" if due and "probe" in lately else "refuse"
        if action == "stop":
            return Finding(action, rule, case)
        if rule.refuse_at and (found is None or (found.action == "probe" and not rule.guess)):
            found = Finding(action, rule, case)
    return found


def advice(state: State, entry: Entry, rules: tuple[Rule, ...]) -> Finding | None:
    """A rule advises at its threshold, and at every tenth try after if it will come to refuse."""
    for rule in rules:
        if rule.advise_at is not None and (case := rule.case(state, entry)) is not None:
            past = case.count.tries - rule.advise_at
            if past == 0 or (past > 0 and past % 10 == 0 and case.count.tries < (rule.refuse_at or 0)):
                return Finding("advise", rule, case)
    return None


def _was_refused(state: State, entry: Entry, rule: Rule, case: Case) -> bool:
    """Whether the model has seen a refusal of this call, or one just before that was about the same loop."""
    if case.last_try is not None and case.last_try.objected:
        return True
    recent = islice(known_to(state, entry), REACH)
    return any(other.objected and other.ruling and other.ruling.rule == rule.name for other in recent)


def _lately(state: State, entry: Entry, rule: Rule, case: Case) -> set[str]:
    """What was done to this call's last try, and what this rule did in the last step."""
    last_step = takewhile(lambda other: other.step == entry.step - 1, known_to(state, entry))
    rulings = [other.ruling for other in last_step if other.ruling and other.ruling.rule == rule.name]
    return {ruling.action for ruling in (*rulings, case.last_try and case.last_try.ruling) if ruling}
