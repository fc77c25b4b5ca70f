"""What every reader yields."""

from typing import Literal

from msgspec import Struct

By = Literal["person", "schedule", "event", "host"]


class TurnStarted(Struct, frozen=True):
    """A message to the model that is no tool's result."""

    by: By | None = None
    """As in `Conversation.start_turn`. None where the record does not say."""

    @property
    def afresh(self) -> bool:
        """Whether the history starts again. The host's own messages and events carry the turn on."""
        return self.by not in ("event", "host")


class Responded(Struct, gc=False):
    """One model response, even an empty one. It comes before its calls."""

    number: int
    """Counts the run's responses from 1."""
    text: str = ""
    reasoning: str = ""
    tokens: int | None = None
    """Input and output tokens."""
    called: bool = False
    """Whether it made a call."""


class Called(Struct, frozen=True):
    id: str
    """Pairs the call with its result. Unique within its step."""
    tool: str
    args: object
    step: int
    """The same for all the calls of one model response."""


class Returned(Struct, frozen=True):
    id: str
    result: object
    error: bool = False


class Changed(Struct, frozen=True):
    """Something else changed the world, such as a sub-agent's edit."""


class Waited(Struct, frozen=True):
    """The agent waited without a call that shows it."""

    seconds: float


Event = TurnStarted | Responded | Called | Returned | Changed | Waited
