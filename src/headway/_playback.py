"""Private. Recorded events through the referee, as if the guard had been there."""

from collections.abc import Callable, Iterable, Iterator

from headway._core import turn
from headway._core.canonical import text_bytes
from headway._core.messages import MARK
from headway._core.profile import Prepared, Profiles
from headway._core.referee import Referee
from headway._core.state import State
from headway._core.text import TextWatch
from headway._core.verdict import Verdict
from headway._wire.events import Called, Changed, Event, Responded, Returned, TurnStarted, Waited
from headway._wire.marks import is_refusal, without_advice


def preparer(profiles: Profiles) -> Callable[[Called], Prepared]:
    """For the calls of one run. Arguments that come again as the same JSON text are parsed only once."""
    known: dict[tuple[str, str], Prepared] = {}

    def prepared(event: Called) -> Prepared:
        if type(event.args) is not str:
            return profiles.prepare(event.tool, event.args)
        given = event.tool, event.args
        return known.get(given) or known.setdefault(given, profiles.prepare(event.tool, event.args))

    return prepared


def play(referee: Referee, state: State, events: Iterable[Event]) -> Iterator[tuple[Called | Returned, Verdict]]:
    """Each call and result with its verdict. The referee itself drops the result of a call that it refused."""
    prepared, wording = preparer(referee.profiles), referee.settings.messages
    for event in events:
        if isinstance(event, Called):
            yield event, referee.check(state, prepared(event), event.id, str(event.step))[0]
        elif isinstance(event, Returned):
            result = event.result
            if isinstance(result, str) and MARK in result:
                result = without_advice(result, wording)
                if is_refusal(result, wording):  # A live guard refused it, so what it would have got is unknown.
                    yield event, Verdict("allow", event.id)
                    continue
            yield event, referee.record(state, text_bytes(result), event.error, event.id, None, None)[0]
        elif isinstance(event, TurnStarted):
            turn.start_turn(state, None, event.by)
        elif isinstance(event, Changed):
            turn.changed(state)
        elif isinstance(event, Waited):
            turn.waited(state, event.seconds)


def play_response(referee: Referee, state: State, response: Responded) -> Verdict:
    """Judge a response's reasoning and text, and then the response itself if it made no call."""
    watch = TextWatch()
    watch.feed(response.reasoning, "reasoning")
    offset = watch.feed(response.text, "text")
    if offset is not None and referee.watches("text_repeat"):
        return referee.cut(state, offset)[0]
    return Verdict("allow", "") if response.called else referee.take_reply(state, watch.reply())[0]
