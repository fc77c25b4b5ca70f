"""The JSON objects in a text, one at a time: lines, pretty-printed documents, and the items of top-level arrays."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import TextIO

from headway._transcripts.interface import Row, Source, Unreadable
from headway._transcripts.json_text import Cursor, CutShort


class Mark(Enum):
    ARRAY_END = auto()
    """Follows the objects of an array."""
    PROBLEM = auto()
    """Stands for text that has been reported as bad."""


def objects_in(stream: TextIO, source: Source) -> Iterator[Row | Mark]:
    """Sets `source.line` for each. After bad text, reading resumes at the next line that is not a part of it."""
    cursor = Cursor(stream)
    any_read = False
    while first := cursor.peek():
        source.line, indent = cursor.line, cursor.indent
        try:
            # An array that is the file may be any size. Later ones are the lines of a log, good or bad as a whole.
            if first == "[" and not any_read:
                yield from _items(cursor, source)
            else:
                yield from _unpacked(cursor.value(), source)
            any_read = True
        except Unreadable as error:
            if not (isinstance(error, CutShort) and any_read and cursor.is_on_unended_line()):  # Still being written.
                source.report(str(error))
                yield Mark.PROBLEM
            _skip_value(cursor, source, indent or 0)


def _items(cursor: Cursor, source: Source) -> Iterator[Row | Mark]:
    array_indent = cursor.indent or 0
    cursor.advance()
    is_open = False
    try:
        while cursor.peek() != "]":
            source.line, indent = cursor.line, cursor.indent
            try:
                item = cursor.value()
            except Unreadable as error:
                if indent is None or indent <= array_indent or isinstance(error, CutShort):
                    raise
                source.report(str(error))  # The layout shows where the next item starts.
                yield Mark.PROBLEM
                _skip_value(cursor, source, indent)
                if cursor.indent == indent or cursor.peek() == "]":
                    continue
                return
            is_open = is_open or isinstance(item, dict)
            yield from _unpacked(item, source)
            following = cursor.peek()
            if following == ",":
                cursor.advance()
            elif following != "]":
                raise Unreadable("invalid JSON: expecting ',' or ']' after this item") if following else CutShort()
        cursor.advance()
    except Unreadable:
        if is_open:
            yield Mark.ARRAY_END
        raise
    if is_open:
        yield Mark.ARRAY_END


def _unpacked(value: object, source: Source) -> Iterator[Row | Mark]:
    if isinstance(value, dict):
        yield value
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for item in value:
            yield from _unpacked(item, source)
        yield Mark.ARRAY_END
    elif value != []:
        source.report("expected a JSON object")
        yield Mark.PROBLEM


def _skip_value(cursor: Cursor, source: Source, indent: int) -> None:
    """The rest of a pretty-printed value is indented further than its start, but for the bracket that closes it."""
    if cursor.line == source.line:
        cursor.skip_line()
    while first := cursor.peek():
        if cursor.indent is not None and (cursor.indent < indent or (cursor.indent == indent and first not in "}]")):
            return
        cursor.skip_line()
