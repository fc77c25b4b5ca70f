"""An intervention as a store keeps it. It holds no result, and no more of a call than its masked start."""

import re
from time import time
from typing import Final

from msgspec import Struct

from headway._core.canonical import printable
from headway._core.secrets import masked
from headway._core.verdict import Intervention

MOST_ENTRIES: Final = 10_000
_MOST_CHARACTERS: Final = 500


class Logged(Struct):
    """The fields with defaults came with version 2 of the SQLite schema."""

    time: float
    kind: str
    conversation: str
    agent: str | None
    tool: str
    call_id: str
    rule: str
    count: int
    reason: str
    observed: bool
    project: str | None = None
    subject: str | None = None
    command: bool = False
    """Whether `subject` comes from a whole shell command."""
    verbatim: bool = False
    """Whether `subject` is whole, and has nothing masked."""
    incident: str | None = None
    turns: int = 1
    allowed: bool = False
    """Set by `headway allow`."""


def entry_of(event: Intervention) -> Logged:
    subject = event.subject
    if subject and not event.command:  # The end of clipped arguments may be a key that has lost its label.
        subject = re.sub(r"(?s) \[\.\.\.\] .*", "...", subject)
    subject = subject and printable(masked(subject, _MOST_CHARACTERS))
    return Logged(
        time=time(),
        kind=event.kind,
        conversation=_fit(event.conversation),
        agent=event.agent and _fit(event.agent),
        tool=_fit(event.tool),
        call_id=_fit(event.call_id),
        rule=event.rule,
        count=event.count,
        reason=_fit(event.reason),
        observed=event.observed,
        project=event.project and _fit(event.project),
        subject=subject,
        command=event.command,
        verbatim=subject is not None and subject == event.subject,
        incident=event.incident and _fit(event.incident),
        turns=event.turns,
    )


def _fit(text: str) -> str:
    """A model can make up a tool's name, of any length."""
    return printable(text[:_MOST_CHARACTERS])
