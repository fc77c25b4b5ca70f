"""Gemini CLI's settings."""

import os
from pathlib import Path

from headway._hosts.setup.command_hooks import CommandHooks, Handler

_NAME = "headway"


class _GeminiCli(CommandHooks):
    host, program, tested_majors = "gemini-cli", "gemini", (0,)
    tools = frozenset(
        "activate_skill ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs glob google_web_search "
        "grep_search invoke_agent list_background_processes list_directory list_mcp_resources read_background_output "
        "read_file read_many_files read_mcp_resource replace run_shell_command take_snapshot update_topic web_fetch "
        "write_file write_todos".split()
    )
    added_tools = ("mcp_", "discovered_tool_", "tracker_")
    reads_comments = True
    timeout = CommandHooks.timeout * 1000

    def folder(self) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini")

    def settings_file(self, project: Path | None) -> Path:
        return (project / ".gemini" if project else self.folder()) / "settings.json"

    def handler(self, event: str, project: Path | None) -> Handler:
        return {"name": _NAME, **super().handler(event, project)}

    def obstacles(self, projects: list[Path]) -> list[str]:
        paths = [self.settings_file(project) for project in (*projects, None)]
        configs = {path: each for path in paths if isinstance(each := self.read(path).get("hooksConfig"), dict)}
        deciding = next((path for path, config in configs.items() if "enabled" in config), None)
        if deciding and configs[deciding]["enabled"] is False:
            return [f'"hooksConfig.enabled" is false in {deciding}; remove it']
        if any(_NAME in (config.get("disabled") or ()) for config in configs.values()):
            return [f"it is switched off; type /hooks enable {_NAME}"]
        return []

    def next_steps(self, project: Path | None) -> list[str]:
        return [
            "It applies from Gemini CLI's next start, in the folders that you have told it to trust.",
            "Gemini CLI's own loop detection drops any fifth identical call, even a poll that advances. "
            'To leave that to Headway, set "model": {"disableLoopDetection": true}.',
        ]


INSTALLER = _GeminiCli()
