"""The ledger: the last calls of one turn, each with its outcome and its counts.

The question it answers is whether the agent has learnt or changed anything since it last made a call.
An entry takes its counts over from the previous entry for the same call, so a count can outgrow the
window, and the cost of a call does not grow with the turn.

Most calls are new and are never looked at again. So an entry holds its text, and what the text means
(its noise-free digest, its traits, the call's nature) is worked out when a rule first asks. Before a
ledger leaves memory, `seal` works all of that out and drops the text. The answers are functions of the
text alone, so a verdict is the same either way.

The fields, their order and the constants are the stored format: see `stored`.
"""

from collections.abc import Iterator
from typing import Final

from msgspec import Struct, field

from headway._core.effects import Nature
from headway._core.outcomes import Outcome
from headway._core.trend import Trend
from headway._core.verdict import Verdict

WINDOW: Final = 80
"""Enough to span two passes of a 32-call cycle in any order."""

# An entry's state.
PENDING: Final = 0
ANSWERED: Final = 1
LOST: Final = 2
"""Its result had not come when a later step began. It may still come."""
REFUSED: Final = 3

# What an entry brought, from least to most.
NOTHING: Final = 0
GLANCE: Final = 1
"""Something was learnt, and nothing changed."""
WOBBLE: Final = 2
"""A repeated call got another outcome, with no advance in it."""
CREEP: Final = 3
"""As WOBBLE, but it is too early to rule out an advance."""
PROGRESS: Final = 4


class Tally(Struct, array_like=True, gc=False):
    """The counts of a repeated call, itself included. Until it is answered they suppose the worst."""

    unbroken: int = 1
    """Times in a row with no other call between."""
    identical: int = 1
    """Times running with byte-identical outcomes, whatever came between."""
    same: int = 1
    """Steps with the same outcome but for noise, and nothing new between."""
    stale: int = 1
    """Steps with an outcome seen before, and only glances between."""
    flat: int = 1
    """Steps with no advance, here or between."""
    waited: int = 0
    """Steps spent on any polls since the last news. 0 unless this call is a poll."""
    copies: int = 1
    """Times within this step."""
    since: int = NOTHING
    """The most that any call brought since this one was last made."""
    excused: bool = False
    """A change was redone since, so this call's outcome is open."""
    seen: tuple[int, ...] = ()
    trend: Trend | None = None


class Ruling(Struct, array_like=True, gc=False):
    """An intervention, kept so that a hook that fires twice gets the same answer."""

    rule: str
    count: int
    stops: bool = False
    too_late: bool = False
    """The host reported the call only once it had run."""


class Entry(Struct, array_like=True, gc=False):
    id: str
    step: int
    tool: str
    key: int
    identity: bytes | None
    """The arguments. Held until `nature` and `sketch` are both known, and never stored."""
    state: int = PENDING
    outcome: Outcome | None = None
    """For a refused call, the outcome that it would have repeated."""
    tally: Tally | None = None
    """None for the first call of its kind."""
    nature: Nature | None = None
    sketch: int | None = None
    news: int | None = None
    echo: bool = False
    """A different call had just got the same outcome."""
    excerpt: str | None = None
    ruling: Ruling | None = None
    reported: bool = False
    """`record` has been called for it."""


class Ledger(Struct, array_like=True, gc=False):
    entries: list[Entry] = field(default_factory=list)
    sightings: dict[int, int] = field(default_factory=dict)
    """How many of the entries have each key."""
    roughs: list[int] = field(default_factory=list)
    """The rough digests of the last few outcomes."""
    last_byte_sum: int = 0
    calls: int = 0
    """Over all turns, so that generated ids never repeat."""
    alert_until: int = 0
    """Up to this call number even new calls are put to the rules, as outcomes have been failing or echoing."""
    step: int = 0
    step_label: str | None = None
    pending: int = 0
    turn_id: str | None = None
    stopped: Verdict | None = None

    def start_turn(self, turn_id: str | None) -> None:
        if turn_id is None or turn_id != self.turn_id:
            self.entries, self.sightings, self.roughs = [], {}, []
            self.alert_until = self.pending = 0
            self.step_label, self.turn_id, self.stopped = None, turn_id, None

    def remove(self, index: int) -> None:
        entry = self.entries.pop(index)
        if entry.state == PENDING:
            self.pending -= 1
        if (left := self.sightings.pop(entry.key) - 1) > 0:
            self.sightings[entry.key] = left

    def find(self, call_id: str) -> Entry | None:
        for entry in reversed(self.entries):
            if entry.id == call_id:
                return entry
        return None

    def before(self, entry: Entry) -> Iterator[Entry]:
        """The entries that came before this one, latest first."""
        earlier = reversed(self.entries)
        for other in earlier:
            if other is entry:
                break
        return earlier

    def known_to(self, entry: Entry) -> Iterator[Entry]:
        """The entries whose results the model had seen when it made this call, latest first."""
        return (other for other in self.before(entry) if other.step != entry.step)

    def last_time(self, entry: Entry) -> Entry | None:
        """The same call, in the latest earlier step that had it."""
        if entry.tally is None:
            return None
        return next((other for other in self.known_to(entry) if other.key == entry.key), None)
