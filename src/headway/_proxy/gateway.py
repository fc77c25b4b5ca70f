"""What all requests share: the guard, the stored notes, the user's choices and the counts."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Final, Literal

from msgspec import json

from headway._core.verdict import Intervention
from headway._faults import FaultLog
from headway._guard import Guard
from headway._policy import Policy
from headway._proxy.edits import Notes
from headway._stores.notes import open_notes

When = Literal["auto", "always", "never"]
NOTES_VERSION: Final = 1


class Gateway:
    def __init__(
        self,
        policy: Policy | None = None,
        *,
        store: str | None = None,
        listeners: Iterable[Callable[[Intervention], object]] = (),
        edit: When = "auto",
        refuse: When = "auto",
    ) -> None:
        for name, value in (("edit", edit), ("refuse", refuse)):
            if value not in ("auto", "always", "never"):
                raise ValueError(f"{name}: must be auto, always or never, not {value!r}")
        self.policy = policy or Policy()
        self.guard = Guard(self.policy, store=store, listeners=[self._hear, *listeners], on_fault=self.fault)
        self.edit, self.refuse = edit, refuse
        self.counts: Counter[tuple[str, tuple[tuple[str, str], ...]]] = Counter()
        """By name and labels."""
        self._notes = open_notes(store)
        self._faults = FaultLog()

    def count(self, name: str, **labels: str) -> None:
        self.counts[name, tuple(labels.items())] += 1

    def fault(self, where: str, error: Exception) -> None:
        self.count("faults")
        self._faults.report(where, error)

    async def load(self, key: str | None) -> Notes:
        """Empty notes if they are lost, or were written by a newer version."""
        try:
            if key and (data := await self._notes.get(f"proxy/{NOTES_VERSION}/{key}")):
                return json.decode(data, type=Notes)
        except Exception as error:
            self.fault("the proxy's notes", error)
        return Notes(NOTES_VERSION)

    async def save(self, key: str, notes: Notes) -> None:
        notes.trim()
        try:
            await self._notes.put(f"proxy/{NOTES_VERSION}/{key}", json.encode(notes))
        except Exception as error:
            self.fault("the proxy's notes", error)

    def close(self) -> None:
        self.guard.close()
        self._notes.close()

    def _hear(self, event: Intervention) -> None:
        self.count("interventions", kind=event.kind, rule=event.rule, observed=str(event.observed).lower())
