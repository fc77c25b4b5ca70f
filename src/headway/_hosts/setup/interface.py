"""What an installer has to provide. It only reads: `changes` does all the writing.

Wherever there is a `project`, it is that project's folder, or None for the user's own settings.
"""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from headway._hosts import module_of

Files = dict[Path, str | None]
"""The text that each file should have, in the order to write them. None means that it should not exist."""
OUTDATED = "another version of Headway wrote it, so it may guard nothing; install it again"


class SetupError(Exception):
    """Nothing was changed. The text is shown to the user as it is."""


@dataclass(frozen=True, kw_only=True)
class Installed:
    """What was found in one scope's settings."""

    path: Path
    python: str
    """The interpreter that the hook starts. In a shared set-up it is `headway`, from the PATH."""
    trusted: bool | None = None
    """None where the host asks for no approval."""
    problems: tuple[str, ...] = ()
    """What keeps it from working, each with its remedy."""
    warnings: tuple[str, ...] = ()
    """What the user should know, though it works."""


class Installer:
    host: str
    program: str
    """The host's command."""
    scopes: tuple[str, ...] = ("user", "project", "shared")
    """The last is a project's set-up that holds no path of this machine."""
    tested_majors: tuple[int, ...] = ()
    oldest: str | None = None
    """The first version that has what the hook needs."""
    tools: frozenset[str] = frozenset()
    """The host's own tools, as a policy must spell them."""
    added_tools: tuple[str, ...] = ("",)
    """How the name of any other tool starts, such as an MCP server's."""

    def __init__(self, *, shared: bool = False) -> None:
        self.shared = shared

    def is_present(self) -> bool:
        return bool(shutil.which(self.program)) or self.folder().is_dir()

    def folder(self) -> Path:
        """Where the host keeps the user's settings."""
        raise NotImplementedError

    def install(self, project: Path | None) -> Files:
        raise NotImplementedError

    def uninstall(self, project: Path | None) -> Files:
        raise NotImplementedError

    def inspect(self, project: Path | None) -> Installed | None:
        raise NotImplementedError

    def obstacles(self, projects: list[Path]) -> list[str]:
        """The host's settings that switch off the hooks of every scope, in these folders, the nearest first."""
        return []

    def next_steps(self, project: Path | None) -> list[str]:
        """What is left for the user to do or know after `install`."""
        return []


def installer_of(host: str, *, shared: bool = False) -> Installer:
    installer: Installer = type(module_of(host, "install").INSTALLER)(shared=shared)
    return installer


def headway_command(*args: str) -> list[str]:
    """This Headway, started so that neither PYTHONPATH nor the files of the agent's project can stand in for it."""
    return [sys.executable, "-EP", "-m", "headway", *args]
