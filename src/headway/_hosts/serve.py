"""`headway serve`: one reply on stdout for each request on stdin, as JSON lines. docs/protocol.md is the contract."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO, Final, Literal, TypeVar

import msgspec

from headway._control.live import Guards
from headway._core.messages import final_line
from headway._core.policy import Wording
from headway._core.verdict import Verdict
from headway._guard import Conversation, Guard
from headway._hosts import HOOKED, NAMES, journal, module_of, screen
from headway._hosts.replies import begun_by, judge_reply
from headway._hosts.tails import only_seen
from headway._response import Response
from headway._wire.events import By
from headway._wire.fields import label
from headway.listeners._logging import keep_off_stderr

VERSION: Final = 1
_MOST_BYTES: Final = 64_000_000
_MOST_RESPONSES: Final = 256
_PLUGGED: Final = [name for name in NAMES if name not in HOOKED]

_Reply = dict[str, object]
_Id = str | int | float | None
_T = TypeVar("_T")
_ALLOW: Final[_Reply] = {"action": "allow"}


class _Request(msgspec.Struct):
    op: Literal["check", "record", "cancel", "start_turn", "end_step", "changed", "missed", "waited", "feed", "end"]
    conversation: str
    agent: str | None = None
    parent: str | list[str] | None = None
    turn: _Id = None
    by: By | None = None
    step: _Id = None
    folder: str | None = None
    call_id: str | None = None
    tool: str | None = None
    args: Any = None
    hints: dict[str, Any] | None = None
    result: Any = None
    error: bool | None = None
    unseen: bool | None = None
    shares: bool | None = None
    seconds: float | None = None
    response: _Id = None
    text: str | None = None
    kind: Literal["text", "reasoning", "arguments"] | None = None
    called: bool | None = None

    @property
    def above(self) -> list[str]:
        """The conversations that this one descends from, nearest first."""
        parent = self.parent or (self.agent and self.conversation) or []
        return [parent] if isinstance(parent, str) else parent


class Server:
    """With a `host`, calls and results come in that host's own shapes, and `doctor` hears of faults."""

    def __init__(self, host: str | None = None) -> None:
        self._host = host
        self._dialect = module_of(host, "hook") if host else None
        keep_off_stderr()
        self._faults: list[Exception] = []
        self._guards = Guards(lambda _, error: self._faults.append(error))
        self.close = self._guards.close
        self._responses: dict[tuple[str, str | None], tuple[object, Response]] = {}
        """Each agent's open response, with its turn and id. The one that was fed longest ago comes first."""

    def reply(self, line: bytes) -> _Reply:
        self._faults.clear()
        conversation = chat = notice = bad_policy = fault = None
        try:
            fields = _parsed(line)
            conversation = fields.get("conversation")
            request = msgspec.convert(fields, _Request)
            folder = request.folder or os.getcwd()
            guard, notice, bad_policy = self._guards.get(folder, os.environ, request.conversation, *request.above)
            chat = _chat_of(guard, request, folder)
            reply = self._done(chat, request, guard.policy.messages)
            self._raise_any_fault()
        except Exception as error:
            reply, fault = _ALLOW, journal.described(error)
            if chat:
                chat.missed()
        told = journal.news(conversation, notice, fault) if isinstance(conversation, str) else None
        if bad_policy:
            reply, fault = _ALLOW, bad_policy
        if self._host:
            journal.note_fired(self._host)
            if fault:
                journal.note_fault(self._host, fault)
        return {name: value for name, value in (reply | {"fault": fault, "notice": told}).items() if value}

    def _done(self, chat: Conversation, request: _Request, wording: Wording) -> _Reply:
        message = request.text if request.op == "start_turn" else None
        by = begun_by(message, self._host, request.by) if message else request.by
        if request.turn is not None or request.op == "start_turn":
            chat.start_turn(label(request.turn), by=by)
            self._raise_any_fault()  # The last turn's history must not judge this one's calls.
        match request.op:
            case "check" | "record":
                return self._on_call(chat, request, wording)
            case "feed" | "end":
                return _reply_with(wording, self._on_text(chat, request), request)
            case "cancel":
                chat.cancel(_needed(request.call_id, "call_id"))
            case "end_step":
                chat.end_step()
            case "changed":
                chat.changed()
            case "missed":
                chat.missed()
            case "waited":
                chat.waited(_needed(request.seconds, "seconds"))
        return _ALLOW | {"by": message and by}

    def _on_call(self, chat: Conversation, request: _Request, wording: Wording) -> _Reply:
        tool, args, result, error = request.tool, request.args, request.result, request.error
        if self._dialect:
            if request.op == "record":
                result, error = self._dialect.outcome(tool, result)
            tool, args = self._dialect.call(tool, args)
        call_id, step, hints = request.call_id, label(request.step), request.hints
        if request.op == "check":
            verdict = chat.check(_needed(tool, "tool"), args, call_id=call_id, step=step, hints=hints)
            return _reply_with(wording, verdict, request, tool, args)
        _needed(call_id or tool, "call_id")
        changes = chat.status().changes if request.shares else 0
        verdict = chat.record(result, call_id=call_id, error=bool(error), tool=tool, args=args, step=step, hints=hints)
        changed = request.shares and chat.status().changes > changes
        return _reply_with(wording, verdict, request, tool, args) | {"changed": changed}

    def _on_text(self, chat: Conversation, request: _Request) -> Verdict:
        agent, name = (request.conversation, request.agent), (label(request.turn), label(request.response))
        found = self._responses.pop(agent, None)
        response = found[1] if found and found[0] == name else chat.response()
        if request.op == "end" and request.called:
            return Verdict("allow", "")
        if request.op == "end":
            return response.end() if request.text is None else judge_reply(chat, request.text)
        self._responses[agent] = name, response
        if len(self._responses) > _MOST_RESPONSES:  # A host may drop a response without a word.
            del self._responses[next(iter(self._responses))]
        return response.feed(_needed(request.text, "text"), request.kind or "text")

    def _raise_any_fault(self) -> None:
        if self._faults:
            raise self._faults[-1]


def main(args: list[str]) -> None:
    if len(args) > 1 or (args and args[0] not in _PLUGGED):
        sys.exit(f"headway serve: expected no argument, or one of {', '.join(_PLUGGED)}")
    server = Server(*args)
    try:
        for line in _lines(sys.stdin.buffer):
            sys.stdout.buffer.write(json.dumps(server.reply(line)).encode() + b"\n")
            sys.stdout.buffer.flush()
    except (BrokenPipeError, KeyboardInterrupt):  # The host has gone.
        pass
    server.close()
    os._exit(0)  # A normal exit would flush a broken pipe again.


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Of a line past the limit, only enough to show that."""
    while line := stream.readline(_MOST_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(65_536)
        if not line.isspace():
            yield line


def _parsed(line: bytes) -> dict[str, Any]:
    if len(line) > _MOST_BYTES:
        raise ValueError("a request may be 64 MB at most")
    fields = json.loads(line)  # JavaScript cuts text between the halves of a surrogate pair, which msgspec rejects.
    if not isinstance(fields, dict) or fields.get("version") != VERSION:
        raise ValueError(f'expected an object with "version": {VERSION}')
    return fields


def _chat_of(guard: Guard, request: _Request, folder: str) -> Conversation:
    parent = guard.conversation(request.above[0]) if request.above else None
    return guard.conversation(request.conversation, agent=request.agent, project=folder, parent=parent)


def _reply_with(
    wording: Wording, verdict: Verdict, request: _Request, tool: str | None = None, args: object = None
) -> _Reply:
    return {
        **{name: getattr(verdict, name) for name in ("action", "call_id", "rule", "count", "reason", "would")},
        "message": only_seen(verdict, ()) if request.unseen else verdict.message,
        "line": None if verdict.action == "allow" else screen.line(wording, verdict, tool, args),
        "final": final_line(wording, verdict) if verdict.action == "stop" else None,
    }


def _needed(value: _T | None, name: str) -> _T:
    if value is None:
        raise ValueError(f"the request has no `{name}`")
    return value
