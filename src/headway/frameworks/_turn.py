"""One turn of a framework's run, as the guard is told of it.

A turn starts afresh, so each has stored state of its own, which is dropped at its end. Runs then share nothing even
where the framework gives them one conversation id, as it does to forks and sub-agents, or none. Agents that hand the
turn to each other share its state, and a worker that knows the turn's id can take it up after a pause.
"""

import json
import re
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Final, Literal, NamedTuple, TypeVar, cast
from uuid import uuid4

from headway._core.messages import final_line
from headway._core.verdict import Status, Verdict
from headway._guard import Conversation, Guard
from headway._rescue import End, Ladder
from headway._response import Response
from headway.frameworks._adapter import Shield

_T = TypeVar("_T")

Piece = tuple[str, Literal["text", "reasoning", "arguments"]]
"""Some of a response's text, and its kind."""

TRANSFER: Final = "transfer_to_"


class Call(NamedTuple):
    id: str
    tool: str
    args: object
    hints: Mapping[str, Any] | None = None


_caller: ContextVar["tuple[Turn, str] | None"] = ContextVar("headway_caller", default=None)
"""The turn and the id of the call whose tool is running. A sub-agent finds them, even one of another framework."""


def new_id() -> str:
    return uuid4().hex


def arguments(args: object) -> Piece:
    return args if isinstance(args, str) else json.dumps(args, ensure_ascii=False, default=str), "arguments"


def is_json(text: str) -> bool:
    """Whether a call's arguments have all come. A provider may stream several calls at once."""
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def handoff(call: Call, agent: str) -> Call:
    """The call under the name by which the guard knows a handoff, which any news since the last one excuses."""
    return call._replace(tool=TRANSFER + agent)


def distinct_ids(calls: list[Call]) -> list[str]:
    """Their ids, but a new one for each call that is like an earlier one in everything, its id too."""
    return [
        f"{call.id}_{place}" if any(call[:3] == earlier[:3] for earlier in calls[:place]) else call.id
        for place, call in enumerate(calls)
    ]


def hints_of(annotations: Any) -> dict[str, Any] | None:
    """A tool's MCP annotations, from a mapping or the MCP SDK's model, with the protocol's spelling of their keys."""
    if not annotations:
        return None
    return {re.sub("_(.)", lambda match: match[1].upper(), key): value for key, value in dict(annotations).items()}


class Turn:
    """The guard's faults stay inside its methods. An adapter puts its own translating inside `shield`."""

    step: str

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
        self.start_step()
        self.stop: Verdict | None = None
        self.over = False
        self.blocking, self._wording = blocking, guard.policy.messages
        caller = _caller.get()
        self._caller = caller if caller and not caller[0].over else None
        parent = self._caller[0]._conversation if self._caller else None
        self._conversation: Conversation = guard.conversation(
            stored_as[0] or self.id, agent=stored_as[1], scope=self.id, parent=parent
        )
        self.shield = Shield(self._conversation)
        self.name(conversation, agent)

    def name(self, conversation: str | None, agent: str | None) -> None:
        """Set the names that listeners hear."""
        self._conversation = self._conversation.named(conversation or self.id, agent=agent)
        self.chat = cast(Conversation, _Blocking(self._conversation)) if self.blocking else self._conversation

    async def resume(self, refusals: Mapping[str, Verdict] | None = None) -> Status:
        """Learn from the store which calls await their results, and of any stop. It does not tell `refusals`."""
        status = await self.chat.astatus()
        self.refusals.update(refusals or {})
        self._unanswered.update(self.refusals, status.pending)
        self.step = status.step or self.step
        self.stop = self.stop or status.stopped
        return status

    async def take_over(self, *last_steps: str | None) -> None:
        """Go on after a handoff. If this guard's last step is none of these, it has missed another agent's work."""
        await self.resume()
        if self.step not in last_steps:
            await self.chat.achanged()

    async def end(self) -> None:
        if not self.over:
            self.over = True
            await self.chat.aforget()

    # Calls.

    def start_step(self, step: str | None = None) -> None:
        self.step = step or new_id()
        self.calls: list[Call] = []
        """The step's, as the model made them. All else here knows a call by `id_of` it."""
        self.refusals: dict[str, Verdict] = {}
        self._unanswered: set[str] = set()
        self._stopped_inside: dict[str, bool] = {}

    def id_of(self, call: Call) -> str:
        """Some providers give a step's calls one id, or an empty one. Those are told apart by their place."""
        namesakes = [each[:3] for each in self.calls if each.id == call.id]
        place = namesakes.index(call[:3]) if call[:3] in namesakes else 0
        return call.id if call.id and not place else f"{call.id}#{place}"

    def answered_by(self, result_ids: Iterable[str]) -> Iterator[str]:
        """The call that each result answers. Those that share an id come in the order of their calls."""
        left = list(self.calls)
        for id in result_ids:
            place = next((place for place, call in enumerate(left) if call.id == id), None)
            yield id if place is None else self.id_of(left.pop(place))

    async def check(self, call: Call) -> None:
        id = self.id_of(call)
        self.expect(id, await self.chat.acheck(call.tool, call.args, call_id=id, step=self.step, hints=call.hints))

    def expect(self, call_id: str, verdict: Verdict) -> None:
        """The framework is about to get this call."""
        self._unanswered.add(call_id)
        if verdict.action != "allow":
            self.refusals[call_id] = verdict
        self._heed(verdict)

    async def check_step(self, calls: list[Call]) -> None:
        """Judge a response's calls in the model's order, whatever order they will run in, unless the ladder has."""
        if [call[:3] for call in calls] != [call[:3] for call in self.calls]:
            self.start_step()
            self.calls = calls
            for call in calls:
                await self.check(call)

    def ladder(self, **request: Any) -> Ladder:
        """For the next response, which begins a step. A surplus copy of a call may have been streamed, so it stays."""
        self.start_step()
        return Ladder(self._conversation, step=self.step, blocking=self.blocking, drops=False, **request)

    def refusal(self, call_id: str) -> str | None:
        return self.refusals[call_id].message if call_id in self.refusals else None

    def awaits(self, call_id: str) -> bool:
        return call_id in self._unanswered

    def enter(self, call_id: str) -> None:
        """Call this in the task that is about to run the tool, so that a sub-agent in it knows its parent."""
        _caller.set((self, call_id))

    async def record(
        self, call_id: str, result: object, *, error: bool = False, unchecked: Call | None = None
    ) -> str | None:
        """Report a call's result, and return any advice to add to it. Pass the call if it may not have been checked."""
        self._unanswered.discard(call_id)
        _, tool, args, hints = unchecked or (None, None, None, None)
        failed, step = error or self._stopped_inside.get(call_id, False), self.step if unchecked else None
        verdict = await self.chat.arecord(
            result, call_id=call_id, error=failed, tool=tool, args=args, step=step, hints=hints
        )
        self._heed(verdict)
        return verdict.message

    # Text.

    def watch(self, *, blocking: bool = False) -> "Watch":
        """Start on a stream. Its pieces touch no store before a cut, so async code can afford `blocking`."""
        return Watch(self._response(blocking=blocking), self.shield, self._heed)

    def _response(self, *, finished: bool = False, blocking: bool = False) -> Response:
        response = self._conversation.response(finished=finished)
        return cast(Response, _Blocking(response)) if blocking or self.blocking else response

    async def read(self, pieces: Iterable[Piece], *, calls: bool, finished: bool = True) -> None:
        """Judge a whole response. Only one that ran into its token limit, and so is not `finished`, can be cut."""
        with self.shield:
            response = self._response(finished=finished)
            for text, kind in pieces:
                self._heed(await response.afeed(text, kind))
            if not calls:
                self._heed(await response.aend())

    # Stopping.

    def _heed(self, verdict: Verdict) -> None:
        if verdict.action == "stop":
            self.set_stop(self.stop or verdict)

    def set_stop(self, stop: Verdict | None) -> None:
        """None lifts it, as when another model is to try."""
        self.stop = stop
        if self._caller:
            self._caller[0]._stopped_inside[self._caller[1]] = stop is not None

    def plain_ending(self, stop: Verdict | None = None) -> End:
        stop = stop or self.stop
        assert stop is not None
        return End(stop, final_line(self._wording, stop))


class Watch:
    """Follows the text of one stream."""

    def __init__(self, response: Response, shield: Shield, on_cut: Callable[[Verdict], None]) -> None:
        self._response, self._shield, self._on_cut = response, shield, on_cut
        self._held: Piece = "", "text"

    async def cuts(self, pieces: Iterable[Piece]) -> bool:
        """A text or a call that comes in one piece is finished. So a piece is judged only once more of it follows."""
        with self._shield:
            for piece in (piece for piece in pieces if piece[0]):
                (text, kind), self._held = self._held, piece
                goes_on = kind == piece[1] and (kind, text[:1], text[-1:]) != ("arguments", "{", "}")
                if goes_on and (verdict := await self._response.afeed(text, kind)).action == "stop":
                    self._on_cut(verdict)
                    return True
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
