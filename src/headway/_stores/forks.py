"""Brings locks and connections to rest around a fork, as in a pre-forking server or `multiprocessing`."""

import os
from _thread import allocate_lock
from _weakref import ref  # weakref.ref, without the import of weakref.
from typing import Final, Protocol


class Watched(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self) -> None:
        """Called in both the parent and the child."""


_watched: "Final[set[ref[Watched]]]" = set()
_at_rest: Final[list[Watched]] = []
_forking: Final = allocate_lock()


def watch_forks(item: Watched) -> None:
    with _forking:
        _watched.add(ref(item, _watched.discard))


def _before() -> None:
    _forking.acquire()
    for reference in _watched.copy():
        if (item := reference()) is not None:
            item.before_fork()
            _at_rest.append(item)


def _after() -> None:
    while _at_rest:
        _at_rest.pop().after_fork()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after)
