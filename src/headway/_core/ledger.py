"""The acts of a turn, which are remembered for longer than other calls, and the rule `duplicate_act`.

An act that has a receipt is refused until it is undone. A model that has read the refusal may ask again, and gets one
more. Two further refusals, and the turn is ended.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Final

from headway._core import acts, messages
from headway._core.answer import quoted
from headway._core.call import CallReader
from headway._core.command import Effect
from headway._core.state import Deed, Entry, Ruling, State

_MOST_DEEDS: Final = 500
_RECEIPTS_KEPT: Final = 32  # The state is written at every call, so only the latest are kept to be quoted.
_REFUSALS_BEFORE_A_STOP: Final = 2


def relate(state: State, entry: Entry, call: CallReader, args: object) -> None:
    """Note on a new entry which of the turn's acts its answer may lift."""
    entry.undoes = undone_by(state, call, args, is_act=entry.act is not None)


def undone_by(state: State, call: CallReader, args: object, *, is_act: bool) -> tuple[int, ...]:
    """The keys of the acts that may be made afresh if this call works, or if this look finds that they failed."""
    deeds = {key: deed for key, deed in state.deeds.items() if not deed.act.once}
    if not deeds or call.effect < Effect.LOOK:
        return ()
    if call.effect is Effect.LOOK:
        names = acts.looked_up(call, args)
        return tuple(key for key, deed in deeds.items() if not names.isdisjoint(deed.ids))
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


def objection(state: State, entry: Entry, *, has_run: bool, held_back: bool, may_stop: bool) -> Ruling | None:
    """The ruling on an act that has been made before. The model never reads a refusal that is `held_back`."""
    act = entry.act
    if act is None or (act.key in state.allowed and not act.once):
        return None
    running = list(_running(state, entry))
    is_being_undone = any(act.key in other.undoes and other.call.effect > Effect.LOOK for other in running)
    deed = None if is_being_undone else state.deeds.get(act.key)
    same = [other for other in running if other.act and other.act.key == act.key]
    # Until its answer shows it, a call that only might be an act is given the benefit of the doubt.
    is_copy = any(other.step == entry.step for other in same) and (act.proof < acts.Proof.ID or deed is not None)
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
        receipt=deed.receipt,
        is_last=may_stop and deed.refusals == _REFUSALS_BEFORE_A_STOP and not (stops or has_run or may_insist),
    )


def settle(state: State, entry: Entry, text: bytes, error: bool, *, quotes: bool) -> bool:
    """Take a call's answer, and say whether it is a receipt."""
    if entry.undoes and _has_undone(entry.call.effect, text, error):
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
        if deed.read_at != entry.step:  # An earlier refusal was of a try that came to nothing, so it offers no second.
            deed.read_at = None
    return True


def _has_undone(effect: Effect, text: bytes, error: bool) -> bool:
    if effect <= Effect.LOOK:
        return not error and acts.fell_through(text)
    # A command that edits and then fails its tests has still edited.
    return effect is Effect.CHANGE_AND_RUN or not acts.has_failed(text, error)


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
