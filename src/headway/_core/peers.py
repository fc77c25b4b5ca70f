"""The `redcode` and `openclaw` presets. Like those programs' guards, they look for patterns and not for progress."""

from itertools import islice, takewhile
from typing import Final

from headway._core.answer import Substance
from headway._core.call import Waits
from headway._core.cases import Case, ignored_refusals
from headway._core.command import Effect
from headway._core.compare import is_new_change
from headway._core.judge import Rule, Scale
from headway._core.state import FIRST, Count, Entry, Signal, State
from headway._core.turn import known_to, last_try

_HISTORY: Final = 30
_COPIES_THAT_RUN: Final = 4
_SHELLS: Final = ("exec", "bash")


def _identical_in_a_row(state: State, entry: Entry) -> Case | None:
    last = next(known_to(state, entry), None)
    if last is None or last.call.key != entry.call.key or last.answer is None or _interrupted(last):
        return None
    track = (entry if entry.answer else last).track or FIRST
    count = min(track.in_a_row, track.identical, key=lambda count: count.tries)
    return Case("same", count if entry.answer else Count(count.tries + 1, count.ran + 1), last)


def _interrupted(entry: Entry) -> bool:
    return entry.then_changed or entry.then_waited is not None


def _history(state: State, entry: Entry) -> list[Entry]:
    return list(takewhile(lambda other: not other.then_changed, islice(known_to(state, entry), _HISTORY)))


def _is_poll(entry: Entry) -> bool:
    return entry.call.waits is Waits.KNOWN_POLL


def _answer(entry: Entry) -> object:
    """An answer's identity: byte for byte, but a receipt without its ids. An unknown one matches nothing."""
    if entry.answer is None or entry.answer.opaque:
        return id(entry)
    return entry.answer.quiet if entry.call.effect is Effect.SEND else entry.answer.digest


def _streak(state: State, entry: Entry) -> Case:
    """The same call with the same answer, skipping other calls but edits; or varied commands with one failure."""
    history, key = _history(state, entry), entry.call.key
    since_edit = takewhile(lambda other: other.call.key == key or not is_new_change(state, other), history)
    same_call = [other for other in since_edit if other.call.key == key]
    answer = _answer(entry if entry.answer or not same_call else same_call[0])
    streak = list(takewhile(lambda other: _answer(other) == answer, same_call))
    count = _calls(streak)
    if len(streak) == _HISTORY:  # Thresholds can be set above the history's length.
        track = entry.track or FIRST
        longer = track.counts.get(Signal.SAME, count) if entry.call.effect is Effect.SEND else track.identical
        count = max(count, longer, key=lambda count: count.tries)
    if entry.tool.lower() in _SHELLS and len(failing := _failing_commands(entry, history)) > len(streak):
        return Case("varied", _calls(failing), failing[0])
    return Case("same", count, last_try(state, entry))


def _calls(earlier: list[Entry]) -> Count:
    return Count(len(earlier) + 1, sum(not other.refused for other in earlier) + 1)


def _failing_commands(entry: Entry, history: list[Entry]) -> list[Entry]:
    def fails_alike(other: Entry) -> bool:
        answer, latest = other.answer, history[0].answer
        failed = other.tool == entry.tool and answer and answer.failed and answer.substance >= Substance.CONTENT
        return bool(failed and answer and latest and answer.quiet == latest.quiet)

    tail = list(takewhile(fails_alike, history))
    return tail if len({other.call.key for other in tail}) > 2 else []


def _call_streak(state: State, entry: Entry) -> Case | None:
    if _is_poll(entry):
        return None
    if entry.answer is None:
        return _streak(state, entry)
    # The warning goes by the calls alone.
    seen = _calls([other for other in _history(state, entry) if other.call.key == entry.call.key])
    return Case("often", max(seen, (entry.track or FIRST).in_a_row, key=lambda count: count.tries), None)


def _poll_streak(state: State, entry: Entry) -> Case | None:
    return _streak(state, entry) if _is_poll(entry) else None


def _alternation(state: State, entry: Entry) -> Case | None:
    """A B A B. A refusal needs each side's answer to be constant; the warning does not."""
    earlier = list(takewhile(lambda other: not other.then_changed, known_to(state, entry)))
    if len(earlier) < 2 or earlier[0].call.key == entry.call.key or earlier[1].call.key != entry.call.key:
        return None
    turns = []
    for index, other in enumerate(earlier):
        side = earlier[index % 2]
        if other.call.key != side.call.key or (entry.answer is None and _answer(other) != _answer(side)):
            break
        turns.append(other)
    return Case("alternation", _calls(turns), earlier[1])


def _in_a_row_unless_exempt(state: State, entry: Entry) -> Case | None:
    if _is_poll(entry) or entry.call.effect is Effect.SEND:
        return None
    count, last = (entry.track or FIRST).in_a_row, last_try(state, entry)
    # A few copies in one response always run, as the model has seen none of their results.
    return Case("in a row", count, last) if last or count.tries > _COPIES_THAT_RUN else None


def _missing_tool_in_a_row(state: State, entry: Entry) -> Case | None:
    def is_missing(other: Entry) -> bool:
        return other.tool == entry.tool and other.answer is not None and other.answer.no_such_tool

    tail = list(takewhile(is_missing, known_to(state, entry)))
    return Case("no such tool", _calls(tail), tail[0]) if tail else None


REDCODE: Final = (Rule("generic_repeat", _identical_in_a_row, None, 3, 5, Scale.MAIN, outlasts_change=True),)
OPENCLAW: Final = (
    Rule("unknown_tool_repeat", _missing_tool_in_a_row, None, 11, 21, outlasts_change=True),
    Rule("global_circuit_breaker", _streak, None, None, 31, outlasts_change=True),
    Rule("known_poll_no_progress", _poll_streak, 11, 21, 31, Scale.POLL, outlasts_change=True),
    Rule("ping_pong", _alternation, 10, 20, 30, Scale.MAIN, outlasts_change=True),
    Rule("generic_repeat", _call_streak, 11, 21, 31, Scale.MAIN, outlasts_change=True),
    Rule("consecutive_repeat", _in_a_row_unless_exempt, 11, 21, 31, Scale.MAIN, outlasts_change=True),
    Rule("ignored_refusals", ignored_refusals, None, None, 11, Scale.REFUSALS, outlasts_change=True),
)
