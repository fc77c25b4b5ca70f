"""Anthropic's Messages API: a recorded history, a live request, and a live reply."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from msgspec import json

from headway._wire import reply
from headway._wire.events import Event
from headway._wire.fields import (
    Row,
    decoded,
    first_of,
    is_set,
    keyword,
    new_id,
    object_at,
    text_of,
    tokens_in,
    words_in,
)
from headway._wire.reply import Block, Piece
from headway._wire.request import Call, Result, Step, responding
from headway._wire.timeline import Timeline

NAME: Final = "anthropic"
TEXT_BLOCK: Final = "text"
_THINKING: Final = ("thinking", "redacted_thinking")
_KINDS: Final[dict[str, reply.Kind]] = {
    "text": "text",
    "tool_use": "arguments",
    **dict.fromkeys(_THINKING, "reasoning"),
}
_END_OF_TURN: Final = {"stop_reason": "end_turn", "stop_sequence": None}


def recognises(message: Mapping[str, Any]) -> bool:
    return "role" in message and bool(_tool_blocks(message)) and not message.get("tool_calls")


def _tool_blocks(message: Mapping[str, Any]) -> list[Row]:
    """The server's own tools have longer types, such as `server_tool_use` and `web_search_tool_result`."""
    content = message.get("content")
    blocks = (block for block in content if isinstance(block, dict)) if isinstance(content, list) else ()
    return [block for block in blocks if keyword(block.get("type")).endswith(("tool_use", "tool_result"))]


def events_of(messages: Sequence[Row]) -> list[Event]:
    timeline = Timeline()
    response_id = None
    for message in messages:
        role, blocks = keyword(message.get("role")), _tool_blocks(message)
        if role == "assistant":
            # A streamed response can be logged a block at a time, under one id.
            if response_id is None or message.get("id") != response_id:
                timeline.start_step(timeline.start_response(tokens_in(message.get("usage"))).tokens)
            timeline.say(words_in(message.get("content")), words_in(message.get("content"), "thinking"))
            response_id = message.get("id")
        for block in blocks:
            if keyword(block["type"]).endswith("tool_use"):
                timeline.call(block.get("id"), _tool(block), block.get("input"))
            else:
                timeline.answer(block.get("tool_use_id"), text_of(block.get("content")), _failed(block))
                timeline.start_step()
        if role == "user":
            timeline.user_message(message, beside_results=bool(blocks))
    return timeline.events


def _tool(block: Row) -> object:
    group = block.get("server_name") or block.get("toolset_name")
    return f"{group}.{block['name']}" if group else block["name"]


def _failed(block: Row) -> bool:
    server_error = keyword(object_at(block, "content").get("type")).endswith("_error")
    return is_set(block.get("is_error")) or keyword(block.get("status")) == "failed" or server_error


def steps_of(body: Row) -> list[Step] | None:
    steps = [Step()]
    for message in body["messages"]:
        role, content = message.get("role"), message.get("content")
        blocks = content if isinstance(content, list) else ()
        if role == "assistant":
            step = responding(steps)
            step.content = content
            step.calls += [_call_of(block) for block in blocks if _is_models_call(block)]
        elif role == "user":
            step, results = steps[-1], [block for block in blocks if block.get("type") == "tool_result"]
            step.results += [
                Result(each["tool_use_id"], each, "content", bool(each.get("is_error"))) for each in results
            ]
            if not results or len(results) < len(blocks):
                step.messages.append(message)
    return steps


def _is_models_call(block: Row) -> bool:
    """A script in the provider's sandbox can call the client's tools too. The model never sees those results."""
    return block.get("type") == "tool_use" and object_at(block, "caller").get("type", "direct") == "direct"


def _call_of(block: Row) -> Call:
    return Call(block["id"], str(_tool(block)), block.get("input"), block)


def signs_thinking(body: Row) -> bool | None:
    """Whether thinking may be bound to the messages before it. None where that is up to the model."""
    thinking = object_at(body, "thinking")
    if object_at(thinking, "block_binding").get("prefix_mismatch_behavior") == "drop_block":
        return False
    said = (message["content"] for message in body["messages"] if message.get("role") == "assistant")
    earlier = [
        block for content in said if isinstance(content, list) for block in content if block["type"] in _THINKING
    ]
    if earlier:  # Local servers leave the signature empty.
        return any(block.get("signature") or block.get("data") for block in earlier)
    return thinking.get("type") != "disabled" if thinking else None


def leans_on_provider(body: Row) -> bool:
    last: Row = next((message for message in reversed(body["messages"]) if message.get("role") == "assistant"), {})
    return isinstance(last.get("content"), list) and _awaits_server(last["content"])


def _awaits_server(blocks: list[Row]) -> bool:
    """Whether one of the provider's own tools has yet to run. It does so once the client has answered its calls."""
    asked = {block.get("id") for block in blocks if block["type"].endswith("_tool_use")}
    return bool(asked - {block.get("tool_use_id") for block in blocks})


def without_tools(body: Row, note: str) -> Row:
    """The tools stay defined, as they are part of the cached prefix."""
    choice = {"tool_choice": {"type": "none"}} if body.get("tools") else {}
    return body | choice | {"messages": [*body["messages"], {"role": "user", "content": note}]}


class Reply(reply.Reply):
    def __init__(self) -> None:
        super().__init__()
        self._ending: Row = {}
        self._by_index: dict[int, Block] = {}

    def load(self, whole: Row) -> None:
        self.head = whole
        for index, item in enumerate(whole["content"]):
            block = self._begin(item, index)
            self._finish(block)
            if block.kind == "arguments":
                self._grow(block, json.encode(item.get("input")).decode())

    def add(self, event: reply.Event) -> list[Piece]:
        if isinstance(event, str):
            return []
        match event.get("type"):
            case "content_block_delta":
                block, delta = self._by_index[event["index"]], event["delta"]
                if "signature" in delta:
                    block.item["signature"] = delta["signature"]
                return self._grow(block, first_of(delta, "text", "partial_json", "thinking"))
            case "content_block_start":
                block = self._by_index[event["index"]] = self._begin(dict(event["content_block"]), event["index"])
                self.holding |= block.kind == "arguments"
            case "content_block_stop":
                self._finish(self._by_index[event["index"]])
            case "message_start":
                self.head = event["message"]
            case "message_delta":
                self._ending = event
                self.holding = self.finishing = True
            case "message_stop":
                self.finished = True
        return []

    def _begin(self, item: Row, index: int) -> Block:
        return self._open(_KINDS.get(item["type"]), item, index, words_in(first_of(item, "text", "thinking")))

    def call_in(self, block: Block) -> Call | None:
        if block.parts:
            block.item["input"] = decoded(block.text)
        return _call_of(block.item) if _is_models_call(block.item) else None

    def needs_its_calls(self) -> bool:
        return _awaits_server([block.item for block in self.blocks])

    def new_text_item(self) -> Row:
        return {"type": "text", "text": ""}

    def start_without_model(self, model: str) -> None:
        self.head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model, "content": []}
        self.head |= {"stop_reason": None, "stop_sequence": None, "usage": {"input_tokens": 0, "output_tokens": 0}}

    def whole(self) -> Row:
        for block in self.blocks:
            if block.edited and block.kind == "arguments":
                self.call_in(block)
            elif block.edited:
                block.item[block.item["type"]] = block.text
        content = [block.item for block in self.blocks if block.kind != "text" or block.text]
        return self.head | {"content": content} | (_END_OF_TURN if self.ended else {})

    def rest(self) -> Iterator[reply.Event]:
        if not self._started:
            yield {"type": "message_start", "message": self.head}
        for block in self.blocks:
            if not block.closed:
                yield from ({**event, "index": block.index} for event in _block_events(block))
        # A stream that was cut never gets its final count of tokens.
        usage = {"output_tokens": object_at(self.head, "usage").get("output_tokens", 0)}
        delta = (self._ending.get("delta") or {"stop_reason": "tool_use", "stop_sequence": None}) | (
            _END_OF_TURN if self.ended else {}
        )
        yield {"type": "message_delta", "usage": usage, **self._ending, "delta": delta}
        yield {"type": "message_stop"}


def _block_events(block: Block) -> Iterator[Row]:
    item, kind = block.item, block.item["type"]
    key = "partial_json" if kind.endswith("tool_use") else kind
    if not block.opened:
        empty: Row = {"input": {}} if key == "partial_json" else {kind: ""} if kind in item else {}
        yield {"type": "content_block_start", "content_block": item | (empty if block.parts else {})}
    if block.unsent:
        delta = {"type": "input_json_delta" if key == "partial_json" else f"{kind}_delta", key: block.unsent}
        yield {"type": "content_block_delta", "delta": delta}
    if item.get("signature"):
        yield {"type": "content_block_delta", "delta": {"type": "signature_delta", "signature": item["signature"]}}
    yield {"type": "content_block_stop"}
