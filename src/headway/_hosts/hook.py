"""Answers one hook event, in the resident process or in a client that found none. No fault gets past this file."""

import json
import os
from contextlib import suppress

import msgspec

from headway._control.live import Guards
from headway._guard import Guard
from headway._hosts import HOOKED, journal, module_of
from headway._hosts.replies import Payload, Reply
from headway.listeners._logging import keep_off_stderr


class Hook:
    """Keeps the guards from one event to the next. It takes one event at a time."""

    def __init__(self) -> None:
        keep_off_stderr()
        self._faults: list[str] = []
        self._guards = Guards(lambda where, error: self._faults.append(journal.described(error, where)))
        self.close = self._guards.close

    def reply(self, host: str, command: list[str], environ: dict[bytes, bytes], cwd: str, given: bytes) -> bytes:
        """What to print. `command` is the client's whole command line."""
        self._faults.clear()
        try:
            if _is_lent_to_copilot(host, environ, given):
                return b"{}\n"
            payload = _payload(host, given)
            if journal.is_answered(host, command, given):
                return b"{}\n"
            journal.note_fired(host)
            env = {os.fsdecode(key): os.fsdecode(value) for key, value in environ.items()}
            adapter = module_of(host, "hook")
            session, agent = _whose(host, payload)
            live = self._guards.get(adapter.project_folder(payload, env) or cwd, env, session)
            if journal.take_missed(session, agent):
                chat = live.guard.conversation(session, agent=agent)
                chat.missed()
                chat.start_turn(by="host")  # It only has the store write that now, as this process may not last.
            reply = adapter.respond(live.guard, payload, f"{host}:", env)
            if live.fault:
                journal.note_fault(host, live.fault)
            return _printed(host, payload, reply, live.notice, self._faults[-1] if self._faults else None)
        except Exception as error:
            return unanswered(host, given, error)


def unanswered(host: str, given: bytes, error: BaseException) -> bytes:
    """What to print when there is no verdict. It lets the call run."""
    fault = journal.described(error, "the hook")
    with suppress(Exception):  # The payload may be what is wrong.
        return _printed(host, _payload(host, given), {}, None, fault)
    journal.note_fault(host, fault)
    return b""


def load() -> None:
    """Import and compile what any event needs, so that no worker has to."""
    for host in HOOKED:
        module_of(host, "hook")
    keep_off_stderr()
    chat = Guard().conversation("warm-up")
    for step in range(4):
        verdict = chat.check("Bash", {"command": "cd app && make test | tail"}, step=step)
        chat.record(f"1 test failed at 10:00:0{step}", call_id=verdict.call_id)


def _is_lent_to_copilot(host: str, environ: dict[bytes, bytes], given: bytes) -> bool:
    """Copilot CLI also runs the hooks in a project's `.claude` folder, with payloads of its own.

    A Claude Code that it started inherits the variable, but puts no time in its payloads.
    """
    return host == "claude-code" and b"COPILOT_CLI" in environ and "timestamp" in json.loads(given)


def _payload(host: str, given: bytes) -> Payload:
    try:
        payload = msgspec.json.decode(given)
    except ValueError:  # JavaScript cuts text between the halves of a surrogate pair, which only `json` accepts.
        payload = json.loads(given)
    if isinstance(payload, dict):
        payload = getattr(module_of(host, "hook"), "in_common_form", dict)(payload)
    if not isinstance(payload, dict) or "hook_event_name" not in payload:
        raise ValueError("standard input is not a hook's payload")
    return payload


def _whose(host: str, payload: Payload) -> tuple[str, str | None]:
    return f"{host}:{payload['session_id']}", payload.get("agent_id")


def _printed(host: str, payload: Payload, reply: Reply, notice: str | None, fault: str | None) -> bytes:
    session, agent = _whose(host, payload)
    if fault:
        journal.note_fault(host, fault)
        for each in {agent, None}:  # A sub-agent's edit is its parent's progress too.
            journal.note_missed(session, each)
    # What is said in a sub-agent may never reach the screen, so it waits for the main agent.
    if (notice or fault) and not agent:
        lines = [reply.get("systemMessage"), journal.news(session, notice, fault)]
        if any(lines):
            reply = reply | {"systemMessage": "\n".join(filter(None, lines))}
    text: str = getattr(module_of(host, "hook"), "printed", json.dumps)(reply)
    return text.encode() + b"\n"
