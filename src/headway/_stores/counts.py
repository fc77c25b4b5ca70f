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
_LONGEST_REPLAYED_SECONDS: Final = 3600
Calls = Counter[tuple[str, str]]
"""By local day and project. With no project, that is empty."""


class Known(NamedTuple):
    id: str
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
    by_name: dict[str, Loop] = {}
    by_call: dict[object, Loop] = {}
    for name, loop in sorted(((name, decode(data)) for name, data in records), key=lambda record: record[1].began):
        if loop.overruled:
            by_name.get(name, loop).overruled = True
            continue
        # A replay may have a new conversation and a new incident, but an incident's id ends in the key of its call.
        call = loop.project, loop.observed, loop.incident.partition("-")[2]
        if loop.replayed and (first := by_call.get(call)) and loop.began - first.began < _LONGEST_REPLAYED_SECONDS:
            _carry_on(first, loop)
        else:
            loops.append(loop)
            by_call[call] = loop
        by_name[name] = by_call[call]
    return loops


def _carry_on(loop: Loop, rest: Loop) -> None:
    loop.refusals += rest.refusals
    loop.calls_after += rest.calls_after
    loop.stopped |= rest.stopped
    loop.asked_again |= rest.asked_again
    if rest.tokens_after is not None:
        loop.tokens_after = (loop.tokens_after or 0) + rest.tokens_after
    if rest.objected:
        loop.objected, loop.rule, loop.went_on, loop.duplicates = True, rest.rule, rest.went_on, rest.duplicates


def known_by(key: str, project: str | None) -> Known | None:
    """A key is `LENGTH#SCOPE`, if it has a scope, then `LENGTH:ID`, then `/AGENT`. None for a note's key."""
    if scope := re.match(r"(\d+)#", key):
        key = key[scope.end() + int(scope[1]) :]
    if not (length := re.match(r"(\d+):", key)):
        return None
    return Known(key[length.end() :][: int(length[1])], project)
