"""The end of the transcript that a host is writing, for what its payloads leave out."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Final

import msgspec

from headway._core.verdict import Verdict

Row = dict[str, Any]

_MOST_BYTES: Final = 1_000_000
_LEFT_OUT: Final = " [...] "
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
    # Clipping can split a character, which leaves a replacement mark.
    pieces = [piece.strip().strip("\ufffd") for piece in text.split(_LEFT_OUT)]
    return any(all(piece in result for piece in pieces) for result in results)


def only_seen(verdict: Verdict, results: Iterable[str]) -> str | None:
    """The verdict's message, without its quote unless the model was given those words.

    A hook sees a result before the model does, and another hook may then withhold it.
    """
    quote = getattr(verdict, "quote", None)
    if not verdict.message or not quote or was_seen(quote, results):
        return verdict.message
    return verdict.message.replace(quote, _NOT_QUOTED)
