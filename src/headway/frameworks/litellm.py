"""The guard inside LiteLLM's proxy. It does what `headway proxy` does: see docs/proxy.md and docs/rescue.md."""

# LiteLLM has an environment of its own, where mypy does not run.
# mypy: disable-error-code="import-not-found, misc"

from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import Any, Final, Literal
from urllib.parse import urlsplit

from headway._core.verdict import Intervention
from headway._policy import Policy
from headway._proxy.asking import TurnedDownError
from headway._proxy.exchange import Exchange, begin
from headway._proxy.gateway import API_NAME, Gateway
from headway._proxy.outcome import STOP_CODE
from headway._proxy.relay import Relay
from headway._wire import anthropic, openai_chat, openai_responses
from headway._wire.apis import api_at
from headway._wire.bodies import dump
from headway._wire.fields import Row, object_at
from headway._wire.framing import SSE, Splitter
from headway._wire.reply import Event
from headway._wire.request import Request
from headway.frameworks._adapter import needs_extra

with needs_extra("litellm"):
    from litellm import ModelResponseStream
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.proxy._types import ProxyException
    from litellm.types.llms.openai import GenericEvent, ResponsesAPIResponse
    from openai import APIStatusError

__all__ = ["HeadwayCallback"]

_MOST_IN_FLIGHT: Final = 2000
"""A request whose client leaves may reach no later hook."""
_OF_ONE_CALL: Final = ("litellm_call_id", "litellm_logging_obj", "num_retries")
_ROUTES: Final[dict[str, str]] = {
    openai_chat.NAME: "acompletion",
    openai_responses.NAME: "aresponses",
    anthropic.NAME: "aanthropic_messages",
}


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
        on_stop: Literal["text", "error"] = "text",
    ) -> None:
        super().__init__()
        self._gateway = Gateway(policy, store=store, listeners=listeners, edit=edit, refuse=refuse, on_stop=on_stop)
        self._in_flight: OrderedDict[object, Exchange] = OrderedDict()

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Row, call_type: Any) -> Row:
        try:
            request = data.get("proxy_server_request") or {}
            api = api_at(path := urlsplit(request.get("url", "")).path)
            if api is None or api.name not in _ROUTES or request.get("method") != "POST":
                return data
            API_NAME.set(api.name)
            headers = {name.lower(): str(value) for name, value in request["headers"].items()}
            # LiteLLM cannot stream a reply of our own in every API, so a stop is always the model's to deliver.
            exchange = await begin(
                self._gateway, api, path, headers, data, key=user_api_key_dict.api_key or "", is_direct=False
            )
            if exchange is None:
                return data
            self._in_flight[_key_of(data)] = exchange
            if len(self._in_flight) > _MOST_IN_FLIGHT:
                self._in_flight.popitem(last=False)
            return exchange.request.body
        except Exception as error:
            self._gateway.fault("reading a request", error)
            return data

    async def async_post_call_failure_hook(self, request_data: Row, *args: Any, **kwargs: Any) -> None:
        if exchange := self._in_flight.pop(_key_of(request_data), None):
            await exchange.turn.abandon()

    async def async_post_call_success_hook(self, data: Row, user_api_key_dict: Any, response: Any) -> Any:
        try:
            exchange = None if data.get("stream") else self._in_flight.pop(_key_of(data), None)
            relay = exchange and _relay(exchange, data)
            if not (relay and (changed := await relay.whole(_as_row(response)))):
                return response
            if not relay.outcome.error:
                return _remade(response, changed, has_new_id=bool(relay.outcome.given.reply.new_id))
        except Exception as error:
            self._gateway.fault("judging a response", error)
            return response
        outcome = relay.outcome
        fields = outcome.field | {"code": STOP_CODE}  # LiteLLM puts the status in the error's own `code`.
        raise ProxyException(outcome.error, STOP_CODE, None, 422, outcome.headers, STOP_CODE, fields)

    async def async_post_call_response_headers_hook(
        self, data: Row, user_api_key_dict: Any, response: Any, *args: Any, **kwargs: Any
    ) -> dict[str, str] | None:
        told = object_at(
            response if isinstance(response, dict) else getattr(response, "model_extra", None) or {}, "headway"
        )
        return {"x-headway-stop": told["rule"]} if told.get("action") == "stop" else None

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Row
    ) -> AsyncIterator[Any]:
        exchange = self._in_flight.pop(_key_of(request_data), None)
        if exchange is None:
            async for chunk in response:
                yield chunk
            return
        relay = _relay(exchange, request_data)
        try:
            async with aclosing(_batches(response)) as batches, aclosing(relay.stream(batches)) as relayed:
                async for chunks in relayed:
                    for chunk in filter(None, chunks):
                        yield chunk
        finally:
            await exchange.turn.abandon()


def _relay(exchange: Exchange, sent: Row) -> Relay[Any]:
    """The model is asked again with what it was `sent`, as a later hook may have masked something in it."""
    if exchange.move is None:
        exchange.unchanged = exchange.api.Request(exchange.request.path, sent)
    encoders: dict[str, Callable[[Event], Any]] = {
        openai_chat.NAME: partial(_chat_chunk, sent),
        openai_responses.NAME: _responses_event,
    }
    return Relay(exchange, encoders.get(exchange.api.name, SSE.encode), _event_in, partial(_ask, exchange))


async def _batches(response: Any) -> AsyncGenerator[list[Any], None]:
    """Messages come as bytes, and the other APIs as objects."""
    splitter = Splitter(SSE)
    try:
        async for chunk in response:
            data = chunk.encode() if isinstance(chunk, str) else chunk
            yield splitter.split(data) if isinstance(data, bytes) else [chunk]
        if splitter.unfinished:
            yield [bytes(splitter.unfinished)]
    finally:
        if hasattr(response, "aclose"):
            await response.aclose()


async def _ask(exchange: Exchange, request: Request) -> AsyncGenerator[Row | list[Any], None]:
    """Through LiteLLM's router, with the client's own metadata, so that its key is charged."""
    from litellm.proxy.proxy_server import llm_router

    given = exchange.unchanged.body
    body = {key: value for key, value in request.body.items() if key not in _OF_ONE_CALL}
    body |= {key: dict(given[key]) for key in ("metadata", "litellm_metadata") if given.get(key)}
    try:
        response = await getattr(llm_router, _ROUTES[exchange.api.name])(**body, num_retries=0)
    except APIStatusError as error:
        raise TurnedDownError(error.status_code) from None
    if not request.is_streamed:
        yield _as_row(response)
        return
    async with aclosing(_batches(response)) as batches:
        async for batch in batches:
            yield batch


def _remade(response: Any, changed: Row, *, has_new_id: bool) -> Any:
    """The rest of LiteLLM's own object holds its accounts, which go by the id."""
    if isinstance(response, dict):
        return changed
    remade = type(response)(**changed)
    for key in changed.keys() & {"choices", "output", "headway", *(["id"] if has_new_id else [])}:
        setattr(response, key, getattr(remade, key))
    return response


def _event_in(chunk: Any) -> Event | None:
    return SSE.decode(chunk) if isinstance(chunk, bytes) else _as_row(chunk)


def _as_row(value: Any) -> Row:
    return value if isinstance(value, dict) else value.model_dump(mode="json", exclude_none=True, warnings=False)


def _chat_chunk(sent: Row, event: Event) -> Any:
    """Text is sent on as it is."""
    if isinstance(event, str):  # LiteLLM sends the last line itself.
        return None
    if "headway" in event and event.get("usage") and sent.get("_litellm_strip_stream_usage"):
        # LiteLLM asked for this chunk itself, and would drop it with our field.
        bare = {key: value for key, value in event.items() if key != "usage"}
        return dump(bare | {"model": sent["model"], "choices": [{"index": 0, "delta": {}}]}).decode()
    return dump(event).decode() if "error" in event else ModelResponseStream(**event)


def _responses_event(event: Event) -> Any:
    """In LiteLLM's own types, as a later hook encrypts the response's id."""
    assert isinstance(event, dict)
    return GenericEvent(
        **event | ({"response": ResponsesAPIResponse(**event["response"])} if "response" in event else {})
    )


def _key_of(data: Row) -> object:
    """A client can choose the call's id, so that would not keep two users apart."""
    return id(data.get("proxy_server_request"))
