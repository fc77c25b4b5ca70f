"""Takes one request up the ladder: it has the model's calls judged, and asks again for as long as the ladder says."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing
from typing import Final, Generic

from headway._core.verdict import Verdict
from headway._proxy import asking
from headway._proxy.asking import BAD_REQUEST, Attempt, Raw, Send, TurnedDownError
from headway._proxy.exchange import Exchange
from headway._proxy.leeway import ONLY_AN_ACCOUNT, Leeway
from headway._proxy.outcome import Outcome, brief
from headway._proxy.turn import digest_of
from headway._rescue import DUPLICATE_ACT, PATIENCE_SECONDS, Ask, Deliver, End
from headway._wire.reply import Block, Event
from headway._wire.request import Call, Request

_RESULTS: Final = {Deliver: "delivered", Ask: "refused", End: "ended"}


class Rescue(Generic[Raw]):
    def __init__(self, exchange: Exchange, send: Send[Raw], decode: Callable[[Raw], Event | None]) -> None:
        self._exchange, self._ladder, self._send, self._decode = exchange, exchange.ladder, send, decode
        self.leeway = Leeway(exchange, reply := exchange.api.Reply())
        self.first: Attempt[Raw] = Attempt(reply, exchange.turn.chat.response(), self.leeway.may_cut)
        self.outcome = Outcome(exchange, self.first, self.leeway)
        self._objection = exchange.stop

    async def has_seen_enough(self, attempt: Attempt[Raw]) -> bool:
        """Judge the calls that a stream has completed. If it is going round in them, the rest of it is dropped."""
        reply = attempt.reply
        if self._exchange.move or reply.finishing or reply.failed:
            return False
        await self._check(attempt, is_over=False)
        if not self._ladder.has_seen_enough or self.leeway.is_kept():
            return False
        self.outcome.drop(reply.blocks[attempt.unchecked :])
        return True

    async def resolve(self) -> None:
        """When the first response is over. It leaves the `outcome` ready."""
        exchange, first, outcome = self._exchange, self.first, self.outcome
        outcome.drop(self.leeway.bound_thinking())
        if first.cut and first.reply.needs_its_calls():  # The call that was cut must stay, so it is renamed.
            first.reply.blocks[-1].parts = ["{}"]
            outcome.rename(first, dict.fromkeys(first.calls, first.cut))
            return
        move: Ask | Deliver | End
        if isinstance(exchange.move, End) or (exchange.move and exchange.is_answered_here):
            move = exchange.move
        else:
            move = await self._judge(first, exchange.asked)
        last = held = first  # The latest attempt, and the latest whose calls were judged.
        while isinstance(move, Ask):
            ask = move
            if attempt := await self._ask(asking.forms_of(ask, exchange.unchanged, held), is_judged=ask.is_judged):
                if exchange.unchanged.signed is not False:  # It is signed over a request that is used only once.
                    outcome.drop(attempt.reply.of_kind("reasoning"))
                move, last = await self._judge(attempt, ask), attempt
                held = last if ask.is_judged else held
            else:
                self._count(ask, "failed")
                move = await self._ladder.give_up()
        if isinstance(move, Deliver) and (act := self._duplicate_that_would_run(last)):
            move = End(act, brief(act))  # Under `refuse-only`, with no rung left.
        if isinstance(move, Deliver):
            outcome.deliver(last, move, self._objection)
        elif exchange.move or self.leeway.may_end():
            outcome.end(move, last)
        else:
            await self._end_when_safe(move)

    def _duplicate_that_would_run(self, attempt: Attempt[Raw]) -> Verdict | None:
        for block, (call, verdict) in attempt.checked.items():
            is_refused = verdict.rule == DUPLICATE_ACT and verdict.action != "allow"
            if is_refused and not (block in attempt.droppable or self.leeway.may_rename(call)):
                return verdict
        return None

    async def _hold_the_turn(self) -> None:
        if not self._exchange.turn.is_held:
            await self._exchange.turn.hold()
            self._ladder.chat, self._ladder.can = self._exchange.turn.chat, self.leeway.rungs()

    async def _check(self, attempt: Attempt[Raw], *, is_over: bool) -> None:
        reply = attempt.reply
        end = len(reply.blocks) if is_over else len(reply.blocks) - 1  # The last block is still being written.
        while attempt.unchecked < end:
            block = reply.blocks[attempt.unchecked]
            if block.kind == "arguments" and not block.dropped:
                if not (is_over or reply.is_complete(block)):
                    return
                if (call := reply.call_in(block)) and not self._exchange.client.is_wait(call):
                    await self._check_call(attempt, block, call)
            attempt.unchecked += 1

    async def _check_call(self, attempt: Attempt[Raw], block: Block, call: Call) -> None:
        await self._hold_the_turn()
        key, turn = digest_of(call), self._exchange.turn
        # Copies of an act may differ in what means nothing, which only the guard can tell.
        is_a_copy = key in attempt.allowed or (call.tool in attempt.allowed and turn.is_act(call))
        if droppable := is_a_copy and self.leeway.may_drop(call):
            attempt.droppable.add(block)
        id, refusable = "" if call.id in attempt.ids else call.id, self.leeway.may_rename(call)
        verdict = await self._ladder.check(id, call.tool, call.args, refusable=refusable, droppable=droppable)
        attempt.checked[block] = call, verdict
        attempt.ids.add(call.id)
        if verdict.action == "allow":
            attempt.allowed |= {key, call.tool}

    async def _judge(self, attempt: Attempt[Raw], ask: Ask | None) -> Ask | Deliver | End:
        """`ask` is what the attempt answers, if not the client's own request."""
        reply, ladder, objection = attempt.reply, self._ladder, None
        move: Ask | Deliver | End
        if attempt.cut:
            self._discard(attempt)
            await self._hold_the_turn()
            objection = attempt.cut if ask is None or ask.is_judged else None
            move = (objection and await ladder.start(objection)) or await ladder.give_up()
        else:
            attempt.is_an_account = bool(ask and ask.forbids_calls)
            if ask is None or ask.is_judged:
                await self._check(attempt, is_over=True)
                objection = next((each for _, each in attempt.checked.values() if each.action != "allow"), None)
                ladder.can = self.leeway.rungs()
            tokens = reply.tokens if self._exchange.turn.is_begun else None  # Nothing is stored for a lone reply.
            move = await ladder.decide(reply.text, called=bool(reply.of_kind("arguments")), tokens=tokens)
        if ask:
            self._count(ask, "advised" if ask.is_aside and isinstance(move, Ask) else _RESULTS[type(move)])
        self._objection = objection or self._objection
        return move

    async def _ask(self, forms: list[Request], *, is_judged: bool) -> Attempt[Raw] | None:
        """None if the request fails, hangs or is rate-limited."""
        chat = self._ladder.chat if is_judged else self._ladder.chat.quietly()
        for request in forms:
            attempt: Attempt[Raw] = Attempt(self._exchange.api.Reply(), chat.response())
            try:
                has_answered = await self._read(attempt, request, is_judged=is_judged)
            except TurnedDownError as error:
                if error.status in BAD_REQUEST:
                    continue
                return None
            except Exception as error:  # An HTTP client's error may quote the request's headers.
                logging.getLogger("headway").warning("Asking the model again failed: %s", type(error).__name__)
                self._exchange.gateway.count("upstream_failures")
                return None
            if has_answered and (request is forms[-1] or not attempt.calls):
                return attempt
            self._discard(attempt)
            if not attempt.calls:
                break
        return None

    async def _read(self, attempt: Attempt[Raw], request: Request, *, is_judged: bool) -> bool:
        """Says whether the model answered."""
        reply = attempt.reply
        async with aclosing(self._send(request)) as parts:
            while not (reply.finished or reply.failed):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    part = await anext(parts, None)
                if part is None:
                    break
                if isinstance(part, dict):
                    if part.get("error") or (is_judged and self.first.is_streamed):
                        return False
                    reply.load(part)
                    return True
                for raw in part:
                    blocks, event = len(reply.blocks), self._decode(raw)
                    attempt.events.append((raw, event))
                    await attempt.add(event)
                    has_grown = is_judged and len(reply.blocks) > blocks
                    if attempt.cut or (has_grown and await self.has_seen_enough(attempt)):
                        return True
        return (reply.finishing or reply.finished) and not reply.failed

    def _discard(self, attempt: Attempt[Raw]) -> None:
        """The ladder counts the tokens of the responses that it decides on. This one is not among them."""
        self._ladder.extra_tokens += attempt.reply.tokens or 0

    async def _end_when_safe(self, end: End) -> None:
        """The provider wants this response's calls answered. Unless we can do that, the next request gets the stop."""
        first, outcome = self.first, self.outcome
        must_end = self._duplicate_that_would_run(first) is not None
        takes_over = self._exchange.policy.rescue.model and not self._ladder.model and end.stop.rule != "budget"
        can_wait = all(map(self.leeway.may_rename, first.calls.values())) or (takes_over and not must_end)
        if self.leeway.is_kept() and not can_wait and (settled := await self._settle(end, must_end)):
            outcome.end(*settled)
        elif must_end:
            outcome.end(end, first)
        else:
            outcome.rename(first, dict.fromkeys(first.calls, end.stop))

    async def _settle(self, end: End, must_end: bool) -> tuple[End, Attempt[Raw]] | None:
        """Tell the provider that a stored response's calls did not run. The same request asks for the account."""
        request, first = self._exchange.request, self.first
        calls = list(first.calls.values())
        if not ((must_end or self.leeway.may_change_id()) and request.settling(first.reply.id, calls, "")):
            return None
        self._ladder.can = ONLY_AN_ACCOUNT
        move = await self._ladder.start(end.stop) or end
        settling = request.settling(first.reply.id, calls, f"{brief(end.stop)}\n{asking.note_for(move, request)}")
        last = await self._ask([settling] if settling else [], is_judged=False)
        if last is None or not last.reply.id or last.calls or last.cut:
            return None
        if self.leeway.may_change_id():  # The client goes on from the response in which the calls have their results.
            first.reply.new_id, self.outcome.is_settled = last.reply.id if request.previous else None, True
        elif not must_end:
            return None
        if isinstance(move, End):
            self._discard(last)
        ending = await self._judge(last, move) if isinstance(move, Ask) else end
        return ending if isinstance(ending, End) else end, last

    def _count(self, ask: Ask, result: str) -> None:
        rule, api = (self._objection.rule if self._objection else None) or "", self._exchange.api.name
        self._exchange.gateway.count("rescues", api=api, rule=rule, rung=ask.rung, outcome=result)
