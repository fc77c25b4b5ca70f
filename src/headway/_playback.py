"""Private. Recorded events through the referee, as if the guard had been there."""

from collections.abc import Callable, Iterable, Iterator

from headway._core.calls import Call, prepare
from headway._core.canonical import text_bytes
from headway._core.ledger import Ledger
from headway._core.messages import is_ours, without_advice
from headway._core.profile import Profiles
from headway._core.referee import Referee
from headway._core.verdict import Verdict
from headway._wire.events import Called, Event, Returned, TurnStarted


def preparer(profiles: Profiles) -> Callable[[Called], Call]:
    """For the calls of one run. Arguments that come again as the same JSON text are parsed only once."""
    known: dict[tuple[str, str], Call] = {}

    def prepared(event: Called) -> Call:
        if type(event.args) is not str:
            return prepare(profiles[event.tool], event.args)
        given = event.tool, event.args
        return known.get(given) or known.setdefault(given, prepare(profiles[event.tool], event.args))

    return prepared


def play(referee: Referee, ledger: Ledger, events: Iterable[Event]) -> Iterator[tuple[Called | Returned, Verdict]]:
    """Each call and result with its verdict. The referee itself drops the result of a call that it refused."""
    prepared = preparer(referee.profiles)
    for event in events:
        if isinstance(event, Called):
            yield event, referee.check(ledger, prepared(event), event.id, str(event.step))[0]
        elif isinstance(event, Returned):
            result = event.result
            if isinstance(result, str):
                result = without_advice(result)
                if is_ours(result):  # A live guard refused it, so what it would have got is unknown.
                    yield event, Verdict("allow", event.id)
                    continue
            yield event, referee.record(ledger, text_bytes(result), event.error, event.id, None, None)[0]
        elif isinstance(event, TurnStarted) and event.afresh:
            ledger.start_turn(None)
