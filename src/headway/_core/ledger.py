"""The acts of a turn, which are remembered for longer than other calls, and the rule `duplicate_act`.

An act that has a receipt is refused until it is undone. A model that has read the refusal may ask again, and gets one
more. Two further refusals, and the turn is ended.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Final

from headway._core import acts, messages, receipts
from headway._core.act_names import Proof
from headway._core.answer import Excerpt
from headway._core.call import CallReader
from headway._core.command import Effect
from headway._core.lifting import LaterCall
from headway._core.state import Deed, Entry, Ruling, State

_MOST_DEEDS: Final = 500
_RECEIPTS_KEPT: Final = 32  # The state is written at every call, so only the latest are kept to be quoted.
_REFUSALS_BEFORE_A_STOP: Final = 2


def relate(state: State, entry: Entry, call: CallReader, args: object) -> None:
    """Note on a new entry which of the turn's acts its answer may lift."""
    later = LaterCall(call, args, is_act=entry.act is not None)
    own = entry.act and entry.act.key  # No act lifts itself, whatever its words.
    deeds = [(key, deed) for key, deed in state.deeds.items() if not (deed.act.once or key == own)]
    entry.undoes = tuple(key for key, deed in deeds if later.lifts(deed))
    entry.mentions = tuple(key for key, deed in deeds if later.mentions(deed))


def has(state: State, entry: Entry) -> bool:
    """Whether this call is an act that has been made before."""
    return entry.act is not None and entry.act.key in state.deeds and state.deeds[entry.act.key].made > 0


def objection(state: State, entry: Entry, *, has_run: bool, held_back: bool, may_stop: bool) -> Ruling | None:
    """The ruling on an act that has been made before. The model never reads a refusal that is `held_back`."""
    act = entry.act
    if act is None or (act.key in state.allowed and not act.once):
        return None
    running = list(_running(state, entry))
    is_being_undone = any(act.key in other.undoes for other in running)
    deed = None if is_being_undone else state.deeds.get(act.key)
    same = [other for other in running if other.act and other.act.key == act.key]
    # Until its answer shows it, a call that only might be an act is given the benefit of the doubt.
    is_copy = any(other.step == entry.step for other in same) and (act.proof < Proof.ID or deed is not None)
    if not (is_copy or (deed and deed.made)):
        return None
    deed = deed or _enter(state, act)
    may_insist = not (act.once or deed.insisted or (deed.made and same))
    if may_insist and deed.read_at not in (None, entry.step) and not is_copy:
        return None
    if deed.refused_at != entry.step and not is_copy:
        deed.refusals, deed.refused_at = deed.refusals + 1, entry.step
    may_insist &= entry.refusable and not held_back
    if may_insist:
        deed.read_at = deed.read_at or entry.step
    may_stop &= not is_copy
    if has_run:  # All that is left is to say so, and to end the turn if that is not heeded.
        stops = may_stop and deed.made > 1
    else:  # Ending the turn is the only way to keep a call that cannot be refused from running.
        stops = not entry.refusable or (may_stop and deed.refusals > _REFUSALS_BEFORE_A_STOP)
    return Ruling(
        "stop" if stops else "refuse",
        acts.DUPLICATE_ACT,
        max(deed.made, 1) + 1,
        messages.reason_for_duplicate(entry.tool, deed.made, ran=has_run),
        messages.outlook_for_duplicate(deed.made, ran=has_run, stops=stops, may_insist=may_insist),
        receipt=deed.receipt and str(deed.receipt),
        is_last=may_stop and deed.refusals == _REFUSALS_BEFORE_A_STOP and not (stops or has_run or may_insist),
    )


def settle(state: State, entry: Entry, text: bytes, error: bool, *, quotes: bool) -> bool:
    """Take a call's answer, and say whether it is a receipt."""
    if entry.undoes or entry.mentions:
        _lift(state, entry, text, error)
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
        deed.receipt = Excerpt(text, entry.call) if quotes else None  # type: ignore[assignment]
        if deed.read_at != entry.step:  # An earlier refusal was of a try that came to nothing, so it offers no second.
            deed.read_at = None
    return True


def _lift(state: State, entry: Entry, text: bytes, error: bool) -> None:
    # Only an undoing has to work: a script that fails may have changed much, and a person's "no" is an answer.
    # What follows its first sentence is no failure, as in "Deleted. This cannot be undone."
    failed = entry.call.effect > Effect.LOOK and receipts.has_failed(text.partition(b". ")[0], error)
    lifted = {key for key in state.deeds.keys() & entry.undoes if state.deeds[key].act.lapses or not failed}
    if entry.mentions and receipts.fell_through(text):
        lifted.update(entry.mentions)
    for key in lifted:
        state.deeds.pop(key, None)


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
