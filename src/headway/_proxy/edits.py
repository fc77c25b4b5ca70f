"""What the model is shown in place of the client's own history: advice, and refusals.

An edit must be made alike in every later request, or the provider's cache of the prompt is lost. So advice is stored.
A refused call is sent to the client under a name that it has no tool for, and carries its own refusal. Neither makes a
history invalid when it is lost or left as it is.
"""

from collections import Counter
from typing import Final

from msgspec import Struct, json
from xxhash import xxh3_64_hexdigest

from headway._core.canonical import text_bytes
from headway._wire.fields import decoded, text_of
from headway._wire.reply import Block
from headway._wire.request import NAMING, Call, Result, Step, plain_id

REFUSED: Final = "headway_refused"
_MOST_EDITS: Final = 500


class Notes(Struct, omit_defaults=True):
    """What is stored for a conversation, beside the guard's own state."""

    version: int
    advice: dict[str, str] = {}
    """By `_place`."""
    refusals: dict[str, str] = {}
    """By call id, for clients whose history does not keep the renamed call."""
    conversation: str | None = None
    """Where a request names only the response before it, this leads back to the guard's state."""

    def trim(self) -> None:
        for edits in (self.advice, self.refusals):
            for key in list(edits)[:-_MOST_EDITS]:
                del edits[key]


def rename(block: Block, call: Call, refusal: str) -> None:
    assert call.named is not None
    was = {key: call.named.pop(key) for key in NAMING if key in call.named}
    call.named["name"] = REFUSED
    block.replace_unsent(json.encode({"reason": refusal, "call": plain_id(call.id), "was": was}).decode())


def note_advice(notes: Notes, steps: list[Step], result: Result, advice: str) -> None:
    same_id = (each for step in steps for each in step.results if each.id == result.id)
    notes.advice[_place(result, next(n for n, each in enumerate(same_id, 1) if each is result))] = advice


def refusal_in(call: Call) -> tuple[str, dict[str, object]] | None:
    """A renamed call's refusal and its own fields. A model that copies such a call cannot know the id to put in it."""
    carried = decoded(call.args) if call.tool == REFUSED else None
    if isinstance(carried, dict) and carried.get("call") == plain_id(call.id) and isinstance(carried.get("was"), dict):
        return text_of(carried.get("reason")), {key: carried["was"][key] for key in NAMING if key in carried["was"]}
    return None


def apply(notes: Notes, steps: list[Step], block_type: str) -> bool:
    """Edit the request that the steps point into, and say whether it changed."""
    if not (notes.advice or notes.refusals or any(call.tool == REFUSED for step in steps for call in step.calls)):
        return False
    edited = False
    advised = {place.rsplit(" ", 2)[0] for place in notes.advice}
    seen: Counter[str] = Counter()
    for step in steps:
        carried = {}
        for call in step.calls:
            if call.tool == REFUSED and call.named is not None and (found := refusal_in(call)):
                carried[call.id] = found[0]
                call.named.update(found[1])
        for result in step.results:
            advice = None
            if result.id in advised:
                seen[result.id] += 1
                advice = notes.advice.get(_place(result, seen[result.id]))
            if refusal := carried.get(result.id) or (_stored_refusal(notes, step, result) if notes.refusals else None):
                result.holder[result.key], edited = refusal, True
            elif advice:
                result.add(advice, block_type)
                edited = True
    return edited


def _stored_refusal(notes: Notes, step: Step, result: Result) -> str | None:
    """Some servers reuse ids, so the id alone does not show that this is the call that was renamed."""
    refusal = notes.refusals.get(plain_id(result.id))
    if refusal is None:
        return None
    call = next((call for call in step.calls if call.id == result.id), None)
    return refusal if call is None or REFUSED in text_of(call.args) else None


def _place(result: Result, nth: int) -> str:
    """The nth result with its id, and its text, for the same reason."""
    return f"{result.id} {nth} {xxh3_64_hexdigest(text_bytes(text_of(result.content)))}"
