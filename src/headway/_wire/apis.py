"""The model APIs that can be guarded live. Each is one module, and one entry in `APIS`."""

from collections.abc import Callable
from typing import Final

from msgspec import Struct

from headway._wire import anthropic, gemini, ollama, openai_chat, openai_responses, reply, request
from headway._wire.framing import NDJSON, SSE, Framing


class Api(Struct, frozen=True):
    name: str
    paths: tuple[str, ...]
    """How its paths end."""
    framing: Framing
    Request: type[request.Request]
    Reply: Callable[[], reply.Reply]


APIS: Final = (
    Api(openai_chat.NAME, ("/chat/completions",), SSE, openai_chat.Request, openai_chat.Reply),
    Api(openai_responses.NAME, ("/responses",), SSE, openai_responses.Request, openai_responses.Reply),
    Api(anthropic.NAME, ("/v1/messages",), SSE, anthropic.Request, anthropic.Reply),
    Api(ollama.NAME, ("/api/chat",), NDJSON, ollama.Request, ollama.Reply),
    Api(gemini.NAME, (":generateContent", gemini.STREAMS), SSE, gemini.Request, gemini.Reply),
)


def api_at(path: str, alt: str | None = "sse") -> Api | None:
    """`alt` is from the query. Without it Gemini streams one long JSON array, which cannot be guarded."""
    path = path.rstrip("/")
    if path.endswith(gemini.STREAMS) and alt != "sse":
        return None
    return next((api for api in APIS if path.endswith(api.paths) or f"/v1{path}" in api.paths), None)
