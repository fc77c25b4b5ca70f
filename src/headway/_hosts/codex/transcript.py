"""Codex's rollouts: a file for each thread. Calls are named as its hooks name them, so one policy serves both."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from headway._hosts.codex.install import INSTALLER
from headway._hosts.codex.rollout import CALL_TYPES, OUTPUT_TYPES, cleaned, is_scripted, is_unfinished, script_error
from headway._transcripts.interface import Format, Reader, Row, Source
from headway._wire.events import Called, Event, Run
from headway._wire.fields import decoded, first_of, keyword, label, object_at, tokens_in
from headway._wire.timeline import Timeline

_ROW_TYPES: Final = ("session_meta", "response_item", "event_msg", "turn_context")
_SHELLS: Final = ("exec_command", "shell", "shell_command")
_Call = tuple[object, object]
"""A tool and its arguments."""


class _Rollouts(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._threads = [_Thread({})]

    def add(self, row: Row) -> None:
        if keyword(row.get("type")) != "session_meta":
            self._threads[-1].add(row)
        elif not self._threads[-1].is_copying(row):  # Files can be joined end to end.
            self._threads.append(_Thread(row["payload"]))

    def finish(self) -> Iterator[Run]:
        for thread in self._threads:
            if (events := thread.events()) or thread.meta:
                yield Run(label(thread.meta.get("id")) or self.source.unnamed_run(), events, _parent(thread.meta))


class _Thread:
    def __init__(self, meta: Row) -> None:
        self.meta = meta
        self._timeline = Timeline()
        self._turn_is_fresh = False
        self._response_is_over = True
        self._responses: list[tuple[int, int | None]] = []
        """Where each response with calls begins among the events, and its tokens."""
        self._calls: set[str | None] = set()
        self._scripts: dict[str | None, tuple[str, list[_Call]]] = {}
        """The text of each script that is running, and its calls so far."""
        self._calls_by_script: dict[str, list[_Call]] = {}

    def is_copying(self, session_meta: Row) -> bool:
        """A forked thread begins with a copy of its parent's first row."""
        return bool(session_meta.get("ordinal", self.meta.get("forked_from_id") and not self._calls))

    def add(self, row: Row) -> None:
        kind, payload = keyword(row.get("type")), object_at(row, "payload")
        if int(row.get("ordinal") or 0) < int(self.meta.get("subagent_history_start_ordinal") or 0):
            return  # The parent's history.
        if kind == "token_usage_record":
            self._add_usage(payload.get("usage"))
        elif kind == "event_msg":
            self._add_event(keyword(payload.get("type")), payload)
        elif kind == "response_item" and keyword(payload.get("type")) in CALL_TYPES:
            self._add_call(payload)
        elif kind == "response_item" and keyword(payload.get("type")) in OUTPUT_TYPES:
            self._add_output(label(payload["call_id"]), payload["output"])

    def events(self) -> list[Event]:
        events = self._timeline.events
        ends = [*(start for start, _ in self._responses[1:]), len(events)]
        for (start, tokens), end in zip(self._responses, ends, strict=False):
            for index in range(start, end):
                if isinstance(event := events[index], Called):
                    events[index] = replace(event, tokens=tokens)
                    break
        return events

    def _add_event(self, kind: str, event: Row) -> None:
        item = object_at(event, "item") if kind == "item_completed" else {}
        item_id = label(item.get("id")) or ""
        if kind in ("task_started", "user_message") or item.get("type") == "UserMessage":
            if kind == "task_started" or not self._turn_is_fresh:
                self._timeline.start_turn()
            self._turn_is_fresh = self._response_is_over = True
        elif kind == "token_count":
            self._add_usage(object_at(event, "info").get("last_token_usage"))
        elif is_scripted(item_id):
            self._add_scripted(item)
        elif item.get("type") == "CommandExecution" and item_id in self._calls and "aggregated_output" in item:
            self._timeline.answer(item_id, cleaned(item["aggregated_output"]))

    def _add_usage(self, usage: object) -> None:
        """It follows the response's calls."""
        if self._responses and self._responses[-1][1] is None:
            self._responses[-1] = (self._responses[-1][0], tokens_in(usage))

    def _add_call(self, item: Row) -> None:
        if self._response_is_over:
            self._timeline.start_step()
            self._responses.append((len(self._timeline.events), None))
        self._turn_is_fresh = self._response_is_over = False
        call_id = label(item["call_id"])
        if item["name"] == "exec" and "input" in item:  # Code mode. The hooks see the script's calls, not the script.
            self._scripts[call_id] = (str(item["input"]), [])
        else:
            self._calls.add(call_id)
            self._timeline.call(call_id, *_as_hooks_see(item))

    def _add_output(self, call_id: str | None, output: object) -> None:
        self._response_is_over = True
        if call_id in self._scripts:
            self._end_script(call_id, output)
        elif call_id in self._calls and not is_unfinished(output):
            self._timeline.answer(call_id, cleaned(output))

    def _add_scripted(self, item: Row) -> None:
        call: _Call
        if item.get("type") == "CommandExecution":
            call, result = _shell_call(item["command"]), item.get("aggregated_output")
        elif item.get("type") == "FileChange":
            call, result = ("apply_patch", {"changes": item["changes"]}), item.get("stdout") or item.get("stderr")
        elif item.get("type") == "McpToolCall":
            call = f"mcp__{item['server']}__{item['tool']}", item.get("arguments")
            result = first_of(item, "result", "error")
        else:
            return
        self._add_own_step(item["id"], call, result)
        for _, calls in self._scripts.values():
            calls.append(call)

    def _end_script(self, call_id: str | None, output: object) -> None:
        """A call that was refused or failed leaves no item. An earlier run of the same script may show what it was."""
        text, calls = self._scripts.pop(call_id)
        known = self._calls_by_script.get(text, [])
        error = script_error(output)
        if error is None:
            self._calls_by_script[text] = calls
        elif len(known) > len(calls):
            self._add_own_step(call_id, known[len(calls)], error)
        else:
            self._add_own_step(call_id, ("exec", {"code": text}), error)

    def _add_own_step(self, call_id: object, call: _Call, result: object) -> None:
        self._timeline.start_step()
        self._timeline.call(call_id, *call)
        self._timeline.answer(call_id, cleaned(result))


def _as_hooks_see(item: Row) -> _Call:
    name, namespace = item["name"], str(item.get("namespace") or "")
    if "input" in item:
        return name, {"command": item["input"]} if name == "apply_patch" else item["input"]
    args = decoded(item.get("arguments"))
    if name in _SHELLS and isinstance(args, dict) and (command := first_of(args, "cmd", "command")) is not None:
        return _shell_call(command)
    return f"{namespace.removesuffix('__')}__{name}" if namespace.startswith("mcp__") else name, args


def _shell_call(command: object) -> _Call:
    if isinstance(command, list):
        command = command[-1] if command[-2:-1] in (["-c"], ["-lc"], ["-Command"]) else " ".join(command)
    return "Bash", {"command": command}


def _parent(meta: Row) -> str | None:
    spawn = object_at(object_at(object_at(meta, "source"), "subagent"), "thread_spawn")
    return label(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))


def _find() -> Iterator[Path]:
    for folder in ("sessions", "archived_sessions"):
        for pattern in ("rollout-*.jsonl", "rollout-*.jsonl.zst"):
            yield from (INSTALLER.folder() / folder).rglob(pattern)


FORMAT = Format(
    name="codex",
    recognises=lambda row: row.get("type") in _ROW_TYPES and isinstance(row.get("payload"), dict),
    reader=_Rollouts,
    find=_find,
)
