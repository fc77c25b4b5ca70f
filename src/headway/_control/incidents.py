"""The log by incident: all that was done about one loop, and how it ended."""

from collections.abc import Iterable
from typing import Literal

from headway._stores.log import Logged

Ending = Literal["advised", "refused", "stopped", "allowed"]


class Incident:
    def __init__(self) -> None:
        self.entries: list[Logged] = []

    @property
    def last(self) -> Logged:
        """The stop, rather than the calls that were turned away after it."""
        return next((entry for entry in self.entries if entry.kind == "stop"), self.entries[-1])

    @property
    def ending(self) -> Ending:
        if any(entry.allowed for entry in self.entries):
            return "allowed"
        return "stopped" if self.count("stop") else "refused" if self.count("refusal") else "advised"

    @property
    def calls(self) -> list[Logged]:
        """The last, and each other call of the loop that the log names."""
        last = self.last
        named = (entry for entry in self.entries if entry.subject and entry.kind != "stop")
        return list({(entry.tool, entry.subject, entry.digest): entry for entry in (last, *named)}.values())

    @property
    def refused_after_stop(self) -> int:
        """A stop holds for every later call of the turn, and each is logged as a stop."""
        return max(self.count("stop") - 1, 0)

    def count(self, kind: str) -> int:
        return sum(entry.kind == kind for entry in self.entries)

    def goes_on_with(self, entry: Logged) -> bool:
        """For entries with no id, as the first release logged them, and as the advice of a budget has none."""
        before = self.entries[-1]
        if before.kind == "advice" and entry.kind != "advice" and before.rule == entry.rule == "budget":
            return True
        if entry.incident or before.incident or entry.observed != before.observed:
            return False
        if before.kind == "stop":
            return entry.kind == "stop"
        escalates = entry.count > before.count or (entry.kind != "advice" and entry.rule != before.rule)
        return entry.tool == before.tool and escalates


def incidents_in(entries: Iterable[Logged]) -> list[Incident]:
    """In the order of their latest entries."""
    by_id: dict[object, Incident] = {}
    latest: dict[object, Incident] = {}
    ordered: dict[Incident, None] = {}
    for entry in entries:
        chat = entry.conversation, entry.agent, entry.key
        incident = by_id.get((chat, entry.incident)) if entry.incident else None
        if incident and incident.count("stop") and entry.kind != "stop":  # It was lifted, and the loop came back.
            incident = None
        elif incident is None and chat in latest and latest[chat].goes_on_with(entry):
            incident = latest[chat]
        incident = by_id[chat, entry.incident] = latest[chat] = incident or Incident()
        incident.entries.append(entry)
        ordered.pop(incident, None)
        ordered[incident] = None
    return list(ordered)
