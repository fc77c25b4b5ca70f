"""How a stopped turn ends: with a stronger model, a last request without tools, or the plain line."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Final

from msgspec import Struct

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._proxy.gateway import Gateway
from headway._proxy.turn import Turn

_CALL_MARKUP: Final = re.compile(
    r"<\W*(?:tool[_▁]?call|function[_=]|invoke\b|python_tag)|\[TOOL_CALLS\]", re.IGNORECASE
)


class Rescued(Struct):
    """What a turn has had."""

    model: bool = False
    summary: bool = False


class Rescue:
    def __init__(self, gateway: Gateway, turn: Turn) -> None:
        self._gateway, self._turn, self._settings = gateway, turn, gateway.policy.rescue

    @cached_property
    def _had(self) -> Rescued:
        return self._turn.status.noted(Rescued) or Rescued()

    @property
    def model(self) -> str | None:
        """The one that has taken the turn over."""
        return self._settings.model if self._had.model else None

    @property
    def may_sum_up(self) -> bool:
        return self._settings.summary and not self._had.summary

    def may_switch_model(self, stop: Verdict) -> bool:
        """The new model starts afresh, which would hand out a spent budget again."""
        return bool(self._settings.model) and not self._had.model and stop.rule != "budget"

    async def switch_model(self) -> None:
        self._had.model = True
        await self._turn.start_afresh()
        await self._turn.chat.anote(self._had)
        self._gateway.count("rescues", kind="model")

    async def claim_summary(self) -> bool:
        """True at most once in a turn."""
        if not self.may_sum_up:
            return False
        self._had.summary = True
        await self._turn.chat.anote(self._had)
        self._gateway.count("rescues", kind="summary")
        return True


def ending(stop: Verdict) -> str:
    return f"{MARK}The turn was ended: {stop.reason}."


def note(stop: Verdict, wants_summary: bool) -> str:
    ask = "Tell the user what you have found so far, and what blocks you." if wants_summary else "Reply with one word."
    return f"{MARK}The turn is ended: {stop.reason}. You can call no more tools. {ask}"


def is_an_answer(text: str, tools: Iterable[str]) -> bool:
    """A weak model that is given no tools writes its call out as text."""
    names = "|".join(map(re.escape, tools)) or r"\w+"
    written_out = rf"""["'](?:name|tool|function)["']\s*:\s*["'](?:{names})["']|\A\W*(?:\w+\n)?(?:{names})\s*[({{]"""
    return bool(text.strip()) and not _CALL_MARKUP.search(text) and not re.search(written_out, text)
