"""An outcome's digests, and what its words say: failed, still waiting, no such tool, or nothing much."""

import re
from typing import Final
from zlib import adler32

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from headway.core.noise import quieten

HELD_BYTES: Final = 8192
"""Outcomes up to this size are kept in memory, to be examined only if a rule comes to need them."""
EXAMINED_BYTES: Final = 262_144
"""Of a larger outcome, only this much (half from each end) is searched for noise and advance."""

# Traits. The values are stored.
FAILED: Final = 1
UNFINISHED: Final = 2
NO_SUCH_TOOL: Final = 4
TELLING: Final = 8
"""It says enough that getting it twice is no coincidence: it is not empty, and not a bare receipt."""

ENVELOPE: Final = frozenset(
    b"output stdout stderr result results text content type data value response message status success error "
    b"code exit exit_code returncode return command process completed exited with null none true false empty "
    b"annotations no ok wall original token count".split()
)
"""Words that hosts wrap around any answer."""

_HEX_DIGITS: Final = b"0123456789abcdef"
_FAILURE_OPENING = (
    rb"traceback \(most|(?:error|exception|fatal)(?::| -| in | executing| occurred)|\berror\": ?[\"{]\w"
    rb"|\"(?:ok|success)\": ?false|\"status\": ?\"(?:error|failed|blocked|denied)|\bfailed to\b|usage:"
    rb"|not found|no such file|permission denied|syntax error|\binvalid\b|\bcannot\b|\bcould not\b|unable to"
)
_EXIT_STATUS = rb"(?:exit(?:ed with)?[ _](?:code|status)|return[ _]?code)[\":=> ]{1,3}-?[1-9]"
_UNFINISHED = (
    rb"still (?:running|in progress|pending|processing|working|building|starting)|no new output|process running"
    rb"|\b(?:status|state|phase)[\"':= ]{1,5}(?:running|pending|queued|in.progress|processing|waiting|starting)"
    rb"|not (?:yet )?(?:ready|finished)|\A\W{0,4}(?:running|pending|queued|in.progress)\W{0,4}\Z"
)
_NO_SUCH_TOOL = (
    rb"(?:unknown|no such|unavailable|unrecognized) (?:tool|function)|is not a valid tool"
    rb"|\btool (?:named )?(?:\S{1,100} )?(?:is |was )?(?:not found|not available|not registered|does not exist)"
)
_RECEIPT = rb"success|\b(?:done|\w{2,20}ed|sent|set|written)\b|\b(?:no|0) (?:\w{1,20} ){0,2}(?:found|match|result)"


class Outcome(Struct, array_like=True, gc=False):
    digest: int
    rough: int
    """Equal for outcomes that differ only in ids, figures or the order of a few lines, and by chance."""
    error: bool
    text: bytes | None
    """Held until `quiet` and `traits` are both known, and never stored."""
    quiet: int | None = None
    traits: int | None = None


def outcome_of(text: bytes, error: bool) -> Outcome:
    # The low half of Adler-32 is the sum of the bytes, which no reordering changes.
    rough = adler32(text[:400].translate(None, _HEX_DIGITS)[:200]) & 0xFFFF
    outcome = Outcome(xxh3_64_intdigest(text), rough, error, text)
    if len(text) > HELD_BYTES:
        outcome.quiet = outcome.digest
        outcome.text = text[:1000] + text[-1000:]
    return outcome


def ends_of(text: bytes, size: int = EXAMINED_BYTES) -> bytes:
    return text if len(text) <= size else text[: size // 2] + b"\n" + text[-size // 2 :]


def quiet_digest(quiet: bytes) -> int:
    return xxh3_64_intdigest(b"\n".join(sorted(quiet.split(b"\n"))))


def quiet_of(outcome: Outcome, *, receipt: bool) -> int:
    if outcome.quiet is None:
        outcome.quiet = quiet_digest(quieten(outcome.text or b"", receipt=receipt))
    return outcome.quiet


def traits_of(outcome: Outcome) -> int:
    if outcome.traits is None:
        outcome.traits = _read_traits(outcome.text or b"", outcome.error)
    return outcome.traits


def _read_traits(text: bytes, error: bool) -> int:
    ends = ends_of(text, 500).lower().replace(b"\\n", b"\n").replace(b'\\"', b'"')
    opening = ends[:160]
    failed = error or re.search(_FAILURE_OPENING, opening) or re.search(_EXIT_STATUS, ends)
    traits = FAILED if failed else 0
    if re.search(_UNFINISHED, ends):
        traits |= UNFINISHED
    if re.search(_NO_SUCH_TOOL, opening):
        traits |= NO_SUCH_TOOL | FAILED
    words = len(set(re.findall(rb"[a-z_]{2,}|[\xe0-\xef]..", ends)) - ENVELOPE)
    if words >= (1 if traits & FAILED else 20 if re.search(_RECEIPT, opening.replace(b'"success"', b"")) else 6):
        traits |= TELLING
    return traits
