"""redis-py's clients, and a command sent through one by a deadline.

The clients belong to the process, so a Guard made for each request opens no new connection.

redis-py's timeouts bound one read, and a command may also look up a name, connect, log in, ask Sentinel or map a
cluster. So a command runs in a thread or task of its own, and its caller leaves at the deadline. The command goes on,
and a connection or a map that was too slow for one call is there for the next.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from functools import lru_cache
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from types import ModuleType
from typing import Any, Final

import redis
import redis.asyncio
from redis.backoff import NoBackoff

from headway._stores.redis_url import Server

Command = tuple[object, ...]

_LANES: Final = 32
_MOST_OVERDUE: Final = 64
_MOST_IDLE_THREADS: Final = 32


def send(server: Server, command: Command, deadline: float) -> Any:
    """A failed command is tried once more, on a new connection. Each of ours is safe to repeat."""

    def job() -> Any:
        try:
            return _blocking(server).execute_command(*command)
        except Exception:
            if pool := _pool_to_drop(server, _blocking):
                pool.disconnect(inuse_connections=False)
            if monotonic() >= deadline:
                raise
            return _blocking(server).execute_command(*command)

    try:
        return _Runner.run(job, deadline)
    except Exception as error:
        raise plain_error(server, error) from None


def close(server: Server) -> None:
    if pool := _pool_to_drop(server, _blocking):
        pool.disconnect(inuse_connections=False)


def plain_error(server: Server, error: Exception) -> OSError:
    """A built-in error that names the server. In a failover, redis-py raises more kinds than its own."""
    # Sentinel's error quotes each client, and in some versions its password with it.
    cause = re.sub(r"<redis\..*?\)> - ", "", str(error))
    if isinstance(error, (redis.TimeoutError, TimeoutError)):
        return TimeoutError(f"{server}: {cause or 'no answer within the timeout'}")
    return (ConnectionError if isinstance(error, redis.ConnectionError) else OSError)(f"{server}: {cause}")


def _pool_to_drop(server: Server, client_of: Callable[[Server], Any]) -> Any:
    """After a failover, open connections may lead to a replica, or to nothing. A new one finds the new primary.

    A cluster's nodes redirect, and its client keeps its own map.
    """
    return None if server.layout == "+cluster" else client_of(server).connection_pool


def _new_client(server: Server, package: ModuleType) -> Any:
    """`package` is `redis` or `redis.asyncio`."""
    # RESP2 leaves out the maintenance notices that lengthen redis-py's timeouts. Its own cap is 100 connections.
    common = {"socket_timeout": server.timeout, "socket_connect_timeout": server.timeout, "protocol": 2}
    common |= {"max_connections": 10_000, "retry": package.retry.Retry(NoBackoff(), 0)}
    settings = dict(server.settings)
    if server.layout == "+cluster":
        nodes = [package.cluster.ClusterNode(*address) for address in server.addresses]
        return package.RedisCluster(startup_nodes=nodes, require_full_coverage=False, **common, **settings)
    if server.layout == "+sentinel":
        username, password = server.sentinel_login
        tls = {name: value for name, value in settings.items() if name.startswith("ssl")}
        for_sentinels = common | tls | {"username": username or None, "password": password or None}
        return package.Sentinel(server.addresses, sentinel_kwargs=for_sentinels).master_for(
            server.service, **common, **settings
        )
    host, port = server.addresses[0]
    return package.Redis(host=host, port=port, **common, **settings)


@lru_cache(maxsize=64)
def _blocking(server: Server) -> Any:
    return _new_client(server, redis)


class _Runner:
    """A thread that runs commands. Python's own pool takes no work once the main thread has ended."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Any]]] = SimpleQueue()
        Thread(target=self._serve, name="headway-redis", daemon=True).start()

    @classmethod
    def run(cls, job: Callable[[], Any], deadline: float) -> Any:
        _overdue.difference_update([outcomes for outcomes in _overdue.copy() if not outcomes.empty()])
        if len(_overdue) >= _MOST_OVERDUE:
            raise TimeoutError("earlier calls are still waiting for an answer")
        try:
            runner = _idle.pop()
        except IndexError:
            runner = cls()
        outcomes: SimpleQueue[Any] = SimpleQueue()
        runner._jobs.put((job, outcomes))
        try:
            outcome = outcomes.get(timeout=max(0, deadline - monotonic()))
        except Empty:
            _overdue.add(outcomes)
            raise TimeoutError from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _serve(self) -> None:
        needed = True
        while needed:
            job, outcomes = self._jobs.get()
            try:
                outcome = job()
            except Exception as error:
                outcome = error
            if needed := len(_idle) < _MOST_IDLE_THREADS:
                _idle.append(self)
            outcomes.put(outcome)


class OnLoop:
    """The async clients of one event loop, as no other can use their sockets."""

    def __init__(self) -> None:
        self._clients: dict[Server, Any] = {}
        self._lanes: dict[tuple[Server, int], asyncio.Lock] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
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

    def lane(self, server: Server, key: str) -> asyncio.Lock:
        """Keeps a conversation's parallel calls in order instead of in contest, and bounds the connections."""
        return self._lanes.setdefault((server, hash(key) % _LANES), asyncio.Lock())

    async def send(self, server: Server, command: Command, deadline: float) -> Any:
        task = asyncio.create_task(self._job(server, command, deadline))
        self._tasks.add(task)
        task.add_done_callback(self._finish)
        await asyncio.wait([task], timeout=deadline - monotonic())
        try:
            if not task.done():
                raise TimeoutError
            return task.result()
        except Exception as error:
            raise plain_error(server, error) from None

    async def _job(self, server: Server, command: Command, deadline: float) -> Any:
        try:
            return await self._client(server).execute_command(*command)
        except Exception:
            if pool := _pool_to_drop(server, self._client):
                await pool.disconnect(inuse_connections=False)
            if monotonic() >= deadline:
                raise
            return await self._client(server).execute_command(*command)

    def _finish(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio would log the error of a command whose caller has left.

    def _client(self, server: Server) -> Any:
        if server not in self._clients:
            self._clients[server] = _new_client(server, redis.asyncio)
        return self._clients[server]

    async def _close_at_shutdown(self) -> AsyncIterator[None]:
        """`asyncio.run` closes unfinished async generators: the only notice that a loop gives of its end."""
        try:
            yield
        finally:
            while self._clients:
                server, client = self._clients.popitem()
                sentinels = client.connection_pool.sentinel_manager.sentinels if server.layout == "+sentinel" else []
                for each in (client, *sentinels):
                    await each.aclose()


_by_loop: Final[dict[asyncio.AbstractEventLoop, OnLoop]] = {}
_idle: Final[list[_Runner]] = []
_overdue: Final[set[SimpleQueue[Any]]] = set()


def _start_afresh_in_child() -> None:
    """The threads are gone, and one may have held a client's lock."""
    _idle.clear()
    _overdue.clear()
    _blocking.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_in_child)
