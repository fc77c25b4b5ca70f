"""The one JavaScript file that a plugin host loads: how to start Python, then the plugin's modules joined."""

import json
import posixpath
import re
from importlib.resources import files
from pathlib import Path
from typing import Final

from headway._hosts import journal, module_of
from headway._hosts.setup.interface import OUTDATED, Files, Installed, Installer, SetupError, headway_command
from headway._hosts.setup.settings_files import read_text

_HEADER: Final = "// Written by `headway install`, which replaces any edits."
_DEADLINE_MS: Final = 8000
"""OpenClaw blocks the call when a hook takes 15 seconds."""
_REST_MS: Final = 30_000
_OWN_IMPORT: Final = re.compile(r'(?m)^import .* from "(\..*)";\n')


class PluginFile(Installer):
    constants: tuple[str, ...] = ()
    """Those of the host's `hook` module that its plugin needs too."""

    def plugin(self, project: Path | None) -> Path:
        raise NotImplementedError

    def install(self, project: Path | None) -> Files:
        path = self.plugin(project)
        if read_text(path) and not is_ours(path):
            raise SetupError(f"{path}: this is not Headway's plugin; move it away first")
        return {path: f"{_HEADER}\nconst LAUNCH = {self._launch()};\n\n{self._code()}"}

    def uninstall(self, project: Path | None) -> Files:
        path = self.plugin(project)
        return {path: None} if is_ours(path) else {}

    def inspect(self, project: Path | None) -> Installed | None:
        path = self.plugin(project)
        if not is_ours(path):
            return None
        text = (read_text(path) or "").replace("\r\n", "\n")
        try:
            python = str(json.loads(re.findall(r"(?m)^const LAUNCH = (.*);", text)[0])["command"][0])
        except (ValueError, LookupError, TypeError):
            raise SetupError(f"{path}: the plugin is damaged; install it again") from None
        return Installed(path=path, python=python, warnings=() if text.endswith(self._code()) else (OUTDATED,))

    def next_steps(self, project: Path | None) -> list[str]:
        is_own = project and not self.shared
        return ["The plugin holds paths of this machine, so keep it out of version control."] if is_own else []

    def _launch(self) -> str:
        """A shared plugin names no path of this machine: it finds Headway on the PATH."""
        launch = {
            "command": ["headway", "serve", self.host] if self.shared else headway_command("serve", self.host),
            "faultFile": f"hosts/{self.host}.fault" if self.shared else journal.fault_file(self.host),
            "deadlineMs": _DEADLINE_MS,
            "restMs": _REST_MS,
        }
        return json.dumps(launch)

    def _code(self) -> str:
        hook = module_of(self.host, "hook")
        constants = "".join(f"const {name} = {json.dumps(getattr(hook, name))};\n" for name in self.constants)
        return constants + _joined(f"{self.host}/plugin.js", set())


def is_ours(path: Path) -> bool:
    return (read_text(path) or "").startswith(_HEADER)


def _joined(name: str, done: set[str]) -> str:
    """The module's text, after that of the modules it imports. They share one scope, and only `default` is exported."""
    if name in done:
        return ""
    done.add(name)
    text = files("headway._hosts").joinpath(name).read_text("utf-8")
    imported = [posixpath.normpath(posixpath.join(name, "..", path)) for path in _OWN_IMPORT.findall(text)]
    own = re.sub(r"(?m)^export (?!default)", "", _OWN_IMPORT.sub("", text))
    return "".join(_joined(each, done) for each in imported) + own + "\n"
