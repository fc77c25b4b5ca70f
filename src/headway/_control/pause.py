"""A pause is a file in the state folder, so it reaches each session at its next call, even past a locked database."""

import math
import os
import re
import time
from contextlib import suppress
from typing import Final

import msgspec

from headway._folders import Environment, state_folder, write_whole

_UNITS: Final = {
    name: seconds
    for seconds, names in {1: "s sec second", 60: "m min minute", 3600: "h hr hour", 86_400: "d day"}.items()
    for name in names.split()
}
_PART: Final = r"(\d+(?:\.\d+)?) ?([a-z]+?)s?(?![a-z]) ?"
_LONGEST_DAYS: Final = 365


class _Pause(msgspec.Struct):
    version: int
    until: float | None


def paused_until(environ: Environment = os.environ) -> float | None:
    """When the pause ends, which is infinity if only `resume` ends it. None if there is no pause."""
    try:
        with open(_file(environ), "rb") as file:
            until = msgspec.json.decode(file.read(), type=_Pause).until or math.inf
    except msgspec.ValidationError:  # A newer Headway wrote it, so the person did ask for a pause.
        return math.inf
    except (OSError, ValueError):  # A file that is cut short is of a pause that failed.
        return None
    return until if time.time() < until else None


def pause(seconds: float | None) -> float:
    until = None if seconds is None else time.time() + seconds
    write_whole(_file(os.environ), msgspec.json.encode(_Pause(version=1, until=until)))
    return until or math.inf


def resume() -> bool:
    """Whether there was a pause to end."""
    paused = paused_until() is not None
    with suppress(FileNotFoundError):
        os.remove(_file(os.environ))
    return paused


def described(until: float) -> str:
    if until == math.inf:
        return "paused until `headway resume`"
    end = time.localtime(until)
    return time.strftime(
        "paused until %H:%M" if end[:3] == time.localtime()[:3] else "paused until %Y-%m-%d %H:%M", end
    )


def seconds_in(duration: str) -> float:
    """Reads `90s`, `30m`, `1h30m` or `2 days`. A bare number is refused, as it could mean any of them."""
    text = duration.strip().lower()
    parts = re.findall(_PART, text)
    if not parts or re.sub(_PART, "", text) or any(unit not in _UNITS for _, unit in parts) or "ms" in text:
        raise ValueError(f"{duration!r} is not a duration; give a number and a unit, as in 90s, 30m, 1h30m or 2d")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not 0 < seconds <= _LONGEST_DAYS * 86_400:
        raise ValueError(f"a duration must be above zero and {_LONGEST_DAYS} days at most; leave it out for no end")
    return seconds


def _file(environ: Environment) -> str:
    return os.path.join(state_folder(environ), "paused")
