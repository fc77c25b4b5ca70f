"""Noise or advance? Follows the outcomes of one repeated call, looking for new words and one-way figures."""

import re
from typing import Final, NamedTuple

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest

from headway._core.traits import ENVELOPE

_VOCABULARY_BITS: Final = 8192
_PLAINLY_NEW_WORDS: Final = 10
_MOST_FIGURES: Final = 24
_SURE_RUN: Final = 6  # Random numbers go one way six times running once in 2,520.
_NO_LABELS: Final = ENVELOPE - {b"count", b"completed"} | {b"ref", b"index"}
_WORD = rb"(?<![a-z0-9])[a-z]{2,}+|[\xc2-\xf4][\x80-\xbf]++"
_FIGURE = (
    rb"(?=[-a-z_\d\x80-\xff])(?<![a-z_\x80-\xff])"
    rb"(?:([a-z_\x80-\xff]{2,}+|[a-z](?=\"? ?[:=]))[^\w\n]{0,5}?|(?<![\w.]))"
    rb"(-?\d[\d,]{0,15}+(?:\.\d{1,9}+)?)(?=(%| ?[a-z\x80-\xff]{2,20}|/)?)"
)


class Figure(Struct, array_like=True, gc=False):
    value: float
    run: int = 0
    """Moves in a row in one direction; negative going down."""
    turned: bool = False


class Movement(NamedTuple):
    """How an outcome stands to the earlier ones."""

    new_words: int
    words: int
    figure_creeps: bool
    """A figure moved that has so far gone one way only."""
    figure_advances: bool


class Trend(Struct, array_like=True, gc=False):
    samples: int = 0
    wording: int = 0
    vocabulary: bytes = b""
    """A Bloom filter of the words seen so far."""
    figures: dict[int, Figure] = field(default_factory=dict)
    """By the digest of their labels, the most recently seen last."""

    def take(self, quiet: bytes, *, bare_figures: bool) -> Movement:
        self.samples += 1
        new_words, all_words = self._learn_words(quiet)
        if self.samples > 1 and new_words > _PLAINLY_NEW_WORDS:
            return Movement(new_words, all_words, False, False)
        creeps, sure = self._learn_figures(quiet, bare_figures)
        return Movement(new_words, all_words, creeps, sure or _is_table_of_numbers(quiet))

    def _learn_words(self, quiet: bytes) -> tuple[int, int]:
        distinct = set(re.findall(_WORD, b" ".join(set(quiet.split()))))
        bits = {xxh3_64_intdigest(word) % _VOCABULARY_BITS for word in distinct}
        bitmap = bytearray(_VOCABULARY_BITS // 8)
        for bit in bits:
            bitmap[bit >> 3] |= 1 << (bit & 7)
        words, wording = int.from_bytes(bitmap, "little"), xxh3_64_intdigest(bitmap)
        if wording == self.wording:
            return 0, len(bits)
        self.wording = wording
        known = int.from_bytes(self.vocabulary, "little")
        merged = known | words
        if merged.bit_count() > _VOCABULARY_BITS // 2:  # A full filter would take every word for known.
            merged = 0
        self.vocabulary = merged.to_bytes(_VOCABULARY_BITS // 8, "little")
        return (words & ~known).bit_count(), len(bits)

    def _learn_figures(self, quiet: bytes, bare_figures: bool) -> tuple[bool, bool]:
        found: dict[bytes, bytes] = {}
        for before, number, after in re.findall(_FIGURE, _lines_with_digits(quiet)):
            labels = [label for label in (before, after.strip()) if label and label not in _NO_LABELS]
            if labels or (bare_figures and before not in (b"code", b"exit_code", b"returncode")):
                found[b" ".join(labels)] = number  # In a log, the last one is the latest.
        named = list(found.items())
        if len(named) > _MOST_FIGURES:
            named = named[: _MOST_FIGURES // 2] + named[-_MOST_FIGURES // 2 :]
        creeps = sure = False
        for label, number in named:
            key, value = xxh3_64_intdigest(label) >> 32, float(number.replace(b",", b""))
            figure = self.figures[key] = self.figures.pop(key, Figure(value))
            if value != figure.value:
                way = 1 if value > figure.value else -1
                if figure.run * way < 0:
                    figure.run, figure.turned = 0, True
                figure.value, figure.run = value, figure.run + way
                creeps = creeps or not figure.turned
                sure = sure or abs(figure.run) >= _SURE_RUN
        for key in list(self.figures)[: -2 * _MOST_FIGURES]:
            del self.figures[key]
        return creeps, sure


def _lines_with_digits(text: bytes) -> bytes:
    return b"\n".join(filter(re.compile(rb"\d").search, text.split(b"\n")))


def _is_table_of_numbers(quiet: bytes) -> bool:
    """Pages of data bring no new words, and their figures go every way."""
    digits = len(quiet) - len(quiet.translate(None, b"0123456789"))
    return digits >= 60 and digits * 3 > len(quiet)
