"""The ladder: what to try next when a response is held back because the guard objects to one of its calls.

Each rung is one changed request. A turn climbs while it gets no news, and news starts it again from the bottom.
"""

from collections.abc import Callable, Collection
from typing import Final, Literal

from msgspec import Struct, msgpack
from msgspec.structs import replace

from headway._core import messages, turn
from headway._core.answer import Substance
from headway._core.command import Effect
from headway._core.evidence import brought
from headway._core.messages import MARK
from headway._core.policy import Rescue
from headway._core.state import Signal, State
from headway._core.verdict import Verdict, read_note

Name = Literal["refusal", "withholding", "advisor", "takeover", "account"]

HELD_WITH_ANOTHER: Final = (
    f"{MARK}This call did not run, because another call of the same response was refused. Make it again if you need it."
)
ASK_FOR_AN_ACCOUNT: Final = (
    f"{MARK}The turn is ended, and you can call no more tools. "
    "In plain words, tell the user what you found, and what is still unknown, if anything."
)
ASK_AN_ADVISOR: Final = """An AI agent is stuck in a loop: {reason}.

Its task:
{task}

Its tools: {tools}

What it keeps trying:
{calls}

The answer that it keeps getting:
{answer}

In at most five short lines, tell the agent what to try next. If the task cannot be done, tell it to say so."""
ADVISED: Final = f"{MARK}This call did not run: {{reason}}.\nAnother model was shown the loop, and advises:\n{{advice}}"
"""None of these urges the model to answer anyway, which makes it invent answers."""


class Detour(Struct, frozen=True):
    """The loop that a model was pushed out of by losing its tool."""

    objection: Verdict
    tool: str
    incident: str | None


class Climb(Struct, frozen=True):
    """Where a turn stands on the ladder."""

    step: int = 0
    """When it last climbed."""
    retries: int = 0
    """Since the last news."""
    refused: tuple[str, ...] = ()
    """The tools that were refused since the last news."""
    used: tuple[Name, ...] = ()
    detour: Detour | None = None
    """Set while the last rung was withholding."""


class Need(Struct, frozen=True):
    """What one response needs help with."""

    objection: Verdict
    refused: tuple[str, ...]
    """The tools of its refused calls."""
    tools: tuple[str, ...]
    """Those that its request offered."""
    can: Collection[Name]
    """The rungs that the host can climb."""
    may_stop: bool
    was_retried: bool = False
    """Whether this response has been asked for again already."""


class Rung(Struct, frozen=True):
    name: Name
    is_set: Callable[[Rescue], object]
    fits: Callable[[Need, Climb, Rescue], bool]
    is_retry: bool = False
    """A retry may come many times in a turn. The other rungs come once, when the turn would otherwise end."""


def _may_retry(need: Need, climb: Climb, settings: Rescue) -> bool:
    """Only news buys more retries, or a weak model would go from one withheld tool to the next until its step limit."""
    is_final = need.objection.action == "stop" or need.objection.rule == "budget"
    return not is_final and climb.retries < settings.retries


def _words_may_do(need: Need, climb: Climb, settings: Rescue) -> bool:
    """Once words have been ignored they are passed over, unless there is nothing else to try."""
    is_all_there_is = settings.retries < 2 or not _can_withhold(need, climb, settings)
    return _may_retry(need, climb, settings) and (climb.retries == 0 or (is_all_there_is and not need.was_retried))


def _can_withhold(need: Need, climb: Climb, settings: Rescue) -> bool:
    offered = set(need.tools)
    is_of_use = "withholding" in need.can and bool(offered & set(need.refused)) and bool(offered - set(need.refused))
    return is_of_use and _may_retry(need, climb, settings)


def _another_model_may_do(need: Need, climb: Climb, settings: Rescue) -> bool:
    return need.objection.rule != "budget"


def _was_for_a_call(need: Need, climb: Climb, settings: Rescue) -> bool:
    """A model whose text goes round has no account to give."""
    return need.objection.rule not in ("text_repeat", "reply_repeat")


def _advice_may_do(need: Need, climb: Climb, settings: Rescue) -> bool:
    return _another_model_may_do(need, climb, settings) and _was_for_a_call(need, climb, settings)


LADDER: Final = (
    Rung("refusal", lambda settings: settings.retries >= 1, _words_may_do, is_retry=True),
    Rung("withholding", lambda settings: settings.retries >= 2, _can_withhold, is_retry=True),
    Rung("advisor", lambda settings: settings.advisor, _advice_may_do),
    Rung("takeover", lambda settings: settings.model, _another_model_may_do),
    Rung("account", lambda settings: settings.summary, _was_for_a_call),
)
"""The first rung that is set, that the host can climb and that fits is the next."""
RUNGS: Final = frozenset(rung.name for rung in LADDER)


class Move(Struct, frozen=True):
    rung: Name | None
    """None if there is nothing to try."""
    stop: Verdict | None = None
    """Given if the turn is now ended."""
    withheld: tuple[str, ...] = ()
    incident: str | None = None
    """That of the stop."""


def climb(state: State, need: Need, settings: Rescue, incident: str | None) -> Move:
    """Choose the next rung, and bring the turn's stop into line with it."""
    place = _place(state)
    open_rungs = [rung for rung in LADDER if rung.is_set(settings) and rung.name in need.can]
    if need.objection.action != "stop" and not any(rung.is_retry for rung in open_rungs):
        return Move(None)  # The refusal reaches the model in the host's own way, and the guard's own stop follows.
    fitting = (rung for rung in open_rungs if rung.is_retry or rung.name not in place.used)
    rung = next((rung for rung in fitting if rung.fits(need, place, settings)), None)
    name = rung.name if rung else None
    ends = name in (None, "account")
    if ends and not need.may_stop:
        return Move(None)
    refused = tuple(dict.fromkeys((*place.refused, *need.refused)))
    used = place.used if name is None or name in place.used else (*place.used, name)
    unquoted = replace(need.objection, message=None, quote=None)
    detour = Detour(unquoted, need.refused[0], incident) if name == "withholding" else None
    place = Climb(state.step, place.retries + 1, refused, used, detour)
    if name == "takeover":
        turn.forget_calls(state)
        place = Climb(state.step, used=used)
    turn.note(state, Climb.__name__, msgpack.encode(place))
    if ends:
        return Move(name, end_turn(state, need.objection, incident), incident=state.incident)
    state.stopped = None
    if name != "withholding":
        return Move(name)
    return Move(name, withheld=refused if set(need.tools).difference(refused) else need.refused)


def detour_to(state: State, acts: Collection[str]) -> Detour | None:
    """A weak model that lacks its tool reaches for any other. Until that brings news, it has no ground to act."""
    place = _place(state)
    return None if set(acts) <= set(place.refused) else place.detour


def end_turn(state: State, objection: Verdict, incident: str | None) -> Verdict:
    """Make a refusal that no rung has cured into a stop."""
    if state.stopped is None:
        message = messages.text_stop(objection.reason or "")
        state.stopped, state.incident = replace(objection, action="stop", message=message, quote=None), incident
    return state.stopped


def _place(state: State) -> Climb:
    place = read_note(state.notes.get(Climb.__name__), Climb) or Climb()
    return Climb(used=place.used) if _has_news_since(state, place.step) else place


def _has_news_since(state: State, step: int) -> bool:
    """News is a change, a wait, or an answer that no call has had. To fail or find nothing in a new way is none."""
    seen = set()
    for entry in state.entries:
        if entry.step >= step and (entry.then_changed or entry.then_waited is not None):
            return True
        if entry.answer is None or entry.refused:
            continue
        acted = entry.call.effect >= Effect.ACT and brought(state, entry) >= Signal.UNKNOWN
        is_in_vain = entry.answer.failed or entry.answer.substance is Substance.EMPTY or entry.answer.quiet in seen
        if entry.step > step and (acted or not is_in_vain):
            return True
        seen.add(entry.answer.quiet)
    return False
