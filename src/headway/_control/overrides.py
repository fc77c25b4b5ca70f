"""The person's pauses, and the commands that they have allowed ahead, for all who share a store.

For SQLite they are one file beside the database, which reaches each call even past a lock. For Redis they are one note.
"""

import math
import os
import time
from contextlib import closing, suppress
from typing import Final

import msgspec

from headway._stores.base import Store
from headway._stores.notes import open_notes
from headway._stores.sqlite import located

_NOTE: Final = "overrides/1"
_NOTE_SECONDS: Final = 1e9
_LONG_AGO: Final = 1.0


class Overrides(msgspec.Struct):
    version: int
    until: float | None
    """When the pause of all conversations ends, or ended. None if only `resume` ends it."""
    paused: dict[str, float | None] = {}
    """The same, by conversation id."""
    patterns: dict[str, list[str]] = {}
    """By conversation id, globs on the commands that may repeat."""

    @classmethod
    def of(cls, data: bytes | None = None) -> "Overrides":
        try:
            return msgspec.json.decode(data, type=cls) if data else cls(1, _LONG_AGO)
        except msgspec.ValidationError:  # A newer Headway wrote it, so the person may have asked for a pause.
            return cls(1, None)
        except ValueError:  # What is cut short is of a pause that failed.
            return cls.of()

    @classmethod
    def beside(cls, database: str) -> "Overrides":
        try:
            with open(_file(database), "rb") as file:
                return cls.of(file.read())
        except OSError:
            return cls.of()

    @classmethod
    async def among(cls, notes: Store) -> "Overrides":
        return cls.of(await notes.get(_NOTE))

    def paused_until(self, *conversations: str) -> float | None:
        """When the pause ends, which is infinity if only `resume` ends it. None if there is no pause."""
        ends = [self.until, *(self.paused.get(each, _LONG_AGO) for each in conversations)]
        until = max(end or math.inf for end in ends)
        return until if time.time() < until else None

    def paused_ones(self) -> list[str]:
        return [conversation for conversation, until in self.paused.items() if time.time() < (until or math.inf)]

    def allow(self, pattern: str, conversations: list[str], known: set[str]) -> None:
        """The patterns of conversations that the store has forgotten go."""
        self.patterns = {name: patterns for name, patterns in self.patterns.items() if name in known}
        for name in conversations:
            self.patterns[name] = list(dict.fromkeys([*self.patterns.get(name, ()), pattern]))

    def resume_all(self) -> None:
        self.until, self.paused = _LONG_AGO, {}


def database_of(store: str) -> str | None:
    return located(store)[0] if store.startswith("sqlite://") else None


def load(store: str) -> Overrides:
    if database := database_of(store):
        return Overrides.beside(database)
    if store.startswith("memory://"):
        raise ValueError("a store in memory cannot be reached from another process; use SQLite or Redis")
    import asyncio  # Slow to import, and no hook comes here.

    with closing(open_notes(store)) as notes:
        return asyncio.run(Overrides.among(notes))


def save(store: str, overrides: Overrides) -> None:
    overrides.paused = {conversation: overrides.paused[conversation] for conversation in overrides.paused_ones()}
    is_empty = not (overrides.paused_until() or overrides.paused or overrides.patterns)
    if not (database := database_of(store)):
        import asyncio

        with closing(open_notes(store)) as notes:
            asyncio.run(notes.put(_NOTE, msgspec.json.encode(overrides), _NOTE_SECONDS))
    elif is_empty:  # It takes no room, so a pause can be ended on a full disk.
        with suppress(FileNotFoundError):
            os.remove(_file(database))
    else:
        _write_whole(_file(database), msgspec.json.encode(overrides))


def described(until: float | None) -> str:
    if until is None or until == math.inf:
        return "paused until `headway resume`"
    end = time.localtime(until)
    return time.strftime(
        "paused until %H:%M" if end[:3] == time.localtime()[:3] else "paused until %Y-%m-%d %H:%M", end
    )


def _file(database: str) -> str:
    """By the database's name alone, as a proxy may run with another home folder."""
    folder, name = os.path.split(database)
    return os.path.join(folder, "paused" if name == "headway.db" else f"{name}-paused")


def _write_whole(path: str, content: bytes) -> None:
    """A reader sees the old content or the new, even if the disk is full."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    draft = f"{path}.{os.getpid()}"
    try:
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    except OSError as error:
        with suppress(OSError):
            os.remove(draft)
        raise OSError(error.errno, error.strerror, path) from None
