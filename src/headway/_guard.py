"""Guard, Conversation and Response: where the core, a store and the listeners meet. No fault gets past this file."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import suppress
from time import time
from typing import Any, Final, Literal, TypeVar

from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest

from headway._core import family, tally, turn
from headway._core.canonical import printable, text_bytes
from headway._core.referee import Decision, Referee
from headway._core.state import Codec, Family, State
from headway._core.text import TextWatch
from headway._core.verdict import Intervention, Status, Verdict, read_note, withheld
from headway._faults import FaultLog
from headway._listening import Listeners
from headway._policy import Policy
from headway._stores import open_store
from headway._stores.base import Store

_Tool = TypeVar("_Tool", bound=Callable[..., Any])
_Result = TypeVar("_Result")
_Note = TypeVar("_Note", bound=Struct)
_By = Literal["person", "schedule", "event", "host"] | None
_Hints = Mapping[str, object] | None
_Step = str | int | None
_Change = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function of the state, and its other arguments."""
_Update = tuple[Store, str, Callable[..., Any], tuple[Any, ...]]

_UNGUARDED: Final = "headway-unguarded"
_ALLOW: Final = Verdict("allow", "")
_OF_CALLS: Final = ("check", "record")
_MOST_ANCESTORS: Final = 8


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
        self._counts_tokens = self._observing or settings.budget.tokens is not None
        self._referee = Referee(settings, observing=self._observing)
        self._store = open_store(store, Codec(excerpts=settings.excerpts))
        self._faults = FaultLog(on_fault)
        self._listeners = Listeners(listeners, self._faults)
        self._in_memory = (store or "memory:").startswith("memory:")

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


class Conversation:
    """Made by `Guard.conversation`. Each method that begins with `a` is its twin, and does not block an event loop."""

    def __init__(
        self,
        guard: Guard,
        id: str,
        agent: str | None,
        scope: str | None = None,
        project: str | None = None,
        parent: "Conversation | None" = None,
    ) -> None:
        self._guard = guard
        self._id = printable(str(id))
        self._agent = None if agent is None else printable(str(agent))
        self._project = _label(project)
        self._is_heard = True
        # The lengths keep ("a/b", None) apart from ("a", "b").
        self._key = f"{len(self._id)}:{self._id}" + ("" if agent is None else f"/{self._agent}")
        if scope := _label(scope):
            self._key = f"{len(scope)}#{scope}{self._key}"
        is_its_own = parent is not None and parent._guard is guard and parent._key == self._key
        self._parent = None if is_its_own else parent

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
        """Something else changed the world, such as a person's edit. Every call gets a fresh start."""
        self._apply("changed", _as_given, turn.changed)

    async def achanged(self) -> None:
        await self._aapply("changed", _as_given, turn.changed)

    def missed(self) -> None:
        """Something was kept from the guard. It may have been an edit, so no refusal will rest on its absence."""
        self._make_up(turn.missed, ())
        if self._parent is not None:
            self._parent.missed()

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
        self._apply("end_step", _as_given, turn.end_step)

    async def aend_step(self) -> None:
        await self._aapply("end_step", _as_given, turn.end_step)

    def allow(self, incident: str | None = None) -> bool:
        """Let the calls of the latest loop, or of this one, repeat from now on, and lift any stop. False if unknown."""
        return bool(self._apply("allow", _as_given, turn.allow, incident))

    async def aallow(self, incident: str | None = None) -> bool:
        return bool(await self._aapply("allow", _as_given, turn.allow, incident))

    def response(self, *, finished: bool = False) -> "Response":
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
    ) -> _Change:
        referee = self._guard._referee
        given = referee.profiles.prepare(tool, args, hints)
        return referee.check, (given, _label(call_id), _label(step), refusable, held_back)

    def _recording(
        self, result: object, error: bool, call_id: object, tool: str | None, args: object, step: object, hints: _Hints
    ) -> _Change:
        referee = self._guard._referee
        given = None if tool is None else referee.profiles.prepare(tool, args, hints)
        return referee.record, (text_bytes(result), bool(error), _label(call_id), given, _label(step))

    def _apply(self, where: str, make_change: Callable[..., _Change], *given: Any) -> Any:
        """Change the state. None if the guard is off, or had a fault."""
        if self._guard._off:
            return None
        change = None
        try:
            change = make_change(*given)
            if self._parent is None or where not in _OF_CALLS:
                return self._guard._store.update(self._key, *self._counted(change))
            steps, result = self._in_family(self._counted(change)), None
            while True:
                store, key, function, args = steps.send(result)
                result = store.update(key, function, args)
        except StopIteration as done:
            return done.value
        except BaseException as error:
            self._lost(where, error, change)
        return None

    async def _aapply(self, where: str, make_change: Callable[..., _Change], *given: Any) -> Any:
        if self._guard._off:
            return None
        change = None
        try:
            change = make_change(*given)
            if self._parent is None or where not in _OF_CALLS:
                return await self._guard._store.aupdate(self._key, *self._counted(change))
            steps, result = self._in_family(self._counted(change)), None
            while True:
                store, key, function, args = steps.send(result)
                result = await store.aupdate(key, function, args)
        except StopIteration as done:
            return done.value
        except BaseException as error:
            self._lost(where, error, change)
        return None

    def _counted(self, change: _Change) -> _Change:
        """A shared store keeps counts for `headway stats`. A replay has been counted already."""
        if self._guard._in_memory or not self._is_heard:
            return change
        return tally.counted, (self._guard._referee, self._project, time(), *change)

    def _in_family(self, change: _Change) -> Generator[_Update, Any, Any]:
        """The updates for a sub-agent's call. It does no I/O, so blocking and async code run the same ones."""
        assert self._parent is not None
        head, member = self._head(), xxh3_64_intdigest(self._key.encode())
        store, key = head._guard._store, head._key
        for _ in range(_MOST_ANCESTORS):
            above, changes = yield store, key, family.join, ()
            if above is None:
                break
            key = above
        link = self._parent._key if self._parent._guard is self._guard else None
        decision, made = yield self._guard._store, self._key, _as_member, (member, link, changes, *change)
        if made is not None:
            yield store, key, family.share, (made, member)
        return decision

    def _head(self) -> "Conversation":
        return self if self._parent is None else self._parent._head()

    def _lost(self, where: str, error: BaseException, change: _Change | None) -> None:
        """A lost start of a turn would leave an old stop standing. Anything else that is lost may have been an edit."""
        if change is not None and change[0] is turn.start_turn:
            self._make_up(*change)
        else:
            self.missed()
        if not isinstance(error, Exception):  # A task that was cancelled, say.
            raise error
        self._guard._faults.report(where, error)

    def _make_up(self, change: Callable[..., object], args: tuple[Any, ...]) -> None:
        with suppress(Exception):  # The fault that led here is reported.
            if not self._guard._off:
                self._guard._store.miss(self._key, change, args)

    def _deliver(self, decision: Decision | None, call_id: str | None) -> Verdict:
        if decision is None:
            return Verdict("allow", call_id or _UNGUARDED)
        if decision[1] is not None and self._is_heard:
            event = self._event(decision)
            self._guard._listeners.tell(event)
            try:
                self._guard._store.log(event, self._key)
            except Exception as error:
                self._guard._faults.report("the store's log", error)
        return withheld(decision[0]) if self._guard._observing else decision[0]

    async def _adeliver(self, decision: Decision | None, call_id: str | None) -> Verdict:
        if decision is not None and decision[1] is not None and self._is_heard:
            event = self._event(decision)
            await self._guard._listeners.atell(event)
            try:
                await self._guard._store.alog(event, self._key)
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
            held_back=notice.held_back,
        )

    async def _off_the_loop(self, work: Callable[[], _Result]) -> _Result:
        import asyncio  # Slow to import, and only a caller that has it already comes here.

        return work() if self._guard._in_memory else await asyncio.to_thread(work)


class Response:
    """Made by `Conversation.response`. It touches no store until it cuts or ends."""

    def __init__(self, chat: Conversation, finished: bool = False) -> None:
        guard = chat._guard
        self._chat, self._watch = chat, TextWatch()
        self._cuts = not (guard._off or finished) and guard._referee.watches("text_repeat")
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


def _as_member(
    state: State,
    member: int,
    parent: str | None,
    changes: Family,
    change: Callable[..., Decision],
    args: tuple[Any, ...],
) -> tuple[Decision, int | None]:
    state.parent = parent
    family.catch_up(state, member, changes)
    decision = change(state, *args)
    return decision, family.change_made(state, decision[0].call_id)


def _noting(value: Struct) -> _Change:
    return turn.note, (type(value).__name__, msgpack.encode(value))


def _as_given(change: Callable[..., Any], *args: object) -> _Change:
    return change, args


def _waiting(seconds: float) -> _Change:
    return turn.waited, (min(max(0.0, float(seconds)), 1e9),)


def _spending(tokens: int) -> _Change:
    return turn.spent, (min(max(0, int(tokens)), 10**12),)


def _label(value: object) -> str | None:
    """An id from a host, as text that any store can hold."""
    if value is None:
        return None
    return (value or None) if type(value) is str and value.isascii() else printable(str(value))
