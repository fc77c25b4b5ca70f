"""A live request: what each API must be able to say of one, and the changes that it must be able to make."""

from collections.abc import Collection
from typing import Final, Self

from msgspec import Struct

from headway._wire.fields import Row, label
from headway._wire.marks import with_advice
from headway._wire.timeline import Timeline

_NAMING: Final = ("name", "namespace", "toolset_name", "arguments", "input")


class Call(Struct, gc=False):
    id: str
    """As the API has it, so it may be empty or used before."""
    tool: str
    args: object
    source: Row
    """The object that holds its name and arguments."""

    @property
    def naming(self) -> Row:
        """The fields that say which tool is called, and with what. A built-in kind of call has no name to change."""
        return naming_in(self.source) if "name" in self.source else {}


def naming_in(source: Row) -> Row:
    return {key: source[key] for key in _NAMING if key in source}


class Request:
    """Each API fills this in. Methods that give a request leave this one as it is. The others edit `body` in place."""

    HISTORY = "messages"
    """The key of the history in the body."""
    signed: bool | None = False
    """Whether thinking may be bound to the messages before it. None where that is up to the model."""
    leans_on_provider = False
    """Whether the history counts on something that the provider holds, so that only it can answer."""
    may_be_stored = False
    """Whether the next request may name this one's response, and leave out what it said."""
    previous: str | None = None
    conversation: str | None = None
    """The response, or the conversation, that the provider is to go on from. The history is then only the last step."""
    unguardable: str | None = None
    """Why the request cannot be judged, if it cannot."""
    requires_a_call = False
    forces_a_tool = False
    """Whether it also says which."""
    wants_json = False
    """Whether the client will parse the model's text."""

    def __init__(self, path: str, body: Row) -> None:
        self.path, self.body = path, body
        self.model = label(body.get("model")) or ""
        self.is_streamed = bool(body.get("stream"))
        self.has_tools = bool(body.get("tools"))
        self.history: list[Row] = body.get(self.HISTORY) or []

    @property
    def is_chained(self) -> bool:
        return bool(self.previous or self.conversation)

    @property
    def is_partial(self) -> bool:
        """Whether the provider holds some of the history in the client's place."""
        return self.is_chained or (self.leans_on_provider and self.may_be_stored)

    @property
    def tools(self) -> list[str]:
        """The names of those offered, as a `Call` has them."""
        return [name for tool in self.body.get("tools") or () if (name := self._name_of(tool))]

    @property
    def output_tools(self) -> list[str]:
        """Those by which the model must give its answer, as it may not write one. This is Pydantic AI's name."""
        return [name for name in self.tools if name.startswith("final_result")] if self.requires_a_call else []

    def read(self, timeline: Timeline) -> None:
        """Give the timeline the history, with the `source` of each call and result that is the client's."""
        raise NotImplementedError

    def advise(self, result: Row, advice: str) -> bool:
        """Add advice to a result, if it has room for text."""
        before = result.get("content")
        result["content"] = with_advice(before, advice)
        return result["content"] is not before

    def replace_result(self, result: Row, text: str) -> None:
        result["content"] = text

    def as_results(self, results: list[tuple[Call, str]]) -> list[Row]:
        """What a client would add to the history, to give these calls these results."""
        raise NotImplementedError

    def with_results(self, said: list[Row], results: list[tuple[Call, str]]) -> Self:
        """With one more response, as `Reply.as_history` gives it, and a result for each of its calls."""
        return self.with_history(*self.history, *said, *self.as_results(results))

    def with_history(self, *history: Row) -> Self:
        return self._with(**{self.HISTORY: list(history)})

    def without(self, tools: Collection[str]) -> Self:
        return self._with(tools=[tool for tool in self.body["tools"] if self._name_of(tool) not in tools])

    def with_note(self, note: str) -> Self:
        """With a last user message."""
        return self.with_history(*self.history, {"role": "user", "content": note})

    def aside(self, note: str) -> Self:
        """The note alone, with no history, instructions, tools or output format."""
        return self._with(*self.body.keys() - {"model", "stream"}).with_note(note)

    def with_usage(self) -> Self:
        """One whose response says how many tokens it used. If that is not this one, see `Reply.is_only_usage`."""
        return self

    def without_tools(self, note: str) -> list[Self]:
        """With a last user message, and no way to make a call. A second form is for servers that ignore the first."""
        raise NotImplementedError

    def with_model(self, model: str) -> Self:
        return self._with(model=model)

    def settling(self, response: str, calls: list[Call], text: str) -> Self | None:
        """The request that gives a stored response's calls this result, and allows no more. None if there is none."""
        return None

    def _name_of(self, tool: Row) -> str:
        return str(tool.get("name") or "")

    def _with(self, *dropped: str, **changed: object) -> Self:
        return type(self)(self.path, {key: each for key, each in self.body.items() if key not in dropped} | changed)
