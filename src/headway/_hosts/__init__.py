"""Private. The agent programs that Headway can guard. Every hook process imports this file, so it imports nothing."""

HOOKED = ("claude-code", "codex", "gemini-cli")
"""Those that run `headway hook` for each event. Each one's `hook` module has its `respond`."""
NAMES = ("openclaw", "opencode", *HOOKED)
"""Each has a package here, with `hook`, `install` and `transcript` modules."""
