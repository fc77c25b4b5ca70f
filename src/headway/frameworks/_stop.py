"""How a stop reaches the caller: as a final message, as that message's metadata, or as an exception."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

import msgspec

from headway._core.messages import MARK
from headway._core.verdict import Verdict

KEY: Final = "headway"
"""Our entry in a message's metadata. Frameworks store it with the history, so it has a version."""


class TurnStopped(Exception):
    """The guard ended the turn, and a plain final message was not wanted or would not do."""

    verdict: Verdict
    history: list[Any]
    """The framework's own messages. Every call has its result, so the next turn can start from them."""

    def __init__(self, verdict: Verdict, history: Iterable[Any]) -> None:
        super().__init__(final_text(verdict))
        self.verdict = verdict
        self.history = list(history)

    def __reduce__(self) -> tuple[Any, ...]:
        return TurnStopped, (self.verdict, self.history)


def final_text(stop: Verdict) -> str:
    return f"{MARK}This turn was stopped: {stop.reason}."


def metadata(*, stop: Verdict | None = None, turn: str | None = None) -> dict[str, Any]:
    fields = {"version": 1, "stop": msgspec.to_builtins(stop), "turn": turn}
    return {KEY: {name: value for name, value in fields.items() if value is not None}}


def stop_in(found: Mapping[str, Any] | None) -> Verdict | None:
    return msgspec.convert((found or {}).get(KEY, {}).get("stop"), Verdict | None)


def turn_in(found: Mapping[str, Any]) -> str | None:
    return found.get(KEY, {}).get("turn")  # type: ignore[no-any-return]
