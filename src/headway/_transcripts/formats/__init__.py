"""A module for each format. One that defines `FORMAT`, or a list of `FORMATS`, is found without being listed."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from headway._hosts import NAMES
from headway._transcripts.interface import Dialect, Format


@cache
def known() -> dict[str, Format | Dialect]:
    names = [f"{__name__}.{module.name}" for module in iter_modules(__path__)]
    names += [f"headway._hosts.{host.replace('-', '_')}.transcript" for host in NAMES]
    defined = [vars(import_module(name)) for name in names]
    found = [each for module in defined for each in module.get("FORMATS", [module.get("FORMAT")]) if each]
    return {each.name: each for each in sorted(found, key=lambda each: each.name)}


def expected(forced: str | None) -> str:
    """For a message about input that is in some other format."""
    return f"the {forced} format" if forced else f"a known format ({', '.join(sorted(known()))})"


@cache
def row_formats() -> list[Format]:
    return [each for each in known().values() if isinstance(each, Format)]


@cache
def dialects() -> list[Dialect]:
    return [each for each in known().values() if isinstance(each, Dialect)]
