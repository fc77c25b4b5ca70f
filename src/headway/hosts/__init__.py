"""Private. The agent programs that Headway can guard. Every hook process imports this file, so it imports nothing."""

HOOKED = ("claude-code", "codex", "gemini-cli")
"""Those that run `headway hook` for each event. A module here, named after each, has its `respond`."""
NAMES = ("openclaw", "opencode", *HOOKED)
"""A module in `installers`, named after each, has its `INSTALLER`."""
