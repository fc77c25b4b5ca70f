"""Brings the guard's state into line with a request's history.

The history is the truth, and stored state only saves replaying it. So each response leaves a `Head` on its
conversation, which says what the next request must look like. One that does takes the conversation over, and reports
just its last step. Any other has its turn replayed. Nothing rests on call ids but where the provider holds the history.
"""

from functools import partial
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from headway._core.verdict import Status, Verdict
from headway._guard import Conversation, Guard
from headway._proxy.clients import Client
from headway._proxy.edits import REFUSED, place_of, plain_id, refusal_in
from headway._rescue import carry_over, forget_loops, has_climbed, is_act
from headway._wire.fields import decoded, first_of, new_id, text_of
from headway._wire.history import Step, digest
from headway._wire.request import Call

MOST_REPLAYED: Final = 200
"""Calls and replies. It is more than any rule but a budget counts, and leaving out the oldest only adds patience."""
_MOST_SINCE_AN_ACT: Final = 2000
"""An act holds for the whole turn, and any call since may have undone it, so a replay goes back to the first one."""


class Made(Struct, frozen=True):
    """A call that the client was given."""

    id: str
    digest: str
    checked_as: str | None
    """The guard's id for it. None for a wait, which is not checked."""


class Head(Struct, frozen=True):
    holder: str = ""
    """Set while a request is being answered, so that no other follows on from here."""
    turn: str = ""
    length: int = 0
    place: str = ""
    """These three are of the history that was last answered, and the next three of the answer."""
    calls: tuple[Made, ...] = ()
    said: str = ""
    response: str = ""
    has_acted: bool = False
    unanswered: str = ""
    """The place of a request that was reported to the guard, and then failed before any call was checked."""


class Turn:
    def __init__(self, client: Client, steps: list[Step], *, is_partial: bool) -> None:
        """With `is_partial` the provider holds some of the history, so it cannot be replayed in full."""
        self._client, self.steps, self._is_partial = client, steps, is_partial
        self._start = next((at for at in reversed(range(len(steps))) if steps[at].prompt is not None), 0)
        self._is_named = client.conversation is not None
        self._declared = client.turn if self._is_named else None
        prompt = steps[self._start].prompt
        self._name = self._declared or ("" if prompt is None else digest(prompt))
        self._claim = Head(new_id(""))
        self.is_begun = False
        """Whether anything is stored for the turn."""
        self.is_held = self._is_released = False
        self._is_new = steps[-1].prompt is not None and not self._declared
        self.step = self._claim.holder
        """Names the response that is asked for."""
        self.is_in_a_loop = False
        """Whether the response may well be held back."""
        self.has_acted = False
        """Whether the turn has had a call that is an act."""
        self.advice: dict[str, str] = {}
        """For the last step's results, by their places."""

    def open(self, guard: Guard, project: str | None, linked: str | None) -> None:
        """Before anything is reported. `linked` is the conversation of the response that the request answers."""
        self._guard, self._project, self._is_linked = guard, project, bool(linked)
        self._open(self._client.conversation or linked)

    async def report(self, previous: str | None) -> Verdict | None:
        """Tell the guard what has happened since the last response, and give any stop."""
        status = await self.chat.astatus() if self._is_named or self._is_linked else Status()
        head = status.noted(Head)
        follows = head is not None and self._follows(head, previous)
        resumes = head is not None and self._resumes(head, status)
        if head and (follows or resumes) and await self._takes_over(head):
            if self._is_new:  # In the same conversation, so that what a person has allowed in it holds.
                await self.start_afresh()
                return None
            self.is_begun, self.has_acted, stop = True, head.has_acted, status.stopped
            if follows:
                stop = await self._report(len(self.steps) - 1, self.chat, head, stop)
            self.is_in_a_loop = bool(self.advice or head.unanswered) or has_climbed(status)
            return stop
        if self._is_named or (head and self._goes_back(head) and await self._takes_over(head)):
            await self.start_afresh()
        else:
            self._open(None)
        if head and self._declared and head.turn != self._name and not head.holder and self.steps[-1].then:
            self._start = len(self.steps) - 1  # The client says that a turn has begun, though no person spoke.
        if not self.is_begun and self._start < len(self.steps) - 1:
            await self.start_afresh()
        stop = await self._replay(self.chat)
        if head and head.turn == self._name and len(self.steps) > head.length and not self._is_new:
            await carry_over(self.chat, status)
        self.is_in_a_loop = bool(self.advice)
        return stop

    async def hold(self) -> None:
        """Before the response's calls are checked. Another request under the same name may have come meanwhile."""
        self.is_held = True
        if not self.is_begun:
            await self.start_afresh()
        elif self._is_named and not await self._is_still_ours():
            self._open(None)
            await self.start_afresh()
            await self._replay(self.chat.quietly())

    async def start_afresh(self) -> None:
        await self.chat.astart_turn()
        await self.chat.anote(self._claim)
        self.is_begun = True

    async def release(self, calls: list[tuple[Call, str | None]], text: str, response: str) -> str | None:
        """Note the response as the client gets it, and give the next request's link. None if nothing is stored."""
        if not self.is_begun:
            return None
        self._is_released = True
        made = tuple(Made(plain_id(call.id), digest_of(call), checked_as) for call, checked_as in calls)
        length, said = len(self.steps), "" if made else _tail(text)
        has_acted = self.has_acted or any(self.is_act(call) for call, _ in calls)
        await self.chat.anote(Head("", self._name, length, self._place(-1), made, said, response, has_acted))
        return digest(self.steps[-1].place, [each.digest for each in made] or said)

    async def abandon(self) -> None:
        """If the client gets no response that was judged. It may well send the same request again."""
        if self.is_begun and not self._is_released and await self._is_still_ours():
            self._is_released = True
            head = Head("", self._name, len(self.steps), self._place(-1), has_acted=self.has_acted)
            await self.chat.anote(head if self.is_held else replace(head, unanswered=self.steps[-1].place))

    def _open(self, id: str | None) -> None:
        """With no id, a new conversation."""
        client, self.id = self._client, id or new_id("run-")
        conversation = partial(self._guard.conversation, scope=client.scope, project=self._project)
        parent = conversation(client.parent) if client.parent else None
        self.chat = conversation(self.id, agent=client.agent, parent=parent)

    async def _takes_over(self, head: Head) -> bool:
        """False if another request was quicker."""
        return await self.chat.anote(self._claim) == head

    async def _is_still_ours(self) -> bool:
        return (await self.chat.astatus()).noted(Head) == self._claim

    def _place(self, at: int) -> str:
        """A host that names its conversation may clear old results, or add to them, and it is still the same one."""
        step = self.steps[at]
        return digest([(call.id, call.tool) for call in step.calls]) if self._is_named else step.place

    def _follows(self, head: Head, previous: str | None) -> bool:
        """Whether the request carries on exactly from the last response."""
        last = self.steps[-1]
        if self._is_new and not (head.holder or head.calls) and head.length == len(self.steps):
            return True  # The client did not keep the reply that ended the last turn, or got an error in its place.
        may_differ = self._is_new or (self._is_partial and not self._declared)
        if head.holder or (head.turn != self._name and not may_differ):
            return False
        if self._is_partial:
            answered = sorted(plain_id(result.id) for result in last.results)
            return previous in (None, head.response) and answered == sorted(made.id for made in head.calls)
        if head.length != len(self.steps) - 1 or head.place != self._place(-2) or len(head.calls) != len(last.calls):
            return False
        # Hosts tidy a call's arguments. In a conversation with a name, its id shows that it is the same call.
        return head.said == ("" if last.calls else _tail(last.text)) and all(
            made.digest == digest_of(call) or (self._is_named and made.id and made.id == plain_id(call.id))
            for made, call in zip(head.calls, last.calls, strict=True)
        )

    def _resumes(self, head: Head, status: Status) -> bool:
        """Whether the guard knows all of this history already: it is sent again, or the host has compacted it."""
        if (head.unanswered, head.length, head.turn) == (self.steps[-1].place, len(self.steps), self._name):
            return True
        is_shorter = self._is_named and self._name in ("", head.turn) and len(self.steps) < head.length
        return is_shorter and "host" in self.steps[self._start].then and not status.stopped

    def _goes_back(self, head: Head) -> bool:
        """Whether this is a retry or a rewind. A longer history is that of another run, which began alike."""
        return not head.holder and (
            head.place == self._place(-1) if self._is_partial else len(self.steps) <= head.length
        )

    async def _replay(self, chat: Conversation) -> Verdict | None:
        """Only the last step is news to the listeners and the model."""
        first, skipped = self._back(MOST_REPLAYED)
        oldest, beyond = self._back(_MOST_SINCE_AN_ACT)
        for at in range(oldest, len(self.steps)):
            too_old = beyond if at == oldest else 0
            if any(map(self.is_act, self.steps[at].calls[too_old:])):
                first, skipped = min((first, skipped), (at, too_old))
                self.has_acted = True
                break
        stop = None
        for at in range(first, len(self.steps)):
            if stop and self.steps[at].calls:  # The agent went on from there, perhaps to better things.
                await forget_loops(chat.quietly())
                stop = None
            self.advice.clear()
            is_last = at == len(self.steps) - 1
            told = chat.retold() if is_last else chat.quietly()
            stop = await self._report(at, told, None, stop, skipped if at == first else 0)
        return stop

    def _back(self, most: int) -> tuple[int, int]:
        """The step of this turn that is so many results back, and how many of its own lie further."""
        first = len(self.steps)
        while first > self._start + 1 and most > 0:
            first -= 1
            most -= len(self.steps[first].results) or 1
        return first, max(-most, 0)

    def is_act(self, call: Call) -> bool:
        return is_act(self.chat, call.tool, call.args)

    async def _report(
        self, at: int, chat: Conversation, head: Head | None, stop: Verdict | None, skipped: int = 0
    ) -> Verdict | None:
        """Report one step. With no head, the guard has not seen its calls either."""
        step = self.steps[at]
        by_id = {made.id: made for made in head.calls} if head and self._is_partial else {}
        for nth, result in list(enumerate(step.results))[skipped:]:
            call, text = None if result.call is None else step.calls[result.call], self._client.cleaned(result.text)
            made = by_id.get(plain_id(result.id)) or (head.calls[result.call or 0] if head and call else None)
            verdict = None
            if made and made.checked_as:
                verdict = await chat.arecord(text, call_id=made.checked_as, error=result.error)
            elif call and (seconds := self._client.seconds_waited(call, result.text)) is not None:
                await chat.awaited(seconds)
            elif call and REFUSED not in call.tool + text_of(call.args):
                verdict = await chat.arecord(
                    text, call_id=f"{at}.{nth}", error=result.error, tool=call.tool, args=call.args, step=at
                )
            elif call and (carried := refusal_in(call)):
                tool, args = text_of(carried[1].get("name")), first_of(carried[1], "arguments", "input")
                verdict = await chat.quietly().acheck(tool, args, call_id=f"{at}.{nth}", step=at)
                await chat.acancel(verdict.call_id)  # If it is allowed this time, it still did not run.
            else:
                chat.missed()
            if verdict and verdict.action == "stop":
                stop = verdict
            elif verdict and verdict.action == "allow" and verdict.message:
                self.advice[place_of(self.steps, at, nth)] = verdict.message
        if head is None and len(step.results) < len(step.calls):
            chat.missed()
        if not (step.calls or step.results or (self._is_partial and not step.text)):
            response = chat.response(finished=True)  # A reply is judged only now that the host has asked for more.
            await response.afeed(step.text)
            stop = verdict if (verdict := await response.aend()).action == "stop" else stop
        if "event" in step.then:
            await chat.astart_turn(by="event")
            return None
        return stop


def link_of(steps: list[Step]) -> str:
    """Names the response that a request answers, by all that led to it."""
    return digest(steps[-2].place, list(map(digest_of, steps[-1].calls)) or _tail(steps[-1].text))


def digest_of(call: Call) -> str:
    return digest(call.tool, decoded(call.args) or {})


def _tail(text: str) -> str:
    """Enough to know a reply by. Clients trim one, and take its reasoning off the front."""
    return digest("".join(text[-400:].split())[-60:])
