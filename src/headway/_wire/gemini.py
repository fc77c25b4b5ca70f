"""Gemini's `generateContent`: a recorded history, a live request, and a live reply.

Names may be the REST API's or the Python SDK's. A part is kept or dropped whole, so its thought signature stays on it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Final, Self
from urllib.parse import quote, unquote

from headway._wire import reply, request
from headway._wire.events import Event
from headway._wire.fields import Row, first_of, is_set, keyword, label, object_at, objects, text_of, total, words_in
from headway._wire.reply import Block, Piece
from headway._wire.request import Call
from headway._wire.timeline import Timeline

NAME: Final = "gemini"
STREAMS: Final = ":streamGenerateContent"
_CALL: Final = ("functionCall", "function_call")
_RESULT: Final = ("functionResponse", "function_response")
_SIGNATURE: Final = ("thoughtSignature", "thought_signature")
_FILE: Final = ("inlineData", "inline_data", "fileData", "file_data")
_MODEL: Final = re.compile(r"(?<=/models/)[^/]+(?=(?::|%3[Aa])\w+/?$)")
_UNSIGNED: Final = "skip_thought_signature_validator"
"""What the API takes in place of a signature, on a call that another model made."""


def recognises(content: Mapping[str, Any]) -> bool:
    if not isinstance(parts := content.get("parts"), list):
        return False
    is_models = keyword(content.get("role")) == "model"
    return is_models or any(isinstance(part, dict) and first_of(part, *_CALL, *_RESULT) for part in parts)


def events_of(contents: Iterable[Row], timeline: Timeline | None = None) -> list[Event]:
    timeline = timeline or Timeline()
    for content in contents:
        parts = _listed(content, "parts")
        results = [result for part in parts if (result := first_of(part, *_RESULT))]
        role = keyword(content.get("role"))
        if role == "model":
            _add_response(timeline, parts, object_at(content, "usage"))
        files = [part for part in parts if first_of(part, *_FILE)] if results else []
        for result in results:
            outcome = _outcome(result, files if result is results[-1] else [])
            timeline.answer(result.get("id") or result.get("name"), *outcome, result)
            timeline.response = None
        if role not in ("model", "system") and (not results or (words_in(parts) and not files)):
            timeline.user_message({**content, "content": words_in(parts)})
    return timeline.events


def _add_response(timeline: Timeline, parts: list[Row], usage: Row) -> None:
    if usage or timeline.response is None:  # The SDK's chat keeps each piece of a stream as a content of its own.
        timeline.start_response(_tokens_in(usage))
        timeline.start_step()
    thoughts = [part for part in parts if is_set(part.get("thought"))]
    timeline.say(words_in([part for part in parts if not is_set(part.get("thought"))]), words_in(thoughts))
    for part in parts:
        if call := first_of(part, *_CALL):
            timeline.call(call.get("id") or call["name"], call["name"], call.get("args") or {}, call)


def _outcome(result: Row, files: list[Row]) -> tuple[str, bool]:
    """A response must be an object, so a plain value is wrapped in one. A tool's picture may stand beside it."""
    response, key = object_at(result, "response"), _wrapper_in(result)
    text = text_of(response[key] if key else response)
    return text_of([text, *objects(result.get("parts"), "parts"), *files]), bool(response.get("error"))


def _wrapper_in(result: Row) -> str | None:
    keys = list(object_at(result, "response"))
    return keys[0] if keys in (["output"], ["result"], ["error"]) else None


def _tokens_in(usage: Row) -> int | None:
    return total(_get(usage, "totalTokenCount"))


def _key(holder: Row, name: str) -> str:
    """The name as this object spells it."""
    snake = name if name.islower() else re.sub("[A-Z]", r"_\g<0>", name).lower()
    return snake if snake in holder else name


def _get(holder: Row, name: str) -> Any:
    return holder.get(_key(holder, name))


def _at(holder: Row, name: str) -> Row:
    return object_at(holder, _key(holder, name))


def _listed(holder: Row, name: str) -> list[Row]:
    """The API takes a lone object for a list of one."""
    value = _get(holder, name)
    return [value] if isinstance(value, dict) else objects(value, name)


def as_chat(body: Row) -> list[Row]:
    """A request's text and files as chat messages, for calls in text. Each has its content's own list of parts."""
    messages = [{"role": "system", "content": _listed(_at(body, "systemInstruction"), "parts")}]
    for content in _listed(body, "contents"):
        parts = _listed(content, "parts")
        blocks = [part | {"type": "file"} if first_of(part, *_FILE) else part for part in parts]
        messages.append({"role": content.get("role") or "user", "content": blocks, "parts": parts})
    return messages


class Request(request.Request):
    HISTORY = "contents"

    def __init__(self, path: str, body: Row) -> None:
        super().__init__(path, body)
        self.model, self.is_streamed = "".join(_MODEL.findall(path)), STREAMS in unquote(path)
        self.history = _listed(body, "contents")
        settings = _at(body, "generationConfig")
        calling = self._calling = _at(_at(body, "toolConfig"), "functionCallingConfig")
        self._allowed = _get(calling, "allowedFunctionNames") or []
        if _get(settings, "candidateCount") not in (None, 1):
            self.unguardable = "it asks for several candidates"
        elif _get(calling, "streamFunctionCallArguments"):
            self.unguardable = "it asks for calls in pieces"
        self.requires_a_call = keyword(calling.get("mode")) == "any"
        self.forces_a_tool = self.requires_a_call and len(self._allowed) == 1
        self.wants_json = _get(settings, "responseMimeType") not in (None, "", "text/plain")

    @property
    def tools(self) -> list[str]:
        declared = (each for group in _listed(self.body, "tools") for each in _listed(group, "functionDeclarations"))
        return list(self._allowed or map(self._name_of, declared))

    def read(self, timeline: Timeline) -> None:
        events_of(self.history, timeline)

    def advise(self, result: Row, advice: str) -> bool:
        if "role" in result:  # It is a whole message, from `as_chat`.
            result["parts"].append({"text": advice})
            return True
        response, key = object_at(result, "response"), _wrapper_in(result)
        added = {key: f"{response[key]}\n\n{advice}"} if key and isinstance(response[key], str) else {"headway": advice}
        result["response"] = response | added
        return True

    def as_results(self, results: list[tuple[Call, str]]) -> list[Row]:
        parts = [
            {_RESULT[0]: ({"id": call.id} if call.id else {}) | {"name": call.tool, "response": {"error": text}}}
            for call, text in results
        ]
        return [{"role": "user", "parts": parts}]

    def without(self, tools: Collection[str]) -> Self:
        groups = []
        for group in _listed(self.body, "tools"):
            key = _key(group, "functionDeclarations")
            kept = [each for each in _listed(group, key) if each["name"] not in tools]
            groups.append({name: each for name, each in group.items() if name != key} | ({key: kept} if kept else {}))
        less = self._with(tools=list(filter(None, groups)))
        allowed = {_key(self._calling, "allowedFunctionNames"): [each for each in self._allowed if each not in tools]}
        return less._with_calling(self._calling | allowed) if self._allowed else less

    def with_note(self, note: str) -> Self:
        return self.with_history(*self.history, {"role": "user", "parts": [{"text": note}]})

    def without_tools(self, note: str) -> list[Self]:
        noted = self.with_note(note)
        bare = noted._with("tools", _key(self.body, "toolConfig"))
        return [noted._with_calling({"mode": "NONE"}), bare] if self.has_tools else [bare]

    def with_model(self, model: str) -> Self:
        """A newer model rejects a call that has no signature, and an older one may have made it."""
        path = _MODEL.sub(quote(model.removeprefix("models/"), safe="@"), self.path)
        return type(self)(path, self.body | {"contents": list(map(_signed, self.history))})

    def _with_calling(self, calling: Row) -> Self:
        config = _at(self.body, "toolConfig")
        return self._with(**{_key(self.body, "toolConfig"): config | {_key(config, "functionCallingConfig"): calling}})


def _signed(content: Row) -> Row:
    parts = _listed(content, "parts")
    first = next((part for part in parts if first_of(part, *_CALL)), None)
    if first is None or first_of(first, *_SIGNATURE):
        return content
    return content | {"parts": [part | {_SIGNATURE[0]: _UNSIGNED} if part is first else part for part in parts]}


class Reply(reply.Reply):
    """A stream has no last event of its own, and a call comes whole. None is renamed, as the SDK would raise."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[tuple[Row, Block]] = []

    def add(self, event: reply.Event) -> list[Piece]:
        if isinstance(event, str):
            return []
        self.failed |= bool(event.get("error"))
        self.usage = object_at(event, "usageMetadata") or self.usage
        if not event.get("candidates"):
            return []
        self.head = event
        if event["candidates"][0].get("finishReason"):
            self._finish(event)
        return [piece for part in _parts_of(event) for piece in self._read(part)]

    def _read(self, part: Row) -> list[Piece]:
        if call := part.get("functionCall"):
            block = self._open("arguments", call)
            self.holding = block.done = True
        else:
            kind: reply.Kind | None = ("reasoning" if part.get("thought") else "text") if part.get("text") else None
            block = self.blocks[-1] if self.blocks and self.blocks[-1].kind == kind else self._open(kind, {})
        self._owners[id(part)] = block
        self._parts.append((part, block))
        return self._grow(block, part.get("text"))

    def call_in(self, block: Block) -> Call:
        return Call(label(block.item.get("id")) or "", block.item["name"], block.item.get("args") or {}, {})

    @property
    def tokens(self) -> int | None:
        return _tokens_in(self.usage)

    def as_history(self) -> list[Row]:
        parts = [part for part, block in self._parts if not block.dropped and part != {"text": ""}]
        return [{"role": "model", "parts": parts}]

    def follow(self, first: Self, held: list[Row]) -> list[reply.Event]:
        super().follow(first, held)
        return [self._chunk(self.gap)] if self.gap else []

    def error(self, message: str, code: str) -> Row:
        cause = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code, "domain": "headway"}
        return {"error": {"code": 422, "message": message, "status": "FAILED_PRECONDITION", "details": [cause]}}

    def whole(self) -> Row:
        return self._changed(self.head, ends=True)

    def rewritten(self, event: Row) -> list[Row]:
        return [self._changed(event, ends=event is self._last) if event.get("candidates") else event]

    def _changed(self, event: Row, *, ends: bool) -> Row:
        """The SDK's chat forgets the whole response if any chunk has no parts."""
        given, candidate = _parts_of(event), event["candidates"][0]
        parts = [part for part in given if not self._owners[id(part)].dropped]
        if ends and self.words is not None:
            parts.append({"text": self.words})
            candidate = {key: each for key, each in candidate.items() if key != "finishMessage"}
            candidate["finishReason"] = "STOP"
        elif len(parts) == len(given):
            return event
        content = object_at(candidate, "content") | {"role": "model", "parts": parts or [{"text": ""}]}
        return event | {"candidates": [candidate | {"content": content}]}

    def closing(self) -> Iterator[reply.Event]:
        if not self.finishing:
            yield self._chunk(self.words or "", finishReason="STOP")

    def keep_alive(self) -> reply.Event:
        return self._chunk("")

    def start_without_model(self, model: str) -> list[reply.Event]:
        self.usage = {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}
        self.head = {"candidates": [{"index": 0}], "usageMetadata": self.usage, "modelVersion": model}
        return []

    def _chunk(self, text: str, **more: str) -> Row:
        head = {key: self.head[key] for key in ("usageMetadata", "modelVersion", "responseId") if key in self.head}
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "index": 0, **more}]} | head


def _parts_of(event: Row) -> list[Row]:
    return objects(object_at(event["candidates"][0], "content").get("parts"), "parts")
