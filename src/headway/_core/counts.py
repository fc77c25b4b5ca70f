"""Every count changes here: when a call is made again, when it is refused, and when its answer comes."""

from itertools import takewhile
from typing import Final

from headway._core import cases, judge, near
from headway._core.answer import AnswerReader
from headway._core.call import Tool, Waits
from headway._core.command import Effect
from headway._core.compare import Gap, Pair, signal_of
from headway._core.echoes import Neighbours, lookalikes, of_its_shape
from headway._core.evidence import brought_nothing, earlier_tries, fell_short, has_waited, looks_alike, waits
from headway._core.state import FIRST, Count, Entry, Signal, State, Track
from headway._core.turn import known_to, last_try

_COUNTED: Final = (Signal.SAME, Signal.SAME_AFTER_GLANCE, Signal.NO_ADVANCE, Signal.UNKNOWN)
_ALIKE_TO_BE_READ: Final = 3
_ALIKE_TO_LOOK_IDLE: Final = 4


def count_try(state: State, entry: Entry, previous: Entry, tool: Tool) -> None:
    """Suppose that it brings as little as it can. `previous` is the latest entry for the same call."""
    if previous.refused and previous.track and previous.track.copies > 1:  # It would have got what its copies got.
        copies = takewhile(lambda other: other.step == previous.step, earlier_tries(state, previous))
        previous.answer = next((other.answer for other in copies if not other.refused), previous.answer)
    earlier, gap = previous.track or FIRST, Gap(state, entry, previous)
    track = entry.track = Track(earlier.tries + 1, identical=earlier.identical.plus(1, 1))
    least = signal_of(judge.CIRCUMSTANCES, gap)
    if least is Signal.CHANGE:
        track.after_change = True
        return
    if not gap.between:
        track.in_a_row = earlier.in_a_row.plus(1, 1)
    is_copy = previous.step == entry.step  # A copy is part of the same decision, and so is no further try.
    if is_copy:
        track.copies, track.polls, track.seconds = earlier.copies + 1, earlier.polls, earlier.seconds
    elif _is_poll(gap, tool):
        track.polls, track.seconds = _polls_so_far(state, entry) if least < Signal.NEWS else (Count(), 0)
    redone = (other for other in gap.between if other.track and other.track.after_change and not other.refused)
    track.after_redone_edit = (is_copy and earlier.after_redone_edit) or (
        entry.call.effect is not Effect.CHANGE and any(other.call.effect >= Effect.CHANGE for other in redone)
    )
    tries = 0 if is_copy or track.polls else 1
    track.counts = {signal: previous.count(signal).plus(tries, 1) for signal in _COUNTED if signal >= least}


def _is_poll(gap: Gap, tool: Tool) -> bool:
    """After a wait or a person's word, or by what the call does, or by its last answer."""
    call, answer = gap.entry.call, gap.previous.answer
    if gap.previous.then_waited is not None or any(map(has_waited, gap.between)) or gap.state.resumed == call.key:
        return True
    if call.waits >= Waits.YES:  # To ask a person the same thing straight after their answer is no wait.
        return waits(gap.entry, answer) and not (tool.asks_a_person and not gap.between)
    return not tool.declared and call.effect < Effect.SEND and answer is not None and answer.unfinished


def _polls_so_far(state: State, entry: Entry) -> tuple[Count, float]:
    """The steps of polling since the last news, this one included, and the time waited in them."""
    steps, ran, seconds = {entry.step}, 1, entry.call.seconds
    for other in known_to(state, entry):
        seconds += other.then_waited or 0
        if _is_pause(other) != _is_pause(entry):
            if _is_pause(entry):
                break  # The poll that a pause belongs to does the counting.
            seconds += other.call.seconds
            continue
        if other.track and other.track.polls:
            return other.track.polls.plus(len(steps - {other.step}), ran), other.track.seconds + seconds
        steps.add(other.step)
        ran += not other.refused
        seconds += other.call.seconds
        says_wait = other.track is None and other.answer is not None and other.answer.unfinished
        if not (brought_nothing(state, other) or says_wait):
            break
    return Count(len(steps), ran), seconds


def _is_pause(entry: Entry) -> bool:
    return entry.call.effect is Effect.IDLE and entry.call.waits >= Waits.YES


def count_refusal(state: State, entry: Entry, refused_at: int) -> None:
    """Keep the call in its count, as if it had got the answer that it was refused for."""
    entry.refused = True
    same_tool = (other for other in known_to(state, entry) if other.tool == entry.tool)
    if source := last_try(state, entry) if entry.track else next(same_tool, None):
        entry.answer, entry.echo, entry.looks_idle = source.answer, source.echo, source.looks_idle
        entry.varied = source.varied
    if track := entry.track:
        # A refused try has no answer, so it starts no new count, unless the limit is two.
        keeps_all = refused_at == 2 or track.copies > 1  # A copy only has the counts of the first in its step.
        kept = {signal: count for signal, count in track.counts.items() if count.tries != 2 or keeps_all}
        track.counts = {signal: count.plus(0, -1) for signal, count in kept.items()}
        track.in_a_row, track.identical = track.in_a_row.plus(0, -1), track.identical.plus(0, -1)
        track.polls = track.polls and track.polls.plus(0, -1)


def count_answer(state: State, entry: Entry, answer: AnswerReader, tool: Tool) -> None:
    entry.looks_idle = tool.idles
    if similar := of_its_shape(state, entry, answer):
        _compare_with_others(state, entry, answer, similar)
    if answer.no_such_tool:
        state.has_missing_tool = True
    if entry.track is not None:
        _compare_with_last(state, entry, entry.track, answer)
    if near.is_varied(state, entry):
        entry.varied = state.has_variation = True


def _compare_with_others(state: State, entry: Entry, answer: AnswerReader, similar: list[Entry]) -> None:
    """Reading is slow, so most answers are first read when several look alike. Each but the first is then an echo."""
    at_once = cases.repeats_unchanged(state, entry) or cases.follows_an_echo(state, entry)
    at_once = at_once or (state.entries[-2].signal is not None and entry.call.shows_text)
    alike = lookalikes(entry, answer, similar, 1 if at_once else _ALIKE_TO_BE_READ)
    if not alike:
        return
    entry.looks_idle |= len(alike) >= _ALIKE_TO_LOOK_IDLE
    echoed = [other for other in alike if _is_echo(entry, other)]
    for other in echoed[1:]:
        other.echo = other.echo or _is_echo(other, echoed[0])
    if echoed:
        entry.echo = state.has_echo = True
    elif entry.track is None and answer.failed and entry.call.effect is Effect.CHANGE_AND_RUN:
        entry.failures = (alike[-1].failures or len(alike)) + 1


def _is_echo(entry: Entry, other: Entry) -> bool:
    return signal_of(judge.ECHOES, Neighbours(entry, other)) is Signal.SAME


def _compare_with_last(state: State, entry: Entry, track: Track, answer: AnswerReader) -> None:
    """Clear the counts that the answer does not bear out."""
    tries = [other for other in earlier_tries(state, entry) if other.answer]
    last = tries[0].answer if tries else None
    for other in tries:
        if other.track and other.track.trend:
            track.trend, other.track.trend = other.track.trend, None
    if last is None or last.digest != answer.digest:
        track.identical = Count()
    if last and track.after_change:  # This follows most edits, so it goes by looks. The rule reads before it speaks.
        entry.failures = (tries[0].failures or 1) + 1 if looks_alike(answer, last) else 0
        return
    pair = last and Pair(state, entry, track, answer, last)
    entry.signal = signal_of(judge.COMPARISONS, pair) if pair else Signal.UNKNOWN
    if pair and pair.recovered and (count := track.counts.get(Signal.UNKNOWN)):
        failures = {other.step for other in takewhile(lambda other: fell_short(other.answer), tries)}
        track.counts[Signal.UNKNOWN] = Count(max(1, count.tries - len(failures)), count.ran)
    # Copies, and tries made before a late result, took over the same counts.
    for each in (entry, *takewhile(lambda later: later is not entry, reversed(state.entries))):
        if each.track and each.call.key == entry.call.key:
            each.track.counts = {signal: count for signal, count in each.track.counts.items() if signal >= entry.signal}
            if entry.signal is Signal.NEWS and each.track.polls:
                each.track.polls, each.track.seconds = Count(), entry.call.seconds
