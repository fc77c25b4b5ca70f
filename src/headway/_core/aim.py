"""Take a call's arguments apart: what it is aimed at, how much it asks for, and the words that it is put in.

Calls with one aim may be one call, varied. Whether they are is for `near.py` to say.
"""

import re
from collections.abc import Iterator
from typing import Any, Final
from zlib import crc32

from msgspec import Struct

from headway._core import lexicon
from headway._core.canonical import canonical, text_bytes

LONGEST_BYTES: Final = 1500
"""Longer arguments are a document or a program, and no query."""
_STEM_BYTES: Final = 5  # So that "booking" and "bookings" are one term.
_MOST_AMOUNTS: Final = 6


class Aim(Struct, frozen=True, omit_defaults=True, gc=False):
    target: int
    """A digest of the arguments that pick out a thing: a path, an id, a recipient, a program."""
    amounts: tuple[int, ...] = ()
    """The numbers that say how much or how far, or where a click lands."""
    terms: tuple[int, ...] = ()
    """Digests of the words of a query or a message, in order."""
    names: tuple[int, ...] = ()
    """Those of the terms that name something: they have a capital, a digit or the look of an identifier."""


def of_command(command: str, others: dict[str, Any], seed: int, *, looks: bool) -> Aim:
    """To a program that only looks, a short flag is a way of showing the same thing."""
    kept = {key: value for key, value in others.items() if key not in lexicon.DURATION_KEYS}
    return Aim(crc32(canonical([stripped(command, of_flags=looks), kept]), seed))


def stripped(command: str, *, of_flags: bool) -> str:
    """Without what only says how much to show."""
    command = lexicon.CLIPPING.cut_from(command)
    return (lexicon.SHORT_FLAGS.cut_from(command) if of_flags else command).strip()


def of_arguments(args: dict[str, Any], seed: int, *, gestures: bool) -> Aim:
    """For a click or a scroll, every number is an amount, and prose beside a number is a commentary."""
    target: list[object] = []
    amounts: list[int] = []
    prose: list[str] = []
    for key, value in leaves("", args):
        is_text = type(value) is str and key not in lexicon.EXACT_KEYS and not lexicon.FORMULA.regex.search(value)
        if is_text and (key in lexicon.QUERY_KEYS or lexicon.SENTENCE.regex.search(value)):
            prose.append(value)
        elif gestures or lexicon.AMOUNT_KEY.regex.search(key):
            amounts += map(int, re.findall(r"\d{1,9}", str(value)))
            target += [re.sub(r"[\d.-]+", "", str(value))] * gestures
        else:
            target += [key, value]
    if gestures and not amounts:
        target += prose
    said = [] if gestures else _words_in(" \n".join(prose))
    terms = tuple(term for term, _ in said)
    names = tuple(term for term, is_name in said if is_name)
    return Aim(crc32(canonical(target), seed), tuple(amounts[:_MOST_AMOUNTS]), terms, names)


def plain_values(args: dict[str, Any]) -> bytes:
    """The arguments that are one word, such as an id. But for a gesture, they are all part of the target."""
    words = [(key, value) for key, value in args.items() if type(value) is str and value.isascii() and " " not in value]
    is_amount = lexicon.AMOUNT_KEY.regex.search
    return canonical([word for key, word in words if key not in lexicon.QUERY_KEYS and not is_amount(key)])


def term_of(word: bytes) -> int:
    """For a word in lower case."""
    return crc32(word[:_STEM_BYTES].removesuffix(b"s") if word.isalpha() else word) & 0xFFFF


def _words_in(text: str) -> list[tuple[int, bool]]:
    """Each term, and whether it is a name. A capital that opens a sentence shows nothing."""
    data, found = text_bytes(text), []
    for match in lexicon.TERM.regex.finditer(data):
        word = match[0]
        if word.lower() not in lexicon.FILLERS:
            opens = match.start() < 2 or data[match.start() - 2] in b".!?:" or data[match.start() - 1] == ord("\n")
            is_plain = word.isalpha() and (word.islower() or (opens and word.istitle()))
            found.append((term_of(word.lower()), word.isascii() and not is_plain))
    return found


def leaves(key: str, value: object, depth: int = 8) -> Iterator[tuple[str, Any]]:
    """Each plain value, with the nearest key above it."""
    if depth and isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(name, item, depth - 1)
    elif depth and isinstance(value, list):
        for item in value:
            yield from leaves(key, item, depth - 1)
    else:
        yield key, value
