"""Guard and Conversation: where the core, a store and the listeners meet. No fault gets past this file."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from headway._core import turn
from headway._core.calls import prepare
from headway._core.canonical import printable, text_bytes
from headway._core.referee import Referee
from headway._core.state import Codec
from headway._core.verdict import Intervention, Status, Verdict, withheld
from headway._faults import FaultLog
from headway._policy import Policy
from headway._stores import open_store
from headway.listeners._logging import log_intervention

_Tool = TypeVar("_Tool", bound=Callable[..., Any])
_UNGUARDED = "headway-unguarded"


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
        settings = (policy or Policy())._settings
        self._referee = Referee(settings)
        self._store = open_store(store, Codec(self._referee.evidence))
        self._listeners = (log_intervention, *listeners)
        self._faults = FaultLog(on_fault)
        self._off = settings.mode == "off"
        self._observing = settings.mode == "observe"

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
    """Made by `Guard.conversation`."""

    def __init__(
        self, guard: Guard, id: str, agent: str | None, scope: str | None = None, project: str | None = None
    ) -> None:
        self._project = _label(project)
        self._guard = guard
        self._id = printable(str(id))
        self._agent = None if agent is None else printable(str(agent))
        # The length keeps ("a/b", None) apart from ("a", "b").
        self._key = f"{len(self._id)}:{self._id}" + ("" if agent is None else f"/{self._agent}")
        if scope := _label(scope):
            self._key = f"{len(scope)}#{scope}{self._key}"

    def start_turn(self, turn_id: str | None = None, *, by: str | None = None) -> None:
        """Start afresh, at a message from a person or a scheduled job. The current turn's id does nothing."""
        self._update("start_turn", turn.start_turn, _label(turn_id), by)

    async def astart_turn(self, turn_id: str | None = None, *, by: str | None = None) -> None:
        await self._aupdate("start_turn", turn.start_turn, _label(turn_id), by)

    def changed(self) -> None:
        self._update("changed", turn.changed)

    async def achanged(self) -> None:
        await self._aupdate("changed", turn.changed)

    def waited(self, seconds: float) -> None:
        self._update("waited", turn.changed)

    async def awaited(self, seconds: float) -> None:
        await self._aupdate("waited", turn.changed)

    def end_step(self) -> None:
        self._update("end_step", turn.end_step)

    async def aend_step(self) -> None:
        await self._aupdate("end_step", turn.end_step)

    def status(self) -> Status:
        guard = self._guard
        try:
            state = None if guard._off else guard._store.read(self._key)
        except Exception as error:
            guard._faults.report("status", error)
            state = None
        if state is None:
            return Status()
        pending = {entry.id: entry.tool for entry in state.entries if entry.state == 0}
        return Status(state.turn_id, state.step_label, pending, None if guard._observing else state.stopped)

    async def astatus(self) -> Status:
        import asyncio

        return await asyncio.to_thread(self.status)

    async def astopped(self) -> Verdict | None:
        return (await self.astatus()).stopped

    async def aforget(self) -> None:
        import asyncio

        await asyncio.to_thread(self.forget)

    def check(
        self,
        tool: str,
        args: object = None,
        *,
        call_id: str | None = None,
        step: str | int | None = None,
        hints: object = None,
    ) -> Verdict:
        """Judge a call before it runs. `args` is a mapping or raw JSON text."""
        guard = self._guard
        if not guard._off:
            try:
                verdict, news = guard._store.update(
                    self._key, guard._referee.check, self._to_check(tool, args, call_id, step)
                )
                return verdict if news is None and not guard._observing else self._deliver(verdict, news)
            except Exception as error:
                guard._faults.report("check", error)
        return Verdict("allow", call_id or _UNGUARDED)

    async def acheck(
        self,
        tool: str,
        args: object = None,
        *,
        call_id: str | None = None,
        step: str | int | None = None,
        hints: object = None,
    ) -> Verdict:
        guard = self._guard
        if not guard._off:
            try:
                given = self._to_check(tool, args, call_id, step)
                return await self._adeliver(*await guard._store.aupdate(self._key, guard._referee.check, given))
            except Exception as error:
                guard._faults.report("check", error)
        return Verdict("allow", call_id or _UNGUARDED)

    def record(
        self,
        result: object,
        *,
        call_id: str | None = None,
        error: bool = False,
        tool: str | None = None,
        args: object = None,
        step: str | int | None = None,
        hints: object = None,
    ) -> Verdict:
        """Report a call's outcome, as the tool gave it. The verdict's message, if any, is advice to add."""
        guard = self._guard
        if not guard._off:
            try:
                verdict, news = guard._store.update(
                    self._key,
                    guard._referee.record,
                    self._to_record(result, error, call_id, tool, args, step),
                )
                return verdict if news is None and not guard._observing else self._deliver(verdict, news)
            except Exception as fault:
                guard._faults.report("record", fault)
        return Verdict("allow", call_id or _UNGUARDED)

    async def arecord(
        self,
        result: object,
        *,
        call_id: str | None = None,
        error: bool = False,
        tool: str | None = None,
        args: object = None,
        step: str | int | None = None,
        hints: object = None,
    ) -> Verdict:
        guard = self._guard
        if not guard._off:
            try:
                given = self._to_record(result, error, call_id, tool, args, step)
                return await self._adeliver(*await guard._store.aupdate(self._key, guard._referee.record, given))
            except Exception as fault:
                guard._faults.report("record", fault)
        return Verdict("allow", call_id or _UNGUARDED)

    def cancel(self, call_id: str) -> None:
        """Forget a call that something else kept from running."""
        self._update("cancel", self._guard._referee.cancel, _label(call_id))

    async def acancel(self, call_id: str) -> None:
        await self._aupdate("cancel", self._guard._referee.cancel, _label(call_id))

    @property
    def stopped(self) -> Verdict | None:
        """The verdict that ended this turn."""
        guard = self._guard
        try:
            ledger = None if guard._off or guard._observing else guard._store.read(self._key)
        except Exception as error:
            guard._faults.report("stopped", error)
            return None
        return ledger.stopped if ledger else None

    def forget(self) -> None:
        """Drop this conversation's state."""
        try:
            self._guard._store.drop(self._key)
        except Exception as error:
            self._guard._faults.report("forget", error)

    def wrap(self, function: _Tool, *, name: str | None = None) -> _Tool:
        """Guard a sync or async tool function. A refused call returns the guard's text instead of running."""
        from headway._wrapper import guarded  # It needs `inspect`, which is slow to import.

        return guarded(self, function, name)  # type: ignore[return-value]

    def _to_check(self, tool: str, args: object, call_id: object, step: object) -> tuple[object, ...]:
        call = prepare(self._guard._referee.profiles[tool], args)
        return call, None if call_id is None else _label(call_id), None if step is None else _label(step)

    def _to_record(
        self, result: object, error: bool, call_id: object, tool: str | None, args: object, step: object
    ) -> tuple[object, ...]:
        call = None if tool is None else prepare(self._guard._referee.profiles[tool], args)
        return text_bytes(result), bool(error), _label(call_id), call, None if step is None else _label(step)

    def _update(self, where: str, change: Callable[..., None], *args: object) -> None:
        try:
            if not self._guard._off:
                self._guard._store.update(self._key, change, args)
        except Exception as error:
            self._guard._faults.report(where, error)

    async def _aupdate(self, where: str, change: Callable[..., None], *args: object) -> None:
        try:
            if not self._guard._off:
                await self._guard._store.aupdate(self._key, change, args)
        except Exception as error:
            self._guard._faults.report(where, error)

    def _deliver(self, verdict: Verdict, tool: str | None) -> Verdict:
        if event := self._announce(verdict, tool):
            try:
                self._guard._store.log(event)
            except Exception as error:
                self._guard._faults.report("the store's log", error)
        return self._as_applied(verdict)

    async def _adeliver(self, verdict: Verdict, tool: str | None) -> Verdict:
        if event := self._announce(verdict, tool):
            try:
                await self._guard._store.alog(event)
            except Exception as error:
                self._guard._faults.report("the store's log", error)
        return self._as_applied(verdict)

    def _announce(self, verdict: Verdict, tool: str | None) -> Intervention | None:
        if tool is None:
            return None
        event = Intervention(
            kind="advice" if verdict.action == "allow" else "refusal" if verdict.action == "refuse" else "stop",
            conversation=self._id,
            agent=self._agent,
            tool=tool,
            call_id=verdict.call_id,
            rule=verdict.rule or "",
            count=verdict.count,
            reason=verdict.reason or "",
            message=verdict.message or "",
            observed=self._guard._observing,
            project=self._project,
        )
        for listener in self._guard._listeners:
            try:
                listener(event)
            except Exception as error:
                self._guard._faults.report("a listener", error)
        return event

    def _as_applied(self, verdict: Verdict) -> Verdict:
        return withheld(verdict) if self._guard._observing else verdict


def _label(value: object) -> str | None:
    """An id from a host, as text that any store can hold."""
    if type(value) is str and value.isascii():
        return value or None
    return None if value is None else printable(str(value))
