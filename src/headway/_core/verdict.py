"""What the guard answers, and what it tells its listeners."""

from typing import Literal, TypeVar

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

Action = Literal["allow", "refuse", "stop"]
_Note = TypeVar("_Note", bound=Struct)


class Verdict(Struct, frozen=True, gc=False):
    """The guard's answer to `check` or `record`."""

    action: Action
    call_id: str
    message: str | None = None
    """Text for the model: the result of a refused call, or advice to add to the result of one that ran."""
    rule: str | None = None
    count: int = 0
    reason: str | None = None
    """One sentence for a person. It names the tool, and quotes neither arguments nor results."""
    would: Action | None = None
    """In observe mode, the action that was withheld. Otherwise None."""
    quote: str | None = None
    """The part of `message` that is the tool's own words."""


def withheld(verdict: Verdict) -> Verdict:
    """The verdict as observe mode gives it."""
    return replace(verdict, action="allow", message=None, quote=None, would=verdict.action)


class Intervention(Struct, frozen=True, kw_only=True):
    """One piece of advice, refusal or stop."""

    kind: Literal["advice", "refusal", "stop"]
    conversation: str
    agent: str | None
    tool: str
    call_id: str
    rule: str
    count: int
    reason: str
    message: str
    """What the model is told. Unlike `reason`, it may quote arguments and results."""
    observed: bool
    """True in observe mode, where nothing was really done."""
    project: str | None = None
    subject: str | None = None
    """The command, or else the arguments, clipped. None under `excerpts = false`."""
    command: bool = False
    """Whether `subject` is a whole shell command."""
    incident: str | None = None
    """The same for the advice, the refusals and the stop of one loop."""
    turns: int = 1
    """How many scheduled turns running this loop has ended."""
    held_back: bool = False
    """The response did not reach the client: the model was asked again, or the turn was ended."""


class Status(Struct, frozen=True):
    """Where a conversation stands, for a host that remembers nothing between events."""

    turn: str | None = None
    step: str | None = None
    pending: dict[str, str] = {}
    """The tool of each call whose result has not come, by call id."""
    stopped: Verdict | None = None
    changes: int = 0
    """How many of the turn's latest calls may have changed something."""
    _notes: dict[str, bytes] = {}

    def noted(self, kind: type[_Note]) -> _Note | None:
        return read_note(self._notes.get(kind.__name__), kind)


def read_note(stored: bytes | None, kind: type[_Note]) -> _Note | None:
    """A note that an earlier form of its type wrote may not fit, and is then as good as none."""
    try:
        return None if stored is None else msgpack.decode(stored, type=kind)
    except DecodeError:
        return None
