"""Guard and Conversation: what a host can tell the guard, and ask of it. Nothing here raises on a fault."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from msgspec import Struct, msgpack

from headway._core import turn
from headway._core.canonical import text_bytes
from headway._core.verdict import Status, Verdict, read_note
from headway._policy import Policy
from headway._response import Response
from headway._updates import Change, ConversationBase, GuardBase, as_given, label

_Tool = TypeVar("_Tool", bound=Callable[..., Any])
_Result = TypeVar("_Result")
_Note = TypeVar("_Note", bound=Struct)
_By = Literal["person", "schedule", "event", "host"] | None
_Hints = Mapping[str, object] | None
_Step = str | int | None


class Guard(GuardBase):
    """A policy, a store and listeners, shared by any number of conversations, threads and tasks."""

    @property
    def policy(self) -> Policy:
        return self._policy

    def conversation(
        self,
        id: str,
        *,
        agent: str | None = None,
        scope: str | None = None,
        project: str | None = None,
        parent: "Conversation | None" = None,
    ) -> "Conversation":
        """One agent's history. The state is in the store, so this may be called anew for every call."""
        return Conversation(self, id, agent, scope, project, parent)

    def close(self) -> None:
        """Let go of the store's files and sockets. The next use opens them again."""
        try:
            self._store.close()
        except Exception as error:
            self._faults.report("close", error)


class Conversation(ConversationBase):
    """Made by `Guard.conversation`. Each method that begins with `a` is its twin, and does not block an event loop."""

    _guard: Guard

    def named(self, id: str, *, agent: str | None = None) -> "Conversation":
        """The same history under other names for listeners and the log, as after a handoff."""
        renamed = Conversation(self._guard, id, agent, project=self._project)
        renamed._key, renamed._parent = self._key, self._parent
        return renamed

    def quietly(self) -> "Conversation":
        """The same history, for replaying what has been told already. No listener or log hears its verdicts."""
        quiet = self.named(self._id, agent=self._agent)
        quiet._is_heard = False
        return quiet

    def start_turn(self, turn_id: str | None = None, *, by: _By = None) -> None:
        """At a message to the model. The current turn's id does nothing."""
        self._apply("start_turn", as_given, turn.start_turn, label(turn_id), self._known(by))

    async def astart_turn(self, turn_id: str | None = None, *, by: _By = None) -> None:
        await self._aapply("start_turn", as_given, turn.start_turn, label(turn_id), self._known(by))

    def check(
        self,
        tool: str,
        args: object = None,
        *,
        call_id: str | None = None,
        step: _Step = None,
        hints: _Hints = None,
        refusable: bool = True,
    ) -> Verdict:
        """Judge a call before it runs. `args` is a mapping or raw JSON text."""
        decision = self._apply("check", self._checking, tool, args, call_id, step, hints, refusable)
        return self._deliver(decision, call_id)

    async def acheck(
        self,
        tool: str,
        args: object = None,
        *,
        call_id: str | None = None,
        step: _Step = None,
        hints: _Hints = None,
        refusable: bool = True,
    ) -> Verdict:
        decision = await self._aapply("check", self._checking, tool, args, call_id, step, hints, refusable)
        return await self._adeliver(decision, call_id)

    def record(
        self,
        result: object,
        *,
        call_id: str | None = None,
        error: bool = False,
        tool: str | None = None,
        args: object = None,
        step: _Step = None,
        hints: _Hints = None,
    ) -> Verdict:
        """Report a call's outcome, as the tool gave it. The verdict's message, if any, is advice to add."""
        decision = self._apply("record", self._recording, result, error, call_id, tool, args, step, hints)
        return self._deliver(decision, call_id)

    async def arecord(
        self,
        result: object,
        *,
        call_id: str | None = None,
        error: bool = False,
        tool: str | None = None,
        args: object = None,
        step: _Step = None,
        hints: _Hints = None,
    ) -> Verdict:
        decision = await self._aapply("record", self._recording, result, error, call_id, tool, args, step, hints)
        return await self._adeliver(decision, call_id)

    def cancel(self, call_id: str) -> None:
        """Forget a call that something else kept from running."""
        self._apply("cancel", as_given, turn.cancel, label(call_id))

    async def acancel(self, call_id: str) -> None:
        await self._aapply("cancel", as_given, turn.cancel, label(call_id))

    def changed(self) -> None:
        """Something else changed the world, such as a person's edit. Every call gets a fresh start."""
        self._apply("changed", as_given, turn.changed)

    async def achanged(self) -> None:
        await self._aapply("changed", as_given, turn.changed)

    def faulted(self, where: str, error: Exception) -> None:
        """An adapter failed while it translated. The fault is reported as the guard's own are."""
        self._lost(where, error, None)

    def note(self, value: _Note) -> _Note | None:
        """Keep a value until the turn ends, and give the one of its type that it replaces. See `Status.noted`."""
        return read_note(self._apply("note", _noting, value), type(value))

    async def anote(self, value: _Note) -> _Note | None:
        return read_note(await self._aapply("note", _noting, value), type(value))

    def waited(self, seconds: float) -> None:
        """The agent waited without a call that shows it."""
        self._apply("waited", _waiting, seconds)

    async def awaited(self, seconds: float) -> None:
        await self._aapply("waited", _waiting, seconds)

    def spent(self, tokens: int) -> None:
        """A response used this many tokens, in and out, by the provider's own figures."""
        if self._guard._counts_tokens:
            self._apply("spent", _spending, tokens)

    async def aspent(self, tokens: int) -> None:
        if self._guard._counts_tokens:
            await self._aapply("spent", _spending, tokens)

    def end_step(self) -> None:
        """The next call belongs to a new model response, even under the same `step`."""
        self._apply("end_step", as_given, turn.end_step)

    async def aend_step(self) -> None:
        await self._aapply("end_step", as_given, turn.end_step)

    def allow(self, incident: str | None = None) -> bool:
        """Let the calls of the latest loop, or of this one, repeat from now on, and lift any stop. False if unknown."""
        return bool(self._apply("allow", as_given, turn.allow, incident))

    async def aallow(self, incident: str | None = None) -> bool:
        return bool(await self._aapply("allow", as_given, turn.allow, incident))

    def response(self, *, finished: bool = False) -> Response:
        """A watch on the text of one model response. One that the model has `finished` by itself is never cut."""
        return Response(self, finished)

    def status(self) -> Status:
        guard = self._guard
        try:
            state = None if guard._off else guard._store.read(self._key)
            return Status() if state is None else guard._referee.status(state)
        except Exception as error:
            guard._faults.report("status", error)
            return Status()

    async def astatus(self) -> Status:
        return await self._off_the_loop(self.status)

    @property
    def stopped(self) -> Verdict | None:
        """The verdict that ended this turn."""
        guard = self._guard
        try:
            state = None if guard._off or guard._observing else guard._store.read(self._key)
        except Exception as error:
            guard._faults.report("stopped", error)
            return None
        return state.stopped if state and not state.observed else None

    async def astopped(self) -> Verdict | None:
        return await self._off_the_loop(lambda: self.stopped)

    def forget(self) -> None:
        """Drop this conversation's state."""
        try:
            self._guard._store.drop(self._key)
        except Exception as error:
            self._lost("forget", error, (turn.start_turn, (None,)))

    async def aforget(self) -> None:
        await self._off_the_loop(self.forget)

    def wrap(self, function: _Tool, *, name: str | None = None) -> _Tool:
        """Guard a sync or async tool function. A refused call returns the guard's text instead of running."""
        from headway._wrapper import guarded  # It needs `inspect`, which is slow to import.

        return guarded(self, function, name)  # type: ignore[return-value]

    def _known(self, by: _By) -> _By:
        """An unknown starter is a fault, but the turn still starts, or an old stop would stand."""
        if by in turn.STARTERS:
            return by
        self._guard._faults.report("start_turn", ValueError(f"by must be one of {turn.STARTERS}, not {by!r}"))
        return None

    def _checking(
        self,
        tool: str,
        args: object,
        call_id: object,
        step: object,
        hints: _Hints,
        refusable: bool,
        held_back: bool = False,
    ) -> Change:
        referee = self._guard._referee
        given = referee.profiles.prepare(tool, args, hints)
        return referee.check, (given, label(call_id), label(step), refusable, held_back)

    def _recording(
        self, result: object, error: bool, call_id: object, tool: str | None, args: object, step: object, hints: _Hints
    ) -> Change:
        referee = self._guard._referee
        given = None if tool is None else referee.profiles.prepare(tool, args, hints)
        return referee.record, (text_bytes(result), bool(error), label(call_id), given, label(step))

    async def _off_the_loop(self, work: Callable[[], _Result]) -> _Result:
        import asyncio  # Slow to import, and only a caller that has it already comes here.

        return work() if self._guard._in_memory else await asyncio.to_thread(work)


def _noting(value: Struct) -> Change:
    return turn.note, (type(value).__name__, msgpack.encode(value))


def _waiting(seconds: float) -> Change:
    return turn.waited, (min(max(0.0, float(seconds)), 1e9),)


def _spending(tokens: int) -> Change:
    return turn.spent, (min(max(0, int(tokens)), 10**12),)
