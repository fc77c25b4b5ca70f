"""A policy, from Python or from TOML."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

from headway._core.policy import PolicyError, Rescue, Wording, validated

MOST_BYTES: Final = 1_000_000


class Policy:
    """When the guard advises, refuses and stops.

    The keyword arguments are the keys of `headway.toml`, with dicts for its tables: see docs/policy.md.
    """

    def __init__(self, /, **settings: Any) -> None:
        self._settings = validated(settings)

    @classmethod
    def preset(cls, name: str, **settings: Any) -> "Policy":
        """`default`, `redcode` or `openclaw`, with any further settings on top."""
        return cls(preset=name, **settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        """Read a TOML file. Whatever is wrong with it raises a PolicyError that names the file."""
        with errors_naming(path), open(path, encoding="utf-8-sig") as file:
            return cls(**parsed(file.read(MOST_BYTES + 1)))

    @property
    def mode(self) -> str:
        """`enforce`, `refuse-only`, `observe` or `off`."""
        return self._settings.mode

    @property
    def rescue(self) -> Rescue:
        return self._settings.rescue

    @property
    def messages(self) -> Wording:
        return self._settings.messages

    def __repr__(self) -> str:
        return f"<Policy preset={self._settings.preset} mode={self.mode}>"


def parsed(text: str) -> dict[str, Any]:
    """The keys of a policy file, not yet validated."""
    import tomllib  # Slow to import, and most hook processes have no file to read.

    if len(text) > MOST_BYTES:
        raise PolicyError("a policy file may be 1 MB at most")
    return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))  # As `open` reads lines.


@contextmanager
def errors_naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turns whatever can go wrong with a policy file into a PolicyError that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise PolicyError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise PolicyError(f"{path}: nested too deeply") from None
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise PolicyError(f"{path}: {error}") from None
