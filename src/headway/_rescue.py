"""Drives the ladder for any host that stands between an agent and its model. The host does the asking.

ladder = Ladder(chat, tools=names)
move = await ladder.start()                     # None: send the client's own request.
while not isinstance(move, Deliver | End):
    response = await ask(request, move)         # If a changed request fails: move = await ladder.give_up()
    for call in response.calls if move is None or move.is_judged else ():
        await ladder.check(call.id, call.tool, call.args)
    move = await ladder.decide(response.text, called=bool(response.calls), tokens=response.tokens)
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from headway._core import messages, rescue, turn
from headway._core.acts import DUPLICATE_ACT
from headway._core.answer import quoted
from headway._core.referee import Decision, Notice
from headway._core.rescue import HELD_WITH_ANOTHER, RUNGS, Climb, Detour, Move, Name, Need
from headway._core.text import TextWatch
from headway._core.verdict import Status, Verdict
from headway._guard import Conversation
from headway._updates import as_given

__all__ = [
    "DUPLICATE_ACT",
    "HELD_WITH_ANOTHER",
    "PATIENCE_SECONDS",
    "RUNGS",
    "Ask",
    "Deliver",
    "End",
    "Held",
    "Ladder",
    "Name",
    "carry_over",
    "forget_loops",
    "has_climbed",
    "is_act",
]

PATIENCE_SECONDS: Final = 240
"""How long a host should wait for a changed request that sends nothing. Codex itself gives up after 300."""
_ENOUGH_REFUSALS: Final = 4
_LONGEST_TASK: Final = 8000
_LONGEST_ADVICE: Final = 1500
_CALL_MARKUP: Final = r"(?i:<\W*(?:tool[_▁]?call|function[_=]|invoke\b|python_tag)|\[TOOL_CALLS\])"


class Held(Struct, frozen=True):
    """A call of the response that was held back, and what the model is to read as its result."""

    id: str
    tool: str
    args: object
    result: str


class Ask(Struct, frozen=True):
    """Send the client's request again with these changes. They are used once, and enter no history."""

    rung: Name
    held: tuple[Held, ...] = ()
    """Add these to the history, as one response and its results."""
    note: str | None = None
    """Then add this, as a user message."""
    withheld: tuple[str, ...] = ()
    """Leave these tools out."""
    forbids_calls: bool = False
    is_aside: bool = False
    """Send `note` alone, with no history, instructions, tools or output format."""
    model: str | None = None

    @property
    def is_judged(self) -> bool:
        """Whether the response may be the one that the client gets. If not, hold all of it, and check no call."""
        return not (self.forbids_calls or self.is_aside)


class Deliver(Struct, frozen=True):
    """Give the client the latest response."""

    dropped: frozenset[int] = frozenset()
    """Leave out the calls at these places, from 0. Each is a copy of a call that stays."""
    refusals: Mapping[int, Verdict] = {}
    """Where the model cannot be asked again: the calls to refuse in the host's own way, by place."""


class End(Struct, frozen=True):
    """Give the client no call, and end the turn with these words."""

    stop: Verdict
    line: str
    account: str | None = None
    """The model's own last words."""

    @property
    def text(self) -> str:
        return f"{self.account}\n\n{self.line}" if self.account else self.line


class _Checked(Struct):
    tool: str
    args: object
    verdict: Verdict
    decision: Decision | None

    @property
    def is_allowed(self) -> bool:
        return self.verdict.action == "allow"


class Ladder:
    """For one response that a client has asked for. No method raises: on a fault the response is delivered."""

    def __init__(
        self,
        chat: Conversation,
        *,
        tools: Iterable[str] = (),
        task: str = "",
        step: str | int | None = None,
        can: Collection[Name] = RUNGS,
        drops: bool = True,
        blocking: bool = False,
    ) -> None:
        """`task` is the person's message, for an advisor. With `blocking`, no method suspends.

        Without `drops`, surplus copies of a call are refused in the host's own way, and not left out.
        """
        self.chat, self.can = chat, can
        """A host may set these between responses, as when it learns that asking again has become unsafe."""
        self.model: str | None = None
        """The model that has taken this turn over, for every request that names no other."""
        self.climbed: list[Name] = []
        self.extra_tokens = 0
        """Of the responses that the client does not get."""
        self.incident: str | None = None
        self._settings = chat._guard.policy._settings
        self._tools, self._task, self._step, self.blocking = tuple(tools), task, step, blocking
        self._drops = drops
        self._checked: list[_Checked] = []
        self._held: tuple[Held, ...] = ()
        self._objection: Verdict | None = None
        self._notice: Notice | None = None
        self._quote: str | None = None
        self._asked: Ask | None = None

    async def start(self, stop: Verdict | None = None) -> Ask | End | None:
        """Before the first request. Pass the turn's stop, if it has one, or that of a response which was cut."""
        if self._settings.rescue.model:
            place = (self.chat.status() if self.blocking else await self.chat.astatus()).noted(Climb)
            self.model = self._settings.rescue.model if place and "takeover" in place.used else None
        if stop is None:
            return None
        await self._forget_the_response()
        return self._ask_or_end(await self._climb(stop, ()))

    async def check(
        self,
        id: str,
        tool: str,
        args: object,
        *,
        hints: Mapping[str, object] | None = None,
        refusable: bool = True,
        droppable: bool = False,
    ) -> Verdict:
        """Judge the response's next call. `refusable`: whether the host could refuse it without asking again.

        `droppable`: whether the host would just leave it out, so that the model never reads the refusal.
        """
        chat, held_back = self.chat, self._may_retry or droppable
        call = tool, args, id, self._step, hints, refusable or held_back, held_back
        decision: Decision | None = await self._apply("check", chat._checking, *call)
        verdict = chat._deliver(decision and (decision[0], None), id)  # Listeners hear of it once its fate is known.
        if decision is not None and verdict.action == "allow":  # In observe mode.
            await self._announce(*decision, held_back=False)
        self._checked.append(_Checked(tool, args, verdict, decision))
        return verdict

    @property
    def needs_tokens(self) -> bool:
        return self._settings.budget.tokens is not None

    @property
    def has_seen_enough(self) -> bool:
        """Whether to stop reading a stream: the model is repeating calls inside this one response."""
        return sum(not each.is_allowed for each in self._checked) >= _ENOUGH_REFUSALS

    async def decide(self, text: str = "", *, called: bool = False, tokens: int | None = None) -> Ask | Deliver | End:
        """When a response is over. `tokens` is what the provider says that it used, in and out."""
        if tokens:
            self.chat.spent(tokens) if self.blocking else await self.chat.aspent(tokens)
        if self._asked is None or self._asked.is_judged:
            move = await self._after_calls()
        elif self._asked.is_aside:
            move = await self._after_advice(text)
        else:
            assert self._objection is not None
            move = self._end(self._objection, text.strip() if not called and self._is_an_account(text) else None)
        self.extra_tokens += 0 if isinstance(move, Deliver) else tokens or 0
        return move

    async def give_up(self) -> End:
        """A changed request failed, hung or was rate-limited."""
        assert self._objection is not None
        await self._forget_the_response()
        stop = self._objection
        if stop.action != "stop":
            stop = replace(stop, action="stop")
            if self._may_stop:
                stop = await self._apply("asking again", as_given, rescue.end_turn, stop, self.incident) or stop
                await self._announce(stop, self._notice)
        return self._end(stop)

    @property
    def _may_retry(self) -> bool:
        return self._settings.rescue.retries > 0 and "refusal" in self.can

    @property
    def _may_stop(self) -> bool:
        return self._settings.mode != "refuse-only"

    async def _after_calls(self) -> Ask | Deliver | End:
        refused = {at: each for at, each in enumerate(self._checked) if not each.is_allowed}
        if move_on := await self._past_forced_acts():
            return move_on
        if not refused:
            return Deliver()
        if self._are_copies():  # To hold them back would keep their call from running even once.
            return await self._deliver(refused, drops=self._drops and self._may_retry)
        gravest = max(refused.values(), key=lambda each: each.verdict.action == "stop")
        self._notice = gravest.decision and gravest.decision[1]
        self.incident = self._notice.incident if self._notice else self.incident
        move = await self._climb(gravest.verdict, tuple(each.tool for each in refused.values()))
        if move.rung is None and move.stop is None:
            return await self._deliver(refused, drops=False)
        for each in refused.values():
            verdict = move.stop if move.stop and each is gravest else _as_refusal(each.verdict)
            await self._announce(verdict, each.decision and each.decision[1])
        self._held = tuple(Held(each.verdict.call_id, each.tool, each.args, _result(each)) for each in self._checked)
        await self._forget_the_response()
        return self._ask_or_end(move)

    async def _past_forced_acts(self) -> Ask | End | None:
        """An act that the model came to only by losing its tool is not let through."""
        if not self._may_retry:
            return None
        acts = tuple(each.tool for each in self._checked if each.decision and is_act(self.chat, each.tool, each.args))
        if not (acts and self._are_copies()):
            return None
        detour: Detour | None = await self._apply("asking again", as_given, rescue.detour_to, acts)
        if detour is None:
            return None
        self.incident = detour.incident
        self._notice = self._notice or Notice(detour.tool, incident=detour.incident)
        move = await self._climb(self._objection or detour.objection, acts)
        if move.rung is None and move.stop is None:
            return None
        if move.stop:
            await self._announce(move.stop, self._notice)
        self._held = ()
        await self._forget_the_response()
        return self._ask_or_end(move)

    def _are_copies(self) -> bool:
        """Whether each refused call comes after its like. A response's first call may carry the model's signature."""
        prepare, allowed = self.chat._guard._referee.profiles.prepare, set()
        for each in self._checked:
            key = prepare(each.tool, each.args).call.key
            if each.is_allowed:
                allowed.add(key)
            elif each.verdict.action != "refuse" or key not in allowed:
                return False
        return True

    async def _deliver(self, refused: Mapping[int, _Checked], *, drops: bool) -> Deliver:
        for each in refused.values():
            await self._announce(each.verdict, each.decision and each.decision[1], held_back=drops)
        if drops:
            return Deliver(dropped=frozenset(refused))
        return Deliver(refusals={at: each.verdict for at, each in refused.items()})

    async def _after_advice(self, advice: str) -> Ask | End:
        assert self._objection is not None
        if not advice.strip():
            return await self.give_up()
        said = rescue.ADVISED.format(reason=self._objection.reason, advice=advice.strip()[:_LONGEST_ADVICE])
        held = tuple(each if each.result == HELD_WITH_ANOTHER else replace(each, result=said) for each in self._held)
        self._asked = Ask("advisor", held, note=None if held else said, model=self.model)
        return self._asked

    async def _climb(self, objection: Verdict, refused: tuple[str, ...]) -> Move:
        self._objection, self._quote = objection, objection.quote
        was_retried = any(name in ("refusal", "withholding") for name in self.climbed)
        need = Need(objection, refused, self._tools, self.can, self._may_stop, was_retried)
        move: Move | None = await self._apply(
            "asking again", as_given, rescue.climb, need, self._settings.rescue, self.incident
        )
        self.incident = self.incident or (move.incident if move else None)
        return move or Move(None, objection if objection.action == "stop" else None)

    def _ask_or_end(self, move: Move) -> Ask | End:
        assert self._objection is not None
        objection = self._objection = move.stop or _as_refusal(self._objection)
        if move.rung is None:
            return self._end(objection)
        self.climbed.append(move.rung)
        if move.rung == "takeover":
            self.model = self._settings.rescue.model
        self._asked = self._request_for(move.rung, move.withheld, objection)
        return self._asked

    def _request_for(self, rung: Name, withheld: tuple[str, ...], objection: Verdict) -> Ask:
        if rung == "account":
            return Ask(rung, note=rescue.ASK_FOR_AN_ACCOUNT, forbids_calls=True, model=self.model)
        if rung == "advisor":
            note = rescue.ASK_AN_ADVISOR.format(
                reason=objection.reason,
                task=self._task[:_LONGEST_TASK] or messages.NOT_KEPT,
                tools=", ".join(self._tools),
                calls="\n".join(f"{each.tool} {quoted(each.args)}" for each in self._held) or messages.NOT_KEPT,
                answer=self._quote or messages.NOT_KEPT,
            )
            return Ask(rung, note=note, is_aside=True, model=self._settings.rescue.advisor)
        return Ask(rung, self._held if rung == "refusal" else (), withheld=withheld, model=self.model)

    def _end(self, stop: Verdict, account: str | None = None) -> End:
        return End(stop, messages.final_line(self._settings.messages, stop), account)

    def _is_an_account(self, text: str) -> bool:
        """A weak model that may make no call writes one out as text, or goes round in words."""
        names = "|".join(map(re.escape, self._tools)) or r"\w+"
        written_out = (
            rf"""["'](?:name|tool|function)["']\s*:\s*["'](?:{names})["']|\A\W*(?:\w+\n)?(?:{names})\s*[({{]"""
        )
        is_a_call = re.search(f"{_CALL_MARKUP}|{written_out}", text)
        return bool(text.strip()) and not is_a_call and TextWatch().feed(text, "text") is None

    async def _forget_the_response(self) -> None:
        """The calls that were allowed will not run after all, and the next response is a step of its own."""
        for each in self._checked:
            if each.is_allowed:
                await self._apply("cancel", as_given, turn.cancel, each.verdict.call_id)
        await self._apply("end_step", as_given, turn.end_step)
        self._checked = []

    async def _announce(self, verdict: Verdict, notice: Notice | None, *, held_back: bool = True) -> None:
        if notice is not None:
            decision = verdict, replace(notice, held_back=held_back)
            self.chat._deliver(decision, None) if self.blocking else await self.chat._adeliver(decision, None)

    async def _apply(self, where: str, make_change: Callable[..., Any], *given: Any) -> Any:
        if self.blocking:
            return self.chat._apply(where, make_change, *given)
        return await self.chat._aapply(where, make_change, *given)


def has_climbed(status: Status) -> bool:
    return status.noted(Climb) is not None


async def carry_over(chat: Conversation, before: Status) -> None:
    """After a replay of a turn that has gone on. No history shows that it has had its advisor or its new model."""
    if place := before.noted(Climb):
        await chat.anote(Climb(used=tuple(name for name in place.used if name != "account")))


async def forget_loops(chat: Conversation) -> None:
    """In a replay, where the agent went on from a stop. Its acts stay done."""
    await chat._aapply("a replay", as_given, turn.forget_calls)


def is_act(chat: Conversation, tool: str, args: object) -> bool:
    return chat._guard._referee.profiles.prepare(tool, args).act is not None


def _as_refusal(verdict: Verdict) -> Verdict:
    """A stop that has given way to another try was only a refusal."""
    if verdict.action != "stop":
        return verdict
    return replace(
        verdict, action="refuse", message=f"{messages.MARK}This call did not run: {verdict.reason}.", quote=None
    )


def _result(call: _Checked) -> str:
    return call.verdict.message or HELD_WITH_ANOTHER
