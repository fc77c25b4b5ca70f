"""The policy lines that would let a loop run. Nothing is offered that a replay has not borne out."""

import glob
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Final

from msgspec.structs import asdict, replace

from headway.audit.findings import AuditedRun, Auditor
from headway.audit.loops import Loop
from headway.audit.replay import replay
from headway.core.profile import Profiles
from headway.core.referee import Referee
from headway.core.settings import Settings, ToolSettings
from headway.transcripts.events import TurnStarted

_ROUNDS: Final = 4
_Limits = dict[str, int | None]
"""By tool, the count at which to refuse. None is no limit."""


class Allowances:
    """For one run under one policy. Loops that need the same limits share a replay."""

    def __init__(self, auditor: Auditor, audited: AuditedRun) -> None:
        self._auditor = auditor
        self._settings = auditor.referee.settings
        self._audited = audited
        self._refusals: dict[object, dict[int, int]] = {}

    def lines_for(self, loop: Loop) -> str:
        """Raise each refused tool's limit to just above its highest count, until the whole loop runs.

        That can take rounds: one rule hides another, and a call that now runs brings a result that was dropped.
        """
        limits: _Limits = {}
        rounds = 0
        while refused := self._refused_in(loop, limits):
            rounds += 1
            for tool, count in refused.items():
                limits[tool] = self._no_stricter(tool, count + 1) if rounds <= _ROUNDS else None
        return self._toml(limits)

    def _refused_in(self, loop: Loop, limits: _Limits) -> dict[str, int]:
        """The tools that these limits still refuse within the loop, each with its highest count."""
        events, turn = self._audited.run.events, loop.call.turn
        key = (turn, frozenset(limits.items()))
        if key not in self._refusals:
            rest = takewhile(lambda event: not isinstance(event, TurnStarted), events[turn + 1 :])
            # Without stops, every count is that of a rule about the call itself.
            referee = Referee(replace(self._with(limits), mode="refuse-only"))
            _, objections = replay(referee, [events[turn], *rest])
            self._refusals[key] = {id(event): verdict.count for event, verdict in objections}
        highest: dict[str, int] = {}
        for call in self._audited.calls[loop.first - 1 : loop.last]:
            if count := self._refusals[key].get(id(call.called)):
                tool = self._auditor.referee.profiles[call.called.tool].name
                highest[tool] = max(count, highest.get(tool, 0))
        return highest

    def _no_stricter(self, tool: str, limit: int) -> int:
        """A tool's `refuse_at` replaces the thresholds of several rules, and one of them may be higher now."""
        before = self._auditor.referee.profiles[tool].rules
        after = Profiles(self._with({tool: limit}))[tool].rules
        pairs = ((old.refuse_at or 0, new.refuse_at or 0) for old, new in zip(before, after, strict=True))
        return max([limit, *(old for old, new in pairs if new < old)])

    def _with(self, limits: _Limits) -> Settings:
        return replace(self._settings, tools=self._settings.tools | self._tables(limits))

    def _tables(self, limits: _Limits) -> dict[str, ToolSettings]:
        return dict(_table(self._settings.tools, tool, limit) for tool, limit in limits.items())

    def _toml(self, limits: _Limits) -> str:
        lines = []
        if not self._auditor.from_file and self._settings.preset != Settings().preset:
            lines.append(f"preset = {_value(self._settings.preset)}")
        unset = asdict(ToolSettings())
        for name, table in self._tables(limits).items():
            note = "  # in place of your table of this name" if name in self._settings.tools else ""
            lines.append(f"[tools.{_value(name)}]{note}")
            lines += [f"{key} = {_value(value)}" for key, value in asdict(table).items() if value != unset[key]]
        return "\n".join(lines)


def _table(tables: dict[str, ToolSettings], tool: str, limit: int | None) -> tuple[str, ToolSettings]:
    """A table for this tool alone. Only one table applies to a tool, so it repeats the one that did."""
    applied = tool if tool in tables else next((name for name in tables if fnmatchcase(tool, name)), None)
    own = ToolSettings() if applied is None else tables[applied]
    # Names are globs, but only the exact name outranks a glob that is there already.
    name = glob.escape(tool) if applied in (None, glob.escape(tool)) else tool
    if limit is None:
        return name, replace(own, unlimited=True, advise_at=None, refuse_at=None, stop_at=None)
    return name, replace(own, refuse_at=limit, stop_at=own.stop_at if (own.stop_at or 0) > limit else None)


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
