"""The `[[match]]` tables that would let a loop run, a table for each call, and what else they would let run."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import replace

from headway._control.matches import Table, as_toml, fitting, unlimited
from headway._core.acts import DUPLICATE_ACT
from headway._core.policy import Match, Settings
from headway._core.profile import Profiles
from headway._core.referee import Referee
from headway._core.turn import WINDOW
from headway._scan.display import as_text, counted, one_line
from headway._scan.findings import AuditedRun, Finding
from headway._scan.loops import Loop, keys_of
from headway._scan.replay import replay
from headway._wire.events import Called
from headway._wire.fields import decoded

_MOST_ROUNDS: Final = 8
_RUNS_NAMED: Final = 3


class Allowance:
    """For one loop. It keeps the loop's part of the run, and replays that only when asked for the tables."""

    def __init__(self, audited: AuditedRun, finding: Finding, loop: Loop) -> None:
        self._auditor = finding.auditor
        self._settings = finding.auditor.referee.settings
        # As far back as the guard remembers. From the turn's start, many loops in one turn would be quadratic.
        start = max(loop.call.turn, audited.calls[max(0, loop.first - 1 - WINDOW)].index)
        # Once the loop runs, a refusal may fall on a later call, which ran only as a probe or after one.
        following = finding.loops[bisect_right(finding.loops, loop.last, key=lambda each: each.first) :][:1]
        end = min([loop.last + WINDOW, *(each.first - 1 for each in following)])
        self._calls = loop.wasted if loop.is_act else audited.calls[loop.first - 1 : end]
        self._events = audited.run.between(start, self._calls[-1].index)
        self._loop = loop

    def doubt(self) -> str:
        return "it is meant to be made again and again" if self._loop.is_act else "this is no loop"

    def where(self) -> str:
        file = one_line(self._auditor.name) if self._auditor.from_file else "the project's headway.toml"
        # The first table that fits wins.
        place = f"above the first [[match]] in {file}" if self._settings.match else f"at the end of {file}"
        return place if self._auditor.from_file else f"{place}, then run `headway trust`"

    def lines(self, tables: list[Table]) -> str:
        """Tables have no limit and no name, so that any number of offers can be pasted into one file, in any order."""
        lines, preset = as_toml(tables), self._settings.preset
        is_plain = self._auditor.from_file or preset == Settings().preset
        return lines if is_plain else f'# For a file that begins with: preset = "{preset}"\n{lines}'

    def tables(self, *, short: bool = False) -> list[Table]:
        """This can take rounds: a call that now runs brings a result that was dropped, and another may be refused."""
        allowed = self._repeated()
        for _ in range(_MOST_ROUNDS):
            tables = self._tables_for(allowed, short)
            if not (refused := self._refused_under(tables)):
                break
            allowed += refused
        return tables

    def _repeated(self) -> list[Called]:
        """The wasted calls. Of a cycle, also those that the recording ended too soon to waste."""
        wasted = [call.called for call in self._loop.wasted]
        if self._loop.verdict.rule != "ping_pong":
            return wasted
        calls = [call for call in self._calls if call.number <= self._loop.last]
        keys = keys_of(self._auditor.referee.profiles, calls)
        times = Counter(keys)
        return [call.called for call, key in zip(calls, keys, strict=True) if times[key] > 1] + wasted

    def _tables_for(self, calls: Iterable[Called], short: bool) -> list[Table]:
        """Calls that the guard takes for one share a table, which leaves out what differs between them."""
        alike: dict[int, dict[str, Called]] = defaultdict(dict)
        for called in calls:
            key = self._auditor.referee.profiles.prepare(called.tool, called.args).call.key
            alike[key][as_text(called.args)] = called
        tables = (self._table([*forms.values()], short) for forms in alike.values())
        return list({repr(table): table for table in tables}.values())

    def _table(self, calls: list[Called], short: bool) -> Table:
        table = fitting([(called.tool, called.args) for called in calls], short=short)
        return unlimited(table, self._settings, calls[0].tool, calls[0].args)

    def _refused_under(self, tables: list[Table]) -> list[Called]:
        match = (*msgspec.convert(tables, list[Match]), *self._settings.match)
        # Without stops, each refusal is about the call itself.
        verdicts = replay(Referee(replace(self._settings, match=match, mode="refuse-only")), self._events)
        rules = {event: verdict.rule for event, verdict in verdicts.items() if verdict.action != "allow"}
        # Allowing a loop must not allow a duplicate act that happens to lie in it.
        refused = {event for event, rule in rules.items() if (rule == DUPLICATE_ACT) == self._loop.is_act}
        return [call.called for call in self._calls if id(call.called) in refused]


class _Wasted(NamedTuple):
    called: Called
    loops: set[int]


class LoopIndex:
    """The wasted calls of every loop of a scan, to tell which other loops an offer reaches."""

    def __init__(self) -> None:
        self._runs: list[str] = []
        """The run of each loop."""
        self._calls: dict[str, _Wasted] = {}
        """By the text of the tool and its arguments."""

    def add(self, run: str, loop: Loop) -> int:
        """Gives the loop a number."""
        for call in loop.wasted:
            text = f"{call.called.tool} {as_text(decoded(call.called.args))}"
            self._calls.setdefault(text, _Wasted(call.called, set())).loops.add(len(self._runs))
        self._runs.append(run)
        return len(self._runs) - 1

    def side_effects(self, tables: list[Table], loop: int) -> str:
        """What pasting the tables does beside allowing that loop. Empty if nothing that the scan can see."""
        whole = [one_line(table["tool"], 60) for table in tables if table.keys().isdisjoint(("command", "args"))]
        said = [f"leaves every call to {', '.join(whole)} unguarded"] if whole else []
        if others := sorted({each for table in tables for each in self._loops_reached(table)} - {loop}):
            runs = list(dict.fromkeys(one_line(self._runs[each], 100) for each in others))
            more = f" and {counted(len(runs) - _RUNS_NAMED, 'more run')}" if len(runs) > _RUNS_NAMED else ""
            named = ", ".join(runs[:_RUNS_NAMED]) + more
            said.append(f"also frees calls of {counted(len(others), 'other finding')}, in {named}")
        return f"Allowing it {', and '.join(said)}." if said else ""

    def _loops_reached(self, table: Table) -> Iterable[int]:
        profiles = Profiles(Settings(match=(msgspec.convert(table, Match),)))
        # A call that fits has each plain word of the patterns, and looking for those is far quicker than matching.
        patterns = [table["tool"], table.get("command", ""), *table.get("args", {}).values()]
        word = max(re.findall(r"\w*", " ".join(patterns), re.ASCII), key=len)
        for text, (called, loops) in self._calls.items():
            if word in text and profiles.prepare(called.tool, called.args).profile.match is not None:
                yield from loops
