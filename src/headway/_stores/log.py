"""An intervention as a store keeps it. It holds no result, and no more of a call than its outline."""

import re
from time import time
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from headway._core.canonical import printable
from headway._core.outline import digest_of, outline
from headway._core.secrets import MASK, masked
from headway._core.verdict import Intervention

MOST_ENTRIES: Final = 10_000
_MOST_CHARACTERS: Final = 500
_LONGEST_KEY: Final = 2000


class Logged(Struct):
    """The fields with defaults came with versions 2 and 3 of the SQLite schema."""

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
    """The command or the arguments, with `***` for all that is left out."""
    command: bool = False
    """Whether `subject` comes from a whole shell command."""
    verbatim: bool = False
    """Whether `subject` has nothing left out."""
    incident: str | None = None
    turns: int = 1
    allowed: bool = False
    """Set by `headway allow`."""
    key: str | None = None
    """The conversation's key in the store. Its names do not tell that, under a scope or after a handoff."""
    digest: str | None = None
    """Of the whole call, if `subject` leaves out more than its known secrets."""


def entry_of(event: Intervention, key: str | None) -> Logged:
    entry = Logged(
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
        subject=event.subject,
        command=event.command,
        incident=event.incident and _fit(event.incident),
        turns=event.turns,
        key=key if key and len(key) <= _LONGEST_KEY else None,
    )
    return in_outline(entry)


def in_outline(entry: Logged) -> Logged:
    """From an entry that has its call as listeners get it."""
    if not (call := entry.subject):
        return entry
    # The end of clipped arguments may be a key that has lost its label.
    known = call if entry.command else re.sub(r"(?s) \[\.\.\.\] .*|\(data\)", MASK, call)
    subject = printable(outline(known, _MOST_CHARACTERS))
    digest = digest_of(call) if known == call and subject != masked(call) else None
    return replace(entry, subject=subject, verbatim=subject == call, digest=digest)


def masked_anew(entry: Logged) -> Logged:
    """An entry with no key is from an older release, which knew fewer secrets."""
    subject = entry.subject and not entry.key and masked(entry.subject)
    return replace(entry, subject=subject, verbatim=False) if subject and subject != entry.subject else entry


def _fit(text: str) -> str:
    """A model can make up a tool's name, of any length."""
    return printable(text[:_MOST_CHARACTERS])
