"""What differed between the arguments or the results of two calls, in bounded time and space."""

import re
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Final

from msgspec import DecodeError, Raw, Struct, json

from headway._scan.display import one_line

_MOST_LINES: Final = 5
_LINE_CHARS: Final = 240
_LEAD_CHARS: Final = 60
_LINE_BREAK = re.compile(r"\r?\n")
_JSON_ESCAPE = re.compile(r"\\.")
_WORD = re.compile(r"\w+|\W+")

Pieces = list[str]
"""A line, as unchanged and changed text in turn. Empty for no line."""


class Difference(Struct):
    lines: list[tuple[Pieces, Pieces]]
    """Before and after. Empty if only the order or the number of lines differs."""
    more: int
    """How many further lines differ."""


def difference(before: str, after: str) -> Difference:
    old, new = dict.fromkeys(_lines(before)), dict.fromkeys(_lines(after))
    pairs = list(zip_longest((line for line in old if line not in new), (line for line in new if line not in old)))
    return Difference([_compared(*pair) for pair in pairs[:_MOST_LINES]], max(0, len(pairs) - _MOST_LINES))


def _lines(text: str) -> list[str]:
    """In JSON, `\\n` ends a line too. Anywhere else it may be part of a path."""
    if "\\n" in text and _is_json(text):
        text = _JSON_ESCAPE.sub(lambda escape: "\n" if escape[0] == "\\n" else escape[0], text)
    return _LINE_BREAK.split(text)


def _is_json(text: str) -> bool:
    try:
        json.decode(text, type=Raw)
    except (DecodeError, UnicodeError, RecursionError):
        return False
    return True


def _compared(old: str | None, new: str | None) -> tuple[Pieces, Pieces]:
    if old is None or new is None:
        whole = ["", one_line(old or new or "", _LINE_CHARS)]
        return ([], whole) if old is None else (whole, [])
    shared = next((index for index, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    start = shared - _LEAD_CHARS if max(len(old), len(new)) > _LINE_CHARS else 0
    if start > 0:
        old, new = "..." + old[start:], "..." + new[start:]
    old_words, new_words = (_WORD.findall(one_line(line, _LINE_CHARS)) for line in (old, new))
    same = SequenceMatcher(None, old_words, new_words).get_matching_blocks()
    return (
        _pieces(old_words, [(match.a, match.size) for match in same]),
        _pieces(new_words, [(match.b, match.size) for match in same]),
    )


def _pieces(words: list[str], unchanged: list[tuple[int, int]]) -> Pieces:
    pieces, done = [""], 0
    for start, size in unchanged:
        if start > done:
            pieces += ["".join(words[done:start]), ""]
        done = start + size
        pieces[-1] += "".join(words[start:done])
    return pieces
