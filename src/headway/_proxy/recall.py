"""What one request stores for later ones, beside the guard's own state, and the keys by which they find it."""

from headway._proxy.clients import Client
from headway._proxy.edits import Notes, plain_id
from headway._proxy.gateway import NOTES_VERSION, Gateway
from headway._proxy.turn import link_of
from headway._wire.history import Step, digest
from headway._wire.request import Request


class Recall:
    def __init__(self, gateway: Gateway, client: Client, request: Request, steps: list[Step]) -> None:
        self._gateway, self._client, self._request, self._steps = gateway, client, request, steps
        self._keeps_ids = False
        """Whether the client has sent the last response's call ids back as they were."""
        first = next((step.calls or step.results for step in steps if step.calls or step.results), [])
        self._first_ids = [each.id for each in first]

    async def forget_a_passing_note(self) -> None:
        """Some programs end each request with a note, which the next one lacks. A person's message would stay."""
        *earlier, last = self._steps
        if earlier and last.results and last.prompt is not None:
            await self._save(f"message/{last.digest}", Notes(NOTES_VERSION, had_a_message=True))
            if (await self._load(f"message/{earlier[-1].place}")).had_a_message:
                last.forget_the_last_message()

    async def link(self) -> Notes:
        """What was stored with the response that this request answers."""
        request, last, keys = self._request, self._steps[-1], []
        if request.is_partial:
            keys = _keys_of([request.previous or ""], [result.id for result in last.results])
        elif len(self._steps) > 1 and not self._client.conversation:
            keys = _link_keys(link_of(self._steps), [call.id for call in last.calls])
        for key in keys:
            if (link := await self._load(f"after/{key}")).conversation:
                self._keeps_ids = not request.is_partial and key != keys[-1]
                return link
        return Notes(NOTES_VERSION)

    async def edits(self, link: Notes, advice: dict[str, str]) -> Notes:
        """The conversation's, with this new advice. A provider that holds the history holds the earlier ones too."""
        key = self._key_of_edits()
        self._edits = await self._load(key) if key else Notes(NOTES_VERSION, refusals=dict(link.refusals))
        self._edits.advice |= advice
        if advice and key:
            await self._save(key, self._edits)
        return self._edits

    async def keep_refusals(self, refusals: dict[str, str], ids: list[str]) -> None:
        self._first_ids = self._first_ids or ids
        if refusals and (key := self._key_of_edits()):
            self._edits.refusals |= refusals
            await self._save(key, self._edits)

    async def keep_link(self, link: str, response: str, ids: list[str], notes: Notes) -> None:
        """`ids` are those of the response's calls."""
        request = self._request
        keys = [] if request.is_chained or self._client.conversation else _link_keys(link, ids)
        keys = keys[:1] if self._keeps_ids else keys
        may_refer = request.may_be_stored and (self._client.refers_to_items or not self._steps[-1].calls)
        for key in keys + (_keys_of(ids, [response]) if request.is_partial or may_refer else []):
            await self._save(f"after/{key}", notes)

    def _key_of_edits(self) -> str | None:
        """Edits outlast a turn. With no name they go by the history's first calls, which other runs may share."""
        if self._request.is_chained:
            return None
        if self._client.conversation:
            return digest((self._client.conversation, self._client.agent))
        return _key_of(self._first_ids) if self._first_ids else None

    async def _load(self, key: str) -> Notes:
        return await self._gateway.load(f"{self._client.scope}/{key}")

    async def _save(self, key: str, notes: Notes) -> None:
        await self._gateway.save(f"{self._client.scope}/{key}", notes)


def _key_of(ids: list[str]) -> str:
    return digest(sorted(map(plain_id, ids)))


def _keys_of(*groups: list[str]) -> list[str]:
    return [_key_of(ids) for ids in groups if any(ids)]


def _link_keys(link: str, ids: list[str]) -> list[str]:
    """Call ids tell apart runs that are otherwise alike. The second key is for a client that changes or drops them."""
    return [digest(link, _key_of(ids)), link] if any(ids) else [link]
