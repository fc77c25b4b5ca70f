"""From the bytes of a file, compressed or not, to its text."""

import gzip
import io
import json
import zlib
from collections.abc import Callable
from typing import Any, Final, TextIO

import zstandard

DAMAGE: Final = (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError, UnicodeError)
"""What reading the text of a damaged file raises."""


class Metered(io.RawIOBase):
    """Tells `on_bytes` the size of each read. Closing it leaves the stream open."""

    def __init__(self, stream: Any, on_bytes: Callable[[int], object]) -> None:
        self._stream, self._on_bytes = stream, on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self._on_bytes(count)
        return count


class _Zstandard(io.RawIOBase):
    """The library's own stream reader takes a file that is cut short for a whole one."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self._frame = zstandard.ZstdDecompressor().decompressobj()
        self._plain = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._plain.readinto(buffer)):
            # Small reads, since each byte can unpack to 32 kB.
            packed = (self._frame.unused_data if self._frame.eof else b"") or self._file.read(1024)
            if not packed:
                if self._frame.eof:
                    break
                raise EOFError("it ends inside a Zstandard frame")
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            self._plain = io.BytesIO(self._frame.decompress(packed))
        return count


def text_stream(file: "io.BufferedReader[Any]") -> TextIO:
    head = file.peek(4)
    plain: Any = file
    if head.startswith(b"\x1f\x8b"):
        plain = gzip.GzipFile(fileobj=file)
    elif head.startswith(zstandard.FRAME_HEADER):
        plain = io.BufferedReader(_Zstandard(file))
    # Escaping keeps apart two texts that differ only in bytes that are not UTF-8.
    text = io.TextIOWrapper(plain, json.detect_encoding(plain.peek(4)[:4]), "surrogateescape", newline="\n")
    text._CHUNK_SIZE = 262_144  # type: ignore[attr-defined]  # A run is a long line. This unpacks them a quarter faster.
    return text
