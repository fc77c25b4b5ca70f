"""The rows of one Codex thread, as events. Calls are named as its hooks name them, so one policy serves both."""

from datetime import datetime
from typing import Final, NamedTuple
from urllib.parse import unquote

from msgspec import Struct

from headway._hosts.codex import rollout, scripts
from headway._hosts.codex.rollout import CALL_TYPES, OUTPUT_TYPES, POLLS, cleaned, job_in
from headway._transcripts.families import Member
from headway._wire import openai_responses
from headway._wire.events import Responded, TurnStarted
from headway._wire.fields import Row, decoded, first_of, keyword, label, object_at, tokens_in

_SHELLS: Final = ("exec_command", "shell", "shell_command")


class _Call(NamedTuple):
    tool: str
    args: object


class _Script(Struct):
    text: str
    calls: list[_Call] = []
    """Those that have left an item so far."""


class Thread:
    def __init__(self, meta: Row, parent: str | None) -> None:
        self.meta, self.parent = meta, parent
        self.timeline = Member(is_sub_agent=bool(parent))
        self.delegates = False
        """Whether it has started a sub-agent."""
        self._cwd = label(meta.get("cwd"))
        self._turn_due: TurnStarted | None = None
        """Who began it is known for sure only once the model answers."""
        self._goal_was_set = self._has_items = False
        self._step_is_over = True
        self._response: Responded | None = None
        self._calls: dict[str | None, _Call] = {}
        self._running: dict[str, tuple[str, str]] = {}
        """The call id and the output so far of each command or script that outlasted its call."""
        self._last_typed: object = None
        self._scripts: dict[str | None, _Script] = {}
        self._calls_by_script: dict[str, list[_Call]] = {}
        self._script_time: str | None = None
        """When a script last began or one of its calls ended."""

    def is_copying(self, session_meta: Row) -> bool:
        """A forked thread begins with a copy of its parent's rows."""
        origin = self.meta.get("forked_from_id")
        is_origins = origin and (not self._calls or origin == object_at(session_meta, "payload").get("id"))
        return bool(session_meta.get("ordinal", is_origins))

    def add(self, row: Row) -> None:
        kind, payload = keyword(row.get("type")), object_at(row, "payload")
        if int(row.get("ordinal") or 0) < int(self.meta.get("subagent_history_start_ordinal") or 0):
            return  # The parent's history.
        self.timeline.at(label(row.get("timestamp")))
        if kind == "token_usage_record":
            self._add_usage(payload.get("usage"))
        elif kind == "turn_context":
            self._cwd = label(payload.get("cwd")) or self._cwd
        elif kind == "event_msg":
            self._add_event(keyword(payload.get("type")), payload)
        elif kind == "response_item":
            self._add_item(keyword(payload.get("type")), payload)

    def finish(self) -> Member:
        self._start_due_turn()
        return self.timeline

    def _add_event(self, kind: str, event: Row) -> None:
        item = object_at(event, "item") if kind == "item_completed" else {}
        item_id = label(item.get("id")) or ""
        self._has_items |= bool(item)
        if kind == "task_started":
            self._start_due_turn()
            pursues_goal = object_at(event, "turn_attribution").get("turn_trigger") == "goal"
            self._turn_due = TurnStarted("host" if pursues_goal else None)
        elif kind == "user_message" or item.get("type") == "UserMessage":
            self._turn_due = TurnStarted("person")
        elif kind == "token_count":
            self._add_usage(object_at(event, "info").get("last_token_usage"))
        elif rollout.is_scripted(item_id):
            self._add_scripted(item)
        elif item.get("type") == "CommandExecution" and item_id in self._calls and "aggregated_output" in item:
            self.timeline.answer(item_id, cleaned(item["aggregated_output"]))

    def _start_due_turn(self) -> None:
        if due := self._turn_due:
            self.timeline.start_turn("person" if due.by == "host" and self._goal_was_set else due.by)
            self._turn_due, self._goal_was_set, self._step_is_over = None, False, True

    def _add_usage(self, usage: object) -> None:
        if self._response and self._response.tokens is None:
            self._response.tokens = tokens_in(usage)

    def _add_item(self, kind: str, item: Row) -> None:
        if kind in CALL_TYPES or kind == "reasoning" or keyword(item.get("role")) == "assistant":
            self._start_due_turn()
            openai_responses.add_words(self.timeline, item)
            self._response = self.timeline.response
            if kind in CALL_TYPES:
                self._add_call(label(item["call_id"]), item)
        elif kind in OUTPUT_TYPES or kind == "message":
            # An output with no call id, such as a goal's objective, is the host's own message.
            if kind in OUTPUT_TYPES and (call_id := label(item.get("call_id"))):
                self._add_output(call_id, item.get("output"))
            marks = object_at(item, "internal_chat_message_metadata_passthrough").get("content_item_kinds")
            self._goal_was_set |= "user.goal" in (marks or ())
            self.timeline.response = None

    def _add_call(self, call_id: str | None, item: Row) -> None:
        if self._step_is_over:
            self.timeline.start_step()
        self._step_is_over = False
        if (script := rollout.script_of(item)) is not None:  # The hooks see a script's calls, not the script.
            self._scripts[call_id], self._script_time = _Script(script), self.timeline.now
            self.delegates |= "spawn_agent" in script
            if self._response:
                self._response.called = True
        elif "input" in item:
            args = {"command": item["input"]} if item["name"] == "apply_patch" else item["input"]
            self._call(call_id, _Call(item["name"], args))
        else:
            namespace, name = label(item.get("namespace")) or "", label(item["name"]) or ""
            name = f"{namespace.removesuffix('__')}__{name}" if namespace.startswith("mcp__") else name
            self.delegates |= name.endswith("spawn_agent")
            self._call(call_id, self._as_hooks_see(name, decoded(item.get("arguments"))))

    def _call(self, call_id: str | None, call: _Call) -> None:
        self._calls[call_id] = call
        self.timeline.call(call_id, *call)

    def _as_hooks_see(self, tool: str, args: object) -> _Call:
        if tool == "write_stdin" and isinstance(args, dict):
            return _Call(tool, {"chars": ""} | args)
        command = first_of(args, "cmd", "command") if tool in _SHELLS and isinstance(args, dict) else None
        if isinstance(command, list):
            command = command[-1] if command[-2:-1] in (["-c"], ["-lc"], ["-Command"]) else " ".join(command)
        if command is None or not isinstance(args, dict):
            return _Call(tool, args)
        return _Call("Bash", rollout.shell_arguments(command, args, self._cwd))

    def _add_output(self, call_id: str, output: object) -> None:
        self._step_is_over = True
        if call_id in self._scripts:
            self._end_script(call_id, output)
        elif call_id in self._calls and output is not None:
            self._answer(call_id, output)

    def _answer(self, call_id: str, output: object) -> None:
        """A command or script that outlasts its call is judged by all of its output, which polls bring in pieces."""
        (tool, args), text, seconds = self._calls[call_id], cleaned(output), rollout.seconds_taken(output)
        if isinstance(output, list):  # The header is a block of its own, so a line break joins it to the rest.
            text = text.removeprefix("\n")
        job = job_in(output)
        if printed := scripts.command_result(text):
            text, job = printed["output"], job or (printed.get("session_id") and f"session {printed['session_id']}")
        if tool in POLLS and isinstance(args, dict):
            self.timeline.answer(call_id, text)
            self._add_poll(args, text, job)
        elif job:
            self._running[job] = call_id, text
        else:
            self.timeline.answer(call_id, text)
        if seconds and (tool in POLLS or (tool == "exec" and rollout.script_waits(str(args)))):
            self.timeline.waited(seconds)

    def _add_poll(self, args: Row, text: str, still_running: str | None) -> None:
        if args.get("chars") and args != self._last_typed:
            self._last_typed = args
            self.timeline.changed()
        polled = f"cell {label(args['cell_id'])}" if "cell_id" in args else f"session {label(args.get('session_id'))}"
        if polled in self._running:
            call_id, before = self._running.pop(polled)
            if still_running:
                self._running[still_running] = call_id, before + text
            else:
                self.timeline.answer(call_id, before + text)

    def _add_scripted(self, item: Row) -> None:
        script = next((each.text for each in reversed(self._scripts.values())), "")
        if item.get("type") == "CommandExecution":
            folder = unquote(str(item.get("cwd") or "").removeprefix("file://"))
            options = rollout.script_options(script) | {"workdir": folder, "command": item["command"]}
            call, result = self._as_hooks_see("shell", options), item.get("aggregated_output")
        elif item.get("type") == "FileChange":
            call, result = _Call("apply_patch", {"changes": item["changes"]}), item.get("stdout") or item.get("stderr")
        elif item.get("type") == "McpToolCall":
            call = _Call(f"mcp__{item['server']}__{item['tool']}", item.get("arguments"))
            result = first_of(item, "result", "error")
        else:
            return
        since, now = self._script_time, self.timeline.now
        if rollout.script_waits(script) and since and now:
            self.timeline.waited(max(0, (datetime.fromisoformat(now) - datetime.fromisoformat(since)).total_seconds()))
        self._script_time = now
        self._add_step(item["id"], call)
        self.timeline.answer(item["id"], cleaned(result))
        for each in self._scripts.values():
            each.calls.append(call)

    def _end_script(self, call_id: str, output: object) -> None:
        """A call that was refused or failed leaves no item, and in some versions no call does."""
        script, error = self._scripts.pop(call_id), rollout.script_error(output)
        known = self._calls_by_script.get(script.text, [])
        if error is None and (script.calls or (self._has_items and job_in(output))):
            self._calls_by_script[script.text] = script.calls
            return
        if len(known) > len(script.calls):  # An earlier run of the same script shows which call it was.
            self._add_step(call_id, known[len(script.calls)])
            if error is None:  # The script caught the error, so what it printed is no result of that call's.
                return
        elif script.calls:
            self._add_step(call_id, _Call("exec", {"code": script.text}))
        else:
            self._add_step(call_id, self._as_hooks_see(*scripts.only_call(script.text)))
        if error is not None:
            self.timeline.answer(call_id, cleaned(error))
        else:
            self._answer(call_id, output)

    def _add_step(self, call_id: str, call: _Call) -> None:
        """A script sees each result, so each of its calls is a step."""
        self.timeline.start_step()
        self._call(call_id, call)
