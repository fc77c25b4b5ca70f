"""The `[[match]]` tables that would let a loop run, and as little else as can be. A replay bears out each offer."""

from bisect import bisect_right
from collections import Counter
from itertools import count
from typing import Final

import msgspec
from msgspec.structs import replace

from headway._control.matches import Table, as_toml, fitting, shared_ends, unlimited
from headway._core.call import command_in
from headway._core.policy import Match, Settings
from headway._core.referee import Referee
from headway._core.turn import WINDOW
from headway._scan.display import as_text, one_line
from headway._scan.findings import AuditedRun, Finding
from headway._scan.loops import Loop, keys_of
from headway._scan.replay import replay
from headway._wire.events import Called
from headway._wire.fields import decoded

_MOST_TABLES: Final = 6
_LIKENESS: Final = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0)  # How much of their text calls must share to get one table.
_CAREFUL_ROUNDS: Final = 4
_CALLS_AFTER: Final = 4


class Allowance:
    """For one loop. It keeps the loop's part of the run, and replays that only when asked for the lines."""

    def __init__(self, audited: AuditedRun, finding: Finding, loop: Loop) -> None:
        self._auditor = finding.auditor
        self._settings = finding.auditor.referee.settings
        # As far back as the guard remembers. From the turn's start, many loops in one turn would be quadratic.
        start = max(loop.call.turn, audited.calls[max(0, loop.first - 1 - WINDOW)].index)
        # Once the loop runs, a refusal may fall on a call just after it, which ran only as a probe.
        following = finding.loops[bisect_right(finding.loops, loop.last, key=lambda each: each.first) :][:1]
        end = min([loop.last + _CALLS_AFTER, *(each.first - 1 for each in following)])
        self._calls = audited.calls[loop.first - 1 : end]
        self._events = audited.run.between(start, self._calls[-1].index)
        self._loop = loop

    def where(self) -> str:
        file = one_line(self._auditor.name) if self._auditor.from_file else "the project's headway.toml"
        # The first table that fits wins.
        place = f"above the first [[match]] in {file}" if self._settings.match else f"at the end of {file}"
        return place if self._auditor.from_file else f"{place}, then run `headway trust`"

    def lines(self) -> str:
        """Tables with no limit and no name, so that any number of offers can be pasted into one file, in any order."""
        lines, preset = as_toml(self._tables()), self._settings.preset
        is_plain = self._auditor.from_file or preset == Settings().preset
        return lines if is_plain else f'# For a file that begins with: preset = "{preset}"\n{lines}'

    def _tables(self) -> list[Table]:
        """This can take rounds: a call that now runs brings a result that was dropped, and another may be refused."""
        allowed = self._repeated()
        for attempt in count():
            if attempt < _CAREFUL_ROUNDS:
                tables = [self._table(calls) for calls in _grouped(allowed)]
            else:  # Each such round adds a tool, so they end.
                tables = [
                    self._table([each], whole_tool=True) for each in {each.tool: each for each in allowed}.values()
                ]
            refused = self._refused_under(tables)
            if not refused or attempt > _CAREFUL_ROUNDS + len(self._calls):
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

    def _table(self, calls: list[Called], *, whole_tool: bool = False) -> Table:
        table = fitting([(called.tool, {} if whole_tool else called.args) for called in calls], short=True)
        return unlimited(table, self._settings, calls[0].tool, calls[0].args)

    def _refused_under(self, tables: list[Table]) -> list[Called]:
        match = (*msgspec.convert(tables, list[Match]), *self._settings.match)
        # Without stops, each refusal is about the call itself.
        verdicts = replay(Referee(replace(self._settings, match=match, mode="refuse-only")), self._events)
        refused = {event for event, verdict in verdicts.items() if verdict.action != "allow"}
        return [call.called for call in self._calls if id(call.called) in refused]


def _grouped(calls: list[Called]) -> list[list[Called]]:
    """A group for each different call. If those are too many, calls that are alike share one."""
    different = {(called.tool, _subject(called)): called for called in calls}
    for likeness in _LIKENESS:
        firsts: list[tuple[str, str]] = []
        first_of = {}
        for tool, subject in different:
            alike = (first for first in firsts if first[0] == tool and _likeness(first[1], subject) >= likeness)
            first_of[tool, subject] = first = next(alike, (tool, subject))
            if first not in firsts:
                firsts.append(first)
            if len(firsts) > _MOST_TABLES and likeness:
                break
        else:
            break
    groups: dict[tuple[str, str], list[Called]] = {}
    for key, called in different.items():
        groups.setdefault(first_of[key], []).append(called)
    return list(groups.values())


def _subject(called: Called) -> str:
    args = decoded(called.args)
    return (isinstance(args, dict) and command_in(args)) or as_text(args)


def _likeness(one: str, other: str) -> float:
    return 1.0 if one == other else min(0.99, sum(map(len, shared_ends([one, other]))) / max(len(one), len(other)))
