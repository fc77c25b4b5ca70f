"""The one JavaScript file that a plugin host loads: how to start Python, then the plugin's modules joined."""

import json
import posixpath
import re
from importlib.resources import files
from pathlib import Path
from typing import Final

from headway._hosts import journal
from headway._hosts.setup.interface import OUTDATED, SetupError, headway_command
from headway._hosts.setup.settings_files import read_text

_HEADER: Final = "// Written by `headway install`, which replaces any edits."
_DEADLINE_MS: Final = 8000
"""OpenClaw blocks the call when a hook takes 15 seconds."""
_REST_MS: Final = 30_000
_OWN_IMPORT: Final = re.compile(r'(?m)^import .* from "(\..*)";\n')


def plugin_text(host: str, *, shared: bool = False) -> str:
    """A `shared` plugin names no path of this machine: it finds Headway on the PATH."""
    launch = {
        "command": ["headway", "serve", host] if shared else headway_command("serve", host),
        "faultFile": f"hosts/{host}.fault" if shared else journal.fault_file(host),
        "deadlineMs": _DEADLINE_MS,
        "restMs": _REST_MS,
    }
    return f"{_HEADER}\nconst LAUNCH = {json.dumps(launch)};\n\n{_joined(f'{host}/plugin.js', set())}"


def _joined(name: str, done: set[str]) -> str:
    """The module's text, after that of the modules it imports. They share one scope, and only `default` is exported."""
    if name in done:
        return ""
    done.add(name)
    text = files("headway._hosts").joinpath(name).read_text("utf-8")
    imported = [posixpath.normpath(posixpath.join(name, "..", path)) for path in _OWN_IMPORT.findall(text)]
    own = re.sub(r"(?m)^export (?!default)", "", _OWN_IMPORT.sub("", text))
    return "".join(_joined(each, done) for each in imported) + own + "\n"


def is_ours(path: Path) -> bool:
    return (read_text(path) or "").startswith(_HEADER)


def claim(path: Path) -> None:
    if read_text(path) and not is_ours(path):
        raise SetupError(f"{path}: this is not Headway's plugin; move it away first")


def warnings_for(path: Path, host: str) -> tuple[str, ...]:
    is_current = (read_text(path) or "").replace("\r\n", "\n").endswith(_joined(f"{host}/plugin.js", set()))
    return () if is_current else (OUTDATED,)


def python_of(path: Path) -> str:
    launch = re.findall(r"(?m)^const LAUNCH = (.*);", read_text(path) or "")
    try:
        return str(json.loads(launch[0])["command"][0])
    except (ValueError, LookupError, TypeError):
        raise SetupError(f"{path}: the plugin is damaged; install it again") from None
