"""What the name of a tool, an action or a command says about acts."""

from enum import IntEnum
from functools import lru_cache
from typing import Final, NamedTuple

from headway._core import act_words as known
from headway._core.call import words_of

Name = tuple[str, ...]


class Proof(IntEnum):
    """What an answer shows, or must show to be a receipt, besides no failure. The values are stored."""

    NOTHING = 0
    ASSENT = 1
    """A bare "ok", or silence."""
    WORD = 2
    """It says that the thing was done."""
    ID = 3
    """It gives a new id."""
    WORD_AND_ID = 4


class Reading(NamedTuple):
    """A call that is an act if its answer shows this much."""

    proof: Proof
    name: Name
    lapses: bool = False


_GOODS: Final = known.THINGS | known.MONEY
_SURE: Final = known.SENDS | known.PAYS | known.BOOKS
_ACTING: Final = _SURE | known.CREATES | known.TRADES
_LASTING: Final = _GOODS | known.PAYS | known.BOOKS | known.VERBS_OR_NOUNS
_VERBS: Final = _ACTING | known.OTHER_VERBS | known.UNDOES
_NOUNS: Final = (_GOODS | known.NOT_OUTSIDE | known.ASKING | known.FILE_KEYS | known.NOTE_KEYS | known.ADDRESS_KEYS) - (
    known.VERBS_OR_NOUNS | known.VERBS_IF_FIRST
)

PROOFS: Final = (
    # A word of the name, another that must come with it, and the proof. The first row that fits wins.
    (_SURE, None, Proof.ASSENT),
    (known.CREATES | known.TRADES, _GOODS, Proof.ASSENT),
    (known.CREATES, known.RECORDS, Proof.WORD),
    (known.CREATES | known.TRADES, None, Proof.ID),
    (known.ASKING, None, None),
    (known.MAKES, known.MONEY, Proof.ASSENT),
    (known.MAKES, known.THINGS, Proof.WORD),
    (known.ADDS, known.RECORDS, Proof.ID),
)


@lru_cache(maxsize=1024)
def name_of(text: str) -> Name:
    """Its words, with nouns in the singular. But `refunds` stays, or it would be taken for a verb."""
    return tuple(noun if (noun := word.removesuffix("s")) in _NOUNS else word for word in words_of(text))


def is_ruled_out(name: Name) -> bool:
    """The first verb decides: `get_refund` looks, and `send_status_update` sends."""
    verb = next((word for word in name if word in _VERBS), None)
    if (verb is not None and verb not in _ACTING) or known.NO_ACT.regex.search(" ".join(name)):
        return True
    return not (known.NOT_OUTSIDE.isdisjoint(name) or name[0] == "book")


def proof_for(name: Name, *, details: int = 2) -> Proof | None:
    """For a name that is not ruled out, and so many arguments besides a lone id. None if it says nothing."""
    for verbs, things, proof in PROOFS:
        verb = next((word for word in name if word in verbs), None)
        if verb and (things is None or not things.isdisjoint(set(name) - {verb})):
            return proof
    if known.VERBS_OR_NOUNS.isdisjoint(name) and known.VERBS_IF_FIRST.isdisjoint(name[:1]):
        return None
    # The word may be a noun, and the call a look-up. That is the likelier, the less it is given.
    if pays(name) or (name[0] in known.VERBS_OR_NOUNS and details):
        return Proof.ASSENT
    return Proof.WORD if details > 1 else Proof.WORD_AND_ID


@lru_cache(maxsize=1024)
def pays(name: Name) -> bool:
    """Whether it moves money. A note on a payment, or a reminder of one, does not."""
    has_money = not (known.PAYS.isdisjoint(name) and known.MONEY.isdisjoint(name))
    return has_money and name[-1] not in known.NOTICES


def lapses(name: Name, *, has_subject: bool = False) -> bool:
    """Whether it is rightly made again after a round of work. It may be, if nothing says what it makes."""
    return not (known.FOLLOWS_WORK.isdisjoint(name) and (has_subject or not _LASTING.isdisjoint(name)))
