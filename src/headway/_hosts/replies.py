"""What the command-hook hosts have in common in their payloads and replies."""

from typing import Any

from headway._core.messages import MARK
from headway._core.verdict import Verdict

Payload = dict[str, Any]
Reply = dict[str, Any]
"""Empty when there is nothing to say."""


def denial(verdict: Verdict) -> Reply:
    """Claude Code's form, which Codex shares."""
    decision = {"permissionDecision": "deny", "permissionDecisionReason": verdict.message}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


def with_context(reply: Reply, event: str, messages: list[str | None]) -> Reply:
    """The reply, with text for the model to read beside a result."""
    text = "\n".join(dict.fromkeys(filter(None, messages)))
    if not text:
        return reply
    output = {**reply.get("hookSpecificOutput", {}), "hookEventName": event, "additionalContext": text}
    return {**reply, "hookSpecificOutput": output}


def ending(verdict: Verdict) -> Reply:
    """The reason is shown to the person, so it quotes no tool's output."""
    return {"continue": False, "stopReason": f"{MARK}The turn is ended: {verdict.reason}."}
