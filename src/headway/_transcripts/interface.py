"""What a format has to provide, and what it is given."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from msgspec import Struct

from headway._wire.events import Event
from headway._wire.fields import Row as Row
from headway._wire.fields import objects


class Family(Struct, eq=False):
    """The events of an agent and its sub-agents, in the order in which they came."""

    events: list[tuple[str | None, Event]] = []
    """Each with the id of its run, or with None for the head's."""


class Run(Struct):
    """One agent's history. A sub-agent is a run of its own."""

    id: str
    events: list[Event]
    parent: str | None = None
    source: str = ""
    """The file that it came from. Filled in by `reading`, as is the format's name."""
    format: str = ""
    times: list[Any] = []
    """Of each event, in any form that sorts. Only a run that may have relatives needs them."""
    family: Family | None = None
    places: list[int] = []
    """Of each event, among the family's."""

    def between(self, first: int, last: int) -> list[tuple[str | None, Event]]:
        """Its events from one index to another, with what its family did meanwhile."""
        if self.family is None:
            return [(None, event) for event in self.events[first : last + 1]]
        return self.family.events[self.places[first] : self.places[last] + 1]


class Problem(Struct, frozen=True):
    """Input that could not be read."""

    path: str
    line: int | None
    message: str
    unrecognised: bool = False
    """The whole file is in no known format."""

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.line is None else f"{self.path}:{self.line}: {self.message}"


class Unreadable(Exception):
    """Input that cannot be read. The text is shown to the user as it is."""


class Unrecognised(Unreadable):
    """A file that is no transcript at all."""


class TooLarge(Unreadable):
    """Input past a limit on size, which may well be a transcript."""


class Source:
    """The file being read, and where to report what is wrong with it."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        """None for standard input."""
        self.name = path.name if path else "stdin"
        """The id for a run that records none."""
        self.label = str(path or self.name)
        self.line: int | None = None
        """Where the row being read starts."""
        self.problems: deque[Problem] = deque()
        self.too_large = False
        """Whether some of it was refused for its size."""
        self._unnamed_runs = 0

    def unnamed_run(self) -> str:
        """An id for the next run that records none: `name`, then `name#2` and so on."""
        self._unnamed_runs += 1
        return self.name if self._unnamed_runs == 1 else f"{self.name}#{self._unnamed_runs}"

    def report(self, message: str, *, unrecognised: bool = False) -> None:
        self.problems.append(Problem(self.label, self.line, message, unrecognised))

    @contextmanager
    def reporting(self, what: str) -> Iterator[None]:
        """Report an exception as a problem with `what`, such as one session of a database, and carry on."""
        try:
            yield
        except Unreadable as error:
            self.report(f"{what}: {error}")
        except MemoryError:
            self.report(f"{what} does not fit in memory")
        except Exception as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            self.report(f"{what} is not in the expected shape: {cause[:200]}")


class Reader:
    """Takes the JSON objects of one file in order: its lines, its one document, or the items of its array.

    It ignores rows that it does not know. If `add` raises, the row is reported with its line and reading goes on.
    """

    def __init__(self, source: Source) -> None:
        self.source = source

    def add(self, row: Row) -> Iterable[Run] | None:
        """Take a row, and give any runs that it completes."""
        raise NotImplementedError

    def end_array(self) -> Iterable[Run] | None:
        """The rows so far were the items of an array, which has now closed."""
        return None

    def finish(self) -> Iterable[Run]:
        """The runs that are left at the end of the file."""
        return ()


@dataclass(frozen=True, kw_only=True)
class Database:
    recognises: Callable[[set[str]], bool]
    """Given the names of an SQLite file's tables."""
    read: Callable[[Connection, Source], Iterable[Run]]
    """Yields a run at a time. The connection is read-only."""


@dataclass(frozen=True, kw_only=True)
class Format:
    """A format with rows of its own."""

    name: str
    """As given to `--format`."""
    recognises: Callable[[Row], bool]
    """True only for a row that no other format has. One such row decides, and the reader gets those before it too."""
    reader: Callable[[Source], Reader]
    names: Callable[[Path], bool] = lambda path: False
    """For a format whose rows another recognises too. Whether it names its files so, and is then asked first."""
    database: Database | None = None
    find: Callable[[], Iterable[Path]] = tuple
    """The transcripts that the program has left on this machine."""
    companions: tuple[str, ...] = ()
    """Patterns for `Path.match`: files that lie among the transcripts and are none. A folder's walk skips them."""


def blocks_in(content: object) -> list[Row]:
    """A message's content, which may be bare text."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content, "content")
