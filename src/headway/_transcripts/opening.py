"""Opening a file to read it: as text, compressed or not, or as an SQLite database."""

import gzip
import io
import json
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, TextIO

import zstandard

from headway._transcripts.interface import Unreadable

SQLITE_HEADER: Final = b"SQLite format 3\0"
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


@contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only connection that sees the rows in a write-ahead log, and leaves no file beside the database.

    To read in WAL mode SQLite makes `-wal` and `-shm` files, which only a writer removes.
    """
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    with open(path, "rb") as file:
        in_wal_mode = file.read(20)[18:] == b"\2\2"
    with ExitStack() as stack:
        immutable = False
        if log.exists() and not index.exists():  # A backup, say. The index is built beside a copy.
            folder = stack.enter_context(TemporaryDirectory())
            shutil.copyfile(log, Path(folder, log.name))
            path = shutil.copyfile(path, Path(folder, path.name))
        elif in_wal_mode and not log.exists():  # No program has it open, so it needs no locks.
            immutable = True
        written = path.stat().st_mtime_ns
        connection = sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={immutable:d}", uri=True)
        stack.enter_context(closing(connection))
        connection.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
        connection.row_factory = sqlite3.Row
        yield connection
        if immutable and path.stat().st_mtime_ns != written:
            raise Unreadable("a program began to write the database while it was being read; scan it again")


def tables_in(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
