"""The limits on input. docs/formats.md states them."""

from typing import Final

MOST_CHARACTERS: Final = 100_000_000
"""In one line, one document, or one item of a top-level array. A file may be any size."""
MOST_BRACKETS: Final = 3_000_000
"""Opening ones, in the same. An object takes 64 bytes of memory or more, however short its text."""
MOST_DEPTH: Final = 200
MOST_PROBLEMS: Final = 100
"""Reported one by one for a file. The rest are counted."""
MOST_UNKNOWN_ROWS: Final = 1000
"""Before the first row that shows the file's format."""
MOST_EMPTY_ROWS: Final = 100_000
"""Empty or bad, one after another. A few kilobytes can unpack to millions."""
MOST_OPEN_CONVERSATIONS: Final = 100
"""Interleaved in a log of requests. Beyond that, the one idle longest is taken to be over."""
MOST_HELD_SPAN_CHARACTERS: Final = 50_000_000
"""Of the spans of open traces. Beyond that, those idle longest are taken to be over."""
