"""The requests that the ladder asks for, and their responses. Each is used once, and enters no history."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Final, Generic, TypeVar

from headway._core.messages import MARK
from headway._core.rescue import HELD_WITH_ANOTHER
from headway._core.verdict import Verdict
from headway._rescue import Ask, End
from headway._wire.fields import Row
from headway._wire.reply import Block, Event, Reply
from headway._wire.request import Call, Request

Raw = TypeVar("Raw")
Send = Callable[[Request], AsyncGenerator[Row | list[Raw], None]]
"""Sends one more request to the model. It gives a whole response, or the events of a stream in batches."""

_ONE_WORD: Final = f"{MARK}The turn is ended, and you can call no more tools. Reply with one word."
"""For a response whose words are to be replaced, where only the provider can make one."""
_IN_FORM: Final = " Give it in the form that your answer must have."


class TurnedDownError(Exception):
    def __init__(self, status: int) -> None:
        self.is_of_its_form = status in (400, 422)


@dataclass
class Attempt(Generic[Raw]):
    """One response of the model."""

    reply: Reply
    events: list[tuple[Raw, Event | None]]
    """Of a later attempt's stream, which is held to its end."""
    checked: dict[Block, tuple[Call, Verdict]] = field(default_factory=dict)
    unchecked: int = 0
    """The place of the first block that has not been looked at."""
    ids: set[str] = field(default_factory=set)
    cut: Verdict | None = None
    is_an_account: bool = False

    @property
    def calls(self) -> dict[Block, Call]:
        return {block: call for block in self.reply.of_kind("arguments") if (call := self.reply.call_in(block))}


def forms_of(ask: Ask, request: Request, held: Attempt[Raw]) -> list[Request]:
    """The client's request as a rung changes it. A second form is for a server that cannot take the first."""
    if ask.is_aside:
        forms = [request.aside(ask.note or "")]
    elif ask.forbids_calls:
        forms = _for_an_account(request, ask.note or "")
    else:
        if ask.held:
            words = dict(zip(held.checked, (each.result for each in ask.held), strict=True))
            results = [(call, words.get(block, HELD_WITH_ANOTHER)) for block, call in held.calls.items()]
            request = request.with_results(held.reply.as_history(), results)
        if ask.note:
            request = request.with_note(ask.note)
        forms = [request.without(ask.withheld) if ask.withheld else request]
    return [form.with_model(ask.model) for form in forms] if ask.model else forms


def note_for(move: Ask | End) -> str:
    return (isinstance(move, Ask) and move.note) or _ONE_WORD


def to_end(request: Request, move: Ask | End) -> Request:
    """What to send for a request that finds its turn stopped, and that only the provider can answer."""
    return (_for_an_account(request, note_for(move)) if isinstance(move, Ask) else request.without_tools(_ONE_WORD))[0]


def _for_an_account(request: Request, note: str) -> list[Request]:
    if outputs := request.output_tools:
        return [request.with_note(note + _IN_FORM).without(set(request.tools).difference(outputs))]
    return request.without_tools(note + _IN_FORM * request.wants_json)
