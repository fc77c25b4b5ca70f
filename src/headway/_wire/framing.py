"""How a stream's events lie in its bytes. A stream is split so that each event keeps the bytes that it came in."""

import re
from collections.abc import Callable
from typing import Final

from msgspec import Struct

from headway._wire.bodies import dump, parse
from headway._wire.reply import DONE, Event


class Framing(Struct, frozen=True):
    content_type: str
    end: re.Pattern[bytes]
    """Of an event. It matches at most four bytes."""
    decode: Callable[[bytes], Event | None]
    """None for a comment, and for data that is no object. Raises a ValueError for an object that cannot be read."""
    encode: Callable[[Event], bytes]


class Splitter:
    def __init__(self, framing: Framing) -> None:
        self._end, self.unfinished = framing.end, bytearray()

    def split(self, chunk: bytes) -> list[bytes]:
        """The events that this chunk completes."""
        searched = max(0, len(self.unfinished) - 3)
        self.unfinished += chunk
        ends = [match.end() for match in self._end.finditer(self.unfinished, searched)]
        if not ends:
            return []
        complete = bytes(self.unfinished[: ends[-1]])
        del self.unfinished[: ends[-1]]
        return [complete[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _from_line(raw: bytes) -> Event | None:
    return parse(raw) if raw.lstrip().startswith(b"{") else None


def _from_sse(raw: bytes) -> Event | None:
    lines = raw.removeprefix(b"\xef\xbb\xbf").splitlines()
    data = b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()
    return DONE if data == DONE.encode() else _from_line(data)


def _as_sse(event: Event) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return b"%sdata: %s\n\n" % (name, dump(event))


SSE: Final = Framing("text/event-stream", re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r)"), _from_sse, _as_sse)
NDJSON: Final = Framing("application/x-ndjson", re.compile(b"\n"), _from_line, lambda event: dump(event) + b"\n")
