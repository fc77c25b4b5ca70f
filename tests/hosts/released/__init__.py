"""What `headway install` wrote in commit 7ae9d0b, but for two placeholders. Never remake or edit these files."""

import sys
from pathlib import Path

_PLACES = {
    "claude-code": {"settings.json": ".claude"},
    "codex": {"hooks.json": ".codex"},
    "gemini-cli": {"settings.json": ".gemini"},
    "opencode": {"headway.js": ".config/opencode/plugins"},
    "openclaw": {
        **dict.fromkeys(["index.js", "package.json", "openclaw.plugin.json"], ".openclaw/extensions/headway"),
        "openclaw.json": ".openclaw",
    },
}


def files_of(host, home):
    """The text of each file, by its path."""
    return {
        home / place / name: (Path(__file__).parent / host / name)
        .read_text("utf-8")
        .replace("@PYTHON@", sys.executable)
        .replace("@HOME@", str(home))
        for name, place in _PLACES[host].items()
    }
