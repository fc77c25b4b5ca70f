"""Which messages in the user's role a host wrote itself, and what each means. This is the only such table."""

from functools import cache
from typing import Final, Literal

from msgspec import Struct

Sender = Literal["host", "event", "schedule", "compaction", "context"]
"""The first three are `start_turn`'s. "compaction" asks for a summary of the history, and "context" asks nothing."""


class _Openings(Struct):
    marks: dict[str, Sender]
    """No person would type these, so they also hold where the host is not known."""
    phrases: dict[str, Sender] = {}


_REMINDER: Final = "<system-reminder>"
OPENCLAW_CONTEXT: Final = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"
_HOSTS: Final = {
    "claude-code": _Openings(
        {
            "Stop hook feedback:": "host",
            "This session is being continued from a previous conversation": "host",
            "<teammate-message": "host",
            "<cross-session-message": "host",
            "<agent-message": "host",
            "<task-notification>": "event",
            "CRITICAL: Respond with TEXT ONLY": "compaction",
            _REMINDER: "context",
            "[Request interrupted": "context",
            "<command-name>/compact": "context",
            "<local-command-": "context",
        },
        {"Another Claude session sent": "host", "This session is being continued": "host"},
    ),
    "codex": _Openings(
        {"You are performing a CONTEXT CHECKPOINT": "compaction", "<environment_context>": "context"},
        {"Another language model started": "host"},
    ),
    "opencode": _Openings(
        {},
        {
            "Continue if you have next steps": "host",
            "What did we do so far?": "host",
            "<task ": "event",
            "Here is the conversation so far": "compaction",
        },
    ),
    "openclaw": _Openings({OPENCLAW_CONTEXT: "context"}),
    "gemini-cli": _Openings(
        {"System: Potential loop detected": "host", "<session_context>": "context", "<state_snapshot>": "context"},
        {"[System: ": "host", "Please continue.": "host", "/compress": "context"},
    ),
    "copilot-cli": _Openings(
        {
            "<system_notification>": "event",
            "You have not yet marked the task as complete using the task_complete": "host",
        }
    ),
    "pydantic-ai": _Openings(
        {"Validation feedback:\n": "host", "Your previous response failed the application's validation": "host"}
    ),
    "mini-swe-agent": _Openings({"Tool call error:\n\n<error>": "host"}),
    "cline": _Openings(
        {"[ERROR] You did not use a tool in your previous response!": "host", "<environment_details>": "context"}
    ),
}


def sender_of(text: str, host: str | None = None) -> Sender | None:
    """What a text means, by how it begins. None if a person may have typed it."""
    text, openings = text.lstrip(), _openings_of(host)
    if text.startswith("User steering update:") and "[Background command completed " in text[:200]:
        return "event"  # Gemini CLI passes on a person's words under the same heading.
    found = next((opening for opening in openings if text.startswith(opening)), None)
    if found == _REMINDER:  # Claude Code wraps its other messages in one.
        found = next((each for each in ("<task-notification>", "Stop hook feedback:") if each in text), found)
    if found and found.endswith(">") and openings[found] == "context":  # It may be joined to the next message.
        _, closed, rest = text.rpartition(f"</{found[1:]}")
        if closed and rest.strip():
            return sender_of(rest, host)
    return openings[found] if found else None


@cache
def _openings_of(host: str | None) -> dict[str, Sender]:
    if host in _HOSTS:
        return _HOSTS[host].marks | _HOSTS[host].phrases
    return {opening: sender for each in _HOSTS.values() for opening, sender in each.marks.items()}
