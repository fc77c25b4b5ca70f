"""Groups refused calls into loops.

A verdict's count says how many like calls led up to it, so each refusal covers a stretch of the run. Stretches that
overlap are one loop. So the calls of a cycle make one loop, and two loops in a row stay two.
"""

from typing import Final

from msgspec import Struct

from headway._core.acts import DUPLICATE_ACT, receipt_ids
from headway._core.canonical import text_bytes
from headway._core.profile import Profiles
from headway._core.turn import WINDOW
from headway._core.verdict import Verdict
from headway._playback import preparer
from headway._scan.display import counted
from headway._scan.recording import RecordedCall, tokens_of
from headway._scan.replay import WASTED, Mark, Verdicts
from headway._wire.marks import is_refusal

_ANY_ARGUMENTS: Final = ("same_outcome", "near_repeat", "unknown_tool_repeat")


class Loop(Struct):
    first: int
    """The number of the first call that counted towards it."""
    wasted: list[RecordedCall]
    """The calls refused, and those that went on repeating after the stop. Never empty."""
    verdict: Verdict
    """That of the first wasted call."""
    different_calls: int
    """Among the wasted ones."""
    tokens: int | None
    went_through: int = 0
    """For a duplicate act, whose `wasted` are all its repeats: how many of them got a receipt."""

    @property
    def is_act(self) -> bool:
        return self.verdict.rule == DUPLICATE_ACT

    @property
    def last(self) -> int:
        return self.wasted[-1].number

    @property
    def call(self) -> RecordedCall:
        return self.wasted[0]

    @property
    def cost(self) -> tuple[int, int]:
        return (self.went_through, len(self.wasted)) if self.is_act else (len(self.wasted), self.tokens or 0)

    def what_it_cost(self) -> str:
        if self.is_act:
            return f"{counted(len(self.wasted), 'duplicate')}, of which {self.went_through:,} went through"
        tokens = "" if self.tokens is None else f" and {counted(self.tokens, 'token')}"
        return f"{counted(len(self.wasted), 'call')}{tokens} wasted"

    def overlaps(self, other: "Loop") -> bool:
        """Any amount of other work may lie between an act and its repeat."""
        if self.is_act or other.is_act:
            return not {call.number for call in self.wasted}.isdisjoint(call.number for call in other.wasted)
        return self.first <= other.last and other.first <= self.last


def keys_of(profiles: Profiles, calls: list[RecordedCall]) -> list[int]:
    """Equal for the calls that the guard takes for the same call."""
    prepared = preparer(profiles)
    return [prepared(call.called).call.key for call in calls]


def loops_of(profiles: Profiles, calls: list[RecordedCall], marks: dict[int, Mark]) -> list[Loop]:
    marks = {number: mark for number, mark in marks.items() if mark.verdict and mark.verdict.rule != DUPLICATE_ACT}
    if not any(mark.fate in WASTED for mark in marks.values()):
        return []
    keys, shares = keys_of(profiles, calls), tokens_of(calls)
    loops: list[Loop] = []
    for first, numbers in _stretches(calls, keys, marks):
        verdict = marks[numbers[0]].verdict
        assert verdict is not None
        tokens = None if shares is None else round(sum(shares[number - 1] for number in numbers))
        wasted, repeated = [calls[number - 1] for number in numbers], {keys[number - 1] for number in numbers}
        # The guard counts a cycle from the end of its first pass, as until then each call was news.
        earliest = max(first - len(repeated) + 1, loops[-1].last + 1 if loops else 1)
        while first > earliest and keys[first - 2] in repeated and calls[first - 2].turn == wasted[0].turn:
            first -= 1
        loops.append(Loop(first, wasted, verdict, len(repeated), tokens))
    return loops


def duplicate_acts_of(profiles: Profiles, calls: list[RecordedCall], verdicts: Verdicts) -> list[Loop]:
    """Each act that was asked for again, with its repeats."""
    if not any(verdict.rule == DUPLICATE_ACT for verdict in verdicts.values()):
        return []
    prepared = preparer(profiles)
    firsts: dict[int, int] = {}
    found: dict[int, Loop] = {}
    for call in calls:
        if (act := prepared(call.called).act) is None:
            continue
        verdict = verdicts.get(id(call.called))
        if verdict is None or verdict.rule != DUPLICATE_ACT:
            firsts[act.key] = call.number
            continue
        first, result = firsts.get(act.key, call.number), call.result()
        loop = found.setdefault(first, Loop(first, [], verdict, 1, None))
        loop.wasted.append(call)
        if call.returned and result is not None and not is_refusal(result, profiles.settings.messages):
            loop.went_through += receipt_ids(act, text_bytes(result), call.returned.error) is not None
    return list(found.values())


def _stretches(calls: list[RecordedCall], keys: list[int], marks: dict[int, Mark]) -> list[tuple[int, list[int]]]:
    """For each loop, the number of its first call and those of its wasted calls."""
    stretches: list[tuple[int, list[int]]] = []
    recent: dict[tuple[int, int | str], list[int]] = {}
    for call, key in zip(calls, keys, strict=True):
        same_call = _remember(recent.setdefault((call.turn, key), []), call.number)
        same_tool = _remember(recent.setdefault((call.turn, call.called.tool), []), call.number)
        mark = marks.get(call.number)
        if mark is None or mark.verdict is None or mark.fate not in WASTED:
            continue
        alike = same_tool if len(same_call) == 1 or mark.verdict.rule in _ANY_ARGUMENTS else same_call
        first, numbers = alike[-min(mark.verdict.count, len(alike))], [call.number]
        while stretches and stretches[-1][1][-1] >= first:
            earlier_first, earlier = stretches.pop()
            earlier += numbers
            first, numbers = min(first, earlier_first), earlier
        stretches.append((first, numbers))
    return stretches


def _remember(numbers: list[int], number: int) -> list[int]:
    """Add a call to those like it, and drop them if the guard would have forgotten them by now."""
    if numbers and number - numbers[-1] > WINDOW:
        numbers.clear()
    numbers.append(number)
    return numbers
