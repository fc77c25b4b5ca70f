"""The JSON objects in a text of any length: lines, pretty-printed documents, and the items of a top-level array.

msgspec and `json` do the parsing. What is here, no library gives: each row's line, and going on after a bad one.
"""

import gc
import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, Final, TextIO

import msgspec

from headway._transcripts import limits
from headway._transcripts.interface import Row, Source, TooLarge, Unreadable

_PIECE: Final = 4_000_000
_NOT_BLANK: Final = re.compile(r"[^\s\ufeff\0]")  # Joined files leave byte-order marks, and a power cut leaves zeros.
_HALF_A_TOKEN: Final = re.compile(r"[\w.+\\-]{0,12}")
_decode_quickly: Final = msgspec.json.Decoder().decode
_decode_at: Final = json.JSONDecoder().raw_decode  # Slower, but it takes NaN and lone surrogates, as real logs need.


class Mark(Enum):
    ARRAY_END = auto()
    """Follows the objects of an array."""
    NOTHING = auto()
    """Stands for an empty list, or for text that has been reported as bad."""


class _CutShort(Unreadable):
    def __init__(self) -> None:
        super().__init__("the JSON is cut short")


def rows_in(stream: TextIO, source: Source) -> Iterator[Row | Mark]:
    """Sets `source.line` for each. After bad text, reading resumes at the next line that is not a part of it."""
    cursor, any_read = _Cursor(stream), False
    while first := cursor.peek():
        source.line, indent = cursor.line, (cursor.at and cursor.indent()) or 0
        try:
            # An array that is the file may be any size. Later ones are the lines of a log, good or bad as a whole.
            yield from _items(cursor, source) if first == "[" and not any_read else _unpacked(cursor.value(), source)
            any_read = True
        except Unreadable as error:
            being_written = isinstance(error, _CutShort) and any_read and cursor.text.find("\n", cursor.at) < 0
            if not being_written:
                yield _reported(error, source)
            cursor.skip_value(source.line, indent)


def value_in(stream: TextIO) -> Any:
    """The first value of a text, within the same limits."""
    cursor = _Cursor(stream)
    cursor.peek()
    return cursor.value()


def _items(cursor: "_Cursor", source: Source) -> Iterator[Row | Mark]:
    array_indent = cursor.indent() or 0
    end: list[Mark] = []
    cursor.at += 1
    try:
        while cursor.peek() != "]":
            source.line = cursor.line
            try:
                item = cursor.value()
            except Unreadable as error:
                if (indent := cursor.indent() or 0) <= array_indent or isinstance(error, _CutShort):
                    raise
                yield _reported(error, source)  # The layout shows where the next item starts.
                cursor.skip_value(source.line, indent)
                if cursor.indent() == indent or cursor.peek() in ("]", ""):
                    continue
                return
            end = [Mark.ARRAY_END] if isinstance(item, dict) else end
            yield from _unpacked(item, source)
            if (following := cursor.peek()) not in (",", "]"):
                raise Unreadable("invalid JSON: expecting ',' or ']' after this item") if following else _CutShort()
            cursor.at += following == ","
    except Unreadable:
        yield from end
        raise
    cursor.at += 1
    yield from end


def _reported(error: Unreadable, source: Source) -> Mark:
    source.report(str(error))
    source.too_large |= isinstance(error, TooLarge)
    return Mark.NOTHING


def _unpacked(value: object, source: Source) -> Iterator[Row | Mark]:
    if isinstance(value, dict):
        yield value
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for item in value:
            yield from _unpacked(item, source)
        yield Mark.ARRAY_END
    else:
        if value != []:
            source.report("expected a JSON object")
        yield Mark.NOTHING


class _Cursor:
    """A place in the text. It holds one line, or as many as the value being read needs."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.text, self.at, self.line = "", 0, 1

    def peek(self) -> str:
        """Move past blanks, to the next character. Empty at the end of the text."""
        while not (found := _NOT_BLANK.search(self.text, self.at)):
            if not self._next_piece():
                return ""
        if found.start() > self.at:
            self._move_to(found.start())
        return found[0]

    def indent(self) -> int | None:
        """None if there is something before the cursor on its line."""
        before = self.text[max(0, self.at - 100) : self.at].rpartition("\n")[2]
        return None if _NOT_BLANK.search(before) else before.count(" ") + before.count("\t")

    def value(self) -> object:
        """The cursor moves only if the value is good."""
        try:
            value, end = self._decoded()
            _check_depth(value)
        except RecursionError:
            raise Unreadable(f"the JSON is nested deeper than the limit of {limits.MOST_DEPTH} levels") from None
        _check_size(end - self.at)
        self._move_to(end)
        return value

    def skip_value(self, line: int | None, indent: int) -> None:
        """The rest of a pretty-printed value is indented further than its start, but for the bracket that closes it."""
        while first := self.peek():
            here = self.indent() if self.line != line else None
            if here is not None and (here < indent or (here == indent and first not in "}]")):
                return
            while (end := self.text.find("\n", self.at)) < 0 and self._next_piece():
                pass
            self._move_to(end + 1)

    def _decoded(self) -> tuple[object, int]:
        if self.at == 0 and self.text.find("\n") == len(self.text) - 1:  # One whole line, as nearly always.
            try:
                return _decode_quickly(self.text), len(self.text) - 1
            except ValueError:
                pass
        while True:
            try:
                return _decode_at(self.text, self.at)
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or _HALF_A_TOKEN.fullmatch(self.text, error.pos)
                if not ran_out:
                    raise Unreadable(self._explained(error)) from None
                is_word = error.pos == self.at < len(self.text) - 1
            except ValueError:
                raise Unreadable("a number has too many digits") from None
            if not self._read_more():
                raise Unreadable("invalid JSON: expecting value") if is_word else _CutShort()

    def _explained(self, error: json.JSONDecodeError) -> str:
        cause = error.msg.removesuffix(" at")
        if cause == "Invalid control character" and self.text[error.pos] in "\r\n":
            cause = "the line ends inside a string"
        line = self.line + self.text.count("\n", self.at, error.pos)
        return f"invalid JSON: {cause[0].lower()}{cause[1:]} (line {line}, column {error.colno})"

    def _read_more(self) -> bool:
        """Several times what is held, so that all the attempts at one value cost little more than the last."""
        held, kept = len(self.text) - self.at, min(self.at, 100)  # Enough to tell the indent.
        pieces = [self.text[self.at - kept :]]
        brackets = _brackets(self.text, self.at)
        _check_size(held, brackets)
        wanted = min(max(3 * held, 65_536), limits.MOST_CHARACTERS + 1 - held)
        while wanted > 0 and brackets <= limits.MOST_BRACKETS and (piece := self._stream.read(min(wanted, 1_000_000))):
            pieces.append(piece)
            wanted, brackets = wanted - len(piece), brackets + _brackets(piece)
        self.text, self.at = "".join([*pieces, self._stream.readline(65_536)]), kept
        return len(pieces) > 1

    def _next_piece(self) -> bool:
        self._move_to(len(self.text))
        self.text, self.at = self._stream.readline(_PIECE), 0
        return bool(self.text)

    def _move_to(self, position: int) -> None:
        if self.text.find("\n", self.at, position) >= 0:  # Many times quicker than counting none.
            self.line += self.text.count("\n", self.at, position)
        self.at = position


def _brackets(text: str, start: int = 0) -> int:
    """They are counted before the text is decoded, so those in strings count too."""
    return text.count("{", start) + text.count("[", start)


def _check_size(characters: int, brackets: int = 0) -> None:
    if characters > limits.MOST_CHARACTERS:
        raise TooLarge(f"one JSON value is longer than the limit of {limits.MOST_CHARACTERS:,} characters")
    if brackets > limits.MOST_BRACKETS:
        raise TooLarge(f"one JSON value has more than the limit of {limits.MOST_BRACKETS:,} objects and lists")


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(limits.MOST_DEPTH + 1):
        if not (level := gc.get_referents(*level)):  # The items of every list and dict of this level, at C's speed.
            return
    raise RecursionError
