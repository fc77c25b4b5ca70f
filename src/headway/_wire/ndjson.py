"""A stream with one JSON object on each line, split so that each keeps the bytes that it came in."""

from typing import Final

from headway._wire.bodies import dump, parse
from headway._wire.reply import Event

CONTENT_TYPE: Final = "application/x-ndjson"


class Splitter:
    def __init__(self) -> None:
        self.unfinished = bytearray()

    def split(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes."""
        ended, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self.unfinished += chunk
            return []
        lines, self.unfinished = (bytes(self.unfinished) + ended).split(b"\n"), bytearray(rest)
        return [line + newline for line in lines]


def decode(raw: bytes) -> Event | None:
    """None for a line that is no object. Raises a ValueError for an object that cannot be read."""
    return parse(raw) if raw.lstrip().startswith(b"{") else None


def encode(event: Event) -> bytes:
    return dump(event) + b"\n"
