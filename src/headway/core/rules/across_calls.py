"""The `default` preset's measures of loops whose calls differ."""

from typing import Final

from headway.core.effects import WAITING
from headway.core.evidence import Evidence
from headway.core.ledger import NOTHING, PENDING, PROGRESS, REFUSED, Entry, Ledger
from headway.core.traits import FAILED, NO_SUCH_TOOL

_STEPS_TO_RECOVER: Final = 8


def echoes(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """Steps in which varied calls to one tool got answers that it had just given, with no news between."""
    if entry.state != PENDING and not entry.echo:
        return 0
    tries = _tries(evidence, ledger, entry)
    if not tries or evidence.nature(entry).waiting >= WAITING or evidence.says_unfinished(tries[0]):
        return 0
    # A call that lacks what all those tries had in common is a change of course.
    common = -1
    for other in tries:
        if other.state != REFUSED:
            common &= evidence.sketch(other)
    if (common & ~evidence.sketch(entry)).bit_count() * 4 > common.bit_count() and common != -1:
        return 0
    return len({other.step for other in tries}) + 1


def _tries(evidence: Evidence, ledger: Ledger, entry: Entry) -> list[Entry]:
    """The echoes that lead up to this call, latest first, and the calls that they echo."""
    tries: list[Entry] = []
    for other in ledger.known_to(entry):
        same_tool = other.tool == entry.tool
        if same_tool and other.echo:
            tries.append(other)
        elif evidence.news(other) != NOTHING:
            if not (tries and same_tool):
                break
            if any(evidence.quiet(other) == evidence.quiet(echo) for echo in tries):
                tries.append(other)
            # Another failure among the failures is no way out.
            if not (evidence.came_to_nothing(other) and evidence.has(tries[0], FAILED)):
                break
        elif other.state != REFUSED and evidence.nature(other).waiting >= WAITING:
            break
    return tries


def missing_tool(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """Steps in which the tool turned out not to exist, with no change between that could have added it."""
    if entry.state != PENDING and not evidence.has(entry, NO_SUCH_TOOL):
        return 0
    steps = {entry.step}
    for other in ledger.known_to(entry):
        if other.tool != entry.tool:
            if evidence.news(other) == PROGRESS:
                break
        elif evidence.has(other, NO_SUCH_TOOL):
            steps.add(other.step)
        else:
            break
    return len(steps)


def refusals(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """Steps with a refusal, when another rule refuses this call too. A wait or a calm stretch forgives them."""
    if entry.ruling is None or entry.state != PENDING:
        return 0
    steps, latest = {entry.step}, entry.step
    for other in ledger.known_to(entry):
        if other.state == REFUSED:
            latest = other.step
            steps.add(latest)
        elif latest - other.step >= _STEPS_TO_RECOVER or evidence.nature(other).waiting >= WAITING:
            break
    return len(steps)
