"""What every store has: its methods, and options in its URL."""

from collections.abc import Callable, Iterable
from typing import Any, Final, TypeVar

from headway._core.state import State
from headway._core.verdict import Intervention

T = TypeVar("T")
DAY: Final = 86_400.0
LOG_TTL: Final = 30 * DAY
_LEAST: Final = 0.001
_MOST: Final = 1e9


class Store:
    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        """Apply `change(state, *args)` to one conversation, atomically. It may be tried more than once."""
        raise NotImplementedError

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        """As `update`, without blocking the event loop."""
        raise NotImplementedError

    def read(self, key: str) -> State | None:
        raise NotImplementedError

    def drop(self, key: str) -> None:
        raise NotImplementedError

    def miss(self, key: str, change: Callable[..., object], args: tuple[Any, ...]) -> None:
        """Make up for an update that was lost. It never waits, so a store that can be slow applies it later."""
        raise NotImplementedError

    def log(self, event: Intervention, key: str | None = None) -> None:
        """Keep an intervention in the conversation that has this key, if this store keeps any."""

    async def alog(self, event: Intervention, key: str | None = None) -> None:
        """As `log`, without blocking the event loop."""

    async def get(self, key: str) -> bytes | None:
        """A note: a few bytes beside the conversations. Its key must not start with a digit, as theirs do."""
        raise NotImplementedError

    async def put(self, key: str, data: bytes, ttl: float | None = None) -> None:
        """The last write wins. By default a note lasts as long as an idle conversation."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of files and sockets now, as a process must before `os._exit`. The next use opens them again."""


class Options:
    """From the query of a store's URL. Errors quote no URL, as it may hold a password."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.unread: dict[str, str] = {}
        self._known: list[str] = []
        for name, value in pairs:
            if name in self.unread:
                raise ValueError(f"store: the option {name!r} is given twice")
            self.unread[name] = value

    @classmethod
    def of_query(cls, query: str) -> "Options":
        """For options that are all numbers, and so need no unquoting: urllib is slow to import."""
        return cls(pair.partition("=")[::2] for pair in query.split("&") if pair)

    def text(self, name: str, default: str) -> str:
        self._known.append(name)
        return self.unread.pop(name, default)

    def seconds(self, name: str, default: float) -> float:
        given = self.text(name, str(default))
        try:
            if _LEAST <= float(given) <= _MOST:
                return float(given)
        except ValueError:
            pass
        raise ValueError(f"store: {name} must be a number of seconds from {_LEAST} to {_MOST:,.0f}, not {given!r}")

    def count(self, name: str, default: int) -> int:
        given = self.text(name, str(default))
        if not (given.isdecimal() and 1 <= float(given) <= _MOST):
            raise ValueError(f"store: {name} must be a whole number from 1 to {_MOST:,.0f}, not {given!r}")
        return int(given)

    def refuse_the_rest(self) -> None:
        for name in self.unread:
            raise ValueError(f"store: there is no option {name!r}; choose from {', '.join(self._known)}")
