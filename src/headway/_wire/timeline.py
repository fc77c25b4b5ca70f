"""Builds a run's events, and pairs each result with its call."""

import re
from collections import deque
from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct

from headway._wire.events import By, Called, Changed, Event, Responded, Returned, TurnStarted, Waited
from headway._wire.fields import Row, attachments_in, is_set, label, text_of
from headway._wire.senders import Sender, sender_of

_ALIKE_STEPS: Final = 3


class _Remark(Struct):
    """A user message that came straight after a step's results."""

    response: int
    words: str
    """Less their numbers."""
    step: object
    """The calls and their results."""
    alike: int = 1
    """How many steps in a row have been this one, each with a remark."""


class Timeline:
    """Recorded ids can be missing, reused in every step or all alike, so each call gets an id of our own."""

    def __init__(self, host: str | None = None) -> None:
        self.host = host
        self.events: list[Event] = []
        self._calls = self._responses = 0
        self.response: Responded | None = None
        """The response being read, until the model is next given something."""
        self._step_is_new = True
        self._step_start = self._oldest = 0
        """The number of this step's first call, and of its first that may be unanswered."""
        self._unanswered: dict[str | None, deque[int]] = {}
        self._answered: set[int] = set()
        self._remark: _Remark | None = None

    def start_turn(self, by: By | None = None) -> None:
        self.events.append(TurnStarted(by))
        self.response = None

    def user_message(self, message: Mapping[str, Any]) -> None:
        """Start a turn, by whoever wrote the message. Any results in it have been given to `answer` already."""
        content, last = message.get("content"), self.events[-1] if self.events else None
        if isinstance(last, Returned) and (pictures := attachments_in(content)):
            # Not every API takes a tool's picture in the result itself.
            self.events[-1] = Returned(last.id, text_of(last.result) + pictures, last.error)
            return
        texts = [text_of([block]) for block in content] if isinstance(content, list) else [text_of(content)]
        senders = [sender_of(text, self.host) for text in texts]
        typed = "\n".join(text for text, sender in zip(texts, senders, strict=True) if sender is None)
        is_remark = typed and isinstance(last, Returned)
        if is_set(message.get("synthetic")) or (is_remark and self._is_routine(typed, len(texts))):
            self.start_turn("host")
        elif None in senders or not senders:
            self.prompted(typed)
        else:
            self.host_spoke(set(filter(None, senders)))

    def prompted(self, text: str) -> None:
        self.start_turn()

    def host_spoke(self, senders: set[Sender]) -> None:
        if "schedule" in senders:
            self.start_turn("schedule")
        elif senders & {"host", "compaction"} and "event" not in senders:
            self.start_turn("host")
        elif "event" in senders or (self.events and isinstance(self.events[-1], Responded)):
            self.start_turn("event")  # Context alone, after the model had finished, is what it was woken for.

    def _is_routine(self, text: str, blocks: int) -> bool:
        """Whether a program wrote this message after a result. A person may interrupt there too, even after each.

        But only a program says the same after one step and the next, or lets the very same step come again and again.
        """
        step: list[object] = [blocks]  # One more block may be a person's, joined to the program's.
        for event in reversed(self.events):
            if not isinstance(event, Called | Returned):
                break
            step.append((event.tool, event.args) if isinstance(event, Called) else event.result)
        earlier, remark = self._remark, _Remark(self._responses, re.sub(r"\d+", "", text), step)
        self._remark = remark
        if earlier is None or earlier.response != remark.response - 1:
            return False
        if earlier.step == remark.step:
            remark.alike = earlier.alike + 1
        return earlier.words == remark.words or remark.alike >= _ALIKE_STEPS

    def changed(self) -> None:
        self.events.append(Changed())

    def waited(self, seconds: float) -> None:
        self.events.append(Waited(seconds))

    def start_response(self, tokens: int | None = None, text: str = "", reasoning: str = "") -> Responded:
        """Steps are counted apart, by `start_step`: a server's own tools make several in one response."""
        self._responses += 1
        self.response = Responded(self._responses, text, reasoning, tokens)
        self.events.append(self.response)
        return self.response

    def say(self, text: str = "", reasoning: str = "") -> None:
        """Add to the response being read, or start one."""
        response = self.response or self.start_response()
        response.text += text
        response.reasoning += reasoning

    def start_step(self) -> None:
        self._step_is_new = True

    def call(self, recorded_id: object, tool: object, args: object, source: Row | None = None) -> None:
        """`source` is where a call for the client to run stands in the messages, for a subclass that edits them."""
        number = self._calls
        self._calls += 1
        if self.response:
            self.response.called = True
        if self._step_is_new:
            self._step_is_new, self._step_start, self._oldest = False, number, number
        key = recorded_id if type(recorded_id) is str else label(recorded_id)
        alike = self._unanswered.get(key)
        if alike and alike[0] >= self._step_start:
            alike.append(number)
        else:
            self._unanswered[key] = deque([number])
        name = tool if type(tool) is str else label(tool) or ""
        self.events.append(Called(str(number), name, args, self._step_start))

    def answer(self, recorded_id: object, result: object, error: bool = False, source: Row | None = None) -> None:
        """A result whose id no call has goes to the latest step's first unanswered call. A second one is dropped."""
        alike = self._unanswered.get(recorded_id if type(recorded_id) is str else label(recorded_id))
        if alike is None:
            while self._oldest in self._answered:
                self._oldest += 1
            alike = deque([self._oldest] if self._oldest < self._calls else ())
        while alike:
            number = alike.popleft()
            if number not in self._answered:
                self._answered.add(number)
                self.events.append(Returned(str(number), result, error))
                return
