"""Decides what the client gets for one request: it judges the model's calls, and climbs the ladder if it must."""

import asyncio
import json
from collections.abc import Callable, Collection
from contextlib import aclosing, suppress
from typing import Final, Generic

from headway._core.acts import DUPLICATE_ACT
from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._proxy import asking, edits
from headway._proxy.asking import Attempt, Raw, Send, TurnedDownError
from headway._proxy.exchange import Exchange
from headway._rescue import PATIENCE_SECONDS, RUNGS, Ask, Deliver, End, Name
from headway._wire.fields import Row, decoded
from headway._wire.reply import Block, Event
from headway._wire.request import Call, Request

STOP_CODE: Final = "headway_stop"
_ONLY_AN_ACCOUNT: Final[Collection[Name]] = ("account",)
_OUTCOMES: Final = {Deliver: "delivered", Ask: "refused", End: "ended"}


class Rescue(Generic[Raw]):
    def __init__(
        self, exchange: Exchange, first: Attempt[Raw], send: Send[Raw], decode: Callable[[Raw], Event | None]
    ) -> None:
        self._exchange, self._ladder, self._send, self._decode = exchange, exchange.ladder, send, decode
        self._request, self._first = exchange.unchanged, first
        self.given = first
        """The attempt that the client gets."""
        self.field: Row = {}
        """What to add to the response, or to its last event."""
        self.headers: dict[str, str] = {}
        self.error: str | None = None
        """Set if the client is to get an error with these words, and no response."""
        choice, turn, request = exchange.gateway.refuse, exchange.turn, self._request
        self._renames = choice == "always" or (choice == "auto" and exchange.client.survives_renaming)
        self.holds_its_id = bool(request.previous and turn.advice) and not self._renames
        """In a loop, a stop may be next. The client would then need another id, and may never be given two."""
        self._wants_data = request.wants_json or request.forces_a_tool or bool(request.output_tools)
        self._holds_all = exchange.move is not None or (request.wants_json and turn.is_in_a_loop)
        if turn.is_in_a_loop:
            first.reply.hold_reasoning()
        self._is_holding_the_turn = False
        self._objection = exchange.stop
        self._refusals: dict[str, str] = {}
        self._tokens = 0

    @property
    def can_only_fail(self) -> bool:
        """Whether it is known before any request that the client is to get an error."""
        move = self._exchange.move
        return isinstance(move, End) and (self._wants_data or self._exchange.gateway.on_stop == "error")

    def holds_back(self) -> bool:
        """Whether the stream so far must wait, though it has no call yet."""
        return self.holds_its_id or (self._holds_all and bool(self._first.reply.blocks)) or bool(self._bound_thinking())

    def may_cut(self, block: Block) -> bool:
        """Not if the provider would then reject the history."""
        if self._is_kept():
            return False
        if block.kind == "reasoning":
            return not block.sealed and self._exchange.signed is False
        can_rename = self._renames and block.kind == "arguments" and "name" in block.item
        return can_rename or not self._first.reply.needs_its_calls()

    async def has_seen_enough(self, attempt: Attempt[Raw]) -> bool:
        """Judge the calls that a stream has completed. If it is going round in them, the rest of it is dropped."""
        reply = attempt.reply
        if self._exchange.move or reply.finishing or reply.failed:
            return False
        await self._check(attempt, is_over=False)
        if not self._ladder.has_seen_enough or self._is_kept():
            return False
        return _drop(reply.blocks[attempt.unchecked :])

    async def resolve(self) -> bool:
        """When the first response is over. Says whether the client is to get anything but that response as it came."""
        first, move = self._first, self._exchange.move
        changed = _drop(self._bound_thinking())
        self._tokens += first.reply.tokens or 0
        if first.cut and first.reply.needs_its_calls():
            first.reply.blocks[-1].parts = ["{}"]
            self._refuse(first, dict.fromkeys(first.calls, first.cut))
            return True
        is_for_an_account = isinstance(move, Ask) and not self._exchange.is_answered_here
        if move is None or is_for_an_account:
            last, outcome = await self._climb(await self._judge(first, move))
        else:
            last, outcome = await self._climb(move)
        if isinstance(outcome, Deliver):
            changed |= self._deliver(last, outcome)
        elif move or self._may_end_now():
            self._end(outcome, last)
        else:
            await self._end_when_safe(outcome)
        return changed or bool(self.field or self._refusals)

    async def finish(self) -> None:
        """Before the client has the end of the response, and can send the next request."""
        attempt, calls = self.given, []
        for block, call in attempt.calls.items():
            given = Call(call.id, *block.renamed, call.source) if block.renamed else call
            calls.append((given, attempt.checked[block][1].call_id if block in attempt.checked else None))
        await self._exchange.finish(calls, attempt.reply.text, attempt.reply.id, self._refusals)

    # Judging

    async def _hold_the_turn(self) -> None:
        if not self._is_holding_the_turn:
            await self._exchange.turn.hold()
            self._ladder.chat, self._ladder.can = self._exchange.turn.chat, self._safe_rungs()
            self._is_holding_the_turn = True

    async def _check(self, attempt: Attempt[Raw], *, is_over: bool) -> None:
        reply = attempt.reply
        while attempt.unchecked < len(reply.blocks) - (not is_over):
            block = reply.blocks[attempt.unchecked]
            if block.kind == "arguments" and not block.dropped:
                if not (is_over or reply.is_complete(block)):
                    return
                if (call := reply.call_in(block)) and not self._exchange.client.is_wait(call):
                    await self._hold_the_turn()
                    id = "" if call.id in attempt.ids else call.id
                    attempt.ids.add(call.id)
                    verdict = await self._ladder.check(id, call.tool, call.args, refusable=self._can_rename(call))
                    attempt.checked[block] = call, verdict
            attempt.unchecked += 1

    async def _judge(self, attempt: Attempt[Raw], ask: Ask | End | None) -> Ask | Deliver | End:
        reply, ladder = attempt.reply, self._ladder
        is_judged = not isinstance(ask, Ask) or ask.is_judged
        if attempt.cut and not is_judged:
            return await ladder.give_up()
        if attempt.cut:
            await self._hold_the_turn()
            self._objection, move = attempt.cut, await ladder.start(attempt.cut)
            assert move is not None
            return move
        attempt.is_an_account = isinstance(ask, Ask) and ask.forbids_calls
        if is_judged:
            await self._check(attempt, is_over=True)
            verdicts = (verdict for _, verdict in attempt.checked.values() if verdict.action != "allow")
            self._objection = next(verdicts, self._objection)
            ladder.can = self._safe_rungs()
        tokens = reply.tokens if self._exchange.turn.is_begun else None  # Nothing is stored for a lone reply.
        return await ladder.decide(reply.text, called=bool(reply.of_kind("arguments")), tokens=tokens)

    def _safe_rungs(self) -> Collection[Name]:
        """Asking again is unsafe once the client has a part of the first attempt that rules out a second."""
        request = self._request
        if not self._may_end_now():
            return ()
        if not request.can_ask_again or (request.wants_json and self._has_sent_text()):
            return _ONLY_AN_ACCOUNT
        return RUNGS - {"withholding"} if request.forces_a_tool else RUNGS

    def _may_end_now(self) -> bool:
        return not (self._is_kept() or self._first.reply.needs_its_calls())

    def _is_kept(self) -> bool:
        """Whether a later request may name the provider's own copy of this response, which we cannot change."""
        exchange = self._exchange
        return exchange.leans_on_provider or (self._first.reply.is_kept() and not exchange.carries_history)

    def _has_sent_text(self) -> bool:
        return any(block.opened and block.text.strip() for block in self._first.reply.of_kind("text"))

    def _bound_thinking(self) -> list[Block]:
        """Thinking that is signed over our edits, which the client could not send back without them."""
        if self._exchange.signed is False or not self._exchange.edited:
            return []
        return [block for block in self._first.reply.of_kind("reasoning") if not block.opened]

    def _can_rename(self, call: Call) -> bool:
        return self._renames and bool(call.naming)

    # Asking again

    async def _climb(self, move: Ask | Deliver | End) -> tuple[Attempt[Raw], Deliver | End]:
        """Gives the latest attempt, and what is to become of it."""
        last = held = self._first
        while isinstance(move, Ask):
            ask = move
            attempt = await self._ask(asking.forms_of(ask, self._request, held), ask)
            move = await self._judge(attempt, ask) if attempt else await self._ladder.give_up()
            self._count(ask, _OUTCOMES[type(move)] if attempt else "failed")
            last = attempt or last
            held = last if ask.is_judged else held
        return last, move

    async def _ask(self, forms: list[Request], ask: Ask | None) -> Attempt[Raw] | None:
        """None if the request fails, hangs or is rate-limited."""
        for request in forms:
            attempt: Attempt[Raw] = Attempt(self._exchange.api.Reply(), [])
            try:
                is_whole = await self._read(attempt, request, is_judged=bool(ask and ask.is_judged))
            except TurnedDownError as error:
                if error.is_of_its_form:
                    continue
                return None
            except Exception as error:  # An HTTP client's error may quote the request's headers.
                self._exchange.gateway.fault("asking the model again", ConnectionError(type(error).__name__))
                return None
            self._tokens += attempt.reply.tokens or 0
            if request is forms[-1] or not attempt.calls:
                return attempt if is_whole else None
        return None

    async def _read(self, attempt: Attempt[Raw], request: Request, *, is_judged: bool) -> bool:
        """Says whether the model answered."""
        reply, chat = attempt.reply, self._ladder.chat
        watch = (chat if is_judged else chat.quietly()).response()
        async with aclosing(self._send(request)) as parts:
            while (part := await asyncio.wait_for(anext(parts, None), PATIENCE_SECONDS)) is not None:
                if isinstance(part, dict):
                    if part.get("error") or (is_judged and request.is_streamed):
                        return False
                    reply.load(part)
                    return True
                for raw in part:
                    blocks, event = len(reply.blocks), self._decode(raw)
                    attempt.events.append((raw, event))
                    for block, text in reply.add(event) if event is not None else ():
                        if block.kind and (verdict := await watch.afeed(text, block.kind)).action == "stop":
                            attempt.cut = verdict
                            return True
                    if is_judged and len(reply.blocks) > blocks and await self.has_seen_enough(attempt):
                        return True
                if reply.finished or reply.failed:
                    break
        return reply.finishing and not reply.failed

    def _count(self, ask: Ask, outcome: str) -> None:
        rule, api = (self._objection.rule if self._objection else None) or "", self._exchange.api.NAME
        self._exchange.gateway.count("rescues", api=api, rule=rule, rung=ask.rung, outcome=outcome)

    # What the client gets

    def _deliver(self, attempt: Attempt[Raw], move: Deliver) -> bool:
        blocks = list(attempt.checked)
        refusals = {blocks[at]: verdict for at, verdict in move.refusals.items()}
        if act := self._duplicate_that_would_run(attempt, refusals):
            self._first.reply.end(_brief(act))
            self._report(act)
            return True
        self._refuse(attempt, refusals)
        if attempt is not self._first:
            self._give(attempt)
        if self._objection and (attempt is not self._first or move.dropped):
            self._report(self._objection, "refuse")
        return _drop([blocks[at] for at in move.dropped])

    def _give(self, attempt: Attempt[Raw]) -> None:
        """A later attempt's thinking is signed over a request that the client never made."""
        self.given = attempt
        if self._request.signed is not False and attempt is not self._first:
            _drop(attempt.reply.of_kind("reasoning"))

    def _refuse(self, attempt: Attempt[Raw], refusals: dict[Block, Verdict]) -> None:
        """By renaming. Any other call runs, and its result gets advice."""
        calls = attempt.calls if refusals else {}
        for block, verdict in refusals.items():
            if self._can_rename(call := calls[block]):
                brief = self._refusals[edits.plain_id(call.id)] = _brief(verdict)
                edits.rename(block, call, brief if verdict.action == "stop" else verdict.message or brief)

    def _duplicate_that_would_run(self, attempt: Attempt[Raw], blocks: Collection[Block]) -> Verdict | None:
        checked = (attempt.checked[block] for block in blocks)
        return next((each for call, each in checked if each.rule == DUPLICATE_ACT and not self._can_rename(call)), None)

    def _end(self, end: End, last: Attempt[Raw]) -> None:
        first = self._first.reply
        unsent = [block for block in first.of_kind("text") if not block.opened]
        if self._exchange.gateway.on_stop == "error":
            self.error = end.text
        elif not self._wants_data:
            _drop(unsent if self._exchange.move else [])  # It was the account, or the one word.
            first.end(end.text)
        elif self._is_typed_output(last):
            self._give(last)
        elif self._request.wants_json and not self._has_sent_text() and (data := _json_in(end)):
            _drop(unsent)
            first.end(data)
        else:
            self.error = end.line
        self._report(end.stop)

    def _is_typed_output(self, attempt: Attempt[Raw]) -> bool:
        calls, outputs = attempt.calls.values(), self._request.output_tools
        fit = (call.tool in outputs and isinstance(decoded(call.args), dict) for call in calls)
        return attempt.is_an_account and bool(calls) and all(fit)

    async def _end_when_safe(self, end: End) -> None:
        """The provider wants this response's calls answered. Unless we can do that, the next request gets the stop."""
        first, settings = self._first, self._exchange.policy.rescue
        must_end = self._duplicate_that_would_run(first, first.checked) is not None
        takes_over = settings.model and not self._ladder.model and end.stop.rule != "budget"
        can_wait = all(map(self._can_rename, first.calls.values())) or (takes_over and not must_end)
        if self._is_kept() and not can_wait and (settled := await self._settle(end)):
            self._end(*settled)
        elif must_end:
            _drop([block for block in first.reply.of_kind("reasoning") if first.reply.needs_its_calls()])
            self._end(end, first)
        else:
            self._refuse(first, dict.fromkeys(first.calls, end.stop))

    async def _settle(self, end: End) -> tuple[End, Attempt[Raw]] | None:
        """Tell the provider that a stored response's calls did not run, and ask for the account in the same breath."""
        request, first = self._exchange.request, self._first
        calls = list(first.calls.values())
        if not (self._may_change_id() and request.settling(first.reply.id, calls, "")):
            return None
        self._ladder.can = _ONLY_AN_ACCOUNT
        move = await self._ladder.start(end.stop) or end
        settling = request.settling(first.reply.id, calls, f"{_brief(end.stop)}\n{asking.note_for(move)}")
        last = await self._ask([settling] if settling else [], None)
        if last is None or not last.reply.id or last.calls or last.cut or not self._may_change_id():
            return None
        first.reply.new_id = last.reply.id if request.previous else None
        if isinstance(move, Ask):
            self._count(move, "ended")
            return (ending if isinstance(ending := await self._judge(last, move), End) else end), last
        return end, last

    def _may_change_id(self) -> bool:
        return self.holds_its_id or not (self._request.is_streamed and self._request.previous)

    def _report(self, verdict: Verdict, action: str = "stop") -> None:
        extra = self._tokens - (0 if self.error else self.given.reply.tokens or 0)
        told = {"action": action, "rule": verdict.rule, "reason": verdict.reason, "incident": self._ladder.incident}
        self.field = {"headway": told | {"extra_tokens": extra}}
        self.headers = {"x-headway-stop": verdict.rule or ""} if action == "stop" else {}
        self._exchange.gateway.count("extra_tokens", extra, api=self._exchange.api.NAME)


def _drop(blocks: list[Block]) -> bool:
    for block in blocks:
        block.dropped = True
    return bool(blocks)


def _brief(verdict: Verdict) -> str:
    """A refusal that quotes nothing, so that it may be stored. It stays true if a stronger model takes over."""
    return f"{MARK}This call did not run: {verdict.reason}."


def _json_in(end: End) -> str | None:
    with suppress(ValueError, RecursionError):
        return end.account if isinstance(json.loads(end.account or ""), dict | list) else None
    return None
