"""SQLite files, which a running program may be writing."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Final

from headway._transcripts.formats import row_formats
from headway._transcripts.interface import Source, Unreadable
from headway._transcripts.recognition import not_recognised
from headway._wire.events import Run

HEADER: Final = b"SQLite format 3\0"


def runs_in_database(source: Source, format: str | None) -> Iterator[Run | None]:
    if source.path is None or not source.path.is_file():
        raise Unreadable("a database cannot be read from a pipe; give its path")
    try:
        with closing(sqlite3.connect(_read_only(source.path.resolve()), uri=True)) as connection:
            connection.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            for each in row_formats():
                if each.database and each.database.tables <= tables and format in (None, each.name):
                    with source.reporting("the database"):
                        for run in each.database.read(connection, source):
                            run.format = each.name
                            yield run
                    return
    except sqlite3.Error as error:
        raise Unreadable(f"the database cannot be read: {error}") from None
    raise not_recognised(format)


def _read_only(path: Path) -> str:
    """SQLite reads a database in WAL mode only beside files of its own, which a read-only folder cannot take."""
    archived = not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal")
    return f"{path.as_uri()}?mode=ro{'&immutable=1' if archived else ''}"
