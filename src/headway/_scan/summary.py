"""The totals of a scan."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import Struct, field

from headway._scan.display import counted, one_line
from headway._scan.findings import AuditedRun, Finding
from headway._wire.events import Problem

_PROBLEMS_KEPT = 50


class Totals(Struct):
    """Under one policy."""

    name: str
    looped: int = 0
    alone: int = 0
    """Runs in which no other policy finds a loop."""
    sooner: int = 0
    """Runs in which the other finds one too, but later."""
    stopped: int = 0
    only_advised: int = 0
    wasted_calls: int = 0
    wasted_tokens: int | None = None
    loops_by_rule: Counter[str] = field(default_factory=Counter)

    def add(self, finding: Finding, others: list[int | None]) -> None:
        refusal = finding.first_refusal
        if refusal is None:
            self.only_advised += bool(finding.marks)
            return
        self.looped += 1
        self.alone += not any(others)
        self.sooner += any(other is not None and other > refusal for other in others)
        self.stopped += finding.first("stop") is not None
        self.wasted_calls += finding.wasted_calls
        if (tokens := finding.wasted_tokens) is not None:
            self.wasted_tokens = (self.wasted_tokens or 0) + tokens
        self.loops_by_rule.update(loop.verdict.rule or "" for loop in finding.loops)


class Summary(Struct):
    totals: list[Totals]
    files: int = 0
    runs: int = 0
    calls: int = 0
    formats: set[str] = field(default_factory=set)
    problems: int = 0
    first_problems: list[str] = field(default_factory=list)

    def add_problem(self, problem: Problem) -> None:
        self.problems += 1
        if len(self.first_problems) < _PROBLEMS_KEPT:
            self.first_problems.append(one_line(str(problem)))

    def add(self, audited: AuditedRun) -> None:
        self.runs += 1
        self.formats.add(audited.run.format)
        self.calls += audited.call_count
        if audited.calls:
            for totals, finding in zip(self.totals, audited.findings, strict=True):
                totals.add(finding, [other.first_refusal for other in audited.findings if other is not finding])

    @property
    def looped(self) -> bool:
        return any(totals.looped for totals in self.totals)

    def what_was_read(self) -> str:
        read = f"{counted(self.runs, 'run')} with {counted(self.calls, 'call')} in {counted(self.files, 'file')}"
        return f"{read} ({', '.join(sorted(self.formats))})" if self.formats else read

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """A table for people, with a column for each policy."""

        def cells(figure: Callable[[Totals], int | None]) -> list[str]:
            return ["-" if value is None else f"{value:,}" for value in map(figure, self.totals)]

        yield "Runs that looped", cells(lambda totals: totals.looped)
        if len(self.totals) > 1:
            yield "  refused by this policy alone", cells(lambda totals: totals.alone)
            yield "  refused sooner by this policy", cells(lambda totals: totals.sooner)
        yield "  with a turn ended", cells(lambda totals: totals.stopped)
        yield "Runs with advice only", cells(lambda totals: totals.only_advised)
        yield "Calls wasted", cells(lambda totals: totals.wasted_calls)
        if any(totals.wasted_tokens is not None for totals in self.totals):
            yield "Recorded tokens wasted", cells(lambda totals: totals.wasted_tokens)
