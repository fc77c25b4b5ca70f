"""What a rule is, and how its count becomes advice, a refusal, a probe or a stop."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import takewhile
from typing import Final, Literal, NamedTuple

from msgspec import Struct

from headway._core.state import Count, Entry, State
from headway._core.turn import known_to

ONCE_REFUSED: Final = None
"""In place of a condition: the rule applies to a call that a sure rule refuses."""


class Scale(Enum):
    """How a rule answers to thresholds that were not set for it by name."""

    MAIN = auto()
    POLL = auto()
    OTHER = auto()
    REFUSALS = auto()


class Case(Struct, frozen=True, gc=False):
    """What a rule has against a call."""

    reason: str
    """A sentence, with the placeholders of `messages.reason_of`."""
    count: Count
    """It takes in the call itself."""
    last_try: Entry | None = None
    """The earlier call that this one repeats. A stop needs that one to have been refused, or probed."""
    advice: str | None = None
    """What advice goes on to say, if not when the refusal will come."""


class Rule(Struct, frozen=True):
    """Its two functions are asked before a call runs, and again once `entry.answer` is there."""

    name: str
    applies: Callable[[State, Entry], bool] | None
    """Asked of every call, so it should be quick."""
    case: Callable[[State, Entry], Case | None]
    advise_at: int | None
    refuse_at: int | None
    stop_at: int | None
    scale: Scale = Scale.OTHER
    guess: bool = False
    on_purpose: str = "ask the user to allow it"
    """How the model can get a refused call to run."""


class Finding(NamedTuple):
    action: Literal["advise", "refuse", "probe", "stop"]
    rule: Rule
    case: Case


class Rulebook:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)
        self._conditions = tuple({rule.applies: None for rule in self.rules if rule.applies})

    def applying_to(self, state: State, entry: Entry) -> list[Rule]:
        """A condition that several rows share is asked once."""
        holding: tuple[object, ...] = ()
        for condition in self._conditions:
            if condition(state, entry):
                holding += (condition,)
        return self._rows_of(holding) if holding else []

    def _rows_of(self, conditions: tuple[object, ...]) -> list[Rule]:
        return [rule for rule in self.rules if rule.applies in conditions]

    def weigh(self, state: State, entry: Entry, rules: list[Rule], *, recurs: bool) -> Finding | None:
        """Whether to refuse a call, probe it or stop the turn. A loop that `recurs` ended the last scheduled turn."""
        found = _objections(state, entry, rules, recurs)
        if any(not finding.rule.guess for finding in found):
            found += _objections(state, entry, self._rows_of((ONCE_REFUSED,)), recurs)
        return min(found, key=lambda finding: (finding.rule.guess, finding.action != "stop"), default=None)


def advice(state: State, entry: Entry, rules: list[Rule]) -> Finding | None:
    """A rule advises at its threshold, and at every tenth try from there until it refuses."""
    for rule in rules:
        if rule.advise_at and (case := rule.case(state, entry)):
            tries = case.count.tries
            if tries == rule.advise_at or tries in range(rule.advise_at, rule.refuse_at or 0, 10):
                return Finding("advise", rule, case)
    return None


def still_holds(state: State, entry: Entry, rules: list[Rule], name: str) -> bool:
    """For a call that ran in spite of a ruling: whether its answer bears the ruling out."""
    named = (rule for rule in rules if rule.name == name)
    return any((case := rule.case(state, entry)) and case.count.tries >= (rule.refuse_at or 2) for rule in named)


def _objections(state: State, entry: Entry, rules: list[Rule], recurs: bool) -> list[Finding]:
    found = []
    for rule in rules:
        limit = rule.refuse_at or rule.stop_at
        if limit and (case := rule.case(state, entry)) and case.count.tries >= limit:
            action = _action(state, entry, rule, case, recurs)
            if rule.refuse_at or action == "stop":
                found.append(Finding(action, rule, case))
    return found


def _action(state: State, entry: Entry, rule: Rule, case: Case, recurs: bool) -> Literal["refuse", "probe", "stop"]:
    """For a call that is past a rule's limit."""
    stop_is_due = rule.stop_at is not None and (recurs or case.count.tries >= rule.stop_at)
    probes = rule.guess and not (recurs and stop_is_due)
    rulings = [case.last_try and case.last_try.ruling]
    if probes or case.last_try is None:  # What the rule did in the last step counts too, to whichever call.
        last_step = takewhile(lambda other: other.step == entry.step - 1, known_to(state, entry))
        rulings += [other.ruling for other in last_step if other.ruling and other.ruling.rule == rule.name]
    lately = {ruling.action for ruling in rulings if ruling}
    was_refused = not lately.isdisjoint(("refuse", "stop"))
    if probes and was_refused:
        return "probe"
    return "stop" if stop_is_due and ("probe" in lately if probes else was_refused) else "refuse"
