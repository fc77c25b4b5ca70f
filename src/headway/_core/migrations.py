"""Bring a stored state of an older format up to the next one.

They work on plain data with the numbers of their own day, so that no later change to the state can alter them.
"""

from typing import Any, Final

_Fields = dict[str, Any]

# Format 1 knew its fields by their order alone.
_LEDGER: Final = "entries _ _ _ calls _ step step_label _ turn_id stopped"
_ENTRY: Final = "id step tool key _ state outcome tally nature _ news echo excerpt ruling reported"
_NATURE: Final = "effect waits moves_on replaces counts"
_OUTCOME: Final = "digest _ _ size error _ quiet lines traits"
_TRAITS: Final = {"failed": 1, "unfinished": 2, "no_such_tool": 4, "not_run": 16}
_TELLING, _LOST, _REFUSED, _PROGRESS = 8, 2, 3, 4
_EFFECTS: Final = dict(enumerate((0, 2, 3, 5, 6, 7)))
_SIGNALS: Final = dict(enumerate((1, 2, 3, 5, 5)))


def from_1(ledger: list[Any]) -> _Fields:
    state, entries = _named(_LEDGER, ledger), list[_Fields]()
    for each in state["entries"]:
        _add_entry(entries, _named(_ENTRY, each))
    refused = [each["call"]["key"] for each in entries if each.get("ruling", {}).get("action") in ("refuse", "stop")]
    return state | {"entries": entries, "calls_in_turn": len(entries), "last_refused": (refused or [None])[-1]}


def from_2(state: _Fields) -> _Fields:
    """Fields that format 3 no longer has are left in, and ignored."""
    for entry in state.get("entries", ()):
        entry["looks_idle"] = entry.get("suspect", False)
        if track := entry.get("track"):
            track["after_redone_edit"] = track.get("excused", False)
    if state.get("last_refused") is not None:
        state["loops"] = {state.get("incident") or "earlier": [state["last_refused"]]}
    return state | {"resumed": state.get("patient_with")}


MIGRATIONS: Final[dict[int, Any]] = {1: from_1, 2: from_2}


def _named(names: str, values: list[Any]) -> _Fields:
    return dict(zip(names.split(), values, strict=False))


def _add_entry(entries: list[_Fields], old: _Fields) -> None:
    call = _named(_NATURE, old["nature"])
    call |= {"key": old["key"], "effect": _EFFECTS.get(call["effect"], 3)}
    entry = {name: old[name] for name in ("id", "step", "tool", "echo", "reported")}
    entry |= {"call": call, "refused": old["state"] == _REFUSED}
    entries.append(entry)
    if old["ruling"]:
        rule, count, stops, ran_anyway = old["ruling"]
        action = "stop" if stops else "refuse" if entry["refused"] else "advise"
        reason = f"{old['tool']} was repeated, and brought nothing new"
        entry["ruling"] = {"action": action, "rule": rule, "count": count, "reason": reason}
        entry["refused"] &= not ran_anyway
    if old["outcome"] and old["state"] != _LOST:
        answer = entry["answer"] = _named(_OUTCOME, old["outcome"])
        answer |= {name: bool(answer["traits"] & bit) for name, bit in _TRAITS.items()}
        answer |= {"bare": answer["quiet"], "gist": answer["quiet"], "excerpt": old["excerpt"]}
        answer["substance"] = 2 if answer["traits"] & _TELLING else 1
    if old["tally"]:
        entry["track"] = _track(old["tally"], [each for each in entries if each["call"]["key"] == old["key"]])
        entry["signal"] = _SIGNALS.get(old["news"])


def _track(tally: list[Any], tries: list[_Fields]) -> _Fields:
    def count(number: int) -> _Fields:
        return {"tries": number, "ran": number - sum(entry["refused"] for entry in tries[-number:])}

    in_a_row, identical, same, stale, flat, waited, copies, since, excused, *_ = tally
    # Format 1 went on counting through a wait, where the counts now stand still.
    numbers = () if waited else (same, stale, flat, flat)
    return {
        "tries": len(tries),
        "counts": {signal: count(number) for signal, number in enumerate(numbers, 1) if number > 1},
        "in_a_row": count(in_a_row),
        "identical": count(identical),
        "copies": copies,
        "polls": count(waited) if waited else None,
        "after_change": since == _PROGRESS,
        "excused": excused,
    }
