"""One response on its way down: text passes at once, and calls wait until they are judged.

What it does not understand it forwards as it came, and it changes only the events that it has a quarrel with.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from time import monotonic
from typing import Final, Generic

from headway._proxy.asking import Raw, Send
from headway._proxy.exchange import Exchange
from headway._proxy.outcome import STOP_CODE
from headway._proxy.rescue import Rescue
from headway._wire.fields import Row
from headway._wire.reply import DONE, Event, Reply

_SILENCE_SECONDS: Final = 10


class Relay(Generic[Raw]):
    """`Raw` is an event as the server has it. `decode` raises for one that cannot be read."""

    def __init__(
        self, exchange: Exchange, encode: Callable[[Event], Raw], decode: Callable[[Raw], Event | None], send: Send[Raw]
    ) -> None:
        self._exchange, self._encode, self._decode = exchange, encode, decode
        self._rescue = Rescue(exchange, send, decode)
        self.outcome, self._leeway, self._first = self._rescue.outcome, self._rescue.leeway, self._rescue.first
        self._reply, self._held = self._first.reply, self._first.events
        self._passing = exchange.client.is_aside
        self._spoke_at = monotonic()
        self._is_broken_off = False
        """Whether no more of the model's response is wanted."""

    def open_without_model(self) -> list[Raw]:
        """Make the response the proxy's own, and give the events that open it. `whole` or `stream` gives the rest."""
        self._is_broken_off = True
        return list(map(self._encode, self._reply.start_without_model(self._exchange.request.model)))

    async def whole(self, response: Row | None) -> Row | None:
        """For a response that is not streamed: what to send in its place, if anything. It is never cut."""
        outcome = self.outcome
        try:
            if self._passing or (response and response.get("error")):
                return None
            if response is not None:
                self._reply.load(response)
            await self._rescue.resolve()
            await outcome.finish()
            if outcome.is_changed:
                body = self._reply.error(outcome.error, STOP_CODE) if outcome.error else outcome.given.reply.whole()
                return body | outcome.field
        except Exception as error:
            self._fault(error)
        return None

    async def stream(self, batches: AsyncGenerator[list[Raw], None]) -> AsyncGenerator[list[Raw], None]:
        """Take the model's events, in the batches in which they arrive, and give the client's."""
        try:
            while True:
                # While events are held, the step runs as a task, so that the client can be kept alive meanwhile.
                step = asyncio.ensure_future(self._step(batches)) if self._held or self._is_broken_off else None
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
        if self._leeway.holds_its_id and not out:  # Nothing may come before a stream's first event.
            self._leeway.holds_its_id, out = False, [self._held.pop(0)[0]]
        return out or [self._encode(self._reply.keep_alive())]

    async def _step(self, batches: AsyncGenerator[list[Raw], None]) -> tuple[list[Raw], bool]:
        """Read one batch, or judge the response once it is over. Gives what to send, and whether that is the last."""
        reply, out = self._reply, []
        batch: list[Raw] | None = []
        if self._is_broken_off:
            await batches.aclose()  # First, as a local model may answer only one request at a time.
            batch = None
        elif self._passing or not reply.finished:
            batch = await anext(batches, None)
        is_over = self._is_broken_off or reply.finished or (batch is None and reply.finishing)
        try:
            if not batch and not self._passing and is_over:  # Not every server sends the last event.
                await self._rescue.resolve()
                out = self._rewritten() if self.outcome.is_changed else []
                self._passing = True
                await self.outcome.finish()
        except Exception as error:
            self._fault(error)
        for raw in batch or ():
            if not self._is_broken_off:
                out += await self._take(raw)
        return out + (self.give_up() if batch is None or self._passing else []), batch is None

    async def _take(self, raw: Raw) -> list[Raw]:
        reply, blocks = self._reply, len(self._reply.blocks)
        self._held.append((raw, None))
        if self._passing or reply.finished:
            return []
        try:
            event = self._decode(raw)
            self._held[-1] = raw, event
            await self._first.add(event)
            if self._first.cut:
                self._is_broken_off = True
                return []
            if self._is_hidden(reply, event):
                self._held.pop()
            self._passing = reply.failed
            self._is_broken_off = len(reply.blocks) > blocks and await self._rescue.has_seen_enough(self._first)
            if reply.holding or reply.finished or self._leeway.holds_back():
                return []
            reply.release()
        except Exception as error:  # A call may have lost a piece, so no verdict on it could be trusted.
            self._fault(error)
        return self._release()

    def _is_hidden(self, reply: Reply, event: Event | None) -> bool:
        return self._exchange.hides_usage and isinstance(event, dict) and reply.is_only_usage(event)

    def _release(self) -> list[Raw]:
        raws = [raw for raw, _ in self._held]
        self._held.clear()
        return raws

    def _rewritten(self) -> list[Raw]:
        """The rest of the stream, as the outcome has it."""
        outcome = self.outcome
        out = [(None, self._reply.error_event(outcome.error, STOP_CODE))] if outcome.error else list(self._outgoing())
        for at, (_, event) in reversed(list(enumerate(out))):
            if outcome.field and isinstance(event, dict):
                out[at] = None, event | outcome.field
                break
        encoded = [self._encode(event) if raw is None and event is not None else raw for raw, event in out]
        self._held.clear()
        return [raw for raw in encoded if raw is not None]

    def _outgoing(self) -> Iterator[tuple[Raw | None, Event | None]]:
        """Each event, with the bytes that it came in if it is unchanged."""
        reply, events = self.outcome.given.reply, self.outcome.given.events
        if reply is not self._reply:
            held = [event for _, event in self._held if isinstance(event, dict)]
            yield from ((None, event) for event in reply.follow(self._reply, held))
        end = next((at for at, (_, event) in enumerate(events) if event == DONE), len(events))
        for raw, event in events[:end]:
            if not self._is_hidden(reply, event):
                changed = reply.rewritten(event) if isinstance(event, dict) else [event]
                yield from ((raw if each is event else None, each) for each in changed)
        yield from ((None, event) for event in reply.closing())
        yield from events[end:]

    def _fault(self, error: Exception) -> None:
        exchange = self._exchange
        exchange.turn.chat.faulted("judging a response", error)
        exchange.gateway.unguarded(exchange.request.path, "its response cannot be read")
        self._passing = True
