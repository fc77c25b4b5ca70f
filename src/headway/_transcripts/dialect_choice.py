"""A list of messages as a run, in whichever dialect it is written."""

import re
from collections.abc import Sequence
from typing import Final

from headway._transcripts.formats import dialects, expected
from headway._transcripts.formats.model_apis import CHAT as PLAIN
from headway._transcripts.interface import Dialect, Row, Unreadable
from headway._wire.events import Run
from headway._wire.fields import keyword

_OF_A_CALL: Final = re.compile(r"(tool|function)[-_]?(call|use|invocation)s?$|^tool-", re.IGNORECASE)


def run_of(id: str, messages: Sequence[Row], forced: Dialect | None) -> Run:
    dialect = dialect_of(messages, forced)
    # Calls in a shape that no dialect reads must not pass for a run with none, which has no loop.
    if dialect is None and any(map(_holds_a_call, messages)):
        raise Unreadable(f"its tool calls are not in {expected(forced.name if forced else None)}")
    dialect = dialect or forced or PLAIN
    return Run(id, dialect.events_of(messages), format=dialect.name)


def dialect_of(messages: Sequence[Row], forced: Dialect | None) -> Dialect | None:
    """None for messages that are plain text, as every dialect has them."""
    choices = [forced] if forced else dialects()
    return next((each for message in messages for each in choices if each.recognises(message)), None)


def _holds_a_call(message: Row) -> bool:
    parts = message.get("parts") or message.get("content")
    return any(
        _OF_A_CALL.search(keyword(part.get("type"))) or any(part[key] and _OF_A_CALL.search(key) for key in part)
        for part in [message, *(parts if isinstance(parts, list) else ())]
        if isinstance(part, dict)
    )
