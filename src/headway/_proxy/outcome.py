"""What the client gets once the ladder is done: a response, an ending or an error, and how a program can tell."""

import json
from collections.abc import Collection, Mapping
from typing import Final, Generic

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._proxy import edits
from headway._proxy.asking import Attempt, Raw
from headway._proxy.exchange import Exchange
from headway._proxy.leeway import Leeway
from headway._rescue import HELD_WITH_ANOTHER, Deliver, End
from headway._wire.fields import Row, decoded
from headway._wire.reply import Block
from headway._wire.request import Call

STOP_CODE: Final = "headway_stop"


class Outcome(Generic[Raw]):
    def __init__(self, exchange: Exchange, first: Attempt[Raw], leeway: Leeway) -> None:
        self._exchange, self._first, self._leeway, self._request = exchange, first, leeway, exchange.unchanged
        self.given = first
        """The attempt that the client gets."""
        self.field: Row = {}
        """What to add to the response, or to its last event."""
        self.headers: dict[str, str] = {}
        self.error: str | None = None
        """Set if the client is to get an error with these words, and no response."""
        self.is_changed = False
        """If not, the first response goes as it came."""
        self.is_settled = False
        """Whether the provider has been given results for the calls of a response that it stores."""
        request = self._request
        has_rejected_the_ending = exchange.move is not None and not exchange.turn.steps[-1].results
        must_call = request.forces_a_tool or bool(request.output_tools)
        self._takes_no_prose = request.wants_json or (must_call and has_rejected_the_ending)
        self._refusals: dict[str, str] = {}

    @property
    def can_only_fail(self) -> bool:
        """Whether it is known before any request that the client is to get an error."""
        move, on_stop = self._exchange.move, self._exchange.gateway.on_stop
        return isinstance(move, End) and (self._takes_no_prose or on_stop == "error")

    def drop(self, blocks: Collection[Block]) -> None:
        for block in blocks:
            block.dropped = self.is_changed = True

    def deliver(self, attempt: Attempt[Raw], move: Deliver, objection: Verdict | None) -> None:
        blocks = list(attempt.checked)
        refusals = {blocks[at]: verdict for at, verdict in move.refusals.items()}
        copies = [block for block in refusals if block in attempt.droppable]
        refusals = {block: verdict for block, verdict in refusals.items() if block not in attempt.droppable}
        self.rename(attempt, refusals)
        self.drop([*copies, *(blocks[at] for at in move.dropped)])
        self.given = attempt
        if objection and (attempt is not self._first or move.dropped or copies):
            self._tell("refuse", objection)

    def rename(self, attempt: Attempt[Raw], refusals: Mapping[Block, Verdict]) -> None:
        """A call that cannot be renamed runs."""
        calls = attempt.calls if refusals else {}
        for block, verdict in refusals.items():
            if self._leeway.may_rename(call := calls[block]):
                stored = self._refusals[edits.plain_id(call.id)] = brief(verdict)
                edits.rename(block, call, stored if verdict.action == "stop" else verdict.message or stored)
                self.is_changed = True

    def end(self, end: End, last: Attempt[Raw]) -> None:
        first = self._first.reply
        unsent = [block for block in first.of_kind("text") if not block.opened]
        if self._exchange.gateway.on_stop == "error":
            self.error = end.text
        elif self._is_typed_output(last):
            self.given = last
        elif not self._takes_no_prose:
            self.drop(unsent if self._exchange.move else ())  # It was the account, or the one word.
            first.end(end.text)
        elif self._request.wants_json and end.account and _is_json(end.account) and not self._leeway.has_sent_text():
            self.drop(unsent if self._exchange.move else [block for block in first.blocks if not block.opened])
            first.end(end.account)
        else:
            self.error = end.text
        self._tell("stop", end.stop)
        self.headers = {"x-headway-stop": end.stop.rule or ""}

    async def finish(self) -> None:
        """Before the client has the end of the response, and can send the next request."""
        attempt, calls = self.given, []
        for block, call in attempt.calls.items():
            given = Call(call.id, *block.renamed, call.source) if block.renamed else call
            calls.append((given, attempt.checked[block][1].call_id if block in attempt.checked else None))
        await self._exchange.finish(calls, attempt.reply, self._refusals, self._owed())

    def _owed(self) -> list[Row]:
        """Results for the calls that were left out of a response that the provider stores."""
        if self.is_settled or not self._leeway.is_kept():
            return []
        left_out = [each for block, each in self.given.checked.items() if block.dropped and each[0].naming]
        words = [(call, HELD_WITH_ANOTHER if each.action == "allow" else brief(each)) for call, each in left_out]
        return self._request.as_results(words) if words else []

    def _is_typed_output(self, attempt: Attempt[Raw]) -> bool:
        """Whether the account is a call to an output tool. It is not if it is the very call that was looping."""
        calls, outputs = attempt.calls.values(), self._request.output_tools
        refused = [decoded(call.args) for call, _ in self._first.checked.values() if call.tool in outputs]
        answers = ((call.tool, decoded(call.args)) for call in calls)
        fit = (tool in outputs and isinstance(args, dict) and args not in refused for tool, args in answers)
        return attempt.is_an_account and bool(calls) and all(fit)

    def _tell(self, action: str, verdict: Verdict) -> None:
        exchange, extra = self._exchange, self._exchange.ladder.extra_tokens
        if action == "stop" and not self.error:  # An ending has the usage of one of the attempts.
            extra = max(0, extra - (self.given.reply.tokens or 0))
        told = {"action": action, "rule": verdict.rule, "reason": verdict.reason, "incident": exchange.ladder.incident}
        self.field, self.is_changed = {"headway": told | {"extra_tokens": extra}}, True
        exchange.gateway.count("extra_tokens", extra, api=exchange.api.name)


def brief(verdict: Verdict) -> str:
    """A refusal that quotes nothing, so that it may be stored. It stays true if a stronger model takes over."""
    return f"{MARK}This call did not run: {verdict.reason}."


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text, parse_constant=int), dict | list)  # `int` raises at NaN, which is no JSON.
    except (ValueError, RecursionError):
        return False
