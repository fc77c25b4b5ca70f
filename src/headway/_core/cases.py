"""For each row of `judge.RULES`: when it applies, and what it has against a call. Nothing here changes a count.

Most read the call's track. Loops of varied calls have none, and are counted from the window.
"""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Final

from msgspec.structs import astuple

from headway._core import near
from headway._core.answer import Substance
from headway._core.call import Waits, digests_in
from headway._core.command import Effect
from headway._core.echoes import Neighbours
from headway._core.evidence import brought, brought_nothing, came_to_nothing, has_waited, is_new_edit, is_same
from headway._core.state import FIRST, Count, Entry, Signal, State
from headway._core.turn import REACH, before, known_to, last_try
from headway._core.weigh import Case

# The reasons that the peers' rules give too.
UNCHANGED: Final = "{tool} ran {times} with {same_arguments}, and the answer {did_not_change}"
IN_A_ROW: Final = "{tool} ran {times} in a row with {same_arguments}"
VARIED: Final = "{tool} ran {times} with varied arguments, and kept getting {same_answer}"
NO_SUCH_TOOL: Final = "{tool} was tried {times}, and there is no such tool"

_LONG_WAIT_SECONDS: Final = 20
_PATIENCE_SECONDS: Final = 3600
_PATIENCE_STEPS: Final = 120
_COPIES_ASKED_FOR: Final = 20
_MORE_TRIES_IF_UNKNOWN: Final = 11
_MORE_TRIES_IF_BLIND: Final = 5
_FEWEST_FAILURES: Final = 6
_STEPS_TO_RECOVER: Final = 8


# When a rule applies.


def repeats_unchanged(state: State, entry: Entry) -> bool:
    return entry.track is not None and not entry.track.after_change


def replaces_again(state: State, entry: Entry) -> bool:
    return entry.track is not None and entry.track.tries > 2 and entry.call.replaces


def keeps_failing(state: State, entry: Entry) -> bool:
    return entry.failures >= _FEWEST_FAILURES


def tool_was_missing(state: State, entry: Entry) -> bool:
    return state.has_missing_tool and _last_answer_denies(state, entry.tool)


def follows_an_echo(state: State, entry: Entry) -> bool:
    return state.has_echo and any(other.echo for other in state.entries[-REACH - 1 :])


def follows_variations(state: State, entry: Entry) -> bool:
    return state.has_variation and any(other.varied for other in state.entries[-REACH - 1 :])


def repeats_or_looks_idle(state: State, entry: Entry) -> bool:
    if entry.track is not None:
        return not entry.track.after_change
    return entry.looks_idle or (len(state.entries) > 1 and state.entries[-2].looks_idle)


# What it counts.


def same_in_a_row(state: State, entry: Entry) -> Case | None:
    return _tries(state, entry, Signal.SAME, UNCHANGED) if (entry.track or FIRST).in_a_row.tries > 1 else None


def same_in_a_cycle(state: State, entry: Entry) -> Case | None:
    reason = "{tool} ran {times} in a cycle of calls whose answers {did_not_change}"
    return _tries(state, entry, Signal.SAME, reason) if (entry.track or FIRST).in_a_row.tries == 1 else None


def passing_failures(state: State, entry: Entry) -> Case | None:
    reason = "{tool} ran {times} with {same_arguments}, and the failure has not passed"
    return _tries(state, entry, Signal.SAME, reason, passing=True)


def same_after_glances(state: State, entry: Entry) -> Case | None:
    reason = "{tool} ran {times} in the same way, and nothing but small details changed"
    if entry.call.edits or entry.call.writes:
        reason = "{tool} ran {times} with {same_arguments}, to make the same change each time"
    return _tries(state, entry, Signal.SAME_AFTER_GLANCE, reason)


def no_advance(state: State, entry: Entry) -> Case | None:
    """This call's own tries or, if it has come round twice or does nothing, everyone's steps since the last news."""
    reason = "{tool} ran {times} with {same_arguments}, and no advance could be seen in its results"
    own, readable = _tries(state, entry, Signal.UNKNOWN, reason), entry.count(Signal.NO_ADVANCE).tries
    if own is not None:  # An answer that cannot be read, such as a new picture, may be news, so it gets more tries.
        tries = max(min(own.count.tries, readable + 1), own.count.tries - _MORE_TRIES_IF_UNKNOWN)
        own = Case(reason, Count(tries, own.count.ran), own.last_try)
    if not ((own and readable > 2) or (entry.track is None and _is_idle(state, entry))):
        return own
    idle = list(takewhile(lambda other: not other.then_changed and _is_idle(state, other), known_to(state, entry)))
    if own and own.count.tries >= _steps(idle).tries:
        return own
    last = own.last_try if own else next(iter(idle), None)
    return Case("{tool} is part of a run of {steps} that brought nothing new", _steps(idle), last)


def stuck_polls(state: State, entry: Entry) -> Case | None:
    track = entry.track or FIRST
    if track.polls is None:
        return None
    steps, reason = track.polls.tries, "{tool} is still being polled after {steps} in which nothing advanced"
    is_patient = _LONG_WAIT_SECONDS * (steps - 1) <= track.seconds <= _PATIENCE_SECONDS and steps <= _PATIENCE_STEPS
    return None if is_patient else Case(reason, track.polls, last_try(state, entry))


def tries_in_a_row(state: State, entry: Entry) -> Case | None:
    track = entry.track or FIRST
    return None if track.polls else Case(IN_A_ROW, track.in_a_row, last_try(state, entry))


def copies(state: State, entry: Entry) -> Case | None:
    count = (entry.track or FIRST).copies
    if state.resumed == entry.call.key and count <= _COPIES_ASKED_FOR:
        return None
    return Case("{tool} was asked for {tries} times with {same_arguments} in one response", Count(count, count))


def redone_edits(state: State, entry: Entry) -> Case | None:
    """One replacement that keeps working, though it takes away the text that it needs."""
    tries = (other for other in known_to(state, entry) if other.call.key == entry.call.key)
    made = list(takewhile(lambda other: not came_to_nothing(other), tries))
    reason = "{tool} made the same edit {times}, so it keeps being undone or piled up"
    return Case(reason, _steps(made), made[0]) if made else None


def failures_after_changes(state: State, entry: Entry) -> Case | None:
    """By one test, or by commands that edit and then test. They were counted by their looks, and are now read."""
    if entry.answer is None or not entry.answer.failed:
        return None
    same = [other for other in known_to(state, entry) if is_same(entry.answer, other.answer) and not other.refused]
    if not any(other.failures == entry.failures - 1 for other in same):
        return None
    reason = "{tool} has failed in the same way {times}, with changes between"
    advice = "That may not be the place to change, so look at the failure afresh."
    return Case(reason, Count(entry.failures, len(same) + 1), advice=advice)


def fruitless_steps(state: State, entry: Entry) -> Case | None:
    """Steps in which varied calls to one tool got nowhere, at least half with an answer that it had just given."""
    if entry.answer is not None and not entry.echo:
        return None
    tries = list(_fruitless_tries(state, entry))
    echoes = [other for other in tries if other.echo]
    if not echoes or 2 * len(echoes) < len(tries) or entry.call.waits >= Waits.YES:
        return None
    if (echoes[0].answer and echoes[0].answer.unfinished) or (entry.answer is None and _changes_course(entry, echoes)):
        return None
    return Case(VARIED, _steps(tries), tries[0])


def variations(state: State, entry: Entry) -> Case | None:
    """Steps that only varied one call. A click or a scroll that does not show what it did gets more."""
    run = near.run_before(state, entry)
    if not run:
        return None
    tries, ran = astuple(_steps(run))
    if near.is_blind(run[-1]):
        tries = max(tries - _MORE_TRIES_IF_BLIND, 1)
    reason = "{tool} ran {times} with much the same arguments, and the answers have stopped bringing anything new"
    return Case(reason, Count(tries, ran), run[-1])


def calls_to_missing_tool(state: State, entry: Entry) -> Case | None:
    """Steps in which the tool turned out not to exist, with no change between that could have added it."""
    tries = []
    for other in known_to(state, entry):
        is_mine, is_missing = other.tool == entry.tool, other.answer and other.answer.no_such_tool
        if other.then_changed or (not is_missing if is_mine else brought(state, other) is Signal.CHANGE):
            break
        if is_mine:
            tries.append(other)
    return Case(NO_SUCH_TOOL, _steps(tries), tries[0]) if tries else None


def refused_steps(state: State, entry: Entry) -> Case | None:
    """They stop counting after an edit, a wait, or eight steps without a refusal."""
    refused, latest = [], entry.step
    for other in known_to(state, entry):
        if other.then_changed or other.then_waited is not None:
            break
        if other.objected:
            refused.append(other)
            latest = other.step
        elif latest - other.step >= _STEPS_TO_RECOVER or has_waited(other) or is_new_edit(state, other):
            break
    reason = "the guard has objected to repeats in {steps}, and now {tool} is repeated again"
    return Case(reason, _steps(refused), next(iter(refused), None))


def _last_answer_denies(state: State, tool: str) -> bool:
    denials = (each.answer.no_such_tool for each in reversed(state.entries) if each.tool == tool and each.answer)
    return next(denials, False)


def _tries(state: State, entry: Entry, signal: Signal, reason: str, *, passing: bool = False) -> Case | None:
    """This call's tries in a row that brought no more than `signal`. Polls and passing failures are counted apart."""
    track = entry.track or FIRST
    count = track.counts.get(signal)
    if count is None or track.polls or (track.after_redone_edit and signal < Signal.NO_ADVANCE):
        return None
    last = last_try(state, entry)
    answer = entry.answer or (last and last.answer)
    if signal < Signal.NO_ADVANCE and passing != bool(answer and answer.passing):
        return None
    # It may have had this answer before the count began, as in the first pass of a cycle.
    return Case(reason, Count(count.tries, max(count.ran, track.identical.ran)), last)


def _is_idle(state: State, entry: Entry) -> bool:
    """Whether it changed nothing and brought nothing. Before its answer, whether it is likely to."""
    if entry.refused or entry.track is not None:
        return entry.refused or (not (entry.track or FIRST).polls and brought_nothing(state, entry))
    call = entry.call
    if call.effect is Effect.IDLE or call.effect > Effect.UNKNOWN:
        return call.effect is Effect.IDLE and call.waits is Waits.NO
    earlier = next((other for other in islice(before(state, entry), REACH) if other.call.shape == call.shape), None)
    if earlier is None or call.effect is Effect.NOTE:
        return earlier is not None
    answer = entry.answer or earlier.answer
    return answer is not None and answer.substance is Substance.EMPTY


def _fruitless_tries(state: State, entry: Entry) -> Iterator[Entry]:
    """This tool's calls since the last news or wait, latest first, and the call that first got their answer."""
    later = None
    for other in takewhile(lambda other: not (other.then_changed or has_waited(other)), known_to(state, entry)):
        same_tool = other.tool == entry.tool
        if brought_nothing(state, other):
            if same_tool:
                yield (later := other)
        elif same_tool and later and came_to_nothing(other):  # Another failure is no way out.
            yield other
        else:
            if same_tool and later and Neighbours(later, other).have_one_answer():
                yield other
            return


def _changes_course(entry: Entry, tries: list[Entry]) -> bool:
    """Whether the call lacks something that all those tries had in common."""
    ran = [digests_in(other.call.words) for other in tries if not other.refused]
    common = set.intersection(*ran) if ran else set()
    return 8 * len(common - digests_in(entry.call.words)) > len(common)


def _steps(earlier: list[Entry]) -> Count:
    """Those of the earlier calls, and this one."""
    return Count(len({other.step for other in earlier}) + 1, sum(not other.refused for other in earlier) + 1)
