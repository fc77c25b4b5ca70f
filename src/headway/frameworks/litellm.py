"""The guard inside LiteLLM's proxy. It does what `headway proxy` does: see docs/proxy.md."""

# LiteLLM has an environment of its own, where mypy does not run.
# mypy: disable-error-code="import-not-found, misc"

from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress
from copy import deepcopy
from typing import Any, Final, Literal
from urllib.parse import urlsplit

from headway._core.verdict import Intervention
from headway._policy import Policy
from headway._proxy.exchange import Exchange, begin
from headway._proxy.gateway import Gateway
from headway._proxy.relay import Relay
from headway._wire import anthropic, openai_chat, sse
from headway._wire.apis import api_at
from headway._wire.fields import Row
from headway._wire.reply import Event
from headway.frameworks._adapter import needs_extra

with needs_extra("litellm"):
    from litellm import ModelResponseStream
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.types.llms.openai import GenericEvent, ResponsesAPIResponse

__all__ = ["HeadwayCallback"]

_MOST_IN_FLIGHT: Final = 2000
"""A request whose client leaves may reach no later hook."""


class HeadwayCallback(CustomLogger):
    """Name an instance under `litellm_settings.callbacks`. Workers need a Redis `store` to share what they know."""

    def __init__(
        self,
        policy: Policy | None = None,
        *,
        store: str | None = None,
        listeners: Iterable[Callable[[Intervention], object]] = (),
        edit: Literal["auto", "always", "never"] = "auto",
        refuse: Literal["auto", "always", "never"] = "auto",
    ) -> None:
        super().__init__()
        self._gateway = Gateway(policy, store=store, listeners=listeners, edit=edit, refuse=refuse)
        self._in_flight: OrderedDict[object, Exchange] = OrderedDict()

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Row, call_type: Any) -> Row:
        try:
            request = data.get("proxy_server_request") or {}
            api = api_at(urlsplit(request.get("url", "")).path)
            if api is None or request.get("method") != "POST":
                return data
            headers = {name.lower(): str(value) for name, value in request["headers"].items()}
            # LiteLLM cannot stream a reply of our own in every API, so a stop is always the model's to deliver.
            exchange = await begin(
                self._gateway, api, headers, data, key=user_api_key_dict.api_key or "", can_answer=False
            )
            if exchange is None:
                return data
            self._in_flight[_key_of(data)] = exchange
            if len(self._in_flight) > _MOST_IN_FLIGHT:
                self._in_flight.popitem(last=False)
            return exchange.body
        except Exception as error:
            self._gateway.fault("reading a request", error)
            return data

    async def async_post_call_failure_hook(self, request_data: Row, *args: Any, **kwargs: Any) -> None:
        self._in_flight.pop(_key_of(request_data), None)

    async def async_post_call_success_hook(self, data: Row, user_api_key_dict: Any, response: Any) -> Any:
        try:
            exchange = None if data.get("stream") else self._in_flight.pop(_key_of(data), None)
            changed = exchange and await Relay(exchange, sse.encode).whole(_as_row(response))
            if not changed:
                return response
            if isinstance(response, dict):
                return changed
            key = "choices" if "choices" in changed else "output"  # The rest holds LiteLLM's own accounts.
            setattr(response, key, getattr(type(response)(**changed), key))
        except Exception as error:
            self._gateway.fault("judging a response", error)
        return response

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Row
    ) -> AsyncIterator[Any]:
        exchange = self._in_flight.pop(_key_of(request_data), None)
        if exchange is None:
            async for chunk in response:
                yield chunk
            return
        encoders: dict[object, Callable[[Event], Any]] = {anthropic: sse.encode, openai_chat: _chat_chunk}
        relay = Relay(exchange, encoders.get(exchange.api, _responses_event))
        async with aclosing(_events(response)) as events:
            async for raw, event in events:
                for chunk in filter(None, await relay.take(raw, event)):
                    yield chunk
                if relay.is_over:
                    break
        for chunk in filter(None, await relay.finish()):
            yield chunk


async def _events(response: Any) -> AsyncGenerator[tuple[Any, Event | None], None]:
    """Messages come as bytes, and the other APIs as objects."""
    splitter = sse.Splitter()
    try:
        async for chunk in response:
            if isinstance(chunk, bytes | str):
                for raw in splitter.split(chunk if isinstance(chunk, bytes) else chunk.encode()):
                    yield raw, sse.decode(raw)
                continue
            event = None
            with suppress(Exception):
                event = _as_row(chunk)
            yield chunk, event
        yield bytes(splitter.unfinished), None
    finally:
        if hasattr(response, "aclose"):
            await response.aclose()


def _as_row(value: Any) -> Row:
    """A copy, as the relay changes it."""
    return (
        deepcopy(value) if isinstance(value, dict) else value.model_dump(mode="json", exclude_none=True, warnings=False)
    )


def _chat_chunk(event: Event) -> Any:
    return None if isinstance(event, str) else ModelResponseStream(**event)  # LiteLLM sends the last line itself.


def _responses_event(event: Event) -> Any:
    """In LiteLLM's own types, as a later hook encrypts the response's id."""
    assert isinstance(event, dict)
    return GenericEvent(
        **event | ({"response": ResponsesAPIResponse(**event["response"])} if "response" in event else {})
    )


def _key_of(data: Row) -> object:
    """A client can choose the call's id, so that would not keep two users apart."""
    return id(data.get("proxy_server_request"))
