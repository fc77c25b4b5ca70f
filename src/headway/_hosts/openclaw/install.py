"""OpenClaw finds the plugin in its `extensions` folder, and lets it add advice once its settings enable it."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from headway._hosts.openclaw.hook import state_folder
from headway._hosts.setup.interface import Files, Installed, SetupError
from headway._hosts.setup.plugin_file import PluginFile, is_ours
from headway._hosts.setup.settings_files import read_settings, settings_text

_ID: Final = "headway"
_MANIFESTS: Final = {
    "package.json": {"name": _ID, "private": True, "type": "module", "openclaw": {"extensions": ["./index.js"]}},
    "openclaw.plugin.json": {
        "id": _ID,
        "name": "Headway",
        "description": "Refuses tool calls that make no headway.",
        "configSchema": {"type": "object", "additionalProperties": False},
        "activation": {"onStartup": True},
        "contracts": {"agentToolResultMiddleware": ["openclaw"]},
    },
}
_SHAPES: Final = {"entries": dict, "allow": list, "deny": list}


class _OpenClaw(PluginFile):
    host, program, tested_majors = "openclaw", "openclaw", (2026,)
    scopes = ("user",)
    constants = ("REPORT_RUN", "SOURCES", "SHORTEST_WAIT_SECONDS")
    tools = frozenset("apply_patch edit exec ls message process read sessions_spawn web_fetch web_search write".split())

    def folder(self) -> Path:
        return state_folder()

    def install(self, project: Path | None) -> Files:
        files = super().install(None)
        files |= {path: json.dumps(content, indent=2) + "\n" for path, content in self._manifests().items()}
        settings, _ = self._settings()
        if settings is None:
            return files
        plugins = settings.setdefault("plugins", {})
        plugins.setdefault("entries", {}).setdefault(_ID, {})["enabled"] = True
        if _is_left_off_allow_list(plugins):
            plugins["allow"].append(_ID)
        return files | {self._settings_file(): settings_text(self._settings_file(), settings)}

    def uninstall(self, project: Path | None) -> Files:
        if self.plugin().exists() and not is_ours(self.plugin()):
            return {}
        files: Files = {}
        settings, _ = self._settings()
        if settings and _remove_from(settings):
            files[self._settings_file()] = settings_text(self._settings_file(), settings)
        return files | dict.fromkeys([*self._manifests(), self.plugin()])

    def inspect(self, project: Path | None) -> Installed | None:
        found = None if project else super().inspect(None)
        if found is None:
            return None
        missing = [f"{path} is missing; install it again" for path in self._manifests() if not path.exists()]
        return replace(found, problems=(*missing, *self._problems_in_settings()))

    def next_steps(self, project: Path | None) -> list[str]:
        steps = [*self._problems_in_settings(), "It applies from the gateway's next start: openclaw gateway restart"]
        if cause := self._settings()[1]:
            steps.insert(0, f"The settings were left alone ({cause}). To finish, run: openclaw plugins enable {_ID}")
        return steps

    def _problems_in_settings(self) -> list[str]:
        settings, _ = self._settings()
        if settings is None:
            return []
        plugins, path = settings.get("plugins", {}), self._settings_file()
        if plugins.get("enabled") is False:
            return [f'{path} has "plugins.enabled" off; turn it on']
        if _ID in plugins.get("deny", ()):
            return [f'{path} has {_ID} in "plugins.deny"; remove it']
        if _is_left_off_allow_list(plugins) or not plugins.get("entries", {}).get(_ID, {}).get("enabled"):
            return [f"{path} does not enable the plugin; install it again"]
        return []

    def _settings(self) -> tuple[dict[str, Any] | None, str]:
        """The settings, or else why only OpenClaw can edit them. Of JSON5, comments and trailing commas are read."""
        path = self._settings_file()
        try:
            settings = read_settings(path, comments=True, trailing_commas=True)
        except SetupError as error:
            return None, str(error)
        plugins = settings.get("plugins", {})
        if not _is_well_formed(plugins):
            return None, f'{path}: "plugins" is not in the expected shape'
        if any("$include" in table for table in (settings, plugins, plugins.get("entries", {}))):
            return None, f"{path}: it includes other files"
        return settings, ""

    def _settings_file(self) -> Path:
        return Path(os.environ.get("OPENCLAW_CONFIG_PATH") or self.folder() / "openclaw.json").expanduser()

    def plugin(self, project: Path | None = None) -> Path:
        return self.folder() / "extensions" / _ID / "index.js"

    def _manifests(self) -> dict[Path, object]:
        return {self.plugin().with_name(name): content for name, content in _MANIFESTS.items()}


def _is_well_formed(plugins: object) -> bool:
    return (
        isinstance(plugins, dict)
        and all(isinstance(plugins.get(key, shape()), shape) for key, shape in _SHAPES.items())
        and isinstance(plugins.get("entries", {}).get(_ID, {}), dict)
    )


def _is_left_off_allow_list(plugins: dict[str, Any]) -> bool:
    return bool(plugins.get("allow")) and _ID not in plugins["allow"]


def _remove_from(settings: dict[str, Any]) -> bool:
    plugins = settings.get("plugins", {})
    others = [name for name in plugins.get("allow", ()) if name != _ID]
    listed = bool(others) and others != plugins["allow"]  # An empty list would allow every plugin.
    if listed:
        plugins["allow"] = others
    if plugins.get("entries", {}).pop(_ID, None) is None:
        return listed
    if not plugins["entries"]:
        del plugins["entries"]
    if not plugins:
        del settings["plugins"]
    return True


INSTALLER = _OpenClaw()
