"""Both versions of opencode load every file in their `plugins` folders, so no settings change."""

from pathlib import Path
from typing import Final

from headway._hosts.opencode.hook import xdg_folder
from headway._hosts.setup.interface import SetupError
from headway._hosts.setup.plugin_file import PluginFile
from headway._hosts.setup.settings_files import read_settings

_SETTINGS: Final = ("opencode.jsonc", "opencode.json")


class _Opencode(PluginFile):
    host, program, tested_majors = "opencode", "opencode", (1, 2)
    tools = frozenset(
        "apply_patch bash edit execute glob grep patch question read shell skill subagent task todowrite webfetch "
        "websearch write".split()
    )

    def folder(self) -> Path:
        return xdg_folder("XDG_CONFIG_HOME", ".config")

    def plugin(self, project: Path | None) -> Path:
        return (project / ".opencode" if project else self.folder()) / "plugins" / "headway.js"

    def obstacles(self, projects: list[Path]) -> list[str]:
        folders = [*(each for project in projects for each in (project / ".opencode", project)), self.folder()]
        for path in (folder / name for folder in folders for name in _SETTINGS):
            if setting := _doom_loop_in(path):
                problem = f'{path} has "doom_loop": "allow", so no call is judged; remove it to be guarded'
                return [problem] if setting == "allow" else []
        return []

    def next_steps(self, project: Path | None) -> list[str]:
        steps = [*self.obstacles([project] if project else []), "It applies from opencode's next start."]
        return steps + super().next_steps(project)


def _doom_loop_in(path: Path) -> object:
    """What the file sets for every agent, in the form of either version."""
    try:
        settings = read_settings(path, comments=True, trailing_commas=True)
    except SetupError:  # opencode reports that itself.
        return None
    rules = settings.get("permissions")
    for rule in reversed(rules if isinstance(rules, list) else []):
        if isinstance(rule, dict) and rule.get("action") == "doom_loop":
            return rule.get("effect")
    table = settings.get("permission")
    return table.get("doom_loop") if isinstance(table, dict) else None


INSTALLER = _Opencode()
