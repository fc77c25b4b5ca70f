"""What the hosts of command hooks have in common in their payloads and replies."""

from collections.abc import Iterable
from typing import Any

from headway._core.verdict import Verdict
from headway._guard import Conversation, Guard
from headway._wire.events import By
from headway._wire.senders import sender_of

Payload = dict[str, Any]
Reply = dict[str, Any]
"""Empty when there is nothing to say. Its `systemMessage` is shown to the person, and not to the model."""


def begin_turn(chat: Conversation, turn_id: str | None, by: By | None) -> None:
    """A message that arrives in a running turn has that turn's id, so the id is taken only after it has had effect."""
    chat.start_turn(by=by)
    if turn_id:
        chat.start_turn(turn_id, by="host")


def begun_by(message: str, host: str | None, otherwise: By | None = "person") -> By | None:
    """Who began a turn, as far as the text of its message shows."""
    sender = sender_of(message, host)
    return sender if sender in ("host", "event", "schedule") else otherwise


def chat_of(guard: Guard, session: str, agent: str | None, project: str | None) -> Conversation:
    """A sub-agent's history, or else the main agent's."""
    main = guard.conversation(session, project=project)
    return guard.conversation(session, agent=agent, project=project, parent=main) if agent else main


def is_held_stop(chat: Conversation, verdict: Verdict) -> bool:
    """Whether the call was refused only because another had been stopped, which the person has been told of."""
    stop = chat.stopped if verdict.action == "stop" else None
    return stop is not None and stop.call_id != verdict.call_id


def judge_reply(chat: Conversation, text: str | None) -> Verdict:
    """Judge a response that made no call, and that the model has ended by itself."""
    response = chat.response(finished=True)
    response.feed(text or "")
    return response.end()


def denial(message: str | None) -> Reply:
    """Claude Code's form, which Codex shares."""
    decision = {"permissionDecision": "deny", "permissionDecisionReason": message}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


def ending(reason: str) -> Reply:
    return {"continue": False, "stopReason": reason}


def with_context(reply: Reply, event: str, messages: Iterable[str | None]) -> Reply:
    """The reply, with text for the model to read beside a result."""
    text = "\n".join(dict.fromkeys(filter(None, messages)))
    if not text:
        return reply
    output = {**reply.get("hookSpecificOutput", {}), "hookEventName": event, "additionalContext": text}
    return {**reply, "hookSpecificOutput": output}
