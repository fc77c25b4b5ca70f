"""Ollama's `/api/chat`: a recorded history, a live request, and a live reply."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Final, Self

from headway._wire import openai_chat, reply, request
from headway._wire.events import Event
from headway._wire.fields import Row, label, object_at, total, words_in
from headway._wire.reply import Block, Piece
from headway._wire.request import Call
from headway._wire.timeline import Timeline

NAME: Final = "ollama"
_TEXTS: Final[dict[reply.Kind, str]] = {"reasoning": "thinking", "text": "content"}
_DONE: Final = {"done": True, "done_reason": "stop"}


def recognises(message: Mapping[str, Any]) -> bool:
    is_a_result = message.get("role") == "tool" and not message.get("tool_call_id")
    return is_a_result and ("tool_name" in message or "images" in message)


def events_of(messages: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    """The messages are nearly OpenAI's. Most have no ids, so results are paired with calls by their order."""
    as_chat = (
        message | {"content": content_of(message), "reasoning": message.get("thinking"), "original": message}
        for message in messages
    )
    return openai_chat.events_of(as_chat, timeline)


def content_of(message: Row) -> object:
    """With its pictures as blocks. The Python client leaves out a content that is empty."""
    content, images = message.get("content") or "", message.get("images")
    if not images or not isinstance(images, list):
        return content
    return [{"type": "text", "text": words_in(content)}, *({"type": "image", "data": image} for image in images)]


class Request(request.Request):
    def __init__(self, path: str, body: Row) -> None:
        super().__init__(path, body)
        self.is_streamed, self.wants_json = body.get("stream") is not False, bool(body.get("format"))
        has_results = any(message.get("role") == "tool" for message in self.history)
        if has_results and not any(message.get("tool_calls") for message in self.history):
            self.unguardable = "its history has results, but not their calls"

    def _name_of(self, tool: Row) -> str:
        return super()._name_of(object_at(tool, "function"))

    def read(self, timeline: Timeline) -> None:
        events_of(self.history, timeline)

    def advise(self, result: Row, advice: str) -> bool:
        return super().advise(result.get("original", result), advice)

    def as_results(self, results: list[tuple[Call, str]]) -> list[Row]:
        return [{"role": "tool", "tool_name": call.tool, "content": text} for call, text in results]

    def without_tools(self, note: str) -> list[Self]:
        return [self.with_note(note)._with("tools")]


class Reply(reply.Reply):
    """A call comes whole, in one line. None is renamed, as the loop that runs it is the user's own, and may raise."""

    def add(self, event: reply.Event) -> list[Piece]:
        assert isinstance(event, dict)
        self.failed |= bool(event.get("error"))
        if event.get("done"):
            self.holding = self.finishing = self.finished = True
        if "message" in event or self.finished:
            self.head = event
        message = object_at(event, "message")
        pieces = [piece for kind, key in _TEXTS.items() for piece in self._say(kind, message.get(key))]
        for call in message.get("tool_calls") or ():
            block = self._owners[id(call)] = self._open("arguments", call)
            self.holding = block.done = True
        return pieces

    def call_in(self, block: Block) -> Call:
        named = block.item["function"]
        return Call(label(block.item.get("id")) or "", named["name"], named.get("arguments"), {})

    @property
    def tokens(self) -> int | None:
        return total(self.head.get("prompt_eval_count"), self.head.get("eval_count"))

    def as_history(self) -> list[Row]:
        texts = {_TEXTS[kind]: block.text for kind, block in self._texts.items()}
        return [{"role": "assistant", **texts, "tool_calls": [block.item for block in self.of_kind("arguments")]}]

    def follow(self, first: Self, held: list[Row]) -> list[reply.Event]:
        super().follow(first, held)
        return [self._line(self.gap)] if self.gap else []

    def error(self, message: str, code: str) -> Row:
        return {"error": message, "code": code}

    def whole(self) -> Row:
        message = self._changed(self.head["message"])
        if self.words is None:
            return self.head | {"message": message}
        return self.head | {"message": message | {"content": words_in(message.get("content")) + self.words}} | _DONE

    def rewritten(self, event: Row) -> list[Row]:
        message = self._changed(given := object_at(event, "message"))
        if self.words is None or not event.get("done"):
            return [event if message == given else event | {"message": message}]
        last = self._line(words_in(message.get("content")) + self.words)
        return [last | {"message": message | last["message"]}, event | self._line("") | _DONE]

    def _changed(self, message: Row) -> Row:
        blanked = {_TEXTS[kind]: "" for kind, block in self._texts.items() if block.dropped and _TEXTS[kind] in message}
        calls = [call for call in message.get("tool_calls") or () if not self._owners[id(call)].dropped]
        kept = {key: value for key, value in message.items() if not (key == "tool_calls" and value)}
        return kept | blanked | ({"tool_calls": calls} if calls else {})

    def closing(self) -> Iterator[reply.Event]:
        if not self.finished:
            yield from [self._line(self.words)] if self.words else ()
            yield self._line("") | _DONE

    def keep_alive(self) -> reply.Event:
        return self._line("")

    def start_without_model(self, model: str) -> list[reply.Event]:
        self.head = {"model": model, "created_at": datetime.now(UTC).isoformat(), "message": {"role": "assistant"}}
        self.head |= {"prompt_eval_count": 0, "eval_count": 0}
        return []

    def _line(self, text: str) -> Row:
        head = {key: self.head[key] for key in ("model", "created_at") if key in self.head}
        return head | {"message": {"role": "assistant", "content": text}, "done": False}
