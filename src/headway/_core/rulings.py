"""From counts to a ruling, and from a ruling to a verdict in words."""

from itertools import islice
from typing import Final

from msgspec.structs import replace

from headway._core import messages
from headway._core.echoes import ECHO_REACH
from headway._core.evidence import Evidence
from headway._core.ledger import REFUSED, Entry, Ledger, Ruling
from headway._core.presets import PRESETS, Rule
from headway._core.rules import MEASURES
from headway._core.settings import Settings
from headway._core.verdict import Verdict

_ADVICE_EVERY: Final = 10


def rule_before(evidence: Evidence, ledger: Ledger, entry: Entry, rules: tuple[Rule, ...]) -> None:
    """Set the entry's ruling if a rule refuses it."""
    for rule in rules:
        measure = MEASURES[rule.measure]
        if entry.tally is None and not measure.sees_new_calls:
            continue
        count = measure.measure(evidence, ledger, entry)
        if rule.stop_at is not None and count >= rule.stop_at and _was_warned(ledger, entry, rule):
            entry.ruling = Ruling(rule.name, count, stops=True)
            return
        if rule.refuse_at is not None and count >= rule.refuse_at and entry.ruling is None:
            entry.ruling = Ruling(rule.name, count)


def rule_after(evidence: Evidence, ledger: Ledger, entry: Entry, rules: tuple[Rule, ...]) -> None:
    """Set the entry's ruling if a rule has advice on it."""
    for rule in rules:
        measure = MEASURES[rule.measure]
        if rule.advise_at is None or (entry.tally is None and not measure.sees_new_calls):
            continue
        count = measure.measure(evidence, ledger, entry)
        if count >= rule.advise_at and (count - rule.advise_at) % _ADVICE_EVERY == 0:
            entry.ruling = Ruling(rule.name, count)
            return


def _was_warned(ledger: Ledger, entry: Entry, rule: Rule) -> bool:
    """Whether the model has seen a refusal of this call, or one just before that was about the same loop."""
    last = ledger.last_time(entry)
    if last is not None and last.state == REFUSED:
        return True
    recent = islice(ledger.known_to(entry), ECHO_REACH)
    refused_by = {other.ruling.rule for other in recent if other.state == REFUSED and other.ruling}
    return bool(refused_by) if last is None or entry.ruling else rule.name in refused_by


def verdict_of(settings: Settings, entry: Entry, call_id: str, args: str, *, ran: bool) -> Verdict:
    ruling = entry.ruling
    if ruling is None:
        return Verdict("allow", call_id)
    rules = PRESETS[settings.preset].rules
    # A ledger in a store can outlive a change of preset.
    measure = next((rule.measure for rule in rules if rule.name == ruling.rule), "streak")
    reason = MEASURES[measure].reason.format(tool=entry.tool, count=ruling.count)
    message = messages.render(
        settings.messages,
        "stop" if ruling.stops else "advice" if ran else "refusal",
        ran=ran,
        tool=entry.tool,
        count=ruling.count,
        rule=ruling.rule,
        reason=reason,
        args=args,
        answer=entry.excerpt or (messages.NOT_KEPT if entry.outcome else "(none yet)"),
    )
    action = "stop" if ruling.stops else "allow" if ran else "refuse"
    return Verdict(action, call_id, message, ruling.rule, ruling.count, reason)  # type: ignore[arg-type]


def held_stop(stopped: Verdict, call_id: str) -> Verdict:
    return replace(stopped, call_id=call_id, message=messages.after_stop(stopped.reason))
