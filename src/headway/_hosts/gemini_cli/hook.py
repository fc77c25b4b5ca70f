"""Gemini CLI's hook payloads in, its replies out."""

import os
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Final

from msgspec import Struct

from headway._core.canonical import printable
from headway._core.messages import MARK
from headway._core.policy import Wording
from headway._folders import Environment
from headway._guard import Conversation, Guard
from headway._hosts import screen
from headway._hosts.gemini_cli.steps import Caller, Transcript, caller_of, result_of
from headway._hosts.replies import (
    Payload,
    Reply,
    begun_by,
    chat_of,
    ending,
    is_held_stop,
    judge_reply,
    with_context,
)
from headway._hosts.tails import only_seen, was_seen
from headway._wire.events import By
from headway._wire.fields import text_of
from headway._wire.marks import without_advice

EVENTS: Final = ("BeforeAgent", "BeforeTool", "AfterTool", "SessionStart", "AfterAgent")

_RETRY_SECONDS: Final = 60
"""How long Gemini CLI waits for the hook that asks for the retry, unless that has a timeout of its own."""
_OVERRULE: Final = "`!headway allow`."
"""With a full stop, as the screen adds the hook's name to the line."""


class _Terminal(Struct):
    """A session that began with SessionStart. Any other is an editor's, where a retry cannot be told from a prompt."""

    answered_at: str | None = None
    """When the last reply came. Another hook's retry then fires BeforeAgent, just as a person's message does."""


def respond(guard: Guard, payload: Payload, prefix: str, env: Environment) -> Reply:
    event, session, project = payload["hook_event_name"], prefix + payload["session_id"], payload.get("cwd")
    main = guard.conversation(session, project=project)
    if event == "SessionStart":
        main.note(_Terminal())
    elif event == "BeforeAgent":
        _before_turn(main, payload)
    elif event == "AfterAgent":
        return _after_reply(main, payload, guard.policy.messages)
    elif event in ("BeforeTool", "AfterTool") and (caller := caller_of(payload)):
        chat = chat_of(guard, session, caller.agent, project)
        if event == "BeforeTool":
            return _before_call(chat, payload, caller, guard.policy.messages)
        return _after_call(chat, payload, caller)
    return {}


def project_folder(payload: Payload, env: Environment) -> str | None:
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


def _before_turn(chat: Conversation, payload: Payload) -> None:
    # With no host named, as this hook fires for none of Gemini CLI's own phrases, and a person may type them.
    by, terminal = begun_by(payload["prompt"], None), chat.status().noted(_Terminal)
    is_retry = by == "person" and terminal and terminal.answered_at and _is_retry(payload, terminal.answered_at)
    _begin_turn(chat, "host" if is_retry else by, terminal)


def _begin_turn(chat: Conversation, by: By | None, terminal: _Terminal | None) -> None:
    chat.start_turn(by=by)
    if terminal:
        chat.note(_Terminal())


def _is_retry(payload: Payload, answered_at: str) -> bool:
    """Whether this prompt follows the last reply with nothing typed between. What is typed is logged first."""
    answered, now = (datetime.fromisoformat(time).timestamp() for time in (answered_at, payload["timestamp"]))
    log = os.path.join(os.path.dirname(os.path.dirname(payload.get("transcript_path") or "")), "logs.json")
    return now - answered < _RETRY_SECONDS and not (os.path.exists(log) and os.path.getmtime(log) >= answered)


def _after_reply(chat: Conversation, payload: Payload, wording: Wording) -> Reply:
    """A stop here outranks another hook's retry. The payload's text is that of all the replies to one prompt."""
    text = Transcript(payload.get("transcript_path")).last_reply()
    if text is not None and (verdict := judge_reply(chat, text)).action == "stop":
        return ending(screen.line(wording, verdict))
    if chat.status().noted(_Terminal):
        chat.note(_Terminal(payload["timestamp"]))
    return {}


def _before_call(chat: Conversation, payload: Payload, caller: Caller, wording: Wording) -> Reply:
    tool, args = payload["tool_name"], arguments(payload["tool_input"])
    step, status = caller.step["id"] if caller.step else None, chat.status()
    if step and step != status.step:
        if status.stopped and not caller.agent:  # A stop ends the turn with its step, so the next prompt's hook failed.
            _begin_turn(chat, None, status.noted(_Terminal))
        elif status.pending:
            _record_denials(chat, caller, status.step, status.pending)
    verdict = chat.check(tool, args, step=step)
    if verdict.action == "allow":
        return {}
    if verdict.action == "stop" and not caller.agent:  # Nothing ends a sub-agent's turn.
        return ending(screen.line(wording, verdict, tool, args, _OVERRULE))
    reply = {"decision": "deny", "reason": only_seen(verdict, _results(caller))}
    if not is_held_stop(chat, verdict):
        reply["systemMessage"] = screen.line(wording, verdict, tool, args, _OVERRULE, stopped="A sub-agent is stopped")
    return reply


def _record_denials(chat: Conversation, caller: Caller, step: str | None, pending: dict[str, str]) -> None:
    """No hook follows a call that a policy, another hook or the person kept from running."""
    calls = next((row["toolCalls"] for row in caller.transcript.steps() if row["id"] == step), ())
    failures = [(call["name"], text_of(result_of(call))) for call in calls if call.get("status") != "success"]
    for tool in dict.fromkeys(pending.values()):
        ids = [call_id for call_id, name in pending.items() if name == tool]
        results = [result for name, result in failures if name == tool and MARK not in result]
        if len(ids) == len(results):  # Else it is not known which is which.
            for call_id, result in zip(ids, results, strict=True):
                chat.record(result, call_id=call_id, error=True)


def _after_call(chat: Conversation, payload: Payload, caller: Caller) -> Reply:
    response = payload["tool_response"]
    error = response.get("error")
    result = cleaned(error["message"] if error else response.get("llmContent"))  # As the model gets it.
    verdict = chat.record(result, error=bool(error), tool=payload["tool_name"], args=arguments(payload["tool_input"]))
    advice = only_seen(verdict, _results(caller))
    if not error:
        return with_context({}, "AfterTool", [advice])
    # Context is dropped after an error. A denial's reason takes the error's place, so it has to repeat the error,
    # which it may do only if no other hook keeps that from the model.
    if advice and was_seen(result, _results(caller)):
        return {"decision": "deny", "reason": printable(f"{error['message']}\n\n{advice}")}
    return {}


def _results(caller: Caller) -> Iterator[str]:
    return map(cleaned, caller.transcript.results())
