"""What may be done to one response, so that the client's history stays one that the provider accepts."""

from collections.abc import Collection
from typing import Final

from headway._proxy.exchange import Exchange
from headway._rescue import RUNGS, Name
from headway._wire.reply import Block, Reply
from headway._wire.request import Call

ONLY_AN_ACCOUNT: Final[frozenset[Name]] = frozenset(("account",))
_RETRIES: Final[frozenset[Name]] = frozenset(("refusal", "withholding"))


class Leeway:
    def __init__(self, exchange: Exchange, reply: Reply) -> None:
        """`reply` is the first attempt, of which the client may have a part."""
        self._exchange, self._reply = exchange, reply
        choice, turn, request = exchange.gateway.refuse, exchange.turn, exchange.unchanged
        self._renames = choice == "always" or (choice == "auto" and exchange.client.survives_renaming)
        self.holds_its_id = bool(request.previous and turn.advice) and not self._renames
        """Whether the response's id is held back. A stop would replace it, and clients raise if an id changes."""
        self._holds_all = exchange.move is not None or (request.wants_json and turn.is_in_a_loop)
        self._cuttable: tuple[str | None, bool] = None, False
        """The kind of the latest block, and whether it may be cut."""
        if turn.is_in_a_loop or turn.has_acted:  # No advice comes before a duplicate act.
            reply.hold_reasoning()

    def holds_back(self) -> bool:
        """Whether the stream so far must wait, though it has no call yet."""
        return self.holds_its_id or (self._holds_all and bool(self._reply.blocks)) or bool(self.bound_thinking())

    def rungs(self) -> Collection[Name]:
        """Those that are safe. A part of the first attempt that the client has may rule out a second."""
        request = self._exchange.unchanged
        rungs = RUNGS - {"withholding"} if request.forces_a_tool else RUNGS
        if request.wants_json and self.has_sent_text():
            rungs = ONLY_AN_ACCOUNT
        if self.may_end():
            return rungs
        return rungs & _RETRIES if self._exchange.names_only_items and not self._reply.needs_its_calls() else ()

    def may_end(self) -> bool:
        """Whether words may take the place of its calls."""
        return not (self.is_kept() or self._reply.needs_its_calls())

    def may_cut(self, block: Block) -> bool:
        if block.kind != self._cuttable[0]:
            self._cuttable = block.kind, self._may_cut(block)
        return self._cuttable[1]

    def _may_cut(self, block: Block) -> bool:
        if self.is_kept():
            return False
        if block.kind == "reasoning":
            return not block.sealed and self._exchange.signed is False
        can_rename = self._renames and block.kind == "arguments" and "name" in block.item
        return can_rename or not self._reply.needs_its_calls()

    def may_rename(self, call: Call) -> bool:
        return self._renames and bool(call.naming)

    def may_drop(self, call: Call) -> bool:
        """For a copy of another call. A stored response is then owed a result, so there it is only for an act."""
        if self.may_rename(call):
            return False
        return not self.is_kept() or (bool(call.naming) and self._exchange.turn.is_act(call))

    def may_change_id(self) -> bool:
        request = self._exchange.unchanged
        return self.holds_its_id or not (request.is_streamed and request.previous)

    def is_kept(self) -> bool:
        """Whether a later request may name the provider's own copy of this response, which we cannot change."""
        exchange = self._exchange
        return exchange.leans_on_provider or (self._reply.is_kept() and not exchange.carries_history)

    def has_sent_text(self) -> bool:
        return any(block.opened and block.text.strip() for block in self._reply.of_kind("text"))

    def bound_thinking(self) -> list[Block]:
        """Thinking that is signed over our edits, which the client could not send back without them."""
        if self._exchange.signed is False or not self._exchange.edited:
            return []
        return [block for block in self._reply.of_kind("reasoning") if not block.opened]
