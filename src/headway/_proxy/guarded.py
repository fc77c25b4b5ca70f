"""One request to a model API, over HTTP: its bytes go to the exchange, and the model's to the relay."""

import gzip
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from io import BytesIO
from typing import Any, Final

import aiohttp
import zstandard
from aiohttp import web
from multidict import CIMultiDict

from headway._proxy.asking import BAD_REQUEST, TurnedDownError
from headway._proxy.exchange import Exchange, begin, say_unguarded
from headway._proxy.gateway import Gateway
from headway._proxy.relay import Relay
from headway._proxy.upstream import Upstream, error_response, pass_on, passed
from headway._wire.apis import Api
from headway._wire.bodies import TooLargeError, dump, parse
from headway._wire.fields import Row
from headway._wire.framing import Splitter
from headway._wire.request import Request

_DECODERS: Final[dict[str, Callable[[BytesIO], Any]]] = {
    "gzip": gzip.open,
    "zstd": partial(zstandard.open, mode="rb"),
}
_TOO_LARGE: Final = "its response is too large"


class Guarded:
    def __init__(self, gateway: Gateway, upstream: Upstream, api: Api, given: web.Request, most_bytes: int) -> None:
        self._gateway, self._upstream, self._api = gateway, upstream, api
        self._given, self._most_bytes = given, most_bytes
        self._headers = passed(given.headers, "content-length")

    async def respond(self) -> web.StreamResponse:
        given, exchange = self._given, None
        if (given.content_length or 0) > self._most_bytes:
            raise web.HTTPRequestEntityTooLarge(self._most_bytes, given.content_length or 0)
        data = await given.read()
        if (body := _object_in(self._unpacked(data))) is not None:
            named, path = {name.lower(): value for name, value in given.headers.items()}, given.rel_url.raw_path
            exchange = await begin(self._gateway, self._api, path, named, body, key=given.query.get("key", ""))
        else:
            await say_unguarded(self._gateway, given.path, "its body is no JSON object")
        if exchange is None:
            async with self._upstream.send(given, self._headers, data) as answer:
                return await pass_on(given, answer)
        self._headers["Accept-Encoding"] = "identity"
        try:
            return await (self._answer(exchange) if exchange.is_answered_here else self._forward(exchange, data))
        finally:
            await exchange.turn.abandon()

    async def _forward(self, exchange: Exchange, data: bytes) -> web.StreamResponse:
        """No change of ours may be what makes a request fail, so then the client's own bytes are sent."""
        if exchange.is_changed:
            sending = None
            with suppress(RecursionError):  # It is too deep to be written again.
                sending = self._send(exchange.request)
            if sending:
                async with sending as answer:
                    if answer.status not in BAD_REQUEST or exchange.move:
                        return await self._relay(exchange, answer)
            exchange.revert(parse(self._unpacked(data)))
        async with self._upstream.send(self._given, self._headers, data) as answer:
            return await self._relay(exchange, answer)

    async def _relay(self, exchange: Exchange, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        if answer.status != 200:
            await exchange.turn.abandon()  # Before the client can send the request again.
            return await pass_on(self._given, answer)
        if answer.headers.get("Content-Encoding", "identity") != "identity":
            self._gateway.unguarded(self._given.path, "its response is compressed, though it was asked not to be")
            return await pass_on(self._given, answer)
        relay = self._relay_for(exchange)
        if self._is_stream(answer, exchange.request):
            headers = passed(answer.headers, "content-length")
            return await self._relay_stream(relay, self._batches(answer, relay.give_up), headers)
        return await self._relay_whole(relay, answer)

    def _relay_for(self, exchange: Exchange) -> Relay[bytes]:
        return Relay(exchange, self._api.framing.encode, self._api.framing.decode, self._ask)

    async def _relay_whole(self, relay: Relay[bytes], answer: aiohttp.ClientResponse) -> web.StreamResponse:
        data = await self._read_some(answer)
        try:
            if not answer.content.at_eof():
                raise TooLargeError
            if (whole := _object_in(data)) is None:
                self._gateway.unguarded(self._given.path, "its response is no JSON object")
            elif changed := await relay.whole(whole):
                return _response(relay, changed, passed(answer.headers, "content-length", "etag"))
        except (TooLargeError, RecursionError):
            self._gateway.unguarded(self._given.path, _TOO_LARGE)
        return await pass_on(self._given, answer, data)

    async def _answer(self, exchange: Exchange) -> web.StreamResponse:
        """For a request that finds its turn stopped."""
        relay = self._relay_for(exchange)
        opening = relay.open_without_model()
        if exchange.request.is_streamed and not relay.outcome.can_only_fail:
            headers = CIMultiDict({"Content-Type": self._api.framing.content_type})
            return await self._relay_stream(relay, _nothing(), headers, opening)
        if (whole := await relay.whole(None)) is None:
            return error_response(500, "a fault kept it from ending the turn")
        return _response(relay, whole, CIMultiDict({"Content-Type": "application/json"}))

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
        return kind == self._api.framing.content_type or (request.is_streamed and "json" not in kind)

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
        splitter, size, chunks = Splitter(self._api.framing), 0, answer.content.iter_any()
        try:
            async for chunk in chunks:
                if batch := splitter.split(chunk):
                    yield batch
                if (size := size + len(chunk)) > self._most_bytes:
                    self._gateway.unguarded(self._given.path, _TOO_LARGE)
                    yield [*give_up(), bytes(splitter.unfinished)]
                    splitter.unfinished.clear()
                    async for rest in chunks:
                        yield [rest]
        except aiohttp.ClientPayloadError:
            yield [*give_up(), bytes(splitter.unfinished)]
            raise
        except GeneratorExit:
            answer.close()  # The model is hung up on.
            raise
        if splitter.unfinished:  # A server may leave out the last blank line.
            yield [bytes(splitter.unfinished)]

    async def _relay_stream(
        self,
        relay: Relay[bytes],
        batches: AsyncGenerator[list[bytes], None],
        headers: CIMultiDict[str],
        opening: Sequence[bytes] = (),
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=headers)
        await response.prepare(self._given)
        if opening:
            await response.write(b"".join(opening))
        async with aclosing(batches), aclosing(relay.stream(batches)) as relayed:
            async for events in relayed:
                await response.write(b"".join(events))
        return response

    async def _ask(self, request: Request) -> AsyncGenerator[Row | list[bytes], None]:
        async with self._send(request, "idempotency-key") as answer:
            if answer.status != 200:
                raise TurnedDownError(answer.status)
            if not self._is_stream(answer, request):
                yield dict(parse(await self._read_some(answer)))
                return
            async with aclosing(self._batches(answer, list)) as batches:
                async for batch in batches:
                    yield batch


def _response(relay: Relay[bytes], body: Row, headers: CIMultiDict[str]) -> web.Response:
    headers.update(relay.outcome.headers)
    return web.Response(status=422 if relay.outcome.error else 200, body=dump(body), headers=headers)


async def _nothing() -> AsyncGenerator[list[bytes], None]:
    yield []


def _object_in(data: bytes) -> Row | None:
    """None for what is no JSON object. It is for the other side to say what is wrong with it."""
    try:
        return value if isinstance(value := parse(data), dict) else None
    except TooLargeError:
        raise
    except ValueError:
        return None
