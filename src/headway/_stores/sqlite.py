"""Conversations in a SQLite file, for the processes of one machine. A hook loads this, so it imports little."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from time import monotonic, time
from typing import Any, Final

from msgspec import convert, json
from msgspec.structs import asdict

from headway._core.state import Codec
from headway._core.tally import Counts
from headway._folders import default_database
from headway._stores.base import DAY, LOG_TTL, Options
from headway._stores.counts import Calls, day_of, name_of
from headway._stores.log import MOST_ENTRIES, Logged
from headway._stores.shared import SharedStore, Stored
from headway._stores.sqlite_file import SqliteFile, Statement

_EXPIRING: Final = ("conversations", "interventions", "calls", "loops")
_SWEEP_EVERY_SECONDS: Final = 60
_SWEEP_ROWS: Final = 50
"""Expired rows are deleted this many at a time, so that no call is slow after a long absence."""
_LONGEST_TRUSTED_GAP_DAYS: Final = 3
_COMMAND_WAIT_SECONDS: Final = 2


class SqliteStore(SharedStore):
    def __init__(self, path: str, codec: Codec, *, timeout: float, ttl: float, log_ttl: float) -> None:
        super().__init__(codec, path, timeout, ttl)
        self._file = SqliteFile(path)
        self._log_ttl = log_ttl
        self._sweep_at = 0.0

    def fetch(self, key: str, deadline: float) -> Stored:
        select = "SELECT CAST(state AS BLOB) FROM conversations WHERE key = ? AND expires > ?"
        rows = self._file.execute(select, (key, time()), deadline)
        return Stored(rows[0][0] if rows else None)

    def swap(
        self, key: str, old: Stored, new: bytes | None, ttl: float, counts: Counts | None, deadline: float
    ) -> bool:
        if old.data is None:
            statement = (
                "INSERT INTO conversations VALUES (:key, :expires, :new, :project) ON CONFLICT (key) "
                "DO UPDATE SET expires = :expires, state = :new, project = :project WHERE expires <= :now"
            )
        else:
            write = "UPDATE conversations SET expires = :expires, state = :new, project = coalesce(:project, project)"
            write = "DELETE FROM conversations" if new is None else write
            statement = f"{write} WHERE key = :key AND expires > :now AND CAST(state AS BLOB) = :old"
        now, project = time(), counts and counts.project
        values = {"key": key, "old": old.data, "new": new, "now": now, "expires": now + ttl, "project": project}
        then = [*_counting(key, counts, self._log_ttl)] if counts else ()
        swapped = self._file.execute(statement, values, deadline, then) == [1]
        if swapped and monotonic() >= self._sweep_at:
            with suppress(OSError, sqlite3.Error):  # It does not wait for a busy database.
                self._sweep(now)
        return swapped

    def append(self, entry: Logged, deadline: float) -> None:
        row = asdict(entry) | {"expires": entry.time + self._log_ttl}
        self._file.execute(f"INSERT INTO interventions ({', '.join(row)}) VALUES (:{', :'.join(row)})", row, deadline)
        with suppress(OSError, sqlite3.Error):
            prune = "DELETE FROM interventions WHERE id <= (SELECT max(id) FROM interventions) - ?"
            self._file.execute(prune, (MOST_ENTRIES,), 0)

    def write_missed(self, key: str) -> None:
        if os.path.exists(self._file.path):  # Or it would bring back a database that was deleted.
            super().write_missed(key)

    def close(self) -> None:
        self._file.close()

    def _sweep(self, now: float) -> None:
        """A clock that has leapt ahead looks just like a long absence. So neither is believed until a day has run."""
        today = int(now // DAY)
        self._file.execute("INSERT OR IGNORE INTO days_used VALUES (?)", (today,), 0)
        [(last_used,)] = self._file.execute("SELECT max(day) FROM days_used WHERE day < ?", (today - 1,), 0)
        if last_used is not None and today - last_used > _LONGEST_TRUSTED_GAP_DAYS:
            now = last_used * DAY
        delete = "DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} WHERE expires <= ? LIMIT ?)"
        deleted = [self._file.execute(delete.format(table), (now, _SWEEP_ROWS), 0) for table in _EXPIRING]
        if [_SWEEP_ROWS] not in deleted:
            self._sweep_at = monotonic() + _SWEEP_EVERY_SECONDS


def url_of(path: str) -> str:
    return f"sqlite:///{path}?"  # The last `?` starts the options, so the path may have one.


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
    log_ttl = options.seconds("log_ttl", LOG_TTL)
    options.refuse_the_rest()
    return SqliteStore(path, codec, timeout=timeout, ttl=ttl, log_ttl=log_ttl)


def read_log(url: str, most: int) -> list[Logged]:
    rows = _selected(url, "SELECT * FROM interventions WHERE expires > ? ORDER BY id LIMIT ?", most)
    return convert([dict(row) for row in rows], list[Logged], strict=False)


def read_counts(url: str, since: float) -> tuple[Calls, list[tuple[str, str]]]:
    """The `+` keeps SQLite from the index of expiries, which nearly every row passes."""
    calls = Calls()
    if not _selected(url, "SELECT ? FROM sqlite_master WHERE name = 'calls'"):
        return calls, []
    minute, rows = int(since // 60), "FROM calls WHERE +expires > ? AND minute"
    for project, seconds in _selected(url, f"SELECT project, seconds {rows} = ?", minute):
        if number := sum(second >= _second_of(since) for second in seconds):
            calls[day_of(minute // 15), project] += number
    later = f"SELECT minute / 15, project, sum(length(seconds)) {rows} > ? GROUP BY 1, 2"
    for quarter, project, number in _selected(url, later, minute):
        calls[day_of(quarter), project] += number
    return calls, _selected(url, "SELECT name, loop FROM loops WHERE +expires > ? AND began >= ?", since)


def read_keys(url: str) -> list[tuple[str, str | None]]:
    """With their projects."""
    if not os.path.exists(located(url)[0]):
        return []
    rows = map(dict, _selected(url, "SELECT * FROM conversations WHERE expires > ?"))
    return [(row["key"], row.get("project")) for row in rows]


def mark_allowed(url: str, entry: Logged, counts: Counts) -> None:
    path, options = located(url)
    with closing(SqliteFile(path)) as file:
        update = "UPDATE interventions SET allowed = 1 WHERE time = ? AND conversation = ? AND call_id = ?"
        then = [*_counting(entry.key or "", counts, options.seconds("log_ttl", LOG_TTL))]
        file.execute(update, (entry.time, entry.conversation, entry.call_id), monotonic() + _COMMAND_WAIT_SECONDS, then)


def _counting(key: str, counts: Counts, ttl: float) -> Iterator[Statement]:
    if counts.calls:
        add = "INSERT INTO calls VALUES (?, ?, ?, ?) ON CONFLICT(minute, project) DO UPDATE SET seconds = seconds || ?4"
        seconds = _second_of(counts.time) * counts.calls
        yield add, (int(counts.time // 60), counts.project or "", counts.time + ttl, seconds)
    for loop in counts.loops:
        row = loop.began, name_of(key, loop), loop.began + ttl, json.encode(loop).decode()
        yield "INSERT OR REPLACE INTO loops VALUES (?, ?, ?, ?)", row


def _second_of(moment: float) -> str:
    """A minute's row has one such character for each call. A row for each second would be too slow to sum."""
    return chr(ord("0") + int(moment % 60))


def _selected(url: str, select: str, *values: object) -> list[Any]:
    """The first parameter is the time now. The file may have an older schema, which a reader leaves as it is."""
    with closing(SqliteFile(located(url)[0], writing=False)) as file:
        return file.execute(select, (time(), *values), monotonic() + _COMMAND_WAIT_SECONDS)
