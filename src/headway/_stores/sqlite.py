"""Ledgers in a SQLite file, for the processes of one machine. A hook loads this, so it imports little."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from time import monotonic, time
from typing import TYPE_CHECKING, Any, Final

from headway._core.state import Codec
from headway._core.verdict import Intervention
from headway._folders import default_database
from headway._stores.base import T
from headway._stores.options import DAY, Options
from headway._stores.shared import SharedStore, Update
from headway._stores.sqlite_file import SqliteFile

if TYPE_CHECKING:
    from concurrent.futures import Executor

_SWEEP_EVERY_SECONDS: Final = 60
_SWEEP_ROWS: Final = 50
"""At a time, so that no call pays for a long absence."""


class SqliteStore(SharedStore):
    def __init__(self, path: str, codec: Codec, *, timeout: float, ttl: float, log_ttl: float) -> None:
        super().__init__(codec, timeout)
        self._file = SqliteFile(path)
        self._ttl, self._log_ttl = ttl, log_ttl
        self._sweep_at = 0.0
        self._worker: tuple[int, Executor] | None = None

    def fetch(self, key: str, wait: float) -> bytes | None:
        select = "SELECT CAST(state AS BLOB) FROM conversations WHERE key = ? AND expires > ?"
        rows = self._execute(select, (key, time()), wait)
        return rows[0][0] if rows else None

    def swap(self, key: str, old: bytes | None, new: bytes | None, wait: float) -> bool:
        now = time()
        values: tuple[object, ...]
        if old is None:
            statement = (
                "INSERT INTO conversations VALUES (?, ?, ?) ON CONFLICT (key) "
                "DO UPDATE SET expires = excluded.expires, state = excluded.state WHERE expires <= ?"
            )
            values = (key, now + self._ttl, new, now)
        elif new is None:
            statement, values = "DELETE FROM conversations WHERE key = ? AND CAST(state AS BLOB) = ?", (key, old)
        else:
            statement = (
                "UPDATE conversations SET expires = ?, state = ? "
                "WHERE key = ? AND expires > ? AND CAST(state AS BLOB) = ?"
            )
            values = (now + self._ttl, new, key, now, old)
        swapped = self._execute(statement, values, wait) == [1]
        self.patience.answered()  # Only a write shows that: a locked database can still be read.
        if swapped and monotonic() >= self._sweep_at:
            self._sweep(now)
        return swapped

    async def aupdate(self, key: str, change: Callable[..., T], args: tuple[Any, ...]) -> T:
        return await self._in_worker(Update(self, key, change, args).run)

    def log(self, event: Intervention) -> None:
        self._log(event, self.patience.seconds())

    async def alog(self, event: Intervention) -> None:
        await self._in_worker(lambda wait: self._log(event, wait))

    def close(self) -> None:
        self._file.close()

    def _log(self, event: Intervention, wait: float) -> None:
        from headway._stores import sqlite_log  # Most hook processes log nothing.

        self._execute(sqlite_log.INSERT, sqlite_log.row_of(event, self._log_ttl), wait)
        self._tidy(sqlite_log.TRIM, ())

    def _execute(self, statement: str, values: Sequence[object], wait: float) -> list[Any]:
        try:
            return self._file.execute(statement, values, wait)
        except TimeoutError:
            self.patience.ran_out()
            raise

    def _sweep(self, now: float) -> None:
        deleted = [
            self._tidy(
                f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE expires <= ? LIMIT ?)",
                (now, _SWEEP_ROWS),
            )
            for table in ("conversations", "interventions")
        ]
        if all(rows is not None and rows < _SWEEP_ROWS for rows in deleted):
            self._sweep_at = monotonic() + _SWEEP_EVERY_SECONDS

    def _tidy(self, statement: str, values: Sequence[object]) -> int | None:
        """How many rows went, or None if it must wait for another time. It never costs a call its verdict."""
        try:
            return int(self._file.execute(statement, values, 0)[0])
        except (OSError, sqlite3.Error):
            return None

    async def _in_worker(self, job: Callable[[float], T]) -> T:
        """One thread of our own keeps calls in order, and out of the queue behind an agent's blocking tools."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        if self._worker is None or self._worker[0] != os.getpid():
            self._worker = (os.getpid(), ThreadPoolExecutor(1, "headway"))
        wait = self.patience.seconds()
        deadline = monotonic() + wait

        def in_time() -> T:
            # A queue behind a locked database shares one wait.
            return job(max(0, deadline - monotonic()) if self.patience.worn else wait)

        return await asyncio.get_running_loop().run_in_executor(self._worker[1], in_time)


def located(url: str) -> tuple[str, Options]:
    """The file that a `sqlite://` URL names, and its options."""
    rest = url.removeprefix("sqlite://")
    place, _, query = rest.rpartition("?") if "?" in rest else (rest, "", "")
    if place == "/:memory:":
        raise ValueError("store: for a store in memory, use memory://")
    if place and (place[0] != "/" or place.endswith("/") or "\0" in place):
        raise ValueError("store: name a file, as in sqlite:///relative/path.db or sqlite:////absolute/path.db")
    path = os.path.expanduser(place[1:]) if place else default_database()
    return os.path.abspath(path), Options.of_query(query)


def from_url(url: str, codec: Codec) -> SqliteStore:
    path, options = located(url)
    timeout, ttl = options.seconds("timeout", 0.8), options.seconds("ttl", DAY)
    log_ttl = options.seconds("log_ttl", 30 * DAY)
    options.refuse_the_rest()
    return SqliteStore(path, codec, timeout=timeout, ttl=ttl, log_ttl=log_ttl)
