"""A ledger as bytes: one byte of format version, then MessagePack."""

from typing import Final

import msgspec

from headway._core.evidence import Evidence
from headway._core.ledger import Ledger

State = Ledger
VERSION: Final = 1

_encode: Final = msgspec.msgpack.Encoder().encode
_decode: Final = msgspec.msgpack.Decoder(Ledger).decode


class NewerStateError(Exception):
    """The state was written by a newer Headway. It must be left as it is."""


class DamagedStateError(Exception):
    """The bytes are no ledger of any version."""


class Codec:
    def __init__(self, evidence: Evidence) -> None:
        self.seal = evidence.seal
        self.excerpts = evidence.profiles.settings.excerpts

    def dump(self, ledger: Ledger) -> bytes:
        self.seal(ledger)
        return bytes((VERSION,)) + _encode(ledger)

    def load(self, data: bytes) -> Ledger:
        if data and data[0] > VERSION:
            raise NewerStateError(f"the stored state has format {data[0]}, and this Headway reads up to {VERSION}")
        try:
            return _decode(memoryview(data)[1:])
        except ValueError as error:
            raise DamagedStateError(f"the stored state cannot be read: {error}") from None
