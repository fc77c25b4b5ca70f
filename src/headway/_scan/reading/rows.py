"""The rows of a JSON file: which format they are in, and the runs that its reader makes of them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Final, TextIO

from headway._scan.reading import messages
from headway._scan.reading.formats import DIALECTS, FORMATS, not_recognised
from headway._scan.reading.wrappers import is_message
from headway._transcripts import limits
from headway._transcripts.interface import Format, Row, Run, Source
from headway._transcripts.json_rows import Mark, rows_in
from headway._transcripts.opening import DAMAGE

_MESSAGES: Final = messages.as_format()
_Placed = tuple[int | None, Row | Mark]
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
            if not forced and (format := _format_of(row, reading.format)) and format is not reading.format:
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

    def add(self, row: Row) -> Iterator[Run]:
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
    """The format, and the rows that it took to tell. A file that is empty, or too large to tell, has neither."""
    wanted = _named(forced)
    likely = wanted or [each for each in FORMATS if source.path and each.names(source.path)]
    opening: list[_Placed] = []
    for line, row in rows:
        opening.append((line, row))
        if isinstance(row, dict) and (format := _first_to_recognise(row, likely) or (not wanted and _format_of(row))):
            return format, opening
        if len(opening) > limits.MOST_UNKNOWN_ROWS:
            break
    if source.too_large or not (opening or source.problems):
        return None, []
    if wanted and _finds_events(wanted[0], opening, source):
        return wanted[0], opening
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
    empty = 0
    try:
        for row in rows_in(text, source):
            empty = 0 if isinstance(row, dict) and row else empty + 1
            if empty > limits.MOST_EMPTY_ROWS:
                cause = f"more than the limit of {limits.MOST_EMPTY_ROWS:,} rows running are empty or bad"
                source.report(f"{cause}; the rest of the file is not read")
                return
            yield source.line, row
    except DAMAGE as error:
        source.line = None
        source.report(f"the file is damaged or cut short: {error}")


def _named(name: str | None) -> list[Format]:
    """One program may have both rows of its own and a dialect."""
    own = [each for each in FORMATS if each.name == name]
    return own + [messages.as_format([each]) for each in DIALECTS if name == each.NAME]


def _format_of(row: Row, current: Format | None = None) -> Format | None:
    """Message lists come last, as other formats hold things that look like them.

    Files of several formats can be joined, as by `cat`, so a row that is plainly another's ends the current one.
    """
    if current is None or current is _MESSAGES:
        return _first_to_recognise(row, FORMATS) or current or _first_to_recognise(row, [_MESSAGES])
    return _first_to_recognise(row, [current, *FORMATS]) or (_MESSAGES if _is_whole_run(row) else current)


def _first_to_recognise(row: Row, formats: Iterable[Format]) -> Format | None:
    for format in formats:
        try:
            if format.recognises(row):
                return format
        except (AttributeError, LookupError, TypeError, ValueError):  # Another format's row can have any shape.
            pass
    return None


def _is_whole_run(row: Row) -> bool:
    return "type" not in row and isinstance(row.get("messages"), list) and any(map(is_message, row["messages"]))
