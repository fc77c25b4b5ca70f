"""Judging a call from the messages alone."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from headway._core.referee import Referee
from headway._core.verdict import Verdict, withheld
from headway._faults import FaultLog
from headway._policy import Policy

_faults = FaultLog()


def judge(messages: Iterable[Any], tool: str, args: object = None, *, policy: Policy | None = None) -> Verdict:
    """Judge the next call of a message list, in any model API that Headway reads, keeping no state.

    The list may already hold the assistant message that makes the call, and results of its earlier calls.
    If it cannot be read, the call is allowed, and the verdict's `reason` and the log say why.
    """
    settings = (policy or Policy())._settings
    verdict = Verdict("allow", "")
    try:
        if settings.mode != "off":
            verdict = replace(_replayed(Referee(settings), messages, tool, args), call_id="")
    except Exception as error:
        _faults.report("judge", error)
        verdict = Verdict("allow", "", reason=f"the messages could not be read: {error}")
    return withheld(verdict) if settings.mode == "observe" else verdict


def _replayed(referee: Referee, messages: Iterable[Any], tool: str, args: object) -> Verdict:
    # Imported here so that a hook process does not load them.
    from headway._playback import Playback
    from headway._wire.events import Called, Returned, TurnStarted
    from headway._wire.histories import events_in

    events = events_in(messages)
    start = max((at for at, each in enumerate(events) if isinstance(each, TurnStarted) and each.afresh), default=0)
    playback, call = Playback(referee), referee.profiles.prepare(tool, args)
    unanswered: dict[str, Verdict | None] = {}
    step = None
    for event in events[start:]:
        verdict = playback.take(event)
        if isinstance(event, Returned):
            unanswered.pop(event.id, None)
        elif isinstance(event, Called):
            if event.step != step:
                unanswered, step = {}, event.step
            if playback.prepared(event).call.key == call.call.key:
                unanswered[event.id] = verdict
    return next(iter(unanswered.values()), None) or referee.check(playback.state, call, None, "next")[0]
