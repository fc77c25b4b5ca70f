"""Read the answer to an act, or to a later call about one."""

from collections.abc import Iterable, Iterator
from typing import Final
from zlib import crc32

from headway._core import act_words as known
from headway._core import frame, lexicon
from headway._core.act_names import Proof
from headway._core.answer import lowered
from headway._core.canonical import text_bytes

_OPENING_BYTES: Final = 250  # An answer says there whether it worked.
_READ_BYTES: Final = 1000
_MOST_WORDS_IN_A_STUB: Final = 4
_MOST_DIGESTS: Final = 12


def shown_by(text: bytes, given: frozenset[int], *, talks: bool) -> tuple[Proof, frozenset[int]]:
    """What an answer that is no failure shows, and digests of the ids in it that the call had not `given`."""
    said = known.HOST_IDS.regex.sub(b" ", lowered(frame.set_apart(text[:_READ_BYTES])[1]))
    ids = digests(b"".join(groups) for groups in known.NEW_ID.regex.findall(said)) - given
    is_reply = talks and len(said.split()) > _MOST_WORDS_IN_A_STUB and not known.DELIVERED.regex.search(said)
    if is_reply or known.NO_RECEIPT.regex.search(said, 0, _OPENING_BYTES) or known.BAD_STATUS.regex.match(said):
        return Proof.NOTHING, ids
    if known.DONE.regex.search(said, 0, _OPENING_BYTES):
        return Proof.WORD_AND_ID if ids else Proof.WORD, ids
    if ids and not known.SENTENCE.regex.match(said):
        return Proof.ID, ids
    return Proof.ASSENT if lexicon.ENVELOPE.issuperset(lexicon.WORD.regex.findall(said)) else Proof.NOTHING, ids


def has_failed(text: bytes, error: bool, quoted: frozenset[int] = frozenset()) -> bool:
    """A word of failure that is `quoted` from the arguments counts only if the answer opens with it."""
    opening = lowered(text[:_OPENING_BYTES])
    if error or lexicon.BAD_EXIT.regex.search(opening + lowered(text[-_OPENING_BYTES:])):
        return True
    done = known.TERMS.regex.search(opening) and known.DONE.regex.search(opening)
    if done and not any(_alarms(opening[: done.end()])):
        opening = known.TERMS.regex.sub(b"", opening)
    return any(opening.startswith(alarm) or crc32(alarm) not in quoted for alarm in _alarms(opening))


def alarms_in(arguments: bytes) -> frozenset[int]:
    """Digests of the words of failure, which a receipt may quote back."""
    return digests(_alarms(arguments[:_READ_BYTES].lower()))


def fell_through(text: bytes) -> bool:
    """Whether this answer says that the act that it is about came to nothing."""
    said = lowered(text[:_READ_BYTES])
    return bool(known.BAD_STATUS.regex.match(said) or known.FELL_THROUGH.regex.search(said))


def digests(names: Iterable[str | bytes]) -> frozenset[int]:
    """Of the first few, since they are stored."""
    return frozenset(crc32(text_bytes(name)) for name in list(dict.fromkeys(names))[:_MOST_DIGESTS])


def _alarms(text: bytes) -> Iterator[bytes]:
    return (match[0] for pattern in (lexicon.FAILURE, known.NOT_DONE) for match in pattern.regex.finditer(text))
