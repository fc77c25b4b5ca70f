"""Codex's settings, and whether the user has approved the hooks in them."""

import os
from dataclasses import replace
from pathlib import Path

from headway._hosts.codex.app_server import listed_hooks
from headway._hosts.setup.command_hooks import CommandHooks
from headway._hosts.setup.interface import Installed

_APPROVE = "start codex, type /hooks and trust Headway's hooks"


class _Codex(CommandHooks):
    host, program, tested_majors = "codex", "codex", (0,)
    # Its hooks call the shell `Bash`, whatever the model calls it.
    tools = frozenset(
        "Bash apply_patch view_image update_plan web_search request_user_input list_agent_models spawn_agent "
        "create_goal get_goal update_goal list_mcp_resources list_mcp_resource_templates read_mcp_resource".split()
    )
    added_tools = ("mcp__", "multi_agent", "message_user")

    def folder(self) -> Path:
        return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")

    def settings_file(self, project: Path | None) -> Path:
        return (project / ".codex" if project else self.folder()) / "hooks.json"

    def inspect(self, project: Path | None) -> Installed | None:
        found = super().inspect(project)
        if found is None:
            return None
        try:
            listed = listed_hooks(self.program, project or Path.cwd())
        except OSError as error:
            return _with_problem(found, None, f"Codex could not be asked whether it trusts the hook: {error}")
        here = [hook for hook in listed if Path(hook.get("sourcePath", "")).resolve() == found.path.resolve()]
        ours = [hook for hook in here if self.is_ours(hook.get("command"))]
        if not ours:
            cause = "the project is not trusted" if project else "it cannot parse the file"
            return _with_problem(found, False, f"Codex does not load it: hooks are switched off, or {cause}")
        if any(hook.get("trustStatus") != "trusted" for hook in ours):
            return _with_problem(found, False, f"Codex skips it until you approve it; {_APPROVE}")
        if not all(hook.get("enabled") for hook in ours):
            return _with_problem(found, True, "it is switched off; start codex, type /hooks and enable it")
        return replace(found, trusted=True)

    def next_steps(self, project: Path | None) -> list[str]:
        steps = [f"Codex silently skips a new or changed hook until you approve it: {_APPROVE}."]
        return [*steps, "It loads a project's hooks only if you trust the project."] if project else steps


def _with_problem(found: Installed, trusted: bool | None, problem: str) -> Installed:
    return replace(found, trusted=trusted, problems=(*found.problems, problem))


INSTALLER = _Codex()
