"""What the model and the person are told. Every sentence must be true of the call that it is said of."""

import re
from typing import Final

from headway._core.judge import Finding
from headway._core.policy import Wording
from headway._core.state import Ruling
from headway._core.verdict import Verdict

MARK: Final = "[headway] "
"""Opens every message, however it is reworded, so that a replay can tell our words from a tool's."""
NOT_KEPT: Final = "(not kept)"

REASONS: Final = {
    "same": "{tool} ran {times} with the same arguments, and the answer did not change",
    "cycle": "{tool} ran {times} in a cycle of calls whose answers did not change",
    "stale": "{tool} ran {times} in the same way, and nothing but small details changed",
    "no advance": "{tool} ran {times} with the same arguments, and no advance could be seen in its results",
    "no news": "{tool} is part of a run of {steps} that changed nothing and brought nothing new",
    "poll": "{tool} is still being polled after {steps} in which nothing advanced",
    "in a row": "{tool} ran {times} in a row with the same arguments",
    "copies": "{tool} was asked for {tries} times with the same arguments in one response",
    "undone": "{tool} made the same edit {times}, so it keeps being undone",
    "same failure": "{tool} has failed in the same way {times}, with changes between",
    "varied": "{tool} ran {times} with varied arguments, and kept getting the same answer",
    "no such tool": "{tool} was tried {times}, and there is no such tool",
    "refusals": "calls were refused as repeats in {steps}, and now {tool} is repeated again",
    "often": "{tool} ran {times} with the same arguments",
    "alternation": "{tool} and one other call took turns, and ran {times} between them",
}
BUDGET_NEAR: Final = "this turn has used {used} of its budget of {limit} tool calls"
BUDGET_SPENT: Final = "this turn has used its budget of {limit} tool calls"
TEXT_REPEATS: Final = "the response had begun to repeat itself within {count} characters"
REPLIES_REPEAT: Final = "{count} replies in a row made no call and said nothing new"

_WAYS_OUT: Final = "change the arguments, use another tool, wait deliberately, or tell the user what blocks you"
_ASK: Final = "To repeat it on purpose, ask the user to allow it."
_WAIT: Final = "To repeat it on purpose, wait first, as with `sleep 5`, or ask the user to allow it."
_LIFTED_BY_A_WAIT: Final = ("same", "cycle", "in a row")
FINISH: Final = "Finish what you can, and tell the user what is done and what is left."


def reason_of(finding: Finding, tool: str, *, ran: bool) -> str:
    """A count takes in the call being judged, so one that did not run is left out again."""
    tries, runs = finding.case.count.tries, finding.case.count.ran - (not ran)
    steps = tries - (not ran)
    return REASONS[finding.case.reason].format(
        tool=tool,
        tries=tries,
        times="once" if runs == 1 else f"{runs} times",
        steps="1 step" if steps == 1 else f"{steps} steps",
    )


def outlook_of(finding: Finding, *, ran: bool, refusable: bool, waits_help: bool) -> str:
    """For advice, when the refusal will come. For a refusal, how to get the call to run."""
    rule, case = finding.rule, finding.case
    if finding.action == "advise" and (refusable or rule.refuse_at is None):
        if rule.refuse_at is None:
            return "That may not be the place to change, so look at the failure afresh."
        if case.reason in ("often", "alternation"):
            return f"If its answer stays the same, it will be refused from try {rule.refuse_at}."
        left = rule.refuse_at - case.count.tries - 1
        when = "the next try will be refused" if left <= 0 else f"it will be refused after {left} more at most"
        return f"If nothing changes, {when}. If you need something else, {_WAYS_OUT}."
    if finding.action == "stop":
        return f"In the next turn, {_WAYS_OUT}."
    if ran:
        return f"{'If you go on, the turn will be ended. ' if rule.stop_at else ''}Instead, {_WAYS_OUT}."
    if rule.guess:
        on_purpose = "To repeat it on purpose, make the call again: it will run once, to see if it brings news."
    else:
        on_purpose = _WAIT if waits_help and case.reason in _LIFTED_BY_A_WAIT else _ASK
    return f"To go on, {_WAYS_OUT}. {on_purpose}"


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
