"""What the model and the person are told. Every sentence must be true of the call that it is said of."""

import re
from typing import Final

from msgspec.structs import replace

from headway._core.policy import Wording
from headway._core.state import Entry, Ruling, State
from headway._core.turn import before
from headway._core.verdict import Verdict
from headway._core.weigh import Finding

MARK: Final = "[headway] "
"""Opens every message, however it is reworded, so that a replay can tell our words from a tool's."""
NOT_KEPT: Final = "(not kept)"

BUDGET_NEAR: Final = "this turn has used {used} of its budget of {limit} {unit}"
BUDGET_SPENT: Final = "this turn has used its budget of {limit} {unit}"
NO_MORE_CALLS: Final = "No more calls will run in it. Tell the user what is done and what is left."
CAP_REACHED: Final = "{tool} has used its limit of {limit} calls in this turn"
USE_OTHER_TOOLS: Final = "Go on with what you have, or with other tools."
TEXT_REPEATS: Final = "the response had begun to repeat itself within {count} characters"
REPLIES_REPEAT: Final = "{count} replies in a row made no call and said nothing new"

_RAN_ONCE: Final = "{tool} already ran once with {same_arguments}, and nothing new has come since"
_WAYS_OUT: Final = "change the arguments, use another tool, wait deliberately, or tell the user what blocks you"
_TRY_AGAIN: Final = "make the call again: it will run once, to see if it brings news"
_LAST_WARNING: Final = (
    "If you go on like this, the turn will be ended. "
    "If you have no other way, tell the user what you found, and what is still unknown."
)
FINISH: Final = "Finish what you can, and tell the user what is done and what is left."


def reason_of(state: State, entry: Entry, finding: Finding, *, ran: bool, has_noise: bool) -> str:
    """A count takes in the call being judged, even if it did not run. "The same" is said only if it is so to the byte.

    With `has_noise`, the user's patterns were cut from the answers, so equal digests do not show equal answers.
    """
    count, latest = finding.case.count, [other for other in (entry, *before(state, entry)) if not other.refused]
    runs, steps = count.ran - (not ran), count.tries - (not ran)
    tries = [other for other in latest if other.call.key == entry.call.key][: count.ran]
    since_first_try = (other for other in latest if other.step >= tries[-1].step)
    answers = {(other.call.key, other.answer.digest) for other in since_first_try if other.answer}
    unchanged = len(answers) == len(dict(answers)) and not has_noise
    of_tool = [other.answer for other in latest if other.tool == entry.tool][: count.ran]
    one_answer = len({answer.digest for answer in of_tool if answer}) == 1 and not has_noise
    is_one_answer = runs == 1 and "{did_not_change}" in finding.case.reason
    return (_RAN_ONCE if is_one_answer else finding.case.reason).format(
        tool=entry.tool,
        tries=count.tries,
        times="once" if runs == 1 else f"{runs} times",
        steps="1 step" if steps == 1 else f"{steps} steps",
        same_arguments=f"{'' if len({each.call.spelling for each in tries}) == 1 else 'nearly '}the same arguments",
        same_answer=f"{'' if one_answer else 'much '}the same answer",
        did_not_change=f"did not change{'' if unchanged else ' beyond details such as times and ids'}",
    )


def outlook_of(finding: Finding, *, ran: bool, refusable: bool) -> str:
    """For advice, when the refusal will come. For a refusal, how to get the call to run."""
    rule, case = finding.rule, finding.case
    if finding.action == "advise" and (refusable or rule.refuse_at is None):
        if case.advice or rule.refuse_at is None:
            return (case.advice or "").format(refuse_at=rule.refuse_at)
        left = rule.refuse_at - case.count.tries - 1
        when = "the next try will be refused" if left <= 0 else f"it will be refused after {left} more at most"
        return f"If nothing changes, {when}. If you need something else, {_WAYS_OUT}."
    if finding.action == "stop":
        return f"In the next turn, {_WAYS_OUT}."
    if ran:
        return f"{'If you go on, the turn will be ended. ' if rule.stop_at else ''}Instead, {_WAYS_OUT}."
    return f"To go on, {_WAYS_OUT}. To repeat it on purpose, {_TRY_AGAIN if rule.guess else rule.on_purpose}."


def reason_for_duplicate(tool: str, made: int, *, ran: bool) -> str:
    """`made` counts the earlier receipts. With none, the first call is in this same response."""
    if made == 0:
        return f"{tool} was asked to do the same thing more than once in one response"
    times = "once" if made + ran == 1 else f"{made + ran} times"
    return f"{tool} {'' if ran else 'already '}ran {times} in this turn to do the same thing, and it worked"


def outlook_for_duplicate(made: int, *, ran: bool, stops: bool, may_insist: bool) -> str:
    if ran:
        return "Do not do it again, and tell the user that it was done more than once."
    if stops:
        return "Tell the user what is done and what is left."
    way_out = "That is done, so go on to what is left, or give your answer" if made else "One call is enough"
    if may_insist:
        return f"{way_out}. If you ask for it once more, it will run and make a second one."
    return f"{way_out}. If another is really wanted, ask the user."


def with_last_warning(ruling: Ruling) -> Ruling:
    """After the stop the model may get no chance to speak, so it is asked for its account now."""
    return replace(ruling, outlook=f"{ruling.outlook} {_LAST_WARNING}") if ruling.is_last else ruling


def render(wording: Wording, ruling: Ruling, *, ran: bool, tool: str, args: str, answer: str | None) -> str:
    stops = ruling.action == "stop"
    template = wording.stop if stops else wording.advice if ran else wording.refusal
    if template is not None:
        text = template.format(
            tool=tool, count=ruling.count, rule=ruling.rule, reason=ruling.reason, args=args, answer=answer or NOT_KEPT
        )
    elif ran:
        text = f"{'The turn is ended: ' if stops else ''}{ruling.reason}. {ruling.outlook}"
    else:
        lines = [f"This call did not run{', and the turn is ended' if stops else ''}: {ruling.reason}."]
        if not stops:  # A stop is stored, and arguments may hold a secret that no mask knows.
            lines.append(f"Arguments: {args}")
        if answer is not None:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", answer))])
            lines += ["The answer you already have, in the tool's own words:", fence, answer, fence]
        text = "\n".join([*lines, ruling.outlook])
    return MARK + (" ".join(text.split()) if ran else text)  # Advice is one line, which `without_advice` can find.


def after_stop(reason: str | None) -> str:
    return f"{MARK}This call did not run, because the turn is ended: {reason}."


def text_stop(reason: str) -> str:
    return f"{MARK}The turn is ended: {reason}."


def final_line(wording: Wording, stop: Verdict) -> str:
    """What the person reads when a turn is ended."""
    if wording.final is None:
        return f"{MARK}The turn was ended: {stop.reason}."
    return wording.final.format(count=stop.count, rule=stop.rule, reason=stop.reason)
