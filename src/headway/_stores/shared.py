"""What the stores that processes share have in common.

An update reads a conversation's bytes, changes a copy, and writes it only if the bytes are still the same; otherwise
it starts again. No lock is held while Python runs, so a writer that stalls or dies holds nobody up.

Mostly the last writer was this very store. So the first try supposes that, and skips the read and the decoding.

Async code runs the same blocking steps in a worker thread.
"""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from headway._core import tally, turn
from headway._core.state import Codec, DamagedStateError, NewerStateError, State
from headway._core.tally import Counts
from headway._core.verdict import Intervention
from headway._stores.base import Store, T
from headway._stores.log import Logged, entry_of
from headway._stores.masking import loaded
from headway._stores.missed import Missed, backlog_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FULL_WAIT_EVERY_SECONDS: Final = 5
_MOST_REMEMBERED: Final = 256

_unspent: Final[ContextVar[float]] = ContextVar("headway_unspent")
"""What a call's update left of its timeout, for its entry in the log."""


class Stored(NamedTuple):
    data: bytes | None
    stale: bool = False
    """Another server wrote it, and later writes may have been lost with that server."""


class SharedStore(Store):
    workers = 1
    """How many threads serve async callers. A key always has the same one, which keeps its calls in order."""

    def __init__(self, codec: Codec, database: object, timeout: float, ttl: float) -> None:
        self._codec, self._database, self._timeout, self._ttl = codec, database, timeout, ttl
        self._hasty_until: float | None = None
        self._backlog = backlog_of(database)
        self._last_written: OrderedDict[str, tuple[bytes, State]] = OrderedDict()

    def fetch(self, key: str, deadline: float) -> Stored:
        raise NotImplementedError

    def swap(
        self, key: str, old: Stored, new: bytes | None, ttl: float, counts: Counts | None, deadline: float
    ) -> bool:
        """If `old` is what is stored, write or delete the value, and add the counts."""
        raise NotImplementedError

    def append(self, entry: Logged, deadline: float) -> None:
        raise NotImplementedError

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._waiting() as deadline:
            return self._update(key, change, args, deadline)

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._waiting() as deadline:
            return await self._in_worker(key, self._update, key, change, args, deadline)

    def read(self, key: str) -> State | None:
        missed = self._backlog.get(key)
        with self._waiting() as deadline:
            stored = self.fetch(key, deadline)
        return None if stored.data is None else self._decoded(stored, missed)

    def drop(self, key: str) -> None:
        with self._waiting() as deadline:
            with suppress(DamagedStateError):
                self._decoded(self.fetch(key, deadline), None)  # Raises for a newer Headway's state, which must stay.
            self._overwrite(key, None, self._ttl, deadline)

    def miss(self, key: str, change: Callable[..., object], args: tuple[Any, ...]) -> None:
        self._backlog.add(key, (change, args), self.write_missed)

    def write_missed(self, key: str) -> None:
        with suppress(NewerStateError, DamagedStateError):  # No later try would do better.
            self._update(key, lambda state: None, (), monotonic() + self._timeout)

    def log(self, event: Intervention, key: str | None = None) -> None:
        self.append(entry_of(event, key), monotonic() + _unspent.get(self._timeout))

    async def alog(self, event: Intervention, key: str | None = None) -> None:
        await self._in_worker(key, self.append, entry_of(event, key), monotonic() + _unspent.get(self._timeout))

    async def get(self, key: str) -> bytes | None:
        with self._waiting() as deadline:
            return (await self._in_worker(key, self.fetch, key, deadline)).data

    async def put(self, key: str, data: bytes, ttl: float | None = None) -> None:
        with self._waiting() as deadline:
            await self._in_worker(key, self._overwrite, key, data, ttl or self._ttl, deadline)

    def _update(self, key: str, change: Callable[..., T], args: tuple[Any, ...], deadline: float) -> T:
        last = self._last_written.pop(key, None)  # Taken out, as `change` spoils it if the guess is wrong.
        last = None if self._backlog.get(key) else last
        for _ in _contest(deadline, free_tries=1 + bool(last)):
            missed = damage = None
            if last:
                stored, state = Stored(last[0]), last[1]
            else:
                stored, missed = self.fetch(key, deadline), self._backlog.get(key)
                try:
                    state = self._decoded(stored, missed)
                except DamagedStateError as error:
                    state, damage = State(), error
            result, new = change(state, *args), self._codec.dump(state)
            if missed:
                missed.applied_in.add(new)
            counts = tally.take(state)
            if stored == Stored(new) and not (last or (counts and counts.loops)):
                break
            if self.swap(key, stored, new, self._ttl, counts, deadline):
                self._hasty_until = None  # Only a write shows that it is back: a locked database can still be read.
                break
            last = None
        if missed:
            self._backlog.settle(key, missed)
        self._last_written[key] = new, state
        if len(self._last_written) > _MOST_REMEMBERED:
            self._last_written.popitem(last=False)
        if damage:
            raise DamagedStateError(f"{damage}; the conversation starts afresh")
        return result

    def _overwrite(self, key: str, new: bytes | None, ttl: float, deadline: float) -> None:
        for _ in _contest(deadline):
            old = self.fetch(key, deadline)
            if (old.data is None and new is None) or self.swap(key, old, new, ttl, None, deadline):
                self._hasty_until = None
                return

    def _decoded(self, stored: Stored, missed: Missed | None) -> State:
        state = State() if stored.data is None else loaded(self._codec, stored.data)
        if stored.stale:  # The lost writes may have been an edit, or the start of a turn.
            turn.start_turn(state, None, "event")
            turn.missed(state)
        if missed and stored.data not in missed.applied_in:
            for change, args in missed.corrections:
                change(state, *args)
        return state

    @contextmanager
    def _waiting(self) -> Iterator[float]:
        """Gives one call's deadline. While the store is not answering, most calls wait a tenth as long.

        Every call still tries, so the first one after the store is back is guarded.
        """
        now, seconds = monotonic(), self._timeout
        if (hasty_until := self._hasty_until) is not None:
            if now < hasty_until:
                seconds /= 10
            else:
                self._hasty_until = now + _FULL_WAIT_EVERY_SECONDS
        try:
            yield now + seconds
        except TimeoutError:
            self._hasty_until = self._hasty_until or monotonic() + _FULL_WAIT_EVERY_SECONDS
            raise
        _unspent.set(now + seconds - monotonic())

    async def _in_worker(self, key: str | None, job: Callable[..., T], *args: object) -> T:
        import asyncio

        worker = _worker(os.getpid(), self._database, hash(key) % self.workers)
        return await asyncio.get_running_loop().run_in_executor(worker, job, *args)


def pauses(until: float) -> Iterator[float]:
    """Seconds to wait between tries. Random, so that rivals part, and short, so that none starves."""
    ceiling = 0.0005
    while monotonic() < until:
        yield ceiling * os.urandom(1)[0] / 255
        ceiling = min(ceiling * 2, 0.008)


def _contest(deadline: float, free_tries: int = 1) -> Iterator[object]:
    """Yields for each try at a swap."""
    yield from range(free_tries)
    yield from map(sleep, pauses(deadline))
    raise BlockingIOError("others kept changing the conversation until the timeout")


@lru_cache(maxsize=256)
def _worker(process: int, database: object, number: int) -> "Executor":
    """A thread of our own, so that no call queues behind an agent's blocking tools. A forked child needs new ones."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1, "headway")
