"""What a shared store tells the commands of: its counts, and its conversations."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from time import localtime, strftime
from typing import Final, NamedTuple

from msgspec import json
from xxhash import xxh3_64_hexdigest

from headway._core.tally import Loop

QUARTER: Final = 900
Calls = Counter[tuple[str, str]]
"""By local day and project. With no project, that is empty."""


class Known(NamedTuple):
    id: str
    agent: str | None
    project: str | None


@cache
def day_of(quarter: int) -> str:
    """Every time zone begins its days on a quarter of an hour, so times are counted in those."""
    return strftime("%Y-%m-%d", localtime(quarter * QUARTER))


def name_of(key: str, loop: Loop) -> str:
    """The same for a loop and for a record that it was overruled."""
    return xxh3_64_hexdigest(json.encode((key, loop.incident)))


def loops_in(records: Iterable[tuple[str, bytes | str]]) -> list[Loop]:
    """From names and JSON. An incident's id can come again, so a person overruled the latest loop that had it."""
    decode = json.Decoder(Loop).decode
    loops: list[Loop] = []
    latest: dict[str, Loop] = {}
    for name, loop in sorted(((name, decode(data)) for name, data in records), key=lambda record: record[1].began):
        if not loop.overruled:
            loops.append(loop)
            latest[name] = loop
        elif name in latest:
            latest[name].overruled = True
    return loops


def known_by(key: str, project: str | None) -> Known | None:
    """A key is `LENGTH#SCOPE`, if it has a scope, then `LENGTH:ID`, then `/AGENT`. None for a note's key."""
    if scope := re.match(r"(\d+)#", key):
        key = key[scope.end() + int(scope[1]) :]
    if not (length := re.match(r"(\d+):", key)):
        return None
    end = length.end() + int(length[1])
    return Known(key[length.end() : end], key[end + 1 :] if key[end:] else None, project)
