"""Follow the answers of one repeated call, and say whether each shows an advance.

News is a state not seen before: a new line, a line that changed, a line that went. Where only figures differ, it is a
figure that keeps going one way.
"""

import re
from collections import Counter
from typing import Final, NamedTuple, TypeVar
from zlib import crc32

from msgspec import Struct, field

from headway._core import lexicon
from headway._core.answer import AnswerReader, digest_of_lines

_Item = TypeVar("_Item")
_STATES_KEPT: Final = 40
_FIGURES_KEPT: Final = 48
_SURE_RUN: Final = 6  # Random numbers go one way six times running once in 2,520.
_LARGEST_CLOCK_READING: Final = 60
_OTHER_PICTURE: Final = 0.1  # A change in size of this share is more than a cursor or a clock can make.
_FILTER_BITS: Final = 8192
_SCREEN_LINES: Final = 8
_PAGE_LINES: Final = 4
_MOST_LINES: Final = 400
_DIGITS: Final = b"0123456789"


class Figure(Struct, omit_defaults=True, gc=False):
    value: float
    run: int = 0
    """Moves in a row in one direction. Negative going down."""
    turned: bool = False


class Advance(NamedTuple):
    new_state: bool
    """Its text or its picture has not been seen before."""
    slight: bool
    """It is a long text, of which four lines in five are known."""
    figure: bool
    """A figure in it keeps going one way."""
    labelled_figure: bool
    """So does one that has a word beside it."""
    rotates: bool
    """Only one line changed, and that line has gone back to an earlier text before."""


class Trend(Struct, omit_defaults=True, gc=False):
    states: list[int] = field(default_factory=list)
    figures: dict[int, Figure] = field(default_factory=dict)
    """By a digest of their line and their place in it."""
    picture_size: int = 0
    lines: bytes = b""
    """A Bloom filter of the lines seen."""
    line_count: int = 0
    last_lines: list[int] = field(default_factory=list)
    """Digests of the last answer's lines, if it is a click's."""
    pages: list[int] = field(default_factory=list)
    """Digests of a click's latest answers."""
    rotating: int | None = None
    """The line that is known to rotate, while the others stay."""

    def take(self, answer: AnswerReader, *, moved: bool, measures: bool, points: bool) -> Advance | None:
        """None for the first answer. If the call `measures` something, even a small bare number is no clock."""
        is_first = not self.states
        new, slight = self._take_state(answer.without_doubts if moved else answer.wording, with_figures=moved)
        size_before, self.picture_size = self.picture_size, answer.picture_size
        new_picture = abs(answer.picture_size - size_before) > 256 + size_before * _OTHER_PICTURE
        rotates = points and self._take_lines(answer.wording)
        labels = self._take_figures(answer.wording, bare=measures)
        return None if is_first else Advance(new or new_picture, slight, bool(labels), any(labels), rotates)

    def _take_lines(self, text: bytes) -> bool:
        """Whether they differ from the last in the rotating line alone."""
        last, lines = self.last_lines, [crc32(line) & 0xFFFF for line in text.split(b"\n")]
        self.last_lines = lines if _PAGE_LINES <= len(lines) <= _MOST_LINES else []
        changed = [at for at, line in enumerate(last) if lines[at] != line] if len(lines) == len(last) else None
        came_round, self.pages = crc32(text) in self.pages, [*self.pages, crc32(text)][-_STATES_KEPT:]
        if changed != [] and changed != [self.rotating]:
            self.rotating = changed[0] if changed and len(changed) == 1 and came_round else None
        return changed == [self.rotating]

    def _take_state(self, text: bytes, *, with_figures: bool) -> tuple[bool, bool]:
        if not (with_figures or _is_table_of_numbers(text)):
            text = re.sub(rb"([^\w\n])\1++", rb"\1", lexicon.FIGURE.regex.sub(b"0", text).translate(None, _DIGITS))
        state = digest_of_lines(text) >> 32
        seen = state in self.states
        self.states = [*(other for other in self.states if other != state), state][-_STATES_KEPT:]
        lines = text.split(b"\n")
        bits = {crc32(line) % _FILTER_BITS for line in lines}
        known, mine = int.from_bytes(self.lines), sum(1 << bit for bit in bits)
        full = known.bit_count() > _FILTER_BITS // 8  # A full filter would take every line for known.
        self.lines = (mine if full else mine | known).to_bytes(_FILTER_BITS // 8)
        new_lines, shrank, self.line_count = (mine & ~known).bit_count(), len(lines) < self.line_count, len(lines)
        if len(bits) < _SCREEN_LINES:
            return not seen, False
        # On a long screen, known lines that only scroll by or pile up are no new state.
        return not seen and (new_lines > 0 or shrank), 5 * new_lines < len(bits)

    def _take_figures(self, text: bytes, *, bare: bool) -> list[bool]:
        """For each figure that advances, whether it is labelled."""
        advancing, figures = [], {}
        for place, value, labelled in _figures_in(text):
            figure = figures[place] = self.figures.get(place) or Figure(value)
            move, figure.value = value - figure.value, value
            if not move:
                continue
            if figure.run * move < 0:
                figure.run, figure.turned = 0, True
            figure.run += 1 if move > 0 else -1
            may_be_clock = not (labelled or bare or value > _LARGEST_CLOCK_READING or move < 0)
            if not may_be_clock and (not figure.turned or abs(figure.run) >= _SURE_RUN):
                advancing.append(labelled)
        others = [pair for pair in self.figures.items() if pair[0] not in figures]
        self.figures = dict([*others, *figures.items()][-_FIGURES_KEPT:])
        return advancing


def _figures_in(text: bytes) -> list[tuple[int, float, bool]]:
    """Each one's place, its value, and whether a word labels it."""
    found, counted = [], Counter[int]()
    for line in _ends([line for line in text.split(b"\n") if line.translate(None, _DIGITS) != line]):
        words = re.findall(rb"[a-z_\x80-\xff]++", line)
        row = crc32(b" ".join(words))
        for figure in _ends(lexicon.FIGURE.regex.findall(line)):
            counted[row] += 1  # Rows that are alike are told apart by their order.
            found.append((row + counted[row], float(figure.replace(b",", b"")), not lexicon.ENVELOPE.issuperset(words)))
    return _ends(found)


def _ends(items: list[_Item]) -> list[_Item]:
    return items if len(items) <= _FIGURES_KEPT else items[: _FIGURES_KEPT // 2] + items[-_FIGURES_KEPT // 2 :]


def _is_table_of_numbers(text: bytes) -> bool:
    """Pages of data bring no new words, and their figures go every way."""
    digits = len(text) - len(text.translate(None, _DIGITS))
    return digits >= 60 and digits * 3 > len(text)
