"""What all requests share: the guards, the stored notes, the user's choices and the counts."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Final, Literal, get_args

from msgspec import json

from headway._control.live import StoreGuards
from headway._core.secrets import masked
from headway._core.verdict import Intervention
from headway._faults import FaultLog
from headway._guard import Guard
from headway._policy import Policy
from headway._proxy.edits import Notes
from headway._stores.notes import open_notes

When = Literal["auto", "always", "never"]
OnStop = Literal["text", "error"]
NOTES_VERSION: Final = 1
API_NAME: Final = ContextVar("API_NAME", default="other")
"""Of the request that is being answered. It labels the counts of what a listener hears."""

_MOST_SAID: Final = 100
"""Different lines. A client chooses its paths, and could fill the log with them."""
_MOST_SHOWN: Final = 200


class Gateway:
    def __init__(
        self,
        policy: Policy | None = None,
        *,
        store: str | None = None,
        listeners: Iterable[Callable[[Intervention], object]] = (),
        edit: When = "auto",
        refuse: When = "auto",
        on_stop: OnStop = "text",
        project: str | None = None,
    ) -> None:
        """With a `project` folder and no `policy`, the user's policy for that folder applies."""
        for name, value, kind in (("edit", edit, When), ("refuse", refuse, When), ("on_stop", on_stop, OnStop)):
            if value not in (choices := get_args(kind)):
                raise ValueError(f"{name}: must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}")
        self.edit, self.refuse, self.on_stop, self.project = edit, refuse, on_stop, project
        self.counts: Counter[tuple[str, tuple[tuple[str, str], ...]]] = Counter()
        """By name and labels."""
        self.unjudged: dict[str, None] = {}
        """Each path and cause of model traffic that passed unguarded, in the order seen."""
        self.notices: dict[str, None] = {}
        """Each line for the person about the policy or a pause."""
        self.first_fault: str | None = None
        self._notes = open_notes(store)
        self._faults = FaultLog()
        fixed = policy if project else policy or Policy()
        self._guards = StoreGuards(fixed, store or "memory://", self.fault, [self._hear, *listeners], project)

    async def guard_for(self, conversation: str = "") -> Guard:
        """For one request. A pause or an allowed pattern gives a guard with another policy, on the same store."""
        live = await self._guards.get(conversation)
        for line in (live.notice or "").splitlines():
            _say_once(self.notices, line, "%s")
        return live.guard

    def count(self, name: str, amount: int = 1, **labels: str) -> None:
        self.counts[name, tuple(sorted(labels.items()))] += amount

    def total(self, name: str, **labels: str) -> int:
        """Over all the counts that have these labels."""
        return sum(n for (each, has), n in self.counts.items() if each == name and labels.items() <= set(has))

    def unguarded(self, path: str, cause: str) -> None:
        """Model traffic has passed that could not be judged."""
        self.count("unguarded", api=API_NAME.get())
        what = f"{_shown(path.partition('?')[0])} ({_shown(cause)})"
        _say_once(self.unjudged, what, "Headway cannot guard %s, so it passes as it is.")

    def fault(self, where: str, error: Exception) -> None:
        self.count("faults")
        self.first_fault = self.first_fault or f"{where} ({_shown(repr(error))})"
        self._faults.report(where, error)

    async def load(self, key: str) -> Notes:
        """Empty notes if they are lost, or were written by a newer version."""
        try:
            if data := await self._notes.get(f"proxy/{NOTES_VERSION}/{key}"):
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
        self._guards.close()
        self._notes.close()

    def _hear(self, event: Intervention) -> None:
        observed = str(event.observed).lower()
        self.count("interventions", api=API_NAME.get(), kind=event.kind, rule=event.rule, observed=observed)


def _say_once(said: dict[str, None], what: str, form: str) -> None:
    if what not in said and len(said) < _MOST_SAID:
        said[what] = None
        logging.getLogger("headway").warning(form, what)


def _shown(text: str) -> str:
    """With no key, and nothing that a terminal would act on."""
    return ascii(masked(text[: 2 * _MOST_SHOWN])[:_MOST_SHOWN])[1:-1]
