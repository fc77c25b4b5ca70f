"""A live request and reply whose calls are written as text, laid over the API that carries them."""

from functools import cache
from typing import Any, Self, cast

from msgspec.structs import replace

from headway._wire import gemini, openai_responses, reply, request, written
from headway._wire.apis import Api
from headway._wire.dialects import Dialect
from headway._wire.fields import Row, first_of, text_of
from headway._wire.histories import holds_a_call
from headway._wire.reply import Block, Event, Piece
from headway._wire.request import Call
from headway._wire.timeline import Timeline


def api_for(api: Api, body: Row) -> Api:
    """The API as this request uses it: with a dialect laid over it, or as it is.

    The system prompt is enough, as even a first call must not be cut in half. A person who talks with such a model
    gives no results, so none of its calls is ever refused.
    """
    messages = _messages_in(body)
    taught = written.taught_by(written.instructions_in(messages))
    fitting = [dialect for dialect in taught if dialect.has_tools or not body.get("tools")]
    if not fitting or any(map(holds_a_call, messages)):
        return api
    return _laid_over(api, written.dialect_of(messages, fitting) or fitting[0])


@cache
def _laid_over(api: Api, dialect: Dialect) -> Api:
    request_type = type("Request", (_Request, api.Request), {"dialect": dialect})
    return replace(api, Request=request_type, Reply=lambda: cast("reply.Reply", _Reply(api.Reply(), dialect)))


def _messages_in(body: Row) -> list[Row]:
    """In any API, as chat has them."""
    if "contents" in body:
        return gemini.as_chat(body)
    given = first_of(body, "messages", "input")
    system = {"role": "system", "content": first_of(body, "system", "instructions")}
    return [system, *(given if isinstance(given, list) else ())]


class _WrittenCall(Call):
    """One that is in the reply's text, and not in the API's own form."""


class _Request(request.Request):
    """Mixed in before the carrier's own."""

    dialect: Dialect

    def __init__(self, path: str, body: Row) -> None:
        super().__init__(path, body)
        if self.wants_json or isinstance(self, openai_responses.Request):
            self.unguardable = "its calls are written as text, inside JSON or over the Responses API"

    @property
    def tools(self) -> list[str]:
        """A model that is left with only `final_answer` would have to make one up."""
        return [name for name in super().tools if self.dialect.answer(name, "") is None]

    def read(self, timeline: Timeline) -> None:
        written.read(self.dialect, _messages_in(self.body), timeline)

    def with_results(self, said: list[Row], results: list[tuple[Call, str]]) -> Self:
        call, text = results[0]
        if not isinstance(call, _WrittenCall):
            return super().with_results(said, results)
        return self.with_history(*self.history, *said).with_note(self.dialect.as_result.format(text))


class _Reply:
    """Stands in for the carrier's reply, which does all that is not done here.

    A call cannot be taken back once it is streamed, so the text is held from its opening mark.
    """

    def __init__(self, carrier: reply.Reply, dialect: Dialect) -> None:
        self._carrier, self._dialect = carrier, dialect
        self._call = Block("arguments", {})
        self._written: _WrittenCall | None = None
        self._answer: object = None
        """Set if the reply does nothing but give a final answer."""
        self._is_marked = self._is_withdrawn = False
        self._half_a_mark = ""
        self._sent: list[str] = []
        self._held: dict[int, str] = {}
        """The text in each held event, by the event's identity."""
        self._before = ""
        """What the client has of an earlier attempt."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._carrier, name)

    @property
    def blocks(self) -> list[Block]:
        return [*self._carrier.blocks, self._call] if self._written else self._carrier.blocks

    @property
    def holding(self) -> bool:
        return self._carrier.holding or self._is_marked or bool(self._half_a_mark)

    @property
    def text(self) -> str:
        """As the agent keeps it. Of a final answer, that is the answer alone."""
        if self._carrier.words is not None:
            return "".join(self._sent) + self._carrier.words if self._dialect.keeps_endings else ""
        return self._before + self._carrier.text if self._answer is None else text_of(self._answer)

    def of_kind(self, kind: reply.Kind) -> list[Block]:
        blocks = [block for block in self.blocks if block.kind == kind and not block.dropped]
        return [] if kind == "arguments" and self._answer is not None else blocks

    def load(self, whole: Row) -> None:
        self._carrier.load(whole)
        self._read_calls()

    def add(self, event: Event) -> list[Piece]:
        was_finishing, pieces = self._carrier.finishing, self._carrier.add(event)
        if text := "".join(text for block, text in pieces if block.kind == "text"):
            self._held[id(event)] = text
            self._look_for_a_mark(self._half_a_mark + text)
        if self._carrier.finishing and (text or not was_finishing):
            self._read_calls()
        # What a call writes may repeat itself more than prose may.
        return [(self._call if self._is_marked and block.kind == "text" else block, text) for block, text in pieces]

    def _look_for_a_mark(self, text: str) -> None:
        found = None if self._is_marked else self._dialect.mark.search(text)
        self._is_marked |= found is not None and found.end() < len(text)
        self._half_a_mark = found[0] if found and not self._is_marked else ""

    def _read_calls(self) -> None:
        own = [call for block in self._carrier.of_kind("arguments") if (call := self._carrier.call_in(block))]
        calls = [(call.tool, call.args) for call in own] or self._dialect.calls(self._carrier.text)
        is_read = len(calls) == 1 and (self._dialect.has_tools or not own)
        self._answer = self._dialect.answer(*calls[0]) if is_read else None
        is_written = is_read and not own and self._answer is None
        self._written = _WrittenCall("", calls[0][0], calls[0][1], {}) if is_written else None

    def call_in(self, block: Block) -> Call | None:
        """With no source, so that it is never renamed."""
        if block is self._call:
            return self._written
        call = None if self._answer is not None else self._carrier.call_in(block)
        return call and Call(call.id, call.tool, call.args, {})

    def release(self) -> None:
        self._carrier.release()
        self._sent += self._held.values()
        self._held.clear()

    def as_history(self) -> list[Row]:
        """Less any empty list of the API's own calls, which providers reject."""
        said = self._carrier.as_history()
        return [{key: each for key, each in message.items() if each != []} for message in said]

    def follow(self, first: Self, held: list[Row]) -> list[Event]:
        first._withdraw()
        events = self._carrier.follow(first._carrier, list(map(first._less_text, held)))
        self._before = "".join(first._sent) + self._carrier.gap
        return events

    def end(self, words: str) -> None:
        self._withdraw()
        self._carrier.end(self._dialect.ending(words))

    def rewritten(self, event: Row) -> list[Row]:
        said = self._held.get(id(event), "") if self._is_withdrawn else ""
        return [_blanked(each, said) if said else each for each in self._carrier.rewritten(event)]

    def _withdraw(self) -> None:
        """Take back the call, and all the text that the client has not had."""
        self._call.dropped = self._is_withdrawn = True
        for block in self._carrier.of_kind("text"):
            block.dropped = not block.opened

    def _less_text(self, event: Row) -> Row:
        return cast("Row", _blanked(event, self._held.get(id(event), "")))


def _blanked(value: Any, said: str) -> Any:
    """An event without this text. Every carrier has it under one of two names."""
    if isinstance(value, list):
        return [_blanked(each, said) for each in value]
    if not isinstance(value, dict):
        return value
    spoken = (key for key in ("content", "text") if isinstance(value.get(key), str) and value[key] in said)
    return {key: _blanked(each, said) for key, each in value.items()} | dict.fromkeys(spoken, "")
