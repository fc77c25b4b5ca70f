"""The report for a terminal: the worst loops, then the totals.

Everything goes to rich as `Text`, in which nothing is markup.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Final, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from headway._core.verdict import Verdict
from headway._scan.allowance import Allowance, LoopIndex
from headway._scan.display import counted, headline, one_line
from headway._scan.findings import AnyLoop, AuditedRun, Listed
from headway._scan.loops import Loop
from headway._scan.summary import Summary
from headway._scan.text_loops import TextLoop
from headway._transcripts.interface import Run

_MOST_OFFERED_LINES: Final = 60
_ACTS, _LOOPS, _TEXTS = range(3)
_KINDS: Final = (("act", " made again"), ("loop", ""), ("loop", " in text"))
"""In the order of the report. A duplicate act is damage and not only waste, so it comes first."""


class _Section(NamedTuple):
    kind: int
    """Its place in `_KINDS`."""
    refusers: str
    """The end of its heading."""


class _Offer(NamedTuple):
    allowance: Allowance
    loop: int
    """Its number in the index."""


class _Entry(NamedTuple):
    cost: tuple[int, int]
    order: int
    description: list[Text]
    offer: _Offer | None


class TerminalReport:
    """Holds on to the worst loops, and of the others only the wasted calls."""

    def __init__(self, top: int) -> None:
        self._top = top
        self._worst: dict[_Section, list[_Entry]] = {}
        self._index = LoopIndex()
        self._found: Counter[_Section] = Counter()
        self._order = count(0, -1)  # Of equal loops, the one read first wins.

    def add(self, audited: AuditedRun) -> None:
        for item in audited.listed_loops():
            number = self._index.add(audited.run.id, item.loop)
            section = _Section(_ACTS if item.loop.is_act else _LOOPS, _refusers(item))
            if self._is_among_the_worst(section, item.loop.cost):
                offer = _Offer(Allowance(audited, item.finding, item.loop), number)
                self._keep(section, item.loop.cost, _loop(audited, item), offer)
        for text in audited.listed_text_loops():
            if self._is_among_the_worst(section := _Section(_TEXTS, _refusers(text)), text.loop.cost):
                self._keep(section, text.loop.cost, _text_loop(audited, text.loop), None)

    def _is_among_the_worst(self, section: _Section, cost: tuple[int, int]) -> bool:
        self._found[section] += 1
        worst = self._worst.setdefault(section, [])
        return len(worst) < self._top or cost > worst[0].cost

    def _keep(self, section: _Section, cost: tuple[int, int], lines: Iterator[Text], offer: _Offer | None) -> None:
        worst = self._worst[section]
        keep = heapq.heappush if len(worst) < self._top else heapq.heapreplace
        keep(worst, _Entry(cost, next(self._order), list(lines), offer))

    def render(self, summary: Summary, *, offer_page: bool) -> str:
        """Coloured if standard output is a terminal."""
        console = Console(highlight=False)
        with console.capture() as capture:
            for section, worst in sorted(self._worst.items()):
                found, (noun, kind) = self._found[section], _KINDS[section.kind]
                shown = f"The {len(worst):,} worst of " if len(worst) < found else ""
                heading = f"{shown}{counted(found, noun)}{kind}{section.refusers}"
                console.print(Text(heading + "\n", "bold"), soft_wrap=True)
                for rank, entry in enumerate(sorted(worst, reverse=True), 1):
                    # Wrapping would break policy lines that are meant to be pasted.
                    console.print(*_lines(rank, entry, self._index), "", sep="\n", soft_wrap=True)
            console.print(Text(_scanned(summary), "bold"), soft_wrap=True)
            if warning := summary.about_missing_results():
                console.print(Text(warning, "yellow"), soft_wrap=True)
            if any(map(summary.has, summary.totals)):
                console.print(_totals(summary))
            if summary.looped and offer_page:
                console.print(Text("\nFor a timeline of each run, add --html report.html", "dim"), soft_wrap=True)
        return "".join(line.rstrip(" ") + "\n" for line in capture.get().splitlines())


def _refusers(item: Listed[AnyLoop]) -> str:
    if len(item.overlaps) == 1:
        return ""
    return " that both refuse" if all(item.overlaps) else f" that only {one_line(item.finding.auditor.name)} refuses"


def _lines(rank: int, entry: _Entry, index: LoopIndex) -> Iterator[Text]:
    title, *fields = entry.description
    yield Text.assemble(f"{rank:>2}. ", title)
    yield from fields
    if entry.offer is None:
        return
    allowance, loop = entry.offer
    tables = allowance.tables(short=True)
    if len(lines := allowance.lines(tables).split("\n")) > _MOST_OFFERED_LINES:
        yield Text(f"    If {allowance.doubt()}, --html gives the {len(lines):,} lines that allow it.", "dim")
        return
    if side_effects := index.side_effects(tables, loop):
        yield _field("Mind", Text(side_effects, "yellow"))
    yield Text(f"    If {allowance.doubt()}, add this {allowance.where()}:", "dim")
    yield from (_field("", Text(line, "dim")) for line in lines)


def _loop(audited: AuditedRun, item: Listed[Loop]) -> Iterator[Text]:
    loop = item.loop
    yield _title(loop.what_it_cost(), loop.verdict)
    others = f"  (and {counted(loop.different_calls - 1, 'other call')})" if loop.different_calls > 1 else ""
    yield _field("Call", Text.assemble((headline(loop.call.called, 100), "cyan"), others))
    yield from _why_and_where(audited.run, loop.verdict, f"calls {loop.first:,} to {loop.last:,}")
    for each, theirs in zip(audited.findings, item.overlaps, strict=True):
        name = f"{one_line(each.auditor.name)}: " if len(audited.findings) > 1 else ""
        yield from (_field("Guard", Text(name + said)) for said in each.what_the_guard_does_in(theirs, loop))


def _text_loop(audited: AuditedRun, loop: TextLoop) -> Iterator[Text]:
    yield _title(loop.what_it_cost(), loop.verdict)
    repeat = loop.repeat()
    yield _field("Text", Text.assemble((one_line(repeat.visible().strip(), 100), "cyan"), f"  ({repeat.how_often()})"))
    yield from _why_and_where(audited.run, loop.verdict, loop.place())
    yield _field("Guard", Text(loop.what_the_guard_does(repeat)))
    yield Text(f"    {loop.way_out()}", "dim")


def _title(cost: str, verdict: Verdict) -> Text:
    return Text.assemble((cost, "bold red"), "  ", (verdict.rule or "", "yellow"))


def _why_and_where(run: Run, verdict: Verdict, place: str) -> Iterator[Text]:
    yield _field("Why", Text(one_line(verdict.reason or "")))
    parent = "" if run.parent is None else f", a sub-agent of {one_line(run.parent, 200)}"
    yield _field("Run", Text(f"{one_line(run.id, 200)}{parent}, {place}"))
    yield _field("File", Text(one_line(run.source)))


def _field(label: str, value: Text) -> Text:
    return Text.assemble((f"    {label:<7}", "dim"), value)


def _scanned(summary: Summary) -> str:
    clean = "" if summary.looped or not summary.runs or summary.runs_without_results else " No loops."
    unread = f" Some input could not be read: {counted(summary.problems, 'problem')}." if summary.problems else ""
    return f"Read {summary.what_was_read()}.{clean}{unread}"


def _totals(summary: Summary) -> Table:
    table = Table("", box=None)
    for name in summary.policies:
        table.add_column(Text(one_line(name)), justify="right", overflow="fold")
    for label, cells in summary.rows():
        table.add_row(label, *cells)
    return table
