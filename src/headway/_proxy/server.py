"""The HTTP server, on aiohttp. It reads the three model APIs' requests, and passes all else through as a stream."""

import asyncio
import gc
import gzip
import logging
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from io import BytesIO
from time import monotonic
from typing import Any, Final

import aiohttp
import zstandard
from aiohttp import web
from msgspec import json
from multidict import CIMultiDict
from yarl import URL

from headway._proxy.exchange import Exchange, begin
from headway._proxy.gateway import Gateway
from headway._proxy.relay import Relay
from headway._wire import sse
from headway._wire.apis import Api, api_at
from headway._wire.fields import Row
from headway._wire.reply import Reply

_OF_ONE_CONNECTION: Final = frozenset(
    "connection expect host keep-alive proxy-authorization te trailer transfer-encoding upgrade".split()
)
_DECODERS: Final[dict[str, Callable[[BytesIO], Any]]] = {
    "gzip": gzip.open,
    "zstd": partial(zstandard.open, mode="rb"),
}
_STREAM: Final = "text/event-stream"
_SILENCE_SECONDS: Final = 15
_METRICS: Final = {
    "requests": "Requests, by model API.",
    "interventions": "Advice, refusals and stops.",
    "rescues": "Summaries asked for, and turns handed to a stronger model.",
    "faults": "Faults of the proxy or its store. The request went on unguarded.",
    "upstream_failures": "Requests that the upstream did not answer, or broke off.",
}


def upstream_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query or url.fragment:
        raise ValueError("--upstream must have the form http[s]://HOST[:PORT][/PATH]. Keys come from the clients")
    return url


class Proxy:
    def __init__(self, gateway: Gateway, upstream: URL, most_bytes: int) -> None:
        self._gateway, self._most_bytes = gateway, most_bytes
        self._origin, self._prefix = str(upstream.origin()), upstream.raw_path.rstrip("/")
        self._in_flight = 0

    async def serve(self, host: str, port: int, drain_seconds: float, ready: Callable[[str], object]) -> None:
        """Until SIGTERM or SIGINT. Then it takes no more connections, and lets the open requests finish."""
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        app = web.Application(client_max_size=self._most_bytes)
        app.router.add_get("/headway/health", self._health)
        app.router.add_get("/headway/metrics", self._metrics)
        app.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        # Nothing is logged of a request, even a malformed one: its URL or headers may hold a key.
        runner = web.AppRunner(
            app,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=logging.Logger("unused", logging.CRITICAL),
            max_field_size=65536,
            shutdown_timeout=drain_seconds / 2,  # It is waited for twice.
        )
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # Local servers close an idle one at 5.
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        async with self._session:
            await runner.setup()
            try:
                await web.TCPSite(runner, host, port, backlog=1024).start()
                gc.freeze()  # Parsing a long history sets off collections, which need not go through the modules.
                ready(str(URL.build(scheme="http", host=host, port=runner.addresses[0][1])))
                await stopping.wait()
            finally:
                await runner.cleanup()

    async def _health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _metrics(self, request: web.Request) -> web.Response:
        lines = ["# TYPE headway_requests_in_flight gauge", f"headway_requests_in_flight {self._in_flight}"]
        for name, meaning in _METRICS.items():
            metric = f"headway_{name}_total"
            lines += [f"# HELP {metric} {meaning}", f"# TYPE {metric} counter"]
            counts = {labels: count for (each, labels), count in self._gateway.counts.items() if each == name}
            for labels, count in (counts or {(): 0}).items():
                named = ",".join(f'{key}="{value}"' for key, value in labels)
                lines.append(f"{metric}{{{named}}} {count}" if named else f"{metric} {count}")
        return web.Response(text="\n".join([*lines, ""]), headers={"Content-Type": "text/plain; version=0.0.4"})

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        api = api_at(request.path)
        self._gateway.count("requests", api=api.NAME if api and request.method == "POST" else "other")
        self._in_flight += 1
        try:
            if request.headers.get("Upgrade", "").lower() == "websocket":
                if api:  # Codex then falls back to HTTP.
                    return _error(426, "this API is guarded over HTTP only")
                return await self._pass_socket(request)
            if api and request.method == "POST":
                return await self._guard(request, api)
            body = request.content if request.body_exists else None
            async with self._send(request, _passed(request.headers), body) as upstream:
                return await self._pass(request, upstream)
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"the request is over {self._most_bytes / 2**20:g} MB; see --max-body-mb")
        except (aiohttp.ClientError, OSError) as error:
            if request.transport is None or request.transport.is_closing():
                return web.Response()  # It was the client that left.
            self._gateway.count("upstream_failures")
            if request.writer.output_size:  # The client must not take half a response for a whole one.
                request.transport.close()
            # The error's own text may have the URL, and so a key.
            return _error(502, f"{self._origin} did not answer ({type(error).__name__})")
        finally:
            self._in_flight -= 1

    def _url(self, request: web.Request) -> URL:
        path = request.rel_url.raw_path_qs
        prefix = "" if f"{request.rel_url.raw_path}/".startswith(f"{self._prefix}/") else self._prefix
        return URL(self._origin + prefix + path, encoded=True)

    def _send(self, request: web.Request, headers: CIMultiDict[str], data: object) -> Any:
        return self._session.request(
            request.method, self._url(request), headers=headers, data=data, allow_redirects=False
        )

    async def _guard(self, request: web.Request, api: Api) -> web.StreamResponse:
        if (request.content_length or 0) > self._most_bytes:
            raise web.HTTPRequestEntityTooLarge(self._most_bytes, request.content_length or 0)
        data = await request.read()
        headers, exchange = _passed(request.headers, "content-length"), None
        if (body := self._parsed(data, request.headers.get("Content-Encoding", "identity"))) is not None:
            named = {name.lower(): value for name, value in request.headers.items()}
            exchange = await begin(self._gateway, api, named, body, key=request.query.get("key", ""))
        if exchange is None:
            async with self._send(request, headers, data) as upstream:
                return await self._pass(request, upstream)
        if exchange.answer and exchange.is_streamed:
            return web.Response(body=b"".join(map(sse.encode, exchange.answer.rest())), content_type=_STREAM)
        if exchange.answer:
            return web.Response(body=json.encode(exchange.answer.whole()), content_type="application/json")
        headers["Accept-Encoding"] = "identity"
        plain = _passed(headers, "content-encoding")
        if exchange.edited or exchange.model_switched:
            headers, data = plain, json.encode(exchange.body)
        del body
        exchange.let_go_of_history()
        relay = Relay(exchange, sse.encode, partial(self._ask, request, _passed(plain, "idempotency-key"), exchange))
        async with self._send(request, headers, data) as upstream:
            if upstream.status != 200 or upstream.headers.get("Content-Encoding", "identity") != "identity":
                return await self._pass(request, upstream)
            if _is_stream(upstream, exchange):
                return await self._relay_stream(request, upstream, relay)
            data = await self._read_some(upstream)
            whole = self._parsed(data, "identity") if upstream.content.at_eof() else None
            if whole is None or (changed := await relay.whole(whole)) is None:
                return await self._pass(request, upstream, data)
            return web.Response(body=json.encode(changed), headers=_passed(upstream.headers, "content-length", "etag"))

    def _parsed(self, data: bytes, encoding: str) -> Row | None:
        """None for what is no JSON object. It is for the other side to say what is wrong with it."""
        with suppress(Exception):
            if encoding != "identity":
                data = _DECODERS[encoding.lower()](BytesIO(data)).read(self._most_bytes + 1)
            if len(data) <= self._most_bytes:
                return json.decode(data, type=Row)
        if len(data) > self._most_bytes and encoding != "identity":
            raise web.HTTPRequestEntityTooLarge(self._most_bytes, len(data))
        return None

    async def _read_some(self, upstream: aiohttp.ClientResponse) -> bytes:
        """The whole body, unless it is over the limit."""
        data = bytearray()
        while len(data) <= self._most_bytes and (chunk := await upstream.content.readany()):
            data += chunk
        return bytes(data)

    async def _pass(
        self, request: web.Request, upstream: aiohttp.ClientResponse, read: bytes = b""
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=upstream.status, reason=upstream.reason, headers=_passed(upstream.headers))
        await response.prepare(request)
        if read:
            await response.write(read)
        async for chunk in upstream.content.iter_any():
            await response.write(chunk)
        return response

    async def _relay_stream(
        self, request: web.Request, upstream: aiohttp.ClientResponse, relay: Relay[bytes]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=_passed(upstream.headers, "content-length"))
        await response.prepare(request)
        splitter, size, spoke_at = sse.Splitter(), 0, monotonic()
        chunks = upstream.content.iter_any()
        try:
            async for chunk in chunks:
                out = []
                for raw in splitter.split(chunk):
                    out += await relay.take(raw, sse.decode(raw))
                    if relay.is_over:
                        upstream.close()
                        await response.write_eof(b"".join(out))
                        return response
                if out or monotonic() - spoke_at > _SILENCE_SECONDS:
                    await response.write(b"".join(out) or b": headway is holding a call\n\n")
                    spoke_at = monotonic()
                if (size := size + len(chunk)) > self._most_bytes:
                    break
            else:
                last = bytes(splitter.unfinished)  # A server may leave out the last blank line.
                out = await relay.take(last, sse.decode(last))
                await response.write_eof(b"".join([*out, *await relay.finish()]))
                return response
        except aiohttp.ClientPayloadError:
            await response.write(b"".join([*relay.give_up(), splitter.unfinished]))
            raise
        await response.write(b"".join([*relay.give_up(), splitter.unfinished]))
        async for chunk in chunks:
            await response.write(chunk)
        return response

    async def _ask(self, request: web.Request, headers: CIMultiDict[str], exchange: Exchange, body: Row) -> Reply:
        """The reply is empty if the upstream turns the request down, or the model repeats itself."""
        reply, watch = exchange.api.Reply(), exchange.turn.chat.response()
        async with self._send(request, headers, json.encode(body)) as upstream:
            if upstream.status != 200:
                return reply
            if not _is_stream(upstream, exchange):
                reply.load(json.decode(await self._read_some(upstream)))
                return exchange.api.Reply() if (await watch.afeed(reply.text)).action == "stop" else reply
            splitter = sse.Splitter()
            async for chunk in upstream.content.iter_any():
                for event in filter(None, map(sse.decode, splitter.split(chunk))):
                    for block, text in reply.add(event):
                        if block.kind and (await watch.afeed(text, block.kind)).action == "stop":
                            return exchange.api.Reply()
        return reply

    async def _pass_socket(self, request: web.Request) -> web.StreamResponse:
        headers = CIMultiDict(
            each for each in _passed(request.headers).items() if not each[0].lower().startswith("sec-web")
        )
        protocols = request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
        try:
            far = await self._session.ws_connect(
                self._url(request), headers=headers, protocols=protocols, max_msg_size=self._most_bytes
            )
        except aiohttp.WSServerHandshakeError as error:
            return _error(max(error.status, 400), "the upstream turned the WebSocket down")
        near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else (), max_msg_size=self._most_bytes)
        async with far:
            await near.prepare(request)
            await asyncio.gather(_copy(near, far), _copy(far, near))
        return near


async def _copy(source: Any, target: Any) -> None:
    async for message in source:
        if message.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            await (target.send_str if isinstance(message.data, str) else target.send_bytes)(message.data)
    await target.close(code=source.close_code or 1000)


def _is_stream(upstream: aiohttp.ClientResponse, exchange: Exchange) -> bool:
    """Not every server says so."""
    return upstream.content_type == _STREAM or (exchange.is_streamed and "json" not in upstream.content_type)


def _passed(headers: Mapping[str, str], *dropped: str) -> CIMultiDict[str]:
    unwanted = {*_OF_ONE_CONNECTION, *dropped, *headers.get("Connection", "").lower().replace(",", " ").split()}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in unwanted)


def _error(status: int, message: str) -> web.Response:
    """In a shape that OpenAI's clients and Anthropic's both read."""
    error = {"type": "request_too_large" if status == 413 else "api_error", "message": f"headway proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)
