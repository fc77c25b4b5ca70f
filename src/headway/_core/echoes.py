"""Different calls that get one answer: which to compare, and the conditions of `judge.ECHOES`."""

from typing import Final, NamedTuple

from headway._core.answer import Answer, Substance
from headway._core.command import Effect
from headway._core.evidence import came_to_nothing, most_noise_in
from headway._core.state import Entry, State
from headway._core.turn import REACH

_REMARK_BYTES: Final = 100


def lookalikes(state: State, entry: Entry, answer: Answer, steps: int) -> list[Entry]:
    """The latest other calls to this tool whose answers look like this one, if they span that many earlier steps."""
    tool, size, lines, error, noise = entry.tool, answer.size, answer.lines, answer.error, most_noise_in(answer)
    near = []
    for other in state.entries[-REACH - 1 : -1]:
        if other.tool == tool and (theirs := other.answer) is not None:
            if theirs.lines == lines and -noise <= theirs.size - size <= noise:
                near.append(other)
            elif error and theirs.error:  # A failure may quote the arguments, or a person's remark.
                quoted = (entry if size > theirs.size else other).call.size + _REMARK_BYTES
                near += [other] * (abs(theirs.size - size) <= noise + quoted)
    if len(near) < steps:
        return []
    unlike, key = answer.marks.isdisjoint, entry.call.key
    near = [other for other in near if other.step != entry.step and other.call.key != key and not other.refused]
    alike = [other for other in near if other.answer and not unlike(other.answer.marks)]
    return alike if len({other.step for other in alike}) >= steps else []


class Neighbours(NamedTuple):
    """A call, and a different one shortly before it whose answer looks alike."""

    entry: Entry
    other: Entry

    def share_content(self) -> bool:
        mine = self.entry.answer
        if mine is None or not mine.may_say_much:
            return False
        only_looked = Effect.LOOK <= self.entry.call.effect <= Effect.UNKNOWN
        return (only_looked or came_to_nothing(self.entry)) and self.have_one_answer()

    def share_a_page(self) -> bool:
        mine = self.entry.answer
        return (
            mine is not None and mine.may_say_much and self.entry.call.points and self.have_one_answer(Substance.PAGE)
        )

    def have_one_answer(self, least: Substance = Substance.CONTENT) -> bool:
        mine, theirs = self.entry.answer, self.other.answer
        if mine is None or theirs is None or mine.opaque:
            return False
        return (mine.digest == theirs.digest or mine.gist == theirs.gist) and mine.substance >= least
