"""`--json`: a line for each run. The fields are public, and docs/scan.md lists them."""

import json

from headway._scan.findings import AuditedRun, Finding


def line_of(audited: AuditedRun) -> str:
    first, *others = map(_fields, audited.findings)
    row: dict[str, object] = {
        "id": audited.run.id,
        "parent": audited.run.parent,
        "file": audited.run.source,
        "format": audited.run.format,
        "calls": len(audited.calls),
        "unanswered": audited.unanswered,
    }
    row |= first
    if others:
        row["compared"] = others[0]
    # ASCII only, so that no id can drive a terminal or depend on its encoding.
    return json.dumps(row, separators=(",", ":")) + "\n"


def _fields(finding: Finding) -> dict[str, object]:
    refusal = finding.first("refusal", "stop")
    mark = (finding.marks if refusal == finding.first_refusal else finding.budget_marks).get(refusal or 0)
    text = finding.text_loops[0] if finding.text_loops else None
    return {
        "policy": finding.auditor.name,
        "first_advice": finding.first("advice"),
        "first_refusal": refusal,
        "first_stop": finding.first("stop"),
        "rule": mark.verdict.rule if mark and mark.verdict else None,
        "over_budget": finding.over_budget,
        "wasted_calls": finding.wasted_calls,
        "wasted_tokens": finding.wasted_tokens,
        "loops": [
            {
                "rule": loop.verdict.rule,
                "tool": loop.call.called.tool,
                "first_call": loop.first,
                "last_call": loop.last,
                "wasted_calls": len(loop.wasted),
                "wasted_tokens": loop.tokens,
            }
            for loop in finding.loops
        ],
        "duplicate_acts": [
            {
                "tool": act.call.called.tool,
                "first_call": act.first,
                "repeats": [call.number for call in act.wasted],
                "went_through": act.went_through,
            }
            for act in finding.acts
        ],
        "text_stop": text and {"response": text.stop, "offset": text.offset},
        "text_loops": [
            {
                "rule": loop.verdict.rule,
                "first_response": loop.first,
                "last_response": loop.last,
                "wasted_characters": loop.characters,
                "wasted_tokens": loop.tokens,
            }
            for loop in finding.text_loops
        ],
    }
