"""Where conversations are kept, chosen by URL."""

from importlib import import_module
from types import ModuleType
from typing import Final

from headway._core.state import Codec
from headway._core.tally import Counts, Loop
from headway._stores.base import Store
from headway._stores.counts import Calls, Known, known_by, loops_in
from headway._stores.log import Logged, masked_anew

_REDIS_SCHEMES: Final = ("redis", "rediss", "valkey", "valkeys")
_MODULES: Final = {
    "memory": "memory",
    "sqlite": "sqlite",
    **{scheme + layout: "redis" for layout in ("", "+sentinel", "+cluster") for scheme in _REDIS_SCHEMES},
}


def open_store(url: str | None, codec: Codec) -> Store:
    """Fails only on a URL that can never work. A store that is down is a fault of each call instead."""
    url = url or "memory://"
    store: Store = _module_for(url).from_url(url, codec)
    return store


def read_log(url: str) -> list[Logged]:
    """A store's interventions, oldest first. It writes nothing."""
    return list(map(masked_anew, _shared(url).read_log(url, -1)))


def read_uncounted(url: str) -> list[Logged]:
    """The part of the log from before there were counts. Such entries have no key, and come first."""
    is_there = any(entry.key is None for entry in _shared(url).read_log(url, 1))
    return [entry for entry in read_log(url) if entry.key is None] if is_there else []


def read_counts(url: str, since: float = 0) -> tuple[Calls, list[Loop]]:
    """The calls, and the loops, oldest first. It writes nothing."""
    calls, records = _shared(url).read_counts(url, since)
    return calls, [loop for loop in loops_in(records) if loop.began >= since]


def conversations(url: str) -> list[Known]:
    """Those that have not expired. It writes nothing."""
    return [known for key, project in _shared(url).read_keys(url) if (known := known_by(key, project))]


def mark_allowed(url: str, entry: Logged) -> None:
    """Note in the log and in the counts that a person overruled this entry."""
    overruled = Loop(entry.incident or "", entry.time, overruled=True)
    _shared(url).mark_allowed(url, entry, Counts(entry.time, entry.project, 0, [overruled]))


def _shared(url: str) -> ModuleType:
    if url.startswith("memory://"):
        raise ValueError("a store in memory keeps no log and no counts; use SQLite or Redis, or a listener")
    return _module_for(url)


def _module_for(url: str) -> ModuleType:
    scheme, separator, _ = url.partition("://") if isinstance(url, str) else ("", "", "")
    if scheme not in _MODULES or not separator:
        plain = ", ".join(f"{name}://" for name in _MODULES if "+" not in name)
        raise ValueError(f"store: the URL must start with one of {plain}, redis+sentinel:// or redis+cluster://")
    return import_module(f"headway._stores.{_MODULES[scheme]}")
