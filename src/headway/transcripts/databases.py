"""SQLite files, which a running program may be writing."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Final

from headway.transcripts.events import Run
from headway.transcripts.formats import row_formats
from headway.transcripts.interface import Source, Unreadable
from headway.transcripts.recognition import not_recognised

HEADER: Final = b"SQLite format 3\0"


def runs_in_database(source: Source, format: str | None) -> Iterator[Run | None]:
    if source.path is None or not source.path.is_file():
        raise Unreadable("a database cannot be read from a pipe; give its path")
    try:
        with closing(sqlite3.connect(f"{source.path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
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
