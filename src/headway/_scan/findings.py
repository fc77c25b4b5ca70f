"""One run's findings under each policy of a scan."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count, takewhile
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from headway._core import limits
from headway._core.policy import Budget, Settings
from headway._core.referee import Referee
from headway._scan.display import counted
from headway._scan.loops import Loop, duplicate_acts_of, loops_of
from headway._scan.recording import RecordedCall, calls_of, count_unanswered
from headway._scan.replay import Fate, Mark, Verdicts, marks_of, replay
from headway._scan.text_loops import TextLoop, text_loops_of
from headway._transcripts.interface import Family, Run
from headway._wire.fields import total

AnyLoop = TypeVar("AnyLoop", Loop, TextLoop)


class Auditor:
    """A policy to replay under. The referee takes no notice of the modes `observe` and `off`."""

    def __init__(self, name: str, settings: Settings, *, from_file: bool = False) -> None:
        self.name = name
        self.from_file = from_file
        # A spent budget or cap refuses calls that are no loop, and would hide the real ones. So it is replayed apart.
        tools = {name: replace(table, max_calls=None) for name, table in settings.tools.items()}
        match = tuple(replace(table, max_calls=None) for table in settings.match)
        self.referee = Referee(replace(settings, budget=Budget(), tools=tools, match=match))
        self.with_budget = None if self.referee.settings == settings else Referee(settings)


class Finding(Struct):
    """What one policy makes of one run."""

    auditor: Auditor
    marks: dict[int, Mark] = {}
    loops: list[Loop] = []
    acts: list[Loop] = []
    text_loops: list[TextLoop] = []
    budget_marks: dict[int, Mark] = {}

    def first(self, *fates: Fate) -> int | None:
        """The first call with one of these fates, whether for a loop or for the budget."""
        marked = (*self.marks.items(), *self.budget_marks.items())
        return min((number for number, mark in marked if mark.fate in fates), default=None)

    @property
    def looped(self) -> bool:
        return bool(self.loops or self.acts or self.text_loops)

    @property
    def first_refusal(self) -> int | None:
        """For a loop or a duplicate act."""
        return min((loop.call.number for loop in (*self.loops, *self.acts)), default=None)

    @property
    def over_budget(self) -> int | None:
        return next((number for number, mark in self.budget_marks.items() if mark.fate != "advice"), None)

    @property
    def wasted_calls(self) -> int:
        return sum(len(loop.wasted) for loop in self.loops)

    @property
    def wasted_tokens(self) -> int | None:
        return total(*(loop.tokens for loop in self.loops))

    @property
    def tokens_wasted_in_text(self) -> int | None:
        return total(*(loop.tokens for loop in self.text_loops))

    def what_the_guard_does_in(self, own: list[Loop], listed: Loop) -> Iterator[str]:
        """Two policies may draw the bounds of one loop differently, so any other bounds than those listed are given."""
        for loop in own:
            is_alike = (loop.first, loop.last) == (listed.first, listed.last)
            yield ("" if is_alike else f"in calls {loop.first:,} to {loop.last:,}, ") + self.what_the_guard_does(loop)

    def what_the_guard_does(self, loop: Loop) -> str:
        start = loop.call.number
        by_fate = {mark.fate: call.number for call in loop.wasted[::-1] if (mark := self.marks.get(call.number))}
        if by_fate.get("overrun") == start:
            return f"would have ended the turn before this {'repeat' if loop.is_act else 'loop'}"
        stop = by_fate.get("stop")
        if stop is None:
            return f"first refusal at call {start:,}"
        later = map(self.marks.get, count(stop + 1))
        fates = takewhile(lambda fate: fate in ("overrun", "prevented"), (mark and mark.fate for mark in later))
        prevented = list(fates).count("prevented")
        price = f", which would also have prevented {counted(prevented, 'other call')}" if prevented else ""
        return f"first refusal at call {start:,}, turn ended at {stop:,}{price}"


class AuditedRun(Struct):
    run: Run
    calls: list[RecordedCall]
    unanswered: int
    findings: list[Finding]

    @property
    def looped(self) -> bool:
        return any(finding.looped for finding in self.findings)

    def listed_loops(self) -> "Iterator[Listed[Loop]]":
        return _listed(self.findings, lambda finding: finding.acts + finding.loops)

    def listed_text_loops(self) -> "Iterator[Listed[TextLoop]]":
        return _listed(self.findings, lambda finding: finding.text_loops)


class Listed(Struct, Generic[AnyLoop]):
    """A loop as the reports list it: once, even if both policies refuse it."""

    finding: Finding
    loop: AnyLoop
    overlaps: list[list[AnyLoop]]
    """For each policy, its loops over the same stretch. Empty where it has none."""


def audit(auditors: Sequence[Auditor], run: Run) -> AuditedRun:
    calls = calls_of(run.events)
    return AuditedRun(run, calls, count_unanswered(calls), [_finding(auditor, run, calls) for auditor in auditors])


def _finding(auditor: Auditor, run: Run, calls: list[RecordedCall]) -> Finding:
    finding = Finding(auditor)
    if verdicts := _verdicts(auditor.referee, run):
        finding.marks = marks_of(calls, verdicts)
        finding.loops = loops_of(auditor.referee.profiles, calls, finding.marks)
        finding.acts = duplicate_acts_of(auditor.referee.profiles, calls, verdicts)
        finding.text_loops = text_loops_of(run.events, verdicts)
    if auditor.with_budget is not None:
        verdicts = _verdicts(auditor.with_budget, run)
        finding.budget_marks = marks_of(calls, {at: each for at, each in verdicts.items() if each.rule in limits.RULES})
    return finding


def _verdicts(referee: Referee, run: Run) -> Verdicts:
    return _in_family(referee, run.family) if run.family else replay(referee, run.between(0, len(run.events) - 1))


@lru_cache(4)  # One replay serves the whole family: for each of two policies, with and without its budget.
def _in_family(referee: Referee, family: Family) -> Verdicts:
    return replay(referee, family.events)


def _listed(findings: list[Finding], loops_in: Callable[[Finding], list[AnyLoop]]) -> Iterator[Listed[AnyLoop]]:
    for position, finding in enumerate(findings):
        for loop in loops_in(finding):
            overlaps = [[loop] if each is finding else list(filter(loop.overlaps, loops_in(each))) for each in findings]
            # Another policy's loop cannot stand for a duplicate act, which is listed apart.
            if not any(other.is_act or not loop.is_act for earlier in overlaps[:position] for other in earlier):
                yield Listed(finding, loop, overlaps)
