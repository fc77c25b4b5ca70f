"""The totals of a scan."""

from collections.abc import Callable, Iterator

from msgspec import Struct, field

from headway._scan.display import counted, one_line
from headway._scan.findings import AuditedRun, Finding
from headway._transcripts.interface import Problem
from headway._wire.fields import total

_PROBLEMS_KEPT = 50
_FEWEST_UNANSWERED = 3  # One or two are what an interruption leaves.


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
    text_loops: int = 0
    tokens_wasted_in_text: int | None = None
    over_budget: int = 0

    def add(self, finding: Finding, others: list[Finding]) -> None:
        self.over_budget += finding.over_budget is not None
        if not finding.looped:
            self.only_advised += bool(finding.marks)
            return
        self.looped += 1
        self.alone += not any(other.looped for other in others)
        if refusal := finding.first_refusal:
            self.sooner += any((other.first_refusal or 0) > refusal for other in others)
        self.stopped += bool(finding.text_loops) or any(mark.fate == "stop" for mark in finding.marks.values())
        self.wasted_calls += finding.wasted_calls
        self.text_loops += len(finding.text_loops)
        self.wasted_tokens = total(self.wasted_tokens, finding.wasted_tokens)
        self.tokens_wasted_in_text = total(self.tokens_wasted_in_text, finding.tokens_wasted_in_text)


class Summary(Struct):
    totals: list[Totals]
    files: int = 0
    runs: int = 0
    calls: int = 0
    formats: set[str] = field(default_factory=set)
    problems: int = 0
    first_problems: list[str] = field(default_factory=list)
    runs_without_results: int = 0
    """Runs in which at least half the calls have no result. That is a misreading or a poor record, not a clean run."""
    first_without_results: str = ""

    def add_problem(self, problem: Problem) -> None:
        self.problems += 1
        if len(self.first_problems) < _PROBLEMS_KEPT:
            self.first_problems.append(one_line(str(problem)))

    def add(self, audited: AuditedRun) -> None:
        self.runs += 1
        self.formats.add(audited.run.format)
        self.calls += len(audited.calls)
        if audited.unanswered >= max(_FEWEST_UNANSWERED, len(audited.calls) / 2):
            self.runs_without_results += 1
            self.first_without_results = self.first_without_results or (
                f"{one_line(audited.run.source)}, run {one_line(audited.run.id, 200)}: "
                f"{audited.unanswered:,} of {counted(len(audited.calls), 'call')}"
            )
        for totals, finding in zip(self.totals, audited.findings, strict=True):
            totals.add(finding, [other for other in audited.findings if other is not finding])

    @property
    def looped(self) -> bool:
        return any(totals.looped for totals in self.totals)

    def what_was_read(self) -> str:
        read = f"{counted(self.runs, 'run')} with {counted(self.calls, 'call')} in {counted(self.files, 'file')}"
        return f"{read} ({', '.join(sorted(self.formats))})" if self.formats else read

    def about_missing_results(self) -> str | None:
        if not self.runs_without_results:
            return None
        return (
            f"In {counted(self.runs_without_results, 'run')}, most calls have no recorded result, so loops may have "
            f"been missed (as in {self.first_without_results})."
        )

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
        where_any: dict[str, Callable[[Totals], int | None]] = {
            "Recorded tokens wasted": lambda totals: totals.wasted_tokens,
            "Loops in text": lambda totals: totals.text_loops,
            "Tokens wasted in text, about": lambda totals: totals.tokens_wasted_in_text,
            "Runs over budget": lambda totals: totals.over_budget,
        }
        for label, figure in where_any.items():
            if any(map(figure, self.totals)):
                yield label, cells(figure)
