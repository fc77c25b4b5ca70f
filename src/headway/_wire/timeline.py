"""Builds a run's events, and pairs each result with its call."""

from collections.abc import Mapping
from typing import Any

from headway._wire.events import By, Called, Changed, Event, Responded, Returned, TurnStarted, Waited
from headway._wire.fields import attachments_in, is_set, label, text_of


class Timeline:
    """Recorded ids can be missing, reused in every step or all alike, so each call gets an id of our own."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._calls = self._responses = 0
        self.response: Responded | None = None
        """The response being read, until the model is next given something."""
        self._step_is_new = True
        self._tokens: int | None = None
        self._step_start = self._oldest = 0
        """The number of this step's first call, and of its first that may be unanswered."""
        self._unanswered: dict[str | None, list[int]] = {}
        self._answered: set[int] = set()

    def start_turn(self, by: By | None = None) -> None:
        self.events.append(TurnStarted(by))
        self.response = None

    def user_message(self, message: Mapping[str, Any], *, beside_results: bool = False) -> None:
        """It starts a turn, unless it passes back a tool's picture: not every API takes one in the result itself."""
        last = self.events[-1] if self.events else None
        if isinstance(last, Returned) and (pictures := attachments_in(message.get("content"))):
            self.events[-1] = Returned(last.id, text_of(last.result) + pictures, last.error)
        elif not beside_results:
            self.start_turn("host" if is_set(message.get("synthetic")) else None)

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

    def start_step(self, tokens: int | None = None) -> None:
        self._step_is_new = True
        self._tokens = tokens

    def call(self, recorded_id: object, tool: object, args: object) -> None:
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
            self._unanswered[key] = [number]
        name = tool if type(tool) is str else label(tool) or ""
        self.events.append(Called(str(number), name, args, self._step_start, self._tokens))
        self._tokens = None

    def answer(self, recorded_id: object, result: object, error: bool = False) -> None:
        """A result whose id no call has goes to the latest step's first unanswered call. A second one is dropped."""
        alike = self._unanswered.get(recorded_id if type(recorded_id) is str else label(recorded_id))
        if alike is None:
            while self._oldest in self._answered:
                self._oldest += 1
            alike = [self._oldest] if self._oldest < self._calls else []
        while alike:
            number = alike.pop(0)
            if number not in self._answered:
                self._answered.add(number)
                self.events.append(Returned(str(number), result, error))
                return
