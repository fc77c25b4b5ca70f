"""A store, for a caller that only has notes to `get` and `put`."""

from headway._core.state import Codec
from headway._stores import open_store
from headway._stores.base import Store


def open_notes(url: str | None) -> Store:
    return open_store(url, Codec(excerpts=True))
