"""Questions about two answers, or about what one call brought. Nothing here changes a count: `judge` does that."""

from itertools import islice, takewhile
from typing import Final

from headway._core.answer import Answer, Substance
from headway._core.call import Call, Waits, word_list
from headway._core.command import Effect
from headway._core.state import Entry, Signal, State
from headway._core.turn import before, last_try

REACH: Final = 8
"""How many calls back an answer is looked for among other calls' answers."""


def brought(state: State, entry: Entry) -> Signal:
    """What this entry did for the calls around it."""
    if entry.refused or entry.echo:
        return Signal.SAME
    if entry.signal is not None:
        return Signal.SAME if entry.signal is Signal.SAME_AFTER_GLANCE else entry.signal
    if entry.track is not None and entry.track.identical.tries > 1 and entry.answer is not None:
        return Signal.SAME
    effect = entry.call.effect
    if effect <= Effect.NOTE:
        return Signal.SAME
    if entry.track is None:
        return Signal.SAME_AFTER_GLANCE if effect is Effect.LOOK or came_to_nothing(entry) else Signal.CHANGE
    if entry.answer is not None:  # It followed a change, so it was not compared at the time.
        return Signal.SAME if was_seen(state, entry) else Signal.NEWS
    if entry.step != state.step:
        return Signal.UNKNOWN
    last = last_try(state, entry)  # It is still running, so go by what it brought last time.
    return brought(state, last) if last and last.track else Signal.SAME


def is_new_change(state: State, entry: Entry) -> bool:
    return entry.call.effect >= Effect.CHANGE and brought(state, entry) is Signal.CHANGE


def came_to_nothing(entry: Entry) -> bool:
    """Whether it failed outright. A test that fails after an edit in the same command did not."""
    answer = entry.answer
    return answer is not None and (answer.not_run if entry.call.effect is Effect.CHANGE_AND_RUN else answer.failed)


# One call's answers.


def is_same(one: Answer | None, other: Answer | None, *, but_for_asides: bool = False) -> bool:
    """Whether two answers agree but for noise. An unknown answer matches nothing."""
    if one is None or other is None:
        return False
    if one.digest == other.digest:
        return not one.opaque
    if not _near_in_size(one, other) or one.opaque:
        return False
    return one.bare == other.bare if but_for_asides else one.quiet == other.quiet


def was_seen(state: State, entry: Entry) -> bool:
    """Whether an earlier try had this answer."""
    tries = (other for other in before(state, entry) if other.call.key == entry.call.key)
    return any(is_same(entry.answer, other.answer, but_for_asides=True) for other in tries)


def _near_in_size(one: Answer, other: Answer) -> bool:
    """Whether noise could explain the difference. Answers further apart are different, and need not be read."""
    return abs(one.size - other.size) <= 24 + (one.size >> 5)


# Different calls' answers.


def looks_alike(one: Answer | None, other: Answer | None) -> bool:
    """Whether two answers may be the same, going by what can be told without reading them."""
    if one is None or other is None:
        return False
    return one.digest == other.digest or (_near_in_size(one, other) and not one.marks.isdisjoint(other.marks))


def resembling(state: State, entry: Entry, steps: int) -> list[Entry]:
    """The latest other calls to this tool whose answers look like this one's, if they span that many earlier steps."""
    answer, tool, step = entry.answer, entry.tool, entry.step
    assert answer is not None
    size, lines, error = answer.size, answer.lines, answer.error
    least, most = size - 24 - (size >> 5), size + 24 + (size >> 5)
    near = []
    for other in state.entries[-REACH - 1 :]:
        if other.tool == tool and other.step != step and (theirs := other.answer) is not None:  # noqa: SIM102
            # A failure may quote arguments of any shape.
            if (least <= theirs.size <= most and theirs.lines == lines) or (error and theirs.error):
                near.append(other)
    if len(near) < steps:
        return []
    unlike, key = answer.marks.isdisjoint, entry.call.key
    alike = [other for other in near if other.answer and not unlike(other.answer.marks) and other.call.key != key]
    alike = alike and [other for other in alike if not other.refused]
    return alike if alike and len({other.step for other in alike}) >= steps else []


def is_echo(entry: Entry, other: Entry) -> bool:
    """Whether this call got another call's answer, in a way that shows that it got nowhere."""
    mine, theirs, call = entry.answer, other.answer, entry.call
    if mine is None or theirs is None or not mine.may_say_much or mine.opaque:
        return mine is not None and call.effect is Effect.SEND and _is_reworded(call, other.call)
    if Effect.LOOK <= call.effect <= Effect.UNKNOWN or came_to_nothing(entry):
        needed = Substance.CONTENT
    elif call.points:  # A page that stays as it was, where a receipt would mean nothing.
        needed = Substance.PAGE
    else:  # Different changes may well get one receipt, however long. But one message may be sent in other words.
        return call.effect is Effect.SEND and _is_reworded(call, other.call)
    return mine.substance >= needed and (mine.digest == theirs.digest or mine.gist == theirs.gist)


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


def is_dead_click(state: State, click: Entry, look: Entry) -> bool:
    """A click that differs from an earlier one only in a number may be the same button under a new id."""
    if not (click.call.effect is Effect.ACT and click.call.points and look.call.effect is Effect.LOOK and look.answer):
        return False
    alike = any(other.call.shape == click.call.shape for other in islice(before(state, click), REACH))
    return alike and look.answer.substance is Substance.PAGE


def is_idle(state: State, entry: Entry) -> bool:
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
    return answer is not None and answer.substance is Substance.EMPTY


# Waiting.


def is_pause(entry: Entry) -> bool:
    return entry.call.effect is Effect.IDLE and entry.call.waits >= Waits.YES


def is_wait(entry: Entry) -> bool:
    """Whether time passed in it. A poll that fails outright is no wait."""
    if entry.refused or entry.call.waits < Waits.YES:
        return False
    return entry.call.blocks or entry.answer is None or not entry.answer.dead_end


def is_poll(entry: Entry, previous: Entry, *, declared: bool) -> bool:
    """Whether this try is a poll, going by the call and by its last answer."""
    call, answer = entry.call, previous.answer
    if call.waits >= Waits.YES:
        return call.blocks or answer is None or not answer.dead_end
    return not declared and call.effect < Effect.SEND and answer is not None and answer.unfinished
