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
        "calls": audited.call_count,
        "unanswered": audited.unanswered,
    }
    row |= first
    if others:
        row["compared"] = others[0]
    # ASCII only, so that no id can drive a terminal or depend on its encoding.
    return json.dumps(row, separators=(",", ":")) + "\n"


def _fields(finding: Finding) -> dict[str, object]:
    return {
        "policy": finding.auditor.name,
        "first_advice": finding.first("advice"),
        "first_refusal": finding.first_refusal,
        "first_stop": finding.first("stop"),
        "rule": finding.loops[0].verdict.rule if finding.loops else None,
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
    }
