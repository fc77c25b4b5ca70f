"""An outcome's digests, from exact to rough, and its traits."""

import re
from typing import Final
from zlib import adler32

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from headway._core import traits
from headway._core.noise import quieten

HELD_BYTES: Final = 8192
"""Outcomes up to this size are kept in memory, to be examined only if a rule comes to need them."""
EXAMINED_BYTES: Final = 262_144
"""Of a larger outcome, only this much (half from each end) is searched for noise and advance."""
OPENING_BYTES: Final = 400

_HEX_DIGITS: Final = b"0123456789abcdef"


class Outcome(Struct, array_like=True, gc=False):
    digest: int
    rough: int
    """Equal for outcomes that open alike but for ids, figures or the order of lines, and by chance."""
    byte_sum: int
    """Equal for outcomes that differ only in their order, and by chance."""
    size: int
    error: bool
    text: bytes | None
    """Held until `quiet`, `lines` and the traits are all known, and never stored."""
    quiet: int | None = None
    """The digest without noise."""
    lines: int | None = None
    traits: int = 0
    traits_read: int = 0

    def has(self, trait: int) -> bool:
        if not self.traits_read & trait:
            self.traits_read |= trait
            if traits.READERS[trait](traits.readable_ends(self.text or b""), self.error):
                self.traits |= trait
        return bool(self.traits & trait)

    def quiet_digest(self, *, receipt: bool) -> int:
        if self.quiet is None:
            self.quiet = digest_of_lines(quieten(self.text or b"", receipt=receipt, failure=self.has(traits.FAILED)))
        return self.quiet

    def count_lines(self) -> int:
        if self.lines is None:
            text = self.text or b""
            self.lines = text.count(b"\n") + text.count(b"\\n")
        return self.lines

    def may_match(self, other: "Outcome") -> bool:
        """False if noise alone cannot explain the difference in shape, which spares the search for it."""
        if self.digest == other.digest:
            return True
        if abs(self.size - other.size) > 24 + self.size // 32:
            return False
        # A failure may quote arguments of any shape.
        return (self.error and other.error) or self.count_lines() == other.count_lines()


def outcome_of(text: bytes, error: bool) -> Outcome:
    # The low half of Adler-32 is the sum of the bytes, which no reordering changes.
    rough = adler32(text[:OPENING_BYTES].translate(None, _HEX_DIGITS)[:200]) & 0xFFFF
    digest, size = xxh3_64_intdigest(text), len(text)
    if size <= HELD_BYTES:  # With the size beside it, the sum is seldom equal by chance.
        return Outcome(digest, rough, size << 16 | adler32(text) & 0xFFFF, size, error, text)
    return Outcome(digest, rough, digest >> 1, size, error, text[:250] + b"\n" + text[-250:], digest)


def examined_part(text: bytes) -> bytes:
    half = EXAMINED_BYTES // 2
    return text if len(text) <= EXAMINED_BYTES else text[:half] + b"\n" + text[-half:]


def digest_of_lines(quiet: bytes) -> int:
    """The same in whatever order the lines come, or the items of a numbered or JSON list."""
    if b" 1. " in quiet:
        quiet = re.sub(rb"\n \d{1,2}\. ", b"\n ", b"\n" + quiet)
    if quiet.startswith((b" [{", b' ["', b' {"')):
        quiet = re.sub(rb'(?:\}|"), ?[{"]', b"\n ", quiet).translate(None, b'[]{}"')
    return xxh3_64_intdigest(b"\n".join(sorted(quiet.split(b"\n"))))
