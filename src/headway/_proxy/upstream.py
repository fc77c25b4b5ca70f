"""The way to the model server, and passing its answers back as they come."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, Final, NamedTuple

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

GUARDED: Final = "x-headway-guarded"
"""Tells an outer `headway run` that an inner one guards this request."""

_LOCAL_NAMES: Final = ("localhost", "host.docker.internal", "host.containers.internal")
_OF_ONE_CONNECTION: Final = frozenset(
    f"connection expect host keep-alive proxy-authorization te trailer transfer-encoding upgrade {GUARDED}".split()
)
_ENDS_IN_A_VERSION: Final = re.compile(r"/v\d\w*(/(.*/)?openai)?$")
"""A path that stands for the `/v1` of OpenAI's own: `/api/v1`, `/api/paas/v4`, `/v1beta/openai`."""
_STARTS_AT_THE_ROOT: Final = re.compile(r"/(upload/)?v\d\w*/")
"""As the paths of Gemini's clients do, with a version of their own."""


class Route(NamedTuple):
    url: URL
    web_proxy: URL | None = None
    is_outer_run: bool = False
    adds_v1: bool = False
    """To `/messages`. The Vercel AI SDK does that itself only for Anthropic's own address."""
    is_guess: bool = False
    """Nobody named this server: it is an SDK's default."""


def new_session(route: Route, tls: ssl.SSLContext | bool = True) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=tls),  # Local servers close an idle one at 5.
        proxy=route.web_proxy,
        headers={GUARDED: "1"} if route.is_outer_run else None,
        timeout=aiohttp.ClientTimeout(sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )


def upstream_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query or url.fragment:
        raise ValueError("--upstream must have the form http[s]://HOST[:PORT][/PATH]. Keys come from the clients")
    return url


def is_local(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host in _LOCAL_NAMES or host.endswith(".localhost")


def path_at(route: Route, path: str) -> str:
    """A client's path, as the upstream has it. What both the path and the upstream's URL say is said once."""
    prefix = route.url.raw_path.rstrip("/")
    path = "/v1/messages" if route.adds_v1 and path == "/messages" else path
    if f"{path}/".startswith(f"{prefix}/"):
        return path
    root = _ENDS_IN_A_VERSION.sub("", prefix)
    if path.startswith("/v1/"):
        return prefix + (path if root == prefix else path.removeprefix("/v1"))
    if path.startswith("/api/"):
        return root.removesuffix("/api") + path
    return (root if _STARTS_AT_THE_ROOT.match(path) else prefix) + path


class Upstream:
    def __init__(self, session: aiohttp.ClientSession, route: Route) -> None:
        self._session, self._route, self.origin = session, route, str(route.url.origin())

    def send(self, request: web.Request, headers: CIMultiDict[str], data: object, path: str | None = None) -> Any:
        """A context manager for the response. `path` replaces the request's own."""
        url = self._url(request, path)
        return self._session.request(request.method, url, headers=headers, data=data, allow_redirects=False)

    def _url(self, request: web.Request, path: str | None = None) -> URL:
        path, query = path_at(self._route, path or request.rel_url.raw_path), request.rel_url.raw_query_string
        return URL(self.origin + path + (query and f"?{query}"), encoded=True)

    async def pass_socket(self, request: web.Request, most_bytes: int) -> web.StreamResponse:
        headers = CIMultiDict(
            each for each in passed(request.headers).items() if not each[0].lower().startswith("sec-web")
        )
        protocols = request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
        try:
            far = await self._session.ws_connect(
                self._url(request), headers=headers, protocols=protocols, max_msg_size=most_bytes
            )
        except aiohttp.WSServerHandshakeError as error:
            return error_response(max(error.status, 400), "the upstream turned the WebSocket down")
        near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else (), max_msg_size=most_bytes)
        async with far:
            await near.prepare(request)
            await asyncio.gather(_copy(near, far), _copy(far, near))
        return near


async def _copy(source: Any, target: Any) -> None:
    async for message in source:
        if message.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            await (target.send_str if isinstance(message.data, str) else target.send_bytes)(message.data)
    await target.close(code=source.close_code or 1000)


async def pass_on(request: web.Request, answer: aiohttp.ClientResponse, read: bytes = b"") -> web.StreamResponse:
    """`read` is what has been taken from the answer already."""
    response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=passed(answer.headers))
    await response.prepare(request)
    if read:
        await response.write(read)
    async for chunk in answer.content.iter_any():
        await response.write(chunk)
    return response


def passed(headers: Mapping[str, str], *dropped: str) -> CIMultiDict[str]:
    unwanted = {*_OF_ONE_CONNECTION, *dropped, *headers.get("Connection", "").lower().replace(",", " ").split()}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in unwanted)


def error_response(status: int, message: str) -> web.Response:
    """In a shape that OpenAI's clients and Anthropic's both read."""
    error = {"type": "request_too_large" if status == 413 else "api_error", "message": f"headway proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)
