"""Different calls that get one answer: which to compare, and the conditions of `judge.ECHOES`."""

from typing import Final

from msgspec import Struct

from headway._core.answer import AnswerReader, Substance
from headway._core.evidence import came_to_nothing, most_noise_in, only_asks, share_a_mark
from headway._core.state import Entry, State
from headway._core.turn import REACH

_REMARK_BYTES: Final = 100


def of_its_shape(state: State, entry: Entry, answer: AnswerReader) -> list[Entry]:
    """The latest calls to this tool whose answers have this one's size and lines. Most often there are none."""
    tool, size, error, noise = entry.tool, answer.size, answer.error, most_noise_in(answer)
    found = []
    for other in state.entries[-REACH - 1 : -1]:
        if other.tool == tool and (theirs := other.answer) is not None:
            if error and theirs.error:  # A failure may quote the arguments, or a person's remark.
                quoted = (entry if size > theirs.size else other).call.size + _REMARK_BYTES
                found += [other] * (abs(theirs.size - size) <= noise + quoted)
            elif -noise <= theirs.size - size <= noise and theirs.lines == answer.lines:
                found.append(other)
    return found


def lookalikes(entry: Entry, answer: AnswerReader, similar: list[Entry], steps: int) -> list[Entry]:
    """Those that are other calls and whose answers look like this one, if they span that many earlier steps."""
    if len(similar) < steps:
        return []
    others = (each for each in similar if each.step != entry.step and each.call.key != entry.call.key)
    alike = [each for each in others if each.answer and not each.refused and share_a_mark(answer, each.answer)]
    return alike if len({each.step for each in alike}) >= steps else []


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
