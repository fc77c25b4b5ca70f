"""Conversations in Redis or Valkey, for a fleet."""

import re
from contextlib import suppress
from time import monotonic, time
from typing import Final

import msgspec
from msgspec.structs import replace

from headway._core.state import Codec
from headway._core.tally import Counts
from headway._stores.base import DAY
from headway._stores.counts import Calls, day_of, name_of
from headway._stores.log import MOST_ENTRIES, Logged
from headway._stores.shared import SharedStore, Stored

try:
    from headway._stores.redis_clients import close, keys, send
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
"""
# A day's counts are a hash: calls by "MINUTE PROJECT", and loops by "loop NAME TIME". A user who may not write one
# keeps no counts.
_COUNT: Final = b"""
if ARGV[5] then
  for _, command in ipairs(cjson.decode(ARGV[5])) do redis.pcall(command[1], KEYS[#KEYS], unpack(command, 2)) end
end
return 1
"""
_SWAP: Final = _EXCHANGE + _COUNT
_READ_COUNTS: Final = b"""
local all = redis.pcall('HGETALL', KEYS[1])
if not all.err then return #all > 0 and cjson.encode(all) or '[]' end
return {err = 'nothing is counted for a user who lacks +hset +hincrby +hgetall +pexpire (' .. all.err .. ')'}
"""
"""As one string, which is far quicker to read than a reply of many."""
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
_COUNTS_KEY: Final = "counts:1:"
_MOST_DAYS: Final = 3660
_COMMAND_WAIT_SECONDS: Final = 10


class RedisStore(SharedStore):
    workers = 16

    def __init__(self, location: Location, codec: Codec) -> None:
        self._location = location
        self._server, self._prefix, ttl, _ = location
        self._has_slots = self._server.layout == "+cluster"
        """If so, a script cannot reach both a conversation and the counts."""
        super().__init__(codec, (self._server._replace(timeout=0), self._prefix), self._server.timeout, ttl)

    def fetch(self, key: str, deadline: float) -> Stored:
        stale, data = send(self._server, deadline, "EVAL", _EXCHANGE, 1, self._prefix + key)
        return Stored(data, stale == b"1")

    def swap(
        self, key: str, old: Stored, new: bytes | None, ttl: float, counts: Counts | None, deadline: float
    ) -> bool:
        name, args = self._prefix + key, (int(old.stale), old.data or b"", new or b"", round(ttl * 1000))
        counting = _counting(self._location, key, counts) if counts and (counts.calls or counts.loops) else None
        if counting and not self._has_slots:
            try:
                return bool(send(self._server, deadline, "EVAL", _SWAP, 2, name, counting[0], *args, counting[1]))
            except OSError as error:
                self._has_slots = "slot" in str(error).lower()  # A hosted cluster may hide behind one address.
                if not self._has_slots:
                    raise
        swapped = bool(send(self._server, deadline, "EVAL", _SWAP, 1, name, *args))
        if swapped and counting:
            with suppress(OSError):  # The verdict is stored, and must stand.
                _count(self._location, *counting, deadline)
        return swapped

    def append(self, entry: Logged, deadline: float) -> None:
        _append(self._location, entry, deadline)

    def close(self) -> None:
        close(self._server)


def from_url(url: str, codec: Codec) -> RedisStore:
    return RedisStore(located(url), codec)


def read_log(url: str, most: int) -> list[Logged]:
    server, prefix, *_ = _for_a_command(url)
    unexpired = "ZRANGEBYSCORE", prefix + _LOG_KEY, round(time() * 1000), "+inf", "LIMIT", 0, most
    found = send(server, monotonic() + server.timeout, *unexpired)
    entries = [msgspec.json.decode(entry, type=Logged) for entry in found]
    entries.sort(key=lambda entry: (entry.time, entry.allowed))
    return list({msgspec.json.encode(replace(entry, allowed=False)): entry for entry in entries}.values())


def read_counts(url: str, since: float) -> tuple[Calls, list[tuple[str, str]]]:
    server, prefix, _, log_ttl = _for_a_command(url)
    since, today = max(since, time() - log_ttl), int(time() // DAY)
    calls, loops, first = Calls(), {}, since // 60
    for day in range(max(int(since // DAY), today - _MOST_DAYS), today + 1):
        found = send(server, monotonic() + server.timeout, "EVAL", _READ_COUNTS, 1, f"{prefix}{_COUNTS_KEY}{day}")
        fields = msgspec.json.decode(found, type=list[str])
        for field, value in zip(fields[::2], fields[1::2], strict=True):
            opening, _, rest = field.partition(" ")
            if opening == "loop":
                loops[rest] = value  # A later day has a later record of a loop that went past midnight.
            elif (minute := int(opening)) >= first:
                calls[day_of(minute // 15), rest] += int(value)
    return calls, [(name.partition(" ")[0], loop) for name, loop in loops.items()]


def read_keys(url: str) -> list[tuple[str, None]]:
    """Redis keeps no conversation's project."""
    server, prefix, *_ = _for_a_command(url)
    found = keys(server, re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "[0-9]*")
    return [(key.decode("utf-8", "replace").removeprefix(prefix), None) for key in found]


def mark_allowed(url: str, entry: Logged, counts: Counts) -> None:
    """A sorted set's member cannot be changed, so a copy is added, which `read_log` takes in its place."""
    location, deadline = _for_a_command(url), monotonic() + _COMMAND_WAIT_SECONDS
    _append(location, replace(entry, allowed=True), deadline)
    _count(location, *_counting(location, entry.key or "", counts), deadline)


def _for_a_command(url: str) -> Location:
    server = (location := located(url)).server
    return location._replace(server=server._replace(timeout=max(server.timeout, _COMMAND_WAIT_SECONDS)))


def _counting(location: Location, key: str, counts: Counts) -> tuple[str, bytes]:
    """The day's key, and the commands to run on it."""
    commands = [
        ("HSET", f"loop {name_of(key, loop)} {loop.began}", msgspec.json.encode(loop).decode()) for loop in counts.loops
    ]
    if counts.calls:
        commands.append(("HINCRBY", f"{counts.time // 60:.0f} {counts.project or ''}", str(counts.calls)))
    expiry = "PEXPIRE", f"{location.log_ttl * 1000:.0f}"
    return f"{location.prefix}{_COUNTS_KEY}{counts.time // DAY:.0f}", msgspec.json.encode([*commands, expiry])


def _count(location: Location, key: str, commands: bytes, deadline: float) -> None:
    send(location.server, deadline, "EVAL", _COUNT, 1, key, "", "", "", "", commands)


def _append(location: Location, entry: Logged, deadline: float) -> None:
    now, expires = round(entry.time * 1000), round((entry.time + location.log_ttl) * 1000)
    args = expires, msgspec.json.encode(entry), now, -MOST_ENTRIES - 1
    send(location.server, deadline, "EVAL", _LOG, 1, location.prefix + _LOG_KEY, *args)
