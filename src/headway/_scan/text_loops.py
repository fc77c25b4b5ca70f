"""Loops that make no call: a response that repeats itself, and replies that say nothing new."""

from collections.abc import Iterable
from typing import ClassVar, Final

from msgspec import Struct

from headway._core.verdict import Verdict
from headway._scan.display import counted
from headway._scan.recording import Response, responses_of
from headway._scan.repeats import Repeat, in_replies, in_response
from headway._scan.replay import Verdicts
from headway._wire.events import Event
from headway._wire.fields import total

_BYTES_IN_A_TOKEN: Final = 4


class TextLoop(Struct):
    verdict: Verdict
    first: int
    """The number of the first response that counted towards it."""
    stop: int
    """That of the response at which the guard would have ended the turn."""
    last: int
    offset: int
    """How many characters of that response it would have let through."""
    characters: int
    """Those that came after the stop."""
    tokens: int | None
    texts: list[str]
    """Of each of its responses."""
    is_act: ClassVar = False

    @property
    def is_cut(self) -> bool:
        return self.verdict.rule == "text_repeat"

    @property
    def cost(self) -> tuple[int, int]:
        return self.tokens or 0, self.last - self.stop

    def overlaps(self, other: "TextLoop") -> bool:
        return self.first <= other.last and other.first <= self.last

    def what_it_cost(self) -> str:
        if self.is_cut:
            return f"{counted(self.characters, 'character')}, about {counted(self.tokens or 0, 'token')}, wasted"
        tokens = "" if self.tokens is None else f" and {counted(self.tokens, 'token')}"
        return f"{counted(self.last - self.stop + 1, 'response')}{tokens} wasted"

    def place(self) -> str:
        return f"response {self.stop:,}" if self.is_cut else f"responses {self.first:,} to {self.last:,}"

    def repeat(self) -> Repeat:
        if self.is_cut:
            return in_response(self.texts[0], self.offset)
        return in_replies(self.texts, self.stop - self.first)

    def what_the_guard_does(self, repeat: Repeat) -> str:
        after = f"when that had come {counted(repeat.times_let_through, 'time')}"
        if self.is_cut:
            return f"cut after {self.offset:,} of {counted(self.offset + self.characters, 'character')}, {after}"
        return f"turn ended at response {self.stop:,}, {after}"

    def way_out(self) -> str:
        return f"If this is no loop, set enabled = false under [rules.{self.verdict.rule}] in headway.toml."


def text_loops_of(events: Iterable[Event], verdicts: Verdicts) -> list[TextLoop]:
    responses = responses_of(events)
    loops: list[TextLoop] = []
    for position, response in enumerate(responses):
        verdict = verdicts.get(id(response.event))
        if verdict is None:
            continue
        number, text = response.event.number, response.whole_text()
        if verdict.rule == "text_repeat":
            loops.append(_cut(response, verdict, text))
        elif loops and not loops[-1].is_cut and loops[-1].last > number - verdict.count:
            loop = loops[-1]
            for later in responses[position + 1 - (number - loop.last) : position + 1]:
                loop.characters += len(later.whole_text())
                loop.tokens = total(loop.tokens, later.event.tokens)
                loop.texts.append(later.event.text.strip())
            loop.last = number
        else:
            first = max(number - verdict.count, loops[-1].last if loops else 0) + 1
            texts = [each.event.text.strip() for each in responses[position - (number - first) : position + 1]]
            loops.append(TextLoop(verdict, first, number, number, len(text), 0, response.event.tokens, texts))
    return loops


def _cut(response: Response, verdict: Verdict, text: str) -> TextLoop:
    number, offset = response.event.number, verdict.count
    # No transcript says which tokens came after a given character, so they are estimated.
    tokens = len(text[offset:].encode("utf-8", "replace")) // _BYTES_IN_A_TOKEN
    tokens = min(tokens, response.event.tokens or tokens)
    return TextLoop(verdict, number, number, number, offset, len(text) - offset, tokens, [text])
