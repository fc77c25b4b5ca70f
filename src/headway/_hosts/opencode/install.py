"""opencode loads every file in its `plugins` folders, so no settings change."""

from pathlib import Path

from headway._hosts.opencode.hook import xdg_folder
from headway._hosts.setup import plugin_file
from headway._hosts.setup.interface import Files, Installed, Installer


class _Opencode(Installer):
    program = "opencode"

    def folder(self) -> Path:
        return xdg_folder("XDG_CONFIG_HOME", ".config")

    def install(self, project: Path | None) -> Files:
        path = self._plugin(project)
        plugin_file.claim(path)
        return {path: plugin_file.plugin_text("opencode")}

    def uninstall(self, project: Path | None) -> Files:
        path = self._plugin(project)
        return {path: None} if plugin_file.is_ours(path) else {}

    def inspect(self, project: Path | None) -> Installed | None:
        path = self._plugin(project)
        return Installed(path=path, python=plugin_file.python_of(path)) if plugin_file.is_ours(path) else None

    def next_steps(self, project: Path | None) -> list[str]:
        private = ["The plugin holds paths of this machine, so keep it out of version control."] if project else []
        return ["It applies from opencode's next start.", *private]

    def _plugin(self, project: Path | None) -> Path:
        return (project / ".opencode" if project else self.folder()) / "plugins" / "headway.js"


INSTALLER = _Opencode()
