"""Read an act: a call that sends, pays, books or creates something in the outside world, and gets a receipt.

What the user declared wins, then the tool's hints, then the arguments, and last the name. A wrong guess would refuse
everyday work, so the less sure the reading of a call is, the more its answer must show, and the sooner the act lapses.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Final

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from headway._core import act_words as known
from headway._core import lexicon, receipts
from headway._core.act_commands import read_command, read_post
from headway._core.act_names import Name, Proof, Reading, is_ruled_out, lapses, name_of, pays, proof_for
from headway._core.call import CallReader, command_in, own_name, parsed, role_of
from headway._core.canonical import canonical
from headway._core.command import Effect, without_remarks

DUPLICATE_ACT: Final = "duplicate_act"

_READ_BYTES: Final = 4000
_LONGEST_ACTION: Final = 80
_MOST_VALUES: Final = 48
_ACTION_KEYS: Final = frozenset(lexicon.ACTION_KEYS)
_PLACE_KEYS: Final = ("url", "endpoint", "path")
_MAKING: Final = known.CREATES | known.MAKES | known.THINGS
_STAKE_KEYS: Final = known.AMOUNT_KEYS | known.PAID_FOR_KEYS
_BESIDE_A_COMMAND: Final = lexicon.REMARK_KEYS.union(
    lexicon.COMMAND_REMARK_KEYS, lexicon.DURATION_KEYS, lexicon.COMMAND_KEYS
)


class Act(Struct, frozen=True, omit_defaults=True, gc=False):
    """The facts of an act, as they are stored."""

    key: int
    """A digest of what is done, without the reasons given for it."""
    proof: Proof
    """NOTHING if the user has said that every call is an act."""
    lapses: bool = False
    """It may send or test the agent's own work, or depend on it. So after a change it is another act."""
    pays: bool = False
    is_command: bool = False
    talks: bool = False
    """It sends a message, so its answer may be a reply that tells of other things done."""
    values: frozenset[int] = frozenset()
    """Digests of its arguments, by which a later call may refer to it."""
    topics: frozenset[int] = frozenset()
    """Digests of the words of its name."""
    alarms: frozenset[int] = frozenset()

    @property
    def once(self) -> bool:
        return self.proof is Proof.NOTHING


def read(call: CallReader, args: object, hints: Mapping[str, object] | None, *, once: bool) -> Act | None:
    """The act that this call is, if its answer turns out to be a receipt."""
    tool = call.tool
    name, given, command = unwrapped(call, args)
    if once or tool.declared:
        is_act = once or tool.role.effect is Effect.SEND
        reading = Reading(Proof.NOTHING if once else Proof.ASSENT, name_of(name)) if is_act else None
    elif hints and (hints.get("readOnlyHint") or hints.get("idempotentHint")):
        return None
    elif command:
        reading = read_command(command)
        reading = None if reading and call.moves_on else reading
    else:
        reading = _read_call(name, given, hints)
    if reading is None or call.opaque:
        return None
    if not once and known.REHEARSAL.regex.search(call.text, 0, _READ_BYTES):
        return None
    given, is_payment = {key: given[key] for key in given if key not in tool.ignored_args}, pays(reading.name)
    if command:
        identity: object = [without_remarks(command), {key: given[key] for key in given.keys() - _BESIDE_A_COMMAND}]
    else:
        identity = _without_reasons(given, is_payment=is_payment, once=once) or call.key
    sends = not known.SENDS.isdisjoint(reading.name) or _MAKING.isdisjoint(reading.name)
    return Act(
        key=xxh3_64_intdigest(canonical([name, identity]), tool.seed),
        proof=reading.proof,
        lapses=reading.lapses,
        pays=is_payment,
        is_command=bool(command),
        talks=sends and not known.TEXT_KEYS.isdisjoint(given),
        values=receipts.digests(values_in(command.split() if command else given)),
        topics=receipts.digests(word.removesuffix("s") for word in reading.name),
        alarms=receipts.alarms_in(call.text),
    )


def receipt_ids(act: Act, text: bytes, error: bool) -> frozenset[int] | None:
    """Digests of the new ids in this answer if it is a receipt, and else None."""
    if receipts.has_failed(text, error, act.alarms):
        return None
    shown, ids = receipts.shown_by(text, act.values, talks=act.talks)
    return ids if shown >= act.proof else None


def unwrapped(call: CallReader, args: object) -> tuple[str, dict[str, Any], str | None]:
    """The tool, its arguments and its command. For a tool that calls other tools, those of the one that it calls."""
    given = args if type(args) is dict else {}
    if not known.TOOL_KEYS.isdisjoint(given):
        inner = parsed(next((given[key] for key in ("arguments", "args", "params", "input") if key in given), ()))
        if type(inner) is dict:
            return _said(given, known.TOOL_KEYS), inner, command_in(inner)
    return call.tool.name, given, call.command


def values_in(value: object, depth: int = 3) -> list[str]:
    """As an answer would spell them."""
    if depth and isinstance(value, dict | list):
        items = list(value.values() if isinstance(value, dict) else value)[:_MOST_VALUES]
        return [each for item in items for each in values_in(item, depth - 1)]
    value = _normal(value)
    return [value.lower().lstrip("#")] if type(value) is str else []


def key_words(args: dict[str, Any]) -> set[str]:
    return {word for key in args if _is_given(args[key]) for word in name_of(str(key))}


def _read_call(tool: str, args: dict[str, Any], hints: Mapping[str, object] | None) -> Reading | None:
    action = ""
    if not _ACTION_KEYS.isdisjoint(args):
        action = _said(args, _ACTION_KEYS)[:_LONGEST_ACTION]
        if action.upper() in known.METHODS:
            body = canonical(args)[:_READ_BYTES].decode("latin-1")
            return read_post(_said(args, _PLACE_KEYS), body) if action.upper() == "POST" else None
    is_hinted = bool(hints and hints.get("idempotentHint") is False and hints.get("openWorldHint") is not False)
    if (reading := _read_names(tool, action, tuple(args), is_hinted)) is None:
        return None
    proof, name, keys, text = reading.proof, reading.name, key_words(args), _said(args, known.TEXT_KEYS)
    if _talks_to_its_own_side(name, keys, text):
        return None
    has_file = not known.FILE_KEYS.isdisjoint(keys)
    if proof is Proof.ID and (has_file or "prompt" in keys):  # It makes a file, or asks a model.
        return None
    # What it does then depends on more than its arguments: on a file, a bot's state, or what is in a cart.
    depends = has_file or text.startswith(("/", "@")) or keys - {"id"} == {"payment", "method"}
    has_subject = not _STAKE_KEYS.isdisjoint(keys) or (proof < Proof.ID and not known.SUBJECT_KEYS.isdisjoint(keys))
    return Reading(proof, name, depends or lapses(name, has_subject=has_subject))


@lru_cache(maxsize=1024)
def _read_names(tool: str, action: str, given: tuple[object, ...], is_hinted: bool) -> Reading | None:
    """What the names of the tool, the action and the arguments say. Most calls are read no further."""
    name = name_of(f"{action} {own_name(tool)}")
    keys = {word for key in given for word in name_of(str(key))}
    if not given or role_of(tool).effect <= Effect.NOTE or is_ruled_out(name):
        return None
    if proof := proof_for(name, details=0 if len(given) == 1 and "id" in keys else len(given)):
        opens_to_read = "open" in name and keys.isdisjoint(known.SUBJECT_KEYS)
        return None if opens_to_read else Reading(proof, name)
    if not (known.ASKING.isdisjoint(name) and lexicon.ACTING.isdisjoint(name)):
        return None
    if not (known.ADDRESS_KEYS.isdisjoint(keys) or keys.isdisjoint(known.TEXT_KEYS | known.AMOUNT_KEYS)):
        return Reading(Proof.WORD, name)
    is_act = not known.AMOUNT_KEYS.isdisjoint(keys) or (is_hinted and keys.isdisjoint(lexicon.CODE_KEYS))
    return Reading(Proof.ID, name) if is_act else None


def _talks_to_its_own_side(name: Name, keys: set[str], text: str) -> bool:
    """To another agent, or to the agent's own user or terminal, which need no address."""
    if not text:
        return False
    if not known.AGENT_KEYS.isdisjoint(keys) or known.NUDGE.regex.match(text):
        return True
    return known.TELLING.issuperset((*name, *keys)) or ("user" in name and keys.isdisjoint(known.PERSON_KEYS))


def _without_reasons(args: dict[str, Any], *, is_payment: bool, once: bool) -> dict[str, object]:
    keys = key_words(args)
    remarks = set(known.RETRY_KEYS)
    if is_payment or once or not known.SUBJECT_KEYS.isdisjoint(keys):
        remarks |= known.REASON_KEYS
    if is_payment and not known.PAID_FOR_KEYS.isdisjoint(keys - {"payment"} if "method" in keys else keys):
        remarks |= known.NOTE_KEYS
    return {
        key: _normal(value)
        for key, value in args.items()
        if _is_given(value) and (remarks.isdisjoint(name_of(str(key))) or "id" in name_of(str(key)))
    }


def _said(args: dict[str, Any], keys: Iterable[str]) -> str:
    return " ".join(args[key] for key in sorted(keys) if type(args.get(key)) is str)


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, str | list | dict) and not value)


def _normal(value: object) -> object:
    """40, 40.0 and "40.00" are one amount."""
    if type(value) in (int, float):
        value = canonical(value).decode()
    return re.sub(r"^(\d++)\.0*+$", r"\1", value.strip()) if type(value) is str else value
