"""A live request's events, grouped into steps that point back into its body so that it can be edited."""

from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from headway._core.canonical import canonical
from headway._wire.events import By, Called, Responded, Returned, TurnStarted
from headway._wire.fields import Row, label, text_of, words_in
from headway._wire.request import Call
from headway._wire.senders import OPENCLAW_CONTEXT, Sender
from headway._wire.timeline import Timeline

_STRAY: Final = "stray"
_OF_THE_MODEL: Final = (Responded, Called)


class Result(Struct, gc=False):
    id: str
    text: str
    error: bool
    source: Row
    call: int | None
    """Its call's place in the step. None if only the provider has the call."""


class Step(Struct, gc=False):
    """A model response, and all that the model was given before the next. A history's first step has no response."""

    text: str = ""
    calls: list[Call] = []
    results: list[Result] = []
    then: list[By | None] = []
    """Who began a turn after it."""
    prompt: str | None = None
    """What a person said after it."""
    digest: str = ""
    """Of its turn, from the prompt up to its own results."""

    def forget_the_last_message(self) -> None:
        self.then.pop()
        if None not in self.then:
            self.prompt = None

    @property
    def place(self) -> str:
        """The digest, with the messages that followed."""
        if self.prompt is not None:
            return digest(self.prompt)
        return self.digest + "".join(map(str, self.then)) if self.then else self.digest


def digest(*parts: object) -> str:
    return xxh3_128_hexdigest(canonical(parts))


class History(Timeline):
    """Calls that the provider ran itself are left out, as nothing can be done about them."""

    def __init__(self, host: str | None) -> None:
        super().__init__(host)
        self._sources: dict[int, tuple[str, Row]] = {}
        self._prompts: dict[int, str] = {}
        """Both by the event's index."""
        self._compaction_at = -1
        self.is_openclaws = False
        """It sends no header of its own."""

    def call(self, recorded_id: object, tool: object, args: object, source: Row | None = None) -> None:
        if source is not None:
            self._sources[len(self.events)] = label(recorded_id) or "", source
            super().call(recorded_id, tool, args)

    def answer(self, recorded_id: object, result: object, error: bool = False, source: Row | None = None) -> None:
        if source is not None:
            at = len(self.events)
            self._sources[at] = label(recorded_id) or "", source
            super().answer(recorded_id, result, error)
            if len(self.events) == at:
                self.events.append(Returned(_STRAY, result, error))

    def user_message(self, message: Mapping[str, Any]) -> None:
        self.is_openclaws |= OPENCLAW_CONTEXT in words_in(message.get("content"))
        super().user_message(message)

    def prompted(self, text: str) -> None:
        self._prompts[len(self.events)] = text
        super().prompted(text)

    def host_spoke(self, senders: set[Sender]) -> None:
        super().host_spoke(senders)
        if "compaction" in senders:
            self._compaction_at = self._responses

    @property
    def asks_for_compaction(self) -> bool:
        return self._compaction_at == self._responses

    def steps(self) -> list[Step]:
        steps = [step := Step()]
        places: dict[str, int] = {}
        for at, event in enumerate(self.events):
            if isinstance(event, _OF_THE_MODEL) and (step.results or step.then or len(steps) == 1):
                steps.append(step := Step())
                places = {}
            if isinstance(event, Responded):
                step.text += event.text
            elif isinstance(event, Called):
                id, source = self._sources[at]
                places[event.id] = len(step.calls)
                step.calls.append(Call(id, event.tool, event.args, source))
            elif isinstance(event, Returned):
                id, source = self._sources[at]
                step.results.append(Result(id, text_of(event.result), event.error, source, places.get(event.id)))
            elif isinstance(event, TurnStarted):
                step.then.append(event.by)
                if event.afresh:
                    step.prompt = (step.prompt or "") + self._prompts.get(at, "")
        if len(steps) > 1 and not (step.results or step.then):
            steps.pop()  # The opening of the response that is asked for.
        place = ""
        for step in steps:
            calls = [(call.tool, call.args) for call in step.calls]
            results = [(each.id if each.call is None else each.call, each.error, each.text) for each in step.results]
            step.digest = digest(place, calls or step.text, results)
            place = step.place
        return steps
