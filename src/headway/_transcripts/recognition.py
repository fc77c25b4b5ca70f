"""Which format a file is in, by its content."""

from collections.abc import Iterable

from headway._transcripts import conversations
from headway._transcripts.formats import expected, known, row_formats
from headway._transcripts.interface import Dialect, Format, Row, Unrecognised
from headway._transcripts.wrappers import is_message

_MESSAGES = conversations.as_format(None)


def named(name: str) -> Format:
    format = known()[name]
    return conversations.as_format(format) if isinstance(format, Dialect) else format


def format_of(row: Row, current: Format | None = None) -> Format | None:
    """Message lists come last, as other formats hold things that look like them.

    Files of several formats can be joined, as by `cat`, so a row that is plainly another's ends the current one.
    """
    if current is None or current is _MESSAGES:
        return first_to_recognise(row, row_formats()) or current or first_to_recognise(row, [_MESSAGES])
    return first_to_recognise(row, [current, *row_formats()]) or (_MESSAGES if _is_whole_run(row) else current)


def first_to_recognise(row: Row, formats: Iterable[Format]) -> Format | None:
    for format in formats:
        try:
            if format.recognises(row):
                return format
        except (AttributeError, LookupError, TypeError, ValueError):  # Another format's row can have any shape.
            pass
    return None


def not_recognised(forced: str | None, cause: str | None = None) -> Unrecognised:
    return Unrecognised(f"not in {expected(forced)}" + (f"; {cause}" if cause else ""))


def _is_whole_run(row: Row) -> bool:
    messages = row.get("messages")
    return "type" not in row and isinstance(messages, list) and any(map(is_message, messages))
