"""Codex's hook payloads in, its replies out.

The payloads leave much out: a tool's error, the step, a command's options, waits, and who began the turn. All are read
from the rollout. No tool hook can end a turn either, so after a stop every call is refused until the model gives up.
"""

from datetime import UTC, datetime
from typing import Final

from headway._core.verdict import Verdict
from headway._folders import Environment
from headway._guard import Guard
from headway._hosts import screen
from headway._hosts.codex import rollout
from headway._hosts.codex.rollout import POLLS, Rollout, Step, cleaned, is_scripted
from headway._hosts.replies import (
    Payload,
    Reply,
    begin_turn,
    chat_of,
    denial,
    ending,
    is_held_stop,
    judge_reply,
    with_context,
)
from headway._hosts.tails import only_seen

EVENTS: Final = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PreCompact", "Stop", "SubagentStop")

_APP_SERVER_SECONDS: Final = 3


def respond(guard: Guard, payload: Payload, prefix: str, env: Environment) -> Reply:
    if payload.get("parent_tool_use_id"):  # A patch given to the shell, which is judged as a command.
        return {}
    hook = _Hook(guard, payload, prefix, env)
    match payload["hook_event_name"]:
        case "UserPromptSubmit":  # A sub-agent's prompt is its parent's.
            begin_turn(hook.chat, payload.get("turn_id"), None if payload.get("agent_id") else "person")
        case "PreToolUse":
            return hook.before_call()
        case "PostToolUse":
            return hook.after_call()
        case "Stop" | "SubagentStop":
            return hook.after_reply()
        case "PreCompact" if payload["trigger"] == "auto":
            return hook.before_compaction()
    return {}


def project_folder(payload: Payload, env: Environment) -> str | None:
    return _session_folder(payload, Rollout(payload.get("transcript_path"))) or payload.get("cwd")


def _session_folder(payload: Payload, transcript: Rollout) -> str | None:
    """The folder in a shell call's payload is that of the command, its `workdir`."""
    return transcript.folder() if payload.get("tool_name") == "Bash" else payload.get("cwd")


class _Hook:
    """One event."""

    def __init__(self, guard: Guard, payload: Payload, prefix: str, env: Environment) -> None:
        self._payload, self._env, self._wording = payload, env, guard.policy.messages
        self._rollout = Rollout(payload.get("transcript_path"))
        self._folder = _session_folder(payload, self._rollout)
        self._agent = payload.get("agent_id")
        self.chat = chat_of(guard, prefix + payload["session_id"], self._agent, self._folder or payload.get("cwd"))

    def before_call(self) -> Reply:
        tool, call_id = self._payload["tool_name"], self._payload["tool_use_id"]
        new_turn = self._follow_turn()
        status = self.chat.status()
        if status.stopped and tool == "update_goal":  # The model's own way to keep Codex from beginning more turns.
            return {}
        steps = self._rollout.steps()
        latest = next(steps, None)
        previous = latest if latest is None or latest.is_answered else next(steps, Step())
        advice = self._record_failures(previous, status.pending) if previous else []
        # With no rollout to go by, calls that are pending together are one step.
        step = f"after {next(reversed(previous.outputs), 'the start')}" if previous else None
        step = call_id if is_scripted(call_id) else step
        if step != status.step:
            self._report_waits()
        verdict = self.chat.check(tool, self._arguments(latest), call_id=call_id, step=step)
        if verdict.action == "allow":
            return with_context({}, "PreToolUse", advice)
        message = " ".join((self._message(verdict) or "").split())  # Codex shows all of it to the person too.
        # A script can swallow the refusal, but not the context.
        reply = with_context(denial(message), "PreToolUse", [message] if is_scripted(call_id) else [])
        held = is_held_stop(self.chat, verdict)
        lines = [] if held else [self._line(verdict)]
        if verdict.action == "stop" and (new_turn or not held):
            lines += self._pause_goal()
        # With `continue: false`, Codex would drop the whole reply and run the call.
        return reply | ({"systemMessage": " ".join(lines)} if lines else {})

    def after_call(self) -> Reply:
        call_id = self._payload["tool_use_id"]
        # Of a command that had to be polled, the payload has only what came after the last poll.
        result = self._rollout.whole_output(call_id) or self._payload["tool_response"]
        verdict = self.chat.record(cleaned(result), call_id=call_id)
        return with_context({}, "PostToolUse", [self._message(verdict)])

    def after_reply(self) -> Reply:
        """A stop here outranks another hook's wish that the agent go on."""
        new_turn, was_stopped = self._follow_turn(), self.chat.stopped
        verdict = judge_reply(self.chat, self._payload.get("last_assistant_message"))
        # A model that gives up after a stop needs no second one, unless something sends it back to work.
        if verdict.action != "stop" or (was_stopped and not new_turn and not self._payload.get("stop_hook_active")):
            return {}
        return ending(" ".join([screen.line(self._wording, verdict), *self._pause_goal()]))

    def before_compaction(self) -> Reply:
        """This hook can end a running turn. Compaction may also come just before the next turn's first hook."""
        status = self.chat.status()
        if status.stopped and status.turn == self._payload["turn_id"]:
            return ending(screen.line(self._wording, status.stopped))
        return {}

    def _follow_turn(self) -> bool:
        """Begin a turn that had no prompt, or whose prompt's hook failed. Says whether it did."""
        turn = self._payload["turn_id"]
        if self.chat.status().turn == turn:
            return False
        if self._rollout.pursues_goal(turn):
            self.chat.start_turn(turn, by="person" if self._rollout.goal_was_just_set() else "host")
        else:
            self.chat.start_turn(turn)
        return True

    def _arguments(self, latest: Step | None) -> object:
        """The call's, with the options of a command, which `tool_input` omits."""
        payload = self._payload
        if payload["tool_name"] != "Bash":
            return payload["tool_input"]
        if is_scripted(payload["tool_use_id"]):
            options = rollout.script_options(self._rollout.latest_script())
        else:
            calls = (call for call in (latest or Step()).calls if call["call_id"] == payload["tool_use_id"])
            options = rollout.arguments_of(next(calls, {}))
        options["workdir"] = options.get("workdir") or payload.get("cwd")
        return rollout.shell_arguments(payload["tool_input"].get("command"), options, self._folder)

    def _record_failures(self, step: Step, pending: dict[str, str]) -> list[str | None]:
        """Record the results of this step that no hook reported, and give the advice on them."""
        error = rollout.script_error(next(reversed(step.outputs.values()), ""))
        advice = []
        for call_id, tool in pending.items():
            # A command is reported even when it fails, so one that is pending was denied or is still running.
            output = error if is_scripted(call_id) and tool != "Bash" else step.outputs.get(call_id)
            if output is not None and not rollout.job_in(output):
                denied = tool == "Bash" and rollout.seconds_taken(output) is None
                advice.append(self._message(self.chat.record(cleaned(output), call_id=call_id, error=denied)))
        return advice

    def _report_waits(self) -> None:
        """Tell of the waits, and of what was typed into running commands, since the last call that a hook saw."""
        last_scripted = self._rollout.last_scripted_call()
        seconds = []
        for step in self._rollout.steps():
            scripts = list(filter(None, map(rollout.script_of, step.calls)))
            if any(map(rollout.script_waits, scripts)):
                since = datetime.fromisoformat(max(step.began, last_scripted))
                seconds = [max(0.0, (datetime.now(UTC) - since).total_seconds())]  # It spans the later steps.
            for call in step.calls:
                taken = rollout.seconds_taken(step.outputs.get(call["call_id"], ""))
                if call.get("name") in POLLS and taken is not None:
                    seconds.append(taken)
                    if rollout.arguments_of(call).get("chars"):
                        self.chat.changed()
            if scripts:
                if last_scripted >= step.began:
                    break
            elif step.is_answered and any(call.get("name") not in POLLS for call in step.calls):
                break
        if seconds:
            self.chat.waited(sum(seconds))

    def _pause_goal(self) -> list[str]:
        """Else Codex would begin one turn after another, whatever its hooks say. Returns what to tell the person."""
        if self._agent or not self._rollout.pursues_goal(self._payload["turn_id"]):
            return []
        from headway._hosts.codex.app_server import ask  # It is slow to import.

        thread = {"threadId": self._payload["session_id"]}
        try:
            goal = ask("thread/goal/get", thread, env=self._env, seconds=_APP_SERVER_SECONDS).get("goal") or {}
            if goal.get("status") != "active":
                return []
            ask("thread/goal/set", thread | {"status": "paused"}, env=self._env, seconds=_APP_SERVER_SECONDS)
        except OSError:
            return ["(The goal could not be paused: type /goal pause.)"]
        return ["(The goal is paused: /goal resume goes on with it.)"]

    def _message(self, verdict: Verdict) -> str | None:
        return only_seen(verdict, self._rollout.results())

    def _line(self, verdict: Verdict) -> str:
        """The reason is on the screen already, in the refusal."""
        tool, args = self._payload["tool_name"], self._payload["tool_input"]
        stopped = "The turn's calls are stopped"
        return screen.line(self._wording, verdict, tool, args, "!headway allow", why=False, stopped=stopped)
