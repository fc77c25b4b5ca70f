"""The model APIs that can be guarded live, and what each one's module provides for that."""

from collections.abc import Callable
from typing import Final, Protocol

from headway._wire import anthropic, openai_chat, openai_responses, reply
from headway._wire.fields import Row
from headway._wire.request import Step


class Api(Protocol):
    @property
    def NAME(self) -> str: ...

    @property
    def TEXT_BLOCK(self) -> str:
        """The type of a text block in a tool's result."""

    @property
    def Reply(self) -> Callable[[], reply.Reply]: ...

    def steps_of(self, body: Row) -> list[Step] | None:
        """None for a request that cannot be guarded."""

    def signs_thinking(self, body: Row) -> bool | None:
        """Whether thinking may be bound to the messages before it. None where that is up to the model."""

    def leans_on_provider(self, body: Row) -> bool:
        """Whether the history counts on something that the provider holds, so that only it can answer."""

    def without_tools(self, body: Row, note: str) -> Row:
        """The same request with a last user message, and no way to make a call."""


_BY_PATH: Final[dict[str, Api]] = {
    "/chat/completions": openai_chat,
    "/responses": openai_responses,
    "/v1/messages": anthropic,
}


def api_at(path: str) -> Api | None:
    path = path.rstrip("/")
    return (
        anthropic if path == "/messages" else next((api for end, api in _BY_PATH.items() if path.endswith(end)), None)
    )
