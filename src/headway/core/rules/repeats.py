"""The `default` preset's measures of one repeated call. `progress` keeps the counts that they read."""

from headway.core.effects import MAYBE_WAITING, WAITING
from headway.core.evidence import Evidence
from headway.core.ledger import Entry, Ledger
from headway.core.progress import FIRST


def _same(evidence: Evidence, entry: Entry) -> int:
    tally = entry.tally or FIRST
    if tally.waited or tally.excused or evidence.nature(entry).waiting == MAYBE_WAITING:
        return 0
    return tally.same


def same_in_a_row(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return _same(evidence, entry) if (entry.tally or FIRST).unbroken > 1 else 0


def same_in_a_cycle(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return _same(evidence, entry) if (entry.tally or FIRST).unbroken == 1 else 0


def stale(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    tally = entry.tally or FIRST
    return 0 if tally.waited or tally.excused else tally.stale


def flat(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    tally = entry.tally or FIRST
    if tally.waited or tally.flat == 1:
        return 0
    holder = next((other for other in reversed(ledger.entries) if _has_trend(other, entry.key)), None)
    trend = holder and holder.tally and holder.tally.trend
    crept = trend.samples_since_creep() if trend else None
    return tally.flat if crept is None else min(tally.flat, crept + 1)


def _has_trend(entry: Entry, key: int) -> bool:
    return entry.key == key and entry.tally is not None and entry.tally.trend is not None


def stuck_polls(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return (entry.tally or FIRST).waited


def unbroken_unless_waiting(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    tally = entry.tally or FIRST
    return 0 if tally.waited or evidence.nature(entry).waiting >= WAITING else tally.unbroken


def copies(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    return (entry.tally or FIRST).copies
