"""The conditions of `judge.CIRCUMSTANCES` and `judge.COMPARISONS`. The reason for each stands in its row."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby, takewhile
from operator import is_not
from typing import Final, Generic, NamedTuple, TypeVar

from headway._core import lexicon
from headway._core.advance import Advance, Trend
from headway._core.answer import Answer, AnswerReader
from headway._core.call import Waits
from headway._core.command import Effect
from headway._core.evidence import brought, came_to_nothing, fell_short, is_same, looks_alike, was_seen
from headway._core.lazy import lazy
from headway._core.state import Entry, Signal, State, Track
from headway._core.turn import before

_Subject = TypeVar("_Subject", contravariant=True)
_NEW_CALLS_THAT_ADD_UP: Final = 4
_RECEIPT_BYTES: Final = 400


class Comparison(NamedTuple, Generic[_Subject]):
    fits: Callable[[_Subject], bool]
    signal: Signal
    reason: str


def signal_of(table: Iterable[Comparison[_Subject]], subject: _Subject) -> Signal:
    for fits, signal, _ in table:
        if fits(subject):
            return signal
    raise ValueError("the table's last row must fit anything")


def otherwise(subject: object) -> bool:
    return True


def another_brought(signal: Signal) -> Callable[["Gap"], bool]:
    return lambda gap: signal in gap.brought


class Gap:
    """A try that has not run yet, the one before it, and the calls between them."""

    def __init__(self, state: State, entry: Entry, previous: Entry) -> None:
        self.state, self.entry, self.previous = state, entry, previous
        self.between = list(takewhile(partial(is_not, previous), before(state, entry)))

    @lazy
    def brought(self) -> dict[Signal, list[Entry]]:
        """The calls between, by what they brought, as far as the first change. A new call is the likeliest one."""
        calls: dict[Signal, list[Entry]] = {}
        for other in sorted(self.between, key=lambda other: other.track is not None):
            calls.setdefault(brought(self.state, other), []).append(other)
            if Signal.CHANGE in calls:
                break
        return calls

    def has_outside_change(self) -> bool:
        return self.previous.then_changed or any(other.then_changed for other in self.between)

    def has_many_new_calls(self) -> bool:
        new = [other for other in self.between if not (other.track or other.refused or other.echo or other.looks_idle)]
        return len(new) >= _NEW_CALLS_THAT_ADD_UP

    def lost_the_answer(self) -> bool:
        return self.previous.answer is None and self.previous.step != self.entry.step

    def leads_to_new_look(self) -> bool:
        glances = self.brought.get(Signal.SAME_AFTER_GLANCE, ())
        return self.entry.call.effect is Effect.ACT and not all(map(came_to_nothing, glances))

    def has_new_remark(self) -> bool:
        return self.entry.call.remark != self.previous.call.remark

    def asks_for_status(self) -> bool:
        return self.entry.call.waits is Waits.MAYBE


class Pair:
    """A repeated call's answer, and the last one that it had. Making one adds the answer to the call's trend."""

    def __init__(self, state: State, entry: Entry, track: Track, answer: AnswerReader, last: Answer) -> None:
        self.state, self.entry, self.call, self.answer, self.last = state, entry, entry.call, answer, last
        self.advance: Advance | None = None
        self.moved = False
        # To a call that times something, a duration is the whole point.
        same = is_same(answer, last)
        self.same = same and (answer.digest == last.digest or answer.failed or not self.call.times)
        # Following answers is slow, so it begins with a poll, a third try, or a second that is hard to tell apart.
        begins = track.polls is not None and track.trend is None
        if begins or (not self.same and (track.tries > 2 or looks_alike(answer, last))):
            # After a step onwards, even a new id, number or picture is another item.
            self.moved = self.call.moves_on or (answer.picture_size > 0 and state.entries[-2].call.moves_on)
            track.trend = track.trend or Trend()
            measures, points = self.call.counts or bool(track.polls), self.call.points and not self.call.moves_on
            self.advance = track.trend.take(answer, moved=self.moved, measures=measures, points=points)

    @lazy
    def recovered(self) -> bool:
        """Whether it worked after a failure. The failures are then not held against the call."""
        if self.same or self.call.edits or self.call.writes:
            return False
        return fell_short(self.last) and not fell_short(self.answer)

    def is_unreadable(self) -> bool:
        return self.answer.opaque

    def is_receipt_for_a_move(self) -> bool:
        return self.same and self.answer.size <= _RECEIPT_BYTES and self.call.moves_on and not self.answer.failed

    def is_flaky(self) -> bool:
        in_a_row = takewhile(lambda other: other.call.key == self.call.key, before(self.state, self.entry))
        turns = groupby(other.answer.failed for other in in_a_row if other.answer)
        return self.same and len(list(turns)) > 2

    def is_same_but_for_noise(self) -> bool:
        return self.same

    def is_same_but_for_asides(self) -> bool:
        return is_same(self.answer, self.last, but_for_asides=True) and self.was_seen_before()

    def works_again(self) -> bool:
        return self.recovered and self.was_seen_before()

    def was_seen_before(self) -> bool:
        return was_seen(self.state, self.entry) and not (self.call.times or self.call.moves_on)

    def piles_up(self) -> bool:
        if self.call.edits and self.answer.failed == self.last.failed:
            return True
        return self.call.writes and (self.advance is None or (self.advance.slight and not self.moved))

    def names_a_copy(self) -> bool:
        between = takewhile(lambda other: other.call.key != self.call.key, before(self.state, self.entry))
        if not any(other.echo and other.call.shows_text for other in between):
            return False
        return (self.moved or not self.shows_new_state()) and bool(lexicon.NUMBERED_FILE.regex.search(self.answer.ends))

    def only_rotates(self) -> bool:
        return self.advance is not None and self.advance.rotates

    def shows_new_state(self) -> bool:
        return self.advance is not None and (self.advance.new_state or self.answer.partly_read)

    def does_nothing(self) -> bool:
        return self.call.effect <= Effect.NOTE

    def has_no_baseline(self) -> bool:
        return self.advance is None

    def is_unlabelled_receipt(self) -> bool:
        return self.call.effect in (Effect.SEND, Effect.CHANGE) and not (self.advance and self.advance.labelled_figure)

    def moves_a_figure(self) -> bool:
        return self.advance is not None and self.advance.figure

    def is_picture(self) -> bool:
        return self.answer.picture_size > 0
