"""One response on its way down: text passes at once, and calls wait until they are judged.

What it does not understand it forwards as it came, and it changes only the events that it has a quarrel with.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from time import monotonic
from typing import Final, Generic, TypeVar

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._proxy import edits, rescue
from headway._proxy.exchange import Exchange
from headway._wire.fields import Row
from headway._wire.reply import Block, Event, Reply
from headway._wire.request import Call, Request

Raw = TypeVar("Raw")
Ask = Callable[[Request], Awaitable[Reply]]
"""Sends one more request to the model. The reply is empty if the request was turned down."""

_SILENCE_SECONDS: Final = 10


class Relay(Generic[Raw]):
    """`Raw` is an event as the server has it. `decode` raises for one that cannot be read."""

    def __init__(
        self, exchange: Exchange, encode: Callable[[Event], Raw], decode: Callable[[Raw], Event | None], ask: Ask
    ) -> None:
        self._exchange, self._encode, self._decode, self._ask = exchange, encode, decode, ask
        self._reply = exchange.api.Reply()
        self._watch = exchange.turn.chat.response()
        self._held: list[tuple[Raw, Event | None]] = []
        self._passing = exchange.client.is_aside
        self._watched: tuple[str | None, bool] = None, False
        """The kind of the latest block, and whether it may be cut."""
        self._checked_as: dict[Block, str] = {}
        self._refusals: dict[str, str] = {}
        self._spoke_at = monotonic()
        choice = exchange.gateway.refuse
        self._renames = choice == "always" or (choice == "auto" and exchange.client.survives_renaming)
        self._holds_its_id = bool(exchange.request.previous and exchange.turn.advice) and not self._renames
        """In a loop, a stop may be next. The client would then need another id, and may never be given two."""
        self.was_cut = False
        """Whether the client has been given another ending, so that the model is to be hung up on."""

    async def without_model(self, words: str) -> list[Raw] | Row:
        """The events of a stream, or a whole response."""
        request, reply = self._exchange.request, self._reply
        opening = reply.start_without_model(request.model)
        reply.end(words)
        await self._finish()
        return list(map(self._encode, [*opening, *reply.closing()])) if request.is_streamed else reply.whole()

    async def whole(self, response: Row) -> Row | None:
        """For a response that is not streamed: what to send in its place, if anything. It is never cut."""
        try:
            if not self._passing and not response.get("error"):
                self._reply.load(response)
                return self._reply.whole() if await self._judge() else None
        except Exception as error:
            self._fault(error)
        return None

    async def stream(self, batches: AsyncIterator[list[Raw]]) -> AsyncGenerator[list[Raw], None]:
        """Take the model's events, in the batches in which they arrive, and give the client's."""
        try:
            while not self.was_cut:
                # Only while something is held does the client hear less than the model says.
                step = asyncio.ensure_future(self._step(batches)) if self._held else None
                try:
                    while step and not (await asyncio.wait([step], timeout=self._until_a_beat()))[0]:
                        yield self._spoken([])
                    out, is_last = await (step or self._step(batches))
                finally:
                    if step and step.cancel():
                        await asyncio.wait([step])
                if out or (self._held and not self._until_a_beat()):
                    yield self._spoken(out)
                if is_last:
                    return
        except Exception:  # The stream broke off. The client gets what came, and then the same end.
            yield self.give_up()
            raise

    def give_up(self) -> list[Raw]:
        """Let what is held, and all that follows, pass as it is."""
        self._passing = True
        return self._release()

    def _until_a_beat(self) -> float:
        return max(0, self._spoke_at + _SILENCE_SECONDS - monotonic())

    def _spoken(self, out: list[Raw]) -> list[Raw]:
        """Clients give up on a silent stream, and comments do not count."""
        self._spoke_at = monotonic()
        if self._holds_its_id and not out:  # Nothing may come before a stream's first event.
            self._holds_its_id, out = False, [self._held.pop(0)[0]]
        return out or [self._encode(self._reply.keep_alive())]

    async def _step(self, batches: AsyncIterator[list[Raw]]) -> tuple[list[Raw], bool]:
        """A response is judged in the step after its last event, which is then a step with something held."""
        reply, out = self._reply, []
        batch = await anext(batches, None) if self._passing or not reply.finished else []
        try:
            if not batch and not self._passing and (reply.finished or (batch is None and reply.finishing)):
                out = self._rewritten() if await self._judge() else []  # Not every server sends the last event.
                self._passing = True
        except Exception as error:
            self._fault(error)
        for raw in batch or ():
            if not self.was_cut:
                out += await self._take(raw)
        return out + (self.give_up() if batch is None or self._passing else []), batch is None

    async def _take(self, raw: Raw) -> list[Raw]:
        reply = self._reply
        self._held.append((raw, None))
        if self._passing or reply.finished:
            return []
        try:
            event = self._decode(raw)
            self._held[-1] = raw, event
            for block, text in reply.add(event) if event is not None else ():
                if not reply.finishing and await self._cut(block, text):
                    await self._finish()
                    out, self.was_cut = self._rewritten(), True
                    return out
            self._passing = reply.failed
            is_held = reply.holding or reply.finished or self._holds_its_id
            if is_held or (self._exchange.stop and reply.blocks) or self._bound_thinking():
                return []
            reply.release()
        except Exception as error:  # A call may have lost a piece, so no verdict on it could be trusted.
            self._fault(error)
        return self._release()

    def _release(self) -> list[Raw]:
        held, self._held = self._held, []
        return [raw for raw, _ in held]

    def _rewritten(self) -> list[Raw]:
        out = []
        for raw, event in self._held:
            changed = self._reply.rewritten(event) if isinstance(event, dict) else [event]
            out += [raw if each is event or each is None else self._encode(each) for each in changed]
        out += map(self._encode, self._reply.closing())
        self._held = []
        return out

    def _fault(self, error: Exception) -> None:
        self._exchange.turn.chat.faulted("judging a response", error)
        self._passing = True

    def _is_kept(self) -> bool:
        """Whether a later request may name the provider's own copy of this response, which we cannot change."""
        exchange = self._exchange
        return exchange.leans_on_provider or (self._reply.is_kept() and not exchange.carries_history)

    def _bound_thinking(self) -> list[Block]:
        """Thinking that is signed over our edits, which the client could not send back without them."""
        if self._exchange.signed is False or not self._exchange.edited:
            return []
        return [block for block in self._reply.of_kind("reasoning") if not block.opened]

    def _drop(self, blocks: list[Block]) -> bool:
        for block in blocks:
            block.dropped = True
        return bool(blocks)

    async def _cut(self, block: Block, text: str) -> bool:
        """Watch a piece of the response, and say whether the response has been ended there."""
        if block.kind != self._watched[0]:
            self._watched = block.kind, self._may_cut(block)
        if not (block.kind and self._watched[1]):
            return False
        if (verdict := await self._watch.afeed(text, block.kind)).action != "stop":
            return False
        self._drop(self._bound_thinking())
        if block.kind == "arguments" and self._reply.needs_its_calls():
            block.parts = ["{}"]
            for each, call in self._calls().items():
                edits.rename(each, call, _brief(verdict))
        else:
            self._reply.end(rescue.ending(verdict))
        return True

    def _may_cut(self, block: Block) -> bool:
        """Not if the provider would then reject the history."""
        if self._is_kept():
            return False
        if block.kind == "reasoning":
            return not block.sealed and self._exchange.signed is False
        return not self._reply.needs_its_calls() or (
            self._renames and block.kind == "arguments" and "name" in block.item
        )

    def _calls(self) -> dict[Block, Call]:
        return {block: call for block in self._reply.of_kind("arguments") if (call := self._reply.call_in(block))}

    async def _judge(self) -> bool:
        """Judge the finished response, and say whether it was changed."""
        exchange, reply = self._exchange, self._reply
        changed = self._drop(self._bound_thinking())
        calls = {block: call for block, call in self._calls().items() if not exchange.client.is_wait(call)}
        if exchange.stop:
            self._drop([] if exchange.wants_summary and self._is_summary(reply) else reply.of_kind("text"))
            reply.end(rescue.ending(exchange.stop))
        elif calls:
            await self._judge_calls(calls)
        await self._finish()
        return changed or reply.words is not None or bool(self._refusals)

    async def _judge_calls(self, calls: dict[Block, Call]) -> None:
        turn = self._exchange.turn
        await turn.hold()
        has_ids = len({call.id for call in calls.values()} - {""}) == len(calls)
        refusable = {block: self._renames and bool(call.naming) for block, call in calls.items()}
        verdicts = {}
        for block, call in calls.items():
            verdicts[block] = await turn.chat.acheck(
                call.tool, call.args, call_id=call.id if has_ids else None, step=turn.step, refusable=refusable[block]
            )
            self._checked_as[block] = verdicts[block].call_id
        stop = next((verdict for verdict in verdicts.values() if verdict.action == "stop"), None)
        if stop and await self._ends_now(stop, all(refusable.values())):
            for verdict in verdicts.values():
                if verdict.action == "allow":
                    await turn.chat.acancel(verdict.call_id)
            return
        for block, verdict in verdicts.items():
            if verdict.action != "allow" and refusable[block]:
                brief = self._refusals[edits.plain_id(calls[block].id)] = _brief(verdict)
                edits.rename(block, calls[block], brief if verdict.action == "stop" else verdict.message or brief)

    async def _ends_now(self, stop: Verdict, refusable: bool) -> bool:
        """If not, the stop is put off: the provider wants its calls answered, or a rescue needs the next request."""
        exchange, reply = self._exchange, self._reply
        if exchange.rescue.may_switch_model(stop):
            return False
        if self._is_kept():
            summary = None if refusable else await self._settle(stop)
        elif reply.needs_its_calls() or (exchange.rescue.may_sum_up and not exchange.is_direct):
            summary = None
        else:
            summary = await self._summary(stop)
        if summary is not None:
            reply.end(f"{summary.strip()}\n\n{rescue.ending(stop)}".lstrip())
        return summary is not None

    async def _settle(self, stop: Verdict) -> str | None:
        """Tell the provider that a stored response's calls did not run. Gives any summary, or None if it failed."""
        exchange, request = self._exchange, self._exchange.request
        note = rescue.note(stop, exchange.rescue.may_sum_up)
        settling = request.settling(self._reply.id, [*self._calls().values()], note)
        last = await self._asked(settling) if settling and self._may_change_id() else None
        if last is None or not last.id or last.of_kind("arguments") or not self._may_change_id():
            return None
        self._reply.new_id = last.id if request.previous else None
        return last.text if await exchange.rescue.claim_summary() and self._is_summary(last) else ""

    def _may_change_id(self) -> bool:
        request = self._exchange.request
        return self._holds_its_id or not (request.is_streamed and request.previous)

    async def _summary(self, stop: Verdict) -> str:
        exchange = self._exchange
        if await exchange.rescue.claim_summary():
            for request in exchange.request.without_tools(rescue.note(stop, True)):
                if self._is_summary(reply := await self._asked(request)):
                    return reply.text
        return ""

    async def _asked(self, request: Request) -> Reply:
        try:
            return await self._ask(request)
        except Exception as error:  # An HTTP client's error may quote the request's headers.
            self._exchange.gateway.fault("asking the model again", ConnectionError(type(error).__name__))
            return self._exchange.api.Reply()

    def _is_summary(self, reply: Reply) -> bool:
        used = {call.tool for step in self._exchange.turn.steps for call in step.calls}
        return not reply.of_kind("arguments") and rescue.is_an_answer(reply.text, used)

    async def _finish(self) -> None:
        """Before the client has the end of the response, and can send the next request."""
        reply, calls = self._reply, []
        for block, call in self._calls().items():
            given = Call(call.id, *block.renamed, call.source) if block.renamed else call
            calls.append((given, self._checked_as.get(block)))
        await self._exchange.finish(calls, reply.text, reply.id, self._refusals)


def _brief(verdict: Verdict) -> str:
    """A refusal that quotes nothing, so that it may be stored. It stays true if a stronger model takes over."""
    return f"{MARK}This call did not run: {verdict.reason}."
