"""The `default` preset's measures of one repeated call. `progress` keeps the counts that they read."""

from headway._core.effects import MAYBE_WAITING, WAITING
from headway._core.evidence import Evidence
from headway._core.ledger import NOTHING, PROGRESS, REFUSED, WOBBLE, Entry, Ledger
from headway._core.progress import FIRST
from headway._core.traits import FAILED, TELLING


def _is_open(evidence: Evidence, ledger: Ledger, entry: Entry) -> bool:
    """Whether the same outcome again is no sign of a loop: a poll, a redone change, or a scroll that says "ok"."""
    tally = entry.tally or FIRST
    if tally.waited or tally.excused:
        return True
    last = ledger.last_time(entry) if evidence.nature(entry).moves else None
    return last is not None and not evidence.has(last, TELLING)


def _same(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    same = (entry.tally or FIRST).same
    if same == 1 or evidence.nature(entry).waiting == MAYBE_WAITING or _is_open(evidence, ledger, entry):
        return 0
    return same


def same_in_a_row(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return _same(evidence, ledger, entry) if (entry.tally or FIRST).unbroken > 1 else 0


def same_in_a_cycle(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return _same(evidence, ledger, entry) if (entry.tally or FIRST).unbroken == 1 else 0


def stale(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return 0 if _is_open(evidence, ledger, entry) else (entry.tally or FIRST).stale


def replacements(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """Times that one replacement was made, whatever came between. It can only work again once it was undone."""
    tally = entry.tally or FIRST
    if tally.identical < 3 or not evidence.nature(entry).replaces:
        return 0
    last = ledger.last_time(entry)
    # A refusal is lifted by progress, as any other is.
    if last is None or evidence.has(last, FAILED) or (last.state == REFUSED and tally.since == PROGRESS):
        return 0
    return (last.tally or FIRST).identical + 1


def flat(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """Steps without an advance: this call's own or, once it has come round twice, everyone's."""
    tally = entry.tally or FIRST
    if tally.waited or tally.flat < 3:
        return 0
    steps = {entry.step}
    for other in ledger.known_to(entry):
        if evidence.news(other) not in (NOTHING, WOBBLE):
            break
        steps.add(other.step)
    return max(tally.flat, len(steps))


def stuck_polls(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return (entry.tally or FIRST).waited


def unbroken_unless_waiting(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    tally = entry.tally or FIRST
    return 0 if tally.waited or evidence.nature(entry).waiting >= WAITING else tally.unbroken


def copies(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return (entry.tally or FIRST).copies
