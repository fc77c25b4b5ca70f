"""The measures that rules are made of, each with the words that explain it.

A measure says how many times the agent has now done the thing that it counts, this call included.
It is asked before the call, to refuse, and again once the call is answered, to advise.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

from headway._core.evidence import Evidence
from headway._core.ledger import Entry, Ledger
from headway._core.rules import across_calls, repeats, streaks


class Measure(NamedTuple):
    measure: Callable[[Evidence, Ledger, Entry], int]
    reason: str
    sees_new_calls: bool = False


_SAME = "{tool} was called {count} times with the same arguments, and the answer did not change"
_ANY = "{tool} was called {count} times in a row with the same arguments"
_POLL = "{tool} was still being polled after {count} steps in which nothing advanced"
_MISSING = "{tool} was called {count} times, and there is no such tool"

MEASURES: Final = {
    "same_in_a_row": Measure(repeats.same_in_a_row, _SAME),
    "same_in_a_cycle": Measure(
        repeats.same_in_a_cycle,
        "{tool} came round {count} times in a cycle of calls whose answers did not change",
    ),
    "stale": Measure(
        repeats.stale,
        "{tool} was called {count} times with the same arguments, and only gave answers seen before",
    ),
    "flat": Measure(
        repeats.flat,
        "{tool} kept being called with the same arguments, through {count} steps that showed no advance",
    ),
    "replacements": Measure(repeats.replacements, "{tool} made the same edit {count} times, as it keeps being undone"),
    "stuck_polls": Measure(repeats.stuck_polls, _POLL),
    "unbroken_unless_waiting": Measure(repeats.unbroken_unless_waiting, _ANY),
    "copies": Measure(repeats.copies, "{tool} was called {count} times with the same arguments in one response"),
    "echoes": Measure(
        across_calls.echoes,
        "{tool} was tried {count} times with varied arguments, and the answer did not change",
        True,
    ),
    "missing_tool": Measure(across_calls.missing_tool, _MISSING, True),
    "refusals": Measure(across_calls.refusals, "{count} calls were refused as repeats, the last to {tool}", True),
    "identical_in_a_row": Measure(streaks.identical_in_a_row, _SAME),
    "streak": Measure(streaks.streak, _SAME, True),
    "call_streak": Measure(streaks.call_streak, _SAME, True),
    "poll_streak": Measure(streaks.poll_streak, _POLL),
    "alternation": Measure(streaks.alternation, "{tool} and one other call took turns {count} times"),
    "unbroken_unless_exempt": Measure(streaks.unbroken_unless_exempt, _ANY),
    "missing_tool_in_a_row": Measure(streaks.missing_tool_in_a_row, _MISSING, True),
}
