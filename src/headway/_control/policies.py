"""Which policy applies to an agent at work in a folder: a pause, over HEADWAY_MODE, over the files.

The files are read at every call, so that an edit applies at once. They are parsed only when they have changed.
"""

import os
import shlex
from functools import lru_cache
from typing import Final, NamedTuple

from headway._control import pause
from headway._control.policy_files import File, Keys, files_for, keys_of
from headway._core.policy import PolicyError
from headway._folders import Environment
from headway._policy import Policy

_MODES: Final = ("enforce", "refuse-only", "observe", "off")
_MOST_SHOWN: Final = 300
# Allows every call, as the user's wish is unknown. It still follows turns and edits, so that nothing is refused on
# stale history once the file is mended.
_UNKNOWN: Final = Policy(mode="observe", excerpts=False)
_OFF: Final = Policy(mode="off")


class Applying(NamedTuple):
    policy: Policy
    keys: Keys
    paths: tuple[str, ...] = ()
    """The files that apply, weakest first."""
    problem: str | None = None
    """Why the policy cannot be used. Every call is then allowed."""
    notice: str | None = None
    """For the person: a line each for the problem, a file that waits for their trust, and a pause."""
    override: str | None = None
    """What outranks the files, in words."""


def applying(folder: str | None, environ: Environment = os.environ) -> Applying:
    mode = environ.get("HEADWAY_MODE", "").strip().lower()
    override = f"HEADWAY_MODE={mode}" if mode else None
    if mode == "off":
        return Applying(_OFF, {}, override=override)
    until, waiting = pause.paused_until(environ), None
    try:
        if mode and mode not in _MODES:
            raise PolicyError(f"HEADWAY_MODE: there is no mode {mode!r}; choose from {', '.join(_MODES)}")
        files, waiting = files_for(folder, environ)
        found = _from_files(files, mode, until is not None)
    except PolicyError as error:
        found = _unusable(error)
    if found.policy.mode == "off":
        return found
    lines = [found.notice] if found.notice else []
    if waiting:
        command = f"headway trust {shlex.quote(waiting)}"
        lines.append(_shown(f"Headway ignores this project's policy until you trust it. Read it, then run: {command}"))
    if until:
        override = pause.described(until)
        lines.append(f"Headway is {override}, so nothing is refused.")
    return found._replace(notice="\n".join(lines) or None, override=override)


@lru_cache(maxsize=32)
def _from_files(files: tuple[File, ...], mode: str, paused: bool) -> Applying:
    try:
        keys = keys_of(files) | ({"mode": mode} if mode else {})
    except PolicyError as error:
        return _unusable(error)
    if paused and keys.get("mode") != "off":
        keys["mode"] = "observe"
    return Applying(Policy(**keys), keys, tuple(file.path for file in files))


def _unusable(error: PolicyError) -> Applying:
    problem = str(error)
    if len(problem) > _MOST_SHOWN:  # It quotes the file's own keys.
        problem = f"{problem[: _MOST_SHOWN // 2]}...{problem[-_MOST_SHOWN // 2 :]}"
    problem = _shown(problem)
    return Applying(_UNKNOWN, {}, (), problem, f"Headway is guarding nothing, as its policy is bad: {problem}")


def _shown(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
