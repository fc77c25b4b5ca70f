"""What a loop in text repeats, so that a report can show it once. The guard itself only knows that something does."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Final, NamedTuple

from headway._core.secrets import masked
from headway._scan.display import counted

_ENDINGS: Final = (256, 32)
"""A cycle is found by where the last so many characters came before."""
_LATEST_CHARS: Final = 6000
_SENTENCE_START: Final = re.compile(r"(?:^|(?<=[.!?] )|(?<=。))(?=\S)", re.MULTILINE)
_SENTENCE: Final = re.compile(r"\S.{11,}?(?:[.!?](?!\S)|。|$)", re.MULTILINE)


class Repeat(NamedTuple):
    unit: str
    """With its secrets masked."""
    times: int
    times_let_through: int
    numbers_vary: bool = False
    """Then `#` stands for each number."""

    def how_often(self) -> str:
        return counted(self.times, "time") + ", with # for any number" * self.numbers_vary

    def visible(self) -> str:
        return self.unit if self.unit.strip() else repr(self.unit) if self.unit else "(empty)"


def in_response(text: str, cut: int) -> Repeat:
    """The cycle or the sentence that makes up the most of what came before the cut."""
    whole, before = masked(text), masked(text[:cut])
    exact = _largest(whole, before)
    counting = _largest(*(re.sub(r"\d+", "#", each) for each in (whole, before)))
    return counting._replace(numbers_vary=True) if _extent(counting) > 2 * _extent(exact) else exact


def in_replies(replies: list[str], stopped: int) -> Repeat:
    """The reply that came most often. `stopped` is the index of the one that ends the turn."""
    unit = Counter(replies).most_common(1)[0][0]
    return Repeat(masked(unit), replies.count(unit), replies[: stopped + 1].count(unit))


def _largest(whole: str, before: str) -> Repeat:
    units = dict.fromkeys([*_cycles(before), *_SENTENCE.findall(before[-_LATEST_CHARS:]), before[-_ENDINGS[0] :]])
    return max((Repeat(unit, whole.count(unit), before.count(unit)) for unit in units), key=_extent)


def _extent(repeat: Repeat) -> int:
    return (repeat.times_let_through - 1) * len(repeat.unit)


def _cycles(text: str) -> Iterator[str]:
    for size in _ENDINGS:
        if (start := text.rfind(text[-size:], 0, -1)) >= 0:
            period = len(text) - size - start
            while start and text[start - 1] == text[start - 1 + period]:
                start -= 1
            sentence = _SENTENCE_START.search(text, start, min(start + period, len(text) - period))
            start = sentence.start() if sentence else start
            yield text[start : start + period]
