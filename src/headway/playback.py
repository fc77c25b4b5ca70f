"""Private. Recorded events through the referee, as if the guard had been there."""

from collections.abc import Iterable, Iterator

from headway.core.calls import prepare
from headway.core.canonical import text_bytes
from headway.core.ledger import Ledger
from headway.core.messages import is_ours, without_advice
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
            result = event.result
            if isinstance(result, str):
                result = without_advice(result)
                if is_ours(result):  # A live guard refused it, so what it would have got is unknown.
                    yield event, Verdict("allow", event.id)
                    continue
            yield event, referee.record(ledger, text_bytes(result), event.error, event.id, None, None)[0]
        else:
            ledger.start_turn(None)
