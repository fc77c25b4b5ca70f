"""Gemini CLI's hook payloads in, its replies out.

A payload names neither its step nor its sub-agent. But each agent writes a step's calls to its own transcript
before any of them is run, so both are found there.
"""

import os
import re
from typing import Any, Final

from headway._core.canonical import printable
from headway._core.messages import MARK, without_advice
from headway._guard import Conversation, Guard
from headway._hosts.ledgers import ledger_of
from headway._hosts.replies import Payload, Reply, ending, with_context
from headway._hosts.tails import latest_rows
from headway._wire.fields import text_of

EVENTS: Final = ("BeforeAgent", "BeforeTool", "AfterTool")
FINISHED: Final = ("success", "error", "cancelled")

_DELEGATION: Final = "invoke_agent"
_LATEST_AGENTS: Final = 16
_Step = dict[str, Any]


def respond(guard: Guard, payload: Payload, prefix: str = "") -> Reply:
    event, session = payload["hook_event_name"], prefix + payload["session_id"]
    if event == "BeforeAgent":
        guard.conversation(session).start_turn()
    elif event in ("BeforeTool", "AfterTool"):
        callers = _callers(payload)
        if len(callers) > 1:  # Several agents are making this very call. Counted as one's, it would look like a loop.
            return {}
        agent, step = callers[0] if callers else (None, None)
        chat = guard.conversation(session, agent=agent)
        if event == "AfterTool":
            return _after_call(chat, payload)
        return _before_call(chat, payload, step, in_sub_agent=agent is not None)
    return {}


def project_folder(payload: Payload) -> str | None:
    return payload.get("cwd")


def arguments(args: object) -> object:
    """Without the one that only orders the calls of a step."""
    return {key: value for key, value in args.items() if key != "wait_for_previous"} if isinstance(args, dict) else args


def cleaned(result: object) -> str:
    """A result without Gemini CLI's wrapping, its process ids and the advice that a hook added."""
    text = text_of([result] if isinstance(result, dict) else result)
    if text.endswith("</hook_context>"):
        text = text.rpartition("\n\n<hook_context>")[0].rstrip("\n")
    if text.startswith("Tool result blocked: ") and MARK in text:
        text = without_advice(text.removeprefix("Tool result blocked: "))
    if text.startswith("Output too large."):
        text = text.partition("\n")[2]
    if text.startswith("<untrusted_context"):
        text = text.partition("\n")[2].removesuffix("\n</untrusted_context>")
    if text.startswith("Output: "):
        text = re.sub(r"\n(?:Process Group PGID|Background PIDs): [\d, ]+", "", text.removeprefix("Output: "))
    return text


def _before_call(chat: Conversation, payload: Payload, step: str | None, *, in_sub_agent: bool) -> Reply:
    tool, args = payload["tool_name"], arguments(payload["tool_input"])
    verdict = chat.check(tool, args, step=step)
    if verdict.action == "stop" and not in_sub_agent and step and ledger_of(chat).step_label != step:
        chat.start_turn()  # A stop ends the turn with its step, so this is a new turn whose prompt's hook failed.
        verdict = chat.check(tool, args, step=step)
    if verdict.action == "allow":
        return {}
    if verdict.action == "stop" and not in_sub_agent:  # Nothing ends a sub-agent's turn.
        return ending(verdict)
    return {"decision": "deny", "reason": verdict.message}


def _after_call(chat: Conversation, payload: Payload) -> Reply:
    response = payload["tool_response"]
    error = response.get("error")
    result = cleaned(error["message"] if error else response.get("llmContent"))  # As the model gets it.
    verdict = chat.record(result, error=bool(error), tool=payload["tool_name"], args=arguments(payload["tool_input"]))
    if error and verdict.message:  # Context is dropped after an error, but a denial's reason takes the error's place.
        return {"decision": "deny", "reason": printable(f"{error['message']}\n\n{verdict.message}")}
    return with_context({}, "AfterTool", [verdict.message])


def _callers(payload: Payload) -> list[tuple[str | None, str]]:
    """The agent and the step of each open step that has this call. The main agent is None."""
    transcript = payload.get("transcript_path")
    main = _open_step(transcript)
    steps: dict[str | None, _Step | None] = {None: main}
    if transcript and main and _calls_of(main, _DELEGATION):
        steps |= _sub_agent_steps(os.path.join(os.path.dirname(transcript), payload["session_id"]), main["timestamp"])
    tool = payload["tool_name"]
    named = {agent: step for agent, step in steps.items() if step and _calls_of(step, tool)}
    # A tool may have rewritten its arguments by now, so they only break a tie.
    exact = {agent: step for agent, step in named.items() if payload["tool_input"] in _calls_of(step, tool)}
    return [(agent, step["id"]) for agent, step in (exact or named).items()]


def _sub_agent_steps(folder: str, since: str) -> dict[str | None, _Step | None]:
    try:
        files = sorted(os.scandir(folder), key=lambda file: file.stat().st_mtime)[-_LATEST_AGENTS:]
    except OSError:  # None has started yet.
        return {}
    steps = {file.name.removesuffix(".jsonl"): _open_step(file.path) for file in files}
    return {agent: step for agent, step in steps.items() if step and step["timestamp"] >= since}


def _open_step(transcript: str | None) -> _Step | None:
    step = next((row for row in latest_rows(transcript, b'"toolCalls":') if "toolCalls" in row), None)
    return step if step and any(call.get("status") not in FINISHED for call in step["toolCalls"]) else None


def _calls_of(step: _Step, tool: str) -> list[object]:
    return [call.get("args") for call in step["toolCalls"] if call.get("name") == tool]
