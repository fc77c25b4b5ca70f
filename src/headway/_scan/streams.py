"""A scan's standard output, and the notes and progress bar on its standard error."""

import io
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Final, TextIO

from headway._scan.display import one_line

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BEFORE_A_BAR: Final = 0.5


class Stream:
    """Outlives its reader, as in `headway scan | head`."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.closed = False
        if isinstance(file, io.TextIOWrapper):
            file.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> None:
        try:
            self._file.write(text)
            self._file.flush()
        except OSError as error:
            self.closed = True
            # Python flushes once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._file.fileno())
            if not isinstance(error, BrokenPipeError):
                raise


class Status:
    """The bar appears only on a terminal, and only once the work has turned out to be long."""

    def __init__(self, files: list[Path], *, with_bar: bool) -> None:
        self._files = files
        self._stderr = Stream(sys.stderr)
        self._bar_at = time.monotonic() + _SECONDS_BEFORE_A_BAR if with_bar and sys.stderr.isatty() else None
        self._bar: Progress | None = None
        self._done = 0

    def advance(self, size: int) -> None:
        self._done += size
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done)
        elif self._bar_at is not None and time.monotonic() >= self._bar_at:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task("Scanning", total=_size_of(self._files), completed=self._done)
            self._bar.start()

    def note(self, text: str) -> None:
        line = f"headway: {one_line(text)}"
        if self._bar is None:
            self._stderr.write(line + "\n")
        else:
            self._bar.console.out(line, highlight=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._bar = self._bar_at = None


def _size_of(files: list[Path]) -> int | None:
    """None if there is no telling, as for a pipe."""
    total = 0
    for file in files:
        with suppress(OSError):
            total += file.stat().st_size
    return total or None
