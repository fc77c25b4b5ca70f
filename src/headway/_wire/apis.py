"""The model APIs that can be guarded live. Each is one module, and one entry in `APIS`."""

from typing import Final, Protocol

from headway._wire import anthropic, gemini, ollama, openai_chat, openai_responses, reply, request


class Api(Protocol):
    @property
    def NAME(self) -> str: ...

    @property
    def FRAMING(self) -> reply.Framing: ...

    @property
    def Request(self) -> type[request.Request]: ...

    @property
    def Reply(self) -> type[reply.Reply]: ...

    def serves(self, path: str) -> bool: ...


APIS: Final[tuple[Api, ...]] = (openai_chat, openai_responses, anthropic, ollama, gemini)


def api_at(path: str, alt: str | None = "sse") -> Api | None:
    """`alt` is from the query. Without it Gemini streams one long JSON array, which cannot be guarded."""
    if path.endswith(gemini.STREAMS) and alt != "sse":
        return None
    return next((api for api in APIS if api.serves(path.rstrip("/"))), None)
