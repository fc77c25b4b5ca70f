"""Finds the point at which a streamed response has begun to repeat itself for good.

Each kind of text is read on its own, because a model may draft in its reasoning what it then writes out. It is read in
blocks of a fixed size, so the verdict does not depend on how the stream was split. Three things cut a response:

- whitespace that does not end;
- a cycle: the very same characters, over and over;
- prose that has stopped bringing new phrases, even if it takes the old ones in another order or with other numbers.

Honest code and data are full of near repeats, so only the first two apply to them, and with more patience.
"""

from __future__ import annotations

import re
from itertools import takewhile

from headway._core.replies import Replies, Reply, ReplyDigest

__all__ = ["Replies", "Reply", "TextWatch"]

_BLOCK = 128

# How many characters of repetition it takes to cut.
_BLANK_LIMIT = 1_250
_PROSE_LIMIT = 1_200
_ROWS_LIMIT = 2_000
_CODE_LIMIT = 6_000
_FILL_LIMIT = 30_000
_STALE_LIMIT = 1_500
_COUNTING_LIMIT = 5_000

_PROSE_COPIES = 3
_CODE_COPIES = 5
_LONGEST_CYCLE = 8_192
_DRAWING_WIDTH = 8
_SAMPLE = 1_000  # How much of the latest text tells what sort of text it is.
_FILL_LETTERS = 10  # `false, ` and `<td></td>` have fewer different letters than this, and a sentence has more.
_PROSE_WORDS = 30  # Moves in a game and lists of labels have fewer different words than this, and soon no new phrases.

_PHRASE_WORDS = 8
_PHRASES_KEPT = 4_096
_STALENESS = (0.0, 0.0, 0.25, 0.75, 1.0)  # By how often a phrase was seen before. A second copy is normal.
_NEWS_WORTH = 50  # One new phrase makes up for this many stale ones.

_BLANK = re.compile(r"[ntr]?(?:\s|\\+[ntr])*+\\*")  # A block may begin or end inside a JSON escape.
# The limits on length chop scripts that have no spaces into pieces about as telling as words.
_WORD = re.compile(r"\n[ \t]{0,8}(?:\d{1,4}[.)][\d.]{0,8}|\d{0,4}\Z)|\w{1,10}[^\w\s]{0,4}|[^\w\s]{1,10}")
_NUMBER = re.compile(r"\d+")
_VALUE = re.compile(r"""0x[\da-f]+|\d[fl]?|null|none|nil|nan|n/a|true|false|"[^"\s]*"|'[^'\s]*'|\\[nt]""", re.I)
_SEPARATORS = re.compile(r"[-\s.,;:|&\\()\[\]{}]")
_CELL_BORDER = re.compile(r"""[|\t│]|[,;](?=\S)|["']: |</(?:t[dhr]|div|span|li)>""")
_SENTENCE_END = re.compile(r"[.?!] \D|[。？！।]")  # noqa: RUF001


class TextWatch:
    """Watches one model response."""

    def __init__(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._fed = 0
        self._cut_at: int | None = None
        self._reply = ReplyDigest()

    def feed(self, text: str, kind: str = "text") -> int | None:
        """Take the next piece. Once the response should be cut, return where, in characters of all kinds fed."""
        if self._cut_at is not None:
            return self._cut_at
        stream = self._streams.get(kind)
        if stream is None:
            stream = self._streams[kind] = _Stream(kind)
        self._fed += len(text)
        unread = stream.unread + text
        end = 0
        while end + _BLOCK <= len(unread):
            block = unread[end : end + _BLOCK]
            end += _BLOCK
            if kind == "text":
                self._reply.add(block)
            if stream.repeats(block):
                self._cut_at = self._fed - (len(unread) - end)
                stream.unread = ""
                return self._cut_at
        stream.unread = unread[end:]
        return None

    def reply(self) -> Reply:
        """A digest of what the response has said so far. Reasoning and arguments are no part of it."""
        stream = self._streams.get("text")
        return self._reply.ending_with(stream.unread if stream else "")


class _Stream:
    """One kind of text in a response."""

    def __init__(self, kind: str) -> None:
        self.unread = ""
        self._arguments = kind == "arguments"
        self._recent = ""
        self._fenced = False
        self._backticks = ""
        self._blank = 0
        self._period = 0
        self._cycle_length = 0
        self._last_word = ""
        self._stale = _Debt()
        self._counting = _Debt()

    def repeats(self, block: str) -> bool:
        """Read the next block, and say whether to cut after it."""
        self._recent = self._recent[-_LONGEST_CYCLE:] + block
        self._blank = self._blank + _BLOCK if _BLANK.fullmatch(block) else 0
        self._follow_cycle(block)
        if self._arguments:
            return self._blank >= _BLANK_LIMIT or self._cycle_is_too_long()
        self._follow_fences(block)
        return self._blank >= _BLANK_LIMIT or self._cycle_is_too_long() or self._is_stale(block)

    def _follow_fences(self, block: str) -> None:
        text = self._backticks + block
        self._fenced ^= text.count("```") % 2 == 1
        self._backticks = "`" * ((len(text) - len(text.rstrip("`"))) % 3)

    def _follow_cycle(self, block: str) -> None:
        """Measure the stretch at the end of the text that is one unit written again and again."""
        if self._period and self._recent.endswith(block, 0, -self._period):
            self._cycle_length += _BLOCK
        elif (before := self._recent.rfind(block, 0, -1)) >= 0:
            self._period = len(self._recent) - _BLOCK - before
            earlier = zip(self._recent[-_BLOCK - 1 :: -1], self._recent[:before][::-1], strict=False)
            self._cycle_length = self._period + _BLOCK + sum(1 for _ in takewhile(lambda p: p[0] == p[1], earlier))
        else:
            self._period = self._cycle_length = 0

    def _cycle_is_too_long(self) -> bool:
        length, period = self._cycle_length, self._period
        if not period or length <= period * _PROSE_COPIES:
            return False
        sample = self._recent[-min(length, _SAMPLE) :]
        letters = sum(map(str.isalpha, set(sample)))
        code = self._arguments or (self._fenced and "\n" in sample)  # A fence may also hold prose, as one JSON string.
        rows = _is_rows(sample)
        if _is_values(sample) or ((code or rows) and letters < _FILL_LETTERS):
            return length >= _FILL_LIMIT
        if code:
            return length >= max(_CODE_LIMIT, period * _CODE_COPIES)
        if not letters and "\n" in sample and period >= _DRAWING_WIDTH:
            return length >= _CODE_LIMIT
        return length * _density(sample) >= (_ROWS_LIMIT if rows else _PROSE_LIMIT)

    def _is_stale(self, block: str) -> bool:
        text = self._last_word + block
        words = _WORD.findall(text)
        self._last_word = words.pop() if words and text.endswith(words[-1]) else ""
        words = [word for word in words if word[0] != "\n"]
        if not words:
            return False
        sample = self._recent[-_SAMPLE:]
        staleness = self._stale.read(words)
        if staleness < 0 or (staleness and not (self._fenced and "\n" in sample) and _is_prose(sample)):
            self._stale.add(staleness * _density(block))
        # Cases that are worked through get a line each. Counting that has run away stays in one paragraph.
        if "\n" in sample or "\\n\\n" in sample or not _SENTENCE_END.search(sample) or _is_rows(sample):
            self._counting.debt = 0
        else:
            self._counting.add(self._counting.read(_NUMBER.sub("0", " ".join(words)).split(" ")))
        return self._stale.debt >= _STALE_LIMIT or self._counting.debt >= _COUNTING_LIMIT


class _Debt:
    """Adds up the characters spent on phrases seen before. New phrases pay it off."""

    def __init__(self) -> None:
        self.debt = 0.0
        self._words: list[str] = []
        self._seen: dict[int, int] = {}
        self._seen_earlier: dict[int, int] = {}

    def read(self, words: list[str]) -> float:
        """Remember a block's phrases. Return 1 if all are stale, and far below 0 if many are new."""
        if len(self._seen) >= _PHRASES_KEPT:
            self._seen_earlier, self._seen = self._seen, {}
        seen, earlier = self._seen, self._seen_earlier
        run = self._words + words
        self._words = run[1 - _PHRASE_WORDS :]
        total = 0.0
        for phrase in map(hash, zip(*[run[start:] for start in range(_PHRASE_WORDS)], strict=False)):
            if times := seen.get(phrase) or earlier.get(phrase):
                seen[phrase] = min(times + 1, len(_STALENESS) - 1)
                total += _STALENESS[times]
            else:
                seen[phrase] = 1
                total -= _NEWS_WORTH
        return total / len(words)

    def add(self, staleness: float) -> None:
        self.debt = max(0.0, self.debt + staleness * _BLOCK)


def _density(text: str) -> float:
    """How much a character says, beside an ASCII one: about twice as much in Chinese or Japanese."""
    return (1 + len(text.encode("utf-8", "replace")) / len(text)) / 2


def _is_rows(sample: str) -> bool:
    """Whether this is a table, CSV, JSON or markup."""
    return len(_CELL_BORDER.findall(sample)) * 40 >= len(sample)


def _is_values(sample: str) -> bool:
    """Whether this is only numbers and other literals, as in an array filled with zeros."""
    # The sample may begin and end in the middle of a value.
    rest, values = _VALUE.subn("", sample[sample.find(", ") + 1 :])
    return values > 0 and len(_SEPARATORS.sub("", rest)) < 12


def _is_prose(sample: str) -> bool:
    return not _is_rows(sample) and len(set(_WORD.findall(_NUMBER.sub("", sample)))) >= _PROSE_WORDS
