"""Different calls that get one answer: which to compare, and the conditions of `judge.ECHOES`."""

from typing import Final

from msgspec import Struct

from headway._core.answer import AnswerReader, Substance
from headway._core.evidence import came_to_nothing, looks_alike, most_noise_in, only_asks
from headway._core.state import Entry, State
from headway._core.turn import REACH

_REMARK_BYTES: Final = 100


def near_in_size(state: State, answer: AnswerReader) -> list[Entry]:
    """The latest calls whose answers could be this one. For most answers there are none, and nothing is read."""
    recent = state.entries[-REACH - 1 : -1]
    if answer.error:
        return recent
    least, most = answer.size - (noise := most_noise_in(answer)), answer.size + noise
    return [other for other in recent if other.answer and least <= other.answer.size <= most]


def lookalikes(entry: Entry, answer: AnswerReader, near: list[Entry], steps: int) -> list[Entry]:
    """The other calls to this tool whose answers look like this one, if they span that many earlier steps."""
    if len(near) < steps:
        return []
    alike = [other for other in near if other.tool == entry.tool and _looks_like(entry, answer, other)]
    return alike if len({other.step for other in alike}) >= steps else []


def _looks_like(entry: Entry, mine: AnswerReader, other: Entry) -> bool:
    theirs = other.answer
    if theirs is None or other.refused or other.step == entry.step or other.call.key == entry.call.key:
        return False
    if mine.error and theirs.error:  # A failure may quote the arguments, or a person's remark.
        quoted = (entry if mine.size > theirs.size else other).call.size + _REMARK_BYTES
        return abs(theirs.size - mine.size) <= most_noise_in(mine) + quoted
    return mine.digest == theirs.digest or (theirs.lines == mine.lines and looks_alike(mine, theirs))


class Neighbours(Struct, gc=False):
    """A call, and a different one shortly before it whose answer looks alike."""

    entry: Entry
    other: Entry

    def say_little(self) -> bool:
        return self.entry.answer is None or not self.entry.answer.may_say_much

    def share_content(self) -> bool:
        return (only_asks(self.entry) or came_to_nothing(self.entry)) and self.have_one_answer()

    def share_a_page(self) -> bool:
        return self.entry.call.points and self.have_one_answer(Substance.PAGE)

    def have_one_answer(self, least: Substance = Substance.CONTENT) -> bool:
        mine, theirs = self.entry.answer, self.other.answer
        if mine is None or theirs is None or mine.opaque:
            return False
        return (mine.digest == theirs.digest or mine.gist == theirs.gist) and mine.substance >= least
