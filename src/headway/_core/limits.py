"""The rules that hold whether or not the agent is looping: `[budget]`, `max_calls`, `once` and `duplicate_act`.

They have no thresholds to shift and are never probed, so `LIMITS` is a table of its own, asked before the judge's.
"""

from collections.abc import Callable
from itertools import takewhile
from typing import Final, NamedTuple

from msgspec import Struct

from headway._core import ledger, messages, turn
from headway._core.policy import Budget
from headway._core.state import Entry, Ruling, State

BUDGET: Final = "budget"
MAX_CALLS: Final = "max_calls"
RULES: Final = (BUDGET, MAX_CALLS)

_STOP_AT_CAPPED_STEPS: Final = 10
_SHARE_OF_TOKENS_TO_ADVISE_AT: Final = 0.8


class Terms(Struct, gc=False):
    """What the policy and the host say about one call."""

    budget: Budget
    cap: int | None
    may_stop: bool
    has_run: bool
    held_back: bool


class Limit(NamedTuple):
    applies: Callable[[Entry, Terms], object]
    ruling: Callable[[State, Entry, Terms], Ruling | None]


def objection(state: State, entry: Entry, terms: Terms) -> Ruling | None:
    for applies, ruling in LIMITS:
        if applies(entry, terms) and (found := ruling(state, entry, terms)):
            return found
    return None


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


def _made_before(state: State, entry: Entry, terms: Terms) -> Ruling | None:
    return ledger.objection(state, entry, has_run=terms.has_run, held_back=terms.held_back, may_stop=terms.may_stop)


def count_against_cap(state: State, entry: Entry) -> None:
    state.capped_calls[turn.cap_of(entry)] = state.capped_calls.get(turn.cap_of(entry), 0) + 1


def _was_refused(entry: Entry, rule: str) -> bool:
    return entry.objected and entry.ruling is not None and entry.ruling.rule == rule


LIMITS: Final = (
    # When it applies, and its ruling. The first ruling wins.
    # Where a call cannot be refused, the refusal of a later row would let a duplicate run.
    Limit(lambda entry, terms: entry.act and not entry.refusable, _made_before),
    Limit(
        lambda entry, terms: terms.budget.calls or terms.budget.tokens,
        lambda state, entry, terms: over_budget(state, entry, terms.budget, may_stop=terms.may_stop),
    ),
    Limit(
        lambda entry, terms: terms.cap,
        lambda state, entry, terms: over_cap(state, entry, terms.cap, may_stop=terms.may_stop),
    ),
    Limit(lambda entry, terms: entry.act and entry.refusable, _made_before),
)
