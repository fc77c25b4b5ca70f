"""One response on its way down: text passes at once, and calls wait until they are judged."""

from collections.abc import Awaitable, Callable
from typing import Final, Generic, TypeVar

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._proxy import edits, rescue
from headway._proxy.exchange import Exchange, ending
from headway._wire.fields import Row
from headway._wire.reply import Block, Event, Reply
from headway._wire.request import Call, plain_id

Raw = TypeVar("Raw")
Ask = Callable[[Row], Awaitable[Reply]]
"""Sends one more request to the model."""

_SLICE: Final = 256


class Relay(Generic[Raw]):
    """`Raw` is an event as the server has it, and `encode` makes one. Those that are not changed come back as given."""

    def __init__(self, exchange: Exchange, encode: Callable[[Event], Raw], ask: Ask | None = None) -> None:
        self._exchange, self._encode, self._ask = exchange, encode, ask
        self._reply = exchange.api.Reply()
        self._watch = exchange.turn.chat.response()
        self._held: list[Raw] = []
        self._passing = exchange.client.is_aside
        self._watched: dict[Block, bool] = {}
        choice = exchange.gateway.refuse
        self._renames = choice == "always" or (choice == "auto" and exchange.client.survives_renaming)
        self.is_over = False
        """Whether the client has been given another ending, so that the model is to be hung up on."""

    async def whole(self, response: Row) -> Row | None:
        """For a response that is not streamed: what to send in its place, if anything."""
        reply = self._reply
        try:
            if self._passing:
                return None
            reply.load(response)
            # The tokens are spent. A model that repeated itself and then came to an answer may keep it.
            last = next((block for block in reversed(reply.blocks) if block.parts), None)
            changed = (last and await self._cut(last, last.text)) or await self._judge()
            return reply.whole() if changed else None
        except Exception as error:
            self._exchange.gateway.fault("judging a response", error)
            return None

    async def take(self, raw: Raw, event: Event | None) -> list[Raw]:
        """What to send on, now that a stream has brought this event."""
        self._held.append(raw)
        reply = self._reply
        if self._passing:
            return self.give_up()
        try:
            for block, text in reply.add(event) if event is not None else ():
                if await self._cut(block, text):
                    return self._replaced()
            if reply.finished:
                return self._replaced() if await self._judge() else self.give_up()
            if reply.holding or self._exchange.closing or self._bound_thinking():
                return []
            reply.release()
        except Exception as error:
            self._exchange.gateway.fault("judging a response", error)
            return self.give_up()
        held, self._held = self._held, []
        return held

    async def finish(self) -> list[Raw]:
        """What is left to send at the end of the stream. Not every server sends the last event."""
        try:
            if not self._passing and self._reply.finishing and await self._judge():
                return self._replaced()
        except Exception as error:
            self._exchange.gateway.fault("judging a response", error)
        return self.give_up()

    def give_up(self) -> list[Raw]:
        """Let what is held, and all that follows, pass as it is."""
        held, self._held, self._passing = self._held, [], True
        return held

    def _replaced(self) -> list[Raw]:
        rest = [self._encode(event) for event in self._reply.rest()]
        self._held, self.is_over, self._passing = [], True, True
        return rest

    def _is_kept(self) -> bool:
        """Whether a later request may name the provider's own copy of this response, which we cannot change."""
        exchange = self._exchange
        return exchange.leans_on_provider or (self._reply.is_kept() and not exchange.carries_history)

    def _bound_thinking(self) -> list[Block]:
        """Thinking that is signed over our edits, which the client could not send back without them."""
        if self._exchange.signed is False or not self._exchange.edited:
            return []
        return [block for block in self._reply.of_kind("reasoning") if not block.opened]

    async def _cut(self, block: Block, text: str) -> bool:
        """Watch a piece of the response, and say whether the response has been ended there."""
        if block not in self._watched:
            self._watched[block] = self._may_cut(block)
        if not (block.kind and self._watched[block]):
            return False
        for start in range(0, len(text), _SLICE):
            verdict = await self._watch.afeed(text[start : start + _SLICE], block.kind)
            if verdict.action == "stop":
                break
        else:
            return False
        reply, unsent = self._reply, block.unsent
        block.replace_unsent(unsent[: len(unsent) - len(text[start + _SLICE :])])
        self._drop_bound_thinking()
        if block.kind == "arguments" and reply.needs_its_calls():
            for each in reply.of_kind("arguments"):
                each.replace_unsent("{}")
                if call := reply.call_in(each):
                    edits.rename(each, call, _brief(verdict))
        else:
            reply.end(ending(verdict))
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

    def _drop_bound_thinking(self) -> bool:
        reply, bound = self._reply, self._bound_thinking()
        if bound:
            reply.blocks = [block for block in reply.blocks if block not in bound]
            reply.renumber()
        return bool(bound)

    async def _judge(self) -> bool:
        """Judge the finished response, and say whether it was changed."""
        exchange, reply = self._exchange, self._reply
        changed = self._drop_bound_thinking()
        if exchange.closing:
            is_good = exchange.wants_summary and self._is_summary(reply)
            for block in () if is_good else reply.of_kind("text"):
                block.replace_unsent("")
            reply.end(ending(exchange.closing))
            return True
        made = {block: reply.call_in(block) for block in reply.of_kind("arguments")}
        calls = {block: call for block, call in made.items() if call and not exchange.client.is_wait(call)}
        return (bool(calls) and await self._judge_calls(calls)) or changed

    async def _judge_calls(self, calls: dict[Block, Call]) -> bool:
        exchange, turn = self._exchange, self._exchange.turn
        if turn.id is None:
            await turn.name_by(list(calls.values()))
        refusable = {block: self._renames and call.named is not None for block, call in calls.items()}
        verdicts = {
            block: await turn.chat.acheck(
                call.tool, call.args, call_id=call.id or None, step=turn.step, refusable=refusable[block]
            )
            for block, call in calls.items()
        }
        stop = next((verdict for verdict in verdicts.values() if verdict.action == "stop"), None)
        if stop and not self._puts_off(stop):
            for verdict in verdicts.values():
                if verdict.action == "allow":
                    await turn.chat.acancel(verdict.call_id)
            self._reply.end(await self._summary(stop) + ending(stop))
            return True
        refusals = {}
        for block, verdict in verdicts.items():
            if verdict.action != "allow" and refusable[block]:
                brief = refusals[plain_id(calls[block].id)] = _brief(verdict)
                edits.rename(block, calls[block], brief if verdict.action == "stop" else verdict.message or brief)
        await exchange.note_calls(list(calls.values()), refusals)
        return bool(refusals)

    def _puts_off(self, stop: Verdict) -> bool:
        """Until the next request: the provider wants its calls answered, or a rescue needs that request."""
        exchange = self._exchange
        rescue_is_due = exchange.may_switch_model(stop) or (exchange.may_sum_up and not self._ask)
        return rescue_is_due or self._is_kept() or self._reply.needs_its_calls()

    async def _summary(self, stop: Verdict) -> str:
        exchange = self._exchange
        try:
            if self._ask and await exchange.claim_summary():
                reply = await self._ask(exchange.api.without_tools(exchange.body, rescue.note(stop, True)))
                return reply.text.strip() + "\n\n" if self._is_summary(reply) else ""
        except Exception as error:
            # An HTTP client's error may quote the request's headers.
            exchange.gateway.fault("asking for a summary", ConnectionError(type(error).__name__))
        return ""

    def _is_summary(self, reply: Reply) -> bool:
        used = {call.tool for step in self._exchange.turn.steps for call in step.calls}
        return not reply.of_kind("arguments") and rescue.is_an_answer(reply.text, used)


def _brief(verdict: Verdict) -> str:
    """A refusal that quotes nothing, so that it may be stored. It stays true if a stronger model takes over."""
    return f"{MARK}This call did not run: {verdict.reason}."
