"""What the stores that processes share have in common.

An update reads a ledger's bytes, changes a copy, and writes it only if the bytes are still the same; otherwise it
starts again. No lock is held while Python runs, so a writer that stalls or dies holds nobody up.

Mostly the last writer was this very store. So the first try supposes that, and skips the read and the decoding.
"""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterator
from time import monotonic, sleep
from typing import Any, Final, Generic

from headway._core.state import Codec, DamagedStateError, State
from headway._core.turn import start_turn
from headway._stores.base import Store, T

_CONTEST_SECONDS: Final = 5
_FULL_WAIT_EVERY_SECONDS: Final = 5
_MOST_MISSED_TURNS: Final = 10_000
_MOST_REMEMBERED: Final = 256


def pauses(until: float) -> Iterator[float]:
    """Seconds to wait between tries. Random, so that rivals part, and short, so that none starves."""
    ceiling = 0.0005
    while monotonic() < until:
        yield ceiling * os.urandom(1)[0] / 255
        ceiling = min(ceiling * 2, 0.008)


class Patience:
    """How long to wait for a store. While it is not answering, most calls wait a tenth as long.

    Every call still tries, so the first one after the store is back is guarded.
    """

    def __init__(self, seconds: float) -> None:
        self.full = seconds
        self._hasty_until: float | None = None

    @property
    def worn(self) -> bool:
        return self._hasty_until is not None

    def seconds(self) -> float:
        hasty_until = self._hasty_until
        if hasty_until is not None:
            if monotonic() < hasty_until:
                return self.full / 10
            self._hasty_until = monotonic() + _FULL_WAIT_EVERY_SECONDS
        return self.full

    def ran_out(self) -> None:
        if self._hasty_until is None:
            self._hasty_until = monotonic() + _FULL_WAIT_EVERY_SECONDS

    def answered(self) -> None:
        self._hasty_until = None


class SharedStore(Store):
    def __init__(self, codec: Codec, timeout: float) -> None:
        self.codec = codec
        self.patience = Patience(timeout)
        self.last_written: OrderedDict[str, tuple[bytes, State]] = OrderedDict()
        self.missed_turns: OrderedDict[str, tuple[Any, ...]] = OrderedDict()
        """Turns whose start did not reach the store. Left so, the last turn's stop would hold through them."""

    def fetch(self, key: str, wait: float) -> bytes | None:
        raise NotImplementedError

    def swap(self, key: str, old: bytes | None, new: bytes | None, wait: float) -> bool:
        """Store `new` if `old` is still what is stored. None stands for nothing."""
        raise NotImplementedError

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        return Update(self, key, change, args).run(self.patience.seconds())

    def read(self, key: str) -> State | None:
        data = self.fetch(key, self.patience.seconds())
        return None if data is None else self.ledger_of(key, data)

    def drop(self, key: str) -> None:
        _Removal(self, key, start_turn, (None,)).run(self.patience.seconds())

    def ledger_of(self, key: str, data: bytes | None) -> State:
        ledger = State() if data is None else self.codec.load(data)
        if key in self.missed_turns:
            start_turn(ledger, *self.missed_turns.get(key, (None,)))
        return ledger


class Update(Generic[T]):
    """One change to one ledger, over as many tries as it takes. Only `run` does I/O, so async stores use the rest."""

    def __init__(self, store: SharedStore, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> None:
        self._store, self._key, self._change, self._args = store, key, change, args
        self._damage: str | None = None
        self._written: tuple[bytes, State] | None = None
        self._pauses: Iterator[float] | None = None

    def run(self, wait: float) -> T:
        store, key = self._store, self._key
        with self:
            if (guess := self.applied_to_last_written()) and store.swap(key, *guess, wait):
                return self.result
            while True:
                old = store.fetch(key, wait)
                new = self.applied_to(old)
                if new == old or store.swap(key, old, new, wait):
                    return self.result
                sleep(self.pause())

    def applied_to(self, old: bytes | None) -> bytes | None:
        try:
            ledger, self._damage = self._store.ledger_of(self._key, old), None
        except DamagedStateError as error:
            ledger, self._damage = State(), str(error)
        return self._applied(ledger)

    def applied_to_last_written(self) -> tuple[bytes, bytes | None] | None:
        """Old and new bytes, on a guess. The ledger is taken out, as it is of no use if the guess fails."""
        last = self._store.last_written.pop(self._key, None)
        if last is None or self._key in self._store.missed_turns:
            return None
        return last[0], self._applied(last[1])

    def _applied(self, ledger: State) -> bytes | None:
        self.result = self._change(ledger, *self._args)
        new = self._store.codec.dump(ledger)
        self._written = new, ledger
        return new

    def pause(self) -> float:
        self._pauses = self._pauses or pauses(monotonic() + _CONTEST_SECONDS)
        for seconds in self._pauses:
            return seconds
        raise TimeoutError(f"others kept changing the conversation for {_CONTEST_SECONDS} seconds")

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        store = self._store
        if failure is None:
            store.missed_turns.pop(self._key, None)
            if self._written is not None:
                _keep(store.last_written, self._key, self._written, _MOST_REMEMBERED)
            if self._damage is not None:
                raise DamagedStateError(f"{self._damage}; the conversation starts afresh")
        elif self._change is start_turn:
            _keep(store.missed_turns, self._key, self._args, _MOST_MISSED_TURNS)


class _Removal(Update[None]):
    """A new turn that keeps nothing. As an update, it leaves newer state alone, and is made up for if missed."""

    def _applied(self, ledger: State) -> None:
        self.result = None


def _keep(latest: OrderedDict[str, T], key: str, value: T, most: int) -> None:
    latest[key] = value
    if len(latest) > most:
        latest.popitem(last=False)
