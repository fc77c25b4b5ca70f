"""The projects' policy files that the user trusts.

Trust is in the content, not the path: a `git pull` that changes the file ends it, and another work tree shares it.
A policy names no other file, so the same text means the same wherever it lies.
"""

import os
from contextlib import suppress

from headway._folders import Environment, state_folder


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


def _marker(content: bytes, environ: Environment) -> str:
    """An empty file. A change of format takes a new folder name."""
    from hashlib import sha256  # Slow to import, and most projects have no policy file.

    return os.path.join(state_folder(environ), "trusted-1", sha256(content).hexdigest())
