"""`headway stats`."""

import sys
from collections.abc import Iterator
from datetime import date, timedelta
from math import ceil
from typing import TYPE_CHECKING, Annotated, Final

import msgspec
import typer

from headway._cli.options import Project, Selection, Since, Store, if_in_use, store_url
from headway._cli.output import clear_errors, say
from headway._control.incidents import incidents_in
from headway._control.stats import Aftermath, Figures, Stats, stats_of
from headway._core.tally import Loop
from headway._scan.display import counted, one_line
from headway._scan.streams import Stream
from headway._stores import read_counts, read_uncounted
from headway._stores.counts import Calls

if TYPE_CHECKING:
    from rich.table import Table


_MOST_ROWS: Final = 8
_MOST_DAYS: Final = 14
_BAR: Final = 24


def stats(
    store: Store = None,
    since: Since = None,
    project: Project = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every row.")] = False,
) -> None:
    """Count the calls and the loops, and show how the loops ended."""

    with clear_errors():
        chosen = Selection.of(since, project)
        calls, loops, earlier = Calls(), list[Loop](), []
        with if_in_use(store):
            calls, loops = read_counts(store_url(store), chosen.since)
            earlier = incidents_in(read_uncounted(store_url(store)))
    found = stats_of(
        Calls({where: number for where, number in calls.items() if chosen.has(chosen.since, where[1] or None)}),
        (loop for loop in loops if chosen.has(loop.began, loop.project)),
    )
    found.loops_not_counted = sum(
        each.ending != "advised" and chosen.has(each.entries[0].time, each.last.project) for each in earlier
    )
    if json:
        Stream(sys.stdout).write(msgspec.json.encode(found).decode() + "\n")
        return
    if found.by_day:
        Stream(sys.stdout).write(_report(found))
    else:
        say(f"No calls have been counted{' for that choice' if since or project else ' in this store yet'}.", err=True)
    if found.loops_not_counted:
        say(f"Not counted: {counted(found.loops_not_counted, 'loop')} from an older Headway. See `headway log`.")


def _report(found: Stats) -> str:
    from rich.console import Console

    console = Console(highlight=False, markup=False, emoji=False)
    console.width = max(console.width, 80) if console.is_terminal else 1000  # A pipe gets each name whole.
    with console.capture() as capture:
        console.print(*_summary(found), sep="\n")
        for heading, groups in (("rule", found.by_rule), ("tool", found.by_tool), ("project", found.by_project)):
            rows = {name: each for name, each in groups.items() if each.loops or each.calls}
            if any(rows):  # A row with no name would only repeat the totals.
                console.print()
                console.print(_table(heading, rows, found))
        console.print()
        console.print(_chart(found, "#" if console.options.ascii_only else "█"))
        if found.loops_not_counted:
            console.print()
    return "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())


def _summary(found: Stats) -> Iterator[str]:
    observed = found.observed
    yield f"{counted(found.calls or 0, 'call')} since {min(found.by_day)}, and {counted(found.loops, 'loop')}."
    if enforced := found.loops - observed.loops:
        yield f"\nThe guard refused {counted(found.refused, 'call')} in {counted(enforced, 'loop')}:"
        by_asking = f", {found.recovered_by_asking_again:,} by asking again" if found.recovered_by_asking_again else ""
        yield f"{found.recovered:7,} recovered and went on to other work{by_asking}"
        yield f"{found.stopped:7,} ended the turn"
        yield f"{enforced - found.recovered - found.stopped:7,} did neither, as when the agent answered at once"
    if found.duplicate_acts_prevented:
        yield f"It prevented {counted(found.duplicate_acts_prevented, 'duplicate act')}."
    if found.only_advised:
        yield f"{counted(found.only_advised, 'other repeat')} went no further than advice."
    if found.overruled:
        yield f"A person overruled {counted(found.overruled, 'loop')}: look there first for false alarms."
    if observed.loops:
        acts = f" ({counted(observed.duplicate_acts, 'duplicate act')})" if observed.duplicate_acts else ""
        yield f"\n{counted(observed.loops, 'loop')} came in observe mode, where nothing was done."
        stops = f"stopped {counted(observed.stopped, 'turn')}{':' if observed.stopped else '.'}"
        yield f"Enforcing would have refused {counted(observed.refused, 'call')}{acts}, and {stops}"
    if observed.stopped:
        yield f"{observed.got_out.turns:7,} got out unaided{_spent(observed.got_out)}"
        yield f"{observed.did_not.turns:7,} did not{_spent(observed.did_not)}"


def _spent(after: Aftermath) -> str:
    at_least = "at least " if after.turns_with_tokens < after.turns else ""
    tokens = f" and {at_least}{counted(after.tokens, 'token')}" if after.tokens else ""
    return f", with {counted(after.calls, 'call')}{tokens} after that point" if after.turns else ""


def _table(heading: str, rows: dict[str, Figures], total: Figures) -> "Table":
    def cells(figures: Figures) -> dict[str, int]:
        shown = {"loops": figures.loops} if figures.calls is None else {"calls": figures.calls, "loops": figures.loops}
        if total.loops > total.observed.loops:
            shown |= {"recovered": figures.recovered, "stopped": figures.stopped}
        if total.overruled:
            shown["overruled"] = figures.overruled
        if total.observed.loops:
            shown |= {"would stop": figures.observed.stopped, "got out": figures.observed.got_out.turns}
        return shown

    table = _blank_table(heading, *cells(next(iter(rows.values()))))
    for name, figures in list(rows.items())[:_MOST_ROWS]:
        shown = one_line(name) or ("(text)" if heading == "tool" else "(none)")
        table.add_row(shown, *(f"{number:,}" for number in cells(figures).values()))
    if len(rows) > _MOST_ROWS:
        table.add_row(f"and {len(rows) - _MOST_ROWS:,} more")
    return table


def _chart(found: Stats, block: str) -> "Table":
    """The loops of the latest days, with the idle days between them."""
    dates = [date.fromisoformat(day) for day in found.by_day]
    dates = [each for each in dates if each <= date.today()] or dates  # A clock that ran fast must not hide the rest.
    first, last = min(dates), max(dates)
    days = [str(last - timedelta(back)) for back in reversed(range(min((last - first).days + 1, _MOST_DAYS)))]
    rows = [(day, each.calls, each.loops) if (each := found.by_day.get(day)) else (day, 0, 0) for day in days]
    most = max(_BAR, *(loops for _, _, loops in rows))
    table = _blank_table("day", "calls", "loops")
    table.add_column()
    for day, calls, loops in rows:
        table.add_row(day, f"{calls:,}", f"{loops:,}", block * ceil(loops * _BAR / most))
    return table


def _blank_table(heading: str, *figures: str) -> "Table":
    from rich.table import Column, Table

    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    return Table(Column(heading, overflow="fold"), *columns, box=None, pad_edge=False)
