"""One request on its way up: find its conversation, report its results to the guard, and edit it."""

from collections.abc import Mapping
from typing import Final

from xxhash import xxh3_128_hexdigest

from headway._core.canonical import canonical
from headway._core.messages import MARK
from headway._core.verdict import Status, Verdict
from headway._guard import Conversation
from headway._proxy import edits, rescue
from headway._proxy.clients import Client, brings_event, client_of, prompt_in
from headway._proxy.gateway import Gateway
from headway._wire.apis import Api
from headway._wire.fields import Row, attachments_in, decoded, label, new_id, text_of, words_in
from headway._wire.reply import Reply
from headway._wire.request import Call, Result, Step, plain_id

_STEPS_TO_CATCH_UP: Final = 8
"""Of a turn that the store does not know. Enough to find a plain loop, and few enough to cost little."""
# A rescue is marked in the turn's id, so that it is shared and forgotten with the turn.
_STRONGER: Final = " stronger"
_SUMMED_UP: Final = " summed-up"


def ending(stop: Verdict) -> str:
    return f"{MARK}The turn was ended: {stop.reason}."


async def begin(
    gateway: Gateway, api: Api, headers: Mapping[str, str], body: Row, *, key: str = "", can_answer: bool = True
) -> "Exchange | None":
    """None for a request to forward as it came. `can_answer`: whether the caller can reply in the model's place."""
    try:
        steps = api.steps_of(body)
        if steps is None:
            return None
        exchange = Exchange(gateway, api, client_of(headers, body, steps, key), body, steps, can_answer)
        await exchange.prepare()
        return exchange
    except Exception as error:
        gateway.fault("reading a request", error)
        return None


class Exchange:
    def __init__(
        self, gateway: Gateway, api: Api, client: Client, body: Row, steps: list[Step], can_answer: bool
    ) -> None:
        self.gateway, self.api, self.client, self.body, self.steps = gateway, api, client, body, steps
        self.edited = self.model_switched = False
        """Whether the messages in `body`, and its model, differ from what the client sent."""
        self.answer: Reply | None = None
        """The reply to give without asking the model."""
        self.closing: Verdict | None = None
        """The stop that this request, now without tools, is to deliver."""
        self.wants_summary = False
        self.signed = gateway.edit != "always" and api.signs_thinking(body)
        """None where the model may or may not sign its thinking."""
        self.leans_on_provider = client.refers_to_items or api.leans_on_provider(body)
        self._can_answer = can_answer
        self._previous = label(body.get("previous_response_id"))
        self.is_streamed = bool(body.get("stream"))
        self.carries_history = any(step.calls or step.content for step in steps)
        """Whether the client has shown that it sends the model's earlier responses back in full."""
        may_be_stored = "input" in body and body.get("store") is not False
        self._may_chain = may_be_stored and bool(self._previous or not steps[-1].calls)
        prompts = ((at, prompt_in(steps[at])) for at in reversed(range(len(steps))) if steps[at].messages)
        self._turn_start, self._prompt = next((each for each in prompts if each[1]), (0, None))
        self._is_fresh = self._prompt is not None and self._turn_start == len(steps) - 1
        self._turn = client.turn or (self._prompt and _digest(self._prompt)) or ""
        self.step = self._label(len(steps))
        """Names the response that is asked for. A retry has the same."""

    async def prepare(self) -> None:
        self._notes_key = self._key_of_notes(next(filter(None, map(_ids, self.steps)), None))
        self.notes = await self.gateway.load(self._key_of_link(self.steps[-1]) if self._previous else self._notes_key)
        self._id = self._conversation_id()
        self.chat = self._conversation(self._id or new_id("unnamed-"))
        if self.client.is_aside:
            return self._apply_edits()
        stop = await self._report() if self._id else None
        self._apply_edits()
        if stop and self.may_switch_model(stop):
            self._turn += _STRONGER
            await self.chat.astart_turn(self._turn)
            self.gateway.count("rescues", kind="model")
        elif stop and self._can_answer and not self.leans_on_provider and not self._owes_summary():
            self.answer = self.api.Reply()
            self.answer.start_without_model(str(self.body.get("model")))
            self.answer.end(ending(stop))
        elif stop:
            self.closing, self.wants_summary = stop, await self.claim_summary()
            self.body = self.api.without_tools(self.body, rescue.note(stop, self.wants_summary))
            self.edited = True
        if _STRONGER in self._turn and (model := self.gateway.policy.rescue.model):
            self.body["model"], self.model_switched = model, True

    def _owes_summary(self) -> bool:
        """Whether the stop has waited for this request, with a summary still to give."""
        return self.may_sum_up and bool(self.steps[-1].results)

    def may_switch_model(self, stop: Verdict) -> bool:
        """The new model starts afresh, which would hand out a spent budget again."""
        return bool(self.gateway.policy.rescue.model) and _STRONGER not in self._turn and stop.rule != "budget"

    @property
    def may_sum_up(self) -> bool:
        return self.gateway.policy.rescue.summary and _SUMMED_UP not in self._turn

    async def claim_summary(self) -> bool:
        """True at most once in a turn."""
        if not self.may_sum_up:
            return False
        self._turn += _SUMMED_UP
        await self.chat.astart_turn(self._turn, by="host")
        self.gateway.count("rescues", kind="summary")
        return True

    async def conversation_for(self, calls: list[Call]) -> Conversation | None:
        """Where to judge the response. A turn with no name is known by its first calls, so none without them."""
        if not self._id and calls:
            ids = _ids(Step(calls=calls))
            self._id, self._notes_key = _digest(self._prompt, ids), self._notes_key or self._key_of_notes(ids)
            self.chat = self._conversation(self._id)
            await self._start_afresh()
        return self.chat if self._id else None

    async def save_notes(self) -> None:
        if self._notes_key and not self._previous:
            await self.gateway.save(self._notes_key, self.notes)

    async def link(self, calls: list[Call]) -> None:
        """Let a request that holds only the results of these calls find the conversation."""
        if self._may_chain:
            self.notes.conversation = self._id
            await self.gateway.save(self._key_of_link(Step(calls=calls)), self.notes)

    def let_go_of_history(self) -> None:
        """Once the request is sent. Parsed, it takes twice its size, for as long as the response streams."""
        if not self.may_sum_up and not self.wants_summary:
            self.body, self.steps = {}, []

    def _key_of_link(self, step: Step) -> str:
        return f"{self.client.scope}/after/{_digest(_ids(step))}"

    def _conversation(self, id: str) -> Conversation:
        return self.gateway.guard.conversation(id, agent=self.client.agent, scope=self.client.scope)

    def _conversation_id(self) -> str | None:
        """Without a name, a turn is known by its prompt and the model's first response. Many share a prompt."""
        if self.client.conversation or self._is_fresh:
            return self.client.conversation
        if self._previous:
            return self.notes.conversation or _digest(self._previous)
        for first in self.steps[self._turn_start + 1 :]:
            return _digest(self._prompt, _ids(first) or words_in(first.content))
        return None

    def _key_of_notes(self, first_ids: list[str] | None) -> str | None:
        """Notes outlast a turn. With no name, they go by the history's first calls."""
        client = self.client
        name = (client.conversation, client.agent) if client.conversation else first_ids
        return f"{client.scope}/{_digest(name)}" if name else None

    def _label(self, length: int) -> str:
        return _digest(length, _ids(self.steps[length - 1]), self._previous)

    def _apply_edits(self) -> None:
        if self.gateway.edit != "never" and not self.signed:
            self.edited = edits.apply(self.notes, self.steps, self.api.TEXT_BLOCK)

    async def _start_afresh(self) -> None:
        await self.chat.astart_turn()  # The same prompt again gives the same id, which alone would change nothing.
        await self.chat.astart_turn(self._turn or "unknown", by="host")

    async def _report(self) -> Verdict | None:
        """Tell the guard what has happened since the last request, and give the stop that now holds."""
        if self._is_fresh and not self.client.turn:
            await self._start_afresh()
            return None
        status = await self.chat.astatus()
        is_same_turn = status.turn and self._turn in ("", status.turn.removesuffix(_SUMMED_UP).removesuffix(_STRONGER))
        if is_same_turn:
            self._turn = status.turn or ""
        if not (is_same_turn and self._has_seen_every_call(status)):
            await self._start_afresh()
            is_under_way = is_same_turn or not (self.client.turn and self.steps[-1].messages)
            return await self._catch_up() if is_under_way else None
        if status.step == self.step:  # A retry: the client never ran the calls of the first try.
            for call_id in status.pending:
                await self.chat.acancel(call_id)
            return status.stopped
        stop = await self._record(len(self.steps) - 1, status) or status.stopped
        if brings_event(self.steps[-1]):
            await self.chat.astart_turn(by="event")
            return None
        return stop

    def _has_seen_every_call(self, status: Status) -> bool:
        """Not if the client has rewound, or sent some steps elsewhere. An unseen edit could cause a wrong refusal."""
        if status.step in (None, self.step) or self._previous:
            return True
        if status.stopped or self.gateway.policy.mode == "observe":  # The guard counts no steps after a stop.
            return True
        for at in range(len(self.steps) - 1, self._turn_start, -1):
            if status.step == self._label(at):
                return True
            if not all(map(self.client.is_wait, self.steps[at].calls)):
                return False
        return True

    async def _catch_up(self) -> Verdict | None:
        stop = None
        for at in range(max(self._turn_start + 1, len(self.steps) - _STEPS_TO_CATCH_UP), len(self.steps)):
            if stop:  # The agent went on from there, perhaps to better things.
                await self._start_afresh()
            stop = await self._record(at, None)
        return stop

    async def _record(self, at: int, status: Status | None) -> Verdict | None:
        """Report one step's results. With no status, the guard has not seen its calls either."""
        step, stop, advised = self.steps[at], None, False
        if status is None and not step.calls and not step.results:
            response = self.chat.response()
            await response.afeed(words_in(step.content))
            ended = await response.aend()
            return ended if ended.action == "stop" else None
        calls = {call.id: call for call in step.calls}
        for result in step.results:
            verdict = await self._record_one(at, calls.get(result.id), result, status)
            if verdict and verdict.action == "stop":
                stop = verdict
            elif verdict and verdict.message and at == len(self.steps) - 1:
                edits.note_advice(self.notes, self.steps, result, verdict.message)
                advised = True
        if advised and not self.signed:
            await self.save_notes()
        return stop

    async def _record_one(self, at: int, call: Call | None, result: Result, status: Status | None) -> Verdict | None:
        step = self.steps[at]
        text = self.client.cleaned(result.content)
        if result is step.results[-1]:  # Some APIs take a tool's picture only in a message after its result.
            text += "".join(attachments_in(message.get("content")) for message in step.messages)
        for pending in status.pending if status else ():
            if plain_id(pending) == plain_id(result.id):
                return await self.chat.arecord(text, call_id=pending, error=result.error)
        if call is None:
            return None
        if (seconds := self.client.seconds_waited(call, result.content)) is not None:
            await self.chat.awaited(seconds)
        elif status is None and (refusal := edits.refusal_in(call)):
            was = refusal[1]
            args = decoded(was.get("arguments", was.get("input")))
            await self.chat.acheck(text_of(was.get("name")), args, call_id=call.id, step=self._label(at))
        elif status is None or self.client.is_wait(call):
            return await self.chat.arecord(
                text, call_id=call.id, error=result.error, tool=call.tool, args=call.args, step=self._label(at)
            )
        return None


def _ids(step: Step) -> list[str]:
    return sorted(plain_id(each.id) for each in step.calls or step.results)


def _digest(*parts: object) -> str:
    return xxh3_128_hexdigest(canonical(parts))
