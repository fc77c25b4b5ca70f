"""Which policy applies to an agent at work in a folder.

From the strongest: a pause, HEADWAY_MODE, the user's own `excerpts = false`, `observe` or `off`, then the nearest file.
The files are read at every call, so that an edit applies at once. They are parsed only when they have changed.
"""

import os
import shlex
import stat
from functools import lru_cache
from typing import Any, Final, NamedTuple

from headway._control import pause, trust
from headway._core.policy import PolicyError
from headway._folders import Environment, home_folder, user_policy
from headway._policy import MOST_BYTES, Policy, errors_naming, parsed

POLICY_NAME: Final = "headway.toml"
_MODES: Final = ("enforce", "refuse-only", "observe", "off")
_MOST_SHOWN: Final = 300
# Allows every call, as the user's wish is unknown. It still follows turns and edits, so that nothing is refused on
# stale history once the file is mended.
_UNKNOWN: Final = Policy(mode="observe", excerpts=False)
_OFF: Final = Policy(mode="off")


class Applying(NamedTuple):
    policy: Policy
    path: str | None
    problem: str | None = None
    """Why the policy cannot be used. Every call is then allowed."""
    notice: str | None = None
    """One line for the person, about the problem or about keys that wait for their trust."""
    override: str | None = None
    """What outranks the files, in words."""


class _File(NamedTuple):
    path: str
    content: bytes
    trusted: bool = True


def applying(folder: str | None, environ: Environment = os.environ) -> Applying:
    path = policy_file(folder, environ)
    mode = environ.get("HEADWAY_MODE", "").strip().lower()
    override = f"HEADWAY_MODE={mode}" if mode else None
    if mode == "off":
        return Applying(_OFF, path, override=override)
    if until := pause.paused_until(environ):
        override = pause.described(until)
    try:
        if mode and mode not in _MODES:
            raise PolicyError(f"HEADWAY_MODE: there is no mode {mode!r}; choose from {', '.join(_MODES)}")
        found = _from_files(path, environ, mode, until is not None)
    except PolicyError as error:
        found = _unusable(path, error)
    return found._replace(override=override)


def policy_file(folder: str | None, environ: Environment = os.environ) -> str | None:
    """The nearest one from `folder` up to the root of its repository or to the home folder, else the user's."""
    home = home_folder(environ)
    here = folder and os.path.abspath(folder)
    while here:
        if os.path.lexists(path := os.path.join(here, POLICY_NAME)):
            return path
        above = os.path.dirname(here)
        here = None if here in (above, home) or os.path.exists(os.path.join(here, ".git")) else above
    path = user_policy(environ)
    return path if os.path.lexists(path) else None


def is_users_own(path: str, environ: Environment = os.environ) -> bool:
    return path in (user_policy(environ), os.path.join(home_folder(environ), POLICY_NAME))


def content_of(path: str) -> bytes:
    """Never waits, as it would on a FIFO or a terminal."""
    with errors_naming(path):
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            raise PolicyError("not a regular file")
        if status.st_size > MOST_BYTES:
            raise PolicyError("a policy file may be 1 MB at most")
        # Some files of /proc pass for regular, with a size of 0, and a read of them waits.
        with open(path, "rb") as file:
            return file.read(status.st_size)


def _from_files(path: str | None, environ: Environment, mode: str, paused: bool) -> Applying:
    own_path = path if path is None or is_users_own(path, environ) else policy_file(None, environ)
    own = _File(own_path, content_of(own_path)) if own_path else None
    alone = _combined(own, None, mode, paused)
    if path is None or path == own_path or alone.policy is _OFF:
        return alone
    content = content_of(path)
    return _combined(own, _File(path, content, trust.is_trusted(content, environ)), mode, paused)


@lru_cache(maxsize=32)
def _combined(own: _File | None, project: _File | None, mode: str, paused: bool) -> Applying:
    nearest = project or own
    path = nearest.path if nearest else None
    try:
        own_keys, _ = _keys(own)
        if own_keys.get("mode") == "off" and not mode:
            return Applying(_OFF, path)
        keys, skipped = _keys(project) if project else (own_keys, {})
    except PolicyError as error:
        return _unusable(path, error)
    if own_keys.get("excerpts") is False:
        keys["excerpts"] = False
    if mode:
        keys["mode"] = mode
    if (paused or (own_keys.get("mode") == "observe" and not mode)) and keys.get("mode") != "off":
        keys["mode"] = "observe"
    return Applying(Policy(**keys), path, notice=_skipping(path, skipped) if path and skipped else None)


def _keys(file: _File | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The valid keys that apply, and those that wait for trust."""
    if file is None:
        return {}, {}
    with errors_naming(file.path):
        text = file.content.decode("utf-8-sig")
        keys, skipped = (parsed(text), {}) if file.trusted else trust.parsed_untrusted(text)
        Policy(**keys)
    return keys, skipped


def _skipping(path: str, skipped: dict[str, Any]) -> str:
    kinds = dict.fromkeys("[messages]" if name == "messages" else "noise" for name in skipped)
    return _shown(
        f"Headway skipped the {' and '.join(kinds)} of this project's policy. "
        f"If you trust that file, run: headway trust {shlex.quote(path)}"
    )


def _unusable(path: str | None, error: PolicyError) -> Applying:
    problem = str(error)
    if len(problem) > _MOST_SHOWN:  # It quotes the file's own keys.
        problem = f"{problem[: _MOST_SHOWN // 2]}...{problem[-_MOST_SHOWN // 2 :]}"
    problem = _shown(problem)
    return Applying(_UNKNOWN, path, problem, f"Headway is guarding nothing, as its policy is bad: {problem}")


def _shown(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
