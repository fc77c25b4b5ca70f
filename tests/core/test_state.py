"""The stored form of a conversation."""

import random

import msgspec
import pytest

from headway import Guard
from headway._core.state import Codec, DamagedStateError, NewerStateError
from tests.driving import drive, read, shell

CODEC = Codec(excerpts=True)


@pytest.fixture
def stored():
    guard = Guard()
    chat = guard.conversation("c")
    drive([read("a"), *[shell("make", "failed", True)] * 3], chat=chat)
    return CODEC.dump(guard._store.read(chat._key))


def test_it_has_a_version_and_named_fields_and_comes_back_whole(stored):
    fields = msgspec.msgpack.decode(stored[1:])
    assert (stored[0], fields["entries"][0]["tool"]) == (3, "read")
    assert "latest" not in fields
    assert CODEC.load(CODEC.dump(CODEC.load(stored))) == CODEC.load(stored)


def test_a_newer_format_is_known_as_such(stored):
    with pytest.raises(NewerStateError, match="format 4"):
        CODEC.load(b"\x04" + stored[1:])


def test_damaged_bytes_are_not_taken_for_a_newer_format(stored):
    noise = [random.Random(seed).randbytes(200) for seed in range(300)]
    older = [b"\x01" + stored[1:], b"\x01\x91\x91\x90", b"\x02\x90", b"\x02" + msgspec.msgpack.encode({"entries": [1]})]
    for damaged in [b"", b"garbage", b"\xff" * 40, b"\0" + stored[1:], stored[:-9], *older, *noise]:
        with pytest.raises(DamagedStateError):
            CODEC.load(damaged)
