"""What a store must do."""

from collections.abc import Callable
from typing import Any, TypeVar

from headway._core.state import State
from headway._core.verdict import Intervention

T = TypeVar("T")


class Store:
    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        """Apply `change(ledger, *args)` to one ledger, atomically. It may be tried more than once."""
        raise NotImplementedError

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        """As `update`, without blocking the event loop."""
        raise NotImplementedError

    def read(self, key: str) -> State | None:
        raise NotImplementedError

    def drop(self, key: str) -> None:
        raise NotImplementedError

    def log(self, event: Intervention) -> None:
        """Keep an intervention, if this store keeps any."""

    async def alog(self, event: Intervention) -> None:
        """As `log`, without blocking the event loop."""

    def close(self) -> None:
        """Let go of files and sockets now, as a process must before `os._exit`. The next use opens them again."""
