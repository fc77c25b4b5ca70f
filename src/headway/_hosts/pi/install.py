"""pi loads every file in its `extensions` folders, so no settings change."""

import os
from pathlib import Path

from headway._hosts.setup.plugin_file import PluginFile


class _Pi(PluginFile):
    host, program, tested_majors = "pi", "pi", (1,)
    tools = frozenset("bash codemode edit find grep ls powershell read write".split())

    def folder(self) -> Path:
        return Path(os.environ.get("PI_CODING_AGENT_DIR") or Path.home() / ".pi" / "agent").expanduser()

    def plugin(self, project: Path | None) -> Path:
        return (project / ".pi" if project else self.folder()) / "extensions" / "headway.js"

    def next_steps(self, project: Path | None) -> list[str]:
        step = f"It applies from pi's next start or /reload{', once you trust the project' if project else ''}."
        return [step, *super().next_steps(project)]


INSTALLER = _Pi()
