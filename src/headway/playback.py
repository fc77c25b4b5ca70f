"""Private. Recorded events through the referee, as if the guard had been there."""

from collections.abc import Iterable, Iterator

from headway.core.calls import prepare
from headway.core.canonical import text_bytes
from headway.core.ledger import Ledger
from headway.core.messages import without_advice
from headway.core.referee import Referee
from headway.core.verdict import Verdict
from headway.transcripts.events import Called, Event, Returned


def play(referee: Referee, ledger: Ledger, events: Iterable[Event]) -> Iterator[tuple[Called | Returned, Verdict]]:
    """Each call and result with its verdict. The referee itself drops the result of a call that it refused."""
    for event in events:
        if isinstance(event, Called):
            call = prepare(referee.profiles[event.tool], event.args)
            yield event, referee.check(ledger, call, event.id, str(event.step))[0]
        elif isinstance(event, Returned):
            result = without_advice(event.result) if isinstance(event.result, str) else event.result
            yield event, referee.record(ledger, text_bytes(result), event.error, event.id, None, None)[0]
        else:
            ledger.start_turn(None)
