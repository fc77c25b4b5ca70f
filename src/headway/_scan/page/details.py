"""What the page's script is given about a run that looped. Every string is shown as text."""

from collections.abc import Iterator
from functools import cache
from typing import Final, NamedTuple

from msgspec import Struct

from headway._control.matches import Table
from headway._core.secrets import masked
from headway._scan.allowance import Allowance, LoopIndex
from headway._scan.display import arguments, as_text, block, one_line
from headway._scan.findings import AnyLoop, AuditedRun, Finding, Listed
from headway._scan.loops import Loop, keys_of
from headway._scan.page.difference import difference
from headway._scan.page.lanes import lanes_of
from headway._scan.text_loops import TextLoop
from headway._wire.fields import decoded

_CHARS_IN_A_LOOP: Final = 1500
_CHARS_ELSEWHERE: Final = 300

Json = dict[str, object]


class LoopOverview(Struct):
    rules: list[str]
    refusers: list[int]
    """The positions of the policies that refuse it."""


class Overview(Struct):
    """What sorting and filtering need. The browser reads this for every run, and the rest on demand."""

    id: str
    parent: str | None
    file: str
    calls: int
    costs: list[Json]
    """Under each policy."""
    loops: list[LoopOverview]


class Offer(Struct):
    """Its side effects are known only when the scan is over."""

    tables: list[Table]
    loop: int
    """Its number in the index."""


def describe(audited: AuditedRun, index: LoopIndex) -> tuple[Overview, Json, list[Offer]]:
    """The overview, what the timeline and a click need, and the offers. All list the loops in the same order."""
    items, texts = list(audited.listed_loops()), list(audited.listed_text_loops())
    keys = keys_of(audited.findings[0].auditor.referee.profiles, audited.calls)
    spans = [(loop.first, loop.last) for finding in audited.findings for loop in finding.loops]
    for act in (act for finding in audited.findings for act in finding.acts):
        for number in (act.first, *(call.number for call in act.wasted)):
            spans.append((number, number))
            keys[number - 1] = keys[act.first - 1]  # They are one act, whatever reason each gives.
    looping = {number for first, last in spans for number in range(first, last + 1)}
    lanes, lane_of_call = lanes_of(audited, keys, looping)
    loops, offers = [], []
    for item in items:
        allowance = Allowance(audited, item.finding, item.loop)
        offers.append(Offer(tables := allowance.tables(), index.add(audited.run.id, item.loop)))
        loops.append(_loop(audited, item) | {"allow": allowance.lines(tables), "where": allowance.where()})
    places: dict[str, int] = {}
    calls = _calls(audited, keys, looping, places)
    overview = Overview(
        id=one_line(audited.run.id, 300),
        parent=audited.run.parent and one_line(audited.run.parent, 300),
        file=one_line(audited.run.source),
        calls=len(audited.calls),
        costs=[_cost(finding) for finding in audited.findings],
        loops=[
            *(_loop_overview(audited, item) for item in items),
            *(LoopOverview([text.loop.verdict.rule or ""], _refusers(text)) for text in texts),
        ],
    )
    details: Json = {
        "lanes": lanes,
        "spans": spans,
        "calls": [row | {"lane": lane} for row, lane in zip(calls, lane_of_call, strict=True)],
        "args": [block(each, len(each)) for each in places],
        "marks": [_marks(finding) for finding in audited.findings],
        "loops": [*loops, *(_text_loop(text.loop) for text in texts)],
    }
    return overview, details, offers


def _loop_overview(audited: AuditedRun, item: Listed[Loop]) -> LoopOverview:
    verdicts = (
        finding.marks[call.number].verdict
        for finding, loops in zip(audited.findings, item.overlaps, strict=True)
        for loop in loops
        for call in loop.wasted
        if call.number in finding.marks
    )
    rules = dict.fromkeys(verdict.rule for verdict in verdicts if verdict and verdict.rule)
    return LoopOverview(list(rules), _refusers(item))


def _refusers(item: Listed[AnyLoop]) -> list[int]:
    return [position for position, loops in enumerate(item.overlaps) if loops]


def _cost(finding: Finding) -> Json:
    return {
        "wasted": finding.wasted_calls,
        "tokens": finding.wasted_tokens,
        "duplicates": sum(len(act.wasted) for act in finding.acts),
        "textLoops": len(finding.text_loops),
        "textTokens": finding.tokens_wasted_in_text,
    }


def _text_loop(loop: TextLoop) -> Json:
    repeat = loop.repeat()
    return {
        "place": loop.place().capitalize(),
        "reason": one_line(loop.verdict.reason or ""),
        "outcome": f"{loop.what_it_cost()}; {loop.what_the_guard_does(repeat)}. {loop.way_out()}",
        "unit": block(repeat.visible(), _CHARS_IN_A_LOOP),
        "times": repeat.how_often(),
        "letThrough": loop.offset / len(loop.texts[0]) if loop.is_cut else (loop.stop - loop.first) / len(loop.texts),
    }


def _loop(audited: AuditedRun, item: Listed[Loop]) -> Json:
    loop = item.loop
    return {
        "first": loop.first,
        "last": loop.last,
        "refusal": loop.call.number,
        "reason": one_line(loop.verdict.reason or ""),
        "guard": [
            list(finding.what_the_guard_does_in(loops, loop))
            for finding, loops in zip(audited.findings, item.overlaps, strict=True)
        ],
        "wasted": len(loop.wasted),
        "cost": loop.what_it_cost(),
        "isAct": loop.is_act,
    }


class _Text(NamedTuple):
    recorded: str | None
    shown: str
    """With its secrets masked."""


def _calls(audited: AuditedRun, keys: list[int], looping: set[int], places: dict[str, int]) -> Iterator[Json]:
    """Each call, compared with the last time it was made. In a loop, failing that, with the tool's last call.

    Arguments are kept whole, for searching. Each different text is kept once, and `places` is filled with its index.
    """
    latest: dict[tuple[int, int | str], tuple[int, _Text, _Text]] = {}
    mask = cache(masked)  # A loop has the same result many times.
    for call, key in zip(audited.calls, keys, strict=True):
        in_loop = call.number in looping
        most = _CHARS_IN_A_LOOP if in_loop else _CHARS_ELSEWHERE
        args = _Text(as_text(decoded(call.called.args)), arguments(call.called))
        result = _Text(recorded := call.result(), mask(recorded or ""))
        row: Json = {
            "turn": call.turn,
            "tool": one_line(call.called.tool, 200),
            "args": places.setdefault(args.shown, len(places)),
            "result": None if recorded is None else block(result.shown, most),
            "error": call.returned is not None and call.returned.error,
        }
        same_call = latest.get((call.turn, key))
        if earlier := same_call or (latest.get((call.turn, call.called.tool)) if in_loop else None):
            in_detail = in_loop or _is_advised(audited, call.number)
            row["since"] = {
                "call": earlier[0],
                "sameCall": same_call is not None,
                "args": _compared(earlier[1], args, in_detail),
                "result": _compared(earlier[2], result, in_detail),
            }
        latest[call.turn, key] = latest[call.turn, call.called.tool] = call.number, args, result
        yield row


def _compared(before: _Text, after: _Text, in_detail: bool) -> object:
    if before.recorded is None or after.recorded is None:
        return None
    if before.recorded == after.recorded:
        return "same"
    return difference(before.shown, after.shown) if in_detail and before.shown != after.shown else "different"


def _is_advised(audited: AuditedRun, number: int) -> bool:
    return any(number in finding.marks and finding.marks[number].fate == "advice" for finding in audited.findings)


def _marks(finding: Finding) -> dict[int, Json]:
    marks: dict[int, Json] = {}
    for number, mark in finding.marks.items():
        marks[number] = {"fate": mark.fate}
        if mark.verdict is not None:
            marks[number]["rule"] = mark.verdict.rule
            if mark.fate != "overrun":
                marks[number]["message"] = block(mark.verdict.message or "", 4 * _CHARS_IN_A_LOOP)
    return marks
