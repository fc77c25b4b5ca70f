"""Guard, Conversation and Response: where the core, a store and the listeners meet. No fault gets past this file."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, Literal, TypeVar

from headway._core import turn
from headway._core.canonical import printable, text_bytes
from headway._core.referee import Decision, Referee
from headway._core.state import Codec, State
from headway._core.text import TextWatch
from headway._core.verdict import Intervention, Status, Verdict, withheld
from headway._faults import FaultLog
from headway._listening import Listeners
from headway._policy import Policy
from headway._stores import open_store

_Tool = TypeVar("_Tool", bound=Callable[..., Any])
_Result = TypeVar("_Result")
_By = Literal["person", "schedule", "event", "host"] | None
_Hints = Mapping[str, object] | None
_Step = str | int | None
_Change = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function of the state, and its other arguments."""

_UNGUARDED: Final = "headway-unguarded"
_ALLOW: Final = Verdict("allow", "")
_MOST_BLIND_SPOTS: Final = 10_000


class Guard:
    """A policy, a store and listeners, shared by any number of conversations, threads and tasks."""

    def __init__(
        self,
        policy: Policy | None = None,
        *,
        store: str | None = None,
        listeners: Iterable[Callable[[Intervention], object]] = (),
        on_fault: Callable[[str, Exception], object] | None = None,
    ) -> None:
        self._policy = policy or Policy()
        settings = self._policy._settings
        self._off = settings.mode == "off"
        self._observing = settings.mode == "observe"
        self._referee = Referee(settings, observing=self._observing)
        self._store = open_store(store, Codec(excerpts=settings.excerpts))
        self._faults = FaultLog(on_fault)
        self._listeners = Listeners(listeners, self._faults)
        self._in_memory = (store or "memory:").startswith("memory:")
        self._blind_spots: set[str] = set()
        """Conversations in which a fault made the guard miss something, which may have been an edit."""

    @property
    def policy(self) -> Policy:
        return self._policy

    def conversation(
        self, id: str, *, agent: str | None = None, scope: str | None = None, project: str | None = None
    ) -> "Conversation":
        """One agent's history. The state is in the store, so this may be called anew for every call."""
        return Conversation(self, id, agent, scope, project)

    def close(self) -> None:
        """Let go of the store's files and sockets. The next use opens them again."""
        try:
            self._store.close()
        except Exception as error:
            self._faults.report("close", error)


class Conversation:
    """Made by `Guard.conversation`. Each method that begins with `a` is its twin, and does not block an event loop."""

    def __init__(
        self, guard: Guard, id: str, agent: str | None, scope: str | None = None, project: str | None = None
    ) -> None:
        self._guard = guard
        self._id = printable(str(id))
        self._agent = None if agent is None else printable(str(agent))
        self._project = _label(project)
        # The lengths keep ("a/b", None) apart from ("a", "b").
        self._key = f"{len(self._id)}:{self._id}" + ("" if agent is None else f"/{self._agent}")
        if scope := _label(scope):
            self._key = f"{len(scope)}#{scope}{self._key}"

    def named(self, id: str, *, agent: str | None = None) -> "Conversation":
        """The same history under other names for listeners and the log, as after a handoff."""
        renamed = Conversation(self._guard, id, agent, project=self._project)
        renamed._key = self._key
        return renamed

    def start_turn(self, turn_id: str | None = None, *, by: _By = None) -> None:
        """At a message to the model. The current turn's id does nothing."""
        self._apply("start_turn", _as_given, turn.start_turn, _label(turn_id), self._known(by))

    async def astart_turn(self, turn_id: str | None = None, *, by: _By = None) -> None:
        await self._aapply("start_turn", _as_given, turn.start_turn, _label(turn_id), self._known(by))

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
        self._apply("cancel", _as_given, turn.cancel, _label(call_id))

    async def acancel(self, call_id: str) -> None:
        await self._aapply("cancel", _as_given, turn.cancel, _label(call_id))

    def changed(self) -> None:
        """Something else changed the world, such as a sub-agent's edit. Every call gets a fresh start."""
        self._apply("changed", _as_given, turn.changed)

    async def achanged(self) -> None:
        await self._aapply("changed", _as_given, turn.changed)

    def waited(self, seconds: float) -> None:
        """The agent waited without a call that shows it."""
        self._apply("waited", _waiting, seconds)

    async def awaited(self, seconds: float) -> None:
        await self._aapply("waited", _waiting, seconds)

    def end_step(self) -> None:
        """The next call belongs to a new model response, even under the same `step`."""
        self._apply("end_step", _as_given, turn.end_step)

    async def aend_step(self) -> None:
        await self._aapply("end_step", _as_given, turn.end_step)

    def allow(self) -> bool:
        """Let the call last refused repeat for the rest of the conversation, and lift any stop. False if none was."""
        return bool(self._apply("allow", _as_given, turn.allow))

    async def aallow(self) -> bool:
        return bool(await self._aapply("allow", _as_given, turn.allow))

    def response(self) -> "Response":
        """A watch on the text of one model response."""
        return Response(self)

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
            self._guard._faults.report("forget", error)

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
        self, tool: str, args: object, call_id: object, step: object, hints: _Hints, refusable: bool
    ) -> _Change:
        referee = self._guard._referee
        return referee.check, (referee.profiles.prepare(tool, args, hints), _label(call_id), _label(step), refusable)

    def _recording(
        self, result: object, error: bool, call_id: object, tool: str | None, args: object, step: object, hints: _Hints
    ) -> _Change:
        referee = self._guard._referee
        given = None if tool is None else referee.profiles.prepare(tool, args, hints)
        return referee.record, (text_bytes(result), bool(error), _label(call_id), given, _label(step))

    def _apply(self, where: str, make_change: Callable[..., _Change], *given: Any) -> Any:
        """Change the state. None if the guard is off, or had a fault."""
        guard, key = self._guard, self._key
        if guard._off:
            return None
        try:
            change = make_change(*given)
            return guard._store.update(key, *(self._making_up(change) if key in guard._blind_spots else change))
        except Exception as error:
            self._note_fault(where, error)
            return None

    async def _aapply(self, where: str, make_change: Callable[..., _Change], *given: Any) -> Any:
        guard, key = self._guard, self._key
        if guard._off:
            return None
        try:
            change = make_change(*given)
            return await guard._store.aupdate(key, *(self._making_up(change) if key in guard._blind_spots else change))
        except Exception as error:
            self._note_fault(where, error)
            return None

    def _making_up(self, change: _Change) -> _Change:
        """The change, after making up for what a fault hid. The stores know a turn's start by its function."""
        if change[0] is turn.start_turn:
            return change
        self._guard._blind_spots.discard(self._key)
        return _after_a_fault, change

    def _note_fault(self, where: str, error: Exception) -> None:
        guard = self._guard
        guard._faults.report(where, error)
        if len(guard._blind_spots) >= _MOST_BLIND_SPOTS:
            guard._blind_spots.clear()
        guard._blind_spots.add(self._key)

    def _deliver(self, decision: Decision | None, call_id: str | None) -> Verdict:
        if decision is None:
            return Verdict("allow", call_id or _UNGUARDED)
        if decision[1] is not None:
            event = self._event(decision)
            self._guard._listeners.tell(event)
            try:
                self._guard._store.log(event)
            except Exception as error:
                self._guard._faults.report("the store's log", error)
        return withheld(decision[0]) if self._guard._observing else decision[0]

    async def _adeliver(self, decision: Decision | None, call_id: str | None) -> Verdict:
        if decision is not None and decision[1] is not None:
            event = self._event(decision)
            await self._guard._listeners.atell(event)
            try:
                await self._guard._store.alog(event)
            except Exception as error:
                self._guard._faults.report("the store's log", error)
        return self._deliver(decision and (decision[0], None), call_id)

    def _event(self, decision: Decision) -> Intervention:
        verdict, notice = decision
        assert notice is not None
        return Intervention(
            kind="advice" if verdict.action == "allow" else "refusal" if verdict.action == "refuse" else "stop",
            conversation=self._id,
            agent=self._agent,
            tool=notice.tool,
            call_id=verdict.call_id,
            rule=verdict.rule or "",
            count=verdict.count,
            reason=verdict.reason or "",
            message=verdict.message or "",
            observed=self._guard._observing,
            project=self._project,
            subject=notice.subject,
            command=notice.command,
            incident=notice.incident,
            turns=notice.turns,
        )

    async def _off_the_loop(self, work: Callable[[], _Result]) -> _Result:
        import asyncio  # Slow to import, and only a caller that has it already comes here.

        return work() if self._guard._in_memory else await asyncio.to_thread(work)


class Response:
    """Made by `Conversation.response`. It touches no store until it cuts or ends."""

    def __init__(self, chat: Conversation) -> None:
        guard = chat._guard
        self._chat, self._watch = chat, TextWatch()
        self._cuts = not guard._off and guard._referee.watches("text_repeat")
        self._reads = self._cuts or (not guard._off and guard._referee.watches("reply_repeat"))
        self._final: Verdict | None = None

    def feed(self, text: str, kind: Literal["text", "reasoning", "arguments"] = "text") -> Verdict:
        """Take the next piece. The action is "stop" once the response should be cut."""
        if change := self._read(text, kind):
            self._final = self._chat._deliver(self._chat._apply("a cut", _as_given, *change), None)
        return self._final or _ALLOW

    async def afeed(self, text: str, kind: Literal["text", "reasoning", "arguments"] = "text") -> Verdict:
        if change := self._read(text, kind):
            self._final = await self._chat._adeliver(await self._chat._aapply("a cut", _as_given, *change), None)
        return self._final or _ALLOW

    def end(self) -> Verdict:
        """Judge a response that made no call."""
        if self._final is None:
            self._final = self._chat._deliver(self._chat._apply("a reply", self._ending), None)
        return self._final

    async def aend(self) -> Verdict:
        if self._final is None:
            self._final = await self._chat._adeliver(await self._chat._aapply("a reply", self._ending), None)
        return self._final

    def _read(self, text: str, kind: str) -> tuple[Callable[..., Decision], int] | None:
        if not self._reads or self._final is not None:
            return None
        try:
            offset = self._watch.feed(text, kind)
        except Exception as error:
            self._chat._guard._faults.report("a response", error)
            self._final = _ALLOW  # Part of it was missed, so it is no evidence of anything.
            return None
        return (self._chat._guard._referee.cut, offset) if offset is not None and self._cuts else None

    def _ending(self) -> _Change:
        return self._chat._guard._referee.take_reply, (self._watch.reply(),)


def _after_a_fault(state: State, change: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    turn.missed(state)
    return change(state, *args)


def _as_given(change: Callable[..., Any], *args: object) -> _Change:
    return change, args


def _waiting(seconds: float) -> _Change:
    return turn.waited, (min(max(0.0, float(seconds)), 1e9),)


def _label(value: object) -> str | None:
    """An id from a host, as text that any store can hold."""
    if value is None:
        return None
    return (value or None) if type(value) is str and value.isascii() else printable(str(value))
