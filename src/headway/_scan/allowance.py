"""The policy lines that would let a loop run. Nothing is offered that a replay has not borne out."""

import glob
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Final

from msgspec.structs import asdict, replace

from headway._core.policy import Settings, ToolSettings
from headway._core.profile import Profiles
from headway._core.referee import Referee
from headway._core.turn import WINDOW
from headway._core.verdict import Verdict
from headway._scan.findings import AuditedRun, Finding
from headway._scan.loops import Loop
from headway._scan.replay import replay
from headway._wire.events import Called

_ROUNDS: Final = 4
_Limits = dict[str, int | None]
"""By tool, the count at which to refuse. None is no limit."""


class Allowance:
    """For one loop. It keeps the loop's part of the run, and replays that only when asked for the lines."""

    def __init__(self, audited: AuditedRun, finding: Finding, loop: Loop) -> None:
        self._from_file = finding.auditor.from_file
        self._settings = finding.auditor.referee.settings
        self._profiles = finding.auditor.referee.profiles
        # As far back as the guard remembers. From the turn's start, many loops in one turn would be quadratic.
        start = max(loop.call.turn, audited.calls[max(0, loop.first - 1 - WINDOW)].index)
        self._events = audited.run.events[start : loop.wasted[-1].index + 1]
        self._own = {id(call.called) for call in audited.calls[loop.first - 1 : loop.last]}
        verdicts = ((call.called, finding.marks[call.number].verdict) for call in loop.wasted)
        # That rule counts refusals, so it has nothing to say once the others are satisfied.
        self._refused = [(called, each) for called, each in verdicts if each and each.rule != "ignored_refusals"]

    def lines(self) -> str:
        """Raise each refused tool's limit to a little above its highest count, until the whole loop runs.

        That can take rounds: one rule hides another, and a call that now runs brings a result that was dropped.
        """
        limits: _Limits = {}
        refused = self._refused or self._refused_under(limits)
        for attempt in range(2 * _ROUNDS):
            for tool, count in self._highest(refused).items():
                limits[tool] = self._no_stricter(tool, _with_room(count)) if attempt < _ROUNDS else None
            if not (refused := self._refused_under(limits)):
                return self._toml(limits)
        return 'mode = "observe"'

    def _refused_under(self, limits: _Limits) -> list[tuple[Called, Verdict]]:
        # Without stops, every count is that of a rule about the call itself.
        _, objections = replay(Referee(replace(self._with(limits), mode="refuse-only")), self._events)
        return [(event, each) for event, each in objections if isinstance(event, Called) and id(event) in self._own]

    def _highest(self, refused: Iterable[tuple[Called, Verdict]]) -> dict[str, int]:
        highest: dict[str, int] = {}
        for called, verdict in refused:
            tool = self._profiles[called.tool, None].tool.name
            highest[tool] = max(verdict.count, highest.get(tool, 0))
        return highest

    def _no_stricter(self, tool: str, limit: int) -> int:
        """A tool's `refuse_at` replaces the thresholds of several rules, and one of them may be higher now."""
        before, after = self._profiles[tool, None].rules, Profiles(self._with({tool: limit}))[tool, None].rules
        pairs = ((old.refuse_at or 0, new.refuse_at or 0) for old, new in zip(before, after, strict=True))
        return max([limit, *(old for old, new in pairs if new < old)])

    def _with(self, limits: _Limits) -> Settings:
        return replace(self._settings, tools=self._settings.tools | self._tables(limits))

    def _tables(self, limits: _Limits) -> dict[str, ToolSettings]:
        return dict(self._table(tool, limit) for tool, limit in limits.items())

    def _table(self, tool: str, limit: int | None) -> tuple[str, ToolSettings]:
        """A table for this tool alone. Only one table applies to a tool, so it repeats the one that did."""
        tables = self._settings.tools
        applied = tool if tool in tables else next((name for name in tables if fnmatchcase(tool, name)), None)
        own = ToolSettings() if applied is None else tables[applied]
        # Names are globs, but only the exact name outranks a glob that is there already.
        name = glob.escape(tool) if applied in (None, glob.escape(tool)) else tool
        if limit is None:
            return name, replace(own, unlimited=True, advise_at=None, refuse_at=None, stop_at=None)
        # Advice moves too, or the model would be warned of a refusal that is not coming.
        advise_at = limit - 1 if any(rule.advise_at for rule in self._profiles[tool, None].rules) else None
        stop_at = own.stop_at if (own.stop_at or 0) > limit else None
        return name, replace(own, advise_at=advise_at, refuse_at=limit, stop_at=stop_at)

    def _toml(self, limits: _Limits) -> str:
        lines = []
        if not self._from_file and self._settings.preset != Settings().preset:
            lines.append(f"preset = {_value(self._settings.preset)}")
        unset = asdict(ToolSettings())
        for name, table in self._tables(limits).items():
            note = "  # in place of your table of this name" if name in self._settings.tools else ""
            lines.append(f"[tools.{_value(name)}]{note}")
            lines += [f"{key} = {_value(value)}" for key, value in asdict(table).items() if value != unset[key]]
        return "\n".join(lines)


def _with_room(count: int) -> int:
    """A round limit, under which this count does not even bring advice."""
    return (count + 6) // 5 * 5


def _value(value: object) -> str:
    """As TOML that is also safe to print."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        return f'"{"".join(map(_escaped, value))}"'
    return str(value).lower()


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if character.isprintable():
        return character
    return f"\\u{ord(character):04x}" if character <= "\uffff" else f"\\U{ord(character):08x}"
