"""The stand-in for an OpenAI Agents model, which watches its responses and gives the final message."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Model, ModelResponse, Usage
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseOutputMessage,
    ResponseOutputText,
    ResponseTextDeltaEvent,
)

from headway._wire import openai_responses as wire
from headway.frameworks._stop import final_text
from headway.frameworks._turn import Turn


class WatchedModel:
    """Passes for the model of one step. Once the turn is stopped, its response is our final message."""

    def __init__(self, model: Model, turn: Turn) -> None:
        self._model, self._turn = model, turn

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        usage = Usage()
        if not self._turn.stop:
            response = await self._model.get_response(*args, **kwargs)
            usage = response.usage
            await read(self._turn, response.output)
        return ModelResponse([_message(final_text(stop))], usage, None) if (stop := self._turn.stop) else response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        usage = None
        if not self._turn.stop:
            watch = self._turn.watch()
            stream: Any = self._model.stream_response(*args, **kwargs)
            async with aclosing(stream):
                async for event in stream:
                    if event.type == "response.completed":
                        usage = event.response.usage
                        await read(self._turn, event.response.output)
                    elif kind := wire.DELTAS.get(event.type):
                        await watch.cuts([(event.delta, kind)])
                    if self._turn.stop:
                        break
                    yield event
        if self._turn.stop:
            yield _text_event(text := final_text(self._turn.stop))
            yield _last_event(text, usage)


def fields_of(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else item.model_dump(exclude_none=True, warnings=False)


async def read(turn: Turn, output: list[Any]) -> None:
    with turn.shield:
        (reply := wire.Reply()).load({"output": list(map(fields_of, output))})
        calls = any(block.kind not in ("text", "reasoning") for block in reply.blocks)
        await turn.read(((block.text, block.kind) for block in reply.blocks if block.kind), calls=calls)


def _message(text: str) -> ResponseOutputMessage:
    """The SDK leaves this id out when it sends the message back, as the provider would not know it."""
    content = ResponseOutputText(type="output_text", text=text, annotations=[])
    return ResponseOutputMessage(
        id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[content]
    )


def _text_event(text: str) -> ResponseTextDeltaEvent:
    place: Any = {"item_id": FAKE_RESPONSES_ID, "output_index": 0, "content_index": 0, "sequence_number": 0}
    return ResponseTextDeltaEvent(type="response.output_text.delta", delta=text, logprobs=[], **place)


def _last_event(text: str, usage: Any) -> ResponseCompletedEvent:
    response = Response.model_construct(id=FAKE_RESPONSES_ID, status="completed", output=[_message(text)], usage=usage)
    return ResponseCompletedEvent(type="response.completed", response=response, sequence_number=1)
