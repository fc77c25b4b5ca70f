"""The rows of a JSON file, through the reader of their format."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TextIO

from headway._transcripts import limits, streams
from headway._transcripts.interface import Format, Source
from headway._transcripts.json_values import Mark, objects_in
from headway._transcripts.recognition import first_to_recognise, format_of, named, not_recognised
from headway._wire.events import Run

_Placed = tuple[int | None, dict[str, Any] | Mark]
"""A row or a mark, with its line."""


def runs_in_text(text: TextIO, source: Source, forced: str | None) -> Iterator[Run | None]:
    """None marks a row that completed no run, so that the caller can pass its problems on."""
    rows = _rows(text, source)
    format, opening = _recognised(rows, source, forced)
    if format is None:
        return
    reading = _Reading(format, source)
    for source.line, row in chain(opening, rows):
        if row is Mark.ARRAY_END:
            yield from reading.end_array()
        elif isinstance(row, dict):
            if not forced and (format := format_of(row, reading.format)) and format is not reading.format:
                yield from reading.finish()
                reading = _Reading(format, source)
            yield from reading.add(row)
        yield None
    source.line = None
    yield from reading.finish()


class _Reading:
    """A format's reader, whose exceptions become problems."""

    def __init__(self, format: Format, source: Source) -> None:
        self.format, self._source, self._reader = format, source, format.reader(source)

    def add(self, row: dict[str, Any]) -> Iterator[Run]:
        return self._completed("this row", self._reader.add, row)

    def end_array(self) -> Iterator[Run]:
        return self._completed("the array", self._reader.end_array)

    def finish(self) -> Iterator[Run]:
        return self._completed("the transcript", self._reader.finish)

    def _completed(self, what: str, step: Callable[..., Iterable[Run] | None], *args: Any) -> Iterator[Run]:
        with self._source.reporting(what):
            for run in step(*args) or ():
                run.format = run.format or self.format.name
                yield run


def _recognised(rows: Iterator[_Placed], source: Source, forced: str | None) -> tuple[Format | None, list[_Placed]]:
    """The format, and the rows that it took to tell. An empty file has neither."""
    wanted = named(forced) if forced else None
    opening: list[_Placed] = []
    for line, row in rows:
        opening.append((line, row))
        if isinstance(row, dict) and (format := first_to_recognise(row, [wanted]) if wanted else format_of(row)):
            return format, opening
        if len(opening) > limits.MOST_UNKNOWN_ROWS:
            break
    if not opening and not source.problems:
        return None, []
    if wanted and _finds_events(wanted, opening, source):
        return wanted, opening
    first = source.problems[0] if source.problems else None
    source.problems.clear()  # One message for a file that is no transcript, not one a line.
    source.line = first.line if first else None
    raise not_recognised(forced, first.message if first else None)


def _finds_events(format: Format, opening: list[_Placed], source: Source) -> bool:
    """A trial, for a file that has lost the row by which its format is known, as the tail of a session has."""
    trial = _Reading(format, Source(source.path))
    runs = [run for _, row in opening if isinstance(row, dict) for run in trial.add(row)]
    return any(run.events for run in chain(runs, trial.finish()))


def _rows(text: TextIO, source: Source) -> Iterator[_Placed]:
    try:
        for row in objects_in(text, source):
            yield source.line, row
    except streams.DAMAGE as error:
        source.line = None
        source.report(f"the file is damaged or cut short: {error}")
