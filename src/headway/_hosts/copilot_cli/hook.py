"""Copilot CLI's hook payloads in, its replies out.

Calls have no ids, so a result is paired by its tool and arguments. The calls of one step have one timestamp.
Only the hook for permissions can end a turn. It follows each shell call, so a stop at one is left to it.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from typing import Final

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from headway._core.messages import MARK, after_stop
from headway._core.policy import Wording
from headway._core.verdict import Verdict
from headway._folders import Environment, home_folder
from headway._guard import Conversation, Guard
from headway._hosts import screen
from headway._hosts.replies import Payload, Reply, begun_by, chat_of, is_held_stop
from headway._hosts.tails import Tail, only_seen
from headway._wire.fields import text_of

_EVENTS_BY_FIELD: Final = {
    "toolInput": "permissionRequest",
    "toolResult": "postToolUse",
    "error": "postToolUseFailure",
    "toolName": "preToolUse",
    "prompt": "userPromptSubmitted",
    "source": "sessionStart",
    "notification_type": "notification",
}
"""No payload names its event. The first of these fields that it has tells."""
EVENTS: Final = tuple(_EVENTS_BY_FIELD.values())

_SHELL: Final = "bash"
_SHELL_ID: Final = re.compile(r"(?<=shellId:) [\w-]+(?=[^\n]*>\Z)")
"""In the last line of a command's result. Each command gets a new one."""
_FAILED: Final = re.compile(r"with exit code -?[1-9]\d*>\Z")
_GUIDANCE: Final = re.compile(rf'\n\nTool "[^"]*" succeeded\. Additional guidance from .*\n{re.escape(MARK)}.*\Z')
_FLUSH_SECONDS: Final = 2
_OVERRULE: Final = "!headway allow"


class _Ending(Struct):
    """The shell call that was let through to end the turn. There is one for each prompt, in case it ran after all."""

    command: int | None = None
    """A digest, as a command may hold a secret."""
    is_held: bool = False


class _Descent(Struct):
    """Noted under a sub-agent's id, as the payloads of its own sub-agents do not name the session."""

    session: str


def in_common_form(payload: Payload) -> Payload:
    """With the fields that every other host's payloads have."""
    return payload | {
        "hook_event_name": next((event for field, event in _EVENTS_BY_FIELD.items() if field in payload), None),
        "session_id": payload.get("parentAgentId") or payload["sessionId"],
        "agent_id": payload.get("agentId"),
    }


def printed(reply: Reply) -> str:
    """What is for the person goes first, as lines of progress."""
    lines = [{"type": "progress", "message": line} for line in reply.get("systemMessage", "").splitlines()]
    decision = {name: value for name, value in reply.items() if name != "systemMessage"}
    return "\n".join(map(json.dumps, [*lines, decision]))


def respond(guard: Guard, payload: Payload, prefix: str, env: Environment) -> Reply:
    session, agent = payload["session_id"], payload["agent_id"]
    if agent and (descent := guard.conversation(prefix + session).status().noted(_Descent)):
        session = descent.session
    chat = chat_of(guard, prefix + session, agent, project_folder(payload, env))
    log = os.path.join(sessions_folder(env), session, "events.jsonl")
    match payload["hook_event_name"]:
        case "userPromptSubmitted":  # A sub-agent's prompt is its parent's.
            chat.start_turn(by=begun_by(payload["prompt"], "copilot-cli", None if agent else "person"))
            chat.note(_Ending())
            if agent:
                guard.conversation(prefix + agent).note(_Descent(session))
        case "notification" if is_a_report(payload["notification_type"]):  # In a running turn no prompt comes with it.
            chat.start_turn(by="event")
        case "preToolUse":
            return _before_call(chat, payload, log, guard.policy.messages)
        case "permissionRequest":
            return _end_turn(chat, payload, log, guard.policy.messages)
        case "postToolUse" | "postToolUseFailure":
            verdict = chat.record(**_outcome(payload), tool=payload["toolName"], args=payload.get("toolArgs"))
            return {"additionalContext": _message(verdict, log)} if verdict.message else {}
    return {}


def project_folder(payload: Payload, env: Environment) -> str | None:
    return payload.get("cwd")


def settings_folder(env: Environment) -> str:
    return env.get("COPILOT_HOME") or os.path.join(home_folder(env), ".copilot")


def sessions_folder(env: Environment) -> str:
    return os.path.join(settings_folder(env), "session-state")


def is_a_report(kind: str) -> bool:
    """Whether a notification tells the model of work in the background. Others ask the person, or cite rules."""
    return kind.endswith(("_completed", "_idle", "_message"))


def cleaned(result: str) -> str:
    """A result without the id of its shell, and without our advice."""
    return _SHELL_ID.sub("", _GUIDANCE.sub("", result))


def _before_call(chat: Conversation, payload: Payload, log: str, wording: Wording) -> Reply:
    tool, args = payload["toolName"], payload.get("toolArgs")
    verdict = chat.check(tool, args, step=payload["timestamp"])
    if verdict.action == "allow":
        return {}
    is_held = is_held_stop(chat, verdict)
    if verdict.action == "stop" and tool == _SHELL and not (chat.status().noted(_Ending) or _Ending()).command:
        chat.note(_Ending(_digest(args), is_held))
        return {}
    reply = {"permissionDecision": "deny", "permissionDecisionReason": _message(verdict, log)}
    if not is_held:
        stopped = "The turn's calls are stopped"
        reply["systemMessage"] = screen.line(wording, verdict, tool, args, _OVERRULE, stopped=stopped)
    return reply


def _end_turn(chat: Conversation, payload: Payload, log: str, wording: Wording) -> Reply:
    status, args = chat.status(), payload["toolInput"]
    stop, ending = status.stopped, status.noted(_Ending)
    if not (stop and ending and ending.command == _digest(args)):
        return {}
    message = after_stop(stop.reason) if ending.is_held else _message(stop, log)
    line = screen.line(wording, stop) if ending.is_held else screen.line(wording, stop, _SHELL, args, _OVERRULE)
    return {"behavior": "deny", "message": message, "interrupt": True, "systemMessage": line}


def _digest(args: object) -> int:
    return xxh3_64_intdigest(ascii(args.get("command") if isinstance(args, dict) else args).encode())


def _outcome(payload: Payload) -> Payload:
    if "error" in payload:
        return {"result": payload["error"], "error": True}
    result = payload["toolResult"]
    text = cleaned(result.get("textResultForLlm") or "")
    failed = result.get("resultType") != "success" or bool(_FAILED.search(text[-40:]))
    return {"result": text_of([text, *(result.get("binaryResultsForLlm") or ())]), "error": failed}


def _message(verdict: Verdict, log: str) -> str | None:
    """The log is written a moment late, so a quote that is not in it yet is waited for."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    while (message := only_seen(verdict, _results(log))) != verdict.message:
        if time.monotonic() > deadline or not os.path.exists(log):
            break
        time.sleep(0.05)
    return message


def _results(log: str) -> Iterator[str]:
    """As the model was given them."""
    for row in Tail(log).rows(b'"tool.execution_complete"'):
        data = row.get("data") or {}
        yield cleaned(text_of((data.get("result") or {}).get("content") or (data.get("error") or {}).get("message")))
