"""Any value as bytes, such that equal values give equal bytes in every process."""

from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType
from typing import Any, Final

import msgspec
from xxhash import xxh3_64_intdigest

OPAQUE: Final = b"<headway: opaque>"
"""Stands for an object whose content cannot be seen. Two such may differ, so what holds one matches nothing."""


def _fields(value: object) -> object:
    """Stand in for an object that JSON has no form for."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    kind = type(value)
    if isinstance(value, BaseException):
        return f"{kind.__name__}: {value}"
    if hasattr(kind, "model_fields"):
        return [kind.__name__, vars(value), getattr(value, "model_extra", None) or {}]
    if hasattr(kind, "tobytes"):  # Arrays and images.
        return [kind.__name__, f"[attachment {letters_of(value.tobytes()).decode()}]"]  # type: ignore[attr-defined]
    if isinstance(value, type | FunctionType | BuiltinFunctionType) and "<" not in value.__qualname__:
        return value.__qualname__
    # A repr may leave the content out. What `pickle` would save does not.
    try:
        saved: Any = value.__reduce_ex__(4)
        _, made_from, *state = saved
    except Exception:
        return OPAQUE.decode()
    content = [list(part) if isinstance(part, Iterator) else part for part in state if part is not None]
    return [kind.__name__, [part for part in made_from if part is not kind], *content]


def letters_of(data: bytes) -> bytes:
    """A digest in letters, because a run of digits or of hex would be taken for noise."""
    return str(xxh3_64_intdigest(data)).encode().translate(bytes.maketrans(b"0123456789", b"qrstuvwxyz"))


_encode = msgspec.json.Encoder(order="sorted", enc_hook=_fields).encode


def canonical(value: object) -> bytes:
    """JSON with sorted keys, or a look-alike where JSON cannot hold the value."""
    try:
        return _encode(value)
    except Exception:  # Too deep, circular, odd keys, lone surrogates, or an object's own code raised.
        return _flatten(value)


def text_bytes(value: object) -> bytes:
    """A result as the bytes to compare: text as it is, anything else in canonical form."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogatepass")
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    return b"" if value is None else canonical(value)


def printable(text: str) -> str:
    """The text without lone surrogates, which no store, log or provider accepts."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _flatten(root: object) -> bytes:
    """Walk without recursion. A container met again is written as the number of its first visit."""
    out: list[str] = []
    visits: dict[int, tuple[int, object]] = {}  # Holds each object, so that its id is not reused.
    stack = [root]
    while stack:
        value = stack.pop()
        if value is None or type(value) in (str, bytes, float, bool):
            out.append(repr(value))
        elif type(value) is int:
            out.append(str(value) if value.bit_length() < 1024 else hex(value))
        elif id(value) in visits:
            out.append(f"@{visits[id(value)][0]}")
        else:
            visits[id(value)] = (len(visits), value)
            children = _children(value)
            out.append(f"{type(value).__name__}[{len(children)}]")
            stack.extend(reversed(children))
    return text_bytes(" ".join(out))


def _children(value: object) -> list[object]:
    try:
        if isinstance(value, Mapping):
            return [part for pair in sorted(value.items(), key=lambda pair: canonical(pair[0])) for part in pair]
        if isinstance(value, set | frozenset):
            return sorted(value, key=canonical)
        if isinstance(value, list | tuple):
            return list(value)
        return [_fields(value)]
    except Exception:
        return [OPAQUE.decode()]
