"""Where a request stands in its conversation, and what the guard has yet to be told of that history."""

from typing import Final

from msgspec import Struct, json
from xxhash import xxh3_128_hexdigest

from headway._core.canonical import canonical
from headway._core.verdict import Status, Verdict
from headway._guard import Conversation, Guard
from headway._proxy.clients import Client, brings_event, prompt_in
from headway._proxy.edits import REFUSED, refusal_in
from headway._wire.fields import attachments_in, decoded, new_id, text_of, words_in
from headway._wire.request import Call, Result, Step, plain_id

_STEPS_TO_CATCH_UP: Final = 8
"""Of a turn that the store does not know. Enough to find a plain loop, and few enough to cost little."""


class Marks(Struct, omit_defaults=True):
    """Stored as the turn's id, so that every proxy sees them and they end with the turn."""

    name: str
    stronger: bool = False
    summed_up: bool = False
    replied: str = ""
    """The latest step with no call that the guard was told of. A retry must not count it again."""


def digest(*parts: object) -> str:
    return xxh3_128_hexdigest(canonical(parts))


def ids_of(step: Step) -> list[str]:
    return sorted(plain_id(each.id) for each in step.calls or step.results)


class Turn:
    def __init__(self, guard: Guard, client: Client, steps: list[Step], previous: str | None) -> None:
        """`previous` is the response that the provider is to go on from, in which case the steps are only the last."""
        self._guard, self._client, self.steps, self._previous = guard, client, steps, previous
        prompts = ((at, prompt_in(steps[at])) for at in reversed(range(len(steps))) if steps[at].messages)
        self._start, self._prompt = next((each for each in prompts if each[1]), (0, None))
        self._is_new = self._prompt is not None and self._start == len(steps) - 1
        self.marks = Marks(client.turn or (digest(self._prompt) if self._prompt else ""))
        self.step = self._label(len(steps))
        """Names the response that is asked for. A retry has the same."""
        self.advice: list[tuple[Result, str]] = []
        self.id: str | None = None
        self.chat = self._conversation(new_id("unnamed-"))

    async def report(self, linked: str | None) -> Verdict | None:
        """Find the conversation, tell the guard what has happened since the last request, and give any stop."""
        self.id = self._conversation_id(linked)
        if self.id is None:
            return None
        self.chat = self._conversation(self.id)
        if self._is_new and not self._client.turn:
            await self.start_afresh()
            return None
        status = await self.chat.astatus()
        stored = json.decode(status.turn, type=Marks) if status.turn else None
        is_same = stored is not None and self.marks.name in ("", stored.name)
        if stored and is_same and not self._has_gone_back(status, stored):
            self.marks = stored
            if self._has_seen_every_call(status):
                return await self._go_on(status)
        await self.start_afresh()
        is_under_way = is_same or not (self._client.turn and self.steps[-1].messages)
        return await self._catch_up() if is_under_way else None

    async def name_by(self, calls: list[Call]) -> None:
        """A turn that has no name is known by its prompt and its first response, as many users may share a prompt."""
        self.id = digest(self._prompt, ids_of(Step(calls=calls)))
        self.chat = self._conversation(self.id)
        await self.start_afresh()

    async def start_afresh(self) -> None:
        await self.chat.astart_turn()  # The same prompt again has the same marks, which alone would start nothing.
        await self.save_marks()

    async def save_marks(self) -> None:
        await self.chat.astart_turn(json.encode(self.marks).decode(), by="host")

    def _conversation(self, id: str) -> Conversation:
        return self._guard.conversation(id, agent=self._client.agent, scope=self._client.scope)

    def _conversation_id(self, linked: str | None) -> str | None:
        if self._client.conversation or self._is_new:
            return self._client.conversation
        if self._previous:
            return linked or digest(self._previous)
        for first in self.steps[self._start + 1 :]:
            return digest(self._prompt, ids_of(first) or words_in(first.content))
        return None

    def _label(self, length: int) -> str:
        return f"{length} {digest(ids_of(self.steps[length - 1]), self._previous)}"

    def _has_gone_back(self, status: Status, stored: Marks) -> bool:
        """A person has rewound, or the same job runs again. Compaction is no such case, and leaves no prompt."""
        if self._client.turn or self._previous or self._prompt is None:
            return False
        return any(int(label.partition(" ")[0]) > len(self.steps) for label in (status.step, stored.replied) if label)

    def _has_seen_every_call(self, status: Status) -> bool:
        """Not if some steps went by another way. An unseen edit could lead to a wrong refusal."""
        if status.step in (None, self.step) or self._previous:
            return True
        if status.stopped or self._guard.policy.mode == "observe":  # The guard counts no steps after a stop.
            return True
        for at in range(len(self.steps) - 1, self._start, -1):
            if status.step == self._label(at):
                return True
            if not all(map(self._client.is_wait, self.steps[at].calls)):
                return False
        return True

    async def _go_on(self, status: Status) -> Verdict | None:
        last, stop = self.steps[-1], status.stopped
        if status.step == self.step:  # A retry: the client never ran the calls of the first try.
            for call_id in status.pending:
                await self.chat.acancel(call_id)
            return stop
        was_cut = stop is not None and stop.rule == "text_repeat"
        is_asked_again = was_cut and last.results and not any(call.tool == REFUSED for call in last.calls)
        stop = await self._record(len(self.steps) - 1, status) or stop
        if is_asked_again or brings_event(last):
            await self.chat.astart_turn(by="event")
            return None
        return stop

    async def _catch_up(self) -> Verdict | None:
        stop = None
        for at in range(max(self._start + 1, len(self.steps) - _STEPS_TO_CATCH_UP), len(self.steps)):
            if stop:  # The agent went on from there, perhaps to better things.
                await self.start_afresh()
            self.advice.clear()  # The model has read the earlier results without it.
            stop = await self._record(at, None)
        return stop

    async def _record(self, at: int, status: Status | None) -> Verdict | None:
        """Report one step, and give any stop. With no status, the guard has not seen its calls either."""
        step, stop = self.steps[at], None
        if not step.calls and not step.results:
            return await self._record_reply(at)
        calls = {call.id: call for call in step.calls}
        for result in step.results:
            verdict = await self._record_result(at, calls.get(result.id), result, status)
            if verdict and verdict.action == "stop":
                stop = verdict
            elif verdict and verdict.message:
                self.advice.append((result, verdict.message))
        return stop

    async def _record_reply(self, at: int) -> Verdict | None:
        """A reply with no call is judged only now that the host has asked for more."""
        label = self._label(at + 1)
        if self.steps[at].content is None and (self._previous or self._client.refers_to_items):
            return None  # Only the provider has its text.
        if self.marks.replied == label:
            return None
        self.marks.replied = label
        await self.save_marks()
        response = self.chat.response()
        await response.afeed(words_in(self.steps[at].content))
        verdict = await response.aend()
        return verdict if verdict.action == "stop" else None

    async def _record_result(self, at: int, call: Call | None, result: Result, status: Status | None) -> Verdict | None:
        step, chat = self.steps[at], self.chat
        text = self._client.cleaned(result.content)
        if result is step.results[-1]:  # Some APIs take a tool's picture only in a message after its result.
            text += "".join(attachments_in(message.get("content")) for message in step.messages)
        for pending in status.pending if status else ():
            if plain_id(pending) == plain_id(result.id):
                return await chat.arecord(text, call_id=pending, error=result.error)
        if call is None:
            return None
        if (seconds := self._client.seconds_waited(call, result.content)) is not None:
            await chat.awaited(seconds)
        elif status is None and (refusal := refusal_in(call)):
            was = refusal[1]
            args = decoded(was.get("arguments", was.get("input")))
            await chat.acheck(text_of(was.get("name")), args, call_id=call.id, step=self._label(at))
        elif status is None or self._client.is_wait(call):
            return await chat.arecord(
                text, call_id=call.id, error=result.error, tool=call.tool, args=call.args, step=self._label(at)
            )
        return None
