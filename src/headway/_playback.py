"""Private. Recorded events through the referee, as if the guard had been there."""

from collections.abc import Callable

from headway._core import family, turn
from headway._core.canonical import text_bytes
from headway._core.messages import MARK
from headway._core.profile import Prepared, Profiles
from headway._core.referee import Referee
from headway._core.state import State
from headway._core.verdict import Verdict
from headway._wire.events import Called, Changed, Event, Returned, TurnStarted, Waited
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


class Playback:
    """One agent's conversation. A sub-agent's is given that of the head of its family."""

    def __init__(self, referee: Referee, head: "Playback | None" = None) -> None:
        self.referee, self.state, self._head = referee, State(), head
        self.prepared = preparer(referee.profiles)

    def take(self, event: Event) -> Verdict | None:
        """The verdict on a call or a result. The referee itself drops the result of a call that it refused."""
        if isinstance(event, Called | Returned):
            return self._judged(event) if self._head is None else self._judged_in_family(event, self._head.state)
        if isinstance(event, TurnStarted):
            turn.start_turn(self.state, None, event.by)
        elif isinstance(event, Changed):
            turn.changed(self.state)
        elif isinstance(event, Waited):
            turn.waited(self.state, event.seconds)
        elif event.tokens:
            turn.spent(self.state, event.tokens)
        return None

    def _judged(self, event: Called | Returned) -> Verdict | None:
        if isinstance(event, Called):
            return self.referee.check(self.state, self.prepared(event), event.id, str(event.step))[0]
        result, wording = event.result, self.referee.settings.messages
        if isinstance(result, str) and MARK in result:
            result = without_advice(result, wording)
            if is_refusal(result, wording):  # A live guard refused it, so what it would have got is unknown.
                return None
        return self.referee.record(self.state, text_bytes(result), event.error, event.id, None, None)[0]

    def _judged_in_family(self, event: Called | Returned, head: State) -> Verdict | None:
        family.catch_up(self.state, id(self), family.join(head)[1])
        verdict = self._judged(event)
        family.share(head, family.change_made(self.state, event.id), id(self))
        return verdict
