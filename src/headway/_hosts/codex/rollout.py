"""What Codex's transcript, the rollout, says of a call, a turn or a wait. The hook and the scan both go by it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

import msgspec

from headway._hosts.tails import Tail
from headway._wire.fields import Row, text_of

CALL_TYPES: Final = ("function_call", "custom_tool_call")
OUTPUT_TYPES: Final = ("function_call_output", "custom_tool_call_output")
POLLS: Final = ("write_stdin", "wait")
"""The tools that wait for a running command or script. No hook fires for them."""

_HEADER: Final = (
    r"(?:(?:(?:Chunk ID|Wall time|Exit code|Original token count|Total output|Process|Script)\b.{0,80}\n)+Output:\n)+"
)
_SHELL_OPTIONS: Final = ("sandbox_permissions", "additional_permissions", "shell", "login", "tty", "max_output_tokens")
"""Those that can change what a command does or shows."""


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


def job_in(output: object) -> str | None:
    """The name under which a command or a script goes on running, so that its result is yet to come."""
    header = text_of(output)[:200].partition("Output:")[0]
    running = re.search(r"^(?:Process|Script) running with (session|cell) ID (\w+)", header, re.MULTILINE)
    return f"{running[1]} {running[2]}" if running else None


def is_scripted(call_id: str) -> bool:
    """Whether a script made the call, in code mode. It sees each result, so each of its calls is a step."""
    return call_id.startswith("exec-")


def seconds_taken(output: object) -> float | None:
    """From a result's header. A call that failed before it could run has none."""
    taken = re.search(r"^Wall time:? (\d+(?:\.\d+)?) seconds", text_of(output)[:200], re.MULTILINE)
    return float(taken[1]) if taken else None


def script_waits(script: str) -> bool:
    """No hook fires for either way in which a script can wait."""
    return "setTimeout" in script or "write_stdin" in script


def shell_arguments(command: object, options: Row, cwd: str | None) -> Row:
    """A shell call's arguments, given those of `exec_command`. Defaults are left out, so that they make no new call."""
    args = {"command": command}
    folder = os.path.normpath(os.path.join(cwd or "", str(options.get("workdir") or ".")))
    if folder != os.path.normpath(cwd or "."):
        args["workdir"] = folder
    return args | {name: options[name] for name in _SHELL_OPTIONS if options.get(name) not in (None, "use_default")}


def script_options(script: str) -> Row:
    """The options of a script's shell calls, as far as its text shows them."""
    return {"sandbox_permissions": "require_escalated"} if "require_escalated" in script else {}


def arguments_of(call: Row) -> Row:
    with suppress(ValueError):
        return msgspec.json.decode(call.get("arguments") or "", type=dict)
    return {}


def script_of(call: Row) -> str | None:
    return str(call["input"]) if call.get("name") == "exec" and "input" in call else None


class Step(msgspec.Struct):
    """The calls of one response, and the outputs that they have so far, in order."""

    calls: list[Row] = []
    outputs: dict[str, object] = {}
    began: str = ""

    @property
    def is_answered(self) -> bool:
        return len(self.outputs) >= len(self.calls)


class Rollout(Tail):
    """The end of the rollout of a session that is under way. Codex brings it up to date before it runs a hook."""

    def folder(self) -> str | None:
        """The session's. In a long turn the row that began it is out of reach, and the first row stands in."""
        latest = next((context for _, context in self._payloads(b'"turn_context"', "turn_context")), None)
        return (latest or self.first_row().get("payload") or {}).get("cwd")

    def steps(self) -> Iterator[Step]:
        """Last first."""
        step = Step()
        for row, item in self._payloads(b'"call_id"', "response_item"):
            if item.get("type") in CALL_TYPES:
                step.calls.insert(0, item)
                step.began = row.get("timestamp", "")
            elif item.get("type") in OUTPUT_TYPES and "call_id" in item:
                if step.calls:
                    yield step
                    step = Step()
                step.outputs = {item["call_id"]: item["output"]} | step.outputs
        if step.calls or step.outputs:
            yield step

    def results(self) -> Iterator[str]:
        """As the model was given them."""
        return (text_of(output) for step in self.steps() for output in step.outputs.values())

    def latest_script(self) -> str:
        scripts = (script_of(call) for step in self.steps() for call in reversed(step.calls))
        return next(filter(None, scripts), "")

    def whole_output(self, call_id: str) -> object:
        """That of a command which has ended, else None."""
        items = (event.get("item", {}) for _, event in self._payloads(call_id.encode(), "event_msg"))
        return next((item.get("aggregated_output") for item in items if item.get("id") == call_id), None)

    def last_scripted_call(self) -> str:
        """When a script's call last ended, as a row's timestamp. Empty if none has."""
        return next((row.get("timestamp", "") for row, _ in self._payloads(b'"id":"exec-', "event_msg")), "")

    def pursues_goal(self, turn_id: str) -> bool:
        """Whether Codex began this turn by itself, to work on a `/goal`."""
        starts = (event for _, event in self._payloads(b'"turn_trigger":"goal"', "event_msg"))
        return next(starts, {}).get("turn_id") == turn_id

    def goal_was_just_set(self) -> bool:
        """Whether a person has set, edited or resumed the goal since the turn before this one began."""
        starts = [row["timestamp"] for row, _ in self._payloads(b'"type":"task_started"', "event_msg")]
        set_at = next((row["timestamp"] for row, _ in self._payloads(b'"user.goal"', "response_item")), None)
        return set_at is not None and (len(starts) < 2 or set_at > starts[1])

    def _payloads(self, holding: bytes, kind: str) -> Iterator[tuple[Row, Row]]:
        for row in self.rows(holding):
            if row.get("type") == kind and isinstance(row.get("payload"), dict):
                yield row, row["payload"]
