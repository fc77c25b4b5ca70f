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
from typing import Any, Final, Generic, NamedTuple, Protocol, Self, TypeVar

from msgspec.structs import replace

from headway._core.messages import NOT_KEPT
from headway._core.verdict import Verdict
from headway._rescue import PATIENCE_SECONDS, RUNGS, Ask, Deliver, End, Name
from headway.frameworks._turn import Call, Piece, Turn, run_blocking

_Response = TypeVar("_Response")

_REPEATS_TO_JUDGE_EARLY: Final = 4
"""A response with fewer repeats of its own calls is judged only once it is whole, as the user's hooks have left it."""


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


class Draft(Protocol):
    """Follows the events of one stream."""

    def add(self, event: Any) -> list[Piece]:
        """Take an event, and return its text."""

    def begins_a_call(self, event: Any) -> bool: ...

    def response(self) -> Any:
        """The response if it ended here, or None if it cannot."""


class Asking(Generic[_Response]):
    def __init__(
        self, turn: Turn, request: Request, read: Callable[[_Response], Said], without: Collection[Name] = ()
    ) -> None:
        self.responses: list[_Response] = []
        """All that came. The last is passed on, or gives the ending its usage. The others' usage is extra."""
        self.held: Any = None
        """The response whose calls `change.held` answers. It is sent back as it came, signatures and all."""
        self.broken_off: _Response | None = None
        """What had come of the current stream, once the rest is not worth waiting for."""
        self._turn, self._request, self._read = turn, request, read
        self._move: Ask | Deliver | End | None = None
        self._tokens: list[int] = []
        self._quotes: set[str] = set()
        self._calls_begun = 0
        self._checked: list[tuple[Call, Verdict]] = []
        """Of the current response."""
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
        whole: type[_Response],
        new_draft: Callable[[], Draft],
        text_event: Callable[[str], object],
    ) -> AsyncGenerator[Any, None]:
        """Pass on all events but each response's last, which is of the type `whole`. Then stream any ending."""
        gap = ""
        while self.goes_on:
            watch, draft, response, has_text = self._turn.watch(), new_draft(), None, False
            try:
                async with aclosing(send(self.change)) as events:
                    while (event := await self._patiently(anext(events, None))) is not None:
                        if isinstance(event, whole):
                            response = event
                        elif self._is_judged:
                            pieces = []
                            with self._turn.shield:
                                if draft.begins_a_call(event) and await self.breaks_off(draft.response):
                                    response = self.broken_off
                                    break
                                pieces = draft.add(event)
                            if await watch.cuts(pieces):
                                break
                            if not has_text and _text_in(pieces):
                                if gap:  # An earlier response's text cannot be taken back.
                                    yield text_event(gap)
                                has_text, gap = True, "\n\n"
                            yield event
            except Exception as error:
                await self._give_up(error)
            else:
                await self.take(response)
        if self.ending:
            yield text_event(gap + self.ending.text)

    async def breaks_off(self, so_far: Callable[[], _Response | None], *, blocking: bool = False) -> bool:
        """A stream has begun another call. Judge those before it, and say whether to end the response with them."""
        self._calls_begun += 1
        if self._calls_begun <= _REPEATS_TO_JUDGE_EARLY or self._request.is_kept or (response := so_far()) is None:
            return False
        said = self._read(response)
        repeats = len(said.calls) - len({repr((call.tool, call.args)) for call in said.calls})
        if repeats < _REPEATS_TO_JUDGE_EARLY or not (said.can_be_held and self._goes_on_from_checked(said)):
            return False
        self._ladder.blocking = blocking or self._turn.blocking
        try:
            await self._check(said.calls)
        finally:
            self._ladder.blocking = self._turn.blocking
        self.broken_off = response if self._ladder.has_seen_enough else None
        return self.broken_off is not None

    async def take(self, response: _Response | None) -> None:
        """Judge a response, and decide what comes next."""
        turn, said = self._turn, None
        self.broken_off, self._calls_begun = None, 0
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
            self.held = response
            move: Ask | Deliver | End = Deliver()
            with turn.shield:
                move = await self._judge(said)
            self._make(move)
        else:
            self._make(await self._ladder.decide(_text_in(said.pieces), called=said.acts, tokens=said.tokens))

    async def _judge(self, said: Said) -> Ask | Deliver | End:
        turn, ladder = self._turn, self._ladder
        await turn.read(said.pieces, calls=said.acts or said.may_recur, finished=said.finished)
        is_for_the_ladder = said.can_be_held and said.finished and (ladder.can or self._checked)
        if turn.stop or not (is_for_the_ladder and self._goes_on_from_checked(said)):
            await turn.chat.aspent(said.tokens or 0)
            for call, _ in self._checked:  # The adapter will judge these again.
                await turn.chat.acancel(turn.id_of(call))
            turn.start_step()
            return await ladder.start(turn.stop) or Deliver()
        await self._check(said.calls)
        move = await ladder.decide(called=bool(said.calls), tokens=said.tokens)
        if isinstance(move, Deliver):
            for call, verdict in self._checked:
                turn.expect(turn.id_of(call), verdict)
        return move

    def _goes_on_from_checked(self, said: Said) -> bool:
        """Not if a hook has changed the response since its first calls were judged, or has asked for another."""
        return [call[:3] for call, _ in self._checked] == [call[:3] for call in said.calls[: len(self._checked)]]

    async def _check(self, calls: list[Call]) -> None:
        """Judge those of the response's calls that are new."""
        self._turn.calls = calls
        for call in calls[len(self._checked) :]:
            verdict = await self._ladder.check(self._turn.id_of(call), call.tool, call.args, hints=call.hints)
            self._checked.append((call, verdict))
            if verdict.quote:
                self._quotes.add(verdict.quote)

    def _make(self, move: Ask | Deliver | End | None) -> None:
        if isinstance(move, Ask):
            held = tuple(replace(call, result=self._as_shown(call.result)) for call in move.held)
            move = replace(move, held=held, note=move.note and self._as_shown(move.note))
        self._move, self._checked = move, []
        if isinstance(move, Ask | End):
            self._turn.calls = []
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
