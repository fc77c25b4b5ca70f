"""What the model is shown in place of the client's own history: advice, and refusals.

An edit must be made alike in every later request, or the provider's cache of the prompt is lost. So advice is stored.
A refused call is sent to the client under a name that it has no tool for, and carries its own refusal. Neither makes a
history invalid when it is lost or left as it is.
"""

from collections import Counter
from typing import Final

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from headway._core.canonical import text_bytes
from headway._wire.fields import Row, decoded, text_of
from headway._wire.history import Result, Step
from headway._wire.reply import Block
from headway._wire.request import Call, Request, naming_in

REFUSED: Final = "headway_refused"
_MOST_EDITS: Final = 500


class Notes(Struct, omit_defaults=True):
    """What is stored for a conversation, beside the guard's own state."""

    version: int
    advice: dict[str, str] = {}
    """By `place_of`. Notes from the first release have the result's id, its count and its digest instead."""
    refusals: dict[str, str] = {}
    """By call id, for clients whose history does not keep the renamed call."""
    conversation: str | None = None
    """Leads from a response back to the guard's state, where the client names no conversation."""
    owed: list[Row] = []
    """Results for the calls of a stored response that the client was not given. The provider will want them."""
    had_a_message: bool = False
    """Whether a request has ended with a user message after these results."""

    def trim(self) -> None:
        for edits in (self.advice, self.refusals):
            for key in list(edits)[:-_MOST_EDITS]:
                del edits[key]


def plain_id(id: str) -> str:
    """For comparing. Some clients, OpenClaw among them, send a call's id back without its punctuation."""
    return id.replace("_", "").replace("-", "")


def place_of(steps: list[Step], at: int, nth: int) -> str:
    """A result is known by all that led to it. Advice that was true there is true of any history that has it."""
    return f"{steps[at].digest}.{at}.{nth}"


def rename(block: Block, call: Call, refusal: str) -> None:
    block.renamed = REFUSED, {"reason": refusal, "call": plain_id(call.id), "was": call.naming}


def refusal_in(call: Call) -> tuple[str, Row] | None:
    """A renamed call's refusal and its own fields. A model that copies such a call cannot know the id to put in it."""
    carried = decoded(call.args) if call.tool == REFUSED else None
    if isinstance(carried, dict) and carried.get("call") == plain_id(call.id) and isinstance(carried.get("was"), dict):
        return text_of(carried.get("reason")), naming_in(carried["was"])
    return None


def apply(notes: Notes, steps: list[Step], request: Request) -> bool:
    """Edit the request that the steps point into, and say whether it changed."""
    if not (notes.advice or notes.refusals or REFUSED in [call.tool for step in steps for call in step.calls]):
        return False
    edited = False
    advised_ids = {place.rsplit(" ", 2)[0] for place in notes.advice}
    seen: Counter[str] = Counter()
    for at, step in enumerate(steps):
        for nth, result in enumerate(step.results):
            advice = notes.advice.get(place_of(steps, at, nth))
            if result.id in advised_ids:
                seen[result.id] += 1
                advice = notes.advice.get(f"{result.id} {seen[result.id]} {xxh3_64_hexdigest(text_bytes(result.text))}")
            if refusal := _restore(notes, step, result):
                request.replace_result(result.source, refusal)
            edited |= bool(refusal or (advice and request.advise(result.source, advice)))
    return edited


def _restore(notes: Notes, step: Step, result: Result) -> str | None:
    """Give a renamed call its own name back. Ids are reused, so the id alone does not show that this is one."""
    call = None if result.call is None else step.calls[result.call]
    if call and (carried := refusal_in(call)):
        call.source.update(carried[1])
        return carried[0]
    refusal = notes.refusals.get(plain_id(result.id)) if notes.refusals else None
    return refusal if refusal and (call is None or REFUSED in text_of(call.args)) else None
