"""The measures of the `redcode` and `openclaw` presets, which look for patterns and not for progress."""

from itertools import islice, takewhile
from typing import Final

from headway._core.effects import KNOWN_POLL
from headway._core.evidence import Evidence
from headway._core.ledger import PENDING, REFUSED, Entry, Ledger
from headway._core.progress import FIRST
from headway._core.shell import Effect
from headway._core.traits import FAILED, NO_SUCH_TOOL, TELLING

_HISTORY: Final = 30
_SHELLS: Final = ("exec", "bash")


def identical_in_a_row(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    if entry.state != PENDING:
        return min((entry.tally or FIRST).unbroken, (entry.tally or FIRST).identical)
    last = next(ledger.known_to(entry), None)
    if last is None or last.key != entry.key:
        return 0
    tally = last.tally or FIRST
    return min(tally.unbroken, tally.identical) + 1


def _history(ledger: Ledger, entry: Entry) -> list[Entry]:
    return list(islice(ledger.known_to(entry), _HISTORY))


def _is_poll(evidence: Evidence, entry: Entry) -> bool:
    return evidence.nature(entry).waiting == KNOWN_POLL


def _is_send(evidence: Evidence, entry: Entry) -> bool:
    return evidence.nature(entry).effect == Effect.SEND


def _answer(evidence: Evidence, entry: Entry) -> int | None:
    """An outcome's identity: byte for byte, but a receipt without its ids."""
    if entry.outcome is None or _is_send(evidence, entry):
        return evidence.quiet(entry)
    return entry.outcome.digest


def streak(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """The same call with the same answer, skipping other calls but edits; or varied commands with one failure."""
    history = _history(ledger, entry)
    since_edit = takewhile(lambda other: other.key == entry.key or not evidence.is_new_change(other), history)
    same_call = [other for other in since_edit if other.key == entry.key]
    count = 0
    if same_call:
        answer = _answer(evidence, same_call[0] if entry.state == PENDING else entry)
        count = len(list(takewhile(lambda other: _answer(evidence, other) == answer, same_call)))
    if count == _HISTORY:  # Thresholds can be set above the history's length.
        tally = entry.tally or FIRST
        count = max(count, (tally.stale if _is_send(evidence, entry) else tally.identical) - 1)
    if entry.tool.lower() in _SHELLS and len(same_call) < len(history):
        count = max(count, _failing_commands(evidence, entry, history))
    return count + 1


def _failing_commands(evidence: Evidence, entry: Entry, history: list[Entry]) -> int:
    def fails_alike(other: Entry) -> bool:
        failed = other.tool == entry.tool and evidence.has(other, FAILED) and evidence.has(other, TELLING)
        return failed and evidence.quiet(other) == evidence.quiet(history[0])

    tail = list(takewhile(fails_alike, history))
    return len(tail) if len({other.key for other in tail}) > 2 else 0


def call_streak(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    if _is_poll(evidence, entry):
        return 0
    if entry.state == PENDING:
        return streak(evidence, ledger, entry)
    # The warning goes by the calls alone.
    return max(sum(other.key == entry.key for other in _history(ledger, entry)) + 1, (entry.tally or FIRST).unbroken)


def poll_streak(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return streak(evidence, ledger, entry) if _is_poll(evidence, entry) else 0


def alternation(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """A B A B. A refusal needs each side's answer to be constant; the warning does not."""
    earlier = list(ledger.known_to(entry))
    if len(earlier) < 2 or earlier[0].key == entry.key or earlier[1].key != entry.key:
        return 0
    count = 1
    for index, other in enumerate(earlier):
        side = earlier[index % 2]
        if other.key != side.key:
            break
        if entry.state == PENDING and _answer(evidence, other) != _answer(evidence, side):
            break
        count += 1
    return count


def unbroken_unless_exempt(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    if _is_poll(evidence, entry) or _is_send(evidence, entry):
        return 0
    return (entry.tally or FIRST).unbroken


def missing_tool_in_a_row(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    def is_missing(other: Entry) -> bool:
        return other.tool == entry.tool and (other.state == REFUSED or evidence.has(other, NO_SUCH_TOOL))

    tail = list(takewhile(is_missing, ledger.known_to(entry)))
    return len(tail) + 1 if any(evidence.has(other, NO_SUCH_TOOL) for other in tail) else 0
