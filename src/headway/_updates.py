"""Carries each change to a conversation's state through the store, and its verdict to the listeners.

It alone knows parents and sub-agents, and what a fault may have hidden. No fault gets past this file.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from time import time
from typing import Any, Final, Self

from xxhash import xxh3_64_intdigest

from headway._core import family, tally, turn
from headway._core.canonical import printable
from headway._core.referee import Decision, Referee
from headway._core.state import Codec, Family, State
from headway._core.verdict import Intervention, Verdict, withheld
from headway._faults import FaultLog
from headway._listening import Listeners
from headway._policy import Policy
from headway._stores import open_store
from headway._stores.base import Store

Change = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function of the state, and its other arguments."""
_Update = tuple[Store, str, Callable[..., Any], tuple[Any, ...]]

_UNGUARDED: Final = "headway-unguarded"
_OF_CALLS: Final = ("check", "record")
_MOST_ANCESTORS: Final = 8


class GuardBase:
    """What a guard's conversations share."""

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


class ConversationBase:
    """Where one conversation is kept, and how it is changed."""

    def __init__(
        self,
        guard: GuardBase,
        id: str,
        agent: str | None,
        scope: str | None = None,
        project: str | None = None,
        parent: "ConversationBase | None" = None,
    ) -> None:
        self._guard = guard
        self._id = printable(str(id))
        self._agent = None if agent is None else printable(str(agent))
        self._project = label(project)
        self._is_heard, self._is_retold = True, False
        # The lengths keep ("a/b", None) apart from ("a", "b").
        self._key = f"{len(self._id)}:{self._id}" + ("" if agent is None else f"/{self._agent}")
        if scope := label(scope):
            self._key = f"{len(scope)}#{scope}{self._key}"
        is_its_own = parent is not None and parent._guard is guard and parent._key == self._key
        self._parent = None if is_its_own else parent

    def missed(self) -> None:
        """Something was kept from the guard. It may have been an edit, so no refusal will rest on its absence."""
        self._make_up(turn.missed, ())
        if self._parent is not None:
            self._parent.missed()

    def retold(self) -> Self:
        """The same history, for calls that the guard has been told of before. They are heard, but not counted again."""
        from copy import copy  # A hook has no use for it.

        again = copy(self)
        again._is_retold = True
        return again

    def _apply(self, where: str, make_change: Callable[..., Change], *given: Any) -> Any:
        """Change the state. None if the guard is off, or had a fault."""
        guard, change = self._guard, None
        if guard._off:
            return None
        try:
            function, args = change = make_change(*given)
            if guard._in_memory and self._parent is None:  # There are no counts to keep, and nobody to tell.
                return guard._store.update(self._key, function, args)
            updates, result = self._updates(where, change), None
            while True:
                store, key, function, args = updates.send(result)
                result = store.update(key, function, args)
        except StopIteration as done:
            return done.value
        except BaseException as error:
            self._lost(where, error, change)
        return None

    async def _aapply(self, where: str, make_change: Callable[..., Change], *given: Any) -> Any:
        if self._guard._off:
            return None
        change = None
        try:
            updates, result = self._updates(where, change := make_change(*given)), None
            while True:
                store, key, function, args = updates.send(result)
                result = await store.aupdate(key, function, args)
        except StopIteration as done:
            return done.value
        except BaseException as error:
            self._lost(where, error, change)
        return None

    def _updates(self, where: str, change: Change) -> Generator[_Update, Any, Any]:
        """The updates that one change takes. It does no I/O, so blocking and async code run the same ones."""
        if not self._guard._in_memory:  # A shared store keeps counts for `headway stats`.
            teller = tally.Teller(self._guard._referee, self._project, time(), self._is_heard, self._is_retold)
            change = tally.counted, (teller, *change)
        if self._parent is None or where not in _OF_CALLS:
            return (yield self._guard._store, self._key, *change)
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

    def _head(self) -> "ConversationBase":
        return self if self._parent is None else self._parent._head()

    def _lost(self, where: str, error: BaseException, change: Change | None) -> None:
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


def as_given(change: Callable[..., Any], *args: object) -> Change:
    return change, args


def label(value: object) -> str | None:
    """An id from a host, as text that any store can hold."""
    if value is None:
        return None
    return (value or None) if type(value) is str and value.isascii() else printable(str(value))
