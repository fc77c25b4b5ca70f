"""Both versions of opencode load every file in their `plugins` folders, so no settings change."""

from pathlib import Path
from typing import Final

from headway._hosts.opencode.hook import xdg_folder
from headway._hosts.setup import plugin_file
from headway._hosts.setup.interface import Files, Installed, Installer, SetupError
from headway._hosts.setup.settings_files import read_settings

_SETTINGS: Final = ("opencode.jsonc", "opencode.json")


class _Opencode(Installer):
    program = "opencode"
    tested_majors = (1, 2)
    tools = frozenset(
        "apply_patch bash edit execute glob grep patch question read shell skill subagent task todowrite webfetch "
        "websearch write".split()
    )

    def folder(self) -> Path:
        return xdg_folder("XDG_CONFIG_HOME", ".config")

    def install(self, project: Path | None) -> Files:
        path = self._plugin(project)
        plugin_file.claim(path)
        return {path: plugin_file.plugin_text("opencode", shared=self.shared)}

    def uninstall(self, project: Path | None) -> Files:
        path = self._plugin(project)
        return {path: None} if plugin_file.is_ours(path) else {}

    def inspect(self, project: Path | None) -> Installed | None:
        path = self._plugin(project)
        if not plugin_file.is_ours(path):
            return None
        warnings = plugin_file.warnings_for(path, "opencode")
        return Installed(path=path, python=plugin_file.python_of(path), warnings=warnings)

    def obstacles(self, projects: list[Path]) -> list[str]:
        folders = [*(each for project in projects for each in (project / ".opencode", project)), self.folder()]
        for path in (folder / name for folder in folders for name in _SETTINGS):
            if setting := _doom_loop_in(path):
                problem = f'{path} has "doom_loop": "allow", so no call is judged; remove it to be guarded'
                return [problem] if setting == "allow" else []
        return []

    def next_steps(self, project: Path | None) -> list[str]:
        steps = [*self.obstacles([project] if project else []), "It applies from opencode's next start."]
        if project and not self.shared:
            steps.append("The plugin holds paths of this machine, so keep it out of version control.")
        return steps

    def _plugin(self, project: Path | None) -> Path:
        return (project / ".opencode" if project else self.folder()) / "plugins" / "headway.js"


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
