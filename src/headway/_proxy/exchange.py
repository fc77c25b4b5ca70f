"""One request on its way up: it is reported to the guard, and then edited, rescued or answered."""

from collections.abc import Mapping

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._proxy import edits, rescue
from headway._proxy.clients import client_of
from headway._proxy.gateway import Gateway
from headway._proxy.turn import Turn, digest, ids_of
from headway._wire.apis import Api
from headway._wire.fields import Row, label
from headway._wire.reply import Reply
from headway._wire.request import Call, Step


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
        if len(steps) > 1 and not (steps[-1].results or steps[-1].messages):
            steps.pop()  # The opening of the response that is asked for.
        exchange = Exchange(gateway, api, headers, key, body, steps)
        await exchange.prepare(can_answer)
        return exchange
    except Exception as error:
        gateway.fault("reading a request", error)
        return None


class Exchange:
    def __init__(
        self, gateway: Gateway, api: Api, headers: Mapping[str, str], key: str, body: Row, steps: list[Step]
    ) -> None:
        self.gateway, self.api, self.body = gateway, api, body
        self.client = client_of(headers, body, steps, key)
        self._previous = label(body.get("previous_response_id"))
        self.turn = Turn(gateway.guard, self.client, steps, self._previous)
        self.edited = self.model_switched = False
        """Whether the messages in `body`, and its model, differ from what the client sent."""
        self.answer: Reply | None = None
        """The reply to give without asking the model."""
        self.closing: Verdict | None = None
        """The stop that this request, now without tools, is to deliver."""
        self.wants_summary = False
        self.is_streamed = bool(body.get("stream"))
        self.signed = gateway.edit != "always" and api.signs_thinking(body)
        """None where the model may or may not sign its thinking."""
        self.leans_on_provider = self.client.refers_to_items or api.leans_on_provider(body)
        self.carries_history = any(step.calls or step.content for step in steps)
        """Whether the client has shown that it sends the model's earlier responses back in full."""
        may_be_stored = "input" in body and body.get("store") is not False
        self._may_chain = may_be_stored and bool(self._previous or not steps[-1].calls)
        self._notes_key = self._key_of_notes(next(filter(None, map(ids_of, steps)), None))

    async def prepare(self, can_answer: bool) -> None:
        turn, gateway = self.turn, self.gateway
        self.notes = await gateway.load(self._key_of_link(turn.steps[-1]) if self._previous else self._notes_key)
        stop = None if self.client.is_aside else await turn.report(self.notes.conversation)
        if gateway.edit != "never" and not self.signed:
            for result, advice in turn.advice:
                edits.note_advice(self.notes, turn.steps, result, advice)
            if turn.advice:
                await self.save_notes()
            self.edited = edits.apply(self.notes, turn.steps, self.api.TEXT_BLOCK)
        # A stop that still has results before it was put off, and so was its summary.
        owes_summary = self.may_sum_up and bool(turn.steps[-1].results)
        if stop and self.may_switch_model(stop):
            turn.marks.stronger = True
            await turn.start_afresh()
            gateway.count("rescues", kind="model")
        elif stop and can_answer and not self.leans_on_provider and not owes_summary:
            self.answer = self.api.Reply()
            self.answer.start_without_model(str(self.body.get("model")))
            self.answer.end(ending(stop))
        elif stop:
            self.closing, self.wants_summary = stop, await self.claim_summary()
            self.body, self.edited = self.api.without_tools(self.body, rescue.note(stop, self.wants_summary)), True
        if turn.marks.stronger and (model := gateway.policy.rescue.model):
            self.body["model"], self.model_switched = model, True

    def may_switch_model(self, stop: Verdict) -> bool:
        """The new model starts afresh, which would hand out a spent budget again."""
        return bool(self.gateway.policy.rescue.model) and not self.turn.marks.stronger and stop.rule != "budget"

    @property
    def may_sum_up(self) -> bool:
        return self.gateway.policy.rescue.summary and not self.turn.marks.summed_up

    async def claim_summary(self) -> bool:
        """True at most once in a turn."""
        if not self.may_sum_up:
            return False
        self.turn.marks.summed_up = True
        await self.turn.save_marks()
        self.gateway.count("rescues", kind="summary")
        return True

    async def note_calls(self, calls: list[Call], refusals: dict[str, str]) -> None:
        """Store what the request that brings the results of these calls will need."""
        step = Step(calls=calls)
        self.notes.refusals |= refusals
        if refusals:
            self._notes_key = self._notes_key or self._key_of_notes(ids_of(step))
            await self.save_notes()
        if self._may_chain:
            self.notes.conversation = self.turn.id
            await self.gateway.save(self._key_of_link(step), self.notes)

    async def save_notes(self) -> None:
        if self._notes_key and not self._previous:  # Else the provider keeps the edited history itself.
            await self.gateway.save(self._notes_key, self.notes)

    def let_go_of_history(self) -> None:
        """Once the request is encoded. Parsed, it takes twice its size, for as long as the response streams."""
        if not self.may_sum_up and not self.wants_summary:
            self.body, self.turn.steps = {}, []

    def _key_of_notes(self, first_ids: list[str] | None) -> str | None:
        """Notes outlast a turn. With no name, they go by the history's first calls."""
        client = self.client
        name = (client.conversation, client.agent) if client.conversation else first_ids
        return f"{client.scope}/{digest(name)}" if name else None

    def _key_of_link(self, step: Step) -> str:
        """For a request that holds only a step's results."""
        return f"{self.client.scope}/after/{digest(ids_of(step))}"
