"""A live response, whole or streamed, as blocks that can be changed until the client has been sent them."""

from collections.abc import Iterator
from typing import Final, Literal, Self

from msgspec import Struct

from headway._wire.fields import Row, tokens_in
from headway._wire.request import Call

Kind = Literal["text", "reasoning", "arguments"]
Event = Row | str
"""The data of one event of a stream. The only one that is no object is `DONE`."""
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
    sealed: bool = False
    """Reasoning that the provider will check when it comes back, so that a part of it is worse than all."""
    opened: bool = False
    """The client has some of it."""
    dropped: bool = False
    renamed: tuple[str, Row] | None = None
    """The tool and the arguments that the client is to get in this call's place."""

    @property
    def text(self) -> str:
        return "".join(self.parts)


Piece = tuple[Block, str]


class Reply:
    """Each API fills in how its responses are read and written.

    For a stream, `add` each event, and `release` whenever all so far have gone to the client. To change it, set a
    block's `dropped` or `renamed`, or call `end`. Then send each held event `rewritten`, and after them `closing`.
    A response that is not streamed takes `load`, the same changes, and `whole`.
    A second attempt is read to its end, and then joined to the stream of the first by `follow`.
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
        self.failed = False
        """Whether the stream has brought an error."""
        self.words: str | None = None
        """What `end` has put in place of the model's own ending."""
        self.new_id: str | None = None
        """The id that the client is to get in place of the response's own, where requests name responses."""
        self.usage: Row = {}
        self.first: Self | None = None
        """The attempt whose stream this one goes on with."""
        self.gap = ""
        """What is to stand between that one's text and this one's."""
        self._opened = 0
        self._texts: dict[Kind, Block] = {}
        self._last: Row | None = None
        """The latest event that gave a reason to finish. Some servers send several."""
        self._owners: dict[int, Block] = {}
        """The block that each held event, or part of one, belongs to. By the object's identity."""
        self._places: dict[Block, int] = {}

    def load(self, whole: Row) -> None:
        """Take a response that is not streamed. In some APIs it looks like one event."""
        self.add(whole)

    def add(self, event: Event) -> list[Piece]:
        """Take the stream's next event, which must be left as it is, and give the text in it."""
        raise NotImplementedError

    def call_in(self, block: Block) -> Call | None:
        """None for a call that the model did not make itself."""
        raise NotImplementedError

    def whole(self) -> Row:
        raise NotImplementedError

    def rewritten(self, event: Row) -> list[Row]:
        """What to send for a held event. Where no change touches it, that is the very same object."""
        raise NotImplementedError

    def closing(self) -> Iterator[Event]:
        """The events that end a stream which the model has not ended."""
        raise NotImplementedError

    def keep_alive(self) -> Event:
        """An event that says nothing, but that clients count as a sign of life."""
        raise NotImplementedError

    def start_without_model(self, model: str) -> list[Event]:
        """Make this an empty response, and give the events that open its stream."""
        raise NotImplementedError

    def as_history(self) -> list[Row]:
        """The response as a client would send it back."""
        raise NotImplementedError

    def follow(self, first: Self, held: list[Row]) -> list[Event]:
        """Go on from what the client has of another attempt. Gives the events to send in place of its `held` ones."""
        for block in first.blocks:
            block.dropped |= not block.opened
        self.gap = "\n\n" if first.text and self.text else ""
        self.first = first
        return []

    def error(self, message: str, code: str) -> Row:
        """The body of a 422."""
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": code}}

    def error_event(self, message: str, code: str) -> Row:
        """The same, as the last event of a stream that has begun."""
        return self.error(message, code)

    def is_complete(self, block: Block) -> bool:
        """Whether a call can be judged already, now that a later block has begun."""
        return block.done

    def is_only_usage(self, event: Row) -> bool:
        """Whether the event came only because of `Request.with_usage`."""
        return False

    def hold_reasoning(self) -> None:
        """Keep back any reasoning that would tie the response to its calls, until it is known what follows it."""

    def is_kept(self) -> bool:
        """Whether the provider stores this response as it made it."""
        return False

    def needs_its_calls(self) -> bool:
        """Whether the rest of it would be rejected without its calls."""
        return False

    @property
    def id(self) -> str:
        return self.new_id or str(self.head.get("id") or "")

    @property
    def tokens(self) -> int | None:
        """In and out, by the provider's own figures."""
        return tokens_in(self.usage)

    @property
    def text(self) -> str:
        """As the client gets it."""
        before = self.first.text + self.gap if self.first else ""
        return before + "".join(block.text for block in self.of_kind("text")) + (self.words or "")

    def of_kind(self, kind: Kind) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind and not block.dropped]

    def release(self) -> None:
        for block in self.blocks[self._opened :]:
            block.opened = True
        self._opened = len(self.blocks)
        self._owners.clear()

    def end(self, words: str) -> None:
        """Make this a final answer: no calls, and `words` after its text."""
        for block in self.of_kind("arguments"):
            block.dropped = True
        self.words = f"\n\n{words}" if self.text else words

    def _place(self, block: Block | None = None) -> int:
        """A block's index once those that were dropped are closed up. With no block, the index after the last."""
        start = self.first._place() if self.first else 0
        if not self._places:
            gone = 0
            for each in self.blocks:
                gone += each.dropped
                self._places[each] = each.index - gone
        return start + (self._places[block] if block else max(self._places.values(), default=-1) + 1)

    def _finish(self, event: Row) -> None:
        self._last, self.holding, self.finishing = event, True, True

    def _unfinished(self) -> list[Block]:
        return [block for block in self.blocks if not (block.done or block.dropped)]

    def _open(self, kind: Kind | None, item: Row, index: int = 0, text: str = "") -> Block:
        self.blocks.append(Block(kind, item, index, [text] if text else []))
        return self.blocks[-1]

    def _say(self, kind: Kind, text: object) -> list[Piece]:
        """For an API whose response has one text and one piece of reasoning."""
        if text and kind not in self._texts:
            self._texts[kind] = self._open(kind, {})
        return self._grow(self._texts[kind], text) if text else []

    def _grow(self, block: Block, text: object) -> list[Piece]:
        if not text or not isinstance(text, str):
            return []
        block.parts.append(text)
        return [(block, text)]
