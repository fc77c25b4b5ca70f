"""Notices a model that makes no call and has nothing more to say, while its host keeps asking for more."""

from __future__ import annotations

import re

import msgspec
from xxhash import xxh32_intdigest

_IDENTICAL_LIMIT = 6
_IDLE_LIMIT = 12
# A model has many ways to say "still waiting", so a few new words are allowed for. But honest replies, even from one
# template, bring a new word nearly every time.
_WITHOUT_NEWS = 4
_NEW_WORDS_EACH = 3
_RISES_OF_A_COUNTER = 4  # A number that keeps rising is a counter or a clock, and no news.

_LONGEST_READ = 1_500  # A longer reply is news unless it is a copy of an earlier one.
_WORDS_KEPT = 256

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so two characters stand for a word. The second range
# adds the vowel signs of the Indic scripts, which `\w` leaves out.
_WORD = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]{1,2}|\d+|(?:[^\W\d]|[\u0900-\u0dff])+")


class Reply(msgspec.Struct, frozen=True):
    """What is kept of a response's text: digests, and no text."""

    digest: int = 0
    words: tuple[int, ...] = ()
    number: int | None = None  # Set if the reply has one number among other words. It may be a mere counter.
    long: bool = False


class ReplyDigest:
    """Makes a `Reply` from a stream, in bounded memory."""

    def __init__(self) -> None:
        self._opening = ""
        self._digest = 0

    def add(self, block: str) -> None:
        self._digest = _digest(block, self._digest)
        if len(self._opening) <= _LONGEST_READ:
            self._opening += block

    def ending_with(self, rest: str) -> Reply:
        text = self._opening + rest
        if len(text) > _LONGEST_READ:
            digest = _digest(rest, self._digest)
            return Reply(digest, (digest,), long=True)
        words = _WORD.findall(text.casefold()) or text.split()
        numbers = [word for word in words if word.isdecimal()]
        number = None
        if len(numbers) == 1 and len(words) > 1 and len(numbers[0]) < 16:
            words.remove(numbers[0])
            number = int(numbers[0])
        return Reply(_digest(" ".join(text.split())), tuple(map(_digest, dict.fromkeys(words)))[:_WORDS_KEPT], number)


class Replies(msgspec.Struct, omit_defaults=True):
    """The replies since the last call that ran, or since a person spoke."""

    count: int = 0
    last_digest: int = 0
    last_number: int | None = None
    rises: int = 0  # How many times running that number has risen.
    identical: int = 0
    known_words: list[int] = []
    new_words: list[int] = []  # How many each of the latest replies brought.

    def take(self, reply: Reply) -> int | None:
        """Add a reply. If the turn should stop, return how many replies in a row have said nothing new."""
        self.count += 1
        self.identical = self.identical + 1 if reply.digest == self.last_digest else 1
        rose = reply.number is not None and self.last_number is not None and reply.number > self.last_number
        self.rises = self.rises + 1 if rose else 0
        # The first reply of a run is all new words, so it is left out of the measure.
        self.new_words = [*self.new_words, self._count_news(reply)][1 - _IDLE_LIMIT :]
        said = set(reply.words)
        self.known_words = [*(word for word in self.known_words if word not in said), *reply.words][-_WORDS_KEPT:]
        self.last_digest, self.last_number = reply.digest, reply.number
        if self.identical >= _IDENTICAL_LIMIT:
            return self.identical
        return _IDLE_LIMIT if self._idle() else None

    def _count_news(self, reply: Reply) -> int:
        new = len(set(reply.words).difference(self.known_words))
        if reply.long:
            return new * _WORDS_KEPT
        return new + (reply.number not in (None, self.last_number) and self.rises < _RISES_OF_A_COUNTER)

    def _idle(self) -> bool:
        return (
            self.count >= _IDLE_LIMIT
            and self.new_words.count(0) >= _WITHOUT_NEWS
            and sum(self.new_words) <= _NEW_WORDS_EACH * len(self.new_words)
        )


def _digest(text: str, seed: int = 0) -> int:
    return xxh32_intdigest(text.encode("utf-8", "surrogatepass"), seed)
