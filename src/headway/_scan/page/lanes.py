"""The rows of a run's timeline, with labels that tell them apart."""

from collections import Counter
from os.path import commonprefix
from typing import Final

from msgspec import Struct

from headway._scan.display import headline, one_line
from headway._scan.findings import AuditedRun

_MOST_LANES: Final = 6
_COMPARED_CHARS: Final = 20_000
_TITLE_CHARS: Final = 300
_LABEL_CHARS: Final = 100
_CHARS_IN_SIGHT: Final = 28
_CONTEXT_CHARS: Final = 6


class Lane(Struct):
    """One repeated call, or one tool's other calls in loops."""

    label: str
    title: str


def lanes_of(audited: AuditedRun, keys: list[int], looping: set[int]) -> tuple[list[Lane], list[int]]:
    """The rows, and the index of each call's. Calls that have no row of their own get the index after the last."""
    times = Counter(keys[number - 1] for number in sorted(looping))
    acts = {keys[act.first - 1] for finding in audited.findings for act in finding.acts}
    repeated = {key for key, count in times.most_common(_MOST_LANES - 1) if count > 2 or key in acts}
    wasting = {
        call.called.tool
        for finding in audited.findings
        for loop in finding.loops
        for call in loop.wasted
        if keys[call.number - 1] not in repeated
    }
    titles: dict[int | str, str] = {}
    chosen: list[int | str | None] = []
    for call, key in zip(audited.calls, keys, strict=True):
        tool = call.called.tool
        if key in repeated:
            if key not in titles:
                titles[key] = headline(call.called, _COMPARED_CHARS)
            chosen.append(key)
        elif call.number in looping and tool in wasting and (tool in titles or len(titles) < _MOST_LANES):
            titles[tool] = f"{one_line(tool, _TITLE_CHARS)}, with varied arguments"
            chosen.append(tool)
        else:
            chosen.append(None)
    index: dict[int | str | None, int] = {lane: position for position, lane in enumerate(titles)}
    lanes = [Lane(_label(title, list(titles.values())), one_line(title, _TITLE_CHARS)) for title in titles.values()]
    return lanes, [index.get(lane, len(lanes)) for lane in chosen]


def _label(title: str, titles: list[str]) -> str:
    """If it would part from another title only out of sight, keep just its start and the places where it does."""
    partings = sorted({len(commonprefix([title, other])) for other in titles if other != title})  # noqa: RUF071
    if not partings or partings[-1] < _CHARS_IN_SIGHT:
        return one_line(title, _LABEL_CHARS)
    label, done = title[:_CONTEXT_CHARS], _CONTEXT_CHARS
    for parting in partings:
        start = max(done, parting - _CONTEXT_CHARS)
        label += "…" * (start > done) + title[start : parting + _CONTEXT_CHARS]
        done = parting + _CONTEXT_CHARS
    return one_line(label + title[done:], _LABEL_CHARS)
