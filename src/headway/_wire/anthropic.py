"""Anthropic's Messages API: a recorded history, a live request, and a live reply."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Final, Self

from headway._wire import reply, request
from headway._wire.bodies import dump
from headway._wire.events import Event
from headway._wire.fields import (
    Row,
    decoded,
    first_of,
    is_set,
    keyword,
    label,
    new_id,
    object_at,
    text_of,
    tokens_in,
    words_in,
)
from headway._wire.reply import Block, Piece
from headway._wire.request import Call
from headway._wire.timeline import Timeline

NAME: Final = "anthropic"
_STREAMED: Final = ("text", "partial_json", "thinking")
_THINKING: Final = ("thinking", "redacted_thinking")
_KINDS: Final[dict[str, reply.Kind]] = {
    "text": "text",
    "tool_use": "arguments",
    **dict.fromkeys(_THINKING, "reasoning"),
}
_END_OF_TURN: Final = {"stop_reason": "end_turn", "stop_sequence": None}
_ASIDE_TOKENS: Final = 4096
"""The API needs a limit, and the client's own may be over another model's."""


def recognises(message: Mapping[str, Any]) -> bool:
    return "role" in message and bool(_tool_blocks(message)) and not message.get("tool_calls")


def _tool_blocks(message: Mapping[str, Any]) -> list[Row]:
    content = message.get("content")
    return list(filter(_is_of_a_tool, content)) if isinstance(content, list) else []


def _is_of_a_tool(block: object) -> bool:
    """The server's own tools have longer types, such as `server_tool_use` and `web_search_tool_result`."""
    return isinstance(block, dict) and keyword(block.get("type")).endswith(("tool_use", "tool_result"))


def events_of(messages: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    timeline = timeline or Timeline()
    response_id, by_script = None, set()
    for message in messages:
        role, content, blocks = keyword(message.get("role")), message.get("content"), _tool_blocks(message)
        if role == "assistant":
            # A streamed response can be logged a block at a time, under one id.
            if response_id is None or message.get("id") != response_id:
                timeline.start_response(tokens_in(message.get("usage")))
                timeline.start_step()
            timeline.say(words_in(content), words_in(content, "thinking"))
            response_id = message.get("id")
        for block in blocks:
            if keyword(block["type"]).endswith("tool_use"):
                timeline.call(block.get("id"), _tool(block), block.get("input"), block if _is_direct(block) else None)
                by_script |= set() if _is_direct(block) else {label(block.get("id"))}
            else:
                id = label(block.get("tool_use_id"))
                source = block if role == "user" and id not in by_script else None
                timeline.answer(id, text_of(block.get("content")), _failed(block), source)
                timeline.start_step()
        if role == "user" and not blocks:
            timeline.user_message(message)
        elif role == "user" and isinstance(content, list) and len(content) > len(blocks):
            timeline.user_message({**message, "content": [each for each in content if not _is_of_a_tool(each)]})
    return timeline.events


def _tool(block: Row) -> str:
    group = block.get("server_name") or block.get("toolset_name")
    return f"{group}.{block['name']}" if group else str(block["name"])


def _failed(block: Row) -> bool:
    server_error = keyword(object_at(block, "content").get("type")).endswith("_error")
    return is_set(block.get("is_error")) or keyword(block.get("status")) == "failed" or server_error


def _is_direct(block: Row) -> bool:
    """A script in the provider's sandbox can call the client's tools too. The model never sees those results."""
    return block.get("type") == "tool_use" and object_at(block, "caller").get("type", "direct") == "direct"


def _awaits_server(blocks: list[Row]) -> bool:
    """Whether one of the provider's own tools has yet to run. It does so once the client has answered its calls."""
    asked = {block.get("id") for block in blocks if block["type"].endswith("_tool_use")}
    return bool(asked - {block.get("tool_use_id") for block in blocks})


def _less_thinking(message: Row) -> Row:
    content = message["content"]
    kept = [block for block in content if block["type"] not in _THINKING] if isinstance(content, list) else None
    return message | {"content": kept} if kept else message


class Request(request.Request):
    def __init__(self, path: str, body: Row) -> None:
        super().__init__(path, body)
        replies = (message["content"] for message in self.history if message.get("role") == "assistant")
        said = [content if isinstance(content, list) else [] for content in replies]
        thinking = object_at(body, "thinking")
        if object_at(thinking, "block_binding").get("prefix_mismatch_behavior") == "drop_block":
            self.signed = False
        elif earlier := [block for content in said for block in content if block["type"] in _THINKING]:
            self.signed = any(block.get("signature") or block.get("data") for block in earlier)  # Local ones have none.
        else:
            self.signed = thinking.get("type") != "disabled" if thinking else None
        self.leans_on_provider = bool(said) and _awaits_server(said[-1])
        choice = object_at(body, "tool_choice").get("type")
        self.requires_a_call, self.forces_a_tool = choice == "any", choice == "tool"
        self.wants_json = bool(object_at(body, "output_config").get("format") or body.get("output_format"))

    def read(self, timeline: Timeline) -> None:
        events_of(self.history, timeline)

    def as_results(self, results: list[tuple[Call, str]]) -> list[Row]:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in results]
        return [{"role": "user", "content": blocks}]

    def without(self, tools: Collection[str]) -> Self:
        """A signature may cover the tools too. The cache is lost anyway, so the thinking is left out."""
        less = super().without(tools)
        return less.with_history(*map(_less_thinking, self.history)) if self.signed else less

    def aside(self, note: str) -> Self:
        return super().aside(note)._with(max_tokens=_ASIDE_TOKENS)

    def without_tools(self, note: str) -> list[Self]:
        """The tools stay defined, as they are part of the cached prefix."""
        choice = {"tool_choice": {"type": "none"}} if self.has_tools else {}
        return [self.with_note(note)._with(**choice)]


class Reply(reply.Reply):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[int, Block] = {}
        self._signatures: dict[Block, str] = {}

    def load(self, whole: Row) -> None:
        self.head, self.usage = whole, object_at(whole, "usage")
        for index, item in enumerate(whole["content"]):
            self._begin(item, index).done = True

    def add(self, event: reply.Event) -> list[Piece]:
        if isinstance(event, str):
            return []
        match event.get("type"):
            case "content_block_delta":
                block, delta = self._by_index[event["index"]], event["delta"]
                if delta.get("signature"):
                    self._signatures[block] = delta["signature"]
                return self._grow(block, first_of(delta, *_STREAMED))
            case "content_block_start":
                self.holding |= self._begin(event["content_block"], event["index"]).kind == "arguments"
            case "content_block_stop":
                self._by_index[event["index"]].done = True
            case "message_start":
                self.head, self.usage = event["message"], object_at(event["message"], "usage")
            case "message_delta":
                self._finish(event)
                self.usage = self.usage | {key: count for key, count in object_at(event, "usage").items() if count}
            case "message_stop":
                self.finished = True
            case "error":
                self.failed = True
        return []

    def _begin(self, item: Row, index: int) -> Block:
        block = self._open(_KINDS.get(item["type"]), item, index, words_in(first_of(item, "text", "thinking")))
        self._by_index[index] = block
        return block

    def call_in(self, block: Block) -> Call | None:
        item = block.item | ({"input": decoded(block.text)} if block.parts else {})
        return Call(item.get("id") or "", _tool(item), item.get("input"), item) if _is_direct(item) else None

    def needs_its_calls(self) -> bool:
        return _awaits_server([block.item for block in self.blocks])

    def as_history(self) -> list[Row]:
        blocks = (block for block in self.blocks if not block.dropped and (block.kind != "text" or block.text.strip()))
        return [{"role": "assistant", "content": list(map(self._assembled, blocks))}]

    def _assembled(self, block: Block) -> Row:
        item = block.item | ({"signature": self._signatures[block]} if block in self._signatures else {})
        if block.parts and "input" in item:
            return item | {"input": args if isinstance(args := decoded(block.text), dict) else {}}
        return item | {key: block.text for key in ("text", "thinking") if key in item}

    def follow(self, first: Self, held: list[Row]) -> list[reply.Event]:
        super().follow(first, held)
        events = [each for event in held if "index" in event for each in first.rewritten(event)]
        return [*events, *first._stops()]

    def error(self, message: str, code: str) -> Row:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message, "code": code}}

    def whole(self) -> Row:
        content = [_renamed(block) if block.renamed else block.item for block in self.blocks if not block.dropped]
        if self.words is None:
            return self.head | {"content": content}
        return self.head | {"content": [*content, {"type": "text", "text": self.words}]} | _END_OF_TURN

    def rewritten(self, event: Row) -> list[Row]:
        kind = str(event.get("type"))
        if kind == "message_delta" and self.words is not None:
            words = self._words() if event is self._last else ()
            return [*words, event | {"delta": object_at(event, "delta") | _END_OF_TURN}]
        if kind == "message_start" and self.first:
            return []
        block = self._by_index.get(event.get("index", -1)) if kind.startswith("content_block") else None
        if block is None:
            return [event]
        if block.dropped or (block.renamed and kind == "content_block_delta"):
            return []
        index = self._place(block)
        if block.renamed and kind == "content_block_start":
            args = {"type": "input_json_delta", "partial_json": dump(block.renamed[1]).decode()}
            return [event | {"index": index, "content_block": _renamed(block) | {"input": {}}}, _delta(index, args)]
        if self.gap and kind == "content_block_start" and block is self.of_kind("text")[0]:
            opening = event | {"index": index, "content_block": block.item | {"text": ""}}
            return [opening, _delta(index, {"type": "text_delta", "text": self.gap + block.item["text"]})]
        return [event if index == block.index else event | {"index": index}]

    def closing(self) -> Iterator[reply.Event]:
        if not self.finishing:
            last = self.blocks[-1] if self.blocks else None
            # An open text may be all white space so far, which the API would reject by itself.
            joins = last is not None and last.kind == "text" and not (last.done or last.dropped)
            if joins and self.words:
                yield _delta(self._place(last), {"type": "text_delta", "text": self.words})
            yield from self._stops()
            yield from self._words() if self.words and not joins else ()
            usage = {"output_tokens": object_at(self.head, "usage").get("output_tokens", 0)}  # The real count is lost.
            why = _END_OF_TURN | ({} if self.words else {"stop_reason": "tool_use"})
            yield {"type": "message_delta", "delta": why, "usage": usage}
        if not self.finished:
            yield {"type": "message_stop"}

    def _stops(self) -> list[Row]:
        return [{"type": "content_block_stop", "index": self._place(block)} for block in self._unfinished()]

    def _words(self) -> Iterator[Row]:
        index = self._place()
        yield {"type": "content_block_start", "index": index, "content_block": {"type": "text", "text": ""}}
        yield _delta(index, {"type": "text_delta", "text": self.words})
        yield {"type": "content_block_stop", "index": index}

    def keep_alive(self) -> reply.Event:
        return {"type": "ping"}

    def start_without_model(self, model: str) -> list[reply.Event]:
        self.head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model, "content": []}
        self.head |= {"stop_reason": None, "stop_sequence": None, "usage": {"input_tokens": 0, "output_tokens": 0}}
        return [{"type": "message_start", "message": self.head}]


def _renamed(block: Block) -> Row:
    assert block.renamed is not None
    kept = {key: value for key, value in block.item.items() if key != "toolset_name"}
    return kept | {"name": block.renamed[0], "input": block.renamed[1]}


def _delta(index: int, delta: Row) -> Row:
    return {"type": "content_block_delta", "index": index, "delta": delta}
