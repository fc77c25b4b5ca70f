"""redis-py's clients, and a command sent through one by a deadline.

The clients belong to the process, so a Guard made for each request opens no new connection.

redis-py's timeouts bound one read, and a command may also look up a name, connect, log in, ask Sentinel or map a
cluster. So a command runs in another thread, and its caller leaves at the deadline. The command goes on, and a
connection or a map that was too slow for one call is there for the next. The threads are kept, as starting one costs
more than the command. Python's own pool would hold up the program's exit, and takes no work once the main thread ends.
"""

import os
import re
from functools import lru_cache
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any, Final

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from headway._stores.redis_url import Server

_MOST_IDLE_THREADS: Final = 32
_Jobs = SimpleQueue[tuple[Server, tuple[object, ...], SimpleQueue[Any]]]


def send(server: Server, deadline: float, *command: object) -> Any:
    outcomes: SimpleQueue[Any] = SimpleQueue()
    if (seconds := deadline - monotonic()) > 0:
        idle = _idle_threads(os.getpid())
        try:
            jobs = idle.pop()
        except IndexError:
            Thread(target=_serve, args=(jobs := SimpleQueue(), idle), name="headway-redis", daemon=True).start()
        jobs.put((server, command, outcomes))
    try:
        outcome = outcomes.get(timeout=max(seconds, 0))
    except Empty:
        outcome = TimeoutError(f"{server}: no answer within the timeout")
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def keys(server: Server, pattern: str) -> list[bytes]:
    """From every node of a cluster. It is for a command, and has no deadline."""
    try:
        return list(_client(os.getpid(), server).scan_iter(pattern, 1000))
    except Exception as error:
        raise _plain_error(server, error) from None


def close(server: Server) -> None:
    if server.layout != "+cluster":  # Its client can only close the connections that other guards are using too.
        _client(os.getpid(), server).connection_pool.disconnect(inuse_connections=False)


def _serve(jobs: _Jobs, idle: list[_Jobs]) -> None:
    is_needed = True
    while is_needed:
        server, command, outcomes = jobs.get()
        try:
            outcome = _client(os.getpid(), server).execute_command(*command)
        except Exception as error:
            outcome = _plain_error(server, error)
        if is_needed := len(idle) < _MOST_IDLE_THREADS:
            idle.append(jobs)
        outcomes.put(outcome)


@lru_cache(maxsize=1)
def _idle_threads(process: int) -> list[_Jobs]:
    """A forked child has none of its parent's."""
    return []


def _plain_error(server: Server, error: Exception) -> OSError:
    """A built-in error that names the server. In a failover, redis-py raises more kinds than its own."""
    # Sentinel's error quotes each client, and in some versions its password with it.
    cause = re.sub(r"<redis\..*?\)> - ", "", str(error))
    if isinstance(error, redis.TimeoutError):
        return TimeoutError(f"{server}: {cause}")
    return (ConnectionError if isinstance(error, redis.ConnectionError) else OSError)(f"{server}: {cause}")


@lru_cache(maxsize=64)
def _client(process: int, server: Server) -> Any:
    """A forked child needs its own, as a thread that is gone may have held a client's lock."""
    # After a failover an open connection may lead to a replica, or to nothing. Each of our commands is safe to repeat.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError, redis.ReadOnlyError))
    # RESP2 leaves out the maintenance notices that lengthen redis-py's timeouts. Its own cap is 100 connections.
    common: dict[str, Any] = {"retry": retry, "protocol": 2, "max_connections": 1000}
    common |= {"socket_timeout": server.timeout, "socket_connect_timeout": server.timeout}
    settings = dict(server.settings)
    if server.layout == "+cluster":
        nodes = [redis.cluster.ClusterNode(*address) for address in server.addresses]  # type: ignore[no-untyped-call]
        return redis.RedisCluster(startup_nodes=nodes, require_full_coverage=False, **common, **settings)
    if server.layout == "+sentinel":
        username, password = server.sentinel_login
        tls = {name: value for name, value in settings.items() if name.startswith("ssl")}
        for_sentinels = common | tls | {"username": username or None, "password": password or None}
        sentinels = redis.Sentinel(server.addresses, sentinel_kwargs=for_sentinels)
        return sentinels.master_for(server.service, **common, **settings)
    [(host, port)] = server.addresses
    return redis.Redis(host=host, port=port, **common, **settings)
