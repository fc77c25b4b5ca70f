"""The policy files of a folder: which there are, which of them apply, and their keys laid over each other."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final, NamedTuple

from headway._control import trust
from headway._core.policy import PolicyError, validated
from headway._folders import Environment, home_folder, user_policy
from headway._policy import MOST_BYTES, errors_naming, parsed

POLICY_NAME: Final = "headway.toml"

Keys = dict[str, Any]


class File(NamedTuple):
    path: str
    content: bytes
    is_own: bool = False

    def keys(self) -> Keys:
        with errors_naming(self.path):
            validated(keys := parsed(self.content.decode("utf-8-sig")))
        return keys


def files_for(folder: str | None, environ: Environment = os.environ) -> tuple[tuple[File, ...], str | None]:
    """The files that apply, weakest first, and the nearest that waits for trust. A stranger's is never parsed."""
    (own, in_home), waiting = users_own(environ), None
    files = [File(own, content_of(own), True)] if os.path.lexists(own) else []
    for path in reversed([path for path in paths_above(folder, environ) if not in_one_folder(path, own)]):
        if in_one_folder(path, in_home):
            files.append(File(path, content_of(path), True))
            continue
        with suppress(PolicyError):  # What cannot be read was never trusted.
            if trust.is_trusted(content := content_of(path), environ):
                files.append(File(path, content))
                continue
        waiting = path
    return tuple(files), waiting


def paths_above(folder: str | None, environ: Environment = os.environ) -> Iterator[str]:
    """From `folder` up to the root of its repository or to the home folder, nearest first."""
    homes = home_folder(environ), os.path.realpath(home_folder(environ))
    here = start = os.path.abspath(folder) if folder else ""
    while here:
        if os.path.lexists(path := os.path.join(here, POLICY_NAME)) and (here == start or _belongs(path, start)):
            yield path
        above = os.path.dirname(here)
        here = "" if here in (above, *homes) or os.path.exists(os.path.join(here, ".git")) else above


def users_own(environ: Environment = os.environ) -> tuple[str, str]:
    return user_policy(environ), os.path.join(home_folder(environ), POLICY_NAME)


def in_one_folder(path: str, other: str) -> bool:
    """A home folder is often reached by a link, which a program's working folder does not show."""
    return os.path.realpath(os.path.dirname(path)) == os.path.realpath(os.path.dirname(other))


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


def keys_of(files: tuple[File, ...]) -> Keys:
    """Each file over those before it. No project switches on what the user has switched off."""
    keys: Keys = {}
    own = keys
    for file in files:
        keys = _laid_over(file.keys(), keys)
        own = keys if file.is_own else own
    if own.get("excerpts") is False:
        keys["excerpts"] = False
    if own.get("mode") in ("observe", "off") and keys["mode"] != "off":
        keys["mode"] = own["mode"]
    return keys


def _belongs(path: str, project: str) -> bool:
    """Anyone can leave a file in a shared parent such as /tmp. In a container, the project's owner may not be us."""
    try:
        return os.name != "posix" or os.lstat(path).st_uid in (os.geteuid(), os.stat(project).st_uid)
    except OSError:
        return False


def _laid_over(upper: Keys, lower: Keys) -> Keys:
    """Two good files make a good policy: a lower setting that clashes, as a `stop_at` below `refuse_at`, gives way."""
    if whole := _if_valid(_merged(upper, lower)):
        return whole
    for setting in _settings_in(lower):
        upper = _if_valid(_merged(upper, setting)) or upper
    return upper


def _merged(upper: Keys, lower: Keys) -> Keys:
    """The upper's globs and `[[match]]` rows come first, as the first that fits wins."""
    merged = dict(upper)
    for name, value in lower.items():
        if name not in upper:
            merged[name] = value
        elif isinstance(value, dict):
            merged[name] = _merged(upper[name], value)
        elif name == "match":
            merged[name] = upper[name] + value
    return merged


def _settings_in(keys: Keys) -> Iterator[Keys]:
    for name, value in keys.items():
        if isinstance(value, dict):
            yield from ({name: setting} for setting in _settings_in(value))
        elif name == "match":
            yield from ({name: [row]} for row in value)
        else:
            yield {name: value}


def _if_valid(keys: Keys) -> Keys | None:
    try:
        validated(keys)
    except PolicyError:
        return None
    return keys
