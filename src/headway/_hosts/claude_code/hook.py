"""Claude Code's hook payloads in, its replies out. The Claude Agent SDK has the same ones.

Results are taken from PostToolBatch, not PostToolUse. It has them as the model gets them, after every other hook.
It has the invalid and the denied calls too, and it marks the end of a step.
"""

import re
from collections.abc import Iterable
from typing import Any, Final

from headway._core.messages import MARK
from headway._core.verdict import Verdict
from headway._folders import Environment
from headway._guard import Conversation, Guard
from headway._hosts import screen
from headway._hosts.replies import (
    Payload,
    Reply,
    begin_turn,
    begun_by,
    chat_of,
    denial,
    ending,
    is_held_stop,
    judge_reply,
    with_context,
)
from headway._hosts.tails import Tail
from headway._wire.fields import text_of

EVENTS: Final = (
    "UserPromptSubmit",
    "SubagentStart",
    "PreToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "Stop",
    "SubagentStop",
)

_STEP: Final = "under way"
"""No payload names a step, so all have this label, and the batch ends each."""
_ENDED: Final = "Headway ended the turn."
_NOTIFICATION: Final = f"\x1b]9;{_ENDED}\x07\x07"
"""A desktop notification, then a bell for a terminal that has none. A `Stop` hook that would notify is skipped."""
_SIGNATURE: Final = "\nagentId: "
_INVALID: Final = "<tool_use_error>"
_DENIALS: Final = (
    r"Claude requested permissions ",
    r"Permission .* denied",
    r"The user doesn't want to ",
    r"PreToolUse:\S+ hook ",
    r"This .*command .*(?:requires? approval|Approve only if)",
    r".* needs approval[.:] ",
    r".* can't be checked before it runs$",
    r".* was blocked\. For security, Claude Code ",
    r"Auto mode .* was not run\.",
    r"Cannot .* while in plan mode\.",
)
"""How the result of a call that was denied begins. No hook flags it as an error."""


def respond(guard: Guard, payload: Payload, prefix: str = "", env: Environment | None = None) -> Reply:
    """The conversation is the session, after `prefix`. Safe in any thread. A payload that lacks a field raises.

    The SDK's adapter adds the field `hints`, with a tool's MCP annotations.
    """
    hook = _Hook(guard, payload, prefix, env or {})
    match payload["hook_event_name"]:
        case "UserPromptSubmit":
            return hook.on_prompt()
        case "SubagentStart":
            begin_turn(hook.chat, payload.get("prompt_id"), None)
        case "PreToolUse":
            return hook.before_call()
        case "PostToolUseFailure":  # For the error flag, which the batch lacks. The batch delivers any advice.
            hook.chat.record(cleaned(payload["error"]), call_id=payload["tool_use_id"], error=True)
        case "PostToolBatch":
            return hook.after_step()
        case "Stop" | "SubagentStop":
            return hook.after_reply()
    return {}


def project_folder(payload: Payload, env: Environment) -> str | None:
    """The payload's folder follows the agent's `cd`."""
    return env.get("CLAUDE_PROJECT_DIR") or payload.get("cwd")


def failed(result: str) -> bool:
    """Whether a result says that its call was invalid or denied, and so never ran."""
    return result.startswith(_INVALID) or bool(re.match("|".join(_DENIALS), result[:2000]))


def cleaned(result: object) -> str:
    """A result without the random names and the timings that Claude Code puts in it."""
    text = text_of(result)
    if text.startswith("<persisted-output>"):
        return re.sub("saved to: .*", "saved to a file", text, count=1)
    if text.startswith("Command running in background with ID:"):
        return "Command running in background."
    text = re.sub(r"\[Image: source: [^,\]]*", "[Image", text)  # Each picture is saved under a new name.
    return text.rpartition(_SIGNATURE)[0] if _sub_agent_of(text) else text


def _sub_agent_of(result: str) -> str | None:
    """The id under a sub-agent's report. A hint follows on its line only if the agent can be resumed."""
    _, signed, rest = result.rpartition(_SIGNATURE) if result.endswith("</usage>") else ("", "", "")
    return rest.split(maxsplit=1)[0] if signed else None


class _Hook:
    """One event."""

    def __init__(self, guard: Guard, payload: Payload, prefix: str, env: Environment) -> None:
        self._guard, self._payload = guard, payload
        self._session, self._project = prefix + payload["session_id"], project_folder(payload, env)
        self._agent = payload.get("agent_id")
        self._on_screen = env.get("CLAUDE_CODE_ENTRYPOINT") == "cli"
        # The command reaches only an installed hook's conversations, which have a prefix. "!" runs it at the prompt.
        self._overrule = None if not prefix else "! headway allow" if self._on_screen else "headway allow"
        self.chat = self._chat_of(self._agent)

    def on_prompt(self) -> Reply:
        prompt = self._payload["prompt"]
        by = "schedule" if self._is_scheduled(prompt) else begun_by(prompt, "claude-code")
        begin_turn(self.chat, self._payload.get("prompt_id"), by)
        self.chat.end_step()  # No batch follows a stop, and the history may go on.
        tasks = re.findall(r"<task-id>([\w-]+)</task-id>", prompt) if by == "event" else ()
        return self._with_sub_agent_stops({}, [], map(self._stop_of, tasks))

    def before_call(self) -> Reply:
        chat, payload = self.chat, self._payload
        # Had the turn's own hook failed, the last turn's stop would stand. But a sub-agent's payload has the id of
        # its parent's latest prompt, which must not clear the history of one that works in the background.
        if payload.get("prompt_id") and (not self._agent or chat.stopped):
            chat.start_turn(payload["prompt_id"])
        tool, args = payload["tool_name"], payload["tool_input"]
        verdict = chat.check(tool, args, call_id=payload["tool_use_id"], step=_STEP, hints=payload.get("hints"))
        if verdict.action == "allow":
            return {}
        if is_held_stop(chat, verdict):  # The call that was stopped ends the turn, or else the batch does.
            return denial(verdict.message)
        return denial(verdict.message) | self._told(verdict, tool, args)

    def after_step(self) -> Reply:
        calls = self._payload["tool_calls"]
        stops = [self._stop_of(_sub_agent_of(text_of(call.get("tool_response")))) for call in calls]
        verdicts = [self._record(call, gave_up=bool(stop)) for call, stop in zip(calls, stops, strict=True)]
        self.chat.end_step()
        # A stop from an earlier turn, or for an invalid call, which no hook could refuse.
        reply = self._told(stop) if (stop := self.chat.stopped) else {}
        return self._with_sub_agent_stops(reply, [verdict.message for verdict in verdicts], stops)

    def after_reply(self) -> Reply:
        """A stop here outranks another hook's wish that the agent go on."""
        verdict = judge_reply(self.chat, self._payload.get("last_assistant_message"))
        return self._told(verdict) if verdict.action == "stop" else {}

    def _record(self, call: dict[str, Any], *, gave_up: bool) -> Verdict:
        result = cleaned(call.get("tool_response"))
        # Any valid call was checked, perhaps with its paths spelt differently, and is known by its id.
        tool = call["tool_name"] if result.startswith(_INVALID) else None
        return self.chat.record(
            result,
            call_id=call["tool_use_id"],
            error=gave_up or failed(result),
            tool=tool,
            args=call["tool_input"],
            step=_STEP,
        )

    def _told(self, verdict: Verdict, tool: str | None = None, args: object = None) -> Reply:
        """The line is not a stop's `stopReason`, as the model reads that and must not learn how to overrule."""
        stops = verdict.action == "stop"
        line = screen.line(
            self._guard.policy.messages, verdict, tool, args, self._overrule, why=stops or not self._on_screen
        )
        reply = {"systemMessage": line} | (ending(_ENDED) if stops else {})
        return reply | ({"terminalSequence": _NOTIFICATION} if stops and self._on_screen and not self._agent else {})

    def _with_sub_agent_stops(self, reply: Reply, advice: list[str | None], stops: Iterable[Verdict | None]) -> Reply:
        """Claude Code itself tells the parent only that a child which was stopped had nothing to say."""
        notices = [f"{MARK}A sub-agent was stopped before it finished: {stop.reason}." for stop in stops if stop]
        if notices and not reply:
            reply = {"systemMessage": "\n".join(dict.fromkeys(notices))}
        return with_context(reply, self._payload["hook_event_name"], [*advice, *notices])

    def _is_scheduled(self, prompt: str) -> bool:
        fired = Tail(self._payload.get("transcript_path")).rows(b'"scheduled_task_fire"')
        return any(row.get("subtype") == "scheduled_task_fire" and row.get("prompt") == prompt for row in fired)

    def _stop_of(self, sub_agent: str | None) -> Verdict | None:
        return self._chat_of(sub_agent).stopped if sub_agent else None

    def _chat_of(self, agent: str | None) -> Conversation:
        return chat_of(self._guard, self._session, agent, self._project)
