"""The report for a terminal: the worst loops, then the totals.

Everything goes to rich as `Text`, in which nothing is markup.
"""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from headway._scan.allowance import Allowance
from headway._scan.display import counted, headline, one_line
from headway._scan.findings import AuditedRun, Listed, listed
from headway._scan.summary import Summary


class _Entry(NamedTuple):
    cost: tuple[int, int]
    order: int
    description: list[Text]
    allowance: Allowance


class TerminalReport:
    """Holds on to the worst loops, and to nothing else of their runs."""

    def __init__(self, top: int) -> None:
        self._top = top
        self._worst: dict[str, list[_Entry]] = {}
        self._found: dict[str, int] = {}
        self._order = count(0, -1)  # Of equal loops, the one read first wins.

    def add(self, audited: AuditedRun) -> None:
        for item in listed(audited.findings):
            section, finding, loop = _section(item), item.finding, item.loop
            self._found[section] = self._found.get(section, 0) + 1
            worst = self._worst.setdefault(section, [])
            if len(worst) < self._top or loop.cost > worst[0].cost:
                keep = heapq.heappush if len(worst) < self._top else heapq.heapreplace
                description = list(_described(audited, item))
                keep(worst, _Entry(loop.cost, next(self._order), description, Allowance(audited, finding, loop)))

    def render(self, summary: Summary, *, offer_page: bool) -> str:
        """Coloured if standard output is a terminal."""
        console = Console(highlight=False)
        with console.capture() as capture:
            for section, worst in sorted(self._worst.items()):
                found = self._found[section]
                shown = f"The {len(worst):,} worst of " if len(worst) < found else ""
                console.print(Text(f"{shown}{counted(found, 'loop')}{section}\n", "bold"), soft_wrap=True)
                for rank, entry in enumerate(sorted(worst, reverse=True), 1):
                    # Wrapping would break policy lines that are meant to be pasted.
                    console.print(*_lines(rank, entry), "", sep="\n", soft_wrap=True)
            console.print(Text(_scanned(summary), "bold"), soft_wrap=True)
            if warning := summary.about_missing_results():
                console.print(Text(warning, "yellow"), soft_wrap=True)
            if summary.looped or any(totals.only_advised for totals in summary.totals):
                console.print(_totals(summary))
            if summary.looped and offer_page:
                console.print(Text("\nFor a timeline of each run, add --html report.html", "dim"), soft_wrap=True)
        return "".join(line.rstrip(" ") + "\n" for line in capture.get().splitlines())


def _section(item: Listed) -> str:
    """The end of the heading that a loop comes under."""
    if len(item.overlaps) == 1:
        return ""
    return " that both refuse" if all(item.overlaps) else f" that only {one_line(item.finding.auditor.name)} refuses"


def _lines(rank: int, entry: _Entry) -> Iterator[Text]:
    title, *fields = entry.description
    yield Text.assemble(f"{rank:>2}. ", title)
    yield from fields
    yield Text("    If this is no loop, allow it in headway.toml:", "dim")
    for line in entry.allowance.lines().split("\n"):
        yield _field("", Text(line, "dim"))


def _described(audited: AuditedRun, item: Listed) -> Iterator[Text]:
    loop = item.loop
    tokens = "" if loop.tokens is None else f" and {counted(loop.tokens, 'token')}"
    cost = f"{counted(len(loop.wasted), 'call')}{tokens} wasted"
    yield Text.assemble((cost, "bold red"), "  ", (loop.verdict.rule or "", "yellow"))
    others = f"  (and {counted(loop.distinct - 1, 'other call')})" if loop.distinct > 1 else ""
    yield _field("Call", Text.assemble((headline(loop.call.called, 100), "cyan"), others))
    yield _field("Why", Text(one_line(loop.verdict.reason or "")))
    parent = "" if audited.run.parent is None else f", a sub-agent of {one_line(audited.run.parent, 200)}"
    yield _field("Run", Text(f"{one_line(audited.run.id, 200)}{parent}, calls {loop.first:,} to {loop.last:,}"))
    yield _field("File", Text(one_line(audited.run.source)))
    for each, theirs in zip(audited.findings, item.overlaps, strict=True):
        if theirs:
            name = f"{one_line(each.auditor.name)}: " if len(audited.findings) > 1 else ""
            yield _field("Guard", Text(name + each.response_to(theirs[0])))


def _field(label: str, value: Text) -> Text:
    return Text.assemble((f"    {label:<7}", "dim"), value)


def _scanned(summary: Summary) -> str:
    clean = "" if summary.looped or not summary.runs or summary.runs_without_results else " No loops."
    unread = f" Some input could not be read: {counted(summary.problems, 'problem')}." if summary.problems else ""
    return f"Read {summary.what_was_read()}.{clean}{unread}"


def _totals(summary: Summary) -> Table:
    table = Table("", box=None)
    for totals in summary.totals:
        table.add_column(Text(one_line(totals.name)), justify="right", overflow="fold")
    for label, cells in summary.rows():
        table.add_row(label, *cells)
    return table
