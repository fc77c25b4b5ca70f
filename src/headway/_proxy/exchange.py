"""One request on its way up: it is reported to the guard, and then edited, rescued or answered."""

from collections.abc import Mapping

from headway._core.verdict import Verdict
from headway._proxy import edits, rescue
from headway._proxy.clients import client_of
from headway._proxy.edits import Notes, plain_id
from headway._proxy.gateway import NOTES_VERSION, Gateway
from headway._proxy.turn import Turn
from headway._wire.apis import Api
from headway._wire.fields import Row
from headway._wire.history import History, digest
from headway._wire.request import Call, Request


async def begin(
    gateway: Gateway,
    api: Api,
    path: str,
    headers: Mapping[str, str],
    body: Row,
    *,
    key: str = "",
    is_direct: bool = True,
) -> "Exchange | None":
    """None for a request to forward as it came.

    `is_direct`: whether the caller can answer in the model's place, and its client gets the model's own ids.
    """
    exchange = None
    try:
        request = api.Request(path, body)
        if request.unguardable or gateway.policy.mode == "off":
            return None
        exchange = Exchange(gateway, api, request, headers, key, is_direct)
        await exchange.prepare()
        return exchange
    except Exception as error:
        (exchange.turn.chat.faulted if exchange else gateway.fault)("reading a request", error)
        return None


class Exchange:
    def __init__(
        self, gateway: Gateway, api: Api, request: Request, headers: Mapping[str, str], key: str, is_direct: bool
    ) -> None:
        self.gateway, self.api, self.is_direct = gateway, api, is_direct
        self.request = self._given = request
        """As it is to be sent."""
        client = self.client = client_of(headers, key)
        request.read(history := History(client.host))
        steps = history.steps()
        client.is_aside |= history.asks_for_compaction
        client.survives_renaming |= history.is_openclaws
        client.conversation = client.conversation or request.conversation
        if not (request.has_tools or client.is_declared or request.conversation or client.is_aside):
            client.conversation = client.agent = client.parent = None  # A title, say, under the session's id.
        self._is_chained = bool(request.previous or request.conversation)
        self._will_refer = client.refers_to_items and request.may_be_stored
        is_partial = self._is_chained or (request.leans_on_provider and request.may_be_stored)
        self.turn = Turn(gateway.guard, client, steps, is_partial=is_partial)
        self._may_chain = is_partial or self._will_refer or (request.may_be_stored and not steps[-1].calls)
        self._is_partial = is_partial
        self.rescue = rescue.Rescue(gateway, self.turn)
        self.edited = False
        """Whether the messages differ from the client's."""
        self.stop: Verdict | None = None
        """The stop that this request, now without tools, is to deliver."""
        self.answer: str | None = None
        """The words to answer with, without asking the model."""
        self.wants_summary = False
        self.signed = gateway.edit != "always" and request.signed
        """None where the model may or may not sign its thinking."""
        self.leans_on_provider = self._will_refer or request.leans_on_provider
        self.carries_history = any(step.calls or step.text for step in steps)
        """Whether the client has shown that it sends the model's earlier responses back in full."""
        first = next((step.calls or step.results for step in steps if step.calls or step.results), [])
        self._notes_key = self._key_of_notes([each.id for each in first])

    @property
    def is_changed(self) -> bool:
        """If not, the client's own bytes are to be sent."""
        return self.edited or self.request is not self._given

    async def prepare(self) -> None:
        turn, gateway, link = self.turn, self.gateway, await self._load_link()
        self._notes = link if self._is_chained else await gateway.load(self._notes_key)
        previous = self.request.previous if self.is_direct else None
        stop = None if self.client.is_aside else await turn.report(link.conversation, previous)
        if gateway.edit != "never" and not self.signed:
            self._notes.advice |= turn.advice
            if turn.advice:
                await self._save_notes()
            self.edited = edits.apply(self._notes, turn.steps, self.request)
        # A stop that still has results before it was put off, and so was its summary.
        owes_summary = self.rescue.may_sum_up and bool(turn.steps[-1].results)
        if stop and self.rescue.may_switch_model(stop):
            await self.rescue.switch_model()
        elif stop and self.is_direct and not self.leans_on_provider and not owes_summary:
            self.answer = rescue.ending(stop)
        elif stop:
            self.stop, self.wants_summary = stop, await self.rescue.claim_summary()
            self.request, self.edited = self.request.without_tools(rescue.note(stop, self.wants_summary))[0], True
        if model := self.rescue.model:
            self.request = self.request.with_model(model)

    async def finish(
        self, calls: list[tuple[Call, str | None]], text: str, response: str, refusals: dict[str, str]
    ) -> None:
        """Store what the next request will need. `calls` are as the client gets them, each with the guard's id."""
        link, ids = await self.turn.release(calls, text, response), [call.id for call, _ in calls]
        if refusals and not self._is_chained:
            self._notes.refusals |= refusals
            self._notes_key = self._notes_key or self._key_of_notes(ids)
            await self._save_notes()
        if link is None:
            return
        keys = [] if self._is_chained or self.client.conversation else [link]
        if self._may_chain:
            keys += [_key_of_ids(each) for each in (ids, [response]) if any(each)]
        for key in keys:
            notes = Notes(NOTES_VERSION, {}, refusals, self.turn.id)
            await self.gateway.save(f"{self.client.scope}/after/{key}", notes)

    async def _load_link(self) -> Notes:
        """What was stored with the response that this request answers."""
        keys = [] if self.client.conversation else [self.turn.link]
        if self._is_partial:
            answered = [result.id for result in self.turn.steps[-1].results]
            keys = [_key_of_ids(each) for each in ([self.request.previous or ""], answered) if any(each)]
        for key in filter(None, keys):
            if (link := await self.gateway.load(f"{self.client.scope}/after/{key}")).conversation:
                return link
        return Notes(NOTES_VERSION)

    async def _save_notes(self) -> None:
        if self._notes_key and not self._is_chained:  # Else the provider keeps the edited history itself.
            await self.gateway.save(self._notes_key, self._notes)

    def _key_of_notes(self, first_ids: list[str]) -> str | None:
        """Notes outlast a turn. With no name they go by the history's first calls, which other runs may share."""
        client = self.client
        if client.conversation:
            return f"{client.scope}/{digest((client.conversation, client.agent))}"
        return f"{client.scope}/{_key_of_ids(first_ids)}" if first_ids else None


def _key_of_ids(ids: list[str]) -> str:
    return digest(sorted(map(plain_id, ids)))
