"""Server-sent events, split so that each keeps the bytes that it came in."""

import re
from typing import Final

from headway._wire.bodies import dump, parse
from headway._wire.reply import DONE, Event

CONTENT_TYPE: Final = "text/event-stream"
_BLANK_LINE: Final = re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r)")


class Splitter:
    def __init__(self) -> None:
        self.unfinished = bytearray()

    def split(self, chunk: bytes) -> list[bytes]:
        """The events that this chunk completes."""
        searched = max(0, len(self.unfinished) - 3)
        self.unfinished += chunk
        ends = [match.end() for match in _BLANK_LINE.finditer(self.unfinished, searched)]
        if not ends:
            return []
        complete = bytes(self.unfinished[: ends[-1]])
        del self.unfinished[: ends[-1]]
        return [complete[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def decode(raw: bytes) -> Event | None:
    """None for a comment, and for data that is no object. Raises a ValueError for an object that cannot be read."""
    lines = raw.removeprefix(b"\xef\xbb\xbf").splitlines()
    data = b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()
    if data.startswith(b"{"):
        event: Event = parse(data)
        return event
    return DONE if data == DONE.encode() else None


def encode(event: Event) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return b"%sdata: %s\n\n" % (name, dump(event))
