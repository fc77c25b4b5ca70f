"""Turns, steps and ids: which calls the guard remembers, and which of them the model had seen the results of."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Final
from zlib import crc32

from headway._core.acts import DUPLICATE_ACT
from headway._core.call import Call
from headway._core.state import Entry, Family, Recurring, State

WINDOW: Final = 80
"""Enough to span two passes of a 32-call cycle in any order."""
REACH: Final = 8
"""How many calls back a call is compared with different ones."""
STARTERS: Final = (None, "person", "schedule", "event", "host")
_MOST_ALLOWED: Final = 200
_MOST_LOOPS: Final = 8


def start_turn(state: State, turn_id: str | None, by: str | None = None) -> None:
    if turn_id is not None and turn_id == state.turn_id:
        return
    if by in ("event", "host"):
        state.turn_id = turn_id or state.turn_id
        if by == "event":
            state.stopped = state.replies = None
            waited(state, 0)
        return
    loop = [entry for entry in state.entries if entry.objected] if state.stopped or state.incident else []
    if state.scheduled:
        subjects = [subject_of(entry) for entry in loop]
        turns = loop[-1].ruling.turns if loop and loop[-1].ruling else 0
        state.recurring = Recurring(sorted(set(subjects)), turns) if loop else None
    state.resumed = loop[-1].call.key if loop and by == "person" else None
    state.turn_id, state.scheduled, state.calls_in_turn = turn_id, by == "schedule", 0
    state.advised_of_budget, state.notes = False, {}
    state.tokens_in_turn, state.last_tokens, state.deeds, state.capped_calls = 0, 0, {}, {}
    state.family = state.family and Family(state.family.count)
    forget_calls(state)


def forget_calls(state: State) -> None:
    """What has been done stays done, so acts are not forgotten, but their refusals are."""
    for deed in state.deeds.values():
        deed.read_at, deed.refusals = None, 0
    state.entries.clear()
    state.latest.clear()
    state.step_label = state.replies = state.stopped = state.incident = None
    state.observed = state.has_echo = state.has_variation = state.has_missing_tool = False


def changed(state: State) -> None:
    state.deeds = {key: deed for key, deed in state.deeds.items() if not deed.act.lapses}
    if state.entries:
        state.entries[-1].then_changed = True


def missed(state: State) -> None:
    """A fault kept something from the guard. It may have been an edit, an undoing, or a reply that was news."""
    changed(state)
    state.deeds = {key: deed for key, deed in state.deeds.items() if deed.act.once}
    state.replies = None


def waited(state: State, seconds: float) -> None:
    if state.entries:
        state.entries[-1].then_waited = (state.entries[-1].then_waited or 0) + seconds


def spent(state: State, tokens: int) -> None:
    state.tokens_in_turn += tokens
    state.last_tokens = tokens


def end_step(state: State) -> None:
    state.step_ended = True


def note(state: State, kind: str, value: bytes) -> bytes | None:
    replaced, state.notes[kind] = state.notes.get(kind), value
    return replaced


def note_loop(state: State, entry: Entry, incident: str) -> None:
    """Remember a refused call with the rest of its cycle: the repeated calls since its last try."""
    last = last_try(state, entry)
    cycle = takewhile(lambda other: other is not last, before(state, entry)) if last else ()
    subjects = {*state.loops.pop(incident, ()), subject_of(entry), *(each.call.key for each in cycle if each.track)}
    state.loops = {**dict(list(state.loops.items())[1 - _MOST_LOOPS :]), incident: sorted(subjects)[-WINDOW:]}


def allow(state: State, incident: str | None = None) -> bool:
    """Let the calls of a loop repeat for the rest of the conversation. By default, those of the latest loop."""
    subjects = state.loops.get(incident or next(reversed(state.loops), ""))
    if not subjects:
        return False
    state.allowed = [*(key for key in state.allowed if key not in subjects), *subjects][-_MOST_ALLOWED:]
    state.stopped = None
    return True


def is_allowed(state: State, entry: Entry) -> bool:
    return bool(state.allowed) and (entry.call.key in state.allowed or crc32(entry.tool.encode()) in state.allowed)


def subject_of(entry: Entry) -> int:
    """What a loop is known by in another turn: the call, or the tool where the calls vary."""
    if entry.act and entry.ruling and entry.ruling.rule == DUPLICATE_ACT:
        return entry.act.key
    return entry.call.key if entry.track else crc32(entry.tool.encode())


def cap_of(entry: Entry) -> str:
    """What `max_calls` counts together: the calls of one tool, or those that one `[[match]]` fits."""
    return entry.tool if entry.match is None else f"match {entry.match}"


def admit(state: State, tool: str, call: Call, call_id: str | None, step: str | None) -> tuple[Entry, Entry | None]:
    """Add a call. With its entry comes the latest earlier one for the same call."""
    if state.step_ended or (step != state.step_label if step is not None else not _step_is_open(state)):
        state.step += 1
        state.step_label, state.step_ended = step, False
    state.calls += 1
    state.calls_in_turn += 1
    entries, latest = state.entries, state.latest
    if len(entries) >= WINDOW:
        oldest = entries.pop(0)
        if latest.get(oldest.call.key) is oldest:
            del latest[oldest.call.key]
    entry = Entry(call_id or f"headway-{state.calls}", state.step, tool, call)
    entries.append(entry)
    previous = latest.get(call.key)
    latest[call.key] = entry
    return entry, previous


def cancel(state: State, call_id: str) -> None:
    entry = find(state, call_id)
    if entry is not None and not (entry.reported or entry.refused):
        if (previous := next(before(state, entry), None)) is not None:
            previous.then_changed |= entry.then_changed
            previous.then_waited = previous.then_waited if entry.then_waited is None else entry.then_waited
        state.entries = [other for other in state.entries if other is not entry]
        state.calls_in_turn -= 1
        if cap_of(entry) in state.capped_calls:
            state.capped_calls[cap_of(entry)] -= 1
        state.latest.clear()
        state.latest.update({other.call.key: other for other in state.entries})


def find(state: State, call_id: str) -> Entry | None:
    for entry in reversed(state.entries):
        if entry.id == call_id:
            return entry
    return None


def before(state: State, entry: Entry) -> Iterator[Entry]:
    """The entries that came before this one, latest first."""
    earlier = reversed(state.entries)
    for other in earlier:
        if other is entry:
            break
    return earlier


def known_to(state: State, entry: Entry) -> Iterator[Entry]:
    """The entries of earlier steps, whose results the model had seen when it made this call. Latest first."""
    return (other for other in before(state, entry) if other.step != entry.step)


def last_try(state: State, entry: Entry) -> Entry | None:
    """The same call, in the latest earlier step that had it."""
    if entry.track is not None:
        key, step = entry.call.key, entry.step
        for other in before(state, entry):
            if other.call.key == key and other.step != step:
                return other
    return None


def pending(state: State) -> list[Entry]:
    """The calls of this step that were let through, and whose results have not come."""
    return [entry for entry in state.entries if entry.step == state.step and not (entry.reported or entry.refused)]


def checked_already(state: State, key: int, call_id: str, step: str | None) -> Entry | None:
    """The entry of which this check is a second firing, if it is one."""
    twin = find(state, call_id)
    if twin is None or twin.call.key != key or twin.reported:
        return None
    if step is not None:
        return twin if step == state.step_label and twin.step == state.step and not state.step_ended else None
    if not twin.refused:
        return twin if twin.step == state.step else None
    # No result settles a refused call. But where the id has served before, it tells nothing.
    return None if any(other.id == call_id for other in before(state, twin)) else twin


def awaiting(state: State, key: int | None) -> Entry | None:
    """For a host without call ids: the entry that a result belongs to."""
    unreported = [entry for entry in state.entries if not entry.reported and key in (None, entry.call.key)]
    running = (entry for entry in unreported if entry.step == state.step and not entry.refused)
    latest = (entry for entry in unreported[-1:] if not entry.refused or entry.step == state.step)
    return next(running, None) or next(latest, None)


def _step_is_open(state: State) -> bool:
    """Without a step from the host, a step lasts while the latest call that was let through is pending.

    Going by the latest keeps one lost result from merging all later steps.
    """
    for entry in reversed(state.entries):
        if not entry.refused:
            return entry.step == state.step and not entry.reported
    return False
