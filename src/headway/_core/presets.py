"""The presets: lists of rules, each a measure and the counts at which it advises, refuses and stops.

The gravest action wins, and among equals the rule listed first.
"""

from enum import Enum, auto
from typing import Final

from msgspec import Struct


class Scale(Enum):
    """How a rule answers to thresholds that were not set for it by name."""

    MAIN = auto()
    POLL = auto()
    OTHER = auto()
    REFUSALS = auto()


class Rule(Struct, frozen=True):
    name: str
    measure: str
    """A key of `rules.MEASURES`."""
    advise_at: int | None
    refuse_at: int | None
    stop_at: int | None
    scale: Scale = Scale.OTHER


class Preset(Struct, frozen=True):
    rules: tuple[Rule, ...]
    skips_remarks: bool = False

    @property
    def main(self) -> Rule:
        return next(rule for rule in self.rules if rule.name == "generic_repeat")


PRESETS: Final = {
    "default": Preset(
        (
            Rule("unknown_tool_repeat", "missing_tool", 2, 4, 6),
            Rule("known_poll_no_progress", "stuck_polls", 11, 21, 23, Scale.POLL),
            Rule("generic_repeat", "same_in_a_row", 2, 3, 5, Scale.MAIN),
            Rule("ping_pong", "same_in_a_cycle", 2, 3, 5, Scale.MAIN),
            Rule("stale_repeat", "stale", 3, 5, 7),
            Rule("edit_revert", "replacements", 3, 4, 6),
            Rule("same_outcome", "echoes", 4, 6, 10),
            Rule("no_advance", "flat", 6, 10, 12),
            Rule("consecutive_repeat", "unbroken_unless_waiting", 50, 101, 103),
            Rule("duplicate_in_step", "copies", None, 5, None),
            Rule("ignored_refusals", "refusals", None, None, 10, Scale.REFUSALS),
        ),
        skips_remarks=True,
    ),
    "redcode": Preset((Rule("generic_repeat", "identical_in_a_row", None, 3, 5, Scale.MAIN),)),
    "openclaw": Preset(
        (
            Rule("unknown_tool_repeat", "missing_tool_in_a_row", None, 11, 21),
            Rule("global_circuit_breaker", "streak", None, None, 31),
            Rule("known_poll_no_progress", "poll_streak", 11, 21, 31, Scale.POLL),
            Rule("ping_pong", "alternation", 10, 20, 30, Scale.MAIN),
            Rule("generic_repeat", "call_streak", 11, 21, 31, Scale.MAIN),
            Rule("consecutive_repeat", "unbroken_unless_exempt", 11, 21, 31),
            Rule("ignored_refusals", "refusals", None, None, 11, Scale.REFUSALS),
        )
    ),
}
