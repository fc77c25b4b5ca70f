"""Masks what older releases stored. They kept the excerpts in states and notes in clear."""

from contextlib import suppress
from typing import Final

from msgspec import json
from msgspec.structs import replace

from headway._core.secrets import masked
from headway._core.state import Codec, DamagedStateError, NewerStateError, State

_FIRST_MASKED_VERSION: Final = 3
_CODEC: Final = Codec(excerpts=True)


def loaded(codec: Codec, data: bytes) -> State:
    state = codec.load(data)
    if data[0] < _FIRST_MASKED_VERSION:
        for entry in state.entries:
            if entry.answer and entry.answer.excerpt:
                entry.answer = replace(entry.answer, excerpt=masked(entry.answer.excerpt))
        if stop := state.stopped:
            state.stopped = replace(stop, message=stop.message and masked(stop.message), quote=None)
    return state


def masked_value(key: str, data: bytes) -> bytes:
    """A state or the proxy's notes. What cannot be read is left as it is."""
    with suppress(DamagedStateError, NewerStateError, ValueError):
        if not key.startswith("proxy/1/"):
            return _CODEC.dump(loaded(_CODEC, data))
        notes = json.decode(data, type=dict[str, dict[str, str] | int | str | None])
        for name, texts in notes.items():
            if isinstance(texts, dict):
                notes[name] = {place: masked(text) for place, text in texts.items()}
        return json.encode(notes)
    return data
