"""Ledgers in Redis or Valkey, for a fleet."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, Final
from urllib.parse import parse_qsl, urlencode, urlsplit

from headway._core.state import Codec
from headway._stores.base import T
from headway._stores.options import DAY, Options
from headway._stores.shared import SharedStore, Update

try:
    import redis
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("store: Redis needs the package redis; install Headway's `redis` extra") from error

from headway._stores import redis_clients

# Sent whole each time: it is short, and a restarted server has forgotten its scripts.
_SWAP: Final = b"""
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return 1
"""


class RedisStore(SharedStore):
    def __init__(self, url: str, codec: Codec, *, timeout: float, ttl: float, prefix: str) -> None:
        super().__init__(codec, timeout)
        self._url, self._prefix, self._ttl_ms = url, prefix, round(ttl * 1000)

    def fetch(self, key: str, wait: float) -> bytes | None:
        with self._talking():
            data: bytes | None = self._get(redis_clients.blocking(self._url, wait), key)
        return data

    def swap(self, key: str, old: bytes | None, new: bytes | None, wait: float) -> bool:
        with self._talking():
            swapped = self._swap(redis_clients.blocking(self._url, wait), key, old, new)
        self.patience.answered()
        return bool(swapped)

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        queued_at, update = monotonic(), Update(self, key, change, args)
        on_loop = await redis_clients.OnLoop.current()
        async with on_loop.lane(self._url, key):
            with update, self._talking():
                if self.patience.worn and monotonic() - queued_at > self.patience.full / 2:
                    raise redis.TimeoutError("the server did not answer the calls ahead of this one")
                client = on_loop.client(self._url, self.patience.seconds())
                try:
                    if (guess := update.applied_to_last_written()) and await self._aswap(client, key, *guess):
                        return update.result
                    old = await self._get(client, key)
                except redis.ConnectionError:  # The async pool may hand out a socket that the server has closed.
                    old = await self._get(client, key)
                    if guess and old == guess[1]:  # Only the reply was lost.
                        return update.result
                while (new := update.applied_to(old)) != old and not await self._aswap(client, key, old, new):
                    await asyncio.sleep(update.pause())
                    old = await self._get(client, key)
                return update.result

    async def _aswap(self, client: Any, key: str, old: bytes | None, new: bytes | None) -> bool:
        swapped = await self._swap(client, key, old, new)
        self.patience.answered()
        return bool(swapped)

    def _get(self, client: Any, key: str) -> Any:
        return client.get(self._prefix + key)

    def _swap(self, client: Any, key: str, old: bytes | None, new: bytes | None) -> Any:
        return client.eval(_SWAP, 1, self._prefix + key, old or b"", new or b"", self._ttl_ms)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """Notes a timeout. Errors are raised anew, as the repr of redis-py's leaves out their cause."""
        try:
            yield
        except redis.RedisError as error:
            cause = f"Redis at {urlsplit(self._url).netloc.rpartition('@')[2]}: {error}"
            if isinstance(error, redis.TimeoutError):
                self.patience.ran_out()
                raise TimeoutError(cause) from None
            raise (ConnectionError if isinstance(error, redis.ConnectionError) else OSError)(cause) from None


def from_url(url: str, codec: Codec) -> RedisStore:
    try:
        parts = urlsplit(url)
        well_formed = parts.hostname and parts.port != 0 and re.fullmatch(r"(/\d*)?", parts.path)
    except ValueError:  # Its message can quote a part of the password.
        well_formed = False
    if not well_formed or "#" in url or "@" in parts.query:
        raise ValueError(
            "store: the URL must have the form redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], "
            "with any / ? # or @ in the password percent-encoded"
        )
    secure = parts.scheme in ("rediss", "valkeys")
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    tls = {name: value for name, value in pairs if secure and name.startswith("ssl_")}
    options = Options(pair for pair in pairs if pair[0] not in tls)
    timeout, ttl = options.seconds("timeout", 0.5), options.seconds("ttl", DAY)
    prefix = options.text("prefix", "headway:")
    options.refuse_the_rest()
    server = f"{'rediss' if secure else 'redis'}://{parts.netloc}{parts.path}?{urlencode(tls)}"
    if tls:
        try:
            redis.ConnectionPool.from_url(server).make_connection()  # It does not connect yet.
        except (TypeError, redis.RedisError) as error:
            raise ValueError(f"store: redis-py refuses the ssl_ options: {error}") from None
    return RedisStore(server, codec, timeout=timeout, ttl=ttl, prefix=prefix)
