"""The way to the model server, and passing its answers back as they come."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any, Final

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

_OF_ONE_CONNECTION: Final = frozenset(
    "connection expect host keep-alive proxy-authorization te trailer transfer-encoding upgrade".split()
)
_ENDS_IN_A_VERSION: Final = re.compile(r"/v\d\w*(/(.*/)?openai)?$")
"""A path that stands for the `/v1` of OpenAI's own: `/api/v1`, `/api/paas/v4`, `/v1beta/openai`."""


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # Local servers close an idle one at 5.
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


class Upstream:
    def __init__(self, session: aiohttp.ClientSession, url: URL) -> None:
        self._session, self.origin, self._prefix = session, str(url.origin()), url.raw_path.rstrip("/")

    def send(self, request: web.Request, headers: CIMultiDict[str], data: object, path: str | None = None) -> Any:
        """A context manager for the response. `path` replaces the request's own."""
        url = self._url(request, path)
        return self._session.request(request.method, url, headers=headers, data=data, allow_redirects=False)

    def _url(self, request: web.Request, path: str | None = None) -> URL:
        path, query = path or request.rel_url.raw_path, request.rel_url.raw_query_string
        if not f"{path}/".startswith(f"{self._prefix}/"):
            has_it_twice = path.startswith("/v1/") and _ENDS_IN_A_VERSION.search(self._prefix)
            path = self._prefix + (path.removeprefix("/v1") if has_it_twice else path)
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
