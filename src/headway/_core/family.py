"""An agent and its sub-agents work on one world, so a change by any of them is progress for the others.

The head of the family keeps a list of the latest changes. A sub-agent catches up with it at each call.
"""

from headway._core import turn
from headway._core.evidence import may_have_changed
from headway._core.state import Family, State

_CHANGES_KEPT = 32
_HEAD = 0


def join(state: State) -> tuple[str | None, Family]:
    """For the parent of a sub-agent: its own parent if it has one, and the changes that it knows of."""
    state.family = state.family or Family()
    return state.parent, state.family


def catch_up(state: State, member: int, family: Family) -> None:
    """For a sub-agent, with the list that the head keeps."""
    unseen = family.count - state.family_seen
    if unseen and not (0 < unseen <= len(family.latest) and all(by == member for _, by in family.latest[-unseen:])):
        turn.changed(state)
    state.family_seen = family.count


def change_made(state: State, call_id: str) -> int | None:
    """What identifies the change that this call made, if it may have made one."""
    entry = turn.find(state, call_id)
    if entry is None or entry.answer is None or not may_have_changed(state, entry):
        return None
    return entry.call.key ^ entry.answer.quiet


def share(head: State, change: int | None, member: int = _HEAD) -> None:
    """The same change again is none, or two agents that each repeat an edit would excuse each other."""
    family = head.family
    if family is None or change is None or any(change == known for known, _ in family.latest):
        return
    head.family = Family(family.count + 1, (*family.latest, (change, member))[-_CHANGES_KEPT:])
    if member != _HEAD:
        turn.changed(head)
