"""Read an answer: what it says, and what it is without its noise.

Only its two ends are read for words, and for a failure mostly its opening, since a file or a page that mentions an
error has not failed.
"""

import codecs
import re
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Final
from zlib import adler32

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from headway._core import frame, lexicon
from headway._core.aim import term_of
from headway._core.call import Call, digests_in, word_digest, words_of
from headway._core.canonical import OPAQUE, letters_of, text_bytes
from headway._core.command import Effect
from headway._core.frame import Edges
from headway._core.lazy import lazy
from headway._core.outline import veiled
from headway._core.secrets import masked

HELD_BYTES: Final = 8192
"""An answer up to this size stays in memory, to be read if a rule comes to need it."""
READ_BYTES: Final = 262_144
"""Of a larger answer, only this much is searched for noise and advance, half from each end."""

_END_BYTES: Final = 250
_OPENING_BYTES: Final = 200
_SHORT_BYTES: Final = 100
_PAGE_BYTES: Final = 300
_QUOTED_BYTES: Final = 300
_MARK_BYTES: Final = 24
_MOST_PARTS: Final = 160
_SCREEN_LINES: Final = 4
_SUMS: Final = 65_521
_DIGITS: Final = b"0123456789"
_HEX_DIGITS: Final = _DIGITS + b"abcdef"
_LETTERS_ONLY: Final = bytes(
    byte | 32 if chr(byte).isalpha() and byte < 128 else byte if byte > 127 or byte == 95 else 32 for byte in range(256)
)
_DATA_AS_X: Final = bytes(120 if (byte < 128 and chr(byte).isalnum()) or byte in b"+/_-" else 32 for byte in range(256))
_LONG_RUN: Final = b"x" * _SHORT_BYTES
_DIGITS_AS_LETTERS: Final = bytes.maketrans(_DIGITS, b"qrstuvwxyz")


class Substance(IntEnum):
    """How much an answer says. The values are stored."""

    EMPTY = 0
    RECEIPT = 1
    """A word or two, or a sentence that says the thing was done."""
    CONTENT = 2
    """Enough that getting it twice is no coincidence."""
    PAGE = 3
    """Content that lists a page's elements."""


class Answer(Struct, frozen=True, omit_defaults=True, gc=False):
    """The facts of an answer, as they are stored."""

    digest: int
    size: int
    quiet: int
    """A digest without the noise. Two answers of one call that agree in it are the same."""
    bare: int
    """As that, and without any asides, which are only supposed to be noise."""
    gist: int
    """A digest without what may be noise, or may follow from the arguments. Agreeing in it is ground for a guess."""
    marks: frozenset[int] = frozenset()
    """Cheap digests of some parts. Answers of different calls are compared only if they share one."""
    parts: bytes = b""
    """Two bytes of digest for each line, item or sentence. Empty if there are too many, or the call has no aim."""
    may_say_much: bool = True
    lines: int = 0
    substance: Substance = Substance.EMPTY
    error: bool = False
    """The host flagged it as a failure."""
    failed: bool = False
    not_run: bool = False
    """The shell could not read the command, or someone forbade it."""
    unfinished: bool = False
    """It says that the work goes on, or that a wait ran out."""
    dead_end: bool = False
    """It is a failure and nothing else, such as "no such session"."""
    passing: bool = False
    """It is a failure that says that it will pass, such as a 503."""
    no_such_tool: bool = False
    opaque: bool = False
    """It holds an object whose content cannot be seen, so it matches nothing."""
    excerpt: str | None = None
    """Kept only if a refusal may come to quote it."""


class AnswerReader:
    """Has the fields of `Answer`, worked out when first asked for."""

    __slots__ = ("__dict__", "_call", "_latest", "_tool", "ends", "error", "size", "text")
    quotable: "Excerpt | None" = None

    def __init__(
        self, text: bytes, error: bool, tool: str, call: Call, latest: Mapping[int, Edges], whole: bool
    ) -> None:
        """`latest` has the edges of the last answer of each family of calls. A long answer is only read if `whole`."""
        self.error = error
        self._tool = tool
        self._call = call
        self._latest = latest
        self.size = len(text)
        self.text = self.ends = text
        if self.size > HELD_BYTES:
            self.ends = _ends_of(text, _END_BYTES)
            if not whole:
                self.quiet = self.bare = self.gist = self.digest
                self.text = self.ends
        # This one is asked of every answer, so most get their "no" here.
        if text.find(b"ool", 0, _OPENING_BYTES) < 0 and text.find(b"unction", 0, _OPENING_BYTES) < 0:
            self.no_such_tool = False

    @lazy
    def digest(self) -> int:
        return xxh3_64_intdigest(self.text)

    @lazy
    def lines(self) -> int:
        return self.ends.count(b"\n")

    @lazy
    def marks(self) -> frozenset[int]:
        """The sum of its bytes, less digits and hex, which no new id or order changes. A frame may spoil that, so the
        sums without the first line, the last, or both are there too, and a failure may quote anything.
        """
        text = self.ends.translate(None, _HEX_DIGITS).strip()
        start, end = text.find(b"\n", 0, _SHORT_BYTES) + 1, text.rfind(b"\n", -_SHORT_BYTES)
        whole = adler32(text, 0) & 0xFFFF  # The low half of Adler-32 is the sum of the bytes.
        after_first = (whole - (adler32(text[:start], 0) & 0xFFFF)) % _SUMS
        last = adler32(text[end:], 0) & 0xFFFF if end > start else 0
        marks = [whole, after_first, (whole - last) % _SUMS, (after_first - last) % _SUMS]
        if self.error:
            marks.append(_SUMS)
        elif (
            label := text.find(b": ", start if text[:1] in b"[<" else 0, start + _MARK_BYTES)
        ) > 0 and self.size < _PAGE_BYTES:
            marks.append(adler32(text[max(0, label - 4) : label + 6]))  # As in "Error: ".
        return frozenset(marks)

    @lazy
    def may_say_much(self) -> bool:
        """False if it has too few words of its own to be content, which can be told without reading it."""
        return not lexicon.ENVELOPE.issuperset(self.ends[:_PAGE_BYTES].translate(_LETTERS_ONLY).split())

    @lazy
    def excerpt(self) -> str | None:
        return None if self.quotable is None else str(self.quotable)

    @lazy
    def opaque(self) -> bool:
        return OPAQUE in self.text

    @lazy
    def _ends(self) -> bytes:
        return lowered(_ends_of(self.text, _END_BYTES))

    @lazy
    def failed(self) -> bool:
        if self.error:
            return True
        ends = self._ends
        exits = (b"code" in ends or b"status" in ends) and lexicon.BAD_EXIT.regex.search(ends)
        return bool(exits or lexicon.FAILURE.regex.search(ends, 0, _OPENING_BYTES) or self.no_such_tool)

    @lazy
    def not_run(self) -> bool:
        return lexicon.NOT_RUN.regex.search(self._ends, 0, _OPENING_BYTES) is not None

    @lazy
    def unfinished(self) -> bool:
        if lexicon.UNFINISHED.regex.search(self._ends):
            return True
        body = lowered(self._set_apart[1]) if self.size <= 3 * _SHORT_BYTES else b""
        return len(body) <= _SHORT_BYTES and bool(lexicon.UNFINISHED_IF_SHORT.regex.search(body)) and not self.failed

    @lazy
    def dead_end(self) -> bool:
        if not self.failed or not (self.error or self.size <= 2 * _SHORT_BYTES):
            return False
        return not (self.unfinished or lexicon.TIMED_OUT.regex.search(self._ends))

    @lazy
    def passing(self) -> bool:
        ends = self._ends
        is_short = self.size <= 2 * _SHORT_BYTES
        is_failure: object = self.error or lexicon.BAD_EXIT.regex.search(ends)
        if self._call.shows_text:
            is_failure = is_failure or (is_short and self.lines < 2 and lexicon.OPENS_AS_FAILURE.regex.match(ends))
        else:
            is_failure = is_failure or is_short or self.failed
        if not is_failure:
            return False
        # What timed out is the network, unless the call runs something that has a time of its own.
        timed_out = not self._call.runs_code and is_short and self.failed and lexicon.TIMED_OUT.regex.search(ends)
        return bool(timed_out or lexicon.PASSING.regex.search(ends)) and not lexicon.LASTING.regex.search(ends)

    @lazy
    def no_such_tool(self) -> bool:
        opening = self.text[:_OPENING_BYTES].lower()
        if not lexicon.NO_SUCH_TOOL.regex.search(opening):
            return False
        said = lexicon.WORD.regex.findall(opening.replace(b"_", b" "))
        if (name := words_of(self._tool)) and name[-1].encode() in set(said) - {b"tool"}:
            return True
        # A tool that runs other tools says this of the one that it was asked for.
        asked = digests_in(self._call.words)
        return not any(word_digest(word) in asked for word in lexicon.WORD.regex.findall(opening) if len(word) > 4)

    @lazy
    def _framed(self) -> frame.Framed:
        family = self._call.family
        others = [edges for other, edges in self._latest.items() if other != family][1 - frame.FAMILIES_KEPT :]
        return frame.unframed(
            _ends_of(self._pictures_as_words, READ_BYTES // 2), others, self._latest.get(family, Edges([], []))
        )

    @lazy
    def _set_apart(self) -> tuple[bytes, bytes, bytes]:
        return frame.set_apart(self._framed.steady)

    @lazy
    def _body(self) -> bytes:
        """Without the frame and any asides."""
        return frame.set_apart(self._framed.inside)[1]

    @lazy
    def picture_size(self) -> int:
        """The size of the pictures or other binary data in it."""
        if _is_binary(self.text):
            return self.size
        if _LONG_RUN not in self.text.translate(_DATA_AS_X) and b"[attachment " not in self.text:
            return 0
        sizes = sum(map(len, lexicon.DATA.regex.findall(self.text)))
        return sizes if sizes and lexicon.PICTURE.regex.search(self.text) else 0

    @lazy
    def _pictures_as_words(self) -> bytes:
        """Each picture as one word that no pattern takes for noise."""
        if not self.picture_size:
            return self.text
        if self.picture_size == self.size:
            return _picture_word(self.text)
        return lexicon.DATA.regex.sub(lambda data: _picture_word(data[0]), self.text)

    @lazy
    def substance(self) -> Substance:
        body = lowered(_ends_of(self._body, _END_BYTES))
        says_no = self._call.counts and lexicon.EXIT_1.regex.search(body) and not lexicon.FAILURE.regex.search(body)
        if says_no or lexicon.PLAIN_NO.regex.match(body):
            return Substance.EMPTY
        if len(lexicon.ELEMENT_IDS.regex.findall(lowered(self._body))) >= 3:
            return Substance.PAGE
        words = len(set(lexicon.WORD.regex.findall(body)) - lexicon.ENVELOPE)
        if words >= 20 or (words and self.failed):
            return Substance.CONTENT
        if b'":' in body:  # JSON has its keys even when it is empty.
            words -= len(set(re.findall(rb'"([a-z_]{2,40}+)":', body)) - lexicon.ENVELOPE)
        if lexicon.NOTHING_FOUND.regex.search(body) and not re.search(rb"\[(?!\])", body):
            return Substance.EMPTY
        if words >= 6 and not lexicon.RECEIPT.regex.search(body):
            return Substance.CONTENT
        return Substance.RECEIPT if re.search(rb"[^\s\W]", body) and lexicon.NO_OUTPUT not in body else Substance.EMPTY

    @lazy
    def _pieces(self) -> tuple[bytes, bytes, bytes]:
        """The opening aside, the rest and the closing aside, in lower case and without noise."""
        opening, rest, closing = self._set_apart
        receipt = self._call.effect in (Effect.SEND, Effect.CHANGE) and not self._call.moves_on
        quiet = lexicon.NOISE.regex.sub(b" ", _spaced(rest))
        if receipt:  # Every id is new and means nothing, but for those that say where it went.
            quiet = lexicon.IDS.regex.sub(b" ", lexicon.RECEIPT_IDS.regex.sub(_address_as_word, quiet))
        elif not (opening or closing or re.search(rb"[a-z\x80-\xff]", quiet)):
            quiet = b" " + lowered(rest)  # With nothing else there, the time or the id is the answer.
        if self.failed:
            quiet = lexicon.FAILURE_DETAILS.regex.sub(b" ", lexicon.IDS.regex.sub(b" ", quiet))
        # One beside a whole page counts the agent's steps. Alone, or line after line, it is a job's progress.
        if len(quiet) > _PAGE_BYTES and len(set(lexicon.STEP_COUNTER.regex.findall(quiet))) == 1:
            quiet = lexicon.STEP_COUNTER.cut_from(quiet)
        if quiet.count(b"\n") + 1 >= _SCREEN_LINES:
            quiet = lexicon.ADVERT.cut_from(lexicon.STATUS_BAR.cut_from(quiet))
        return _quiet_aside(opening), quiet, _quiet_aside(closing)

    @property
    def partly_read(self) -> bool:
        """If so, a difference may lie in the part that was not read."""
        return self.size > READ_BYTES and self.size - self.picture_size > READ_BYTES

    @lazy
    def quiet(self) -> int:
        return self.digest if self.partly_read else digest_of_lines(b"".join(self._pieces))

    @lazy
    def bare(self) -> int:
        opening, rest, closing = self._pieces
        return digest_of_lines(rest) if (opening or closing) and not self.partly_read else self.quiet

    @lazy
    def without_doubts(self) -> bytes:
        """The text without its noise, and without what is only likely to be noise: asides and elements' ids."""
        return lexicon.ELEMENT_IDS.cut_from(self._pieces[1])

    @lazy
    def wording(self) -> bytes:
        """As that, and without random ids or pictures."""
        return _without_ids(re.sub(rb"picture_[q-z]++", b"", self.without_doubts))

    @lazy
    def parts(self) -> bytes:
        aim = self._call.aim
        if aim is None or self.size > HELD_BYTES or self.opaque:
            return b""
        text = self.without_doubts if self._call.effect is Effect.LOOK else _without_ids(self.without_doubts)
        text = lexicon.STEP_COUNTER.cut_from(lexicon.HANDLES.cut_from(text))
        if aim.terms:
            text = lexicon.ITEM_NUMBERS.regex.sub(b"\n", b"\n" + lexicon.SCORES.cut_from(text))
        parts = [
            words for part in lexicon.PART_BORDERS.regex.split(text) if (words := lexicon.TERM.regex.findall(part))
        ]
        if len(parts) > _MOST_PARTS:
            return b""
        # The call may be quoted back: in a heading, or anywhere in a short answer.
        given = {*aim.terms, *(term_of(b"%d" % amount) for amount in aim.amounts)}
        for words in parts[: None if self.size < _PAGE_BYTES else 1] if given else ():
            if set(map(term_of, words)).issuperset(aim.terms):
                words[:] = (
                    word
                    for word in words
                    if not (word in lexicon.FILLERS or term_of(word.removesuffix(b"px")) in given)
                )
        return b"".join({word_digest(b" ".join(words)): None for words in parts or [[]]})

    @lazy
    def gist(self) -> int:
        if self.partly_read:
            return self.digest
        given = digests_in(self._call.words)
        if self.failed:
            text = self.wording
            if not self._call.edits and lexicon.FORBIDDEN.regex.search(text, 0, _OPENING_BYTES):
                return 0  # A person's refusal is the same answer, in whatever words.
            if not self._call.edits and lexicon.FINDING.regex.search(text):
                return digest_of_lines(text)
            own_words = (word for word in lexicon.WORD.regex.findall(text) if word_digest(word) not in given)
            return xxh3_64_intdigest(b" ".join(own_words))  # It may only quote the arguments back.
        opening, rest, closing = self._set_apart
        heading = lexicon.WORD.regex.findall((opening + closing).lower())
        if any(word_digest(word) in given for word in heading if len(word) > 3):
            return self.digest  # A heading that names what was asked for is part of the answer.
        if len(self._body) <= 4 * _SHORT_BYTES and not lexicon.STAMPED.regex.search(self._ends):
            # In a short answer, a time may be just what each call asked for.
            return digest_of_lines(lexicon.ELEMENT_IDS.cut_from(_spaced(rest)))
        return digest_of_lines(self.without_doubts)


AnyAnswer = Answer | AnswerReader


class Excerpt:
    """What a refusal would quote of an answer. Masking is slow, so it waits for a message or a store to ask."""

    def __init__(self, text: bytes, call: Call) -> None:
        self._text, self._words = _ends_of(text, HELD_BYTES // 2), call.words

    def __str__(self) -> str:
        return veiled(quoted(self._text), self._words)


def quoted(value: object) -> str:
    """For a message. A message may be stored, so it shows no secret, whichever the store."""
    return clipped(value, hiding=masked)


def clipped(value: object, hiding: Callable[[str], str] = str) -> str:
    """Its two ends, as the end of an output often holds its error. Encoded or binary data is never quoted."""
    text = text_bytes(value)
    if len(text) > 8 * _QUOTED_BYTES:
        text = text[: 4 * _QUOTED_BYTES] + b" [...] " + text[-4 * _QUOTED_BYTES :]
    if _is_binary(text):
        return "(binary data)"
    if b"base64," in text or b"iVBOR" in text or b"/9j/" in text:
        text = re.sub(rb"(?<=base64,)[\w+/=]++|(?<![\w+/])(?:iVBOR|/9j/)[\w+/=]++", b"(data)", text)
    if max(map(len, text.split()), default=0) >= _SHORT_BYTES:
        text = lexicon.DATA.regex.sub(lambda run: b"(data)" if len(set(run[0])) > 2 else run[0], text)
    text = hiding(text.decode("utf-8", "replace")).encode()  # Before the clip can part a secret from its label.
    if len(text) > _QUOTED_BYTES:
        text = text[: _QUOTED_BYTES * 2 // 3] + b" [...] " + text[-_QUOTED_BYTES // 3 :]
    return text.decode("utf-8", "replace").strip() or "(empty)"


def digest_of_lines(text: bytes) -> int:
    """The same in whatever order the lines come, or the items of a numbered or JSON list."""
    if b" 1. " in text:
        text = lexicon.ITEM_NUMBERS.regex.sub(b"\n ", b"\n" + text)
    if text.startswith((b" [{", b' ["', b' {"')):
        text = lexicon.ITEM_BORDERS.regex.sub(b"\n ", text).translate(None, b'[]{}"')
    return xxh3_64_intdigest(b"\n".join(sorted(text.split(b"\n"))))


def _is_binary(data: bytes) -> bool:
    """A NUL alone does not show it, as `find -print0` parts its names with one."""
    opening = data[:_END_BYTES]
    if opening.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        return True
    if b"\0" in opening:
        try:
            codecs.getincrementaldecoder("utf-8")("surrogatepass").decode(opening)  # It may end in mid-character.
        except UnicodeDecodeError:
            return True
    return False


def _ends_of(text: bytes, size: int) -> bytes:
    return text if len(text) <= 2 * size else text[:size] + b"\n" + text[-size:]


def lowered(text: bytes) -> bytes:
    """In lower case, and with the line ends, tabs and quotes of any text inside JSON."""
    if b"\\" in text:
        text = text.replace(b"\\n", b"\n").replace(b'\\"', b'"').replace(b"\\t", b"\t")
    return text.lower()


def _spaced(text: bytes) -> bytes:
    """With a space before each line, as the patterns for noise begin with a separator."""
    return b" " + lowered(text).replace(b"\n", b"\n ")


def _without_ids(text: bytes) -> bytes:
    return lexicon.IDS.regex.sub(b" ", lexicon.HANDLES.cut_from(text))


def _quiet_aside(text: bytes) -> bytes:
    return text and lexicon.IDS.regex.sub(b" ", lexicon.NOISE.regex.sub(b" ", _spaced(text)))


def _address_as_word(match: re.Match[bytes]) -> bytes:
    """Nothing for an id. An address becomes one word, so that another address is a new word."""
    return b" %b " % match[1].translate(_DIGITS_AS_LETTERS, b"\"'[ _.:+=/-") if match[1] else b" "


def _picture_word(data: bytes) -> bytes:
    return b"picture_" + letters_of(data)
