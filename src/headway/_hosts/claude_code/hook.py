"""Claude Code's hook payloads in, its replies out. The Claude Agent SDK has the same ones.

Results are taken from PostToolBatch, not PostToolUse. It has them as the model and the transcript do,
it has the invalid calls too, and it marks the end of a step.
"""

import os
import re
from typing import Any, Final

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._guard import Conversation, Guard
from headway._hosts.ledgers import rename_step, rename_turn
from headway._hosts.replies import Payload, Reply, denial, ending, with_context
from headway._wire.fields import text_of

EVENTS: Final = ("UserPromptSubmit", "SubagentStart", "PreToolUse", "PostToolUseFailure", "PostToolBatch")

_STEP_UNDER_WAY: Final = "under way"
_SIGNATURE: Final = "\nagentId: "
_INVALID: Final = "<tool_use_error>"


def respond(guard: Guard, payload: Payload, prefix: str = "") -> Reply:
    """The conversation is the session, after `prefix`. Safe in any thread. A payload that lacks a field raises."""
    event, turn = payload["hook_event_name"], payload.get("prompt_id")
    session = prefix + payload["session_id"]
    chat = guard.conversation(session, agent=payload.get("agent_id"))
    if event == "UserPromptSubmit" and not starts_turn(payload["prompt"]):
        rename_turn(chat, turn)
    elif event in ("UserPromptSubmit", "SubagentStart"):
        chat.start_turn()
        rename_turn(chat, turn)
    elif event == "PreToolUse":
        if turn:  # Had the prompt's own hook failed, the last turn's stop would stand.
            chat.start_turn(turn)
        return _before_call(chat, payload)
    elif event == "PostToolBatch":
        stops = _sub_agent_stops(guard, session, payload["tool_calls"])
        return _after_step(chat, payload["tool_calls"], stops)
    elif event == "PostToolUseFailure":  # For the error flag, which the batch lacks. The batch delivers any advice.
        chat.record(cleaned(payload["error"]), call_id=payload["tool_use_id"], error=True)
    return {}


def project_folder(payload: Payload) -> str | None:
    """The payload's folder follows the agent's `cd`."""
    return os.environ.get("CLAUDE_PROJECT_DIR") or payload.get("cwd")


def starts_turn(prompt: str) -> bool:
    return not prompt.lstrip().startswith("<task-notification>")


def cleaned(result: object) -> str:
    """A result without the random names and the timings that Claude Code puts in it."""
    text = text_of(result)
    if text.startswith("<persisted-output>"):
        return re.sub("saved to: .*", "saved to a file", text, count=1)
    if text.startswith("Command running in background with ID:"):
        return "Command running in background."
    return text.rpartition(_SIGNATURE)[0] if _sub_agent_of(text) else text


def _sub_agent_of(result: str) -> str | None:
    """The id under a sub-agent's report. A hint follows on its line only if the agent can be resumed."""
    _, signed, rest = result.rpartition(_SIGNATURE) if result.endswith("</usage>") else ("", "", "")
    return rest.split(maxsplit=1)[0] if signed else None


def _before_call(chat: Conversation, payload: Payload) -> Reply:
    tool, args = payload["tool_name"], payload["tool_input"]
    verdict = chat.check(tool, args, call_id=payload["tool_use_id"], step=_STEP_UNDER_WAY)
    if verdict.action == "allow":
        return {}
    return denial(verdict) | (_ending(verdict) if verdict.action == "stop" else {})


def _after_step(chat: Conversation, calls: list[dict[str, Any]], notices: list[str]) -> Reply:
    if not calls:
        return {}
    step = calls[0]["tool_use_id"]
    rename_step(chat, _STEP_UNDER_WAY, step)  # So that the next check opens another.
    verdicts = []
    for call in calls:
        result = cleaned(call.get("tool_response"))
        # Any other call was checked, perhaps with its paths spelt differently, and is known by its id.
        invalid = result.startswith(_INVALID)
        verdicts.append(
            chat.record(
                result,
                call_id=call["tool_use_id"],
                error=invalid,
                tool=call["tool_name"] if invalid else None,
                args=call["tool_input"],
                step=step,
            )
        )
    stop = next((verdict for verdict in verdicts if verdict.action == "stop"), None)
    reply = _ending(stop) if stop else {"systemMessage": "\n".join(notices)} if notices else {}
    return with_context(reply, "PostToolBatch", [*(verdict.message for verdict in verdicts), *notices])


def _ending(verdict: Verdict) -> Reply:
    """Without a terminal, Claude Code shows no reason for a stop, but it does stream a system message."""
    reply = ending(verdict)
    return reply | {"systemMessage": reply["stopReason"]}


def _sub_agent_stops(guard: Guard, session: str, calls: list[dict[str, Any]]) -> list[str]:
    """Claude Code itself tells the parent only that the child had nothing to say."""
    agents = filter(None, (_sub_agent_of(text_of(call.get("tool_response"))) for call in calls))
    stops = (guard.conversation(session, agent=agent).stopped for agent in agents)
    return [f"{MARK}A sub-agent was stopped before it finished: {stop.reason}." for stop in stops if stop]
