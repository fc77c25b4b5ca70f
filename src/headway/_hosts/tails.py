"""The end of the transcript that a host is writing, for what its payloads leave out."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Final

import msgspec

from headway._core.verdict import Verdict
from headway._wire.fields import Row

_MOST_BYTES: Final = 1_000_000
_LEFT_OUT: Final = r" \[\.\.\.\] |\((?:empty|data|binary data)\)|\ufffd"
"""What a quote has in place of the tool's words, and of a character that was split."""
_NOT_QUOTED: Final = "(not quoted here)"


class Tail:
    """It is read once, on first use. A transcript that cannot be read has no rows."""

    def __init__(self, path: str | None) -> None:
        self._path = path

    def rows(self, holding: bytes) -> Iterator[Row]:
        """The rows with these bytes in them, last first."""
        tail = self._bytes
        start = len(tail)
        while (found := tail.rfind(holding, 0, start)) >= 0:
            start, end = tail.rfind(b"\n", 0, found) + 1, tail.find(b"\n", found)
            try:
                row = msgspec.json.decode(tail[start : end if end >= 0 else None], type=dict)
            except ValueError:  # Cut off at the start of the tail, or still being written.
                continue
            yield row

    def first_row(self) -> Row:
        with suppress(OSError, ValueError), open(self._path or "", "rb") as file:
            return msgspec.json.decode(file.readline(_MOST_BYTES), type=dict)
        return {}

    @cached_property
    def _bytes(self) -> bytes:
        try:
            with open(self._path or "", "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_BYTES))
                return file.read(_MOST_BYTES)
        except OSError:
            return b""


def was_seen(text: str, results: Iterable[str]) -> bool:
    """Whether one of the results that the model was given has all of this text, which may have been clipped."""
    pieces = [piece.strip() for piece in re.split(_LEFT_OUT, text)]
    return any(all(piece in result for piece in pieces) for result in results)


def only_seen(verdict: Verdict, results: Iterable[str]) -> str | None:
    """The verdict's message, without its quote unless the model was given those words.

    A hook sees a result before the model does, and another hook may then withhold it.
    """
    message, quote = verdict.message, verdict.quote
    if not message or not quote or was_seen(quote, results):
        return message
    fenced = f"`\n{quote}\n`"  # A short quote may also be a word of ours.
    return message.replace(fenced, f"`\n{_NOT_QUOTED}\n`") if fenced in message else message.replace(quote, _NOT_QUOTED)
