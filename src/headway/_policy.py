"""A policy, from Python or from TOML."""

import os
from typing import Any

from headway._core.settings import PolicyError, validated

_MOST_BYTES = 1_000_000


class Policy:
    """When the guard advises, refuses and stops.

    The keyword arguments are the keys of `headway.toml`, with dicts for its tables: see docs/policy.md.
    """

    def __init__(self, **settings: Any) -> None:
        self._settings = validated(settings)

    @classmethod
    def preset(cls, name: str, **settings: Any) -> "Policy":
        """`default`, `redcode` or `openclaw`, with any further settings on top."""
        return cls(preset=name, **settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        """Read a TOML file. Whatever is wrong with it raises a PolicyError that names the file."""
        import tomllib  # Slow to import, and most hook processes have no file to read.

        try:
            with open(path, encoding="utf-8-sig") as file:
                text = file.read(_MOST_BYTES + 1)
            if len(text) > _MOST_BYTES:
                raise PolicyError("a policy file may be 1 MB at most")
            policy = cls()
            policy._settings = validated(tomllib.loads(text))
        except UnicodeDecodeError:
            raise PolicyError(f"{path}: not UTF-8 text; save it as UTF-8") from None
        except RecursionError:
            raise PolicyError(f"{path}: nested too deeply") from None
        except OSError as error:
            raise PolicyError(f"{path}: {error.strerror}") from None
        except ValueError as error:
            raise PolicyError(f"{path}: {error}") from None
        return policy

    def __repr__(self) -> str:
        return f"<Policy preset={self._settings.preset} mode={self._settings.mode}>"
