"""An agent and its sub-agents are recorded apart, yet one's edit changes what the others see."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from headway._transcripts.interface import Reader
from headway._transcripts.json_rows import rows_in
from headway._transcripts.opening import text_stream
from headway._wire.events import Called, Changed, Event, Returned, Run
from headway._wire.timeline import Timeline

_AnyReader = TypeVar("_AnyReader", bound=Reader)


class Member(Timeline):
    """A timeline that knows when each call was made."""

    def __init__(self, editing_tools: Collection[str]) -> None:
        super().__init__()
        self.now: Any = None
        """The time of the row being read, in any form that sorts."""
        self._editing_tools = editing_tools
        self._times: dict[str, Any] = {}

    def call(self, recorded_id: object, tool: object, args: object) -> None:
        super().call(recorded_id, tool, args)
        if self.now and isinstance(event := self.events[-1], Called):
            self._times[event.id] = self.now

    def events_among(self, others: Iterable["Member"]) -> list[Event]:
        """Its events, with `Changed` before each call that is the first since another's edit."""
        edits = sorted(time for other in others if other is not self for time in other._edit_times())
        events: list[Event] = []
        known = 0
        for event in self.events:
            time = self._times.get(event.id) if edits and isinstance(event, Called) else None
            if time and (made := bisect_right(edits, time)) > known:
                events.append(Changed())
                known = made
            events.append(event)
        return events

    def _edit_times(self) -> Iterator[Any]:
        """An edit that failed, or is the last one over again, changes nothing."""
        worked = {event.id for event in self.events if isinstance(event, Returned) and not event.error}
        worked &= self._times.keys()
        last = None
        for call in (event for event in self.events if isinstance(event, Called) and event.id in worked):
            if call.tool in self._editing_tools and call.args != last:
                last = call.args
                yield self._times[call.id]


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
