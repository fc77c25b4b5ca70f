"""Claude Code's settings."""

import os
import sys
from pathlib import Path

from headway._hosts.setup.command_hooks import CommandHooks

_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
_SHARED, _LOCAL = "settings.json", "settings.local.json"


class _ClaudeCode(CommandHooks):
    host, program, tested_majors = "claude-code", "claude", (2,)
    oldest = "2.1.118"  # Results come from PostToolBatch, which 2.1.117 lacks.
    tools = frozenset(
        "Agent AskUserQuestion Bash CronCreate CronDelete CronList Edit EnterPlanMode EnterWorktree ExitPlanMode "
        "ExitWorktree Glob Grep ListAgents ListMcpResourcesTool LSP Monitor NotebookEdit PowerShell Read "
        "ReadMcpResourceTool ReportFindings ScheduleWakeup SendMessage Skill TaskCreate TaskGet TaskList TaskOutput "
        "TaskStop TaskUpdate TodoWrite ToolSearch WebFetch WebSearch Workflow Write".split()
    )
    added_tools = ("mcp__",)

    def folder(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")

    def settings_file(self, project: Path | None) -> Path:
        return project / ".claude" / (_SHARED if self.shared else _LOCAL) if project else self.folder() / _SHARED

    def obstacles(self, projects: list[Path]) -> list[str]:
        managed = _MANAGED / "managed-settings.json"
        if self.read(managed).get("allowManagedHooksOnly"):
            return [f'"allowManagedHooksOnly" is set in {managed}; ask whoever manages this machine']
        own = [project / ".claude" / name for project in projects for name in (_LOCAL, _SHARED)]
        return self.disabled_by([managed, *own, self.settings_file(None)])

    def next_steps(self, project: Path | None) -> list[str]:
        return ["It applies from Claude Code's next start."]


INSTALLER = _ClaudeCode()
