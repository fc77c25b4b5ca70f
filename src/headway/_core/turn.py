"""What starts a turn, and what the calls do not show."""

from headway._core.ledger import Ledger


def start_turn(state: Ledger, turn_id: str | None, by: str | None = None) -> None:
    if by == "event" and (turn_id is None or turn_id != state.turn_id):
        changed(state)
        state.stopped = None
    if by in ("event", "host"):
        state.turn_id = turn_id or state.turn_id
    else:
        state.start_turn(turn_id)


def changed(state: Ledger) -> None:
    for index in reversed(range(len(state.entries))):
        if state.entries[index].state:
            state.remove(index)


def end_step(state: Ledger) -> None:
    state.step_label = None
