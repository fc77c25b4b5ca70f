"""OpenAI's Responses API: a recorded history (the Agents SDK keeps the same items), a live request, a live reply."""

from collections.abc import Iterator, Mapping, Sequence
from time import time
from typing import Any, Final

from headway._wire import reply
from headway._wire.events import Event
from headway._wire.fields import Row, first_of, keyword, new_id, object_at, text_of, tokens_in, words_in
from headway._wire.reply import Block, Piece
from headway._wire.request import Call, Result, Step, responding
from headway._wire.timeline import Timeline

NAME: Final = "openai-responses"
TEXT_BLOCK: Final = "input_text"
_ARGUMENTS: Final = ("arguments", "input", "actions", "action", "operation", "queries", "code", "revised_prompt")
_RESULTS: Final = ("output", "outputs", "results", "result", "tools", "error")
_RUN_BY_THE_SERVER: Final = frozenset(
    "web_search_call file_search_call code_interpreter_call image_generation_call mcp_call".split()
)
"""One item holds the call and its result."""
_RUN_BY_THE_CLIENT: Final = frozenset(
    "function_call custom_tool_call computer_call shell_call local_shell_call apply_patch_call tool_search_call".split()
)
_ANSWERS: Final = frozenset(f"{kind}_output" for kind in _RUN_BY_THE_CLIENT) | {"tool_search_output"}
_TOOL_ITEMS: Final = _RUN_BY_THE_SERVER | _RUN_BY_THE_CLIENT | _ANSWERS
_NAMED: Final = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}
"""The calls of the client's own tools: where each has its arguments, and the events that stream them."""
_KINDS: Final[dict[str, reply.Kind]] = {"message": "text", "reasoning": "reasoning"}
_DELTAS: Final = frozenset(
    [f"response.{name}_text.delta" for name in ("output", "reasoning", "reasoning_summary")]
    + [f"{stem}.delta" for _, stem in _NAMED.values()]
)
_NO_USAGE: Final = {
    **dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0),
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}


def recognises(item: Mapping[str, Any]) -> bool:
    return keyword(item.get("type")) in _TOOL_ITEMS


def events_of(items: Sequence[Row]) -> list[Event]:
    """Items do not say which response made them. A step ends where the model is next given something."""
    timeline = Timeline()
    for item in items:
        kind = keyword(item.get("type"))
        if item.get("usage"):
            timeline.start_step(timeline.start_response(tokens_in(item["usage"])).tokens)
        add_words(timeline, item)
        if kind in _RUN_BY_THE_CLIENT or kind in _RUN_BY_THE_SERVER:
            timeline.call(first_of(item, "call_id", "id"), _tool(item, kind), _arguments(item))
        if kind in _ANSWERS or kind in _RUN_BY_THE_SERVER:
            failed = keyword(item.get("status")) == "failed" or bool(item.get("error"))
            result = first_of(item, *_RESULTS)
            if result is not None or failed or kind == "apply_patch_call_output":  # A patch that worked says nothing.
                timeline.answer(first_of(item, "call_id", "id"), text_of(result), failed)
            timeline.start_step()
        elif keyword(item.get("role")) == "user":
            timeline.user_message(item)
            timeline.start_step()
    return timeline.events


def add_words(timeline: Timeline, item: Row) -> None:
    """Group the model's items into responses: reasoning, at most one message, and calls."""
    kind = keyword(item.get("type"))
    is_message = keyword(item.get("role")) == "assistant"
    if kind in _ANSWERS or ((is_message or kind == "reasoning") and timeline.response and timeline.response.text):
        timeline.response = None
    if is_message:
        timeline.say(words_in(item.get("content")))
    elif kind == "reasoning":
        timeline.say(reasoning=words_in(item.get("content")) or words_in(item.get("summary")))
    elif kind in _RUN_BY_THE_CLIENT or kind in _RUN_BY_THE_SERVER:
        timeline.say()


def _tool(item: Row, kind: str) -> str:
    if kind not in ("function_call", "custom_tool_call", "mcp_call"):
        return kind.removesuffix("_call")
    group = item.get("namespace") or item.get("server_label")
    return f"{group}.{item['name']}" if group else item["name"]


def _arguments(item: Row) -> object:
    """Without the id in their place, two searches that record no query would be the same call."""
    args = first_of(item, *_ARGUMENTS)
    return {"id": item.get("id")} if args is None and "name" not in item else args


def steps_of(body: Row) -> list[Step] | None:
    """None for a request whose response is fetched later."""
    if body.get("background"):
        return None
    steps = [Step()]
    for item in _items(body):
        kind = item.get("type")
        if kind in _ANSWERS:
            id, failed = item.get("call_id") or item.get("id") or "", item.get("status") == "failed"
            steps[-1].results.append(Result(id, item, "tools" if "tools" in item else "output", failed))
        elif kind in _RUN_BY_THE_CLIENT:
            responding(steps).calls.append(_call_of(item))
        elif item.get("role") == "user":
            steps[-1].messages.append(item)
        elif item.get("role") == "assistant":
            responding(steps).content = item.get("content")
        elif kind in ("reasoning", "item_reference") or kind in _RUN_BY_THE_SERVER:
            responding(steps)
    return steps


def _items(body: Row) -> list[Row]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _call_of(item: Row) -> Call:
    named = item if item["type"] in _NAMED else None
    return Call(item.get("call_id") or item.get("id") or "", _tool(item, item["type"]), _arguments(item), named)


def signs_thinking(body: Row) -> bool | None:
    """OpenAI's encrypted reasoning is not known to be bound to earlier items. Claude's, behind a gateway, can be."""
    return "claude" in str(body.get("model")).lower() and bool(body.get("reasoning"))


def leans_on_provider(body: Row) -> bool:
    """Whether the request names responses or items that the provider has stored, in place of holding them."""
    if body.get("previous_response_id") or body.get("conversation"):
        return True
    return any(item.get("type") == "item_reference" for item in _items(body))


def without_tools(body: Row, note: str) -> Row:
    return body | {"tool_choice": "none", "input": [*_items(body), {"role": "user", "content": note}]}


class Reply(reply.Reply):
    def __init__(self) -> None:
        super().__init__()
        self._last_event = "response.completed"
        self._locked = False
        self._sequence = self._sequence_sent = -1

    def load(self, whole: Row) -> None:
        self.head = whole
        for index, item in enumerate(whole.get("output") or ()):
            block = self.blocks[index] if index < len(self.blocks) else self._begin(item, index)
            if not block.done:
                self._complete(block, item)

    def add(self, event: reply.Event) -> list[Piece]:
        if isinstance(event, str):
            return []
        name, pieces = event.get("type"), []
        self._sequence = event.get("sequence_number", self._sequence)
        if name in _DELTAS and self.blocks:
            block = self._block_at(event)
            block.sealed = "summary_index" in event  # Local servers stream the reasoning itself, and check none.
            pieces = self._grow(block, event.get("delta"))
            self.holding = self._locked or (block.kind == "reasoning" and self._reasoning_waits())
        elif name in ("response.output_item.added", "response.output_item.done"):
            item = dict(event["item"])
            known = None if name.endswith("added") else self._block_of(item)
            block = known or self._begin(item, event.get("output_index", len(self.blocks)))
            if name.endswith("done"):
                self._complete(block, item)
            self._locked |= block.kind == "arguments"
            # Reasoning must not reach the client's history without the item that follows it.
            self.holding = self._locked or block.kind == "reasoning"
        elif name in ("response.completed", "response.incomplete"):
            self.load(event["response"])
            self._last_event, self.holding, self.finished = name, True, True
        elif name == "response.created":
            self.head = event["response"]
        return pieces

    def _reasoning_waits(self) -> bool:
        return any(block.kind == "reasoning" and block.done and not block.closed for block in self.blocks)

    def _begin(self, item: Row, index: int) -> Block:
        kind = item.get("type", "")
        is_call = kind in _RUN_BY_THE_CLIENT and item.get("execution") != "server"
        return self._open("arguments" if is_call else _KINDS.get(kind), item, index)

    def _complete(self, block: Block, item: Row) -> None:
        block.item = item
        self._finish(block)
        if not block.parts:
            words = words_in(item.get("content")) or words_in(item.get("summary"))
            self._grow(block, words or first_of(item, "arguments", "input"))

    def _block_at(self, event: Row) -> Block:
        index = event.get("output_index")
        return next((block for block in reversed(self.blocks) if block.index == index), self.blocks[-1])

    def _block_of(self, item: Row) -> Block | None:
        key = "call_id" if item.get("call_id") else "id"
        return next((block for block in self.blocks if not block.done and block.item.get(key) == item.get(key)), None)

    def release(self) -> None:
        super().release()
        self._sequence_sent = self._sequence

    def call_in(self, block: Block) -> Call | None:
        by_script = object_at(block.item, "caller").get("type", "direct") != "direct"
        return None if by_script else _call_of(self._item(block))

    def is_kept(self) -> bool:
        return self.head.get("store") is True

    def needs_its_calls(self) -> bool:
        """OpenAI rejects a reasoning item that comes back without the item that followed it."""
        return any(block.sealed and block.opened for block in self._reasoning_for_calls())

    def drop_calls(self) -> None:
        orphans = [block for block in self._reasoning_for_calls() if not block.opened]
        self.blocks = [block for block in self.blocks if block.kind != "arguments" and block not in orphans]

    def _reasoning_for_calls(self) -> Iterator[Block]:
        follower: reply.Kind | None = "arguments"
        for block in reversed(self.blocks):
            if block.kind != "reasoning":
                follower = block.kind
            elif follower == "arguments":
                yield block

    def new_text_item(self) -> Row:
        return {"type": "message", "id": new_id("msg_"), "role": "assistant"}

    def start_without_model(self, model: str) -> None:
        self.head = {"id": new_id("resp_"), "object": "response", "created_at": int(time()), "model": model}
        self.head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}

    def whole(self) -> Row:
        whole = self.head | {"output": [self._item(block) for block in self.blocks]}
        if self.ended or whole.get("status") == "in_progress":
            whole |= {"status": "completed", "incomplete_details": None, "usage": whole.get("usage") or _NO_USAGE}
        if "output_text" in whole:  # The SDKs work this out, but some servers send it.
            whole["output_text"] = self.text
        return whole

    def rest(self) -> Iterator[reply.Event]:
        events: list[Row] = []
        if not self._started:
            opening: Row = self.head | {"status": "in_progress", "output": [], "usage": None}
            events.append({"type": "response.created", "response": opening})
        for block in self.blocks:
            if not block.closed:
                events += ({**event, "output_index": block.index} for event in self._block_events(block))
        events.append({"type": "response.completed" if self.ended else self._last_event, "response": self.whole()})
        return ({**event, "sequence_number": number} for number, event in enumerate(events, self._sequence_sent + 1))

    def _item(self, block: Block) -> Row:
        item = block.item
        if block.edited or not block.done:
            if block.kind == "text":
                part = {"type": "output_text", "text": block.text, "annotations": []}
                item |= {"status": "completed", "content": [part]}
            elif block.kind == "reasoning":
                item["content"] = [{"type": "reasoning_text", "text": block.text}]
            elif item["type"] in _NAMED:
                item["status"] = "completed"
                item[_NAMED[item["type"]][0]] = block.text
        return item

    def _block_events(self, block: Block) -> Iterator[Row]:
        item = self._item(block)
        place: Row = {"item_id": item.get("id")}
        key, stem = ("content", "response.output_text") if block.kind == "text" else _NAMED.get(item["type"], ("", ""))
        if not block.opened:
            empty = {key: type(item[key])(), "status": "in_progress"} if key in item else {}
            yield {"type": "response.output_item.added", "item": item | empty}
        if block.kind == "text":
            part = {"type": "output_text", "text": block.text, "annotations": []}
            place["content_index"] = 0
            if not block.parts_sent:
                yield {"type": "response.content_part.added", "part": part | {"text": ""}, **place}
            yield {"type": f"{stem}.delta", "delta": block.unsent, "logprobs": [], **place}
            yield {"type": f"{stem}.done", "text": block.text, "logprobs": [], **place}
            yield {"type": "response.content_part.done", "part": part, **place}
        elif key:
            yield {"type": f"{stem}.delta", "delta": block.unsent, **place}
            yield {"type": f"{stem}.done", key: block.text, "name": item["name"], **place}
        yield {"type": "response.output_item.done", "item": item}
