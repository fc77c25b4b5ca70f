"""Any value as bytes, such that equal values give equal bytes in every process."""

import re
from collections.abc import Mapping

import msgspec
from xxhash import xxh3_64_hexdigest


def _fields(value: object) -> object:
    """Stand in for an object that JSON has no form for."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    name = type(value).__name__
    if isinstance(value, BaseException):
        return f"{name}: {value}"
    kind = type(value)
    if kind.__repr__ is object.__repr__ or hasattr(kind, "model_fields"):
        slots = [slot for base in kind.__mro__ for slot in getattr(base, "__slots__", ()) if slot[:2] != "__"]
        extra = getattr(value, "model_extra", None) or {}
        return [
            name,
            getattr(value, "__dict__", {}),
            {slot: getattr(value, slot, None) for slot in slots},
            extra,
        ]
    if hasattr(kind, "tobytes"):  # Arrays and images: their repr leaves the data out.
        return [name, xxh3_64_hexdigest(value.tobytes())]  # type: ignore[attr-defined]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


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
        if names := getattr(value, "__dataclass_fields__", None) or getattr(value, "__struct_fields__", None):
            return [getattr(value, name) for name in names]
        return [_fields(value)]
    except Exception:  # The type's name has to do.
        return []
