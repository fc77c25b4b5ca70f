"""The JSON values in a text, one at a time: lines, pretty-printed documents, and the items of top-level arrays."""

import gc
import json
import re
from collections.abc import Iterator
from typing import Final, TextIO

import msgspec

from headway.transcripts import limits
from headway.transcripts.interface import Source, Unreadable

ARRAY_END: Final = object()
"""Follows the items of a top-level array."""

_PIECE: Final = 4_000_000
_BLANK: Final = re.compile(r"[\s\ufeff\0]*")  # Joined files leave byte-order marks, and a power cut leaves zeros.
_NEXT_VALUE: Final = re.compile(r"\n(?=\ufeff?[{\[])")
_UNFINISHED_TOKEN: Final = re.compile(r"[\w.+\\-]{0,12}")
_decode_quickly: Final = msgspec.json.Decoder().decode
_decode_at: Final = json.JSONDecoder().raw_decode  # Slower, but it takes NaN and lone surrogates, as real logs need.


class _CutShort(Unreadable):
    """The text ends inside a value."""


class JsonValues:
    """Sets `source.line` for each value. Bad text is reported there, and reading resumes at the next unindented one."""

    def __init__(self, stream: TextIO, source: Source) -> None:
        self._stream, self._source = stream, source
        self._text, self._at, self._line = "", 0, 1
        self._any_read = False

    def __iter__(self) -> Iterator[object]:
        while first := self._next_character():
            start = self._source.line = self._line
            try:
                if first == "[":
                    yield from self._items()
                else:
                    yield self._value()
                self._any_read = True
            except _CutShort as error:
                still_being_written = self._any_read and self._line == start and self._text.find("\n", self._at) < 0
                if not still_being_written:
                    self._source.report(str(error))
                self._skip_value()
            except Unreadable as error:
                self._source.report(str(error))
                self._skip_value()

    def _items(self) -> Iterator[object]:
        self._at += 1
        try:
            while self._next_character() != "]":
                self._source.line = self._line
                yield self._value()
                line = self._line
                following = self._next_character()
                if following == ",":
                    self._at += 1
                elif not following and self._line == line:
                    raise _CutShort("the JSON is cut short")
                elif following != "]":
                    raise Unreadable("invalid JSON: expecting ',' or ']' after this item")
        except Unreadable:
            yield ARRAY_END
            raise
        self._at += 1
        yield ARRAY_END

    def _value(self) -> object:
        try:
            value, end = self._decoded()
        except RecursionError:
            raise _too_deep() from None
        if end - self._at > limits.MOST_CHARACTERS:
            raise _too_large()
        if _is_too_deep(value):
            raise _too_deep()
        self._move_to(end)
        return value

    def _decoded(self) -> tuple[object, int]:
        if self._at == 0:
            try:
                return _decode_quickly(self._text), len(self._text)
            except ValueError:
                pass
        while True:
            try:
                return _decode_at(self._text, self._at)
            except json.JSONDecodeError as error:
                if not _ran_out(error):
                    raise Unreadable(self._explained(error)) from None
            except ValueError:
                raise Unreadable("a number has too many digits") from None
            if not self._read_more():
                raise _CutShort("the JSON is cut short")

    def _explained(self, error: json.JSONDecodeError) -> str:
        cause = error.msg.removesuffix(" at")
        if cause == "Invalid control character" and self._text[error.pos] in "\r\n":
            cause = "the line ends inside a string"
        line = self._line + self._text.count("\n", self._at, error.pos)
        return f"invalid JSON: {cause[0].lower()}{cause[1:]} (line {line}, column {error.colno})"

    def _read_more(self) -> bool:
        """Several times what is held, so that all the attempts at one value cost little more than the last."""
        held = len(self._text) - self._at
        if held > limits.MOST_CHARACTERS:
            raise _too_large()
        more = self._stream.read(min(max(3 * held, 65_536), limits.MOST_CHARACTERS + 1 - held))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _next_character(self) -> str:
        """Move past blanks. Empty at the end of the text."""
        while True:
            self._move_to(_BLANK.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text):
                return self._text[self._at]
            self._text, self._at = self._stream.readline(_PIECE), 0
            if not self._text:
                return ""

    def _skip_value(self) -> None:
        """To the next line that starts with a bracket. The lines inside a pretty-printed value are indented."""
        if self._at == 0 and self._line != self._source.line and self._text.startswith(("{", "[")):
            return  # An array was left open, and this is already the line after it.
        while not (found := _NEXT_VALUE.search(self._text, self._at)):
            kept = "\n" if self._text.endswith("\n") and self._at < len(self._text) else ""
            self._move_to(len(self._text) - len(kept))
            more = self._stream.readline(_PIECE)
            self._text, self._at = kept + more, 0
            if not more:
                return
        self._move_to(found.end())

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position


def _ran_out(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or bool(_UNFINISHED_TOKEN.fullmatch(error.doc, error.pos))


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.MOST_DEPTH + 1):
        level = gc.get_referents(*level)  # The items of every list and dict of this level, at the speed of C.
        if not level:
            return False
    return True


def _too_deep() -> Unreadable:
    return Unreadable(f"the JSON is nested deeper than the limit of {limits.MOST_DEPTH} levels")


def _too_large() -> Unreadable:
    return Unreadable(f"one JSON value is longer than the limit of {limits.MOST_CHARACTERS:,} characters")
