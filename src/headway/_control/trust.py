"""What a project's policy file may do before the user trusts it. It may have come with a cloned repository.

Trust is in the content, not the path: a `git pull` that changes the file ends it, and a second checkout shares it.
"""

import os
import re
from contextlib import suppress
from typing import Any, Final

from headway._core.policy import PolicyError
from headway._folders import Environment, state_folder
from headway._policy import parsed

_MOST_BYTES: Final = 32_000
_MOST_TABLES: Final = 100  # Each call is tried against every one.
_MOST_DOTS_IN_A_LINE: Final = 50  # tomllib's time and memory grow with the square of a dotted key's length.
_MOST_WILD_CHARACTERS: Final = 500  # What follows a `*` is tried at each position, and a `[a-z]` is slow to compile.


def is_trusted(content: bytes, environ: Environment = os.environ) -> bool:
    return os.path.exists(_marker(content, environ))


def trust(content: bytes) -> None:
    os.makedirs(state_folder(), 0o700, exist_ok=True)
    marker = _marker(content, os.environ)
    os.makedirs(os.path.dirname(marker), exist_ok=True)
    open(marker, "wb").close()


def revoke(content: bytes) -> None:
    with suppress(FileNotFoundError):
        os.remove(_marker(content, os.environ))


def parsed_untrusted(text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that apply without trust, and those left out. Raises if using the file could stall a hook."""
    if len(text.encode()) > _MOST_BYTES:
        raise _needs_trust(f"be {_MOST_BYTES // 1000} KB")
    if any(line.count(".") > _MOST_DOTS_IN_A_LINE for line in text.split("\n")):
        raise _needs_trust(f"have {_MOST_DOTS_IN_A_LINE} dots in a line")
    keys = parsed(text)
    skipped = remove_what_needs_trust(keys)
    if len(_tables(keys)) > _MOST_TABLES:
        raise _needs_trust(f"have {_MOST_TABLES} [tools] and [[match]] tables")
    if sum(len(re.sub(r"^[^*\[]*", "", glob)) for glob in _globs(keys)) > _MOST_WILD_CHARACTERS:
        raise _needs_trust(f"have {_MOST_WILD_CHARACTERS} characters from the first * or [ of each glob on")
    return keys, skipped


def remove_what_needs_trust(keys: dict[str, Any]) -> dict[str, Any]:
    """Takes out the words that would reach the model and the patterns that would run. Gives them by name."""
    removed = {"messages": keys.pop("messages", None)}
    removed |= {f"{name}.noise": table.pop("noise", None) for name, table in _tables(keys).items()}
    return {name: value for name, value in removed.items() if value}


def _tables(keys: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each `[tools.NAME]` and `[[match]]`. Whatever has another shape is left for validation to report."""
    matches = keys.get("match")
    tables = {f"tools.{name}": table for name, table in _as_table(keys.get("tools")).items()}
    tables |= {f"match[{n}]": table for n, table in enumerate(matches if isinstance(matches, list) else ())}
    return {name: _as_table(table) for name, table in tables.items()}


def _globs(keys: dict[str, Any]) -> list[str]:
    globs: list[object] = [*_as_table(keys.get("tools"))]
    for table in _tables(keys).values():
        globs += [table.get("tool"), table.get("command"), *_as_table(table.get("args")).values()]
    return [glob for glob in globs if isinstance(glob, str)]


def _as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _needs_trust(limit: str) -> PolicyError:
    return PolicyError(f"until you run `headway trust` on it, a project's policy may {limit} at most")


def _marker(content: bytes, environ: Environment) -> str:
    """An empty file. A change of format takes a new folder name."""
    from hashlib import sha256  # Slow to import, and most projects have no policy file.

    return os.path.join(state_folder(environ), "trusted-1", sha256(content).hexdigest())
