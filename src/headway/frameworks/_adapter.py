"""What every adapter starts with: the import of its framework, its two options, and a shield for its own faults."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Literal, get_args

from headway._core.policy import Rescue
from headway._guard import Conversation, Guard

OnStop = Literal["end", "raise"]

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
        self.shield = Shield(Conversation(self.guard, "headway-adapter", None))
        """For a fault that comes before its turn is known."""

    def cannot_ask_again(self, why: str) -> None:
        """Warn if the policy asks for what will not happen."""
        rescue, usual = self.guard.policy.rescue, Rescue()
        keys = (key for key in Rescue.__struct_fields__ if getattr(rescue, key) not in (getattr(usual, key), 0))
        if named := ", ".join(keys):
            warnings.warn(f"[rescue] {named}: no effect, since {why}", RuntimeWarning, stacklevel=3)

    def __deepcopy__(self, memo: object) -> "Options":
        """A framework that copies an agent must not copy the guard, which is there to be shared."""
        return self


class Shield:
    """Hands an exception to the guard as a fault. The user's code and the framework's never run inside one."""

    def __init__(self, chat: Conversation) -> None:
        self._chat = chat

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if isinstance(error, Exception):
            self._chat.faulted("a framework adapter", error)
        return isinstance(error, Exception)
