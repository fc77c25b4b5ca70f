"""A cursor in a JSON text of any length, which holds little more than the value being read."""

import gc
import json
import re
from typing import Final, TextIO

import msgspec

from headway._transcripts import limits
from headway._transcripts.interface import Unreadable

_PIECE: Final = 4_000_000
_BLANK: Final = re.compile(r"[\s\ufeff\0]*")  # Joined files leave byte-order marks, and a power cut leaves zeros.
_UNFINISHED_TOKEN: Final = re.compile(r"[\w.+\\-]{0,12}")
_decode_quickly: Final = msgspec.json.Decoder().decode
_decode_at: Final = json.JSONDecoder().raw_decode  # Slower, but it takes NaN and lone surrogates, as real logs need.


class CutShort(Unreadable):
    def __init__(self) -> None:
        super().__init__("the JSON is cut short")


class Cursor:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._text, self._at = "", 0
        self.line = 1
        self.indent: int | None = 0
        """None once something else has been read on this line."""

    def peek(self) -> str:
        """Move past blanks, to the next character. Empty at the end of the text."""
        while True:
            start = self._at
            end = _BLANK.match(self._text, start).end()  # type: ignore[union-attr]
            if end > start:
                self._move_to(end)
                _, newline, blanks = self._text[start:end].rpartition("\n")
                if newline or self.indent is not None:
                    self.indent = (0 if newline else self.indent or 0) + blanks.count(" ") + blanks.count("\t")
            if end < len(self._text):
                return self._text[end]
            if not self._next_piece():
                return ""

    def advance(self) -> None:
        self._at += 1
        self.indent = None

    def value(self) -> object:
        """The cursor moves only if the value is good."""
        try:
            value, end = self._decoded()
        except RecursionError:
            raise _too_deep() from None
        if end - self._at > limits.MOST_CHARACTERS:
            raise _too_large()
        if _is_too_deep(value):
            raise _too_deep()
        self._move_to(end)
        self.indent = None
        return value

    def is_on_unended_line(self) -> bool:
        return self._text.find("\n", self._at) < 0

    def skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0:
            if not self._next_piece():
                return
        self._at, self.line, self.indent = end + 1, self.line + 1, 0

    def _next_piece(self) -> bool:
        self._text, self._at = self._stream.readline(_PIECE), 0
        return bool(self._text)

    def _decoded(self) -> tuple[object, int]:
        if self._at == 0 and self._text.find("\n") == len(self._text) - 1:  # One whole line, as nearly always.
            try:
                return _decode_quickly(self._text), len(self._text) - 1
            except ValueError:
                pass
        while True:
            try:
                return _decode_at(self._text, self._at)
            except json.JSONDecodeError as error:
                if not _ran_out(error):
                    raise Unreadable(self._explained(error)) from None
                is_word = error.pos == self._at
            except ValueError:
                raise Unreadable("a number has too many digits") from None
            if not self._read_more():
                raise Unreadable("invalid JSON: expecting value") if is_word and self._text else CutShort()

    def _explained(self, error: json.JSONDecodeError) -> str:
        cause = error.msg.removesuffix(" at")
        if cause == "Invalid control character" and self._text[error.pos] in "\r\n":
            cause = "the line ends inside a string"
        line = self.line + self._text.count("\n", self._at, error.pos)
        return f"invalid JSON: {cause[0].lower()}{cause[1:]} (line {line}, column {error.colno})"

    def _read_more(self) -> bool:
        """Several times what is held, so that all the attempts at one value cost little more than the last."""
        held = len(self._text) - self._at
        if held > limits.MOST_CHARACTERS:
            raise _too_large()
        more = self._stream.read(min(max(3 * held, 65_536), limits.MOST_CHARACTERS + 1 - held))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _move_to(self, position: int) -> None:
        if self._text.find("\n", self._at, position) >= 0:  # Many times quicker than counting none.
            self.line += self._text.count("\n", self._at, position)
        self._at = position


def _ran_out(error: json.JSONDecodeError) -> bool:
    """Whether more text could mend it."""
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
