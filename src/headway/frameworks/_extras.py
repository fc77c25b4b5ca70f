"""Says which extra to install when a framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:  # A release that is too old fails here too.
        message = f"This adapter needs its framework: pip install 'headway[{extra}]' ({error})"
        raise type(error)(message, name=error.name) from error
