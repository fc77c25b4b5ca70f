"""Private. The agent programs that Headway can guard. Every hook process imports this file, so it imports little."""

from importlib import import_module
from types import ModuleType

HOOKED = ("claude-code", "codex", "copilot-cli", "gemini-cli")
"""Those that run a command for each event. Each one's `hook` module has its `respond`.

One whose payloads and replies are unlike Claude Code's also has `in_common_form` and `printed`.
"""
NAMES = ("openclaw", "opencode", "pi", *HOOKED)
"""Each has a package here, with `hook`, `install` and `transcript` modules."""


def module_of(host: str, name: str) -> ModuleType:
    return import_module(f"{__name__}.{host.replace('-', '_')}.{name}")
