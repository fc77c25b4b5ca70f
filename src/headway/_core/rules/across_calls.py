"""The `default` preset's measures of loops whose calls differ."""

from functools import reduce
from operator import and_
from typing import Final

from headway._core.effects import WAITING
from headway._core.evidence import Evidence
from headway._core.ledger import NOTHING, PENDING, PROGRESS, REFUSED, Entry, Ledger
from headway._core.traits import NO_SUCH_TOOL

_STEPS_TO_RECOVER: Final = 8


def echoes(evidence: Evidence, ledger: Ledger, entry: Entry) -> int:
    """Steps in which varied calls to one tool got nowhere, most of them with an answer it had just given."""
    if entry.state != PENDING and not entry.echo:
        return 0
    tries = _fruitless_tries(evidence, ledger, entry)
    echoed = [other for other in tries if other.echo]
    if 2 * len(echoed) < len(tries) or not echoed:
        return 0
    if evidence.nature(entry).waiting >= WAITING or evidence.says_unfinished(echoed[0]):
        return 0
    # A call that lacks what all those tries had in common is a change of course.
    sketches = [evidence.sketch(other) for other in echoed if other.state != REFUSED]
    common = reduce(and_, sketches) if sketches else 0
    if (common & ~evidence.sketch(entry)).bit_count() * 4 > common.bit_count():
        return 0
    return len({other.step for other in tries}) + 1


def _fruitless_tries(evidence: Evidence, ledger: Ledger, entry: Entry) -> list[Entry]:
    """This tool's calls since the last news, latest first, and the call that first got their answer."""
    tries: list[Entry] = []
    for other in ledger.known_to(entry):
        same_tool = other.tool == entry.tool
        if other.echo or evidence.news(other) == NOTHING:
            if other.state != REFUSED and evidence.nature(other).waiting >= WAITING:
                break
            tries += [other] if same_tool else []
        elif not (tries and same_tool):
            break
        elif evidence.came_to_nothing(other):  # Another failure is no way out.
            tries.append(other)
        else:
            tries += [other] if any(evidence.same_answer(other, echo) for echo in tries) else []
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
    """Steps with a refusal, when another rule refuses this call too. An edit, a wait or calm forgives them."""
    if entry.ruling is None or entry.state != PENDING:
        return 0
    steps, latest = {entry.step}, entry.step
    for other in ledger.known_to(entry):
        if other.state == REFUSED:
            latest = other.step
            steps.add(latest)
        elif latest - other.step >= _STEPS_TO_RECOVER or _heeds_a_refusal(evidence, other):
            break
    return len(steps)


def _heeds_a_refusal(evidence: Evidence, entry: Entry) -> bool:
    return evidence.nature(entry).waiting >= WAITING or evidence.is_new_change(entry)
