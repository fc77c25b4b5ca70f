"""A live request's history, as steps that point into its body so that it can be edited in place."""

from typing import Final

from msgspec import Struct

from headway._wire.fields import Row

NAMING: Final = ("name", "namespace", "toolset_name", "arguments", "input")
"""The fields that say which tool is called, and with what."""


class Call(Struct, gc=False):
    id: str
    tool: str
    args: object
    named: Row | None
    """The object that has the `NAMING` fields. None for a built-in kind of call, which has no name to change."""


class Result(Struct, gc=False):
    id: str
    holder: Row
    key: str
    error: bool = False

    @property
    def content(self) -> object:
        return self.holder.get(self.key)

    def add(self, text: str, block_type: str) -> None:
        content = self.content
        if isinstance(content, list):
            self.holder[self.key] = [*content, {"type": block_type, "text": text}]
        elif content is None or isinstance(content, str):
            self.holder[self.key] = f"{content or ''}\n\n{text}"


class Step(Struct, gc=False):
    """A model response, and all that the model was given before the next. A history's first step has no response."""

    content: object = None
    """Of the response's message."""
    calls: list[Call] = []
    results: list[Result] = []
    messages: list[Row] = []
    """In the user's role."""


def plain_id(id: str) -> str:
    """For comparing. Some clients, OpenClaw among them, send a call's id back without its punctuation."""
    return id.replace("_", "").replace("-", "")


def responding(steps: list[Step]) -> Step:
    """The step that the model's next item belongs to."""
    last = steps[-1]
    if last.results or last.messages or len(steps) == 1:
        steps.append(Step())
    return steps[-1]
