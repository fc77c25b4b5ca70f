"""From paths to runs."""

import io
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from headway._scan.reading.formats import FORMATS, format_names, not_recognised
from headway._scan.reading.paths import STDIN, files_under, find_transcripts
from headway._scan.reading.rows import runs_in_text
from headway._transcripts import limits, opening
from headway._transcripts.interface import Problem, Run, Source, Unreadable, Unrecognised

__all__ = ["Problem", "files_under", "find_transcripts", "format_names", "read_file"]


def read_file(
    path: str | os.PathLike[str], format: str | None = None, on_bytes: Callable[[int], object] | None = None
) -> Iterator[Run | Problem]:
    """The file's runs as they are read, and what could not be read. `-` is standard input.

    `on_bytes` is told how many more bytes on disk have been read. For a whole file they add up to its size.
    """
    source = Source(None if os.fspath(path) == STDIN else Path(path))
    problems = 0
    for run in chain(_runs(source, format, on_bytes or (lambda count: None)), [None]):
        while source.problems:
            problem = source.problems.popleft()
            problems += 1
            if problems <= limits.MOST_PROBLEMS or problem.unrecognised:
                yield problem
        if run is not None:
            run.source = source.label
            yield run
    if problems > limits.MOST_PROBLEMS:
        yield Problem(source.label, None, f"and {problems - limits.MOST_PROBLEMS:,} more problems")


def _runs(source: Source, format: str | None, on_bytes: Callable[[int], object]) -> Iterator[Run | None]:
    try:
        with open(source.path, "rb") if source.path else nullcontext(sys.stdin.buffer) as raw:
            file = io.BufferedReader(opening.Metered(raw, on_bytes), 65_536)
            if file.peek(len(opening.SQLITE_HEADER)).startswith(opening.SQLITE_HEADER):
                yield from _runs_in_database(source, format)
                on_bytes(max(0, os.fstat(raw.fileno()).st_size - raw.tell()))
            else:
                yield from runs_in_text(opening.text_stream(file), source, format)
    except Unreadable as error:
        source.report(str(error), unrecognised=isinstance(error, Unrecognised))
    except opening.DAMAGE as error:
        source.report(f"the file is damaged or cut short: {error}")
    except MemoryError:
        source.report("it does not fit in memory; the rest of the file is not read")
    except sqlite3.Error as error:
        source.report(f"the database cannot be read: {error}")
    except OSError as error:
        source.report(error.strerror or str(error))


def _runs_in_database(source: Source, format: str | None) -> Iterator[Run]:
    if source.path is None or not source.path.is_file():
        raise Unreadable("a database cannot be read from a pipe; give its path")
    with opening.database(source.path.resolve()) as connection:
        tables = opening.tables_in(connection)
        for each in FORMATS:
            if each.database and each.database.recognises(tables) and format in (None, each.name):
                with source.reporting("the database"):
                    for run in each.database.read(connection, source):
                        run.format = each.name
                        yield run
                return
    raise not_recognised(format)
