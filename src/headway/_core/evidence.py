"""What one call in the history amounts to: what it brought, and whether time passed in it."""

from collections.abc import Iterator

from headway._core.answer import AnyAnswer
from headway._core.call import Waits
from headway._core.command import Effect
from headway._core.state import Entry, Signal, State
from headway._core.turn import before, last_try


def brought(state: State, entry: Entry) -> Signal:
    """What this call did for the calls around it."""
    track = entry.track
    if entry.refused or entry.echo or entry.signal is Signal.SAME_AFTER_GLANCE:
        return Signal.SAME
    if entry.signal is not None:
        return entry.signal
    if (track and track.identical.tries > 1 and entry.answer) or entry.call.effect <= Effect.NOTE:
        return Signal.SAME
    if track is None:
        return Signal.SAME_AFTER_GLANCE if entry.call.effect is Effect.LOOK or came_to_nothing(entry) else Signal.CHANGE
    if entry.answer is not None:  # It followed a change, so it was not compared at the time.
        return Signal.SAME if was_seen(state, entry) else Signal.NEWS
    if entry.step != state.step:
        return Signal.UNKNOWN
    last = last_try(state, entry)  # It is still running, so go by what it brought last time.
    return brought(state, last) if last and last.track else Signal.SAME


def brought_nothing(state: State, entry: Entry) -> bool:
    return brought(state, entry) in (Signal.SAME, Signal.NO_ADVANCE)


def is_new_edit(state: State, entry: Entry) -> bool:
    return entry.call.effect >= Effect.CHANGE and brought(state, entry) is Signal.CHANGE


def may_have_changed(state: State, entry: Entry) -> bool:
    """Whether it may have changed something in a new way."""
    return entry.call.effect > Effect.LOOK and brought(state, entry) >= Signal.UNKNOWN


def only_asks(entry: Entry) -> bool:
    """Whether it is a look, or may be one."""
    return Effect.LOOK <= entry.call.effect <= Effect.UNKNOWN


def came_to_nothing(entry: Entry) -> bool:
    """Whether it failed outright. A test that fails after an edit in the same command did not."""
    answer = entry.answer
    return answer is not None and (answer.not_run if entry.call.effect is Effect.CHANGE_AND_RUN else answer.failed)


def fell_short(answer: AnyAnswer | None) -> bool:
    return answer is not None and (answer.failed or answer.passing)


def is_same(one: AnyAnswer | None, other: AnyAnswer | None, *, but_for_asides: bool = False) -> bool:
    """Whether two answers agree but for noise. An unknown answer matches nothing."""
    if one is None or other is None or abs(one.size - other.size) > most_noise_in(one):
        return False
    agree = one.digest == other.digest or (one.bare == other.bare if but_for_asides else one.quiet == other.quiet)
    return agree and not one.opaque


def looks_alike(one: AnyAnswer, other: AnyAnswer) -> bool:
    """Whether two answers may be the same, going by what can be told without reading them."""
    return abs(one.size - other.size) <= most_noise_in(one) and share_a_mark(one, other)


def share_a_mark(one: AnyAnswer, other: AnyAnswer) -> bool:
    return one.digest == other.digest or not one.marks.isdisjoint(other.marks)


def most_noise_in(answer: AnyAnswer) -> int:
    """Answers that are further apart in size than this are different, and need not be read."""
    return 24 + answer.size // 32


def earlier_tries(state: State, entry: Entry) -> Iterator[Entry]:
    """Of the same call, latest first."""
    key = entry.call.key
    return (other for other in before(state, entry) if other.call.key == key)


def was_seen(state: State, entry: Entry) -> bool:
    return any(is_same(entry.answer, other.answer, but_for_asides=True) for other in earlier_tries(state, entry))


def waits(entry: Entry, answer: AnyAnswer | None) -> bool:
    """Whether time passes in a call that gets this answer. A poll that fails outright is no wait."""
    return entry.call.waits >= Waits.YES and (entry.call.blocks or answer is None or not answer.dead_end)


def has_waited(entry: Entry) -> bool:
    """In this call, or out of sight just after it."""
    return entry.then_waited is not None or (not entry.refused and waits(entry, entry.answer))
