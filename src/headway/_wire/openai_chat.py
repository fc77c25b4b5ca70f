"""OpenAI Chat Completions: a recorded history, a live request, and a live reply."""

from collections.abc import Iterable, Iterator, Mapping
from time import time
from typing import Any, Final

from headway._wire import reply
from headway._wire.events import Event
from headway._wire.fields import Row, first_of, is_set, keyword, new_id, text_of, tokens_in, words_in
from headway._wire.reply import Block, Piece
from headway._wire.request import Call, Result, Step, responding
from headway._wire.timeline import Timeline

NAME: Final = "openai-chat"
TEXT_BLOCK: Final = "text"
ROLES: Final = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}


def recognises(message: Mapping[str, Any]) -> bool:
    has_calls = message.get("tool_calls") or message.get("function_call")
    return bool(has_calls) and role_of(message) == "assistant"


def events_of(messages: Iterable[Mapping[str, Any]]) -> list[Event]:
    timeline = Timeline()
    for message in messages:
        role = message.get("role")
        if role != "assistant" and role != "tool":  # Nearly all are one of these, and this loop is the hot one.
            role = role_of(message)
        if role == "assistant":
            tokens = tokens_in(message["usage"]) if "usage" in message else None
            content = message.get("content")
            timeline.start_response(tokens, words_in(content), reasoning_in(message) or words_in(content, "thinking"))
            calls = message.get("tool_calls")
            if not calls and (older := message.get("function_call")):
                calls = [older]
            if calls:
                timeline.start_step(tokens)
                _add_calls(timeline, calls)
        elif role == "tool":
            content, error = message.get("content"), message.get("is_error")
            if content is None:  # It was not recorded, and must not pass for one that was empty.
                continue
            timeline.answer(
                message.get("tool_call_id") or message.get("id"),
                content if type(content) is str else text_of(content),
                is_set(error) if error else message.get("status") == "error" or message.get("error") is True,
            )
        elif role == "user":
            timeline.user_message(message)
    return timeline.events


def role_of(message: Mapping[str, Any]) -> str | None:
    """Models that speak this format have many names for the role of a result."""
    return ROLES.get(keyword(message.get("role"))) or ("tool" if message.get("tool_call_id") else None)


def reasoning_in(message: Mapping[str, Any]) -> str:
    """OpenAI shows none. These are the names that other servers give it."""
    return words_in(message.get("reasoning_content") or message.get("reasoning"))


def _add_calls(timeline: Timeline, calls: Iterable[Mapping[str, Any]]) -> None:
    try:
        for call in calls:
            named = call.get("function") or call.get("custom") or call  # Some logs leave out the inner object.
            args = named.get("arguments") or first_of(named, "arguments", "input", "args")
            timeline.call(call.get("id"), named["name"], args)
    except (AttributeError, KeyError, TypeError):
        raise ValueError("tool_calls must be a list of objects, each with the name of a function") from None


def steps_of(body: Row) -> list[Step] | None:
    """None for a request that cannot be guarded: one for several choices, or with calls that have no ids."""
    if body.get("n") not in (None, 1) or body.get("functions"):
        return None
    steps = [Step()]
    for message in body["messages"]:
        role = message.get("role")
        if role == "tool":
            failed = message.get("is_error") is True
            steps[-1].results.append(Result(message.get("tool_call_id") or "", message, "content", failed))
        elif role == "assistant":
            step = responding(steps)
            step.content = message.get("content")
            step.calls += map(_call_of, message.get("tool_calls") or ())
        elif role == "user":
            steps[-1].messages.append(message)
    return steps


def _call_of(call: Row) -> Call:
    named = call.get("function") or call.get("custom") or {}
    return Call(call.get("id") or "", named.get("name") or "", named.get("arguments") or named.get("input"), named)


def signs_thinking(body: Row) -> bool | None:
    """Gateways carry Claude's signed thinking over this API, in fields of their own."""
    if "claude" not in str(body.get("model")).lower():
        return False
    signed = any(message.get("thinking_blocks") or message.get("reasoning_details") for message in body["messages"])
    return signed or any(body.get(key) for key in ("thinking", "reasoning", "reasoning_effort"))


def leans_on_provider(body: Row) -> bool:
    return False


def without_tools(body: Row, note: str) -> Row:
    """The tools are taken out, as not every local server heeds `tool_choice`."""
    kept = {key: value for key, value in body.items() if key not in ("tools", "tool_choice", "parallel_tool_calls")}
    return kept | {"messages": [*body["messages"], {"role": "user", "content": note}]}


class Reply(reply.Reply):
    def __init__(self) -> None:
        super().__init__()
        self._choice: Row = {}
        self._usage: object = None
        self._streaming: dict[object, Block] = {}
        """The text and the reasoning by their kind, and each call by its index."""

    def load(self, whole: Row) -> None:
        self.head, self._choice = whole, whole["choices"][0]
        self._read(self._choice["message"], streamed=False)

    def add(self, event: reply.Event) -> list[Piece]:
        if isinstance(event, str):
            self.finished = True
            return []
        self._usage = event.get("usage") or self._usage
        if not event.get("choices"):
            return []
        self.head, choice = event, event["choices"][0]
        if choice.get("finish_reason"):
            self._choice = choice
            self.holding = self.finishing = True
        return self._read(choice.get("delta") or {}, streamed=True)

    def _read(self, message: Row, *, streamed: bool) -> list[Piece]:
        pieces = []
        if reasoning := reasoning_in(message):
            key = "reasoning_content" if message.get("reasoning_content") else "reasoning"
            pieces += self._grow(self._words("reasoning", key), reasoning)
        if text := words_in(message.get("content")):
            pieces += self._grow(self._words("text", "content"), text)
        for call in message.get("tool_calls") or ():
            self.holding = True
            pieces += self._read_call(call, streamed)
        return pieces

    def _words(self, kind: reply.Kind, key: str) -> Block:
        if kind not in self._streaming:
            self._streaming[kind] = self._open(kind, {"key": key}, 0)
        return self._streaming[kind]

    def _read_call(self, delta: Row, streamed: bool) -> list[Piece]:
        form = "custom" if delta.get("custom") else "function"
        named, block = delta.get(form) or {}, self._streaming.get(delta.get("index")) if streamed else None
        # Some servers give every call the same index, or none.
        if block is None or (delta.get("id") and block.item.get("id") and delta["id"] != block.item["id"]):
            block = self._streaming[delta.get("index")] = self._open("arguments", {form: {"name": ""}}, 0)
        block.item |= {
            key: value for key, value in delta.items() if value and key not in ("function", "custom", "index")
        }
        if named.get("name") not in (None, block.item[form]["name"]):
            block.item[form]["name"] += named["name"]
        args = first_of(named, "arguments", "input")
        return self._grow(block, text_of(args) if isinstance(args, dict) else args)

    def call_in(self, block: Block) -> Call:
        form, key = ("custom", "input") if "custom" in block.item else ("function", "arguments")
        block.item[form][key] = block.text
        return _call_of(block.item)

    def start_without_model(self, model: str) -> None:
        self.head = {"id": new_id("chatcmpl-"), "object": "chat.completion", "created": int(time()), "model": model}
        self.head["usage"] = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

    def whole(self) -> Row:
        message = {**self._choice.get("message", {}), "role": "assistant"}
        message.pop("tool_calls", None)
        choice = {"index": 0, **self._choice, "message": message | self._unsent(), "finish_reason": self._why()}
        return self.head | {"choices": [choice]}

    def rest(self) -> Iterator[reply.Event]:
        head = {key: value for key, value in self.head.items() if key != "usage"} | {"object": "chat.completion.chunk"}
        delta: Row = ({} if self._started else {"role": "assistant"}) | self._unsent()
        if "tool_calls" in delta:
            delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(delta["tool_calls"])]
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": self._why()}]}
        if self._usage:
            yield head | {"choices": [], "usage": self._usage}
        yield reply.DONE

    def new_text_item(self) -> Row:
        return {"key": "content"}

    def _unsent(self) -> Row:
        fields: Row = {}
        for block in self.blocks:
            if block.kind == "arguments":
                self.call_in(block)
                fields.setdefault("tool_calls", []).append(block.item)
            elif block.unsent:
                fields[block.item["key"]] = fields.get(block.item["key"], "") + block.unsent
        return fields

    def _why(self) -> object:
        return "stop" if self.ended else self._choice.get("finish_reason") or "tool_calls"
