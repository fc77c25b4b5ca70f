"""What the stores that processes share have in common.

An update reads a conversation's bytes, changes a copy, and writes it only if the bytes are still the same; otherwise
it starts again. No lock is held while Python runs, so a writer that stalls or dies holds nobody up.

Mostly the last writer was this very store. So the first try supposes that, and skips the read and the decoding.

The steps of an update are a generator with no I/O, so that blocking and async code run the same ones.
"""

import os
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic, sleep
from typing import Any, Final, NamedTuple

from headway._core import turn
from headway._core.state import Codec, DamagedStateError, NewerStateError, State
from headway._stores.base import Store, T
from headway._stores.missed import Missed, backlog_of

_FULL_WAIT_EVERY_SECONDS: Final = 5
_MOST_REMEMBERED: Final = 256

_unspent: Final[ContextVar[float]] = ContextVar("headway_unspent")
"""What a call's update left of its timeout, for its entry in the log."""


class Stored(NamedTuple):
    data: bytes | None
    stale: bool = False
    """Another server wrote it, and later writes may have been lost with that server."""


class Swap(NamedTuple):
    old: Stored
    new: bytes | None


Steps = Generator[Swap | float | None, Any, T]
"""Yields a swap to try, seconds to sleep, or None to read. It is sent what `exchange` gave."""


def pauses(until: float) -> Iterator[float]:
    """Seconds to wait between tries. Random, so that rivals part, and short, so that none starves."""
    ceiling = 0.0005
    while monotonic() < until:
        yield ceiling * os.urandom(1)[0] / 255
        ceiling = min(ceiling * 2, 0.008)


class Patience:
    """How long a call may wait for a store. While it is not answering, most calls wait a tenth as long.

    Every call still tries, so the first one after the store is back is guarded.
    """

    def __init__(self, seconds: float) -> None:
        self.full = seconds
        self._hasty_until: float | None = None

    @contextmanager
    def waiting(self) -> Iterator[float]:
        """Gives one call's deadline, and notes if it passes."""
        now, seconds = monotonic(), self.full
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

    def answered(self) -> None:
        self._hasty_until = None


class SharedStore(Store):
    def __init__(self, codec: Codec, timeout: float, database: object) -> None:
        self._codec = codec
        self.patience = Patience(timeout)
        self._backlog = backlog_of(database)
        self._last_written: OrderedDict[str, tuple[bytes, State]] = OrderedDict()

    def exchange(self, key: str, swap: Swap | None, deadline: float) -> Stored | None:
        """Make the swap and give None, if its `old` is what is stored. Otherwise give what is stored."""
        raise NotImplementedError

    async def arun(self, key: str, steps: Steps[T], deadline: float) -> T:
        """As `run`, without blocking the event loop."""
        raise NotImplementedError

    def run(self, key: str, steps: Steps[T], deadline: float) -> T:
        reply = None
        while True:
            try:
                request = steps.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            if isinstance(request, float):
                sleep(request)
            else:
                reply = self.exchange(key, request, deadline)

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._updating() as deadline:
            steps: Steps[T] = self._update_steps(key, change, args, deadline)
            return self.run(key, steps, deadline)

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._updating() as deadline:
            steps: Steps[T] = self._update_steps(key, change, args, deadline)
            return await self.arun(key, steps, deadline)

    def read(self, key: str) -> State | None:
        missed = self._backlog.get(key)
        with self.patience.waiting() as deadline:
            stored = self.exchange(key, None, deadline)
        return None if stored is None or stored.data is None else self._decoded(stored, missed)

    def drop(self, key: str) -> None:
        """As an update, it leaves a newer Headway's state alone."""
        with self._updating() as deadline:
            self.run(key, self._update_steps(key, None, (), deadline), deadline)

    def miss(self, key: str, change: Callable[..., object], args: tuple[Any, ...]) -> None:
        self._backlog.add(key, (change, args), self.write_missed)

    def log_deadline(self) -> float:
        return monotonic() + _unspent.get(self.patience.full)

    def write_missed(self, key: str) -> None:
        deadline = monotonic() + self.patience.full
        with suppress(NewerStateError, DamagedStateError):  # No later try would do better.
            self.run(key, self._correction_steps(key, deadline), deadline)

    @contextmanager
    def _updating(self) -> Iterator[float]:
        with self.patience.waiting() as deadline:
            yield deadline
        _unspent.set(deadline - monotonic())

    def _update_steps(
        self, key: str, change: Callable[..., T] | None, args: tuple[Any, ...], deadline: float
    ) -> Steps[Any]:
        """With no `change`, the conversation is removed."""
        missed = self._backlog.get(key)
        last = self._last_written.pop(key, None)  # Taken out, as `change` spoils it if the guess is wrong.
        guessing = last is not None and missed is None
        stored, state = (Stored(last[0]), last[1]) if last and guessing else ((yield None), None)
        waits, damage = pauses(deadline), None
        while True:
            if state is None:
                try:
                    state, damage = self._decoded(stored, missed), None
                except DamagedStateError as error:
                    state, damage = State(), error
            result, new = (change(state, *args), self._codec.dump(state)) if change else (None, None)
            if missed:
                missed.applied_in = new
            if stored == Stored(new) and not guessing:
                break
            if (stored := (yield Swap(stored, new))) is None:
                self.patience.answered()  # Only a write shows that: a locked database can still be read.
                break
            if not guessing:
                yield next_pause(waits)
                stored = yield None
            state, guessing = None, False
        if missed:
            self._backlog.settle(key, missed)
        if new is not None:
            self._last_written[key] = new, state
            if len(self._last_written) > _MOST_REMEMBERED:
                self._last_written.popitem(last=False)
        if damage:
            raise DamagedStateError(f"{damage}; the conversation starts afresh")
        return result

    def _correction_steps(self, key: str, deadline: float) -> Steps[None]:
        waits, stored = pauses(deadline), (yield None)
        while stored and stored.data is not None and (missed := self._backlog.get(key)):
            if stored := (yield Swap(stored, self._codec.dump(self._decoded(stored, missed)))):
                yield next_pause(waits)

    def _decoded(self, stored: Stored, missed: Missed | None) -> State:
        state = State() if stored.data is None else self._codec.load(stored.data)
        if stored.stale:  # The lost writes may have been an edit, or the start of a turn.
            turn.start_turn(state, None, "event")
            turn.missed(state)
        if missed and (stored.data is None or stored.data != missed.applied_in):
            missed.apply(state)
        return state


def next_pause(waits: Iterator[float]) -> float:
    for seconds in waits:
        return seconds
    raise BlockingIOError("others kept changing the conversation until the timeout")
