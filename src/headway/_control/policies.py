"""Which policy applies to an agent at work in a folder: the overrides, over HEADWAY_MODE, over the files.

The files are read at every call, so that an edit applies at once. They are parsed only when they have changed.
"""

import os
import shlex
from functools import lru_cache
from typing import Final, NamedTuple

import msgspec

from headway._control.overrides import Overrides, described
from headway._control.policy_files import File, Keys, files_for, keys_of
from headway._core.policy import PolicyError
from headway._folders import Environment, default_database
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

    def saying(self, line: str) -> "Applying":
        return self._replace(notice=f"{self.notice}\n{_shown(line)}" if self.notice else _shown(line))


def applying(folder: str | None, environ: Environment = os.environ, *conversations: str) -> Applying:
    """On the user's own database."""
    return overruled(from_files(folder, environ), Overrides.beside(default_database(environ)), *conversations)


def from_files(folder: str | None, environ: Environment = os.environ) -> Applying:
    mode = environ.get("HEADWAY_MODE", "").strip().lower()
    if mode == "off":
        return Applying(_OFF, {}, override="HEADWAY_MODE=off")
    try:
        if mode and mode not in _MODES:
            raise PolicyError(f"HEADWAY_MODE: there is no mode {mode!r}; choose from {', '.join(_MODES)}")
        files, waiting = files_for(folder, environ)
    except PolicyError as error:
        return _unusable(error)
    found = _parsed(files, mode)
    if not waiting or found.policy.mode == "off":
        return found
    command = f"headway trust {shlex.quote(waiting)}"
    return found.saying(f"Headway ignores this project's policy until you trust it. Read it, then run: {command}")


def overruled(found: Applying, overrides: Overrides, *conversations: str) -> Applying:
    """`conversations` are an agent's own, and those of the agents above it."""
    until = overrides.paused_until(*conversations)
    patterns = tuple(pattern for each in conversations for pattern in overrides.patterns.get(each, ()))
    if not (until or patterns) or found.policy.mode == "off":
        return found
    found = found._replace(policy=_changed(found.policy, until is not None, patterns))
    if until is None:
        return found
    return found._replace(override=described(until)).saying(f"Headway is {described(until)}, so nothing is refused.")


@lru_cache(maxsize=32)
def _parsed(files: tuple[File, ...], mode: str) -> Applying:
    try:
        keys = keys_of(files) | ({"mode": mode} if mode else {})
    except PolicyError as error:
        return _unusable(error)
    override = f"HEADWAY_MODE={mode}" if mode else None
    return Applying(Policy(**keys), keys, tuple(file.path for file in files), override=override)


@lru_cache(maxsize=32)
def _changed(policy: Policy, paused: bool, patterns: tuple[str, ...]) -> Policy:
    keys = msgspec.to_builtins(policy._settings)
    keys["match"] = [*({"command": pattern, "unlimited": True} for pattern in patterns), *keys["match"]]
    return Policy(**keys | ({"mode": "observe"} if paused else {}))


def _unusable(error: PolicyError) -> Applying:
    problem = str(error)
    if len(problem) > _MOST_SHOWN:  # It quotes the file's own keys.
        problem = f"{problem[: _MOST_SHOWN // 2]}...{problem[-_MOST_SHOWN // 2 :]}"
    problem = _shown(problem)
    return Applying(_UNKNOWN, {}, (), problem, f"Headway is guarding nothing, as its policy is bad: {problem}")


def _shown(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
