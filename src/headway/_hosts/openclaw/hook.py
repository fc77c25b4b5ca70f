"""OpenClaw's calls and results as the guard should see them, for its plugin and its transcripts alike."""

import json
import os
import re
from pathlib import Path
from typing import Any, Final

from headway._core.messages import MARK
from headway._wire.events import By
from headway._wire.fields import text_of

REPORT_RUN: Final = "announce:"
"""Begins the id of the run that a sub-agent's report starts in its parent."""
SOURCES: Final[dict[object, By]] = {
    **dict.fromkeys(("heartbeat", "cron"), "schedule"),
    **dict.fromkeys(("exec", "subagent_announce", "subagent_settle", "exec_approval_followup"), "event"),
    "session_goal_resume": "person",
}
"""Who began a turn, by the `sourceTool` of its message. OpenClaw's other messages of its own reset nothing."""
SHORTEST_WAIT_SECONDS: Final = 60
"""A shorter gap between two runs is only another agent's time to answer."""

_WRAPPER: Final = "tool_call"
"""The model reaches all but the commonest tools through this one."""
_NOTES: Final = (MARK, "[System note: Tool-loop warning")
_FAILED: Final = frozenset(
    "aborted approval-unavailable blocked canceled cancelled denied disabled error failed failure forbidden invalid "
    "killed timed_out timeout unavailable".split()
)
_FENCE: Final = re.compile(r'<<<(?:END_)?EXTERNAL_UNTRUSTED_CONTENT id=\\*"[0-9a-f]+\\*">>>')
_BACKGROUND_NAME: Final = re.compile(r"(?<=\ACommand still running) \(session [^)]*\)")


def call(tool: str, args: Any) -> tuple[str, object]:
    if tool == _WRAPPER and isinstance(args, dict) and isinstance(args.get("id"), str):
        # The id is a name, or SOURCE:PLUGIN:NAME. The arguments may also stand beside it.
        beside = {name: value for name, value in args.items() if name != "id"}
        return args["id"].rpartition(":")[2], beside["args"] if beside.keys() == {"args"} else beside
    return tool, args


def outcome(tool: str, result: dict[str, Any]) -> tuple[str, bool]:
    """The text, and whether it failed, from a result with `content`, `details` and `isError`."""
    content = result.get("content") or ""
    if isinstance(content, list):
        content = content[:1] + [block for block in content[1:] if not text_of([block]).lstrip().startswith(_NOTES)]
    text = text_of(content)
    failed = bool(result.get("isError")) or _reports_failure(result.get("details"))
    if tool == _WRAPPER and (inner := _unwrapped(text)):
        text, failed = text_of(inner["content"]), failed or _reports_failure(inner.get("details"))
    return _BACKGROUND_NAME.sub("", _FENCE.sub("", text)), failed


def state_folder() -> Path:
    home = Path(os.environ.get("OPENCLAW_HOME") or Path.home())
    return Path(os.environ.get("OPENCLAW_STATE_DIR") or home / ".openclaw").expanduser()


def _reports_failure(details: object) -> bool:
    if not isinstance(details, dict):
        return False
    if False in (verdicts := (details.get("ok"), details.get("success"))):
        return True
    bad_status = str(details.get("status")) in _FAILED and True not in verdicts
    return bad_status or any(details.get(name) for name in ("error", "exitCode", "timedOut"))


def _unwrapped(text: str) -> dict[str, Any] | None:
    """The inner tool's result, without the description and timings that the wrapper prints round it."""
    try:
        wrapped, _ = json.JSONDecoder().raw_decode(text, max(text.find("{"), 0))
        return wrapped["result"] if "content" in wrapped["result"] and "tool" in wrapped else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
