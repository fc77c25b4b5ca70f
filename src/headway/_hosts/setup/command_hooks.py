"""The `hooks` table that every host of command hooks has in a JSON file."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from headway._hosts import module_of
from headway._hosts.setup.interface import OUTDATED, Files, Installed, Installer, SetupError, headway_command
from headway._hosts.setup.settings_files import read_settings, settings_text

Settings = dict[str, Any]
Handler = dict[str, Any]

_CLIENT: Final = Path(__file__).parents[1] / "client.py"
GONE: Final = "Headway is not installed or cannot start, so nothing is guarding this session."


class CommandHooks(Installer):
    timeout = 10
    """Two seconds more than the client's own deadline."""
    reads_comments = False
    start = "SessionStart"
    """It starts the resident process ahead of the first call, and is the one chance to say that Headway is gone."""
    gone: tuple[tuple[str, str], ...] = (("systemMessage", GONE),)
    """The fields of a reply that says so."""

    def settings_file(self, project: Path | None) -> Path:
        raise NotImplementedError

    def handler(self, event: str, project: Path | None) -> Handler:
        # The flag only makes a project's command differ from the user's: see `journal.is_answered`.
        args = [self.host, "--project"] if project else [self.host]
        # The second serves if an upgrade of Python has moved the first.
        own = [[sys.executable, "-EPS", str(_CLIENT), *args], headway_command("hook", *args)]
        tries = [
            f"{shlex.join(each)} 2>/dev/null" for each in ([["headway", "hook", self.host]] if self.shared else own)
        ]
        # The status for a missing script, 2, would block the call. So would 127 in Gemini CLI.
        otherwise = shlex.join(["echo", json.dumps(dict(self.gone))]) if event == self.start else "true"
        return {"type": "command", "command": " || ".join([*tries, otherwise]), "timeout": self.timeout}

    def install(self, project: Path | None) -> Files:
        if os.name != "posix":
            raise SetupError(f"the hook for {self.host} needs a POSIX shell; on Windows, use WSL")
        path, events = self.settings_file(project), self._events()
        settings = self.read(path)
        table = _table(path, settings)
        commands = (handler["command"] for event in table for handler in self._ours(table, event))
        if project and not self.shared and any(command.startswith("headway ") for command in commands):
            raise SetupError(f"{path} has the team's set-up; update it with --shared, or install for the user")
        for event in dict.fromkeys([*table, *events]):
            ours = list(self._ours(table, event))
            if event in events:
                if ours:  # In place: Codex knows an approved hook by its position.
                    ours.pop(0).update(self.handler(event, project))
                else:
                    table.setdefault(event, []).append({"hooks": [self.handler(event, project)]})
            _remove(table, event, ours)
        return {path: settings_text(path, settings | {"hooks": table})}

    def uninstall(self, project: Path | None) -> Files:
        path = self.settings_file(project)
        settings = self.read(path)
        table = _table(path, settings)
        found = {event: ours for event in table if (ours := list(self._ours(table, event)))}
        if not found:
            return {}
        for event, ours in found.items():
            _remove(table, event, ours)
        if not table:
            del settings["hooks"]
        return {path: settings_text(path, settings)}

    def inspect(self, project: Path | None) -> Installed | None:
        path = self.settings_file(project)
        table = _table(path, self.read(path))
        ours = [handler for event in table for handler in self._ours(table, event)]
        if not ours:
            return None
        try:
            python = shlex.split(ours[0]["command"])[0]
        except ValueError as error:
            raise SetupError(f"{path}: the hook's command is damaged ({error}); install it again") from None
        if missing := [event for event in self._events() if not any(self._ours(table, event))]:
            problem = f"there is no hook for {', '.join(missing)}; install it again"
            return Installed(path=path, python=python, problems=(problem,))
        has_moved = python == sys.executable and shlex.quote(str(_CLIENT)) not in ours[0]["command"]
        return Installed(path=path, python=python, warnings=(OUTDATED,) if has_moved else ())

    def read(self, path: Path) -> Settings:
        return read_settings(path, comments=self.reads_comments)

    def disabled_by(self, paths: list[Path]) -> list[str]:
        """The first of these files that has the key decides."""
        for path in paths:
            if (disabled := self.read(path).get("disableAllHooks")) is not None:
                return [f'"disableAllHooks" is set in {path}; remove it'] if disabled else []
        return []

    def is_ours(self, command: object) -> bool:
        """As this or any earlier version wrote it."""
        ending = r"( --project)?( 2>/dev/null)?( \|\| (true|echo '[^']*'))?$"
        return isinstance(command, str) and bool(re.search(rf"(^| -m )headway hook {self.host}{ending}", command))

    def _events(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*module_of(self.host, "hook").EVENTS, self.start]))

    def _ours(self, table: Settings, event: str) -> Iterator[Handler]:
        for handlers in _handler_lists(table.get(event)):
            yield from (each for each in handlers if isinstance(each, dict) and self.is_ours(each.get("command")))


def _table(path: Path, settings: Settings) -> Settings:
    table = settings.get("hooks", {})
    if not isinstance(table, dict):
        raise SetupError(f'{path}: "hooks" should be an object')
    for event, groups in table.items():
        if event[:1].isupper() and not isinstance(groups, list):
            raise SetupError(f'{path}: "hooks.{event}" should be a list')
    return table


def _handler_lists(groups: object) -> Iterator[list[Any]]:
    for group in groups if isinstance(groups, list) else ():
        if isinstance(group, dict) and isinstance(group.get("hooks"), list):
            yield group["hooks"]


def _remove(table: Settings, event: str, handlers: list[Handler]) -> None:
    """A group or an event that this leaves empty goes too."""
    for handler in handlers:
        siblings = next(each for each in _handler_lists(table[event]) if any(other is handler for other in each))
        siblings[:] = [other for other in siblings if other is not handler]
        if not siblings:
            table[event] = [
                group for group in table[event] if not (isinstance(group, dict) and group.get("hooks") is siblings)
            ]
        if not table[event]:
            del table[event]
