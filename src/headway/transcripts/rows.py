"""The rows of a JSON file, through the reader of their format."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TextIO

from headway.transcripts import limits, streams
from headway.transcripts.events import Run
from headway.transcripts.interface import Format, Source
from headway.transcripts.json_values import ARRAY_END, JsonValues
from headway.transcripts.recognition import candidates, format_of, not_recognised

_Placed = tuple[int | None, object]
"""A row or the end of an array, with its line."""


def runs_in_text(text: TextIO, source: Source, forced: str | None) -> Iterator[Run | None]:
    """None marks a row that completed no run, so that the caller can pass its problems on."""
    rows = _rows(text, source)
    format, opening = _recognised(rows, source, forced)
    if format is None:
        return
    reader = format.reader(source)

    def completed(what: str, step: Callable[..., Iterable[Run] | None], *args: Any) -> Iterator[Run | None]:
        with source.reporting(what):
            for run in step(*args) or ():
                run.format = run.format or format.name
                yield run
        yield None

    for source.line, row in chain(opening, rows):
        if row is ARRAY_END:
            yield from completed("the array", reader.end_array)
        elif isinstance(row, dict):
            yield from completed("this row", reader.add, row)
        else:
            source.report("expected a JSON object")
            yield None
    source.line = None
    yield from completed("the transcript", reader.finish)


def _recognised(rows: Iterator[_Placed], source: Source, forced: str | None) -> tuple[Format | None, list[_Placed]]:
    """The format, and the rows that it took to tell. An empty file has neither."""
    formats = candidates(forced)
    opening: list[_Placed] = []
    for line, row in rows:
        opening.append((line, row))
        if isinstance(row, dict) and (format := format_of(row, formats)):
            return format, opening
        if len(opening) > limits.MOST_UNKNOWN_ROWS:
            break
    if not source.problems and all(row is ARRAY_END for _, row in opening):
        return None, []
    first = source.problems[0] if source.problems else None
    source.problems.clear()  # One message for a file that is no transcript, not one a line.
    source.line = first.line if first else None
    raise not_recognised(forced, first.message if first else None)


def _rows(text: TextIO, source: Source) -> Iterator[_Placed]:
    try:
        for value in JsonValues(text, source):
            if isinstance(value, list):
                yield from ((source.line, item) for item in (*value, ARRAY_END))
            else:
                yield source.line, value
    except streams.DAMAGE as error:
        source.line = None
        source.report(f"the file is damaged or cut short: {error}")
