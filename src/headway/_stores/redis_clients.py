"""Clients for a Redis URL. They belong to the process, so a Guard made for each request opens no new connection."""

import asyncio
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import Any, Final

import redis
import redis.asyncio

_LANES: Final = 32


def _settings(wait: float) -> dict[str, Any]:
    # A pool's connections retry nothing by default, and must not: a write whose reply was lost may have been made.
    # RESP2 leaves out the maintenance notices that lengthen redis-py's timeouts. Its own cap is 100 connections.
    return {"socket_timeout": wait, "socket_connect_timeout": wait, "protocol": 2, "max_connections": 10_000}


@lru_cache(maxsize=64)
def blocking(url: str, wait: float) -> redis.Redis:
    return redis.Redis.from_url(url, **_settings(wait))


class OnLoop:
    """The async clients of one event loop, as no other can use their sockets."""

    def __init__(self) -> None:
        self._clients: dict[tuple[str, float], redis.asyncio.Redis] = {}
        self._lanes: dict[tuple[str, int], asyncio.Lock] = {}
        self._life = self._close_at_shutdown()

    @classmethod
    async def current(cls) -> "OnLoop":
        loop = asyncio.get_running_loop()
        if loop not in _by_loop:
            for closed in [other for other in list(_by_loop) if other.is_closed()]:
                _by_loop.pop(closed, None)
            _by_loop[loop] = cls()
            await anext(_by_loop[loop]._life)
        return _by_loop[loop]

    def client(self, url: str, wait: float) -> redis.asyncio.Redis:
        if (url, wait) not in self._clients:
            self._clients[url, wait] = redis.asyncio.Redis.from_url(url, **_settings(wait))
        return self._clients[url, wait]

    def lane(self, url: str, key: str) -> asyncio.Lock:
        """Keeps a conversation's parallel calls in order instead of in contest, and bounds the connections."""
        return self._lanes.setdefault((url, hash(key) % _LANES), asyncio.Lock())

    async def _close_at_shutdown(self) -> AsyncIterator[None]:
        """`asyncio.run` closes unfinished async generators: the only notice that a loop gives of its end."""
        try:
            yield
        finally:
            while self._clients:
                await self._clients.popitem()[1].aclose()


_by_loop: Final[dict[asyncio.AbstractEventLoop, OnLoop]] = {}
