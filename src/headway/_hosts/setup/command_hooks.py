"""The `hooks` table that Claude Code, Codex and Gemini CLI all have in a JSON file."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headway._hosts.hook import DEADLINE_SECONDS
from headway._hosts.setup.interface import Files, Installed, Installer, SetupError, headway_command
from headway._hosts.setup.settings_files import read_settings, settings_text

Settings = dict[str, Any]
Handler = dict[str, Any]


class CommandHooks(Installer):
    host: str
    events: tuple[str, ...]
    timeout = DEADLINE_SECONDS + 2

    def settings_file(self, project: Path | None) -> Path:
        raise NotImplementedError

    def obstacles(self, settings: Settings, project: Path | None) -> list[str]:
        """The host's own settings that keep its hooks from running."""
        return []

    def handler(self) -> Handler:
        # The shell's own status for a missing program, 127, would block the call in Gemini CLI.
        command = shlex.join(headway_command("hook", self.host)) + " || true"
        return {"type": "command", "command": command, "timeout": self.timeout}

    def install(self, project: Path | None) -> Files:
        if os.name != "posix":
            raise SetupError(f"the hook for {self.host} needs a POSIX shell; on Windows, use WSL")
        path = self.settings_file(project)
        settings = read_settings(path)
        table = _table(path, settings)
        for event in dict.fromkeys([*table, *self.events]):
            ours = list(self._ours(table, event))
            if event in self.events:
                if ours:  # In place: Codex knows an approved hook by its position.
                    ours.pop(0).update(self.handler())
                else:
                    table.setdefault(event, []).append({"hooks": [self.handler()]})
            _remove(table, event, ours)
        return {path: settings_text(path, settings | {"hooks": table})}

    def uninstall(self, project: Path | None) -> Files:
        path = self.settings_file(project)
        settings = read_settings(path)
        table = _table(path, settings)
        found = {event: ours for event in table if (ours := list(self._ours(table, event)))}
        if not found:
            return {}
        for event, ours in found.items():
            _remove(table, event, ours)
        if not table:
            del settings["hooks"]
        return {path: settings_text(path, settings) if settings or path.is_symlink() else None}

    def inspect(self, project: Path | None) -> Installed | None:
        path = self.settings_file(project)
        settings = self.read_as_host(path)
        table = _table(path, settings)
        ours = [handler for event in table for handler in self._ours(table, event)]
        if not ours:
            return None
        problems = self.obstacles(settings, project)
        if missing := [event for event in self.events if not any(self._ours(table, event))]:
            problems.append(f"there is no hook for {', '.join(missing)}; install it again")
        try:
            python = shlex.split(ours[0]["command"])[0]
        except ValueError as error:
            raise SetupError(f"{path}: the hook's command is damaged ({error}); install it again") from None
        return Installed(path=path, python=python, problems=tuple(problems))

    def read_as_host(self, path: Path) -> Settings:
        return read_settings(path)

    def is_ours(self, command: object) -> bool:
        return isinstance(command, str) and bool(re.search(rf" -m headway hook {self.host}( \|\| true)?$", command))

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
    """And with them, only the groups and the event that this leaves empty."""
    for handler in handlers:
        siblings = next(each for each in _handler_lists(table[event]) if any(other is handler for other in each))
        siblings[:] = [other for other in siblings if other is not handler]
        if not siblings:
            table[event] = [
                group for group in table[event] if not (isinstance(group, dict) and group.get("hooks") is siblings)
            ]
        if not table[event]:
            del table[event]
