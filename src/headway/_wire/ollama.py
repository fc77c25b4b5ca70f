"""Ollama's `/api/chat`: a recorded history, a live request, and a live reply."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Final, Self

from headway._wire import ndjson, openai_chat, reply, request
from headway._wire.events import Event
from headway._wire.fields import Row, label, object_at, total, words_in
from headway._wire.reply import Block, Piece
from headway._wire.request import Call
from headway._wire.timeline import Timeline

NAME: Final = "ollama"
FRAMING: Final = ndjson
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


def serves(path: str) -> bool:
    return path.endswith("/api/chat")


def _name_of(tool: Row) -> str:
    return str(object_at(tool, "function").get("name") or "")


class Request(request.Request):
    can_ask_again = True

    def __init__(self, path: str, body: Row) -> None:
        super().__init__(path, body)
        self.is_streamed, self.wants_json = body.get("stream") is not False, bool(body.get("format"))
        self._messages = body.get("messages") or ()  # A request with none loads the model.
        has_results = any(message.get("role") == "tool" for message in self._messages)
        if has_results and not any(message.get("tool_calls") for message in self._messages):
            self.unguardable = "its history has results, but not their calls"

    @property
    def tools(self) -> list[str]:
        return [name for tool in self.body.get("tools") or () if (name := _name_of(tool))]

    def read(self, timeline: Timeline) -> None:
        events_of(self._messages, timeline)

    def advise(self, result: Row, advice: str) -> bool:
        return super().advise(result.get("original", result), advice)

    def with_results(self, said: list[Row], results: list[tuple[Call, str]]) -> Self:
        answers = [{"role": "tool", "tool_name": call.tool, "content": text} for call, text in results]
        return self._with(messages=[*self._messages, *said, *answers])

    def without(self, tools: Collection[str]) -> Self:
        return self._with(tools=[tool for tool in self.body["tools"] if _name_of(tool) not in tools])

    def without_tools(self, note: str) -> list[Self]:
        return [self.with_note(note)._with("tools")]


class Reply(reply.Reply):
    """A call comes whole, in one line. None is renamed, as the loop that runs it is the user's own, and may raise."""

    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[reply.Kind, Block] = {}

    def load(self, whole: Row) -> None:
        self.add(whole)

    def add(self, event: reply.Event) -> list[Piece]:
        assert isinstance(event, dict)
        self.failed |= bool(event.get("error"))
        if event.get("done"):
            self.holding = self.finishing = self.finished = True
        if "message" in event or self.finished:
            self.head = event
        message, pieces = object_at(event, "message"), []
        for kind, key in _TEXTS.items():
            if message.get(key):
                self._texts[kind] = self._texts.get(kind) or self._open(kind, {})
                pieces += self._grow(self._texts[kind], message[key])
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
