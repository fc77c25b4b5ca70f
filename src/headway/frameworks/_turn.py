"""One agent's turn.

A turn starts afresh, so an adapter gives each its own ledger and drops it at the end. Runs then share
nothing even where the framework gives them one conversation id, as it does to forks and sub-agents, or none.
"""

import asyncio
from collections.abc import Iterable
from uuid import uuid4

from headway._core.verdict import Verdict
from headway._guard import Conversation, Guard
from headway.frameworks._shield import Shield

_shield = Shield("a framework adapter")


def new_id() -> str:
    return uuid4().hex


def ledger_of(guard: Guard, conversation: str | None, agent: str | None, turn: str) -> Conversation:
    """Listeners hear the conversation and the agent. The turn only sets the ledger apart."""
    chat = guard.conversation(conversation or turn, agent=agent)
    chat._key = f"{len(turn)}#{turn}{chat._key}"
    return chat


async def drop(chat: Conversation) -> None:
    with _shield:
        await asyncio.to_thread(chat.forget)


class Turn:
    """For a framework that shows a call, runs it and shows its result in separate hooks. No method raises."""

    def __init__(self, guard: Guard, conversation: str | None, agent: str | None, id: str | None = None) -> None:
        self._guard, self._agent = guard, agent
        self._chat = ledger_of(guard, conversation, agent, id or new_id())
        self._step = new_id()
        self._unanswered: dict[str, Verdict] = {}
        self.stop: Verdict | None = None

    def name_conversation(self, conversation: str) -> None:
        """For a framework that tells the name only once the turn is under way."""
        with _shield:
            named = self._guard.conversation(conversation, agent=self._agent)
            named._key, self._chat = self._chat._key, named

    def start_step(self) -> None:
        self._step = new_id()
        self._unanswered.clear()

    async def check(self, call_id: str, tool: str, args: object) -> None:
        with _shield:
            verdict = await self._chat.acheck(tool, args, call_id=call_id, step=self._step)
            self._unanswered[call_id] = verdict
            if verdict.action == "stop" and self.stop is None:
                self.stop = verdict

    async def check_step(self, calls: Iterable[tuple[str, str, object]]) -> None:
        """Judge a response's calls in the model's order, whatever order they will run in."""
        self.start_step()
        for call in calls:
            await self.check(*call)

    def awaits(self, call_id: str) -> bool:
        return call_id in self._unanswered

    def refusal(self, call_id: str) -> str | None:
        verdict = self._unanswered.get(call_id)
        return None if verdict is None or verdict.action == "allow" else verdict.message

    async def record(self, call_id: str, result: object, *, error: bool = False) -> str | None:
        """Report a call's result, and return any advice to add to it."""
        with _shield:
            self._unanswered.pop(call_id, None)
            return (await self._chat.arecord(result, call_id=call_id, error=error)).message
        return None

    async def cancel(self, call_id: str) -> None:
        with _shield:
            self._unanswered.pop(call_id, None)
            await self._chat.acancel(call_id)

    async def restart(self) -> None:
        with _shield:
            await self._chat.astart_turn()

    async def end(self) -> None:
        await drop(self._chat)
