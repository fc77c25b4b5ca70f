"""Asks the model for one response, and again by the ladder while the guard objects to it.

An adapter says how to send a request and how to read a response. It gets the response to pass on, or the turn's ending.
"""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import copy_context
from typing import Any, Generic, NamedTuple, Self, TypeVar

from msgspec.structs import replace

from headway._core.messages import NOT_KEPT
from headway._rescue import PATIENCE_SECONDS, RUNGS, Ask, Deliver, End, Name
from headway.frameworks._turn import Call, Piece, Turn, run_blocking

_Response = TypeVar("_Response")


class Request(NamedTuple):
    """What the framework asks of the model."""

    messages: object
    tools: Collection[str]
    task: str
    """The latest user message, for an advisor."""
    forces_a_tool: bool = False
    raises: bool = False
    """Whether a stop is raised, so that nobody would read an account."""
    is_kept: bool = False
    """Whether the provider keeps the history, which a changed request would enter."""

    @property
    def rungs(self) -> frozenset[Name]:
        lost = {"withholding": self.forces_a_tool, "account": self.raises}
        return frozenset(rung for rung in RUNGS if not (self.is_kept or lost.get(rung)))


class Said(NamedTuple):
    """What is in a response."""

    pieces: list[Piece]
    calls: list[Call]
    tokens: int | None
    finished: bool = True
    can_be_held: bool = True
    """False if it does more than make calls that can be refused. Then the adapter judges its calls on their way."""
    may_recur: bool = False
    """Whether the same reply again would be no sign of a loop."""

    @property
    def acts(self) -> bool:
        return bool(self.calls) or not self.can_be_held


class Asking(Generic[_Response]):
    def __init__(
        self, turn: Turn, request: Request, read: Callable[[_Response], Said], without: Collection[Name] = ()
    ) -> None:
        self.responses: list[_Response] = []
        """All that came. The last is passed on, or gives the ending its usage. The others' usage is extra."""
        self.held: Any = None
        """The response whose calls `change.held` answers. It is sent back as it came, signatures and all."""
        self._turn, self._request, self._read = turn, request, read
        self._move: Ask | Deliver | End | None = None
        self._tokens: list[int] = []
        self._quotes: set[str] = set()
        can = request.rungs.difference(without)
        self._ladder = turn.ladder(tools=request.tools, task=request.task, can=can)

    async def start(self) -> Self:
        self._make(await self._ladder.start(self._turn.stop))
        return self

    @property
    def change(self) -> Ask | None:
        """How the next request differs from the framework's own."""
        if isinstance(self._move, Ask):
            return self._move
        return Ask("takeover", model=self._ladder.model) if self._ladder.model and self._move is None else None

    @property
    def goes_on(self) -> bool:
        return not isinstance(self._move, Deliver | End)

    @property
    def ending(self) -> End | None:
        return self._move if isinstance(self._move, End) else None

    @property
    def extra_tokens(self) -> int:
        return sum(self._tokens[:-1])

    async def run(self, send: Callable[[Ask | None], Coroutine[Any, Any, _Response | None]], passes: Any = ()) -> None:
        """`send` gives None for a stream that was cut. An exception of a type that `passes` is no failure."""
        while self.goes_on:
            try:
                response = await self._patiently(send(self.change))
            except passes:
                raise
            except Exception as error:
                await self._give_up(error)
            else:
                await self.take(response)

    async def stream(
        self,
        send: Callable[[Ask | None], Any],
        pieces_in: Callable[[Any], Iterable[Piece] | None],
        text_event: Callable[[str], object],
    ) -> AsyncGenerator[Any, None]:
        """Pass on all events but each response's last, for which `pieces_in` gives None. Then stream any ending."""
        gap = ""
        while self.goes_on:
            watch, response, has_text = self._turn.watch(), None, False
            try:
                async with aclosing(send(self.change)) as events:
                    while (event := await self._patiently(anext(events, None))) is not None:
                        if (found := pieces_in(event)) is None:
                            response = event
                        elif self._is_judged:
                            if await watch.cuts(pieces := list(found)):
                                break
                            if not has_text and (has_text := bool(_text_in(pieces))):
                                if gap:  # An earlier response's text cannot be taken back.
                                    yield text_event(gap)
                                gap = "\n\n"
                            yield event
            except Exception as error:
                await self._give_up(error)
            else:
                await self.take(response)
        if self.ending:
            yield text_event(gap + self.ending.text)

    async def take(self, response: _Response | None) -> None:
        """Judge a response, and decide what comes next."""
        turn, said = self._turn, None
        if response is not None:
            self.responses.append(response)
            with turn.shield:
                said = self._read(response)
            self._tokens.append((said.tokens if said else None) or 0)
        if said is None and isinstance(self._move, Ask) and not (self._is_judged and turn.stop):
            self._make(await self._ladder.give_up())
        elif said is None:
            self._make(await self._ladder.start(turn.stop) or Deliver())
        elif self._is_judged:
            self.held, move = response, Deliver()
            with turn.shield:
                move = await self._judge(said)
            self._make(move)
        else:
            self._make(await self._ladder.decide(_text_in(said.pieces), called=said.acts, tokens=said.tokens))

    async def _judge(self, said: Said) -> Any:
        turn, ladder = self._turn, self._ladder
        await turn.read(said.pieces, calls=said.acts or said.may_recur, finished=said.finished)
        if turn.stop or not (said.can_be_held and said.finished and ladder.can):
            await turn.chat.aspent(said.tokens or 0)
            return await ladder.start(turn.stop) or Deliver()
        turn.calls = said.calls
        ids = [turn.id_of(call) for call in said.calls]
        verdicts = [
            await ladder.check(id, *call[1:3], hints=call.hints) for id, call in zip(ids, said.calls, strict=True)
        ]
        self._quotes.update(verdict.quote for verdict in verdicts if verdict.quote)
        move = await ladder.decide(called=bool(ids), tokens=said.tokens)
        if isinstance(move, Deliver):
            for id, verdict in zip(ids, verdicts, strict=True):
                turn.expect(id, verdict)
        else:
            turn.calls = []
        return move

    def _make(self, move: Ask | Deliver | End | None) -> None:
        if isinstance(move, Ask):
            held = tuple(replace(call, result=self._as_shown(call.result)) for call in move.held)
            move = replace(move, held=held, note=move.note and self._as_shown(move.note))
        self._move = move
        if isinstance(move, Ask | End):
            self._turn.set_stop(move.stop if isinstance(move, End) else None)

    def _as_shown(self, text: str) -> str:
        """The user's redactions may not see a changed request. So it quotes only what the model was sent already."""
        shown = repr(self._request.messages)
        for quote in self._quotes:
            if not all(word in shown for word in re.findall(r"\w+", quote)):
                text = text.replace(quote, NOT_KEPT)
        return text

    @property
    def _is_judged(self) -> bool:
        return not isinstance(self._move, Ask) or self._move.is_judged

    async def _patiently(self, work: Any) -> Any:
        if not isinstance(self._move, Ask):
            return await work
        if self._turn.blocking:  # A sync request cannot be cancelled, only left behind.
            future = (thread := ThreadPoolExecutor(1)).submit(copy_context().run, run_blocking, work)
            thread.shutdown(wait=False)
            return future.result(PATIENCE_SECONDS)
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await work

    async def _give_up(self, error: Exception) -> None:
        if not isinstance(self._move, Ask):  # The framework's own request failed, and that is for it to deal with.
            raise error
        logging.getLogger("headway").warning("asking the model again failed, so the turn is ended: %s", type(error))
        self._make(await self._ladder.give_up())


def _text_in(pieces: Iterable[Piece]) -> str:
    return "".join(text for text, kind in pieces if kind == "text")
