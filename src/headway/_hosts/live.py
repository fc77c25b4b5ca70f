"""The guard that a host's hook or plugin uses: the policy that applies, on the user's database."""

import os
from collections.abc import Callable
from typing import Final, NamedTuple

from headway._control.policies import applying
from headway._folders import Environment, default_database
from headway._guard import Guard
from headway._policy import Policy
from headway._stores.sqlite import url_of
from headway.listeners._logging import keep_off_stderr

_MOST_GUARDS: Final = 16


class Live(NamedTuple):
    guard: Guard
    notice: str | None
    """Lines for the person. They come again at every call, so show each once in a session."""
    fault: str | None
    """Why every call will be allowed."""


class Guards:
    """For a process that serves any number of sessions, one event at a time."""

    def __init__(self, on_fault: Callable[[str, Exception], object]) -> None:
        keep_off_stderr()
        self._on_fault = on_fault
        self._guards: dict[tuple[Policy, str], Guard] = {}

    def get(self, folder: str | None, environ: Environment = os.environ) -> Live:
        """For the next call of an agent at work in `folder`."""
        found, database = applying(folder, environ), default_database(environ)
        guard = self._guards.pop((found.policy, database), None)
        guard = guard or Guard(found.policy, store=url_of(database), on_fault=self._on_fault)
        self._guards[found.policy, database] = guard
        if len(self._guards) > _MOST_GUARDS:
            self._guards.pop(next(iter(self._guards))).close()
        return Live(guard, found.notice, found.problem and f"bad policy: {found.problem}")

    def close(self) -> None:
        while self._guards:
            self._guards.popitem()[1].close()
