"""What the page's script is given about a run that looped. Every string is shown as text."""

from collections import Counter
from typing import Final

from headway._scan.allowance import Allowance
from headway._scan.difference import difference
from headway._scan.display import arguments, block, headline, one_line
from headway._scan.findings import AuditedRun, Finding
from headway._scan.loops import Loop, keys_of

_MOST_LANES: Final = 6
_CHARS_IN_A_LOOP: Final = 1500
_CHARS_ELSEWHERE: Final = 300


def overview(audited: AuditedRun) -> dict[str, object]:
    """What sorting and searching need."""
    return {
        "id": one_line(audited.run.id, 300),
        "parent": audited.run.parent and one_line(audited.run.parent, 300),
        "file": one_line(audited.run.source),
        "calls": audited.call_count,
        "findings": [
            {
                "wasted": finding.wasted_calls,
                "tokens": finding.wasted_tokens,
                "rules": sorted({loop.verdict.rule or "" for loop in finding.loops}),
                "repeated": sorted({headline(loop.call.called, 100) for loop in finding.loops}),
            }
            for finding in audited.findings
        ],
    }


def details(audited: AuditedRun) -> dict[str, object]:
    """What the timeline and a click need."""
    calls = audited.calls
    keys = keys_of(audited.findings[0].auditor.referee.profiles, calls)
    looping = {n for finding in audited.findings for loop in finding.loops for n in range(loop.first, loop.last + 1)}
    labels, lanes = _lanes(audited, keys, looping)
    rows = []
    latest: dict[tuple[int, int | str], tuple[int, str]] = {}
    for call, key, lane in zip(calls, keys, lanes, strict=True):
        most = _CHARS_IN_A_LOOP if call.number in looping else _CHARS_ELSEWHERE
        result = call.result()
        row: dict[str, object] = {
            "lane": lane,
            "turn": call.turn,
            "tool": one_line(call.called.tool, 200),
            "args": block(arguments(call.called), most),
            "result": None if result is None else block(result, most),
            "error": call.returned is not None and call.returned.error,
        }
        if result is not None:
            same_call = latest.get((call.turn, key))
            earlier = same_call or (latest.get((call.turn, call.called.tool)) if call.number in looping else None)
            if earlier is not None:
                row["since"] = {"call": earlier[0], "sameCall": same_call is not None, "same": earlier[1] == result}
                if earlier[1] != result and (call.number in looping or _is_advised(audited, call.number)):
                    row["difference"] = difference(earlier[1], result)
            latest[call.turn, key] = latest[call.turn, call.called.tool] = (call.number, result)
        rows.append(row)
    return {"lanes": labels, "calls": rows, "findings": [_finding(audited, finding) for finding in audited.findings]}


def _is_advised(audited: AuditedRun, number: int) -> bool:
    return any(number in finding.marks and finding.marks[number].fate == "advice" for finding in audited.findings)


def _lanes(audited: AuditedRun, keys: list[int], looping: set[int]) -> tuple[list[str], list[int]]:
    """The timeline's rows, and each call's. A row is one repeated call, or one tool's other calls in loops."""
    calls = audited.calls
    times = Counter(keys[number - 1] for number in sorted(looping))
    repeated = {key for key, count in times.most_common(_MOST_LANES - 1) if count > 2}
    wasting = {
        call.called.tool
        for finding in audited.findings
        for loop in finding.loops
        for call in loop.wasted
        if keys[call.number - 1] not in repeated
    }
    labels: dict[int | str, str] = {}
    chosen: list[int | str | None] = []
    for call, key in zip(calls, keys, strict=True):
        tool = call.called.tool
        if key in repeated:
            if key not in labels:
                labels[key] = headline(call.called, 100)
            chosen.append(key)
        elif call.number in looping and tool in wasting and (tool in labels or len(labels) < _MOST_LANES):
            labels[tool] = f"{one_line(tool, 60)}, with varied arguments"
            chosen.append(tool)
        else:
            chosen.append(None)
    index: dict[int | str | None, int] = {lane: position for position, lane in enumerate(labels)}
    return list(labels.values()), [index.get(lane, len(labels)) for lane in chosen]


def _finding(audited: AuditedRun, finding: Finding) -> dict[str, object]:
    marks: dict[int, dict[str, object]] = {}
    for number, mark in finding.marks.items():
        marks[number] = {"fate": mark.fate}
        if mark.verdict is not None:
            marks[number]["rule"] = mark.verdict.rule
            if mark.fate != "overrun":
                marks[number]["message"] = block(mark.verdict.message or "", 4 * _CHARS_IN_A_LOOP)
    return {"marks": marks, "loops": [_loop(audited, finding, loop) for loop in finding.loops]}


def _loop(audited: AuditedRun, finding: Finding, loop: Loop) -> dict[str, object]:
    return {
        "first": loop.first,
        "last": loop.last,
        "refusal": loop.call.number,
        "rule": loop.verdict.rule,
        "reason": one_line(loop.verdict.reason or ""),
        "response": finding.response_to(loop),
        "wasted": len(loop.wasted),
        "tokens": loop.tokens,
        "allow": Allowance(audited, finding, loop).lines(),
    }
