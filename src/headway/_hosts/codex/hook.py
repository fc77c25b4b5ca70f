"""Codex's hook payloads in, its replies out.

No payload tells of a tool's error or names a step. Both are read from the end of the session's transcript.
No tool hook can end a turn either, so after a stop every call is refused until the model gives up.
"""

import re
from typing import Any, Final

from headway._core.ledger import PENDING
from headway._core.messages import MARK
from headway._guard import Conversation, Guard
from headway._hosts.ledgers import ledger_of
from headway._hosts.replies import Payload, Reply, denial, ending, with_context
from headway._hosts.tails import latest_rows
from headway._wire.fields import text_of

EVENTS: Final = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PreCompact")
CALL_TYPES: Final = ("function_call", "custom_tool_call")
OUTPUT_TYPES: Final = ("function_call_output", "custom_tool_call_output")

_HEADER: Final = (
    r"(?:(?:(?:Chunk ID|Wall time|Exit code|Original token count|Total output|Process|Script)\b.{0,80}\n)+Output:\n)+"
)


def respond(guard: Guard, payload: Payload, prefix: str = "") -> Reply:
    event = payload["hook_event_name"]
    chat = guard.conversation(prefix + payload["session_id"], agent=payload.get("agent_id"))
    if payload.get("parent_tool_use_id"):  # A patch given to the shell, which has been judged as a command.
        return {}
    if event == "PreToolUse":
        return _before_call(chat, payload)
    if event == "PostToolUse":
        verdict = chat.record(cleaned(_whole_result(payload)), call_id=payload["tool_use_id"])
        return with_context({}, event, [verdict.message])
    if event == "UserPromptSubmit":
        chat.start_turn()  # Not by its id: a message that steers a running turn has that turn's.
    elif event == "PreCompact" and payload["trigger"] == "auto":
        # The one hook that can end a turn. Compaction may also come just before the next turn's first hook.
        stop = chat.stopped
        return ending(stop) if stop and ledger_of(chat).turn_id == payload["turn_id"] else {}
    return {}


def project_folder(payload: Payload) -> str | None:
    return payload.get("cwd")


def cleaned(result: object) -> str:
    """A result without the header that Codex puts on it, whose figures differ every time."""
    if isinstance(result, dict) and isinstance(result.get("content"), list):  # From an MCP server.
        result = result["content"]
    text = text_of(result)
    header = re.match(_HEADER, text) if "Output:" in text[:400] else None
    return text[header.end() :] if header else text


def script_error(output: object) -> str | None:
    """What a script failed with, in code mode."""
    text = text_of(output)
    return text.rpartition("Script error:\n")[2] if text.startswith("Script failed\n") else None


def is_unfinished(output: object) -> bool:
    """Whether the command is still running, so that its result is yet to come."""
    return isinstance(output, str) and "\nProcess running with session ID" in output[:200].partition("Output:")[0]


def is_scripted(call_id: str) -> bool:
    """Whether a script made the call, in code mode. It sees each result, so each of its calls is a step."""
    return call_id.startswith("exec-")


def _before_call(chat: Conversation, payload: Payload) -> Reply:
    call_id = payload["tool_use_id"]
    chat.start_turn(payload["turn_id"])  # Not every turn has a prompt, and the prompt's own hook may have failed.
    previous = _previous_outputs(payload.get("transcript_path"))
    advice = _record_failures(chat, previous or [])
    # With no transcript to go by, calls that are pending together are one step.
    step = call_id if is_scripted(call_id) else None if previous is None else f"after {_last_id(previous)}"
    verdict = chat.check(payload["tool_name"], payload["tool_input"], call_id=call_id, step=step)
    if verdict.action == "allow":
        return with_context({}, "PreToolUse", advice)
    # A script can swallow the refusal, but not the context.
    reply = with_context(denial(verdict), "PreToolUse", [verdict.message] if is_scripted(call_id) else [])
    if verdict.action == "stop":  # With `continue: false`, Codex would drop the whole reply and run the call.
        reply["systemMessage"] = f"{MARK}Every call is refused until your next message: {verdict.reason}."
    return reply


def _previous_outputs(transcript: str | None) -> list[dict[str, Any]] | None:
    """Those of the latest step whose calls have all been answered. None if the transcript shows no call at all."""
    outputs: list[dict[str, Any]] = []
    calls: set[str] = set()
    seen_any = False
    for row in latest_rows(transcript, b'"call_id"'):
        item = row.get("payload") if row.get("type") == "response_item" else None
        if not isinstance(item, dict):
            continue
        seen_any = True
        if item.get("type") in CALL_TYPES:
            calls.add(item["call_id"])
        elif item.get("type") in OUTPUT_TYPES:
            if calls:  # The step before theirs ends here.
                if len(outputs) >= len(calls):
                    break
                outputs, calls = [], set()
            outputs.insert(0, item)
    return (outputs if len(outputs) >= len(calls) else []) if seen_any else None


def _last_id(outputs: list[dict[str, Any]]) -> str:
    return outputs[-1]["call_id"] if outputs else "the start"


def _record_failures(chat: Conversation, outputs: list[dict[str, Any]]) -> list[str | None]:
    """Record the results that no hook reported, and give the advice on them."""
    missed = {item["call_id"]: item["output"] for item in outputs if not is_unfinished(item["output"])}
    error = script_error(outputs[-1]["output"]) if outputs else None
    advice = []
    for entry in ledger_of(chat).entries:
        # A command is reported even when it fails, so one that is pending is still running.
        result = error if is_scripted(entry.id) and entry.tool != "Bash" else missed.get(entry.id)
        if entry.state == PENDING and result is not None:
            advice.append(chat.record(cleaned(result), call_id=entry.id).message)
    return advice


def _whole_result(payload: Payload) -> object:
    """Of a command that had to be polled, the payload has only what came after the last poll."""
    call_id = payload["tool_use_id"]
    for row in latest_rows(payload.get("transcript_path"), b'"CommandExecution"'):
        item = row.get("payload", {}).get("item", {})
        if item.get("id") == call_id and "aggregated_output" in item:
            return item["aggregated_output"]
    return payload["tool_response"]
