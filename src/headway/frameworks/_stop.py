"""How a stop reaches the caller: as a final message, as that message's metadata, or as an exception."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

import msgspec

from headway._core.messages import final_line
from headway._core.policy import Wording
from headway._core.verdict import Verdict

KEY: Final = "headway"


class TurnStopped(Exception):
    """The guard ended the turn, and a plain final message was not wanted or would not do."""

    verdict: Verdict
    history: list[Any]
    """The framework's own messages. Every call has its result, so the next turn can start from them."""

    def __init__(self, verdict: Verdict, history: Iterable[Any]) -> None:
        super().__init__(final_line(Wording(), verdict))
        self.verdict = verdict
        self.history = list(history)

    def __reduce__(self) -> tuple[Any, ...]:
        return TurnStopped, (self.verdict, self.history)


class Mark(msgspec.Struct, omit_defaults=True):
    """Our entry in a message's metadata. Frameworks store it with the history, so fields are only ever added."""

    version: int
    stop: Verdict | None = None
    turn: str | None = None
    refusals: dict[str, Verdict] = {}
    """On a response: its calls that must not run, by id."""
    withheld: dict[str, str] = {}
    """On a response: the tools of refused calls that go by another name until they are answered, by id."""
    first_agent: str | None = None
    """From a handoff on: the agent under whose name the turn is stored, or "" if it has none."""
    agent: str | None = None
    """After a handoff: the agent that took the turn over."""
    handoff_step: str | None = None
    """On a handoff's result: the step that made it."""
    step: str | None = None
    """On a response whose calls have been judged already: their step."""
    extra_tokens: int = 0
    """On a response: the tokens of those that were held back before it, which its own usage leaves out."""


def metadata(**fields: Any) -> dict[str, Any]:
    return {KEY: msgspec.to_builtins(Mark(1, **fields))}


def mark_in(found: Mapping[str, Any] | None) -> Mark:
    return msgspec.convert((found or {}).get(KEY, {"version": 1}), Mark)
