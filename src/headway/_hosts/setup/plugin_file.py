"""The one JavaScript file that a plugin host loads: how to start Python, the client for it, and the host's hooks."""

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Final

from headway._hosts import journal
from headway._hosts.setup.interface import SetupError, headway_command
from headway._hosts.setup.settings_files import read_text

_HEADER: Final = "// Written by `headway install`, which replaces any edits."
_DEADLINE_MS: Final = 8000
"""OpenClaw blocks the call when a hook takes 15 seconds."""
_REST_MS: Final = 30_000


def plugin_text(host: str) -> str:
    launch = {
        "command": headway_command("serve", host),
        "faultFile": journal.fault_file(host),
        "deadlineMs": _DEADLINE_MS,
        "restMs": _REST_MS,
    }
    sources = files("headway._hosts")
    client = re.sub(r"(?m)^export ", "", (sources / "child.js").read_text("utf-8"))
    hooks = re.sub(r'import .* from "\.\./child\.js";\n', "", (sources / host / "plugin.js").read_text("utf-8"))
    return f"{_HEADER}\nconst LAUNCH = {json.dumps(launch)};\n\n{client}\n{hooks}"


def is_ours(path: Path) -> bool:
    return (read_text(path) or "").startswith(_HEADER)


def claim(path: Path) -> None:
    if read_text(path) and not is_ours(path):
        raise SetupError(f"{path}: this is not Headway's plugin; move it away first")


def python_of(path: Path) -> str:
    launch = re.findall(r"(?m)^const LAUNCH = (.*);", read_text(path) or "")
    try:
        return str(json.loads(launch[0])["command"][0])
    except (ValueError, LookupError, TypeError):
        raise SetupError(f"{path}: the plugin is damaged; install it again") from None
