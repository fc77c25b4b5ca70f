"""One run's findings under each policy of a scan."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import count, takewhile

from msgspec import Struct

from headway._core.policy import Settings
from headway._core.referee import Referee
from headway._scan.display import counted
from headway._scan.history import RecordedCall, calls_of, count_unanswered
from headway._scan.loops import Loop, loops_of
from headway._scan.replay import Fate, Mark, marks_of, replay
from headway._wire.events import Run


class Auditor:
    """A policy to replay under. The referee takes no notice of the modes `observe` and `off`."""

    def __init__(self, name: str, settings: Settings, *, from_file: bool = False) -> None:
        self.name = name
        self.from_file = from_file
        self.referee = Referee(settings)


class Finding(Struct):
    """What one policy makes of one run."""

    auditor: Auditor
    marks: dict[int, Mark]
    loops: list[Loop]

    def first(self, *fates: Fate) -> int | None:
        return next((number for number, mark in self.marks.items() if mark.fate in fates), None)

    @property
    def first_refusal(self) -> int | None:
        return self.loops[0].call.number if self.loops else None

    @property
    def wasted_calls(self) -> int:
        return sum(len(loop.wasted) for loop in self.loops)

    @property
    def wasted_tokens(self) -> int | None:
        recorded = [loop.tokens for loop in self.loops if loop.tokens is not None]
        return sum(recorded) if recorded else None

    def loops_over(self, other: Loop) -> list[Loop]:
        """Those of these loops that share a call with one found by any policy."""
        start = bisect_left(self.loops, other.first, key=lambda loop: loop.last)
        return self.loops[start : bisect_right(self.loops, other.last, key=lambda loop: loop.first)]

    def response_to(self, loop: Loop) -> str:
        """What the guard would have done about it, in a few words."""
        start = loop.call.number
        if self.marks[start].fate == "overrun":
            return "would have ended the turn before this loop"
        stop = next((call.number for call in loop.wasted if self.marks[call.number].fate == "stop"), None)
        if stop is None:
            return f"first refusal at call {start:,}"
        later = takewhile(lambda mark: mark and mark.fate in ("overrun", "cut"), map(self.marks.get, count(stop + 1)))
        cut = sum(mark is not None and mark.fate == "cut" for mark in later)
        price = f", which would also have prevented {counted(cut, 'other call')}" if cut else ""
        return f"first refusal at call {start:,}, turn ended at {stop:,}{price}"


class AuditedRun(Struct):
    run: Run
    call_count: int
    calls: list[RecordedCall]
    """Empty unless some rule fired."""
    findings: list[Finding]
    unanswered: int = 0
    """How many calls have no recorded result."""

    @property
    def looped(self) -> bool:
        return any(finding.loops for finding in self.findings)


class Listed(Struct):
    """A loop as the reports list it: once, even if both policies refuse it."""

    finding: Finding
    loop: Loop
    overlaps: list[list[Loop]]
    """For each policy, its loops over the same calls. Empty where it refuses none."""


def listed(findings: list[Finding]) -> Iterator[Listed]:
    for position, finding in enumerate(findings):
        for loop in finding.loops:
            overlaps = [each.loops_over(loop) for each in findings]
            if not any(overlaps[:position]):
                yield Listed(finding, loop, overlaps)


def audit(auditors: Sequence[Auditor], run: Run) -> AuditedRun:
    audited = AuditedRun(run, 0, [], [], count_unanswered(run.events))
    for auditor in auditors:
        audited.call_count, objections = replay(auditor.referee, run.events)
        finding = Finding(auditor, {}, [])
        if objections:
            audited.calls = audited.calls or calls_of(run.events)
            finding.marks = marks_of(audited.calls, objections)
            finding.loops = loops_of(auditor.referee.profiles, audited.calls, finding.marks)
        audited.findings.append(finding)
    return audited
