"""The guard that a host's hook or plugin uses: the policy that applies, the user's database, faults in the journal."""

import os

from headway._core.settings import PolicyError
from headway._faults import FaultLog
from headway._folders import user_policy
from headway._guard import Guard
from headway._hosts import journal
from headway._policy import Policy

_POLICY_NAME = "headway.toml"


def policy_file(folder: str | None) -> str | None:
    """The nearest one from `folder` up to the root of its repository or to the home folder, else the user's."""
    home = os.path.expanduser("~")
    here = folder and os.path.abspath(folder)
    while here:
        if os.path.lexists(path := os.path.join(here, _POLICY_NAME)):
            return path
        above = os.path.dirname(here)
        here = None if here in (above, home) or os.path.exists(os.path.join(here, ".git")) else above
    path = user_policy()
    return path if os.path.lexists(path) else None


def guard_for(host: str, folder: str | None) -> Guard:
    """For an agent at work in `folder`. Under a bad policy it allows everything, as the user's wish is unknown."""
    path = policy_file(folder)
    try:
        policy = Policy.load(path) if path else None
    except PolicyError as error:
        journal.note_fault(host, f"bad policy: {error}")
        return Guard(Policy(mode="off"))
    guard = Guard(policy, store="sqlite://")
    guard._faults = _JournalledFaults(host)
    guard._listeners = ()  # No log line on the host's stderr. The database keeps the interventions.
    return guard


class _JournalledFaults(FaultLog):
    def __init__(self, host: str) -> None:
        self._host = host

    def report(self, where: str, error: BaseException) -> None:
        journal.note_fault(self._host, f"in {where}: {type(error).__name__}: {error}")
