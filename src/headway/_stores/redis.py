"""Conversations in Redis or Valkey, for a fleet."""

from time import monotonic, time
from typing import Final

import msgspec
from msgspec.structs import replace

from headway._core.state import Codec
from headway._stores.log import MOST_ENTRIES, Logged
from headway._stores.shared import SharedStore, Stored

try:
    from headway._stores.redis_clients import close, send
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
if ARGV[1] ~= stale or ARGV[2] ~= (state or '') then return ARGV[1] and 0 or {stale, state} end
if ARGV[3] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[3] .. stamp, 'PX', ARGV[4]) end
return 1
"""
# The log is a sorted set of JSON entries, scored by when they expire. A user who may not add to it keeps no log.
# An entry is dropped when both this machine and the server say that it has expired, as either clock may be wrong.
_LOG: Final = b"""
if type(redis.pcall('ZADD', KEYS[1], ARGV[1], ARGV[2])) == 'table' then return end
local info = redis.pcall('INFO', 'server')
local now = type(info) == 'string' and info:match('server_time_usec:(%d+)%d%d%d')
if now then redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', math.min(now, ARGV[3])) end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, ARGV[4])
redis.call('PEXPIREAT', KEYS[1], redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2])
"""
_LOG_KEY: Final = "log:1"
"""With its format's version. A conversation's key starts with a digit."""
_COMMAND_WAIT_SECONDS: Final = 10


class RedisStore(SharedStore):
    workers = 16

    def __init__(self, location: Location, codec: Codec) -> None:
        self._location = location
        self._server, self._prefix, ttl, _ = location
        super().__init__(codec, (self._server._replace(timeout=0), self._prefix), self._server.timeout, ttl)

    def fetch(self, key: str, deadline: float) -> Stored:
        stale, data = send(self._server, deadline, "EVAL", _EXCHANGE, 1, self._prefix + key)
        return Stored(data, stale == b"1")

    def swap(self, key: str, old: Stored, new: bytes | None, ttl: float, deadline: float) -> bool:
        args = int(old.stale), old.data or b"", new or b"", round(ttl * 1000)
        return bool(send(self._server, deadline, "EVAL", _EXCHANGE, 1, self._prefix + key, *args))

    def append(self, entry: Logged, deadline: float) -> None:
        _append(self._location, entry, deadline)

    def close(self) -> None:
        close(self._server)


def from_url(url: str, codec: Codec) -> RedisStore:
    return RedisStore(located(url), codec)


def read_log(url: str) -> list[Logged]:
    server, prefix, *_ = located(url)
    server = server._replace(timeout=max(server.timeout, _COMMAND_WAIT_SECONDS))
    found = send(server, monotonic() + server.timeout, "ZRANGEBYSCORE", prefix + _LOG_KEY, round(time() * 1000), "+inf")
    entries = [msgspec.json.decode(entry, type=Logged) for entry in found]
    entries.sort(key=lambda entry: (entry.time, entry.allowed))
    return list({(entry.time, entry.conversation, entry.call_id): entry for entry in entries}.values())


def mark_allowed(url: str, entry: Logged) -> None:
    """A sorted set's member cannot be changed, so a copy is added, which `read_log` takes in its place."""
    _append(located(url), replace(entry, allowed=True), monotonic() + _COMMAND_WAIT_SECONDS)


def _append(location: Location, entry: Logged, deadline: float) -> None:
    now, expires = round(entry.time * 1000), round((entry.time + location.log_ttl) * 1000)
    args = expires, msgspec.json.encode(entry), now, -MOST_ENTRIES - 1
    send(location.server, deadline, "EVAL", _LOG, 1, location.prefix + _LOG_KEY, *args)
