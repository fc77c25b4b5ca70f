"""The guard that applies to a conversation now, for the hooks, the plugins and the proxy."""

import os
from _thread import allocate_lock  # threading.Lock, without the import of threading.
from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from headway._control.overrides import Overrides, database_of
from headway._control.policies import Applying, applying, from_files, overruled
from headway._core.verdict import Intervention
from headway._folders import Environment, default_database
from headway._guard import Guard
from headway._policy import Policy
from headway._stores.notes import open_notes
from headway._stores.sqlite import url_of

_MOST_GUARDS: Final = 16

_OnFault = Callable[[str, Exception], object]
_Listeners = Iterable[Callable[[Intervention], object]]


class Live(NamedTuple):
    guard: Guard
    notice: str | None
    """Lines for the person. They are the same at every call, so show each once in a session."""
    fault: str | None
    """Why every call will be allowed."""


class Guards:
    """For a process that serves any number of the user's sessions, from any number of threads."""

    def __init__(self, on_fault: _OnFault, listeners: _Listeners = ()) -> None:
        self._on_fault, self._listeners = on_fault, tuple(listeners)
        self._guards: dict[tuple[Policy, str], Guard] = {}
        self._lock = allocate_lock()

    def get(self, folder: str | None, environ: Environment = os.environ, *conversations: str) -> Live:
        """For the next call of an agent at work in `folder`, on the user's database."""
        return self.under(applying(folder, environ, *conversations), url_of(default_database(environ)))

    def under(self, found: Applying, store: str) -> Live:
        with self._lock:
            guard = self._guards.pop((found.policy, store), None)
            guard = guard or Guard(found.policy, store=store, listeners=self._listeners, on_fault=self._on_fault)
            self._guards[found.policy, store] = guard
            if len(self._guards) > _MOST_GUARDS:
                self._guards.pop(next(iter(self._guards))).close()
        return Live(guard, found.notice, found.problem and f"bad policy: {found.problem}")

    def close(self) -> None:
        with self._lock:
            while self._guards:
                self._guards.popitem()[1].close()


class StoreGuards:
    """For a server on one store. Its policy is the one given, or else the user's for `folder` at each request."""

    def __init__(
        self,
        policy: Policy | None,
        store: str,
        on_fault: _OnFault,
        listeners: _Listeners = (),
        folder: str | None = None,
    ) -> None:
        self._fixed, self._folder = policy and Applying(policy, {}), folder
        self._store, self._database, self._notes = store, database_of(store), open_notes(store)
        self._guards, self._on_fault, self._overrides = Guards(on_fault, listeners), on_fault, Overrides.of()

    async def get(self, conversation: str = "") -> Live:
        """For one request. While Redis is down, the overrides last read hold."""
        try:
            self._overrides = Overrides.beside(self._database) if self._database else await Overrides.among(self._notes)
        except Exception as error:
            self._on_fault("the overrides", error)
        found = overruled(self._fixed or from_files(self._folder), self._overrides, conversation)
        return self._guards.under(found, self._store)

    def close(self) -> None:
        self._guards.close()
        self._notes.close()
