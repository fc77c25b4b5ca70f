"""A live response, whole or streamed, as blocks that can be changed until the client has been sent them."""

from collections.abc import Iterator
from typing import Final, Literal

from msgspec import Struct

from headway._wire.fields import Row
from headway._wire.request import Call

Kind = Literal["text", "reasoning", "arguments"]
Event = Row | str
"""The data of one server-sent event. The only one that is no object is `DONE`."""
DONE: Final = "[DONE]"


class Block(Struct, eq=False):
    """A text, a piece of reasoning, a call for the client to run, or (with no kind) anything else."""

    kind: Kind | None
    item: Row
    """As the API has it. While a stream is read, its text gathers in `parts`."""
    index: int = 0
    """Its place in the stream."""
    parts: list[str] = []
    done: bool = False
    """The model has finished it."""
    edited: bool = False
    sealed: bool = False
    """Reasoning that the provider will check when it comes back, so that a part of it is worse than all."""
    opened: bool = False
    closed: bool = False
    parts_sent: int = 0
    """These three say how much of it the client has."""

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def unsent(self) -> str:
        return "".join(self.parts[self.parts_sent :])

    def replace_unsent(self, text: str) -> None:
        self.parts[self.parts_sent :] = [text]
        self.edited = True


Piece = tuple[Block, str]


class Reply:
    """Each API fills in how its responses are read and written.

    For a stream, `add` each event, and `release` whenever all the events so far have gone to the client. After a
    change, `rest` gives the events to send in place of those that were held.
    """

    def __init__(self) -> None:
        self.head: Row = {}
        """The response's own fields, such as its id and usage."""
        self.blocks: list[Block] = []
        self.holding = False
        """Whether the events since the last release must wait, as what follows may change them."""
        self.finishing = False
        """Whether the model has said why it stopped."""
        self.finished = False
        self.ended = False
        """Whether `end` has replaced the model's own ending."""
        self._started = False
        self._touched: list[Block] = []

    def load(self, whole: Row) -> None:
        raise NotImplementedError

    def add(self, event: Event) -> list[Piece]:
        """Take the stream's next event, and give the text in it."""
        raise NotImplementedError

    def start_without_model(self, model: str) -> None:
        raise NotImplementedError

    def whole(self) -> Row:
        raise NotImplementedError

    def rest(self) -> Iterator[Event]:
        raise NotImplementedError

    def call_in(self, block: Block) -> Call | None:
        """None for a call that the model did not make itself."""
        raise NotImplementedError

    def is_kept(self) -> bool:
        """Whether the provider stores this response as it made it."""
        return False

    def needs_its_calls(self) -> bool:
        """Whether the rest of it would be rejected without its calls."""
        return False

    def new_text_item(self) -> Row:
        return {}

    def drop_calls(self) -> None:
        self.blocks = [block for block in self.blocks if block.kind != "arguments"]

    def release(self) -> None:
        self._started = True
        for block in self._touched:
            block.opened, block.closed, block.parts_sent = True, block.done, len(block.parts)
        self._touched.clear()

    def of_kind(self, kind: Kind) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.of_kind("text"))

    def end(self, words: str) -> None:
        """Make this a final answer: no calls, and `words` at the end of its text."""
        self.drop_calls()
        gap = "\n\n" if self.text else ""
        if not self.blocks or self.blocks[-1].kind != "text" or self.blocks[-1].closed:
            self.blocks.append(Block("text", self.new_text_item()))
        self.blocks[-1].replace_unsent(self.blocks[-1].unsent + gap + words)
        self.renumber()
        self.ended = True

    def renumber(self) -> None:
        """Close up the places of the blocks that the client has not seen."""
        for index, block in enumerate(self.blocks):
            block.index = block.index if block.opened else index

    def _open(self, kind: Kind | None, item: Row, index: int, text: str = "", *, done: bool = False) -> Block:
        block = Block(kind, item, index, [text] if text else [], done)
        self.blocks.append(block)
        self._touched.append(block)
        return block

    def _grow(self, block: Block, text: object) -> list[Piece]:
        if not text or not isinstance(text, str):
            return []
        block.parts.append(text)
        self._touched.append(block)
        return [(block, text)]

    def _finish(self, block: Block) -> None:
        block.done = True
        self._touched.append(block)
