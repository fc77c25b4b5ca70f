"""One turn of a framework's run, as the guard is told of it.

A turn starts afresh, so each has stored state of its own, which is dropped at its end. Runs then share nothing even
where the framework gives them one conversation id, as it does to forks and sub-agents, or none. Agents that hand the
turn to each other share its state, and a worker that knows the turn's id can take it up after a pause.
"""

import re
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple, TypeVar, cast
from uuid import uuid4

from headway._core.verdict import Verdict
from headway._guard import Conversation, Guard
from headway.frameworks._adapter import Shield

_T = TypeVar("_T")
_shield = Shield("a framework adapter")

Piece = tuple[str, Literal["text", "reasoning", "arguments"]]
"""Some of a response's text, and its kind."""

TRANSFER: Final = "transfer_to_"


class Call(NamedTuple):
    id: str
    tool: str
    args: object
    hints: Mapping[str, Any] | None = None


@dataclass
class _Delegation:
    """What became of the sub-agents that ran inside one tool call."""

    changed: bool = False
    stopped: bool = False


_delegation: ContextVar[_Delegation | None] = ContextVar("headway_delegation", default=None)
"""Set while a tool runs. A sub-agent finds it there, even one built with another framework."""


def new_id() -> str:
    return uuid4().hex


def handoff(call: Call, agent: str) -> Call:
    """The call under the name by which the guard knows a handoff, which any news since the last one excuses."""
    return call._replace(tool=TRANSFER + agent)


def hints_of(annotations: Any) -> dict[str, Any] | None:
    """A tool's MCP annotations, from a mapping or the MCP SDK's model, with the protocol's spelling of their keys."""
    if not annotations:
        return None
    return {re.sub("_(.)", lambda match: match[1].upper(), key): value for key, value in dict(annotations).items()}


class Turn:
    """No method raises. If the guard cannot be reached at all, every call is let through."""

    def __init__(
        self,
        guard: Guard,
        conversation: str | None,
        agent: str | None,
        id: str | None = None,
        *,
        stored_as: tuple[str | None, str | None] = (None, None),
        blocking: bool = False,
    ) -> None:
        """Listeners hear `conversation` and `agent`. The state is found by `id` and the names in `stored_as`.

        With `blocking`, no method suspends, so that sync code can run it with `run_blocking`.
        """
        self.id = id or new_id()
        self.step = new_id()
        self.stop: Verdict | None = None
        self.refusals: dict[str, Verdict] = {}
        """Those of the current step, by call id."""
        self._unanswered: set[str] = set()
        self._delegations: dict[str, _Delegation] = {}
        self._parent = _delegation.get()
        self._blocking = blocking
        with _shield:
            self._chat = guard.conversation(stored_as[0] or self.id, agent=stored_as[1], scope=self.id)
            self.name(conversation, agent)

    def name(self, conversation: str | None, agent: str | None) -> None:
        """Set the names that listeners hear."""
        with _shield:
            chat = self._chat.named(conversation or self.id, agent=agent)
            self._chat = cast(Conversation, _Blocking(chat)) if self._blocking else chat

    async def resume(self, refusals: Mapping[str, Verdict] | None = None) -> None:
        """Learn from the store which calls await their results, and of any stop. It does not tell `refusals`."""
        self.refusals.update(refusals or {})
        self._unanswered.update(self.refusals)
        with _shield:
            status = await self._chat.astatus()
            self._unanswered.update(status.pending)
            self.step = status.step or self.step
            self.stop = self.stop or status.stopped

    async def take_over(self, *last_steps: str | None) -> None:
        """Go on after a handoff. If this guard's last step is none of these, it has missed another agent's work."""
        await self.resume()
        if self.step not in last_steps:
            await self.changed()

    async def changed(self) -> None:
        with _shield:
            await self._chat.achanged()

    async def end(self) -> None:
        with _shield:
            await self._chat.aforget()

    # Calls.

    def start_step(self, step: str | None = None) -> None:
        self.step = step or new_id()
        self.refusals = {}
        self._unanswered.clear()
        self._delegations.clear()

    async def check(self, call: Call) -> None:
        with _shield:
            verdict = await self._chat.acheck(call.tool, call.args, call_id=call.id, step=self.step, hints=call.hints)
            self._unanswered.add(call.id)
            if verdict.action != "allow":
                self.refusals[call.id] = verdict
            self._heed(verdict)

    async def check_step(self, calls: Iterable[Call], step: str | None = None) -> None:
        """Judge a response's calls in the model's order, whatever order they will run in."""
        self.start_step(step)
        for call in calls:
            await self.check(call)

    def refusal(self, call_id: str) -> str | None:
        return self.refusals[call_id].message if call_id in self.refusals else None

    def awaits(self, call_id: str) -> bool:
        return call_id in self._unanswered

    def enter(self, call_id: str) -> None:
        """Call this in the task that is about to run the tool, so that a sub-agent in it can report back."""
        _delegation.set(self._delegations.setdefault(call_id, _Delegation()))

    async def record(
        self, call_id: str, result: object, *, error: bool = False, unchecked: Call | None = None
    ) -> str | None:
        """Report a call's result, and return any advice to add to it. Pass the call if it may not have been checked."""
        with _shield:
            self._unanswered.discard(call_id)
            inside = self._delegations.pop(call_id, _Delegation())
            if inside.changed and not inside.stopped:
                await self._chat.achanged()
            _, tool, args, hints = unchecked or (None, None, None, None)
            verdict = await self._chat.arecord(
                result,
                call_id=call_id,
                error=error or inside.stopped,
                tool=tool,
                args=args,
                step=self.step if unchecked else None,
                hints=hints,
            )
            self._heed(verdict)
            if self._parent and not self._parent.changed:
                self._parent.changed = (await self._chat.astatus()).changes > 0
            return verdict.message
        return None

    async def cancel(self, call_id: str) -> None:
        with _shield:
            self._unanswered.discard(call_id)
            await self._chat.acancel(call_id)

    # Text.

    def watch(self, *, blocking: bool = False) -> "Watch":
        """Start on a response. Its pieces touch no store before a cut, so async code can afford `blocking`."""
        return Watch(lambda: self._chat.response(), self._heed, blocking or self._blocking)

    async def read(self, pieces: Iterable[Piece], *, calls: bool) -> bool:
        """Judge a whole response, and say whether it ends the turn."""
        watch = self.watch()
        return await watch.cuts(pieces) or (not calls and await watch.ends_turn())

    def _heed(self, verdict: Verdict) -> bool:
        if verdict.action != "stop":
            return False
        self.stop = self.stop or verdict
        if self._parent:
            self._parent.stopped = True
        return True


class Watch:
    """Follows the text of one response."""

    def __init__(self, start: Callable[[], object], is_stop: Callable[[Verdict], bool], blocking: bool) -> None:
        self._is_stop = is_stop
        with _shield:
            self._response: Any = _Blocking(start()) if blocking else start()

    async def cuts(self, pieces: Iterable[Piece]) -> bool:
        with _shield:
            for text, kind in pieces:
                if text and self._is_stop(await self._response.afeed(text, kind)):
                    return True
        return False

    async def ends_turn(self) -> bool:
        """For a response that is over, and made no call."""
        with _shield:
            return self._is_stop(await self._response.aend())
        return False


class _Blocking:
    """Stands in for an object with async twins, and serves `acheck` with `check`, and so on."""

    def __init__(self, real: object) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return as_coroutine(getattr(self._real, name[1:])) if name[0] == "a" else getattr(self._real, name)


def as_coroutine(function: Callable[..., _T]) -> Callable[..., Coroutine[Any, Any, _T]]:
    async def call(*args: Any, **kwargs: Any) -> _T:
        return function(*args, **kwargs)

    return call


def run_blocking(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine that never suspends. It needs no event loop, so one async body serves sync runs too."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(_T, finished.value)
    raise RuntimeError("a blocking turn was suspended")
