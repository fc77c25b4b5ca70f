"""Ledgers in this process."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from typing import Any

from headway.core.ledger import Ledger
from headway.core.stored import Codec
from headway.stores.base import Store, T


class MemoryStore(Store):
    def __init__(self, max_conversations: int = 1000) -> None:
        self._most = max_conversations
        self._ledgers: OrderedDict[str, Ledger] = OrderedDict()
        self._lock = Lock()

    def update(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._lock:
            ledger = self._ledgers.get(key)
            if ledger is None:
                ledger = self._ledgers[key] = Ledger()
                if len(self._ledgers) > self._most:
                    self._ledgers.popitem(last=False)
            else:
                self._ledgers.move_to_end(key)
            return change(ledger, *args)

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        return self.update(key, change, args)

    def read(self, key: str) -> Ledger | None:
        return self._ledgers.get(key)

    def drop(self, key: str) -> None:
        with self._lock:
            self._ledgers.pop(key, None)


def from_url(url: str, codec: Codec) -> MemoryStore:
    return MemoryStore()
