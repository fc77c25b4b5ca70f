"""The life of a call: checked, then answered, refused or cancelled. It turns the judge's findings into verdicts.

Each method changes nothing but the state that it is given, so a store may retry it on a fresh copy.
"""

from itertools import islice
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from headway._core import counts, family, ledger, limits, messages, turn, weigh
from headway._core.acts import DUPLICATE_ACT
from headway._core.answer import HELD_BYTES, Answer, AnswerReader, Excerpt, Substance, clipped, quoted
from headway._core.call import Call, command_in
from headway._core.canonical import printable
from headway._core.evidence import may_have_changed
from headway._core.frame import FAMILIES_KEPT, EdgesReader
from headway._core.lazy import facts_of
from headway._core.outline import unveiled
from headway._core.policy import Settings, is_on
from headway._core.profile import Prepared, Profile, Profiles
from headway._core.replies import Replies, Reply
from headway._core.state import Entry, Ruling, State
from headway._core.verdict import Status, Verdict
from headway._core.weigh import Finding, Rule

_HELD_ARGUMENT_BYTES: Final = 12_000
_BEYOND_DOUBT: Final = (*limits.RULES, DUPLICATE_ACT)
_LONGEST_SUBJECT: Final = 2000


class Notice(Struct, gc=False):
    """What listeners are told beside the verdict."""

    tool: str
    subject: str | None = None
    command: bool = False
    incident: str | None = None
    turns: int = 1
    held_back: bool = False


Decision = tuple[Verdict, Notice | None]
"""With a notice if the verdict is an intervention that has not been announced before."""


class Referee:
    def __init__(self, settings: Settings, *, observing: bool = False) -> None:
        self.settings = settings
        self.profiles = Profiles(settings)
        self.observing = observing
        self._has_budget = bool(settings.budget.calls or settings.budget.tokens)
        self._may_stop = settings.mode != "refuse-only"

    def check(
        self,
        state: State,
        given: Prepared,
        call_id: str | None,
        step: str | None,
        refusable: bool = True,
        held_back: bool = False,
    ) -> Decision:
        stop = self._stop_in_force(state)
        if call_id is not None and given.call.key in state.latest:
            twin = turn.checked_already(state, given.call.key, call_id, step)
            if twin is not None:
                return self._verdict(twin, given) if twin.refused else Verdict("allow", twin.id), None
        if stop is not None:
            state.calls += 1
            message = messages.after_stop(stop.reason)
            held = replace(stop, call_id=call_id or f"headway-{state.calls}", message=message, quote=None)
            return held, None if self.observing else self._notice(given, state.incident)
        entry = self._admit(state, given, call_id, step, runs_anyway=not refusable, held_back=held_back)
        ruling = entry.ruling
        if ruling is None or not entry.objected or (ruling.action == "refuse" and not refusable):
            return Verdict("allow", entry.id), None
        counts.count_refusal(state, entry, ruling.count)
        self._note_objection(state, entry)
        return self._verdict(entry, given), self._notice(given, ruling.incident, ruling.turns)

    def record(
        self, state: State, text: bytes, error: bool, call_id: str | None, given: Prepared | None, step: str | None
    ) -> Decision:
        entry = (
            turn.awaiting(state, given.call.key if given else None) if call_id is None else turn.find(state, call_id)
        )
        if given is not None and (entry is None or _is_another_call(state, entry, given, step)):
            # The host reports this call only now that it has run. Advice stands in for a refusal, and a stop follows.
            if stop := self._stop_in_force(state):
                return replace(stop, call_id=call_id or ""), None
            entry = self._admit(state, given, call_id, step, runs_anyway=True, has_run=True)
        if entry is None:
            return Verdict("allow", call_id or ""), None
        if entry.refused:  # What the host reports is our own refusal.
            entry.reported = True
            return Verdict("allow", entry.id), None
        if entry.reported:
            return self._verdict(entry, None), None
        entry.reported = True
        profile = self.profiles[entry.tool, entry.match]
        rules = self._take_answer(state, entry, profile, text, error)
        if state.family is not None and state.parent is None:
            family.share(state, family.change_made(state, entry.id))
        if entry.ruling is None:
            entry.ruling = limits.advice(state, self.settings.budget) if self._has_budget else None
            if rules and entry.ruling is None and (finding := weigh.advice(state, entry, rules)):
                entry.ruling = _in_incident(state, entry, _ruling(state, entry, profile, finding, ran=True))
        elif entry.objected:  # It ran in spite of a refusal, and its answer shows whether the refusal was right.
            if entry.ruling.rule in _BEYOND_DOUBT or weigh.still_holds(state, entry, rules, entry.ruling.rule):
                self._note_objection(state, entry)
            else:
                entry.ruling = None
        if entry.ruling is None or entry.ruling.action == "probe":
            return Verdict("allow", entry.id), None
        notice = self._notice(given, entry.ruling.incident, entry.ruling.turns) if given else None
        return self._verdict(entry, None, text), notice or Notice(entry.tool, incident=entry.ruling.incident)

    def enter(self, state: State, given: Prepared, call_id: str, step: str | None) -> None:
        """Take a call that runs whatever is ruled."""
        self._admit(state, given, call_id, step, runs_anyway=True)

    def watches(self, rule: str) -> bool:
        """Whether a rule for responses applies. All that it can do is end the turn."""
        return is_on(self.settings, rule) and self._may_stop

    def cut(self, state: State, offset: int) -> Decision:
        return self._stop_for_text(state, "text_repeat", offset, messages.TEXT_REPEATS)

    def take_reply(self, state: State, reply: Reply) -> Decision:
        """A response that made no call."""
        if stop := self._stop_in_force(state):
            return stop, None
        state.replies = state.replies or Replies()
        count = state.replies.take(reply) if self.watches("reply_repeat") else None
        if count is None:
            return Verdict("allow", ""), None
        return self._stop_for_text(state, "reply_repeat", count, messages.REPLIES_REPEAT)

    def status(self, state: State) -> Status:
        running = turn.pending(state)
        changes = sum(may_have_changed(state, each) for each in state.entries if id(each) not in map(id, running))
        changes += sum(entry.then_changed for entry in state.entries)
        stopped = None if state.observed or self.observing else state.stopped
        pending = {entry.id: entry.tool for entry in running}
        return Status(state.turn_id, state.step_label, pending, stopped, changes, dict(state.notes))

    def _stop_in_force(self, state: State) -> Verdict | None:
        """Rulings made in observe mode are dropped first: the model saw none of them, and their calls ran unseen."""
        if state.observed and not self.observing:
            turn.forget_calls(state)
        return state.stopped

    def _admit(
        self,
        state: State,
        given: Prepared,
        call_id: str | None,
        step: str | None,
        *,
        runs_anyway: bool,
        has_run: bool = False,
        held_back: bool = False,
    ) -> Entry:
        """Enter a call, and give it a ruling if a rule objects."""
        profile = given.profile
        call: Call = given.call  # type: ignore[assignment]
        if given.call.opaque:  # It cannot be told from any other such call, so it is taken for a new one.
            call = replace(facts_of(Call, call), key=call.key ^ (state.calls + 1))
        elif len(given.call.text) > _HELD_ARGUMENT_BYTES:
            call = facts_of(Call, call)
        entry, previous = turn.admit(state, profile.tool.name, call, call_id, step)
        entry.match, entry.refusable, state.replies = profile.match, not runs_anyway, None
        if previous is not None:
            counts.count_try(state, entry, previous, profile.tool)
        entry.act = given.act
        if state.deeds:
            ledger.relate(state, entry, given.call, given.args)
        ruling, cap = None, profile.table.max_calls
        if entry.act or cap or self._has_budget:
            terms = limits.Terms(self.settings.budget, cap, self._may_stop, has_run, held_back)
            ruling = limits.objection(state, entry, terms)
        if ruling is None and (rules := profile.rules.applying_to(state, entry)):
            ruling = _against_loop(state, entry, profile, rules, has_run=has_run)
        if ruling:
            entry.ruling = _in_incident(state, entry, ruling if held_back else messages.with_last_warning(ruling))
        if cap and (runs_anyway or not entry.objected):
            limits.count_against_cap(state, entry)
        return entry

    def _take_answer(self, state: State, entry: Entry, profile: Profile, text: bytes, error: bool) -> list[Rule]:
        """Give the entry its answer, and return the rules that now apply to it."""
        compared, track, family = text, entry.track, entry.call.family
        for pattern in profile.noise:
            compared = pattern.sub("", compared.decode("utf-8", "replace")).encode()
        # A long answer is read only when it is to be compared, and is let go at once.
        whole = len(compared) > HELD_BYTES and track is not None and not track.after_change
        answer = AnswerReader(compared, error, entry.tool, entry.call, state.latest_edges, whole)
        entry.answer = answer  # type: ignore[assignment]
        was_made = ledger.has(state, entry)
        if (entry.act or state.deeds) and ledger.settle(state, entry, text, error, quotes=self.settings.excerpts):
            answer.substance = Substance.RECEIPT  # However long it is, different acts may share it.
        elif entry.ruling and entry.ruling.rule == DUPLICATE_ACT:  # It ran in spite of that, and made nothing.
            entry.ruling = None
        edges = state.latest_edges = state.latest_edges.copy()  # The answer keeps the old ones.
        if edges.pop(family, None) is None and len(edges) >= FAMILIES_KEPT:
            del edges[next(iter(edges))]
        edges[family] = EdgesReader(answer.ends)  # type: ignore[assignment]
        counts.count_answer(state, entry, answer, profile.tool)
        rules = profile.rules.applying_to(state, entry)
        if (rules or profile.quotes_first_answer) and self.settings.excerpts:  # The next refusal may quote it.
            answer.quotable = Excerpt(text, entry.call)
        if whole:
            entry.answer = facts_of(Answer, answer)
        return [] if was_made or (rules and turn.is_allowed(state, entry)) else rules

    def _note_objection(self, state: State, entry: Entry) -> None:
        assert entry.ruling is not None
        ruling = entry.ruling
        is_users_limit = ruling.rule in limits.RULES or (ruling.rule == DUPLICATE_ACT and entry.act and entry.act.once)
        if ruling.incident and not is_users_limit:  # Allowing that call would not let it run.
            turn.note_loop(state, entry, ruling.incident)
        state.observed |= self.observing
        if ruling.action == "stop":
            state.incident = ruling.incident
            state.stopped = self._verdict(entry, None)  # It is stored, so it has none of the call's words.

    def _stop_for_text(self, state: State, rule: str, count: int, reason: str) -> Decision:
        reason = reason.format(count=count)
        verdict = Verdict("stop", "", messages.text_stop(reason), rule, count, reason)
        if state.stopped is not None and self.observing:
            return verdict, None
        state.stopped, state.incident = verdict, f"{rule}-{state.calls}-{state.turn_id}"
        state.observed = self.observing
        return verdict, Notice("", incident=state.incident)

    def _verdict(self, entry: Entry, given: Prepared | None, result: bytes = b"") -> Verdict:
        ruling = entry.ruling
        if ruling is None or ruling.action == "probe":
            return Verdict("allow", entry.id)
        args = messages.NOT_KEPT if given is None else quoted(given.args)
        wording = self.settings.messages
        quotes = ruling.rule not in limits.RULES and (entry.refused or wording.advice or wording.stop)
        answer = entry.answer.excerpt if entry.answer and quotes else None
        if ruling.rule == DUPLICATE_ACT and quotes:
            answer = ruling.receipt
        answer = answer and unveiled(answer, given.call.text if given else result)
        message = messages.render(wording, ruling, ran=not entry.refused, tool=entry.tool, args=args, answer=answer)
        return Verdict(
            "stop" if ruling.action == "stop" else "refuse" if entry.refused else "allow",
            printable(entry.id),
            message,
            ruling.rule,
            ruling.count,
            ruling.reason,
            quote=answer if answer and answer in message else None,
        )

    def _notice(self, given: Prepared, incident: str | None, turns: int = 1) -> Notice:
        notice = Notice(given.profile.tool.name, incident=incident, turns=turns)
        if self.settings.excerpts:
            command = command_in(given.args) if isinstance(given.args, dict) else None
            notice.command = command is not None and given.call.runs_command and len(command) <= _LONGEST_SUBJECT
            notice.subject = printable(command) if command and notice.command else clipped(given.args)
        return notice


def _against_loop(state: State, entry: Entry, profile: Profile, rules: list[Rule], *, has_run: bool) -> Ruling | None:
    if turn.is_allowed(state, entry) or ledger.has(state, entry):  # A second act that was promised is no loop.
        return None
    recurring = state.recurring if state.scheduled else None
    recurs = recurring is not None and turn.subject_of(entry) in recurring.subjects
    finding = profile.rules.weigh(state, entry, rules, recurs=recurs)
    if finding is None:
        return None
    ran = has_run or not (entry.refusable or finding.action == "stop")
    rule, tries_to_a_stop = finding.rule, 2 if finding.rule.guess else 1  # A guess is probed first.
    is_last = rule.stop_at is not None and (recurs or finding.case.count.tries + tries_to_a_stop >= rule.stop_at)
    return replace(
        _ruling(state, entry, profile, finding, ran=ran),
        turns=recurring.turns + 1 if recurring and recurs else 1,
        is_last=is_last and finding.action == "refuse" and not ran,
    )


def _ruling(state: State, entry: Entry, profile: Profile, finding: Finding, *, ran: bool) -> Ruling:
    reason = messages.reason_of(state, entry, finding, ran=ran, has_noise=bool(profile.noise))
    outlook = messages.outlook_of(finding, ran=ran, refusable=entry.refusable)
    return Ruling(finding.action, finding.rule.name, finding.case.count.tries, reason, outlook)


def _in_incident(state: State, entry: Entry, ruling: Ruling) -> Ruling:
    """Rulings that follow closely on each other share one id."""
    recent = [*islice(turn.before(state, entry), turn.REACH)]
    if ruling.rule == "generic_repeat":  # A call that began to repeat only after another's loop has a loop of its own.
        key = entry.call.key
        recent = [other for other in recent if any(each.call.key == key for each in turn.before(state, other))]
    near = (other for other in recent if other.ruling and other.ruling.rule == ruling.rule)
    for other in (turn.last_try(state, entry), *near):
        if other and other.ruling and other.ruling.incident:
            return replace(ruling, incident=other.ruling.incident)
    return replace(ruling, incident=f"{state.calls}-{entry.call.key:x}")


def _is_another_call(state: State, entry: Entry, given: Prepared, step: str | None) -> bool:
    """Whether the provider has reused a settled call's id."""
    return entry.reported and (entry.call.key != given.call.key or step not in (None, state.step_label))
