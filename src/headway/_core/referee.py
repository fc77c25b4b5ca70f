"""The life of a call in the ledger: checked, then answered, lost or cancelled.

Each method changes nothing but the ledger that it is given, so a store may retry it on a fresh copy.
"""

from typing import Final

from msgspec.structs import replace

from headway._core import messages, progress, rulings
from headway._core.calls import HELD_BYTES, Call
from headway._core.canonical import printable
from headway._core.echoes import ECHO_REACH, is_echo
from headway._core.evidence import Evidence
from headway._core.ledger import ANSWERED, LOST, PENDING, REFUSED, WINDOW, Entry, Ledger
from headway._core.outcomes import outcome_of
from headway._core.profile import Profiles
from headway._core.settings import Settings
from headway._core.traits import NO_SUCH_TOOL
from headway._core.verdict import Verdict

Decision = tuple[Verdict, str | None]
"""A verdict and, if it is an intervention that has not been announced before, the tool's name."""

_NO_RESULT: Final = b"(no result)"


class Referee:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.profiles = Profiles(settings)
        self.evidence = Evidence(self.profiles)

    def check(self, ledger: Ledger, call: Call, call_id: str | None, step: str | None) -> Decision:
        if call_id is not None and call.key in ledger.sightings:
            twin = self._checked_already(ledger, call, call_id, step)
            if twin is not None:
                return self._verdict(twin, call), None
        if ledger.stopped is not None:
            ledger.calls += 1
            return rulings.held_stop(ledger.stopped, call_id or f"headway-{ledger.calls}"), call.profile.name
        entry = self._admit(ledger, call, call_id, step)
        if entry.ruling is None:
            return Verdict("allow", entry.id), None
        self._refuse(ledger, entry)
        verdict = self._verdict(entry, call)
        if entry.ruling.stops:
            ledger.stopped = verdict if self.settings.excerpts else self._verdict(entry, None)
        return verdict, entry.tool

    def record(
        self,
        ledger: Ledger,
        text: bytes,
        error: bool,
        call_id: str | None,
        call: Call | None,
        step: str | None,
    ) -> Decision:
        entry = _awaiting(ledger, call) if call_id is None else ledger.find(call_id)
        if call is not None and (entry is None or _is_another_call(ledger, entry, call, step)):
            return self._record_unchecked(ledger, text, error, call_id, call, step)
        if entry is None:
            return Verdict("allow", call_id or ""), None
        if entry.state == REFUSED:  # What the host reports is our own refusal.
            entry.reported = True
            too_late = entry.ruling is not None and entry.ruling.too_late
            return self._verdict(entry, None, ran=True) if too_late else Verdict("allow", entry.id), None
        if entry.reported:
            return self._verdict(entry, None, ran=True), None
        entry.reported = True
        if self._settle(ledger, entry, text, error, ANSWERED):
            rulings.rule_after(self.evidence, ledger, entry, self.profiles[entry.tool].rules)
            if entry.ruling is not None:
                return self._verdict(entry, None, ran=True), entry.tool
        return Verdict("allow", entry.id), None

    def cancel(self, ledger: Ledger, call_id: str) -> None:
        entry = ledger.find(call_id)
        if entry is not None and entry.state in (PENDING, LOST):
            ledger.remove(next(index for index, other in enumerate(ledger.entries) if other is entry))

    def _checked_already(self, ledger: Ledger, call: Call, call_id: str, step: str | None) -> Entry | None:
        """The entry of which this check is a second firing, if it is one."""
        twin = ledger.find(call_id)
        if twin is None or twin.key != call.key or twin.reported or twin.state == LOST:
            return None
        if step is not None:
            return twin if step == ledger.step_label and twin.step == ledger.step else None
        # No result settles a refused call. But where the id has served before, it tells nothing.
        reused = twin.state == REFUSED and any(other.id == call_id for other in ledger.before(twin))
        return None if reused else twin

    def _admit(self, ledger: Ledger, call: Call, call_id: str | None, step: str | None) -> Entry:
        if step != ledger.step_label if step is not None else not (ledger.pending and _step_is_open(ledger)):
            if ledger.pending:
                self._give_up_waiting(ledger)
            ledger.step += 1
            ledger.step_label = step
        ledger.calls = number = ledger.calls + 1
        ledger.pending += 1
        key, sightings = call.key, ledger.sightings
        entry = Entry(call_id or f"headway-{number}", ledger.step, call.profile.name, key, call.identity)
        if len(call.identity) > HELD_BYTES:
            self.evidence.seal_call(entry)
        if len(ledger.entries) >= WINDOW:
            ledger.remove(0)
        ledger.entries.append(entry)
        if key in sightings:
            sightings[key] += 1
            progress.open_tally(self.evidence, ledger, entry)
        else:
            sightings[key] = 1
            if number > ledger.alert_until:
                return entry
        rulings.rule_before(self.evidence, ledger, entry, call.profile.rules)
        return entry

    def _give_up_waiting(self, ledger: Ledger) -> None:
        for entry in ledger.entries:
            if entry.state == PENDING:
                self._settle(ledger, entry, _NO_RESULT, False, LOST)

    def _refuse(self, ledger: Ledger, entry: Entry) -> None:
        """Keep the call in its streak, as if it had got the answer that it was refused for."""
        entry.state = REFUSED
        ledger.pending -= 1
        if entry.tally and entry.ruling:
            progress.settle_refused(entry.tally, entry.ruling.count)
        ledger.alert_until = ledger.calls + ECHO_REACH
        same_tool = (other for other in ledger.known_to(entry) if other.tool == entry.tool)
        source = ledger.last_time(entry) or (None if entry.tally else next(same_tool, None))
        if source is not None and source.outcome is not None:
            self.evidence.seal_outcome(source)
            entry.outcome, entry.excerpt, entry.echo = replace(source.outcome), source.excerpt, source.echo
            if entry.tally and source.tally:
                entry.tally.trend, source.tally.trend = source.tally.trend, None

    def _settle(self, ledger: Ledger, entry: Entry, text: bytes, error: bool, state: int) -> bool:
        """Give the entry its outcome, and say whether any rule could care."""
        if entry.state == PENDING:
            ledger.pending -= 1
        entry.state = state
        profile = self.profiles[entry.tool]
        compared = text
        for pattern in profile.noise:
            compared = pattern.sub("", compared.decode("utf-8", "replace")).encode()
        entry.outcome = outcome = outcome_of(compared, error)
        roughs = ledger.roughs
        suspect = error or outcome.rough in roughs or outcome.byte_sum == ledger.last_byte_sum
        ledger.last_byte_sum = outcome.byte_sum
        roughs.append(outcome.rough)
        if len(roughs) > ECHO_REACH:
            del roughs[0]
        if entry.tally is not None:
            progress.settle_tally(self.evidence, ledger, entry, compared)
        elif not (suspect or profile.quotes_first_answer):
            return False
        if suspect and state == ANSWERED:
            entry.echo = entry.echo or is_echo(self.evidence, ledger, entry)
            if entry.echo or (error and outcome.has(NO_SUCH_TOOL)):
                ledger.alert_until = ledger.calls + ECHO_REACH
            elif not (entry.tally or profile.quotes_first_answer):
                return False
        if self.settings.excerpts:
            entry.excerpt = messages.clipped(text)
        return True

    def _record_unchecked(
        self, ledger: Ledger, text: bytes, error: bool, call_id: str | None, call: Call, step: str | None
    ) -> Decision:
        """A call that the host reports only afterwards. Advice stands in for a refusal, and a stop follows."""
        if ledger.stopped is not None:
            return replace(ledger.stopped, call_id=call_id or ""), None
        entry = self._admit(ledger, call, call_id, step)
        refusal, entry.ruling = entry.ruling, None
        if refusal is None:
            return self.record(ledger, text, error, entry.id, None, None)
        entry.reported = True
        self._settle(ledger, entry, text, error, ANSWERED)
        if self.evidence.news(entry) or not (entry.tally or entry.echo):
            return Verdict("allow", entry.id), None
        entry.state, entry.ruling = REFUSED, replace(refusal, too_late=True)
        verdict = self._verdict(entry, None, ran=True)
        if refusal.stops:
            ledger.stopped = verdict
        return verdict, entry.tool

    def _verdict(self, entry: Entry, call: Call | None, *, ran: bool = False) -> Verdict:
        args = messages.NOT_KEPT if call is None or entry.ruling is None else messages.clipped(call.args)
        return rulings.verdict_of(self.settings, entry, printable(entry.id), args, ran=ran)


def _step_is_open(ledger: Ledger) -> bool:
    """Without a step from the host, a step lasts while the latest call that was let through is pending.

    Going by the latest keeps one lost result from merging all later steps.
    """
    latest = next(entry for entry in reversed(ledger.entries) if entry.state != REFUSED)
    return latest.state == PENDING


def _awaiting(ledger: Ledger, call: Call | None) -> Entry | None:
    """For a host without call ids: the entry that a result belongs to."""
    open_entries = [entry for entry in ledger.entries if not entry.reported and (call is None or entry.key == call.key)]
    pending = (entry for entry in open_entries if entry.state == PENDING)
    latest = (entry for entry in open_entries[-1:] if entry.state == LOST or entry.step == ledger.step)
    return next(pending, None) or next(latest, None)


def _is_another_call(ledger: Ledger, entry: Entry, call: Call, step: str | None) -> bool:
    """Whether the provider has reused a settled call's id."""
    return entry.reported and (entry.key != call.key or step not in (None, ledger.step_label))
