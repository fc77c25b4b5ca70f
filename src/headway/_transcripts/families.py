"""An agent and its sub-agents are recorded apart. This puts their events in one order, for the guard to judge."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from headway._transcripts.interface import Family, Reader, Row, Run, Source
from headway._transcripts.json_rows import rows_in
from headway._transcripts.opening import text_stream
from headway._wire.events import By
from headway._wire.timeline import Timeline


class Member(Timeline):
    """A timeline that knows when each event came."""

    now: Any = None
    """The time of the row being read, in any form that sorts."""

    def __init__(self, *, is_sub_agent: bool = False) -> None:
        super().__init__()
        self._is_sub_agent = is_sub_agent
        self._times: list[Any] = []

    def start_turn(self, by: By | None = None) -> None:
        """What looks like a person's message to a sub-agent is its parent's."""
        super().start_turn(None if by == "person" and self._is_sub_agent else by)

    def at(self, time: object) -> None:
        """A row that has no time came straight after the one before."""
        self._times += [self.now] * (len(self.events) - len(self._times))
        self.now = self.now if time is None else time

    def run(self, id: str, parent: str | None = None) -> Run:
        self.at(None)
        return Run(id, self.events, parent, times=self._times)


def run_of(id: str, parent: str | None, read: Callable[..., object], messages: Iterable[tuple[int, Row]]) -> Run:
    """For messages that each come with their place in a log, and the `events_of` of their API."""
    member = Member()

    def in_order() -> Iterator[Row]:
        for place, message in messages:
            member.at(place)
            yield message

    read(in_order(), member)
    return member.run(id, parent)


def families(parents: Mapping[str, str | None]) -> dict[str, list[str]]:
    """The sessions that descend from each head, given the parent of each."""
    by_head: dict[str, list[str]] = {}
    for id in parents:
        line = [id]
        while (parent := parents.get(line[-1])) and parent not in line:
            line.append(parent)
        by_head.setdefault(line[-1], []).append(id)
    return by_head


def related(given: Iterable[Run]) -> list[Run]:
    """The same runs. Each that has relatives among them is given its family."""
    runs = list(given)
    by_id = {run.id: run for run in runs}
    for head, ids in families({id: run.parent for id, run in by_id.items()}).items():
        if len(ids) > 1:
            members = [by_id[id] for id in ids]
            family = Family()
            for _, run, index in heapq.merge(*map(_timed, members), key=lambda each: each[0]):
                run.family = family
                run.places.append(len(family.events))
                family.events.append((None if run.id == head else run.id, run.events[index]))
    return runs


def _timed(run: Run) -> Iterator[tuple[tuple[bool, Any], Run, int]]:
    return (((time is not None, time), run, index) for index, time in enumerate(run.times))


class FamilyReader(Reader):
    """For a program that keeps each sub-agent in a file of its own."""

    def runs(self) -> Iterable[Run]:
        """Those of this file."""
        raise NotImplementedError

    def relatives(self, path: Path) -> Iterable[Path]:
        """The files of the family that this one belongs to."""
        raise NotImplementedError

    def finish(self) -> Iterator[Run]:
        path = (self.source.path or Path()).resolve()
        files = sorted({path, *filter(Path.is_file, self.relatives(path))}) if path.is_file() else []
        kind: type = type(self)  # As a plain type, which mypy knows to be hashable.
        known = _runs_in(kind, tuple(files)) if len(files) > 1 else {}
        return (known.get((path, run.id), run) for run in related(self.runs()))


@lru_cache(2)  # Each file of a family asks for the same.
def _runs_in(kind: type[FamilyReader], files: tuple[Path, ...]) -> dict[tuple[Path, str], Run]:
    """What is wrong with a file is reported when it is scanned itself."""
    runs: dict[tuple[Path, str], Run] = {}
    for path in files:
        reader = kind(Source(path))
        with suppress(Exception), open(path, "rb") as file:
            for row in rows_in(text_stream(file), reader.source):
                if isinstance(row, dict):
                    with suppress(Exception):
                        list(reader.add(row) or ())
        with suppress(Exception):
            runs |= {(path, run.id): run for run in reader.runs()}
    related(runs.values())
    return runs
