"""The front door, on aiohttp: who may come in, where each request goes, and the metrics."""

import asyncio
import gc
import logging
import re
import signal
import ssl
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from typing import Final

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from headway._proxy.exchange import say_unguarded
from headway._proxy.gateway import API_NAME, Gateway
from headway._proxy.guarded import Guarded
from headway._proxy.upstream import GUARDED, Route, Upstream, error_response, is_local, new_session, pass_on, passed
from headway._wire.apis import api_at
from headway._wire.bodies import TooLargeError

_ASKS_FOR_NO_REPLY: Final = re.compile(
    r"(embed|token|rerank|moderation|batch|cancel|compact|show|pull|push|create|copy|template|/me\b)[^/:]*/?$"
    r"|/(files|uploads?|blobs|images|audio|videos|batches|fine_tuning|vector_stores|conversations|cachedContents"
    r"|oauth|traces)(/|$)",
    re.IGNORECASE,
)
"""Any other POST may be a step of an agent, in an API that nobody here has heard of."""
_METRICS: Final = {
    "requests": "Requests, by model API.",
    "interventions": "Advice, refusals and stops.",
    "rescues": "Extra requests to the model, by rung and by what came of each.",
    "extra_tokens": "Tokens of asking again, which are not in the usage that clients see.",
    "unguarded": "Model requests that passed without being judged.",
    "faults": "Faults of the proxy or its store. The request went on unguarded.",
    "upstream_failures": "Requests that the upstream did not answer, or broke off.",
}


class Proxy:
    def __init__(
        self,
        gateway: Gateway,
        route: Route,
        most_bytes: int,
        hosts: Collection[str] = (),
        origins: Collection[str] = (),
        objection: Callable[[web.Request], str | None] = lambda request: None,
    ) -> None:
        """`hosts` and `origins` are those to answer besides this machine's. `objection` says why not to send one on."""
        self._objection = objection
        self._gateway, self._route, self._most_bytes = gateway, route, most_bytes
        self._hosts = {_host_in(each) for each in hosts} - {""}
        self._origins = {each.lower().rstrip("/") for each in origins}
        self._checks_host, self._in_flight = True, 0

    async def serve(self, host: str, port: int, drain_seconds: float, ready: Callable[[str], object]) -> None:
        """Until SIGTERM or SIGINT. Then it takes no more connections, and lets the open requests finish."""
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        async with self.listening(host, port, drain_seconds) as address:
            ready(address)
            await stopping.wait()

    @asynccontextmanager
    async def listening(
        self, host: str, port: int, drain_seconds: float, tls: ssl.SSLContext | bool = True
    ) -> AsyncIterator[str]:
        """Gives its address. `tls` checks the upstream."""
        app = web.Application(client_max_size=self._most_bytes, middlewares=[self._admit])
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
        async with new_session(self._route, tls) as session:
            self._upstream = Upstream(session, self._route)
            await runner.setup()
            try:
                await web.TCPSite(runner, host, port, backlog=1024).start()
                self._checks_host = bool(self._hosts) or all(is_local(each[0]) for each in runner.addresses)
                self._hosts.add(host.lower())
                gc.freeze()  # Parsing a long history sets off collections, which need not go through the modules.
                yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
            finally:
                await runner.cleanup()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """A web page can post to this machine, or point a name of its own at it. Its browser then says so."""
        host, origin = _host_in(request.headers.get("Host", "localhost")), request.headers.get("Origin")
        if self._checks_host and not (is_local(host) or host in self._hosts):
            return error_response(403, "this is not a name of this machine; to use it, pass it with --allow-host")
        if origin and not (is_local(_host_in(origin)) or origin.lower() in self._origins):
            return error_response(403, "a web page sent this; to let it, pass its origin with --allow-origin")
        if why := self._objection(request):
            return error_response(400, why)
        return await handler(request)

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
        api = api_at(request.path, request.query.get("alt"))
        is_socket, is_post = request.headers.get("Upgrade", "").lower() == "websocket", request.method == "POST"
        API_NAME.set(api.name if api and is_post else "other")
        self._gateway.count("requests", api=API_NAME.get())
        if self._gateway.project and GUARDED in request.headers:  # Only `headway run` takes a client's word for it.
            self._gateway.count("guarded_within", api=API_NAME.get())
            api = None
        elif not api and (is_socket or is_post) and not _ASKS_FOR_NO_REPLY.search(request.path[-400:]):
            await say_unguarded(
                self._gateway, request.rel_url.raw_path, "a WebSocket" if is_socket else "an unknown API"
            )
        self._in_flight += 1
        try:
            if is_socket:
                if api:  # Codex then falls back to HTTP.
                    return error_response(426, "this API is guarded over HTTP only")
                return await self._upstream.pass_socket(request, self._most_bytes)
            if api and is_post:
                return await Guarded(self._gateway, self._upstream, api, request, self._most_bytes).respond()
            body = request.content if request.body_exists else None
            async with self._upstream.send(request, passed(request.headers), body) as upstream:
                return await pass_on(request, upstream)
        except web.HTTPRequestEntityTooLarge:
            return error_response(413, f"the request is over {self._most_bytes / 2**20:g} MB; see --max-body-mb")
        except TooLargeError as error:
            return error_response(413, f"the request {error}")
        except (aiohttp.ClientError, OSError) as error:
            if request.transport is None or request.transport.is_closing():
                return web.Response()  # It was the client that left.
            self._gateway.count("upstream_failures")
            if request.writer.output_size:  # The client must not take half a response for a whole one.
                request.transport.close()
            # The error's own text may have the URL, and so a key.
            return error_response(502, f"{self._upstream.origin} did not answer ({type(error).__name__})")
        finally:
            self._in_flight -= 1


def _host_in(address: str) -> str:
    """Of a `Host` or an `Origin`. Empty if it has none."""
    with suppress(ValueError):
        return (URL(address if "://" in address else f"//{address}").host or "").lower()
    return ""
