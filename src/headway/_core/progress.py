"""Keeping the counts: what a repeated call inherits when it is made, and what its outcome clears."""

from typing import Final

from headway._core import outcomes
from headway._core.effects import WAITING
from headway._core.evidence import Evidence
from headway._core.ledger import (
    CREEP,
    GLANCE,
    NOTHING,
    PROGRESS,
    REFUSED,
    WOBBLE,
    Entry,
    Ledger,
    Tally,
)
from headway._core.noise import quieten
from headway._core.shell import Effect
from headway._core.traits import FAILED
from headway._core.trend import Trend

_GLANCES_THAT_ADD_UP: Final = 3
_OUTCOMES_REMEMBERED: Final = 6
FIRST: Final = Tally()
"""The counts of a call that is not a repeat."""


def open_tally(evidence: Evidence, ledger: Ledger, entry: Entry) -> None:
    """Count a repeated call as it is made."""
    tally = entry.tally = Tally()
    previous = next(ledger.before(entry))
    if previous.key == entry.key:
        tally.unbroken = (previous.tally or FIRST).unbroken + 1
    latest = next(other for other in ledger.before(entry) if other.key == entry.key)
    entry.nature = latest.nature
    tally.identical = (latest.tally or FIRST).identical + 1
    if latest.step == entry.step:
        tally.copies = (latest.tally or FIRST).copies + 1
    last = ledger.last_time(entry)
    if last is None:
        return
    earlier = last.tally or FIRST
    tally.seen = earlier.seen
    paused = _look_between(evidence, ledger, entry, last, tally)
    if tally.since == PROGRESS:
        tally.copies = 1 if latest is not previous and _changed_since(evidence, ledger, latest) else tally.copies
        return
    if tally.since < CREEP:
        tally.flat = earlier.flat + 1
    if tally.since <= GLANCE:
        tally.stale = earlier.stale + 1
        # A glance does not lift a refusal.
        if tally.since == NOTHING or last.state == REFUSED:
            tally.same = earlier.same + 1
    if paused or evidence.nature(entry).waiting >= WAITING or evidence.says_unfinished(last):
        tally.waited = _steps_waited(evidence, ledger, entry)


def _changed_since(evidence: Evidence, ledger: Ledger, latest: Entry) -> bool:
    for other in reversed(ledger.entries):
        if other is latest:
            break
        if evidence.news(other) == PROGRESS:
            return True
    return False


def _look_between(evidence: Evidence, ledger: Ledger, entry: Entry, last: Entry, tally: Tally) -> bool:
    """Note what happened since the call was last made, and say whether the agent waited."""
    glances, paused = 0, False
    for other in ledger.before(entry):
        if other is last:
            break
        if other.state == REFUSED or other.key == entry.key:
            continue
        news = evidence.news(other)
        glances += news == GLANCE
        tally.since = PROGRESS if glances > _GLANCES_THAT_ADD_UP else max(tally.since, news)
        if tally.since == PROGRESS:
            break
        nature = evidence.nature(other)
        paused = paused or nature.waiting >= WAITING
        if nature.effect >= Effect.CHANGE and other.tally and other.tally.since == PROGRESS:
            tally.excused = evidence.nature(entry).effect != Effect.CHANGE
    return paused


def _is_pause(evidence: Evidence, entry: Entry) -> bool:
    nature = evidence.nature(entry)
    return nature.effect == Effect.IDLE and nature.waiting >= WAITING


def _steps_waited(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """Steps of polling since the last news, this one included. A pause between two polls is not a step."""
    steps = {entry.step}
    pausing = _is_pause(evidence, entry)
    for other in ledger.known_to(entry):
        if not pausing and _is_pause(evidence, other):
            continue
        if pausing and not _is_pause(evidence, other):
            break  # The poll that it belongs to does the counting.
        news = evidence.news(other)
        if other.tally and other.tally.waited:
            return len(steps - {other.step}) + other.tally.waited
        steps.add(other.step)
        if news not in (NOTHING, WOBBLE) and (other.tally or not evidence.says_unfinished(other)):
            break
    return len(steps)


def settle_refused(tally: Tally, refused_at: int) -> None:
    """A refused call stays in the streak that it was refused for. Nothing bears out the shorter ones."""
    if tally.copies == 1:
        tally.same -= 1 < tally.same < refused_at
        tally.stale -= 1 < tally.stale < refused_at


def settle_tally(evidence: Evidence, ledger: Ledger, entry: Entry, text: bytes) -> None:
    """Clear the counts that a repeated call's outcome does not bear out."""
    tally, outcome = entry.tally, entry.outcome
    assert tally is not None and outcome is not None
    same_call = (other for other in ledger.before(entry) if other.key == entry.key and other.outcome)
    last = next(same_call, None)
    if last is None or last.outcome is None:
        tally.identical = 1
        return
    earlier = last.tally or FIRST
    if last.tally:
        tally.trend, last.tally.trend = last.tally.trend, None
    entry.news = NOTHING
    if outcome.digest == last.outcome.digest:
        tally.identical = earlier.identical + 1
        entry.echo = last.echo
        if outcome.error == last.outcome.error:  # Whatever was worked out holds for both.
            entry.outcome = last.outcome
        return
    tally.identical = 1
    if tally.since == PROGRESS and not (outcome.rough == last.outcome.rough and outcome.may_match(last.outcome)):
        # After a change, another outcome is to be expected and needs no study.
        entry.news, tally.trend = (NOTHING if outcome.digest in tally.seen else CREEP), None
        tally.seen = (*tally.seen, last.outcome.digest)[-_OUTCOMES_REMEMBERED:]
        return
    quiet = quieten(outcomes.examined_part(text), receipt=evidence.gives_receipts(entry), failure=outcome.has(FAILED))
    outcome.quiet = outcomes.digest_of_lines(quiet) if len(text) <= outcomes.EXAMINED_BYTES else outcome.digest
    last_quiet = evidence.quiet(last)
    if outcome.quiet == last_quiet:
        entry.echo = last.echo
        return
    tally.same = 1
    known = outcome.quiet in tally.seen or outcome.digest in tally.seen
    tally.seen = (*tally.seen, last_quiet or 0)[-_OUTCOMES_REMEMBERED:]
    if not known:
        entry.news = _follow_trend(evidence, entry, tally, quiet, unread=len(text) > outcomes.EXAMINED_BYTES)
    if entry.news != NOTHING:
        tally.stale = 1
    if entry.news >= CREEP:
        tally.flat, tally.waited = 1, min(tally.waited, 1)


def _follow_trend(evidence: Evidence, entry: Entry, tally: Tally, quiet: bytes, *, unread: bool) -> int:
    trend = tally.trend = tally.trend or Trend()
    # A bare number from a poll or a gauge is its progress. From a call that looks at nothing, it is a clock.
    nature = evidence.nature(entry)
    idle = nature.effect == Effect.IDLE
    moved = trend.take(quiet, bare_figures=nature.gauges or (tally.waited > 0 and not idle))
    if trend.samples == 1:
        return WOBBLE if idle else CREEP
    if unread:
        return PROGRESS
    if nature.effect >= Effect.CHANGE and not tally.waited and moved.new_words * 10 < moved.words:
        return NOTHING  # Making one change again only piles it up, whatever figure grows.
    if moved.new_words or moved.figure_advances:
        return PROGRESS
    return CREEP if moved.figure_creeps else WOBBLE
