"""Gemini CLI's settings."""

import os
from pathlib import Path

from headway._hosts.gemini_cli.hook import EVENTS
from headway._hosts.setup.command_hooks import CommandHooks, Handler, Settings
from headway._hosts.setup.settings_files import read_settings

_NAME = "headway"


class _GeminiCli(CommandHooks):
    host, program, events = "gemini-cli", "gemini", EVENTS
    timeout = CommandHooks.timeout * 1000

    def folder(self) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini")

    def settings_file(self, project: Path | None) -> Path:
        return (project / ".gemini" if project else self.folder()) / "settings.json"

    def handler(self) -> Handler:
        return {"name": _NAME, **super().handler()}

    def read_as_host(self, path: Path) -> Settings:
        return read_settings(path, comments=True)

    def obstacles(self, settings: Settings, project: Path | None) -> list[str]:
        config = settings.get("hooksConfig")
        if not isinstance(config, dict):
            return []
        if config.get("enabled") is False:
            return ['"hooksConfig.enabled" is false in this file; remove it']
        return [f"it is switched off; type /hooks enable {_NAME}"] if _NAME in (config.get("disabled") or ()) else []

    def next_steps(self, project: Path | None) -> list[str]:
        return [
            "It applies from Gemini CLI's next start, in the folders that you have told it to trust.",
            "Gemini CLI's own loop detection drops any fifth identical call, even a poll that advances. "
            'To leave that to Headway, set "model": {"disableLoopDetection": true}.',
        ]


INSTALLER = _GeminiCli()
