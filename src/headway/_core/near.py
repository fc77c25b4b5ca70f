"""One call, varied: its arguments change in ways that mean nothing, since the answer stays.

Neither half is enough. Searches for different things may each find nothing, and a query in other words may find more.
So a run is made of calls with one aim, each of which is near the earlier ones and brings no part that they lacked.
"""

from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from typing import Final

from headway._core.aim import Aim
from headway._core.answer import Answer, Substance
from headway._core.call import Call, digests_in
from headway._core.command import Effect
from headway._core.echoes import Neighbours
from headway._core.evidence import brought, has_waited, only_asks
from headway._core.state import Entry, Signal, State
from headway._core.turn import REACH, before, last_try

_LOOKED_BACK: Final = 24
_JITTER_PIXELS: Final = 12
_LEAST_PIXEL: Final = 30  # Smaller numbers may be rows and columns.
_SCREEN_PARTS: Final = 3


def is_varied(state: State, entry: Entry) -> bool:
    """Whether it ends a run of three tries or more. Each test is finer and slower than the one before."""
    call, family = entry.call, entry.call.family
    recent = [other.call for other in state.entries[-REACH - 1 : -1] if other.call.family == family]
    if len(recent) < 2:
        return False
    kin = call.kin
    recent = [other for other in recent if other.kin == kin]
    if len(recent) < 2 or all(other.key == call.key for other in recent) or (aim := call.aim) is None:
        return False
    recent = [other for other in recent if other.aim and other.aim.target == aim.target]
    if len(recent) < 2 or all(other.key == call.key for other in recent):
        return False
    return len(list(islice(_with_its_aim(state, entry), 2))) == 2 and len(run_before(state, entry)) >= 2


def run_before(state: State, entry: Entry) -> list[Entry]:
    """The earlier tries that this call only varies, oldest first. Before its answer, it is judged by its arguments."""
    readable = takewhile(lambda other: other.answer and other.answer.parts, _with_its_aim(state, entry))
    tries = [*reversed(list(readable)), entry]
    start = 0
    for at in range(1, len(tries)):
        if not _varies(tries[at], tries[start:at], tries[:at]):
            start = at
    run = tries[start:]
    if len({each.call.key for each in run}) < 2:  # Plain repeats have rules of their own.
        return []
    # Asking for more of one output may bring more of it. That does not end a run, but most tries must bring nothing.
    fruitless = sum(_brings_nothing(tries[at], tries[:at]) for at in range(start + 1, len(tries)))
    return run[:-1] if 3 * fruitless >= 2 * (len(run) - 1) else []


def is_blind(entry: Entry) -> bool:
    """Whether it is a click or a scroll whose answer does not show what it did."""
    answer, call = entry.answer, entry.call
    if answer is None or not (call.points or call.moves_on):
        return False
    return answer.substance is not Substance.PAGE and (call.points or len(digests_in(answer.parts)) < _SCREEN_PARTS)


def _with_its_aim(state: State, entry: Entry) -> Iterator[Entry]:
    """Calls of earlier steps, since the last news or wait. Latest first."""
    aim, found, later = entry.call.aim, 0, entry
    looks, saw_more = list[Entry](), False
    for other in takewhile(lambda other: not (other.then_changed or has_waited(other)), before(state, entry)):
        if aim is None or found == _LOOKED_BACK:
            return
        if other.call.aim is None or other.call.aim.target != aim.target:
            signal = Signal.SAME if _shows_same_page(state, other) else brought(state, other)
            if signal > Signal.NO_ADVANCE:
                return
            saw_more |= signal is Signal.SAME_AFTER_GLANCE
            looks.append(other)
        elif other.step != entry.step:
            answer = other.answer
            if answer is None:
                return
            # A new look may follow from an answer that said something, or show what an action did.
            if saw_more and not (answer.failed or _found_nothing(other.call, answer)):
                return
            pages = (look for look in looks if look.answer and look.answer.substance is Substance.PAGE)
            if not _is_same_spot(later, other) and is_blind(other) and not any(pages):
                return
            if answer.unfinished or answer.passing:
                return
            yield (later := other)
            found, looks, saw_more = found + 1, [], False


def _shows_same_page(state: State, look: Entry) -> bool:
    """But for the ids of its elements."""
    last = last_try(state, look)
    return last is not None and Neighbours(look, last).have_one_answer(Substance.PAGE)


def _found_nothing(call: Call, answer: Answer) -> bool:
    return answer.substance <= (Substance.RECEIPT if call.effect is Effect.LOOK else Substance.EMPTY)


def _is_same_spot(one: Entry, other: Entry) -> bool:
    mine, theirs = _aim(one).amounts, _aim(other).amounts
    if not one.call.points or len(mine) != len(theirs):
        return False
    are_pixels = len(mine) > 1 and min(mine[:2]) > _LEAST_PIXEL
    return all(abs(a - b) <= _JITTER_PIXELS * are_pixels for a, b in zip(mine, theirs, strict=True))


def _varies(entry: Entry, run: list[Entry], earlier: list[Entry]) -> bool:
    """Whether it goes on with the run. `earlier` has the run, and the calls with its aim before that."""
    if entry.act and entry.call.effect is not Effect.SEND:  # Different acts may share any receipt.
        return False
    if entry.call.points and _drifts([_aim(each).amounts for each in (*run[-2:], entry)]):
        return False
    if not (_aim(entry).terms or entry.call.points or entry.call.moves_on):
        return _brings_nothing(entry, earlier) or _only_shows_more(entry, run)
    # To go back to an earlier page by another link is no dead click.
    if not _brings_nothing(entry, run[-1:] if entry.call.points else earlier):
        return False
    if not _aim(entry).terms or any(other.call.key == entry.call.key for other in run):
        return True
    last = run[-1].answer
    says_much = last and last.substance >= Substance.CONTENT and len(digests_in(last.parts)) >= _SCREEN_PARTS
    if says_much and entry.answer and only_asks(entry):  # It did not get this by chance, so a shared word is enough.
        return not set(_aim(entry).terms).isdisjoint(term for other in run for term in _aim(other).terms)
    return _rewords(entry, [_aim(each) for each in run], [_aim(each) for each in earlier])


def _only_shows_more(entry: Entry, run: list[Entry]) -> bool:
    """Whether its answer is a longer piece of the same output. A probe that brings more has still brought news."""
    parts, known = _known_parts([entry]), _known_parts(run)
    return (
        len(parts) > len(known)
        and not parts.isdisjoint(known)
        and not (entry.ruling and entry.ruling.action == "probe")
    )


def _drifts(spots: list[tuple[int, ...]]) -> bool:
    """Whether three clicks go one way along a line, as on a slider."""
    moves = [[b - a for a, b in zip(*pair, strict=False)] for pair in pairwise(spots)]
    return len(moves) == 2 and len(moves[0]) > 1 and moves[0] == moves[1] and any(moves[0])


def _brings_nothing(entry: Entry, earlier: list[Entry]) -> bool:
    if entry.answer is None or entry.refused:
        return True
    return bool(entry.answer.parts) and _known_parts([entry]) <= _known_parts(earlier)


def _known_parts(tries: list[Entry]) -> set[bytes]:
    return digests_in(b"".join(other.answer.parts for other in tries if other.answer))


def _rewords(entry: Entry, run: list[Aim], earlier: list[Aim]) -> bool:
    """Whether it says again what the run has said, and is not about another thing."""
    mine, last = _aim(entry), run[-1]
    terms = set(mine.terms)
    core = set.intersection(*(set(each.terms) for each in run))
    new = terms.difference(*(each.terms for each in earlier))
    if set(mine.names).difference(last.terms) and (set(last.names) - terms or not only_asks(entry)):
        return False  # One name for another, or a message that tells of a new one.
    is_padded = any(core.issuperset(each.terms) for each in run) and core <= terms
    if is_padded and core and only_asks(entry):
        return True
    swaps_subject = new and not core <= terms and any(_fills_in(mine, each) for each in run)
    if swaps_subject or (_fills_in(mine, last) and _fills_one_form([*earlier[-2:], mine])):
        return False
    if terms < core and only_asks(entry):
        return False  # It leaves out what every try had, which is the way to find more.
    return 2 * len(new) <= len(terms) if only_asks(entry) or entry.call.effect is Effect.SEND else not new


def _fills_in(one: Aim, other: Aim) -> bool:
    """Whether each has words of its own in one place: at the start, or after a word that they share."""
    shared = {None, *set(one.terms).intersection(other.terms)}
    mine, theirs = (
        {term for term, following in pairwise((None, *each.terms)) if term in shared and following not in shared}
        for each in (one, other)
    )
    return not mine.isdisjoint(theirs)


def _fills_one_form(aims: list[Aim]) -> bool:
    """Whether three calls each have words of their own in one form."""
    form = set.intersection(*(set(each.terms) for each in aims))
    own = [set(each.terms) - form for each in aims]
    is_form = len(aims) == 3 and len(form) >= min(map(len, own))
    return is_form and all(own) and sum(map(len, own)) == len(set.union(*own))


def _aim(entry: Entry) -> Aim:
    assert entry.call.aim is not None
    return entry.call.aim
