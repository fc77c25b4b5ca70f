"""Whether a call got the same answer as a different call just before it."""

from itertools import islice
from typing import Final

from headway._core.evidence import Evidence
from headway._core.ledger import ANSWERED, Entry, Ledger
from headway._core.outcomes import OPENING_BYTES
from headway._core.shell import Effect
from headway._core.traits import STAMPED, TELLING

ECHO_REACH: Final = 8
"""How many calls back an outcome is looked for."""


def is_echo(evidence: Evidence, ledger: Ledger, entry: Entry) -> bool:
    outcome = entry.outcome
    assert outcome is not None
    for other in islice(ledger.before(entry), ECHO_REACH):
        theirs = other.outcome
        if theirs is None or other.state != ANSWERED or other.key == entry.key or other.tool != entry.tool:
            continue
        alike = theirs.rough == outcome.rough or theirs.byte_sum == outcome.byte_sum or (outcome.error and theirs.error)
        if not (alike and outcome.may_match(theirs)):
            continue
        if not outcome.has(TELLING):
            return False
        failed = evidence.came_to_nothing(entry)
        # Different changes may well get the same receipt, or leave the same test failing.
        if not failed and evidence.nature(entry).effect not in (Effect.LOOK, Effect.ACT):
            return False
        # In a short answer, a time or an id may be just what each call asked for.
        differs = outcome.size <= OPENING_BYTES and outcome.byte_sum != theirs.byte_sum
        if differs and not failed and not outcome.has(STAMPED):
            continue
        if evidence.same_answer(entry, other):
            return True
    return False
