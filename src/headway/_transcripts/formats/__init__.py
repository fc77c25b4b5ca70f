"""A module for each format. One that defines `FORMAT` is found without being listed."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from headway._hosts import NAMES
from headway._transcripts.interface import Dialect, Format


@cache
def known() -> dict[str, Format | Dialect]:
    names = [f"{__name__}.{module.name}" for module in iter_modules(__path__)]
    names += [f"headway._hosts.{host.replace('-', '_')}.transcript" for host in NAMES]
    modules = map(import_module, sorted(names, key=lambda name: name.removesuffix(".transcript").rpartition(".")[2]))
    return {module.FORMAT.name: module.FORMAT for module in modules if hasattr(module, "FORMAT")}


def expected(forced: str | None) -> str:
    """For a message about input that is in some other format."""
    return f"the {forced} format" if forced else f"a known format ({', '.join(sorted(known()))})"


@cache
def row_formats() -> list[Format]:
    return [each for each in known().values() if isinstance(each, Format)]


@cache
def dialects() -> list[Dialect]:
    return [each for each in known().values() if isinstance(each, Dialect)]
