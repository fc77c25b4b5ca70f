"""The SQLite file: its schema, and one connection to it that outlasts locks, forks and the file's replacement."""

import errno
import os
import sqlite3
import sys
from _thread import allocate_lock  # threading.Lock, without the import of threading.
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from time import monotonic, sleep
from typing import Any, Final

from headway._core.secrets import masked
from headway._core.state import NewerStateError
from headway._stores.forks import watch_forks
from headway._stores.masking import masked_value
from headway._stores.shared import pauses

SCHEMA_VERSION: Final = 3
_APPLICATION_ID: Final = int.from_bytes(b"Hdwy")
_UPGRADES: Final = (
    f"""
    CREATE TABLE conversations (key TEXT PRIMARY KEY, expires REAL NOT NULL, state BLOB NOT NULL);
    CREATE INDEX conversations_by_expiry ON conversations (expires);
    CREATE TABLE interventions (
        id INTEGER PRIMARY KEY, expires REAL NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
        conversation TEXT NOT NULL, agent TEXT, tool TEXT NOT NULL, call_id TEXT NOT NULL, rule TEXT NOT NULL,
        count INTEGER NOT NULL, reason TEXT NOT NULL, observed INTEGER NOT NULL
    );
    CREATE INDEX interventions_by_expiry ON interventions (expires);
    PRAGMA application_id = {_APPLICATION_ID}
    """,
    """
    ALTER TABLE interventions ADD COLUMN project TEXT;
    ALTER TABLE interventions ADD COLUMN subject TEXT;
    ALTER TABLE interventions ADD COLUMN command INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE interventions ADD COLUMN verbatim INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE interventions ADD COLUMN incident TEXT;
    ALTER TABLE interventions ADD COLUMN turns INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE interventions ADD COLUMN allowed INTEGER NOT NULL DEFAULT 0
    """,
    """
    ALTER TABLE interventions ADD COLUMN key TEXT;
    ALTER TABLE interventions ADD COLUMN digest TEXT;
    UPDATE interventions SET subject = masked(subject), verbatim = 0 WHERE subject != masked(subject);
    UPDATE conversations SET state = masked_value(key, CAST(state AS BLOB));
    CREATE TABLE days_used (day INTEGER PRIMARY KEY);
    INSERT INTO days_used SELECT CAST(time / 86400 AS INTEGER) FROM interventions
        UNION SELECT CAST(expires / 86400 AS INTEGER) - 1 FROM conversations;
    ALTER TABLE conversations ADD COLUMN project TEXT;
    CREATE TABLE calls (
        minute INTEGER NOT NULL, project TEXT NOT NULL, expires REAL NOT NULL, seconds TEXT NOT NULL,
        PRIMARY KEY (minute, project)
    );
    CREATE INDEX calls_by_expiry ON calls (expires);
    CREATE TABLE loops (
        began REAL NOT NULL, name TEXT NOT NULL, expires REAL NOT NULL, loop TEXT NOT NULL, PRIMARY KEY (began, name)
    );
    CREATE INDEX loops_by_expiry ON loops (expires)
    """,
)
"""Item N takes the schema from version N to N + 1. A blank file has version 0."""
_BUSY: Final = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_LEAST_WAIT_SECONDS: Final = 0.1
"""For another thread's statement, which never waits on a lock."""

Values = Sequence[object] | Mapping[str, object]
Statement = tuple[str, Values]

_creating: Final = allocate_lock()


class SqliteFile:
    def __init__(self, path: str, *, writing: bool = True) -> None:
        self.path = path
        self._writing = writing
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._lock = allocate_lock()
        watch_forks(self)

    def execute(self, statement: str, values: Values, deadline: float, then: Sequence[Statement] = ()) -> list[Any]:
        """Run one statement as its own transaction, and give its rows or, for a write, `[rows changed]`.
        If a write changes a row, the statements in `then` join its transaction.

        It tries at least once. It does its own waiting, as SQLite's sleeps up to 100 ms and so starves a writer.
        """
        waits = pauses(deadline)
        while self._lock.acquire(timeout=max(deadline - monotonic(), _LEAST_WAIT_SECONDS)):
            try:
                if (connection := self._connected()) is None:
                    return []
                with connection:  # Commits, or rolls back.
                    if then:
                        connection.execute("BEGIN IMMEDIATE")
                    cursor = connection.execute(statement, values)
                    for follower in then if cursor.rowcount else ():
                        connection.execute(*follower)
                    return cursor.fetchall() if cursor.description else [cursor.rowcount]
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _BUSY:
                    self._disconnect()  # The next call sees the file as it is then.
                    raise type(error)(f"{self.path}: {error}") from None
            except BlockingIOError:  # Another process is creating the file.
                pass
            finally:
                self._lock.release()
            if (pause := next(waits, None)) is None:
                break
            sleep(pause)
        raise TimeoutError(f"{self.path}: the database is locked")

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def before_fork(self) -> None:
        """A child that inherited a connection would believe that it holds its parent's locks."""
        self._lock.acquire()
        self._disconnect()

    def after_fork(self) -> None:
        self._lock.release()

    def __del__(self) -> None:
        self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def _connected(self) -> sqlite3.Connection | None:
        """None for a reader of a file that has no tables yet."""
        if self._connection is not None:
            if _inode_of(self.path) == self._inode and _version_of(self._connection) == SCHEMA_VERSION:
                return self._connection
            self._disconnect()
        if self._writing:
            _make_writable_file(self.path)
        self._inode = os.stat(self.path).st_ino
        connection = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        try:
            if self._prepare(connection):
                self._connection = connection
        finally:
            if self._connection is None:
                connection.close()
        return self._connection

    def _prepare(self, connection: sqlite3.Connection) -> bool:
        connection.execute("BEGIN")  # One view, while another process may be making the tables.
        owner, version = connection.execute("PRAGMA application_id").fetchone()[0], _version_of(connection)
        blank = not (owner or version or connection.execute("SELECT 1 FROM sqlite_master").fetchall())
        connection.execute("COMMIT")
        if owner != _APPLICATION_ID and not blank:
            raise sqlite3.DatabaseError("this is another program's database, so it is left as it is")
        if version > SCHEMA_VERSION:
            raise NewerStateError(
                f"{self.path}: a newer Headway wrote this database (schema {version}, where this one reads "
                f"{SCHEMA_VERSION}), so it is left as it is"
            )
        if not self._writing:
            return not blank
        if blank:
            os.chmod(self.path, 0o600)  # SQLite gives its -wal and -shm files the same mode.
        # NORMAL syncs only at checkpoints: a power cut may lose the last calls, but not the file.
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON")
        if version < SCHEMA_VERSION:
            _upgrade(connection)
        return True


def _upgrade(connection: sqlite3.Connection) -> None:
    """All of it or none, and only once when several processes try."""
    connection.create_function("masked", 1, cache(lambda text: text and masked(text)))
    connection.create_function("masked_value", 2, masked_value)
    connection.execute("BEGIN IMMEDIATE")
    for version in range(_version_of(connection), SCHEMA_VERSION):
        for statement in _UPGRADES[version].split(";"):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {version + 1}")
    connection.execute("COMMIT")
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Or the pages from before the masking would linger.


def _version_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def _make_writable_file(path: str) -> None:
    with _creating:  # Closing any descriptor of a file drops every lock that the process holds on it.
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            with _alone_in(os.path.dirname(path)):
                _create(path)
    # SQLite would open it all the same, and leave read-only side files that block writes once it is mended.
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the database is read-only", path)


def _create(path: str) -> None:
    if not os.path.exists(path):
        # A file that was deleted while in use leaves these behind, and a new file cannot be opened beside them.
        for orphan in (path + "-wal", path + "-shm"):
            with suppress(FileNotFoundError):
                os.remove(orphan)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


@contextmanager
def _alone_in(folder: str) -> Iterator[None]:
    """Locks the folder. Raises BlockingIOError if another process has it."""
    if sys.platform == "win32":  # There a file in use cannot be deleted.
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
