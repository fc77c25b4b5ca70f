"""The requests that the ladder asks for, and their responses. Each is used once, and enters no history."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Final, Generic, TypeVar

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._rescue import HELD_WITH_ANOTHER, Ask, End
from headway._response import Response
from headway._wire.fields import Row
from headway._wire.reply import Block, Event, Piece, Reply
from headway._wire.request import Call, Request

Raw = TypeVar("Raw")
Send = Callable[[Request], AsyncGenerator[Row | list[Raw], None]]
"""Sends one more request to the model. It gives a whole response, or the events of a stream in batches."""

BAD_REQUEST: Final = (400, 422)
"""The statuses at which the same request is worth sending in another form."""
_ONE_WORD: Final = f"{MARK}The turn is ended, and you can call no more tools. Reply with one word."
"""For a response whose words are to be replaced, where only the provider can make one."""
_IN_FORM: Final = " Give it in the form that your answer must have."


class TurnedDownError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


@dataclass
class Attempt(Generic[Raw]):
    """One response of the model."""

    reply: Reply
    watch: Response
    may_cut: Callable[[Block], bool] = lambda block: True
    events: list[tuple[Raw, Event | None]] = field(default_factory=list)
    """Those of its stream that the client has not had. A later attempt is held to its end."""
    is_streamed: bool = False
    checked: dict[Block, tuple[Call, Verdict]] = field(default_factory=dict)
    unchecked: int = 0
    """The place of the first block that has not been looked at."""
    ids: set[str] = field(default_factory=set)
    allowed: set[str] = field(default_factory=set)
    """The tools and the digests of the calls that may run."""
    droppable: set[Block] = field(default_factory=set)
    """Copies of those, which can be left out even where the model cannot be asked again."""
    cut: Verdict | None = None
    is_an_account: bool = False
    _latest: Piece | None = None

    async def add(self, event: Event | None) -> None:
        """Take the stream's next event, and set `cut` if its text goes round.

        A piece is watched only once more of its block has come. Some servers stream a finished answer as one piece.
        """
        self.is_streamed = True
        for block, text in self.reply.add(event) if event is not None else ():
            (before, written), self._latest = self._latest or (None, ""), (block, text)
            goes_on = block is before and not self.reply.finishing and self.may_cut(block)
            if block.kind and goes_on and (verdict := await self.watch.afeed(written, block.kind)).action == "stop":
                self.cut = verdict

    @property
    def calls(self) -> dict[Block, Call]:
        return {block: call for block in self.reply.of_kind("arguments") if (call := self.reply.call_in(block))}


def forms_of(ask: Ask, request: Request, held: Attempt[Raw]) -> list[Request]:
    """The client's request as a rung changes it. A second form is for a server that cannot take the first."""
    if ask.is_aside:
        forms = [request.aside(ask.note or "")]
    elif ask.forbids_calls:
        forms = to_end(ask, request)
    else:
        if ask.held:
            words = dict(zip(held.checked, (each.result for each in ask.held), strict=True))
            results = [(call, words.get(block, HELD_WITH_ANOTHER)) for block, call in held.calls.items()]
            request = request.with_results(held.reply.as_history(), results)
        if ask.note:
            request = request.with_note(ask.note)
        forms = [request.without(ask.withheld) if ask.withheld else request]
    return [form.with_model(ask.model) for form in forms] if ask.model else forms


def note_for(move: Ask | End, request: Request) -> str:
    """What the model is told in a request that ends the turn."""
    if isinstance(move, End):
        return _ONE_WORD
    return (move.note or "") + _IN_FORM * bool(request.wants_json or request.output_tools)


def to_end(move: Ask | End, request: Request) -> list[Request]:
    note = note_for(move, request)
    if isinstance(move, Ask) and (outputs := request.output_tools):
        return [request.with_note(note).without(set(request.tools).difference(outputs))]
    return request.without_tools(note)
