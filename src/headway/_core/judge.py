"""The theory of the `default` preset, and its tables.

The question is whether the agent has learnt or changed anything since it last made this call.

1. When a call is made again, `CIRCUMSTANCES` looks at what came between. Its signal is the least that this try can
   bring. After nothing at all, that is SAME. After a CHANGE, nothing is known against the call.
2. The try is counted as if it brought that least (`counts.py`). A signal adds one to its own count and to those of the
   signals above it, and clears those below. So the count for SAME is the strictest, and that for UNKNOWN the most
   patient. A wait holds these counts still and starts another, which all stuck polls share.
3. Each row of `RULES` that applies holds one count against its thresholds (`weigh.py`). A sure rule refuses every try.
   A guess refuses one, lets the next run as a probe, and stops the turn only after a probe that brought nothing.
4. When the answer comes, `COMPARISONS` sets it beside the last one. Counts below its signal are cleared. `ECHOES` sets
   it beside the answers of other calls, since a loop may vary its arguments.

In the first three tables, the first row that fits wins. `limits.LIMITS` is asked before `RULES`, under every preset.
"""

from typing import Final

from headway._core import cases
from headway._core.compare import Comparison, Gap, Pair, another_brought, otherwise
from headway._core.echoes import Neighbours
from headway._core.state import Signal
from headway._core.weigh import ONCE_REFUSED, Rule, Scale

SAME, SAME_AFTER_GLANCE, NO_ADVANCE, UNKNOWN, NEWS, CHANGE = Signal
WAIT_FIRST: Final = "wait first, as with `sleep 5`, or ask the user to allow it"

CIRCUMSTANCES: Final = (
    Comparison(Gap.has_outside_change, CHANGE, "A person or another agent changed something."),
    Comparison(Gap.has_many_new_calls, CHANGE, "Even if they only looked, the agent has moved on."),
    Comparison(another_brought(CHANGE), CHANGE, "An edit, or a new call whose effect is unknown."),
    Comparison(another_brought(NEWS), NEWS, "Another repeated call is advancing."),
    Comparison(another_brought(UNKNOWN), UNKNOWN, "Another call's result never came, or cannot be read."),
    Comparison(Gap.lost_the_answer, UNKNOWN, "This call's last result never came."),
    Comparison(another_brought(NO_ADVANCE), NO_ADVANCE, "Another call's answer moved, though it showed no advance."),
    Comparison(Gap.leads_to_new_look, CHANGE, "A handoff or a step back is a means to the next look."),
    Comparison(another_brought(SAME_AFTER_GLANCE), SAME_AFTER_GLANCE, "A new look, or a new attempt that failed."),
    Comparison(Gap.has_new_remark, SAME_AFTER_GLANCE, "Prose beside a command is only supposed to be a remark."),
    Comparison(Gap.asks_for_status, SAME_AFTER_GLANCE, "It may be a poll."),
    Comparison(otherwise, SAME, "Nothing new came between."),
)

COMPARISONS: Final = (
    Comparison(Pair.is_unreadable, UNKNOWN, "It holds an object whose content cannot be seen."),
    Comparison(Pair.is_receipt_for_a_move, NO_ADVANCE, "A key press may do something, and only ever say 'ok'."),
    Comparison(Pair.is_flaky, NO_ADVANCE, "A call that works and fails by turns may do either twice by chance."),
    Comparison(Pair.is_same_but_for_noise, SAME, "Only clocks and ids differ."),
    Comparison(Pair.is_same_but_for_asides, SAME_AFTER_GLANCE, "What differs is only supposed to be the host's frame."),
    Comparison(Pair.works_again, UNKNOWN, "The answer is an old one, but the failures before it have passed."),
    Comparison(Pair.was_seen_before, NO_ADVANCE, "It has had this answer earlier in the turn."),
    Comparison(Pair.piles_up, SAME_AFTER_GLANCE, "Making one edit again only piles it up, whatever the screen shows."),
    Comparison(Pair.names_a_copy, NO_ADVANCE, "It names a new file each time, and the files read alike."),
    Comparison(Pair.only_rotates, NO_ADVANCE, "The one line that changed has come round before, as an advert does."),
    Comparison(Pair.shows_new_state, NEWS, "A line is new, changed or gone, or the picture is another."),
    Comparison(Pair.does_nothing, NO_ADVANCE, "A figure from a call that does nothing is a clock."),
    Comparison(Pair.has_no_baseline, UNKNOWN, "There is nothing yet to measure an advance from."),
    Comparison(Pair.is_unlabelled_receipt, NO_ADVANCE, "From a call that makes something, a bare figure is its id."),
    Comparison(Pair.moves_a_figure, NEWS, "A figure keeps going one way."),
    Comparison(Pair.is_picture, UNKNOWN, "A picture differs, in a way that cannot be read."),
    Comparison(otherwise, NO_ADVANCE, "It differs, but holds nothing new."),
)

ECHOES: Final = (
    Comparison(Neighbours.say_little, NEWS, "Any two calls may get an 'ok', or nothing."),
    Comparison(Neighbours.share_content, SAME, "Another look, or another failed attempt, was told just this."),
    Comparison(Neighbours.share_a_page, SAME, "Another click left the page just as it is."),
    Comparison(otherwise, NEWS, "Different changes may well get one receipt, however long."),
)

RULES: Final = (
    # Its name, when it applies, what it counts, and the counts at which it advises, refuses and stops.
    Rule("unknown_tool_repeat", cases.tool_was_missing, cases.calls_to_missing_tool, 2, 4, 6),
    Rule("generic_repeat", cases.repeats_unchanged, cases.same_in_a_row, 2, 3, 5, Scale.MAIN, on_purpose=WAIT_FIRST),
    Rule("ping_pong", cases.repeats_unchanged, cases.same_in_a_cycle, 2, 3, 5, Scale.MAIN, on_purpose=WAIT_FIRST),
    Rule(
        "passing_failure", cases.repeats_unchanged, cases.passing_failures, 5, 6, 8, Scale.MAIN, on_purpose=WAIT_FIRST
    ),
    Rule("consecutive_repeat", cases.repeats_unchanged, cases.tries_in_a_row, 50, 101, 103, on_purpose=WAIT_FIRST),
    Rule("duplicate_in_step", cases.repeats_unchanged, cases.copies, None, 5, None),
    Rule("known_poll_no_progress", cases.repeats_unchanged, cases.stuck_polls, 11, 21, 23, Scale.POLL, guess=True),
    Rule("stale_repeat", cases.repeats_unchanged, cases.same_after_glances, 3, 5, 7, guess=True),
    Rule("edit_revert", cases.replaces_again, cases.redone_edits, 3, 4, 6, guess=True),
    Rule("same_outcome", cases.follows_an_echo, cases.fruitless_steps, 4, 6, 20, guess=True),
    Rule("near_repeat", cases.follows_variations, cases.variations, 3, 5, 20, guess=True),
    Rule("no_advance", cases.repeats_or_looks_idle, cases.no_advance, 6, 10, 12, guess=True),
    Rule("same_failure", cases.keeps_failing, cases.failures_after_changes, 10, None, None),
    Rule("ignored_refusals", ONCE_REFUSED, cases.refused_steps, None, None, 10, Scale.REFUSALS),
)
"""A sure rule wins over a guess, then a stop over a refusal, and then the rule listed first."""
