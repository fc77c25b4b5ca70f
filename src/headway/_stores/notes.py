"""A few bytes by key, kept beside the conversations: in the same store, for the same time. The last write wins."""

from collections import OrderedDict
from typing import Protocol, cast

from headway._core.state import Codec
from headway._stores import memory, open_store
from headway._stores.shared import SharedStore, Steps, Swap, next_pause, pauses


class Notes(Protocol):
    """A key must not start with a digit, as a conversation's does. An outage raises."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, data: bytes) -> None: ...

    def close(self) -> None: ...


def open_notes(url: str | None) -> Notes:
    url = url or "memory://"
    if url.startswith("memory://"):
        return _InMemory(memory.capacity_in(url))
    return _Shared(cast(SharedStore, open_store(url, cast(Codec, None))))  # Only a conversation needs the codec.


class _InMemory:
    def __init__(self, most: int) -> None:
        self._most = most
        self._notes: OrderedDict[str, bytes] = OrderedDict()

    async def get(self, key: str) -> bytes | None:
        if key in self._notes:
            self._notes.move_to_end(key)
        return self._notes.get(key)

    async def put(self, key: str, data: bytes) -> None:
        self._notes.pop(key, None)
        self._notes[key] = data
        if len(self._notes) > self._most:
            self._notes.popitem(last=False)

    def close(self) -> None:
        pass


class _Shared:
    def __init__(self, store: SharedStore) -> None:
        self._store = store

    async def get(self, key: str) -> bytes | None:
        def steps() -> Steps[bytes | None]:
            return cast(bytes | None, (yield None).data)

        with self._store.patience.waiting() as deadline:
            return await self._store.arun(key, steps(), deadline)

    async def put(self, key: str, data: bytes) -> None:
        def steps() -> Steps[None]:
            waits, stored = pauses(deadline), (yield None)
            while stored := (yield Swap(stored, data)):
                yield next_pause(waits)
            self._store.patience.answered()

        with self._store.patience.waiting() as deadline:
            await self._store.arun(key, steps(), deadline)

    def close(self) -> None:
        self._store.close()
