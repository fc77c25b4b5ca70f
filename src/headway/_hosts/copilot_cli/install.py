"""Copilot CLI reads every file in its `hooks` folders, so Headway has one of its own."""

import os
from pathlib import Path

from headway._hosts.copilot_cli.hook import settings_folder
from headway._hosts.setup.command_hooks import GONE, CommandHooks


class _CopilotCli(CommandHooks):
    host, program, tested_majors = "copilot-cli", "copilot", (1,)
    tools = frozenset(
        "apply_patch ask_user bash create edit fetch_copilot_cli_documentation glob grep list_agents list_bash "
        "read_agent read_bash session_store_sql skill sql stop_bash task task_complete view web_fetch web_search "
        "write_agent".split()
    )
    reads_comments = True
    start = "sessionStart"
    gone = (("type", "progress"), ("message", GONE))

    def folder(self) -> Path:
        return Path(settings_folder(os.environ))

    def settings_file(self, project: Path | None) -> Path:
        return (project / ".github" if project else self.folder()) / "hooks" / "headway.json"

    def obstacles(self, projects: list[Path]) -> list[str]:
        own = [
            each / ".github/copilot" / name for each in projects for name in ("settings.local.json", "settings.json")
        ]
        return self.disabled_by([*own, self.folder() / "settings.json"])

    def next_steps(self, project: Path | None) -> list[str]:
        return [f"It applies from Copilot CLI's next start{', once you trust the folder' if project else ''}."]


INSTALLER = _CopilotCli()
