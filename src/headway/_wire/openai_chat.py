"""OpenAI Chat Completions: a recorded history, a live request, and a live reply."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from time import time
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

NAME: Final = "openai-chat"
ROLES: Final = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_STOP: Final[Row] = {"delta": {}, "finish_reason": "stop"}
_REASONING_IN_PIECES: Final = ("reasoning_content", "reasoning", "reasoning_details")
_KEYS: Final[dict[reply.Kind, tuple[str, ...]]] = {
    "text": ("content",),
    "reasoning": (*_REASONING_IN_PIECES, "thinking_blocks"),
}


def recognises(message: Mapping[str, Any]) -> bool:
    has_calls = message.get("tool_calls") or message.get("function_call")
    return bool(has_calls) and role_of(message) == "assistant"


def events_of(messages: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    timeline = timeline or Timeline()
    for message in messages:
        role = message.get("role")
        if role != "assistant" and role != "tool":  # Nearly all are one of these, and this loop is the hot one.
            role = role_of(message)
        if role == "assistant":
            tokens = tokens_in(message["usage"]) if "usage" in message else None
            content = message.get("content")
            text, thinking = (words_in(content), words_in(content, "thinking")) if content else ("", "")
            timeline.start_response(tokens, text, reasoning_in(message) or thinking)
            calls = message.get("tool_calls")
            if not calls and (older := message.get("function_call")):
                calls = [older]
            if calls:
                timeline.start_step()
                _add_calls(timeline, calls)
        elif role == "tool":
            content, error = message.get("content"), message.get("is_error")
            if content is None:  # It was not recorded, and must not pass for one that was empty.
                continue
            timeline.answer(
                message.get("tool_call_id") or message.get("id"),
                content if type(content) is str else text_of(content),
                is_set(error) if error else message.get("status") == "error" or message.get("error") is True,
                message,
            )
        elif role == "user":
            timeline.user_message(message)
    return timeline.events


def role_of(message: Mapping[str, Any]) -> str | None:
    """Models that speak this format have many names for the role of a result."""
    return ROLES.get(keyword(message.get("role"))) or ("tool" if message.get("tool_call_id") else None)


def reasoning_in(message: Mapping[str, Any]) -> str:
    """OpenAI shows none. These are the names that other servers give it."""
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return words_in(reasoning) if reasoning else ""


def _add_calls(timeline: Timeline, calls: Iterable[Row]) -> None:
    try:
        for call in calls:
            named = call.get(_form(call)) or call  # Some logs leave out the inner object.
            timeline.call(call.get("id"), named["name"], _arguments(named), named)
    except (AttributeError, KeyError, TypeError):
        raise ValueError("tool_calls must be a list of objects, each with the name of a function") from None


def _form(call: Row) -> str:
    """Some servers send both forms, with one of them blank."""
    is_custom = "custom" in call and any(object_at(call, "custom").values())
    return "custom" if is_custom and not any(object_at(call, "function").values()) else "function"


def _arguments(named: Row) -> object:
    return named.get("arguments") or first_of(named, "arguments", "input", "args")


class Request(request.Request):
    def __init__(self, path: str, body: Row) -> None:
        super().__init__(path, body)
        if body.get("n") not in (None, 1) or body.get("functions"):
            self.unguardable = "it asks for several choices, or has legacy functions"
        if "claude" in self.model.lower():  # Gateways carry its signed thinking over this API, in fields of their own.
            has_some = any(each.get("thinking_blocks") or each.get("reasoning_details") for each in self.history)
            self.signed = has_some or any(map(body.get, ("thinking", "reasoning", "reasoning_effort")))
        choice = body.get("tool_choice")
        self.requires_a_call, self.forces_a_tool = choice in ("required", "any"), isinstance(choice, dict)
        self.wants_json = keyword(object_at(body, "response_format").get("type")).startswith("json")

    def _name_of(self, tool: Row) -> str:
        return super()._name_of(object_at(tool, _form(tool)))

    def read(self, timeline: Timeline) -> None:
        events_of(self.history, timeline)

    def as_results(self, results: list[tuple[Call, str]]) -> list[Row]:
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results]

    def with_usage(self) -> Self:
        options = object_at(self.body, "stream_options")
        has_it = not self.is_streamed or options.get("include_usage")
        return self if has_it else self._with(stream_options=options | {"include_usage": True})

    def without_tools(self, note: str) -> list[Self]:
        """Some providers need `tools` beside a history of calls, and some local servers ignore `tool_choice`."""
        noted = self.with_note(note)
        bare = noted._with("tools", "tool_choice", "parallel_tool_calls")
        return [noted._with(tool_choice="none"), bare] if self.has_tools else [bare]


class Reply(reply.Reply):
    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[object, Block] = {}
        """The latest with each index."""
        self._first_pieces: set[int] = set()
        self._deltas: list[Row] = []
        self._has_role = self._told_role = False
        """Whether the stream has named the role, and whether the client has had that."""

    def load(self, whole: Row) -> None:
        self.head, self.usage = whole, object_at(whole, "usage")
        self._read(whole["choices"][0]["message"], streamed=False)

    def add(self, event: reply.Event) -> list[Piece]:
        if isinstance(event, str):
            self.finished = True
            return []
        self.failed |= bool(event.get("error"))
        self.usage = object_at(event, "usage") or self.usage
        if not event.get("choices"):
            return []
        self.head, choice = event, event["choices"][0]
        if why := choice.get("finish_reason"):
            self._finish(event)
            self.failed |= why == "error"
        self._deltas.append(delta := choice.get("delta") or {})
        self._has_role |= bool(delta.get("role"))
        return self._read(delta, streamed=True)

    def release(self) -> None:
        super().release()
        self._told_role |= self._has_role

    def _read(self, message: Row, *, streamed: bool) -> list[Piece]:
        pieces = self._say("reasoning", reasoning_in(message)) + self._say("text", words_in(message.get("content")))
        for piece in message.get("tool_calls") or ():
            self.holding = True
            pieces += self._read_call(piece, streamed)
        return pieces

    def _read_call(self, piece: Row, streamed: bool) -> list[Piece]:
        named, block = piece.get(_form(piece)) or {}, self._calls.get(piece.get("index")) if streamed else None
        if block is None or self._begins_another(piece, named, block):
            block = self._calls[piece.get("index")] = self._open(
                "arguments", {"id": "", "name": "", "form": "function"}
            )
            self._first_pieces.add(id(piece))
        self._owners[id(piece)] = block
        block.item["id"] = block.item["id"] or label(piece.get("id")) or ""
        if _form(piece) == "custom":
            block.item["form"] = "custom"
        if named.get("name") not in (None, block.item["name"]):
            block.item["name"] += named["name"]
        args = _arguments(named)
        return self._grow(block, dump(args).decode() if isinstance(args, dict) else args)

    def _begins_another(self, piece: Row, named: Row, block: Block) -> bool:
        """Some servers give all calls one index, or no id. Others give each piece of a call a new id, or the name."""
        if not named.get("name"):
            return False
        if piece.get("id") and block.item["id"]:
            return bool(label(piece["id"]) != block.item["id"])
        return text_of(_arguments(named)).startswith("{") and self.is_complete(block)

    def call_in(self, block: Block) -> Call:
        name = block.item["name"]
        return Call(block.item["id"], name, block.text, _named(block, name, block.text))

    def is_complete(self, block: Block) -> bool:
        """Nothing marks a call's end, and some servers stream several side by side."""
        return isinstance(decoded(block.text), dict)

    def is_only_usage(self, event: Row) -> bool:
        return bool(event.get("usage")) and not (event.get("choices") or event.get("error"))

    def as_history(self) -> list[Row]:
        """Some providers want their reasoning back, or a signature that they have put beside a call."""
        if not self._deltas:
            return [self.head["choices"][0]["message"]]
        message: Row = {"role": "assistant", "content": self.text}
        calls: dict[Block, Row] = {block: {"type": "function"} for block in self.of_kind("arguments")}
        for delta in self._deltas:
            for key in filter(delta.get, _REASONING_IN_PIECES):
                message[key] = message[key] + delta[key] if key in message else delta[key]
            for piece in delta.get("tool_calls") or ():
                extras = {key: value for key, value in piece.items() if value and key not in ("index", "custom")}
                calls.get(self._owners[id(piece)], {}).update(extras)
        for block, call in calls.items():
            call |= {"id": block.item["id"], block.item["form"]: self.call_in(block).source}
        return [message | {"tool_calls": list(calls.values())}]

    def follow(self, first: Self, held: list[Row]) -> list[reply.Event]:
        super().follow(first, held)
        opening = ({} if first._told_role else {"role": "assistant"}) | ({"content": self.gap} if self.gap else {})
        return [self._chunk(opening)] if opening else []

    def whole(self) -> Row:
        choice = self.head["choices"][0]
        message = self._changed(choice["message"])
        if self.words is not None:
            said = message.get("content") or ""
            content = [*said, {"type": "text", "text": self.words}] if isinstance(said, list) else said + self.words
            message, choice = message | {"content": content}, choice | {"finish_reason": "stop"}
        return self.head | {"choices": [choice | {"message": message}]}

    def rewritten(self, event: Row) -> list[Row]:
        if self.first and "id" in event:
            event = event | {"id": self.first.id}
        if not event.get("choices"):
            return [event]
        choice = event["choices"][0]
        delta = self._changed(given := choice.get("delta") or {})
        if self.words is None or not choice.get("finish_reason"):
            return [event if delta == given else event | {"choices": [choice | {"delta": delta}]}]
        ending = [self._chunk({"content": self.words}), event | {"choices": [choice | _STOP]}]
        return ([self._chunk(delta)] if delta else []) + (ending if event is self._last else [])

    def _changed(self, message: Row) -> Row:
        """A message or a delta, less what was dropped, and with the new name of what was renamed."""
        unwanted = ["tool_calls", "role"] if self.first else ["tool_calls"]  # The SDK would add the two roles up.
        unwanted += [key for kind, block in self._texts.items() if block.dropped for key in _KEYS[kind]]
        calls = [self._piece(each) for each in message.get("tool_calls") or () if not self._owners[id(each)].dropped]
        kept = {key: value for key, value in message.items() if not (key in unwanted and value)}
        return kept | ({"tool_calls": calls} if calls else {})

    @cached_property
    def _call_places(self) -> dict[Block, int]:
        """Empty unless some call was dropped. Clients take a call's index for its place in a list."""
        has_gaps = any(block.dropped for block in self.blocks if block.kind == "arguments")
        return {block: at for at, block in enumerate(self.of_kind("arguments"))} if has_gaps else {}

    def _piece(self, piece: Row) -> Row:
        block = self._owners[id(piece)]
        is_first = id(piece) in self._first_pieces
        if self._call_places and "index" in piece:
            piece = piece | {"index": self._call_places[block]}
        if block.renamed is None:
            return piece
        name, args = block.renamed
        named = _named(block, name, dump(args).decode()) if is_first else _named(block, None, "")
        return piece | {block.item["form"]: named}

    def closing(self) -> Iterator[reply.Event]:
        if not self.finishing:
            yield self._chunk({"content": self.words} if self.words else {})
            yield self._chunk({}, "tool_calls" if self.of_kind("arguments") else "stop")
        if not self.finished:
            yield reply.DONE

    def keep_alive(self) -> reply.Event:
        return self._chunk({})

    def start_without_model(self, model: str) -> list[reply.Event]:
        self.head = {"id": new_id("chatcmpl-"), "object": "chat.completion", "created": int(time()), "model": model}
        self.head["usage"] = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        self.head["choices"] = [{"index": 0, "message": {"role": "assistant"}}]
        self._told_role = True
        return [self._chunk({"role": "assistant"})]

    def _chunk(self, delta: Row, why: str | None = None) -> Row:
        given = (self.first or self).head
        head = {key: given[key] for key in ("id", "created", "model") if key in given}
        return head | {
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": why}],
        }


def _named(block: Block, name: str | None, args: str) -> Row:
    """A call's inner object. Only the first piece of a streamed call has the name."""
    return ({} if name is None else {"name": name}) | {"input" if block.item["form"] == "custom" else "arguments": args}
