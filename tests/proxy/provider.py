"""A scripted model provider on loopback that rejects what a real one would, streams slowly, and notices a hang-up."""

import asyncio
import gzip
import json
import threading
from dataclasses import dataclass, field
from itertools import chain, repeat

from aiohttp import web

from tests.proxy.provider_apis import Chat, Messages, Rejected, Responses


@dataclass
class Says:
    text: str = ""
    calls: tuple = ()
    """Of (tool, arguments)."""
    thinking: str = ""
    sealed: bool = True
    """Whether Responses shows a summary of encrypted reasoning, as OpenAI does, or the reasoning itself."""
    id: str | None = None
    """For every call, as some local servers do. Chat only."""
    pause_after: int | None = None
    """After this many events, wait for `Provider.go_on`."""
    break_after: int | None = None
    raw: tuple | None = None
    """A status, headers and a body, to send as they are. A body that is a list is sent a piece at a time."""


@dataclass
class Seen:
    path: str
    headers: dict
    data: bytes
    body: dict | None = None
    results: list = field(default_factory=list)
    has_tools: bool = False
    sent: bytes = b""
    paused: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)


class Provider:
    def __init__(self):
        self._apis = {"/chat/completions": Chat(), "/messages": Messages(), "/responses": Responses()}
        self._loop = asyncio.new_event_loop()
        self.rejected = []
        self.play()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._run(self._start())

    def play(self, *steps, toolless="A title"):
        """After the steps the model says "Done.". A request that allows no call gets `toolless`."""
        self._steps, self._toolless = chain(steps, repeat("Done.")), toolless
        self.seen, self.go_on = [], threading.Event()

    @property
    def asked(self):
        """The requests that allowed calls."""
        return [each for each in self.seen if each.has_tools]

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_get("/socket", self._echo)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, auto_decompress=False, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _echo(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(f"{request.headers['Authorization']}: {message.data}")
        return socket

    async def _handle(self, request):
        seen = Seen(
            request.raw_path, {key.lower(): value for key, value in request.headers.items()}, await request.read()
        )
        self.seen.append(seen)
        api = next((api for end, api in self._apis.items() if request.path.endswith(end)), None)
        if api is None or request.method != "POST":
            return web.Response(status=404, text=f"no {request.method} {request.raw_path}")
        try:
            body = seen.body = json.loads(
                gzip.decompress(seen.data) if "content-encoding" in seen.headers else seen.data
            )
            seen.results = api.check(body)
        except (Rejected, ValueError, KeyError, TypeError) as error:
            self.rejected.append(repr(error))
            return web.json_response(
                {"type": "error", "error": {"type": "invalid_request_error", "message": repr(error)}}, status=400
            )
        seen.has_tools = bool(body.get("tools")) and body.get("tool_choice") not in ("none", {"type": "none"})
        says = next(self._steps) if seen.has_tools else self._toolless
        says = Says(says) if isinstance(says, str) else says
        if says.raw and isinstance(says.raw[2], list):
            response = web.StreamResponse(headers=says.raw[1])
            await response.prepare(request)
            for piece in says.raw[2]:
                await response.write(piece)
                await asyncio.sleep(0.001)
            return response
        if says.raw:
            return web.Response(status=says.raw[0], headers=says.raw[1], body=says.raw[2])
        whole = api.whole(says, body)
        if not body.get("stream"):
            api.finished(whole, body)
            seen.sent = json.dumps(whole, indent=1).encode()
            return web.Response(body=seen.sent, content_type="application/json")
        try:
            return await self._stream(request, seen, says, list(api.events(whole)), lambda: api.finished(whole, body))
        except (asyncio.CancelledError, ConnectionError):
            seen.hung_up.set()
            return web.Response()

    async def _stream(self, request, seen, says, events, finished):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        go_on = self.go_on
        for count, event in enumerate(events):
            while count == says.pause_after and not go_on.is_set():
                seen.paused.set()
                await asyncio.sleep(0.01)
            if count == says.break_after:
                request.transport.close()
                return response
            if count == len(events) - 1:
                finished()
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            seen.sent += data
            await response.write(data)
        return response
