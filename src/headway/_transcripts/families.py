"""An agent and its sub-agents are recorded apart, yet one's edit changes what the others see."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Final, TypeVar

from headway._core.command import Effect
from headway._core.policy import Settings
from headway._core.profile import Profiles
from headway._transcripts.interface import Reader
from headway._transcripts.json_rows import rows_in
from headway._transcripts.opening import text_stream
from headway._wire.events import Called, Changed, Event, Returned, Run
from headway._wire.fields import text_of
from headway._wire.timeline import Timeline

_AnyReader = TypeVar("_AnyReader", bound=Reader)
_PROFILES: Final = Profiles(Settings())


class Member(Timeline):
    """A timeline that knows when each call was made."""

    def __init__(self) -> None:
        super().__init__()
        self.now: Any = None
        """The time of the row being read, in any form that sorts."""
        self._times: dict[str, Any] = {}

    def call(self, recorded_id: object, tool: object, args: object) -> None:
        super().call(recorded_id, tool, args)
        if self.now and isinstance(event := self.events[-1], Called):
            self._times[event.id] = self.now

    def events_among(self, others: Iterable["Member"]) -> list[Event]:
        """Its events, with `Changed` before each call that is the first since another's edit."""
        edits = sorted(time for other in others if other is not self for time in other._edit_times)
        events: list[Event] = []
        known = 0
        for event in self.events:
            time = self._times.get(event.id) if edits and isinstance(event, Called) else None
            if time and (made := bisect_right(edits, time)) > known:
                events.append(Changed())
                known = made
            events.append(event)
        return events

    @cached_property
    def _edit_times(self) -> list[Any]:
        """Of the calls that may have changed something: not looks, failed edits, or repeats with the same result."""
        results = {event.id: event for event in self.events if isinstance(event, Returned)}
        times: dict[object, Any] = {}
        for event in self.events:
            if isinstance(event, Called) and event.id in self._times and (returned := results.get(event.id)):
                call = _PROFILES.prepare(event.tool, event.args).call
                if call.effect > Effect.LOOK and not (returned.error and call.effect is Effect.CHANGE):
                    times.setdefault((call.key, text_of(returned.result)), self._times[event.id])
        return list(times.values())


def families(parents: Mapping[str, str | None]) -> list[list[str]]:
    """Sessions that descend from the same one, given the parent of each."""
    by_root: dict[str, list[str]] = {}
    for id in parents:
        line = [id]
        while (parent := parents.get(line[-1])) and parent not in line:
            line.append(parent)
        by_root.setdefault(line[-1], []).append(id)
    return list(by_root.values())


def runs_of_family(members: Mapping[str, Member], parents: Mapping[str, str | None]) -> Iterator[Run]:
    for id, member in members.items():
        yield Run(id, member.events_among(members.values()), parents[id])


def read_quietly(reader: _AnyReader) -> _AnyReader:
    """Give a reader the rows of a sub-agent's file. What is wrong with it is reported when it is scanned itself."""
    with suppress(Exception), open(reader.source.label, "rb") as file:
        for row in rows_in(text_stream(file), reader.source):
            if isinstance(row, dict):
                with suppress(Exception):
                    list(reader.add(row) or ())
    return reader
