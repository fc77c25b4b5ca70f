"""What an installer has to provide. It only reads: `changes` does all the writing.

Wherever there is a `project`, it is that project's folder, or None for the user's own settings.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

Files = dict[Path, str | None]
"""The text that each file should have, in the order to write them. None means that it should not exist."""


class SetupError(Exception):
    """Nothing was changed. The text is shown to the user as it is."""


@dataclass(frozen=True, kw_only=True)
class Installed:
    """What was found in one scope's settings."""

    path: Path
    python: str
    """The interpreter that the hook starts."""
    trusted: bool | None = None
    """None where the host asks for no approval."""
    problems: tuple[str, ...] = ()
    """What keeps it from working, each with its remedy."""


class Installer:
    program: str
    """The host's command."""

    def folder(self) -> Path:
        """Where the host keeps the user's settings."""
        raise NotImplementedError

    def install(self, project: Path | None) -> Files:
        raise NotImplementedError

    def uninstall(self, project: Path | None) -> Files:
        raise NotImplementedError

    def inspect(self, project: Path | None) -> Installed | None:
        raise NotImplementedError

    def next_steps(self, project: Path | None) -> list[str]:
        """What is left for the user to do or know after `install`."""
        return []


def headway_command(*args: str) -> list[str]:
    """This Headway, started so that neither PYTHONPATH nor the files of the agent's project can stand in for it."""
    return [sys.executable, "-EP", "-m", "headway", *args]
