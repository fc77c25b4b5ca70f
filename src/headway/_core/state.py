"""A conversation's state, and its stored form: one byte of format version, then MessagePack with named fields."""

from enum import IntEnum
from typing import Final, Literal

import msgspec
from msgspec import Struct, field

from headway._core.acts import Act
from headway._core.advance import Trend
from headway._core.answer import Answer
from headway._core.call import Call
from headway._core.frame import Edges
from headway._core.lazy import facts_of, lazy
from headway._core.migrations import MIGRATIONS
from headway._core.replies import Replies
from headway._core.verdict import Verdict

VERSION: Final = 3


class Signal(IntEnum):
    """What a try brought, from least to most. The values are stored."""

    SAME = 1
    SAME_AFTER_GLANCE = 2
    NO_ADVANCE = 3
    UNKNOWN = 4
    """The result never came, or it differs in a way that cannot be read, as a picture does."""
    NEWS = 5
    CHANGE = 6


class Count(Struct, frozen=True, gc=False):
    tries: int = 1
    """Steps, the refused ones included. This is what thresholds are compared with."""
    ran: int = 1
    """Calls that were let through."""

    def plus(self, tries: int, ran: int) -> "Count":
        return Count(self.tries + tries, self.ran + ran)


class Track(Struct, omit_defaults=True, gc=False):
    """What is known against a repeated call, this try included. Each try takes it over from the one before."""

    tries: int = 1
    """In all, whatever came between."""
    counts: dict[Signal, Count] = field(default_factory=dict)
    """For each signal, the tries in a row that brought no more than that."""
    in_a_row: Count = Count()
    """With no other call between."""
    identical: Count = Count()
    """With the same answer byte for byte, whatever came between."""
    copies: int = 1
    """In this step."""
    polls: Count | None = None
    """Steps spent on any polls since the last news. None unless this try is a poll."""
    seconds: float = 0
    """The time waited in those steps."""
    after_change: bool = False
    """Something changed since the last try, so nothing is known against this one."""
    after_redone_edit: bool = False
    """An edit was made again since the last try, so the answer may well be new."""
    trend: Trend | None = None


FIRST: Final = Track()
"""The track of a call that is no repeat."""


class Ruling(Struct, frozen=True, omit_defaults=True, gc=False):
    """Kept so that a hook that fires twice gets the same answer."""

    action: Literal["advise", "refuse", "probe", "stop"]
    rule: str
    count: int
    reason: str
    outlook: str = ""
    """What will happen next, or how to get the call to run."""
    incident: str | None = None
    turns: int = 1
    receipt: str | None = None
    """For a duplicate act, what to quote."""
    is_last: bool = False
    """It is the last refusal before a stop."""


class Deed(Struct, omit_defaults=True, gc=False):
    """An act of this turn."""

    act: Act
    made: int = 0
    """How many receipts it has got."""
    ids: frozenset[int] = frozenset()
    """Digests of the ids in them."""
    receipt: str | None = None
    """An excerpt of the first."""
    read_at: int | None = None
    """The step of the refusal that offered a second."""
    insisted: bool = False
    refusals: int = 0
    """Steps in which it was refused since it last ran."""
    refused_at: int = 0


class Entry(Struct, omit_defaults=True, gc=False):
    id: str
    step: int
    tool: str
    call: Call
    match: int | None = None
    """Which `[[match]]` of the policy fitted it."""
    track: Track | None = None
    """None for the first call of its kind."""
    answer: Answer | None = None
    """For a refused call, the answer that it would have repeated."""
    signal: Signal | None = None
    """How the answer compared with the last try's. None if they were not compared."""
    looks_idle: bool = False
    """Its tool does nothing, or its answer looks like those of four recent calls."""
    echo: bool = False
    """A different call had just got this answer."""
    varied: bool = False
    """It is one of several tries that only vary one call."""
    failures: int = 0
    """Changes in a row after which this same failure came."""
    act: Act | None = None
    undoes: tuple[int, ...] = ()
    """The keys of the acts that it undoes if it works."""
    mentions: tuple[int, ...] = ()
    """The keys of the acts that it is about, which its answer may show to have failed."""
    ruling: Ruling | None = None
    refused: bool = False
    """It did not run. A host that cannot skip a call runs it whatever the ruling."""
    refusable: bool = True
    reported: bool = False
    """`record` has been called for it."""
    then_changed: bool = False
    then_waited: float | None = None
    """What happened out of sight between this call and the next."""

    def count(self, signal: Signal) -> Count:
        return (self.track or FIRST).counts.get(signal) or Count(1, int(not self.refused))

    @property
    def objected(self) -> bool:
        """Whether the model was told that this call is one too many."""
        return self.ruling is not None and self.ruling.action in ("refuse", "stop")


class Recurring(Struct, frozen=True, gc=False):
    """A loop that ended scheduled turns."""

    subjects: list[int]
    turns: int


class Family(Struct, frozen=True, gc=False):
    """The changes made by an agent and its sub-agents."""

    count: int = 0
    latest: tuple[tuple[int, int], ...] = ()
    """What identifies each of the latest, and who made it."""


class State(Struct, omit_defaults=True, dict=True):
    # Of this turn.
    entries: list[Entry] = field(default_factory=list)
    turn_id: str | None = None
    calls_in_turn: int = 0
    tokens_in_turn: int = 0
    last_tokens: int = 0
    """Of the latest response."""
    deeds: dict[int, Deed] = field(default_factory=dict)
    """By the key of the act, oldest first."""
    capped_calls: dict[str, int] = field(default_factory=dict)
    """How many calls have run under each `max_calls`."""
    advised_of_budget: bool = False
    step_label: str | None = None
    step_ended: bool = False
    replies: Replies | None = None
    stopped: Verdict | None = None
    incident: str | None = None
    """That of the stop."""
    observed: bool = False
    """A guard in observe mode has ruled in this turn, so the model never saw those rulings."""
    scheduled: bool = False
    resumed: int | None = None
    """The key of the call that ended the last turn, if a person has gone on since."""
    notes: dict[str, bytes] = field(default_factory=dict)
    """What adapters asked to have kept, by the name of its type."""
    # Of the whole conversation.
    parent: str | None = None
    """The key of the conversation that started this one."""
    family: Family | None = None
    """Only for a conversation that has sub-agents."""
    family_seen: int = 0
    """How many of the family's changes this sub-agent has been told of."""
    calls: int = 0
    step: int = 0
    latest_edges: dict[int, Edges] = field(default_factory=dict)
    """Of the last answer of each recent family of calls, for learning the frame."""
    loops: dict[str, list[int]] = field(default_factory=dict)
    """For each of the latest incidents, the calls to allow so that it is over. The latest incident is last."""
    allowed: list[int] = field(default_factory=list)
    """The keys of calls that a person has allowed to repeat."""
    recurring: Recurring | None = None

    # Indexes, which are not stored. The others may stay true after their entries have gone.

    @lazy
    def latest(self) -> dict[int, Entry]:
        """The latest entry for each key."""
        return {entry.call.key: entry for entry in self.entries}

    @lazy
    def has_echo(self) -> bool:
        return any(entry.echo for entry in self.entries)

    @lazy
    def has_variation(self) -> bool:
        return any(entry.varied for entry in self.entries)

    @lazy
    def has_missing_tool(self) -> bool:
        return any(entry.answer.no_such_tool for entry in self.entries if entry.answer)


class NewerStateError(Exception):
    """The state was written by a newer Headway. It must be left as it is."""


class DamagedStateError(Exception):
    """The bytes are no state of any version."""


class Codec:
    def __init__(self, *, excerpts: bool) -> None:
        self.excerpts = excerpts

    def seal(self, state: State) -> None:
        """Work out every fact that could be asked for, and let go of the text that it came from."""
        for entry in state.entries:
            entry.call, entry.answer = facts_of(Call, entry.call), entry.answer and facts_of(Answer, entry.answer)
        for deed in state.deeds.values():
            deed.receipt = deed.receipt and str(deed.receipt)
        state.latest_edges = {family: facts_of(Edges, edges) for family, edges in state.latest_edges.items()}

    def dump(self, state: State) -> bytes:
        self.seal(state)
        return bytes((VERSION,)) + msgspec.msgpack.encode(state)

    def load(self, data: bytes) -> State:
        version, body = data[0] if data else 0, memoryview(data)[1:]
        try:
            if version == VERSION:
                return msgspec.msgpack.decode(body, type=State)
            # Every format is a version byte and one MessagePack document, which damaged bytes almost never are.
            document = msgspec.msgpack.decode(body, type=dict | list)
            if version in MIGRATIONS:
                for older in range(version, VERSION):
                    document = MIGRATIONS[older](document)
                return msgspec.convert(document, State)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise DamagedStateError(f"the stored state cannot be read: {error}") from None
        if version < VERSION:
            raise DamagedStateError("the stored state has no format version")
        raise NewerStateError(f"the stored state has format {version}, and this Headway reads up to {VERSION}")
