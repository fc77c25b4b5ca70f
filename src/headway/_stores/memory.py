"""Conversations in this process."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from typing import Any, Final

from headway._core.state import Codec, State
from headway._stores.base import Options, Store, T
from headway._stores.forks import watch_forks

MOST_UNPACKED: Final = 100
"""A state in use holds up to 1.6 MB of text. Past this many, the idlest is packed into a fraction of the space."""


class MemoryStore(Store):
    def __init__(self, codec: Codec, max_conversations: int) -> None:
        self._codec = codec
        self._most = max_conversations
        self._ledgers: OrderedDict[str, State] = OrderedDict()
        self._packed: OrderedDict[str, bytes] = OrderedDict()
        self._notes: OrderedDict[str, bytes] = OrderedDict()
        self._lock = Lock()
        watch_forks(self)

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._lock:
            state = self._ledgers.get(key)
            if state is None:
                state = self._bring_in(key)
            else:
                self._ledgers.move_to_end(key)
            return change(state, *args)

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        return self.update(key, change, args)

    def miss(self, key: str, change: Callable[..., object], args: tuple[Any, ...]) -> None:
        with self._lock:
            change(self._ledgers.get(key) or self._bring_in(key), *args)

    def read(self, key: str) -> State | None:
        with self._lock:
            packed = self._packed.get(key)
            return self._ledgers.get(key) if packed is None else self._codec.load(packed)

    def drop(self, key: str) -> None:
        with self._lock:
            self._ledgers.pop(key, None)
            self._packed.pop(key, None)

    async def get(self, key: str) -> bytes | None:
        if key in self._notes:
            self._notes.move_to_end(key)
        return self._notes.get(key)

    async def put(self, key: str, data: bytes, ttl: float | None = None) -> None:
        self._notes[key] = data
        self._notes.move_to_end(key)
        if len(self._notes) > self._most:
            self._notes.popitem(last=False)

    def before_fork(self) -> None:
        """A lock that another thread held would stay held in the child."""
        self._lock.acquire()

    def after_fork(self) -> None:
        self._lock.release()

    def _bring_in(self, key: str) -> State:
        packed = self._packed.pop(key, None)
        state = self._ledgers[key] = State() if packed is None else self._codec.load(packed)
        if len(self._ledgers) + len(self._packed) > self._most:
            (self._packed or self._ledgers).popitem(last=False)
        if len(self._ledgers) > MOST_UNPACKED:
            idle_key, idle = self._ledgers.popitem(last=False)
            self._packed[idle_key] = self._codec.dump(idle)
        return state


class SealedMemoryStore(MemoryStore):
    """For a policy that keeps no excerpts: no text outlives the call that brought it."""

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        def change_and_seal(state: State) -> T:
            try:
                return change(state, *args)
            finally:
                self._codec.seal(state)

        return super().update(key, change_and_seal, ())


def from_url(url: str, codec: Codec) -> MemoryStore:
    place, _, query = url.partition("?")
    if place != "memory://":
        raise ValueError("store: memory:// takes no name or path; each Guard has a memory of its own")
    options = Options.of_query(query)
    most = options.count("max_conversations", 10_000)
    options.refuse_the_rest()
    return (MemoryStore if codec.excerpts else SealedMemoryStore)(codec, most)
