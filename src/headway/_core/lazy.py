"""Facts that are worked out only if someone asks.

Most calls are new and are never looked at again, so most of their facts are never needed. Each fact depends only on
what was given when its object was made. So it is the same whether it is read early, late, or just before it is stored.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct

_Value = TypeVar("_Value")
_Facts = TypeVar("_Facts", bound=Struct)


class lazy(Generic[_Value]):
    """A property worked out once. Unlike `functools.cached_property` it has no lock, which a fork could keep."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: object = None) -> _Value:
        value = self._compute(instance)
        setattr(instance, self._name, value)
        return value


def facts_of(kind: type[_Facts], reader: object) -> _Facts:
    """Ask a reader for each field of `kind`. What comes back can be stored, and holds none of the reader's text."""
    if isinstance(reader, kind):
        return reader
    return kind(**{name: getattr(reader, name) for name in kind.__struct_fields__})
