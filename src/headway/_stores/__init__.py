"""Private. Where ledgers live, chosen by URL."""

from importlib import import_module

from headway._core.state import Codec
from headway._stores.base import Store

_MODULES = {
    "memory": "memory",
    "sqlite": "sqlite",
    **dict.fromkeys(("redis", "rediss", "valkey", "valkeys"), "redis"),
}


def open_store(url: str | None, codec: Codec) -> Store:
    """Fails only on a URL that can never work. A store that is down is a fault of each call instead."""
    url = url or "memory://"
    scheme, separator, _ = url.partition("://") if isinstance(url, str) else ("", "", "")
    if scheme not in _MODULES or not separator:
        raise ValueError(f"store: the URL must start with one of {', '.join(f'{name}://' for name in _MODULES)}")
    store: Store = import_module(f"headway._stores.{_MODULES[scheme]}").from_url(url, codec)
    return store
