"""Claude Code's settings."""

import os
from pathlib import Path

from headway._hosts.claude_code.hook import EVENTS
from headway._hosts.setup.command_hooks import CommandHooks, Settings


class _ClaudeCode(CommandHooks):
    host, program, events = "claude-code", "claude", EVENTS

    def folder(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")

    def settings_file(self, project: Path | None) -> Path:
        # The command has a path of this machine, so it goes in the project's file that is not for sharing.
        return project / ".claude" / "settings.local.json" if project else self.folder() / "settings.json"

    def obstacles(self, settings: Settings, project: Path | None) -> list[str]:
        return ['"disableAllHooks" is set in this file; remove it'] if settings.get("disableAllHooks") else []

    def next_steps(self, project: Path | None) -> list[str]:
        return ["It applies from Claude Code's next start."]


INSTALLER = _ClaudeCode()
