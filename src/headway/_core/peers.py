"""The `redcode` and `openclaw` presets. Like those programs' guards, they look for patterns and not for progress."""

from itertools import islice, takewhile
from typing import Final

from headway._core import cases, lexicon
from headway._core.answer import Substance
from headway._core.call import Waits
from headway._core.command import Effect
from headway._core.evidence import is_new_edit
from headway._core.state import FIRST, Count, Entry, Signal, State
from headway._core.turn import known_to, last_try
from headway._core.weigh import ONCE_REFUSED, Case, Rule, Scale

_HISTORY: Final = 30
_COPIES_THAT_RUN: Final = 4
_IF_THE_SAME: Final = "If its answer stays the same, it will be refused from try {refuse_at}."


def _repeats(state: State, entry: Entry) -> bool:
    return entry.track is not None


def _repeats_or_follows_an_echo(state: State, entry: Entry) -> bool:
    return entry.track is not None or cases.follows_an_echo(state, entry)


def _identical_in_a_row(state: State, entry: Entry) -> Case | None:
    last = next(known_to(state, entry), None)
    if last is None or last.call.key != entry.call.key or last.answer is None or _interrupted(last):
        return None
    track = (entry if entry.answer else last).track or FIRST
    count = min(track.in_a_row, track.identical, key=lambda count: count.tries)
    return Case(cases.UNCHANGED, count if entry.answer else Count(count.tries + 1, count.ran + 1), last)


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
    since_edit = takewhile(lambda other: other.call.key == key or not is_new_edit(state, other), history)
    same_call = [other for other in since_edit if other.call.key == key]
    answer = _answer(entry if entry.answer or not same_call else same_call[0])
    streak = list(takewhile(lambda other: _answer(other) == answer, same_call))
    count = _calls(streak)
    if len(streak) == _HISTORY:  # Thresholds can be set above the history's length.
        track = entry.track or FIRST
        longer = track.counts.get(Signal.SAME, count) if entry.call.effect is Effect.SEND else track.identical
        count = max(count, longer, key=lambda count: count.tries)
    if entry.tool.lower() in lexicon.OPENCLAW_SHELLS and len(failing := _failing_commands(entry, history)) > len(
        streak
    ):
        return Case(cases.VARIED, _calls(failing), failing[0])
    return Case(cases.UNCHANGED, count, last_try(state, entry))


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
    count = max(seen, (entry.track or FIRST).in_a_row, key=lambda count: count.tries)
    return Case("{tool} ran {times} with {same_arguments}", count, advice=_IF_THE_SAME)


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
    reason = "{tool} and one other call took turns, and ran {times} between them"
    return Case(reason, _calls(turns), earlier[1], _IF_THE_SAME)


def _in_a_row_unless_exempt(state: State, entry: Entry) -> Case | None:
    if _is_poll(entry) or entry.call.effect is Effect.SEND:
        return None
    count, last = (entry.track or FIRST).in_a_row, last_try(state, entry)
    # A few copies in one response always run, as the model has seen none of their results.
    return Case(cases.IN_A_ROW, count, last) if last or count.tries > _COPIES_THAT_RUN else None


def _missing_tool_in_a_row(state: State, entry: Entry) -> Case | None:
    def is_missing(other: Entry) -> bool:
        return other.tool == entry.tool and other.answer is not None and other.answer.no_such_tool

    tail = list(takewhile(is_missing, known_to(state, entry)))
    return Case(cases.NO_SUCH_TOOL, _calls(tail), tail[0]) if tail else None


REDCODE: Final = (Rule("generic_repeat", _repeats, _identical_in_a_row, None, 3, 5, Scale.MAIN),)
OPENCLAW: Final = (
    Rule("unknown_tool_repeat", cases.tool_was_missing, _missing_tool_in_a_row, None, 11, 21),
    Rule("global_circuit_breaker", _repeats_or_follows_an_echo, _streak, None, None, 31),
    Rule("known_poll_no_progress", _repeats, _poll_streak, 11, 21, 31, Scale.POLL),
    Rule("ping_pong", _repeats, _alternation, 10, 20, 30, Scale.MAIN),
    Rule("generic_repeat", _repeats_or_follows_an_echo, _call_streak, 11, 21, 31, Scale.MAIN),
    Rule("consecutive_repeat", _repeats, _in_a_row_unless_exempt, 11, 21, 31, Scale.MAIN),
    Rule("ignored_refusals", ONCE_REFUSED, cases.refused_steps, None, None, 11, Scale.REFUSALS),
)
