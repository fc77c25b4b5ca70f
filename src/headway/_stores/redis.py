"""Conversations in Redis or Valkey, for a fleet."""

import asyncio
from time import monotonic, time
from typing import Any, Final

import msgspec

from headway._core.state import Codec
from headway._core.verdict import Intervention
from headway._stores.base import T
from headway._stores.log import MOST_ENTRIES, Logged, entry_of
from headway._stores.shared import SharedStore, Steps, Stored, Swap

try:
    from headway._stores import redis_clients
    from headway._stores.redis_url import Location, located
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("store: Redis needs the package redis; install Headway's `redis` extra") from error

# The scripts are sent whole each time: they are short, and a restarted or promoted server has forgotten them.
#
# A replica or a snapshot may lack the last writes. So each value ends in a stamp: a marker with the stamp's version,
# then 16 digits of the replication id, which changes at every promotion and restart. A value with another server's
# stamp is stale. A user who may not run INFO neither writes nor checks stamps.
_EXCHANGE: Final = rb"""
local info = redis.pcall('INFO', 'replication')
local server = type(info) == 'string' and info:match('master_replid:(%x+)')
local stamp = server and '\0hdwy:1:' .. server:sub(1, 16) or ''
local state, stale = redis.call('GET', KEYS[1]), '0'
if state and state:sub(-24, -17) == '\0hdwy:1:' then
  if server and state:sub(-24) ~= stamp then stale = '1' end
  state = state:sub(1, -25)
end
if ARGV[1] ~= stale or ARGV[2] ~= (state or '') then return {stale, state} end
if ARGV[3] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[3] .. stamp, 'PX', ARGV[4]) end
"""
# The log is a sorted set of JSON entries, scored by when they expire. A user who may not add to it keeps no log.
_LOG: Final = b"""
if type(redis.pcall('ZADD', KEYS[1], ARGV[1], ARGV[2])) == 'table' then return end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[3])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, ARGV[4])
redis.call('PEXPIREAT', KEYS[1], redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2])
"""
_LOG_KEY: Final = "log:1"
"""With its format's version. A conversation's key starts with a digit."""
_READ_LOG_SECONDS: Final = 10


class RedisStore(SharedStore):
    def __init__(self, location: Location, codec: Codec) -> None:
        self._server, self._prefix, self._ttl, self._log_ttl = location
        super().__init__(codec, self._server.timeout, (self._server._replace(timeout=0), self._prefix))

    def exchange(self, key: str, swap: Swap | None, deadline: float) -> Stored | None:
        return _stored(redis_clients.send(self._server, self._exchange(key, swap), deadline))

    async def arun(self, key: str, steps: Steps[T], deadline: float) -> T:
        on_loop, reply = await redis_clients.OnLoop.current(), None
        lane = on_loop.lane(self._server, key)
        try:
            async with asyncio.timeout(deadline - monotonic()):
                await lane.acquire()
        except TimeoutError as error:
            raise redis_clients.plain_error(self._server, error) from None
        try:
            while True:
                request = steps.send(reply)
                if isinstance(request, float):
                    await asyncio.sleep(request)
                else:
                    reply = _stored(await on_loop.send(self._server, self._exchange(key, request), deadline))
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        finally:
            lane.release()

    def log(self, event: Intervention) -> None:
        redis_clients.send(self._server, self._log(event), self.log_deadline())

    async def alog(self, event: Intervention) -> None:
        on_loop = await redis_clients.OnLoop.current()
        await on_loop.send(self._server, self._log(event), self.log_deadline())

    def close(self) -> None:
        redis_clients.close(self._server)

    def _exchange(self, key: str, swap: Swap | None) -> redis_clients.Command:
        args = (int(swap.old.stale), swap.old.data or b"", swap.new or b"", round(self._ttl * 1000)) if swap else ()
        return "EVAL", _EXCHANGE, 1, self._prefix + key, *args

    def _log(self, event: Intervention) -> redis_clients.Command:
        entry = entry_of(event)
        now, expires = round(entry.time * 1000), round((entry.time + self._log_ttl) * 1000)
        return "EVAL", _LOG, 1, self._prefix + _LOG_KEY, expires, msgspec.json.encode(entry), now, -MOST_ENTRIES - 1


def _stored(reply: Any) -> Stored | None:
    return None if reply is None else Stored(reply[1], reply[0] == b"1")


def from_url(url: str, codec: Codec) -> RedisStore:
    return RedisStore(located(url), codec)


def read_log(url: str) -> list[Logged]:
    server, prefix, *_ = located(url)
    server = server._replace(timeout=max(server.timeout, _READ_LOG_SECONDS))
    command = "ZRANGEBYSCORE", prefix + _LOG_KEY, round(time() * 1000), "+inf"
    found = redis_clients.send(server, command, monotonic() + server.timeout)
    return sorted((msgspec.json.decode(entry, type=Logged) for entry in found), key=lambda entry: entry.time)
