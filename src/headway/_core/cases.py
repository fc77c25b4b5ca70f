"""What each rule of `default` has against a call. Most read the call's track. Loops of varied calls have none, and are
counted from the window. Nothing here changes a count: `judge` does that.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import Final, NamedTuple

from headway._core.call import Waits, word_list
from headway._core.compare import brought, came_to_nothing, is_echo, is_idle, is_new_change, is_same, is_wait
from headway._core.state import FIRST, Count, Entry, Signal, State
from headway._core.turn import known_to, last_try

_LONG_WAIT_SECONDS: Final = 20
_PATIENCE_SECONDS: Final = 3600
_PATIENCE_STEPS: Final = 120
_COPIES_ASKED_FOR: Final = 20
_MORE_TRIES_IF_UNKNOWN: Final = 11
_FEWEST_FAILURES: Final = 6
_STEPS_TO_RECOVER: Final = 8


class Case(NamedTuple):
    reason: str
    """A key of `messages.REASONS`."""
    count: Count  # type: ignore[assignment]
    """It takes in the call itself."""
    last_try: Entry | None


def same_in_a_row(state: State, entry: Entry) -> Case | None:
    return _counted(state, entry, Signal.SAME, "same") if (entry.track or FIRST).in_a_row.tries > 1 else None


def same_in_a_cycle(state: State, entry: Entry) -> Case | None:
    return _counted(state, entry, Signal.SAME, "cycle") if (entry.track or FIRST).in_a_row.tries == 1 else None


def same_after_glances(state: State, entry: Entry) -> Case | None:
    return _counted(state, entry, Signal.SAME_AFTER_GLANCE, "stale")


def no_advance(state: State, entry: Entry) -> Case | None:
    """This call's own tries or, if it has come round twice or does nothing, everyone's steps since the last news."""
    own = _counted(state, entry, Signal.UNKNOWN, "no advance")
    if own is not None:
        # An answer that cannot be read, such as a new picture, may well be news, so it gets more tries.
        read = min(own.count.tries, entry.count(Signal.NO_ADVANCE).tries + 1)
        own = own._replace(count=Count(max(read, own.count.tries - _MORE_TRIES_IF_UNKNOWN), own.count.ran))
    came_round = own is not None and entry.count(Signal.NO_ADVANCE).tries >= 3
    if not (came_round or (entry.track is None and entry.suspect and is_idle(state, entry))):
        return own
    idle = list(takewhile(lambda other: not other.then_changed and is_idle(state, other), known_to(state, entry)))
    steps = _steps(entry, idle)
    if own and own.count.tries >= steps.tries:
        return own
    return Case("no news", steps, own.last_try if own else next(iter(idle), None))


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
    return (
        None if track.polls or track.in_a_row.tries == 1 else Case("in a row", track.in_a_row, last_try(state, entry))
    )


def copies(state: State, entry: Entry) -> Case | None:
    count = (entry.track or FIRST).copies
    asked_for = state.patient_with == entry.call.key and count <= _COPIES_ASKED_FOR
    return None if count == 1 or asked_for else Case("copies", Count(count, count), None)


def redone_edits(state: State, entry: Entry) -> Case | None:
    """One replacement that keeps working, so it keeps being undone."""
    if entry.track is None or entry.track.tries < 3 or not entry.call.replaces:
        return None
    tries = (other for other in known_to(state, entry) if other.call.key == entry.call.key)
    made = list(takewhile(lambda other: not came_to_nothing(other), tries))
    return Case("undone", _steps(entry, made), made[0]) if made else None


def same_failure(state: State, entry: Entry) -> Case | None:
    """The same failure after each of many changes, whether by one test or by commands that edit and then test."""
    if entry.failures < _FEWEST_FAILURES or entry.answer is None or not entry.answer.failed:
        return None
    earlier = (other for other in known_to(state, entry) if other.failures == entry.failures - 1)
    same = any(is_same(entry.answer, other.answer) for other in earlier)
    return Case("same failure", Count(entry.failures, entry.failures), None) if same else None


def same_for_varied_calls(state: State, entry: Entry) -> Case | None:
    """Steps in which varied calls to one tool got nowhere, most of them with an answer that it had just given."""
    if not (entry.suspect if entry.answer is None else entry.echo):
        return None
    tries = list(_fruitless_tries(state, entry))
    echoes = [other for other in tries if other.echo]
    if not echoes or 2 * len(echoes) < len(tries) or entry.call.waits >= Waits.YES:
        return None
    if (echoes[0].answer and echoes[0].answer.unfinished) or (entry.answer is None and _changes_course(entry, echoes)):
        return None
    return Case("varied", _steps(entry, tries), tries[0])


def missing_tool(state: State, entry: Entry) -> Case | None:
    """Steps in which the tool turned out not to exist, with no change between that could have added it."""
    if not (entry.suspect if entry.answer is None else entry.answer.no_such_tool):
        return None
    tries = []
    for other in known_to(state, entry):
        if other.then_changed or (other.tool != entry.tool and brought(state, other) is Signal.CHANGE):
            break
        if other.tool == entry.tool:
            if not (other.answer and other.answer.no_such_tool):
                break
            tries.append(other)
    return Case("no such tool", _steps(entry, tries), tries[0]) if tries else None


def ignored_refusals(state: State, entry: Entry) -> Case | None:
    """Steps with a refusal. They stop counting after an edit, a wait, or eight steps without one."""
    refused, latest = [], entry.step
    for other in known_to(state, entry):
        if other.then_changed or other.then_waited is not None:
            break
        if other.objected:
            refused.append(other)
            latest = other.step
        elif latest - other.step >= _STEPS_TO_RECOVER or is_wait(other) or is_new_change(state, other):
            break
    return Case("refusals", _steps(entry, refused), next(iter(refused), None))


def _counted(state: State, entry: Entry, signal: Signal, reason: str) -> Case | None:
    track = entry.track or FIRST
    count = track.counts.get(signal)
    if count is None or track.polls or (track.excused and signal < Signal.NO_ADVANCE):
        return None
    # It may have had this answer before the count began, as in the first pass of a cycle.
    return Case(reason, Count(count.tries, max(count.ran, track.identical.ran)), last_try(state, entry))


def _fruitless_tries(state: State, entry: Entry) -> Iterator[Entry]:
    """This tool's calls since the last news or wait, latest first, and the call that first got their answer."""
    later = None
    for other in known_to(state, entry):
        if other.then_changed or other.then_waited is not None or is_wait(other):
            return
        same_tool = other.tool == entry.tool
        if brought(state, other) in (Signal.SAME, Signal.NO_ADVANCE):
            if same_tool:
                yield (later := other)
        elif same_tool and later and came_to_nothing(other):  # Another failure is no way out.
            yield other
        else:
            if same_tool and later and is_echo(later, other):
                yield other
            return


def _changes_course(entry: Entry, tries: list[Entry]) -> bool:
    """Whether the call lacks something that all those tries had in common."""
    ran = [set(word_list(other.call)) for other in tries if not other.refused]
    common = set.intersection(*ran) if ran else set()
    return 8 * len(common.difference(word_list(entry.call))) > len(common)


def _steps(entry: Entry, earlier: list[Entry]) -> Count:
    return Count(len({other.step for other in earlier}) + 1, sum(not other.refused for other in earlier) + 1)
