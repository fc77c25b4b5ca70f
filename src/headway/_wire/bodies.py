"""JSON as model servers and their clients really write it, read and written again without changing a value."""

import json
from decimal import Decimal
from typing import Any, Final

import msgspec

MOST_VALUES: Final = 2_000_000
"""Parsed, a list of `{}` takes 25 times its size. No model's context holds this many commas and brackets."""


class TooLargeError(ValueError):
    pass


def parse(data: bytes) -> Any:
    """Raises a ValueError for what cannot be read."""
    if len(data) > MOST_VALUES and sum(map(data.count, (b",", b"{", b"["))) > MOST_VALUES:
        raise TooLargeError(f"has over {MOST_VALUES:,} commas and brackets")
    try:
        try:
            return _decode(data)
        except ValueError:  # Servers in Python write `-Infinity`, and those in JavaScript half of a surrogate pair.
            return json.loads(data, parse_float=_number, parse_constant=lambda word: msgspec.Raw(word.encode()))
    except (RecursionError, ArithmeticError):
        raise ValueError("the JSON is nested too deeply, or has a number out of all range") from None


def dump(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        if isinstance(value, dict):
            return b"{%s}" % b",".join(b"%s:%s" % (dump(key), dump(each)) for key, each in value.items())
        return b"[%s]" % b",".join(map(dump, value)) if isinstance(value, list) else json.dumps(value).encode()


def _number(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    near = float(text)
    return near if repr(near) == text or Decimal(repr(near)) == Decimal(text) else Decimal(text)


_decode = msgspec.json.Decoder(float_hook=_number).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
