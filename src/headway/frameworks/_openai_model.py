"""The stand-in for an OpenAI Agents model, which watches its responses, asks again and gives the final message."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from copy import copy
from dataclasses import replace
from typing import Any, Final

from agents import FunctionTool, Model, ModelResponse, ModelSettings, Usage
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseOutputMessage,
    ResponseOutputText,
    ResponseTextDeltaEvent,
)

from headway._rescue import Ask
from headway._wire import openai_responses as wire
from headway._wire.fields import words_in
from headway.frameworks._asking import Asking, Request, Said
from headway.frameworks._turn import Call, Piece, Turn, hints_of, is_json

_PARAMETERS: Final = "system_instructions input model_settings tools output_schema handoffs tracing".split()
_FAILURES: Final = ("response.failed", "response.incomplete", "response.error", "error")


class WatchedModel:
    """Passes for the model of one step."""

    def __init__(self, model: Model, turn: Turn, usage: Usage, raises: bool) -> None:
        """`usage` is the run's, to which that of a response that is held back is added."""
        self._model, self._turn, self._usage, self._raises = model, turn, usage, raises
        self.history_is_kept = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        asking, request = await self._asking(args, kwargs)
        if asking is None:
            return await self._model.get_response(**request)

        async def send(change: Ask | None) -> Any:
            return await self._model_for(change).get_response(**_changed(request, change, asking.held))

        await asking.run(send)
        *held, last = asking.responses or [ModelResponse([], Usage(), None)]
        for response in held:
            self._usage.add(response.usage)
        return ModelResponse([_message(asking.ending.text)], last.usage, None) if asking.ending else last

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        asking, request = await self._asking(args, kwargs)

        def send(change: Ask | None) -> Any:
            stream = self._model_for(change).stream_response(**_changed(request, change, asking and asking.held))
            return _completed(stream, change) if asking else stream

        async with aclosing(asking.stream(send, _Completed, _Draft, _text_event) if asking else send(None)) as events:
            async for event in events:
                yield event
        if asking:
            for held in asking.responses[:-1]:
                self._usage.add(Usage(requests=1, **dict(held.usage or {})))
            last = asking.responses[-1] if asking.responses else None
            if asking.ending:
                yield _last_event([_message(asking.ending.text)], last and last.usage)
            elif last:
                yield last.event

    async def _asking(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Asking[Any] | None, dict[str, Any]]:
        request = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        with self._turn.shield:
            handoffs = [each.tool_name for each in request["handoffs"]]
            self.history_is_kept = bool(request.get("previous_response_id") or request.get("conversation_id"))
            prompts = (item["content"] for item in reversed(request["input"]) if item.get("role") == "user")
            forces = request["model_settings"].tool_choice not in (None, "auto", "required")
            tools = [*map(_name_of, request["tools"]), *handoffs]
            asked = Request(
                request["input"], tools, words_in(next(prompts, "")), forces, self._raises, self.history_is_kept
            )
            asking = Asking[Any](self._turn, asked, lambda got: said_in(got, request["tools"], handoffs))
            return await asking.start(), request
        return None, request

    def _model_for(self, change: Ask | None) -> Any:
        if change is None or change.model is None:
            return self._model
        other: Any = copy(self._model)
        other.model = change.model
        return other


class _Completed:
    """A stream's last event, as a response."""

    def __init__(self, event: ResponseCompletedEvent) -> None:
        self.event, self.output, self.usage = event, event.response.output, event.response.usage


async def _completed(stream: Any, change: Ask | None) -> AsyncIterator[Any]:
    done = []
    async with aclosing(stream):
        async for event in stream:
            if event.type == "response.output_item.done":
                done.append(event.item)
            elif event.type == "response.completed":  # Some servers leave its output out.
                event.response.output = event.response.output or done
                event = _Completed(event)
            elif change and event.type in _FAILURES:
                raise RuntimeError(event.type)
            yield event


class _Draft:
    """With Chat Completions no call or message is done before the stream ends, so those are made from their deltas."""

    def __init__(self) -> None:
        self._items: dict[int, Any] = {}
        self._unfinished: dict[int, list[str]] = {}

    def add(self, event: Any) -> list[Piece]:
        if event.type == "response.output_item.added":
            self._items[event.output_index], self._unfinished[event.output_index] = event.item, []
        elif event.type == "response.output_item.done":
            self._items[event.output_index] = event.item
            self._unfinished.pop(event.output_index, None)
        elif kind := wire.DELTAS.get(event.type):
            self._unfinished.get(event.output_index, []).append(event.delta)
            return [(event.delta, kind)]
        return []

    def begins_a_call(self, event: Any) -> bool:
        return bool(event.type == "response.output_item.added" and event.item.type == "function_call")

    def response(self) -> _Completed | None:
        output = []
        for place, item in self._items.items():
            text = "".join(self._unfinished.get(place, ()))
            if item.type == "reasoning" and item.id != FAKE_RESPONSES_ID and not item.encrypted_content:
                return None  # It is sent back by its id, which the provider may not keep for a stream that was closed.
            if place not in self._unfinished:
                output.append(item)
            elif item.type == "function_call" and is_json(text):
                output.append(item.model_copy(update={"arguments": text}))
            elif item.type == "message":
                output.append(_message(text))
            else:
                return None
        return _Completed(_last_event(output, None))


def _changed(request: dict[str, Any], change: Ask | None, held: Any) -> dict[str, Any]:
    if change is None:
        return request
    if change.is_aside:
        bare = {"input": [], "tools": [], "handoffs": [], "model_settings": ModelSettings()}
        request = request | dict.fromkeys(("system_instructions", "output_schema", "prompt")) | bare
    items, settings = list(request["input"]), request["model_settings"]
    if change.held:
        items += ModelResponse(held.output, Usage(), None).to_input_items()
        items += ({"type": "function_call_output", "call_id": call.id, "output": call.result} for call in change.held)
    if change.note:
        items.append({"role": "user", "content": change.note})
    tools = [tool for tool in request["tools"] if _name_of(tool) not in change.withheld]
    settings = replace(settings, tool_choice="none") if change.forbids_calls else settings
    return request | {"input": items, "tools": tools, "model_settings": settings}


def _name_of(tool: Any) -> str:
    return tool.qualified_name if isinstance(tool, FunctionTool) else tool.name


def fields_of(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else item.model_dump(exclude_none=True, warnings=False)


def said_in(response: Any, tools: Iterable[Any] = (), handoffs: Iterable[str] = ()) -> Said:
    """Only a response whose calls are all of function tools is held back."""
    (reply := wire.Reply()).load({"output": list(map(fields_of, response.output))})
    hints = {_name_of(tool): getattr(tool, "mcp_annotations", None) for tool in tools}
    found = (wire.call_of(block.item) for block in reply.blocks if block.item["type"] == "function_call")
    calls = [Call(call.id, call.tool, call.args, hints_of(hints.get(call.tool))) for call in found if call]
    words = sum(block.kind in ("text", "reasoning") for block in reply.blocks)
    is_plain = len(calls) + words == len(reply.blocks) and not any(call.tool in handoffs for call in calls)
    pieces = [(block.text, block.kind) for block in reply.blocks if block.kind]
    return Said(pieces, calls, response.usage and response.usage.total_tokens, can_be_held=is_plain)


def _message(text: str) -> ResponseOutputMessage:
    """The SDK leaves this id out when it sends the message back, as the provider would not know it."""
    content = ResponseOutputText(type="output_text", text=text, annotations=[])
    return ResponseOutputMessage(
        id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[content]
    )


def _text_event(text: str) -> ResponseTextDeltaEvent:
    place: Any = {"item_id": FAKE_RESPONSES_ID, "output_index": 0, "content_index": 0, "sequence_number": 0}
    return ResponseTextDeltaEvent(type="response.output_text.delta", delta=text, logprobs=[], **place)


def _last_event(output: list[Any], usage: Any) -> ResponseCompletedEvent:
    response = Response.model_construct(id=FAKE_RESPONSES_ID, status="completed", output=output, usage=usage)
    return ResponseCompletedEvent(type="response.completed", response=response, sequence_number=1)
