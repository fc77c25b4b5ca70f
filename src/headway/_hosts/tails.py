"""The latest rows of the transcript that a host is writing, for what its payloads leave out."""

import os
from collections.abc import Iterator
from typing import Any, Final

import msgspec

_MOST_BYTES: Final = 1_000_000


def latest_rows(path: str | None, holding: bytes) -> Iterator[dict[str, Any]]:
    """The rows with these bytes in them, last first. A transcript that cannot be read has none."""
    try:
        with open(path or "", "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_BYTES))
            tail = file.read(_MOST_BYTES)
    except OSError:
        return
    start = len(tail)
    while (found := tail.rfind(holding, 0, start)) >= 0:
        start, end = tail.rfind(b"\n", 0, found) + 1, tail.find(b"\n", found)
        try:
            row = msgspec.json.decode(tail[start : end if end >= 0 else None], type=dict)
        except ValueError:  # Cut off at the start of the tail, or still being written.
            continue
        yield row
