"""OpenAI's Responses API: a recorded history (the Agents SDK keeps the same items), a live request, a live reply."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import compress
from time import time
from typing import Any, Final, Self

from headway._wire import reply, request
from headway._wire.bodies import dump
from headway._wire.events import Event
from headway._wire.fields import Row, first_of, keyword, label, new_id, object_at, text_of, tokens_in, words_in
from headway._wire.marks import with_advice
from headway._wire.reply import Block, Piece
from headway._wire.request import Call
from headway._wire.timeline import Timeline

NAME: Final = "openai-responses"
_ARGUMENTS: Final = tuple("arguments input actions action operation operations queries code revised_prompt".split())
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
_NAMED: Final = {"function_call": "arguments", "custom_tool_call": "input"}
"""The calls of the client's own tools, and where each has its arguments."""
_KINDS: Final[dict[str, reply.Kind]] = {"message": "text", "reasoning": "reasoning"}
DELTAS: Final[dict[object, reply.Kind]] = {
    "response.output_text.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "arguments",
}
_ENDINGS: Final = ("response.completed", "response.incomplete")
_NO_USAGE: Final = {
    **dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0),
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}


def recognises(item: Mapping[str, Any]) -> bool:
    return keyword(item.get("type")) in _TOOL_ITEMS


def events_of(items: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    """Items do not say which response made them. A step ends where the model is next given something."""
    timeline = timeline or Timeline()
    by_script = set()
    for item in items:
        kind, id = keyword(item.get("type")), label(first_of(item, "call_id", "id"))
        if item.get("usage"):
            timeline.start_response(tokens_in(item["usage"]))
            timeline.start_step()
        add_words(timeline, item)
        if kind in _RUN_BY_THE_CLIENT or kind in _RUN_BY_THE_SERVER:
            source = item if _is_direct(item) else None
            timeline.call(id, _tool(item), _arguments(item), source)
            by_script |= set() if source else {id}
        if kind in _ANSWERS or kind in _RUN_BY_THE_SERVER:
            result, failed = outcome_of(item)
            if result is not None:
                is_clients = id not in by_script and item.get("execution") != "server"
                timeline.answer(id, result, failed, item if is_clients else None)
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


def call_of(item: Row) -> Call | None:
    """None for an item that is no call, or one that the model did not make for the client to run."""
    id = label(first_of(item, "call_id", "id")) or ""
    return Call(id, _tool(item), _arguments(item), item) if _is_direct(item) else None


def is_result(item: Row) -> bool:
    return item.get("type") in _ANSWERS


def outcome_of(item: Row) -> tuple[str | None, bool]:
    """A result as the model reads it, if it was recorded, and whether it is a failure."""
    kind, result = keyword(item.get("type")), first_of(item, *_RESULTS)
    failed = keyword(item.get("status")) == "failed" or bool(item.get("error"))
    if kind == "shell_call_output" and isinstance(result, list):
        failed |= any(object_at(each, "outcome").get("exit_code") != 0 for each in result)
        result = [each[stream] for each in result for stream in ("stdout", "stderr") if each.get(stream)]
    is_known = result is not None or failed or kind == "apply_patch_call_output"  # A patch that worked says nothing.
    return text_of(result) if is_known else None, failed


def advise(item: Row, advice: str) -> bool:
    """Add advice to a result, if it has room for text."""
    output = item.get("output")
    if item["type"] == "shell_call_output" and output:
        item["output"] = [*output[:-1], output[-1] | {"stderr": with_advice(output[-1].get("stderr"), advice)}]
    elif item["type"] not in ("shell_call_output", "tool_search_output"):
        item["output"] = with_advice(output, advice, "input_text")
    return item.get("output") is not output


def _is_direct(item: Row) -> bool:
    is_clients = item.get("type") in _RUN_BY_THE_CLIENT and item.get("execution") != "server"
    return is_clients and object_at(item, "caller").get("type", "direct") == "direct"


def _tool(item: Row) -> str:
    if (kind := keyword(item.get("type"))) not in ("function_call", "custom_tool_call", "mcp_call"):
        return kind.removesuffix("_call")
    group = item.get("namespace") or item.get("server_label")
    return f"{group}.{item['name']}" if group else item["name"]


def _arguments(item: Row) -> object:
    """The built-in tools' are put as a function's would be, so that the guard can read what they do."""
    args = first_of(item, *_ARGUMENTS)
    if item["type"] == "shell_call" and isinstance(args, dict) and "commands" in args:
        return {"command": text_of(args["commands"])}
    if item["type"] == "computer_call" and args and isinstance(args, dict | list):
        *earlier, last = args if isinstance(args, list) else [args]
        action = {"action" if key == "type" else key: value for key, value in last.items()}
        return action | ({"after": earlier} if earlier else {})
    # Without the id in their place, two searches that record no query would be the same call.
    return {"id": item.get("id")} if args is None and "name" not in item else args


def _names_of(tool: Row) -> list[str]:
    """A built-in tool is known by its type."""
    if tool.get("type") == "namespace":
        return [f"{tool['name']}.{each['name']}" for each in tool["tools"]]
    return [str(tool.get("name") or tool.get("type"))]


class Request(request.Request):
    HISTORY = "input"

    def __init__(self, path: str, body: Row) -> None:
        super().__init__(path, body)
        if isinstance(given := body.get("input"), str):
            self.history = [{"role": "user", "content": given}]
        stored = body.get("conversation")
        self.unguardable = "its response is fetched later" if body.get("background") else None
        # OpenAI's encrypted reasoning is not known to be bound to earlier items. Claude's, behind a gateway, can be.
        self.signed = "claude" in self.model.lower() and bool(body.get("reasoning"))
        self.previous = label(body.get("previous_response_id"))
        self.conversation = label(stored.get("id") if isinstance(stored, dict) else stored)
        self.may_be_stored = body.get("store") is not False
        self.leans_on_provider = self.is_chained or any(map(_is_reference, self.history))
        choice = body.get("tool_choice")
        self.requires_a_call, self.forces_a_tool = choice == "required", isinstance(choice, dict)
        self.wants_json = keyword(object_at(object_at(body, "text"), "format").get("type")).startswith("json")

    @property
    def tools(self) -> list[str]:
        return [name for tool in self.body.get("tools") or () for name in _names_of(tool)]

    def read(self, timeline: Timeline) -> None:
        """A reference shows only that the model said something."""
        events_of(({"type": "reasoning"} if _is_reference(item) else item for item in self.history), timeline)

    def advise(self, result: Row, advice: str) -> bool:
        return advise(result, advice)

    def replace_result(self, result: Row, text: str) -> None:
        result["output"] = text

    def as_results(self, results: list[tuple[Call, str]]) -> list[Row]:
        return [{"type": f"{call.source['type']}_output", "call_id": call.id, "output": text} for call, text in results]

    def with_results(self, said: list[Row], results: list[tuple[Call, str]]) -> Self:
        if any(call.source["type"] not in _NAMED for call, _ in results):  # A screenshot, say, has no room for words.
            return self.with_note("\n\n".join(text for _, text in results))
        if not self.may_be_stored and any(map(_is_kept_nowhere, said)):
            # The provider could not find that reasoning, and would miss it if it knew the calls by their ids.
            calls = (item for item in said if item.get("type") != "reasoning")
            said = [{key: value for key, value in item.items() if key != "id"} for item in calls]
        return super().with_results(said, results)

    def without(self, tools: Collection[str]) -> Self:
        kept = []
        for tool in self.body["tools"]:
            stay = [name not in tools for name in _names_of(tool)]
            if any(stay):
                kept.append(tool if all(stay) else tool | {"tools": list(compress(tool["tools"], stay))})
        return self._with(tools=kept)

    def aside(self, note: str) -> Self:
        return super().aside(note)._with(store=False)

    def without_tools(self, note: str) -> list[Self]:
        return [self.with_note(note)._with(tool_choice="none")]

    def settling(self, response: str, calls: list[Call], text: str) -> Self | None:
        if not self.is_chained or any(call.source["type"] not in _NAMED for call in calls):
            return None
        after = {"previous_response_id": response} if self.previous else {}
        return self._with(input=self.as_results([(call, text) for call in calls]), tool_choice="none", **after)


def _is_reference(item: Row) -> bool:
    return item.get("type") == "item_reference"


def _is_kept_nowhere(item: Row) -> bool:
    return item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


class Reply(reply.Reply):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[object, Block] = {}
        self._by_id: dict[object, Block] = {}
        self._locked = self._reasoning_waits = self._holds_reasoning = False
        self._sequence = self._sequence_sent = -1
        self._told: set[Block] = set()
        """The renamed calls whose new arguments have been streamed."""
        self._gapped: set[Block] = set()
        self._message_id = new_id("msg_")

    def load(self, whole: Row) -> None:
        self.head, output, streamed = whole, whole.get("output") or [], list(self.blocks)
        self.usage = object_at(whole, "usage")
        for index, item in enumerate(output):
            known = streamed[index] if len(streamed) == len(output) else self._by_id.get(_id_of(item))
            block = known or self._begin(item, len(self.blocks))
            if not block.done:
                self._complete(block, item)

    def add(self, event: reply.Event) -> list[Piece]:
        if isinstance(event, str):
            return []
        name = event.get("type")
        self._sequence = event.get("sequence_number", self._sequence)
        if name in ("response.output_item.added", "response.output_item.done"):
            item, is_done = event["item"], name.endswith("done")
            known = self._by_id.get(_id_of(item)) or self._by_index.get(event.get("output_index")) if is_done else None
            index = event.get("output_index", len(self.blocks))
            block = self._owners[id(event)] = known if known and not known.done else self._begin(item, index)
            if is_done:
                self._complete(block, item)
            self._locked |= block.kind == "arguments"
            # Reasoning must not reach the client's history without the item that follows it.
            self._reasoning_waits = block.kind == "reasoning" and (is_done or self._reasoning_waits)
            self.holding = self._locked or block.kind == "reasoning"
        elif name in _ENDINGS:
            self.load(event["response"])
            self.holding = self.finishing = self.finished = True
        elif name == "response.created":
            self.head = event["response"]
        elif name in ("error", "response.failed") or event.get("error"):
            self.failed = True
        elif self.blocks and ("output_index" in event or "item_id" in event or name in DELTAS):
            block = self._owners[id(event)] = self._by_index.get(event.get("output_index"), self.blocks[-1])
            if name in DELTAS:
                block.sealed = "summary_index" in event  # Local servers stream the reasoning itself, and check none.
                self._reasoning_waits |= block.sealed and self._holds_reasoning
                self.holding = self._locked or self._reasoning_waits
                return self._grow(block, event.get("delta"))
        return []

    def _begin(self, item: Row, index: int) -> Block:
        is_call = item.get("type") in _RUN_BY_THE_CLIENT and item.get("execution") != "server"
        block = self._open("arguments" if is_call else _KINDS.get(item.get("type", "")), item, index)
        self._by_index[index] = block
        if _id_of(item):
            self._by_id[_id_of(item)] = block
        return block

    def _complete(self, block: Block, item: Row) -> None:
        block.item, block.done = item, True
        if not block.parts:
            words = words_in(item.get("content")) or words_in(item.get("summary"))
            self._grow(block, words or first_of(item, "arguments", "input"))

    def release(self) -> None:
        super().release()
        self._sequence_sent = self._sequence

    def call_in(self, block: Block) -> Call | None:
        return call_of(block.item)

    def hold_reasoning(self) -> None:
        self._holds_reasoning = True

    def as_history(self) -> list[Row]:
        return [self._item(block) for block in self.blocks if not block.dropped]

    def follow(self, first: Self, held: list[Row]) -> list[reply.Event]:
        super().follow(first, held)
        self.new_id, self._sequence_sent = first.id, first._sequence_sent
        events = [each for event in held if id(event) in first._owners for each in first.rewritten(event)]
        for block in first._unfinished():
            events += _finishing(first._item(block), first._place(block), "" if block.kind == "text" else None)
        return list(self._numbered(events))

    def _numbered(self, events: list[Row]) -> list[Row]:
        """A second attempt counts on from the first."""
        start, self._sequence_sent = self._sequence_sent + 1, self._sequence_sent + len(events)
        return [event | {"sequence_number": number} for number, event in enumerate(events, start)]

    def error_event(self, message: str, code: str) -> Row:
        """OpenAI's SDK raises only at `error`, and others read the fields beside it."""
        event = {"type": "error", "code": code, "message": message, "param": None}
        return event | self.error(message, code) | {"sequence_number": self._sequence_sent + 1}

    def is_kept(self) -> bool:
        return self.head.get("store") is True

    def needs_its_calls(self) -> bool:
        """OpenAI rejects a reasoning item that comes back without the item that followed it."""
        return any(block.sealed and block.opened for block in self._reasoning_for_calls())

    def end(self, words: str) -> None:
        for block in self._reasoning_for_calls():
            block.dropped |= not block.opened
        last = self.blocks[-1] if self.blocks else None
        if last and last.kind == "text" and last.done and not last.opened:
            # The words take the message's place and its id, as a client may send back only the id.
            words = words if last.dropped else f"{last.text}\n\n{words}"
            last.dropped, self._message_id = True, last.item.get("id") or self._message_id
        super().end(words)

    def _reasoning_for_calls(self) -> Iterator[Block]:
        follower: reply.Kind | None = "arguments"
        for block in reversed(self.blocks):
            if block.kind != "reasoning":
                follower = block.kind
            elif follower == "arguments":
                yield block

    def whole(self) -> Row:
        output = (self.first.as_history() if self.first else []) + self.as_history()
        if self.words is not None and not self._open_text():
            output.append(_message(self._message_id, self.words))
        whole = self.head | {"output": output} | ({"id": self.new_id} if self.new_id else {})
        if self.words is not None or whole.get("status") == "in_progress":
            whole |= {"status": "completed", "incomplete_details": None, "usage": whole.get("usage") or _NO_USAGE}
        if "output_text" in whole:  # The SDKs work this out, but some servers send it.
            whole["output_text"] = self.text
        return whole

    def _item(self, block: Block) -> Row:
        item = block.item
        if block.renamed:
            named = {"name": block.renamed[0], _NAMED[item["type"]]: dump(block.renamed[1]).decode()}
            return {key: value for key, value in item.items() if key != "namespace"} | named | {"status": "completed"}
        if block.done:
            return _after_gap(item, self.gap) if self._is_after_gap(block) else item
        if block.kind == "text":
            words = self.words if block is self._open_text() else None
            return item | _message(item.get("id"), block.text + (words or ""))
        return item | {"content": [{"type": "reasoning_text", "text": block.text}]} if block.parts else item

    def _is_after_gap(self, block: Block) -> bool:
        return bool(self.gap) and block.kind == "text" and block is self.of_kind("text")[0]

    def _open_text(self) -> Block | None:
        """A text that was cut, so that the last words go at its end."""
        return next((block for block in self.blocks[-1:] if block.kind == "text" and not block.done), None)

    def rewritten(self, event: Row) -> list[Row]:
        if self.first is None:
            return self._rewritten(event)
        is_opening = "response" in event and event.get("type") not in _ENDINGS
        return [] if is_opening else self._numbered(self._rewritten(event))

    def _rewritten(self, event: Row) -> list[Row]:
        name, block = str(event.get("type")), self._owners.get(id(event))
        if name in _ENDINGS:
            return self._ending(event | ({} if self.words is None else {"type": _ENDINGS[0]}), self._sequence)
        if self.new_id and "response" in event:
            return [event | {"response": event["response"] | {"id": self.new_id}}]
        if block is None:
            return [event]
        if block.dropped or (block in self._told and name in DELTAS):
            return []
        changes: Row = {} if self._place(block) == block.index else {"output_index": self._place(block)}
        if block.renamed:
            item, key = self._item(block), _NAMED[block.item["type"]]
            if name in DELTAS:
                self._told.add(block)
            new = {"delta": item[key], key: item[key], "name": item["name"]}
            new["item"] = item | {key: "", "status": "in_progress"} if name.endswith("added") else item
            changes |= {field: value for field, value in new.items() if field in event}
        elif self._is_after_gap(block) and not event.get("content_index"):
            if name in DELTAS and block not in self._gapped:
                self._gapped.add(block)
                changes["delta"] = self.gap + event["delta"]
            elif name.endswith(".done"):
                changes |= _after_gap(event, self.gap) | changes
        return [event | changes if changes else event]

    def closing(self) -> Iterator[reply.Event]:
        if not self.finished:
            yield from self._ending({"type": _ENDINGS[0]}, (self._sequence_sent if self.first else self._sequence) + 1)

    def _ending(self, last: Row, sequence: int) -> list[Row]:
        events = []
        for block in self._unfinished():
            words = self.words if block is self._open_text() else None
            events += _finishing(self._item(block), self._place(block), words)
        if self.words is not None and not self._open_text():
            item, index = _message(self._message_id, self.words), self._place()
            opening = item | {"content": [], "status": "in_progress"}
            part = {"part": item["content"][0] | {"text": ""}, "item_id": item["id"], "content_index": 0}
            events.append({"type": "response.output_item.added", "item": opening, "output_index": index})
            events.append({"type": "response.content_part.added", "output_index": index, **part})
            events += _finishing(item, index, self.words)
        events.append(last | {"response": self.whole()})
        return [event | {"sequence_number": number} for number, event in enumerate(events, sequence)]

    def keep_alive(self) -> reply.Event:
        response: Row = self.head | {"status": "in_progress", "output": [], "usage": None}
        return {"type": "response.in_progress", "response": response, "sequence_number": self._sequence_sent}

    def start_without_model(self, model: str) -> list[reply.Event]:
        self.head = {"id": new_id("resp_"), "object": "response", "created_at": int(time()), "model": model}
        self.head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": []}
        self._sequence = self._sequence_sent = 0
        return [{"type": "response.created", "response": self.head | {"status": "in_progress"}, "sequence_number": 0}]


def _id_of(item: Row) -> object:
    return item.get("call_id") or item.get("id")


def _after_gap(holder: Row, gap: str) -> Row:
    """A message, a part of one, or an event that finishes either, with the gap before its text."""
    if isinstance(holder.get("text"), str):
        return holder | {"text": gap + holder["text"]}
    if parts := holder.get("content"):
        return holder | {"content": [_after_gap(parts[0], gap), *parts[1:]]}
    return holder | {key: _after_gap(holder[key], gap) for key in ("item", "part") if key in holder}


def _message(id: object, text: str) -> Row:
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]}


def _finishing(item: Row, index: int, words: str | None) -> list[Row]:
    """The events that finish an open item. A message is given its last words first."""
    events: list[Row] = []
    if words is not None:
        part, place = item["content"][0], {"item_id": item["id"], "content_index": 0}
        events.append({"type": "response.output_text.delta", "delta": words, "logprobs": [], **place})
        events.append({"type": "response.output_text.done", "text": part["text"], "logprobs": [], **place})
        events.append({"type": "response.content_part.done", "part": part, **place})
    return [event | {"output_index": index} for event in [*events, {"type": "response.output_item.done", "item": item}]]
