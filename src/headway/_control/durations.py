"""A length of time, as a person types it."""

import re
from typing import Final

_NAMES: Final = {1: "s sec second", 60: "m min minute", 3600: "h hr hour", 86_400: "d day", 604_800: "w week"}
_UNITS: Final = {name: seconds for seconds, names in _NAMES.items() for name in names.split()}
_PART: Final = r"(\d+(?:\.\d+)?) ?([a-z]+?)s?(?![a-z]) ?"
_LONGEST_DAYS: Final = 365


def seconds_in(duration: str) -> float:
    """Reads `90s`, `30m`, `1h30m` or `2 days`. A bare number is refused, as it could mean any of them."""
    text = duration.strip().lower()
    parts = re.findall(_PART, text)
    if not parts or re.sub(_PART, "", text) or any(unit not in _UNITS for _, unit in parts) or "ms" in text:
        raise ValueError(f"{duration!r} is not a duration; give a number and a unit, as in 90s, 30m, 1h30m or 2d")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not 0 < seconds <= _LONGEST_DAYS * 86_400:
        raise ValueError(f"a duration must be above zero and {_LONGEST_DAYS} days at most; leave it out for no limit")
    return seconds
