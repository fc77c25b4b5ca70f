"""Which format a file is in, by its content."""

from contextlib import suppress

from headway.transcripts import conversations
from headway.transcripts.formats import known, row_formats
from headway.transcripts.interface import Dialect, Format, Row, Unreadable


def candidates(format: str | None) -> list[Format]:
    """Message lists come last, as other formats hold things that look like them."""
    if format is None:
        return [*row_formats(), conversations.as_format(None)]
    chosen = known()[format]
    return [conversations.as_format(chosen) if isinstance(chosen, Dialect) else chosen]


def format_of(row: Row, formats: list[Format]) -> Format | None:
    for format in formats:
        with suppress(AttributeError, LookupError, TypeError):  # Another format's row can have any shape.
            if format.recognises(row):
                return format
    return None


def not_recognised(format: str | None, cause: str | None = None) -> Unreadable:
    expected = f"the {format} format" if format else f"a known format ({', '.join(sorted(known()))})"
    return Unreadable(f"not in {expected}; {cause}" if cause else f"not in {expected}")
