"""The plain limits that a user sets on a turn: `[budget]` for all of it, and `max_calls` for one tool."""

from itertools import takewhile
from typing import Final

from headway._core import messages, turn
from headway._core.policy import Budget
from headway._core.state import Entry, Ruling, State

BUDGET: Final = "budget"
MAX_CALLS: Final = "max_calls"
RULES: Final = (BUDGET, MAX_CALLS)

_STOP_AT_CAPPED_STEPS: Final = 10
_SHARE_OF_TOKENS_TO_ADVISE_AT: Final = 0.8


def advice(state: State, budget: Budget) -> Ruling | None:
    """It comes once in a turn, while there is still room to finish."""
    calls, tokens = state.calls_in_turn, state.tokens_in_turn
    if state.advised_of_budget:
        return None
    if budget.calls and calls >= budget.calls - min(max(budget.calls // 10, 2), 10):
        used, limit, unit = calls, budget.calls, "tool calls"
    elif budget.tokens and tokens >= min(
        budget.tokens * _SHARE_OF_TOKENS_TO_ADVISE_AT, budget.tokens - state.last_tokens
    ):
        used, limit, unit = tokens, budget.tokens, "tokens"
    else:
        return None
    state.advised_of_budget = True
    return Ruling(
        "advise", BUDGET, used, messages.BUDGET_NEAR.format(used=used, limit=limit, unit=unit), messages.FINISH
    )


def over_budget(state: State, entry: Entry, budget: Budget, *, may_stop: bool) -> Ruling | None:
    if budget.calls and state.calls_in_turn > budget.calls:
        used, limit, unit = state.calls_in_turn, budget.calls, "tool calls"
    elif budget.tokens and state.tokens_in_turn >= budget.tokens:
        used, limit, unit = state.tokens_in_turn, budget.tokens, "tokens"
    else:
        return None
    reason = messages.BUDGET_SPENT.format(limit=limit, unit=unit)
    if may_stop and any(_was_refused(other, BUDGET) for other in turn.known_to(state, entry)):
        return Ruling("stop", BUDGET, used, reason)
    return Ruling("refuse", BUDGET, used, reason, messages.NO_MORE_CALLS)


def over_cap(state: State, entry: Entry, cap: int | None, *, may_stop: bool) -> Ruling | None:
    """Other tools go on, so only a model that tries nothing else is stopped."""
    if cap is None or state.capped_calls.get(turn.cap_of(entry), 0) < cap:
        return None
    refused = takewhile(lambda other: _was_refused(other, MAX_CALLS), turn.known_to(state, entry))
    left = _STOP_AT_CAPPED_STEPS - 1 - len({other.step for other in refused})
    reason = messages.CAP_REACHED.format(tool=entry.tool, limit=cap)
    if may_stop and left <= 0:
        return Ruling("stop", MAX_CALLS, cap + 1, reason)
    return Ruling("refuse", MAX_CALLS, cap + 1, reason, messages.USE_OTHER_TOOLS, is_last=may_stop and left == 1)


def count_against_cap(state: State, entry: Entry) -> None:
    state.capped_calls[turn.cap_of(entry)] = state.capped_calls.get(turn.cap_of(entry), 0) + 1


def _was_refused(entry: Entry, rule: str) -> bool:
    return entry.objected and entry.ruling is not None and entry.ruling.rule == rule
