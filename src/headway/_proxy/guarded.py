"""One request to a model API, over HTTP: its bytes go to the exchange, and the model's to the relay."""

import gzip
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from io import BytesIO
from typing import Any, Final

import aiohttp
import zstandard
from aiohttp import web

from headway._proxy.exchange import Exchange, begin
from headway._proxy.gateway import Gateway
from headway._proxy.relay import Relay
from headway._proxy.upstream import Upstream, pass_on, passed
from headway._wire.apis import Api
from headway._wire.bodies import TooLargeError, dump, parse
from headway._wire.fields import Row
from headway._wire.reply import Reply
from headway._wire.request import Request

_DECODERS: Final[dict[str, Callable[[BytesIO], Any]]] = {
    "gzip": gzip.open,
    "zstd": partial(zstandard.open, mode="rb"),
}


class Guarded:
    def __init__(self, gateway: Gateway, upstream: Upstream, api: Api, given: web.Request, most_bytes: int) -> None:
        self._gateway, self._upstream, self._api = gateway, upstream, api
        self._given, self._most_bytes = given, most_bytes
        self._headers = passed(given.headers, "content-length")

    async def respond(self) -> web.StreamResponse:
        given, framing, exchange = self._given, self._api.FRAMING, None
        if (given.content_length or 0) > self._most_bytes:
            raise web.HTTPRequestEntityTooLarge(self._most_bytes, given.content_length or 0)
        data = await given.read()
        if (body := _object_in(self._unpacked(data))) is not None:
            headers, path = {name.lower(): value for name, value in given.headers.items()}, given.rel_url.raw_path
            exchange = await begin(self._gateway, self._api, path, headers, body, key=given.query.get("key", ""))
        if exchange is None:
            async with self._upstream.send(given, self._headers, data) as answer:
                return await pass_on(given, answer)
        relay = Relay(exchange, framing.encode, framing.decode, partial(self._ask, exchange))
        if exchange.answer:
            own = await relay.without_model(exchange.answer)
            if isinstance(own, list):
                return web.Response(body=b"".join(own), content_type=framing.CONTENT_TYPE)
            return web.Response(body=dump(own), content_type="application/json")
        self._headers["Accept-Encoding"] = "identity"
        sending = None
        with suppress(RecursionError):  # What is too deep to be written again goes as it came.
            sending = self._send(exchange.request) if exchange.is_changed else None
        async with sending or self._upstream.send(given, self._headers, data) as answer:
            if answer.status != 200 or answer.headers.get("Content-Encoding", "identity") != "identity":
                return await pass_on(given, answer)
            if self._is_stream(answer, exchange.request):
                return await self._relay_stream(answer, relay)
            data = await self._read_some(answer)
            with suppress(TooLargeError, RecursionError):
                if answer.content.at_eof() and (whole := _object_in(data)) and (changed := await relay.whole(whole)):
                    return web.Response(body=dump(changed), headers=passed(answer.headers, "content-length", "etag"))
            return await pass_on(given, answer, data)

    def _unpacked(self, data: bytes) -> bytes:
        with suppress(Exception):  # It is for the upstream to say what is wrong with it.
            if encoding := self._given.headers.get("Content-Encoding"):
                data = _DECODERS[encoding.lower()](BytesIO(data)).read(self._most_bytes + 1)
        if len(data) > self._most_bytes:
            raise web.HTTPRequestEntityTooLarge(self._most_bytes, len(data))
        return data

    def _send(self, request: Request, *dropped: str) -> Any:
        headers = passed(self._headers, "content-encoding", *dropped)
        return self._upstream.send(self._given, headers, dump(request.body), request.path)

    def _is_stream(self, answer: aiohttp.ClientResponse, request: Request) -> bool:
        """Not every server says so."""
        kind = answer.content_type
        return kind == self._api.FRAMING.CONTENT_TYPE or (request.is_streamed and "json" not in kind)

    async def _read_some(self, answer: aiohttp.ClientResponse) -> bytes:
        """The whole body, unless it is over the limit."""
        data = bytearray()
        while len(data) <= self._most_bytes and (chunk := await answer.content.readany()):
            data += chunk
        return bytes(data)

    async def _batches(
        self, answer: aiohttp.ClientResponse, give_up: Callable[[], list[bytes]]
    ) -> AsyncGenerator[list[bytes], None]:
        """The events that each chunk completes. Past the limit, or at a break, it gives up, and bare bytes follow."""
        splitter, size, chunks = self._api.FRAMING.Splitter(), 0, answer.content.iter_any()
        try:
            async for chunk in chunks:
                if batch := splitter.split(chunk):
                    yield batch
                if (size := size + len(chunk)) > self._most_bytes:
                    yield [*give_up(), bytes(splitter.unfinished)]
                    splitter.unfinished.clear()
                    async for rest in chunks:
                        yield [rest]
        except aiohttp.ClientPayloadError:
            yield [*give_up(), bytes(splitter.unfinished)]
            raise
        if splitter.unfinished:  # A server may leave out the last blank line.
            yield [bytes(splitter.unfinished)]

    async def _relay_stream(self, answer: aiohttp.ClientResponse, relay: Relay[bytes]) -> web.StreamResponse:
        response = web.StreamResponse(headers=passed(answer.headers, "content-length"))
        await response.prepare(self._given)
        async with (
            aclosing(self._batches(answer, relay.give_up)) as batches,
            aclosing(relay.stream(batches)) as relayed,
        ):
            async for events in relayed:
                await response.write(b"".join(events))
        if relay.was_cut:
            answer.close()
        return response

    async def _ask(self, exchange: Exchange, request: Request) -> Reply:
        """The reply is empty if the upstream turns the request down, or the model repeats itself."""
        reply, watch = self._api.Reply(), exchange.turn.chat.quietly().response()
        async with self._send(request, "idempotency-key") as answer:
            if answer.status != 200:
                return reply
            if not self._is_stream(answer, request):
                reply.load(parse(await self._read_some(answer)))
                return reply
            async with aclosing(self._batches(answer, list)) as batches:
                async for batch in batches:
                    for event in filter(None, map(self._api.FRAMING.decode, batch)):
                        for block, text in reply.add(event):
                            if block.kind and (await watch.afeed(text, block.kind)).action == "stop":
                                return self._api.Reply()
        return reply if reply.finishing and not reply.failed else self._api.Reply()


def _object_in(data: bytes) -> Row | None:
    """None for what is no JSON object. It is for the other side to say what is wrong with it."""
    try:
        return value if isinstance(value := parse(data), dict) else None
    except TooLargeError:
        raise
    except ValueError:
        return None
