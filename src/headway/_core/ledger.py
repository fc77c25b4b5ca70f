"""The acts of a turn, which are remembered for longer than other calls, and the rule `duplicate_act`.

An act that has a receipt is refused until it is undone. A model that has read the refusal may ask again, and gets one
more. Two further refusals, and the turn is ended.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Final, Literal, NamedTuple

from headway._core import acts
from headway._core.answer import quoted
from headway._core.call import CallReader
from headway._core.command import Effect
from headway._core.state import Deed, Entry, State

_MOST_DEEDS: Final = 500
_RECEIPTS_KEPT: Final = 32  # The state is written at every call, so only the latest are kept to be quoted.
_REFUSALS_BEFORE_A_STOP: Final = 2


class Duplicate(NamedTuple):
    action: Literal["allow", "refuse", "stop"]
    made: int
    """How often the act has got a receipt. At 0, the first is in this same step and has yet to answer."""
    receipt: str | None
    may_insist: bool


def undone_by(state: State, call: CallReader, args: object, *, is_act: bool) -> tuple[int, ...]:
    """The keys of the acts that may be made afresh if this call works."""
    deeds = {key: deed for key, deed in state.deeds.items() if not deed.act.once}
    if not deeds or call.effect <= Effect.LOOK:
        return ()
    if acts.switches(call, args):
        return tuple(deeds)
    undoing = acts.undoing(call, args)
    changes = not is_act and any(deed.act.lapses for deed in deeds.values()) and acts.changes_own_work(call, args)
    return tuple(
        key
        for key, deed in deeds.items()
        if (changes and deed.act.lapses) or (undoing and undoing.undoes(deed.act, deed.ids))
    )


def has(state: State, entry: Entry) -> bool:
    """Whether this call is an act that has been made before."""
    return entry.act is not None and entry.act.key in state.deeds and state.deeds[entry.act.key].made > 0


def judge(state: State, entry: Entry, *, is_read: bool) -> Duplicate | None:
    """What to do with an act, if it has been made before. A refusal `is_read` if it will enter the model's history."""
    assert entry.act is not None
    key, deed = entry.act.key, state.deeds.get(entry.act.key)
    running = list(_running(state, entry))
    if any(key in other.undoes for other in running):
        deed = None
    same = [other for other in running if other.act and other.act.key == key]
    # Until its answer shows it, a call that only might be an act is given the benefit of the doubt.
    is_copy = any(other.step == entry.step for other in same) and (entry.act.proof < acts.Proof.ID or bool(deed))
    if not (is_copy or (deed and deed.made)):
        return None
    if key in state.allowed and not entry.act.once:
        return Duplicate("allow", 0, None, may_insist=True)
    deed = deed or _enter(state, entry.act)
    may_insist = not (entry.act.once or deed.insisted or (deed.made and same))
    if may_insist and deed.read_at not in (None, entry.step) and not is_copy:
        return Duplicate("allow", deed.made, deed.receipt, may_insist)
    if deed.refused_at != entry.step and not is_copy:
        deed.refusals, deed.refused_at = deed.refusals + 1, entry.step
    if may_insist and is_read:
        deed.read_at = deed.read_at or entry.step
    stops = deed.refusals > _REFUSALS_BEFORE_A_STOP and not is_copy
    return Duplicate("stop" if stops else "refuse", deed.made, deed.receipt, may_insist and is_read)


def settle(state: State, entry: Entry, text: bytes, error: bool, *, quotes: bool) -> bool:
    """Take a call's answer, and say whether it is a receipt."""
    # A command that edits and then fails its tests has still edited.
    if entry.undoes and (entry.call.effect is Effect.CHANGE_AND_RUN or not acts.has_failed(text, error)):
        for key in entry.undoes:
            state.deeds.pop(key, None)
    if (act := entry.act) is None:
        return False
    deed, ids = state.deeds.get(act.key), acts.receipt_ids(act, text, error)
    if deed and deed.made and deed.read_at is not None and not entry.objected:
        deed.insisted, deed.refusals = True, 0
    if ids is None:
        if deed and not deed.made:
            del state.deeds[act.key]
        return False
    deed = deed or _enter(state, act)
    deed.made, deed.ids = deed.made + 1, ids | deed.ids if deed.made < _RECEIPTS_KEPT else deed.ids
    if deed.made == 1:
        deed.receipt = quoted(text) if quotes else None
        deed.read_at = deed.read_at if deed.read_at == entry.step else None  # Only a copy of this very call counts.
    return True


def _enter(state: State, act: acts.Act) -> Deed:
    deeds = state.deeds
    if len(deeds) >= _MOST_DEEDS:
        del deeds[next((key for key, deed in deeds.items() if not deed.act.once), next(iter(deeds)))]
    if older := next(islice(reversed(deeds.values()), _RECEIPTS_KEPT - 1, None), None):
        older.receipt = None
    deed = deeds[act.key] = Deed(act)
    return deed


def _running(state: State, entry: Entry) -> Iterator[Entry]:
    """The other calls that were let through, and whose results have not come."""
    return (other for other in state.entries if not (other.reported or other.refused or other is entry))
