"""What every reader yields."""

from msgspec import Struct


class TurnStarted(Struct, frozen=True):
    """A message from a person or a scheduled job."""


class Called(Struct, frozen=True):
    id: str
    """Pairs the call with its result. Unique within its step."""
    tool: str
    args: object
    step: int
    """The same for all the calls of one model response."""
    tokens: int | None = None
    """Input and output tokens of that response, on its first call only."""


class Returned(Struct, frozen=True):
    id: str
    result: object
    error: bool = False


Event = TurnStarted | Called | Returned


class Run(Struct):
    """One agent's history. A sub-agent is a run of its own."""

    id: str
    events: list[Event]
    parent: str | None = None
    source: str = ""
    """The file that it came from. Filled in by `reading`, as is the format's name."""
    format: str = ""


class Problem(Struct, frozen=True):
    """Input that could not be read."""

    path: str
    line: int | None
    message: str
    unrecognised: bool = False
    """The whole file is in no known format."""

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.line is None else f"{self.path}:{self.line}: {self.message}"
