"""Find the frame that a host puts around its answers: a prompt number, a stamp, a usage footer.

No list knows the next host's frame, so it is learnt. What opens or closes the answers of unrelated calls alike is the
frame, and a token in it that is different every time is noise. Until there are unrelated calls to learn from, an
opening or closing line that is set apart, as by brackets, is supposed to be one. That is only ever a guess.
"""

import re
from collections.abc import Sequence
from typing import Final, NamedTuple
from zlib import crc32

from msgspec import Struct

from headway._core import lexicon
from headway._core.lazy import lazy

FAMILIES_KEPT: Final = 4
_EDGE_BYTES: Final = 140
_STAMP_BYTES: Final = 100
_BLOCK_BYTES: Final = 2000
_EDGE_TOKENS: Final = 28
_TOKEN: Final = re.compile(rb"[\w\x80-\xff]++(?:[.,:/-]\w*+(?<=\d))*+|\\n|[^ \t\r\"]")
_LINE_ENDS: Final = (b"\n", b"\\n")
_Tokens = list[re.Match[bytes]]


class Edges(Struct, frozen=True, gc=False):
    """Digests of an answer's first tokens and of its last, each from the outside in."""

    opening: list[int]
    closing: list[int]


class EdgesReader:
    """Has the fields of `Edges`, worked out when first asked for."""

    def __init__(self, text: bytes) -> None:
        self._text = text

    @lazy
    def opening(self) -> list[int]:
        return _digests(_TOKEN.findall(self._text, 0, _EDGE_BYTES))

    @lazy
    def closing(self) -> list[int]:
        return _digests(_TOKEN.findall(self._text, max(0, len(self._text) - _EDGE_BYTES))[::-1])


def _digests(tokens: list[bytes]) -> list[int]:
    return [crc32(token) & 0xFFFF for token in tokens[:_EDGE_TOKENS]]


class Framed(NamedTuple):
    steady: bytes
    """The answer without the tokens of the frame that change every time."""
    inside: bytes
    """The answer without any of the frame."""


def unframed(text: bytes, others: Sequence[Edges], own: Edges) -> Framed:
    """`others` are the latest answers of other tools or programs, and `own` the latest of this one."""
    if not others:
        return Framed(text, text)
    mine, latest = EdgesReader(text), others[-1]
    ends = [end for end in Edges.__struct_fields__ if len({*getattr(mine, end)[:4]} & {*getattr(latest, end)[:4]}) > 1]
    if not ends:  # Most hosts have no frame.
        return Framed(text, text)
    (opening, opening_slots), (closing, closing_slots) = (
        _frame(text, end, *(getattr(each, end) for each in (mine, own, *others))) if end in ends else ([], [])
        for end in Edges.__struct_fields__
    )
    start, end = opening[-1].end() if opening else 0, closing[-1].start() if closing else len(text)
    steady = text
    for slot in sorted({slot.span() for slot in opening_slots + closing_slots}, reverse=True):
        steady = steady[: slot[0]] + steady[slot[1] :]
    return Framed(steady, text[start:end])


def _frame(text: bytes, end: str, mine: list[int], own: list[int], *others: list[int]) -> tuple[_Tokens, _Tokens]:
    """The tokens of the frame at one end, and those of them that change every time."""
    if end == "opening":
        tokens = list(_TOKEN.finditer(text, 0, _EDGE_BYTES))
    else:
        tokens = list(_TOKEN.finditer(text, max(0, len(text) - _EDGE_BYTES)))[::-1]
    length, slots = 0, []
    for at, digests in enumerate(zip(mine, *others, strict=False)):
        kinds = len(set(digests))
        if kinds == 1:
            # One other answer may be alike by chance, so there the frame must be lines of its own.
            if len(others) > 1 or tokens[at][0] in _LINE_ENDS:
                length = at + 1
        elif at - 1 in slots or not (kinds == len(digests) or tokens[at][0][:1].isdigit()):
            break
        elif kinds == len(digests):
            slots.append(at)
    else:
        if all(len(other) == len(mine) for other in others) and (len(mine) < _EDGE_TOKENS or len(others) == 1):
            # They are alike to the end, so this is the answer. Only a line that is set apart can be a frame.
            length = len(_TOKEN.findall(set_apart(text)[0 if end == "opening" else 2]))
    moving = [at for at in slots if at < length and own[at : at + 1] != [mine[at]]]
    return tokens[:length], [tokens[at] for at in moving]


def set_apart(text: bytes) -> tuple[bytes, bytes, bytes]:
    """An opening aside, the rest, and a closing aside. A share such as "[45%]" is progress, and no aside."""
    first_end = text.find(b"\n", 0, _EDGE_BYTES)
    opening = lexicon.OPENING_ASIDE.regex.match(text)
    start = opening.end() if opening else first_end if first_end > 0 and _is_stamp(text[:first_end]) else 0
    if lexicon.SHARE_DONE.regex.search(text, 0, start):
        start = 0
    if (block := _closing_block(text, start)) is not None:
        return text[:start], text[start:block], b""
    end = text.rfind(b"\n", max(start, len(text) - _EDGE_BYTES), len(text.rstrip()))
    last = text[end:]
    bracketed = lexicon.CLOSING_ASIDE.regex.match(last) and not lexicon.SHARE_DONE.regex.search(last)
    if end < 0 or not (bracketed or _is_stamp(last)):
        end = len(text)
    return text[:start], text[start:end], text[end:]


def _closing_block(text: bytes, start: int) -> int | None:
    """Where a last tagged block begins, if it holds a meter. That is the host's, and all of it is noise."""
    tag = lexicon.CLOSING_TAG.regex.search(text, max(start, len(text) - _STAMP_BYTES))
    at = text.rfind(b"\n<%b>" % tag[1], max(start, len(text) - _BLOCK_BYTES)) if tag else -1
    if tag and tag[1] in lexicon.ENVELOPE:  # The answer itself is in there.
        return None
    return at if at > start and lexicon.METER.regex.search(text[at:].lower()) else None


def _is_stamp(line: bytes) -> bool:
    """A short line that holds a meter, a prompt or a random token."""
    if len(line) > _STAMP_BYTES:
        return False
    return bool(lexicon.METER.regex.search(line.lower()) or lexicon.RANDOM_LETTERS.regex.search(line))
