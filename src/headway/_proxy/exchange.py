"""One request on its way up: it is reported to the guard, and then edited, rescued or answered."""

from collections.abc import Mapping

from headway._core.verdict import Verdict
from headway._proxy import asking, edits
from headway._proxy.clients import client_of
from headway._proxy.edits import Notes
from headway._proxy.gateway import NOTES_VERSION, Gateway
from headway._proxy.recall import Recall
from headway._proxy.turn import Turn
from headway._rescue import RUNGS, Ask, End, Ladder
from headway._wire.apis import Api
from headway._wire.fields import Row
from headway._wire.history import History
from headway._wire.reply import Reply
from headway._wire.request import Call, Request
from headway._wire.written_api import api_for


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
    try:
        api = api_for(api, body)
        request = api.Request(path, body)
        if not request.unguardable:
            exchange = Exchange(gateway, api, request, headers, key, is_direct)
            return exchange if await exchange.prepare() else None
        await say_unguarded(gateway, path, request.unguardable)
    except Exception as error:
        gateway.fault("reading a request", error)
        await say_unguarded(gateway, path, "its history cannot be read")
    return None


async def say_unguarded(gateway: Gateway, path: str, cause: str) -> None:
    if (await gateway.guard_for()).policy.mode != "off":
        gateway.unguarded(path, cause)


class Exchange:
    def __init__(
        self, gateway: Gateway, api: Api, request: Request, headers: Mapping[str, str], key: str, is_direct: bool
    ) -> None:
        self.gateway, self.api, self.is_direct = gateway, api, is_direct
        self.request = self._given = request
        """As it is to be sent."""
        self.unchanged = request
        """With the lasting edits, but with none that is made for one request."""
        client = self.client = client_of(headers, key)
        request.read(history := History(client.host))
        steps = self._steps = history.steps()
        client.is_aside |= history.asks_for_compaction
        client.survives_renaming |= history.is_openclaws
        client.conversation = client.conversation or request.conversation
        if not (request.has_tools or client.is_declared or request.conversation or client.is_aside):
            client.conversation = client.agent = client.parent = None  # A title, say, under the session's id.
        self._recall = Recall(gateway, client, request, steps)
        self.edited = False
        """Whether the messages differ from the client's."""
        self.stop: Verdict | None = None
        self.move: Ask | End | None = None
        """Set if the request finds its turn stopped, and no other model takes over."""
        self.asked: Ask | None = None
        """The rung that such a request begins on."""
        self.hides_usage = False
        """Whether the response will have an event with its usage that the client did not ask for."""
        self.signed = gateway.edit != "always" and request.signed
        """None where the model may or may not sign its thinking."""
        will_refer = client.refers_to_items and request.may_be_stored
        self.leans_on_provider = will_refer or request.leans_on_provider
        self.names_only_items = will_refer and not request.is_chained
        """Whether it will name a response's items, which a second attempt has too, but not the response itself."""
        self.carries_history = any(step.calls or step.text for step in steps)
        """Whether the client has shown that it sends the model's earlier responses back in full."""

    @property
    def is_changed(self) -> bool:
        """If not, the client's own bytes are to be sent."""
        return self.edited or self.request is not self._given

    @property
    def is_answered_here(self) -> bool:
        """Whether the response is to be of the proxy's own making, and the request is not to be sent."""
        return self.move is not None and self.is_direct and not self.leans_on_provider

    async def prepare(self) -> bool:
        """False if the guard is off."""
        await self._recall.forget_a_passing_note()
        link = await self._recall.link()
        guard = await self.gateway.guard_for(self.client.conversation or link.conversation or "")
        self.policy = guard.policy
        if self.policy.mode == "off":
            return False
        self.turn = Turn(self.client, self._steps, is_partial=self.request.is_partial)
        self.turn.open(guard, self.gateway.project, link.conversation)
        try:
            await self._report_and_edit(link)
            await self._start_the_ladder()
        except Exception:
            self.turn.chat.missed()
            raise
        return True

    def revert(self, body: Row) -> None:
        """The provider has turned the changed request down, and the client's own is sent in its place."""
        self.request = self.unchanged = self._given = self.api.Request(self._given.path, body)
        self.edited = self.hides_usage = False

    async def _report_and_edit(self, link: Notes) -> None:
        if not self.client.is_aside:
            self.stop = await self.turn.report(self.request.previous if self.is_direct else None)
        may_edit = self.gateway.edit != "never" and not self.signed
        notes = await self._recall.edits(link, self.turn.advice if may_edit else {})
        self.edited = may_edit and edits.apply(notes, self._steps, self.request)
        if link.owed and self.request.is_chained:
            self.request = self.unchanged = self.request.with_history(*link.owed, *self.request.history)

    async def _start_the_ladder(self) -> None:
        turn = self.turn
        task = next((step.prompt for step in reversed(turn.steps) if step.prompt), "")
        can = RUNGS - {"advisor"}  # The history no longer ends with the call that it would advise on.
        self.ladder = Ladder(turn.chat, tools=self.request.tools, task=task, step=turn.step, can=can)
        if self.ladder.needs_tokens:
            self.request = self.unchanged.with_usage()
            self.hides_usage, self.unchanged = self.request is not self.unchanged, self.request
        move = await self.ladder.start(self.stop)
        self.asked = move if isinstance(move, Ask) else None
        if isinstance(move, End) or (move and not move.is_judged):
            self.move = move
        if self.move and not self.is_answered_here:
            self.request, self.edited = asking.to_end(self.move, self.request)[0], True
        if self.ladder.model:
            self.request = self.request.with_model(self.ladder.model)

    async def finish(
        self, calls: list[tuple[Call, str | None]], reply: Reply, refusals: dict[str, str], owed: list[Row]
    ) -> None:
        """Store what the next request will need. `calls` are as the client gets them, each with the guard's id."""
        link, ids = await self.turn.release(calls, reply.text, reply.id), [call.id for call, _ in calls]
        await self._recall.keep_refusals(refusals, ids)
        if link:
            await self._recall.keep_link(link, reply.id, ids, Notes(NOTES_VERSION, {}, refusals, self.turn.id, owed))
