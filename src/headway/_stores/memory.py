"""Ledgers in this process."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from typing import Any, Final

from headway._core.state import Codec, State
from headway._stores import forks
from headway._stores.base import Store, T
from headway._stores.options import Options

MOST_UNPACKED: Final = 1000
"""Ledgers that are ready for use hold their latest text. The idler ones are packed, at a fraction of the size."""


class MemoryStore(Store):
    def __init__(self, codec: Codec, max_conversations: int) -> None:
        self._codec = codec
        self._most = max_conversations
        self._ledgers: OrderedDict[str, State] = OrderedDict()
        self._packed: OrderedDict[str, bytes] = OrderedDict()
        self._lock = Lock()
        forks.watch(self)

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._lock:
            ledger = self._ledgers.get(key)
            if ledger is None:
                ledger = self._bring_in(key)
            else:
                self._ledgers.move_to_end(key)
            return change(ledger, *args)

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        return self.update(key, change, args)

    def read(self, key: str) -> State | None:
        with self._lock:
            packed = self._packed.get(key)
            return self._ledgers.get(key) if packed is None else self._codec.load(packed)

    def drop(self, key: str) -> None:
        with self._lock:
            self._ledgers.pop(key, None)
            self._packed.pop(key, None)

    def before_fork(self) -> None:
        """A lock that another thread held would stay held in the child."""
        self._lock.acquire()

    def after_fork(self) -> None:
        self._lock.release()

    def _bring_in(self, key: str) -> State:
        packed = self._packed.pop(key, None)
        ledger = self._ledgers[key] = State() if packed is None else self._codec.load(packed)
        if len(self._ledgers) + len(self._packed) > self._most:
            (self._packed or self._ledgers).popitem(last=False)
        if len(self._ledgers) > MOST_UNPACKED:
            idle_key, idle = self._ledgers.popitem(last=False)
            self._packed[idle_key] = self._codec.dump(idle)
        return ledger


class SealedMemoryStore(MemoryStore):
    """For a policy that keeps no excerpts: no text outlives the call that brought it."""

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        def change_and_seal(ledger: State) -> T:
            try:
                return change(ledger, *args)
            finally:
                self._codec.seal(ledger)

        return super().update(key, change_and_seal, ())


def from_url(url: str, codec: Codec) -> MemoryStore:
    place, _, query = url.partition("?")
    if place != "memory://":
        raise ValueError("store: memory:// takes no name or path; each Guard has a memory of its own")
    options = Options.of_query(query)
    most = options.count("max_conversations", 10_000)
    options.refuse_the_rest()
    return (MemoryStore if codec.excerpts else SealedMemoryStore)(codec, most)
