"""What every adapter starts with: the import of its framework, its two options, and a shield for its own faults."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Literal, get_args

from headway._faults import FaultLog
from headway._guard import Guard

OnStop = Literal["end", "raise"]

_faults = FaultLog()
_default_guard = Guard()
"""Shared, so that a count survives a handoff, or a pause after which the program builds its agent again."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Say which extra to install when the framework is missing or too old."""
    try:
        yield
    except ImportError as error:
        message = f"This adapter needs its framework: pip install 'headway[{extra}]' ({error})"
        raise type(error)(message, name=error.name) from error


class Options:
    def __init__(self, guard: Guard | None, on_stop: OnStop) -> None:
        if not isinstance(guard, Guard | None):
            raise TypeError(f"guard must be a headway.Guard, not {type(guard).__name__}")
        if on_stop not in get_args(OnStop):
            raise ValueError(f"on_stop must be 'end' or 'raise', not {on_stop!r}")
        self.guard = guard or _default_guard
        self.raises = on_stop == "raise"

    def __deepcopy__(self, memo: object) -> "Options":
        """A framework that copies an agent must not copy the guard, which is there to be shared."""
        return self


class Shield:
    """Logs and drops an exception. The user's code and the framework's never run inside one."""

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        _faults.report(self._where, error)
        return True
