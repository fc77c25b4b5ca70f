"""What Gemini CLI's payloads leave out: a call's step and agent, and what the model was given.

Each agent writes a step's calls to its own transcript before any of them is run, so all are found there.
"""

import os
from collections.abc import Iterator
from typing import Final, NamedTuple

from headway._hosts.replies import Payload
from headway._hosts.tails import Tail
from headway._wire.fields import Row, text_of

_FINISHED: Final = ("success", "error", "cancelled")
_DELEGATION: Final = "invoke_agent"
_LATEST_AGENTS: Final = 16


class Transcript(Tail):
    def steps(self) -> Iterator[Row]:
        """Last first. A step is written again as it goes on, and only its last row counts."""
        seen = set()
        for row in self.rows(b'"toolCalls":'):
            if "toolCalls" in row and row["id"] not in seen:
                seen.add(row["id"])
                yield row

    def open_step(self) -> Row | None:
        step = next(self.steps(), None)
        return step if step and any(call.get("status") not in _FINISHED for call in step["toolCalls"]) else None

    def last_reply(self) -> str | None:
        """The text of the latest response, unless that made a call."""
        row = next((row for row in self.rows(b'"type":"gemini"') if row.get("type") == "gemini"), None)
        return None if row is None or row.get("toolCalls") else text_of(row.get("content") or "")

    def results(self) -> Iterator[object]:
        """As the model was given them."""
        return (result_of(call) for step in self.steps() for call in step["toolCalls"])


class Caller(NamedTuple):
    agent: str | None
    """None for the main agent."""
    transcript: Transcript
    step: Row | None


def caller_of(payload: Payload) -> Caller | None:
    """None if several agents are making this very call. Counted as one's, it would look like a loop."""
    path = payload.get("transcript_path")
    main = _caller(None, path)
    callers = [main]
    if path and main.step and _calls_of(main, _DELEGATION):
        callers += _sub_agents(os.path.join(os.path.dirname(path), payload["session_id"]), main.step["timestamp"])
    tool = payload["tool_name"]
    named = [caller for caller in callers if _calls_of(caller, tool)]
    # A tool may have rewritten its arguments by now, so they only break a tie.
    found = [caller for caller in named if payload["tool_input"] in _calls_of(caller, tool)] or named
    return main._replace(step=None) if not found else found[0] if len(found) == 1 else None


def result_of(call: Row) -> object:
    parts = call.get("result") or ()
    responses = (part.get("functionResponse", {}).get("response", {}) for part in parts if isinstance(part, dict))
    return next((value for response in responses for value in response.values()), "")


def _caller(agent: str | None, path: str | None) -> Caller:
    transcript = Transcript(path)
    return Caller(agent, transcript, transcript.open_step())


def _sub_agents(folder: str, since: str) -> list[Caller]:
    try:
        files = sorted(os.scandir(folder), key=lambda file: file.stat().st_mtime)[-_LATEST_AGENTS:]
    except OSError:  # None has started yet.
        return []
    callers = (_caller(file.name.removesuffix(".jsonl"), file.path) for file in files)
    return [caller for caller in callers if caller.step and caller.step["timestamp"] >= since]


def _calls_of(caller: Caller, tool: str) -> list[object]:
    return [call.get("args") for call in caller.step["toolCalls"] if call.get("name") == tool] if caller.step else []
