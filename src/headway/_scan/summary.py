"""The totals of a scan."""

from collections.abc import Iterator

from msgspec import Struct

from headway._scan.display import counted, one_line
from headway._scan.findings import AuditedRun, Finding
from headway._transcripts.interface import Problem
from headway._wire.fields import total

_PROBLEMS_KEPT = 50
_FEWEST_UNANSWERED = 3  # One or two are what an interruption leaves.
_ALWAYS_SHOWN = ("Runs that looped", "Runs with advice only", "Calls wasted")


def _figures(finding: Finding, others: list[Finding]) -> dict[str, int | None]:
    """What one run adds to each row of the totals, under one policy."""
    refusal = finding.first_refusal
    against_another = {
        "  refused by this policy alone": finding.looped and not any(other.looped for other in others),
        "  refused sooner by this policy": any(refusal and (other.first_refusal or 0) > refusal for other in others),
    }
    return {
        "Runs that looped": finding.looped,
        **(against_another if others else {}),
        "  with a turn ended": bool(finding.text_loops) or any(mark.fate == "stop" for mark in finding.marks.values()),
        "Runs with advice only": bool(finding.marks) and not finding.looped,
        "Duplicate acts": sum(len(act.wasted) for act in finding.acts),
        "Duplicates that went through": sum(act.went_through for act in finding.acts),
        "Calls wasted": finding.wasted_calls,
        "Recorded tokens wasted": finding.wasted_tokens,
        "Loops in text": len(finding.text_loops),
        "Tokens wasted in text, about": finding.tokens_wasted_in_text,
        "Runs over budget": finding.over_budget is not None,
    }


class Summary(Struct):
    policies: list[str]
    totals: dict[str, list[int | None]] = {}
    """By the label of a row, a figure for each policy."""
    files: int = 0
    runs: int = 0
    calls: int = 0
    formats: set[str] = set()
    problems: int = 0
    first_problems: list[str] = []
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
        for column, finding in enumerate(audited.findings):
            for label, figure in _figures(finding, [each for each in audited.findings if each is not finding]).items():
                row = self.totals.setdefault(label, [None] * len(self.policies))
                row[column] = total(row[column], figure)

    def has(self, label: str) -> bool:
        return any(self.totals.get(label, ()))

    @property
    def looped(self) -> bool:
        return self.has("Runs that looped")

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
        for label, row in self.totals.items():
            if any(row) or label in _ALWAYS_SHOWN or label.startswith(" "):
                yield label, ["-" if figure is None else f"{figure:,}" for figure in row]
