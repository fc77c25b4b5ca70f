"""Finds the point at which a streamed response has begun to repeat itself for good.

Each kind of text is read on its own, because a model may draft in its reasoning what it then writes out. It is read in
blocks of a fixed size, so the verdict does not depend on how the stream was split. Five things cut a response:

- whitespace that does not end;
- a cycle: the same characters over and over, leaving aside spacing and the numbers of a list;
- prose that has stopped bringing new words and phrases, in whatever order it takes the old ones;
- a few short sentences that take turns;
- one endless paragraph in which only the numbers change.

Honest code, data and quotations are full of repeats, so only the first two apply to them, and with far more patience.
"""

from __future__ import annotations

import re
from os.path import commonprefix

from headway._core import genres
from headway._core.replies import Replies, Reply, ReplyDigest

__all__ = ["SHORTEST_CUT", "Replies", "Reply", "TextWatch"]

_BLOCK = 128
SHORTEST_CUT = 8 * _BLOCK  # Most responses are shorter, and so cost next to nothing.

# How many characters of repetition it takes to cut.
_BLANK_LIMIT = 1_250
_PROSE_LIMIT = 1_000
_STALE_LIMIT = 1_200
_LINE_LIMIT = 3_000
_COUNTING_LIMIT = 3_500
_CODE_LIMIT = 6_000
_MATERIAL_LIMIT = 30_000

_PROSE_COPIES = 2.5
_DATA_COPIES = 5
_LINE_COPIES = 30  # Nothing marks some logs as logs, so any one line may be quoted this often.
_LONGEST_RECORD = 800  # Less its spacing. Code that repeats in longer blocks than this is being written out again.
_LONGEST_CYCLE = 8_192

_SAMPLE = 1_000  # How much of the latest text tells what sort of text it is.
_FILL_LETTERS = 10  # `false, ` and `<td></td>` have fewer different letters than this, and a sentence has more.
_MOST_WORDS = 48  # In a block of prose. More are digits and marks, which are slow to read and tell nothing.

_PHRASE_WORDS = 8
_MOST_KEPT = 8_192  # Words, and phrases.
_TINY_VOCABULARY = 256  # Words, and sentences.
_CHATTER_BLOCKS = 16  # With no new word. Every fourth is read for sentences.
_FEW_REMARKS = 4  # So few may be answers or directions, such as "Turn left.", and get more blocks.
_FEW_REMARKS_BLOCKS = 96
_STALE_AT = 3  # A phrase is stale from this use on. A second copy is normal.
_NEWS_WORTH = 50  # One new phrase makes up for this many stale ones.

_BLANK = re.compile(r"[ntr]?(?:\s|\\+[ntr])*+\\*")  # A block may begin or end inside a JSON escape.
_FENCE = re.compile(r"`(?<!``)``|\n~~~|<pre[ >]|</pre>")
_LONGEST_FENCE = 6
_SUBSTANCE = re.compile(r"[\w|)\]}]")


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
        unread = stream.unread = stream.unread + text
        if len(unread) < stream.wanted:
            return None
        earliest, stream.wanted = stream.wanted, _BLOCK
        end = 0
        while end + _BLOCK <= len(unread):
            block = unread[end : end + _BLOCK]
            end += _BLOCK
            if kind == "text":
                self._reply.add(block)
            if stream.repeats(block) and end >= earliest:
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
        self.wanted = SHORTEST_CUT
        self._arguments = kind == "arguments"
        self._sample = ""
        self._last_word = ""
        self._fenced = False
        self._blank = 0
        self._cycle = _Cycle()
        self._stale = _Debt()
        self._counting = _Debt()
        self._chatter = _Chatter()

    def repeats(self, block: str) -> bool:
        """Read the next block, and say whether to cut after it."""
        self._sample = self._sample[_BLOCK - _SAMPLE :] + block
        self._blank = self._blank + _BLOCK if self._says_nothing(block) else 0
        if self._blank >= _BLANK_LIMIT:
            return True
        if self._arguments:
            self._cycle.add(block)
            return self._cycle_is_too_long()
        self._follow_fences()
        if not (words := self._whole_words(block)):
            return False
        self._cycle.add("".join(words))
        return self._cycle_is_too_long() or self._phrases_repeat(words)

    def _says_nothing(self, block: str) -> bool:
        if _BLANK.fullmatch(block):
            return True
        if self._in_code() or _SUBSTANCE.search(block) or "\n" not in block:
            return False
        return not (genres.is_drawing(block) or genres.has_box(self._sample))

    def _follow_fences(self) -> None:
        """A fence may begin in the block before, so each counts in the block where it ends."""
        start = len(self._sample) - _BLOCK
        for fence in _FENCE.finditer(self._sample, max(0, start - _LONGEST_FENCE)):
            self._fenced ^= fence.end() > start

    def _whole_words(self, block: str) -> list[str]:
        """The block's words, less the numbers of a list. A word that may go on is kept for the next block."""
        text = self._last_word + block
        words = genres.WORD.findall(text)
        self._last_word = words.pop() if words and text.endswith(words[-1]) else ""
        return [word for word in words if word[0] != "\n"]

    def _in_code(self) -> bool:
        # Code has lines. A fence may also hold prose, as one long JSON string.
        return self._arguments or (self._fenced and "\n" in self._sample)

    def _cycle_is_too_long(self) -> bool:
        cycle = self._cycle
        if not cycle.limit:
            if cycle.copies <= _PROSE_COPIES or cycle.length * genres.density(self._sample) < _PROSE_LIMIT:
                return False
            cycle.limit = self._limit_for(cycle.unit(), self._sample[-int(cycle.length) :])
        return not cycle.limit or (cycle.length >= cycle.limit and cycle.copies >= _DATA_COPIES)

    def _limit_for(self, unit: str, sample: str) -> int:
        """How long a cycle of this unit may get. For prose it is 0."""
        if "```" in unit * 2 and not self._arguments:
            return 0  # It is not the code that repeats, but the answer around it.
        if unit.isdigit() and unit.strip("0") and sample[_BLOCK:].isdigit():
            return _CODE_LIMIT  # One number that never ends.
        if self._arguments:
            sample = sample.replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')
        elif genres.alternates_labels(unit):
            return _LINE_LIMIT
        letters = sum(map(str.isalpha, set(unit)))
        if (
            genres.is_values(sample)
            or genres.is_material(sample)
            or (not self._in_code() and genres.is_indented(sample))
            or (genres.is_json(sample) and ("},{" in unit * 2 or self._in_code() or genres.is_json_lines(sample)))
            or (letters < _FILL_LETTERS and genres.is_numbered(sample))
            or (not letters and genres.is_drawing(sample))
        ):
            return _MATERIAL_LIMIT
        if self._in_code():
            return _MATERIAL_LIMIT if "\n" in sample and len(unit) <= _LONGEST_RECORD else _CODE_LIMIT
        if len(lines := set(sample.split("\n")[1:-1])) == 1:
            return min(_LINE_COPIES * len(lines.pop()), _LINE_LIMIT)
        return 0

    def _phrases_repeat(self, words: list[str]) -> bool:
        """Telling prose from data is slow, so it waits until a debt is large enough to matter."""
        sample = self._sample
        if self._cycle.limit or len(words) > _MOST_WORDS:
            return False
        weight = 0 if self._in_code() else genres.density(sample)
        if weight and self._chatter.goes_round(words, sample):
            return True
        # Cases that are worked through get a line each. Counting that has run away stays in one paragraph.
        if genres.is_one_line(sample) and genres.NUMBER.search(sample[-2 * _BLOCK :]):
            debt = self._counting.add(genres.NUMBER.sub("0", " ".join(words)).split(" "), 1)
            if debt >= _COUNTING_LIMIT:
                self._counting.debt = 0
                return genres.has_sentences(sample)
            return False
        self._counting.debt = 0
        if self._stale.add(words, weight) >= _STALE_LIMIT:
            self._stale.debt = 0
            return genres.is_prose(sample)
        return False


class _Cycle:
    """Measures the stretch at the end of a text that is one unit written again and again."""

    def __init__(self) -> None:
        self.copies = 0.0
        self.length = 0.0  # Of all but the first copy, in characters of the response.
        self.limit = 0  # Set once the unit is known to be code or data.
        self._recent = ""
        self._period = 0

    def add(self, marks: str) -> None:
        """Take the characters of one block that count."""
        recent = self._recent = self._recent[-_LONGEST_CYCLE:] + marks
        if self._period and recent.endswith(marks, 0, -self._period):
            self.copies += len(marks) / self._period
            self.length += _BLOCK
            return
        self.limit = 0
        if (before := recent.rfind(recent[-_BLOCK:], 0, -1)) >= 0:
            self._period = len(recent) - _BLOCK - before
            tail = recent[-2 * _BLOCK :][::-1]
            repeated = len(commonprefix([tail, recent[: -self._period][-2 * _BLOCK :][::-1]]))  # noqa: RUF071
            self.copies = 1 + repeated / self._period
            self.length = repeated * min(_BLOCK / len(marks), 2)
        else:
            self.copies = self.length = self._period = 0

    def unit(self) -> str:
        return self._recent[-self._period :]


class _Chatter:
    """Notices a few short sentences in any order. They keep making new phrases, so they run up no debt."""

    def __init__(self) -> None:
        self._words: set[str] = set()
        self._remarks: set[str] = set()
        self._blocks = 0

    def goes_round(self, words: list[str], sample: str) -> bool:
        if not self._words.issuperset(words) or len(self._remarks) > _TINY_VOCABULARY:
            if len(self._words) > _TINY_VOCABULARY:
                self._words.clear()
            self._words.update(words)
            self._remarks.clear()
            self._blocks = 0
            return False
        self._blocks += 1
        if self._blocks % 4 or not (remarks := genres.chatter_in(sample)):
            return False
        known = self._remarks >= remarks
        self._remarks |= remarks
        return known and self._blocks >= (_CHATTER_BLOCKS if len(remarks) > _FEW_REMARKS else _FEW_REMARKS_BLOCKS)


class _Debt:
    """Adds up the characters spent on stale phrases since the last new word. New phrases pay it off.

    A new word wipes the slate, so drafts and form letters of any length owe nothing. A loop has run out of words.
    """

    def __init__(self) -> None:
        self.debt = 0.0
        self._vocabulary: set[str] = set()
        self._words: list[str] = []
        self._seen: dict[int, int] = {}

    def add(self, words: list[str], weight: float) -> float:
        """Take a block's words and return the debt. `weight` is what a stale character adds."""
        seen = self._seen
        if not self._vocabulary.issuperset(words):
            if len(self._vocabulary) >= _MOST_KEPT:
                self._vocabulary.clear()
            self._vocabulary.update(words)
            seen.clear()
            self.debt = 0.0
            return 0.0
        if len(seen) >= _MOST_KEPT:
            seen.clear()
        run = self._words + words
        self._words = run[1 - _PHRASE_WORDS :]
        total = 0
        for phrase in map(hash, zip(*[run[start:] for start in range(_PHRASE_WORDS)], strict=False)):
            times = seen[phrase] = seen.get(phrase, 0) + 1
            if times == 1:
                total -= _NEWS_WORTH
            elif times >= _STALE_AT:
                total += 1
        self.debt = max(0.0, self.debt + total * (weight if total > 0 else 1) * _BLOCK / len(words))
        return self.debt
