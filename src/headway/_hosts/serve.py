"""`headway serve`: one reply on stdout for each request on stdin, as JSON lines. docs/protocol.md is the contract."""

import json
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any, BinaryIO, Final, Literal

import msgspec

from headway._core.verdict import Verdict
from headway._faults import FaultLog
from headway._guard import Guard
from headway._hosts import HOOKED, NAMES, journal
from headway._hosts.live import policy_file
from headway._policy import Policy

VERSION: Final = 1
_MOST_BYTES: Final = 64_000_000
_MOST_POLICIES: Final = 16
_PLUGGED: Final = [name for name in NAMES if name not in HOOKED]


class _Request(msgspec.Struct):
    op: Literal["check", "record", "cancel"]
    conversation: str
    agent: str | None = None
    turn: str | int | None = None
    step: str | int | None = None
    folder: str | None = None
    call_id: str | None = None
    tool: str | None = None
    args: Any = None
    result: Any = None
    error: bool = False


class _Faults(FaultLog):
    """Keeps the guard's latest fault, for the reply."""

    latest: BaseException | None = None

    def report(self, where: str, error: BaseException) -> None:
        self.latest = error

    def reraise(self) -> None:
        error, self.latest = self.latest, None
        if error is not None:
            raise error


class Server:
    """With a `host`, calls and results come in that host's own shapes, and `doctor` hears of faults."""

    def __init__(self, host: str | None = None) -> None:
        self._host = host
        self._dialect = import_module(f"headway._hosts.{host}.hook") if host else None
        self._faults = _Faults()
        self._guards: dict[object, Guard] = {}

    def reply(self, line: bytes) -> dict[str, object]:
        try:
            request = _parsed(line)
            if self._host:
                journal.note_fired(self._host)
            verdict = self._verdict(request)
            self._faults.reraise()
        except Exception as error:
            fault = f"{type(error).__name__}: {error}"
            if self._host:
                journal.note_fault(self._host, fault)
            return {"action": "allow", "fault": fault}
        fields = msgspec.structs.asdict(verdict)
        return {name: value for name, value in fields.items() if value}

    def close(self) -> None:
        while self._guards:
            self._guards.popitem()[1]._store.close()

    def _verdict(self, request: _Request) -> Verdict:
        chat = self._guard_for(request.folder).conversation(request.conversation, agent=request.agent)
        if request.turn is not None:
            chat.start_turn(str(request.turn))
            self._faults.reraise()  # The last turn's history must not judge this one's calls.
        if request.op == "cancel":
            chat.cancel(_needed(request.call_id, "call_id"))
            return Verdict("allow", "")
        tool, args, result, error = request.tool, request.args, request.result, request.error
        if self._dialect:
            if request.op == "record":
                result, error = self._dialect.outcome(tool, result)
            tool, args = self._dialect.call(tool, args)
        if request.op == "check":
            return chat.check(_needed(tool, "tool"), args, call_id=request.call_id, step=request.step)
        _needed(request.call_id or tool, "call_id")
        return chat.record(result, call_id=request.call_id, error=error, tool=tool, args=args, step=request.step)

    def _guard_for(self, folder: str | None) -> Guard:
        """An edited policy applies from the next request."""
        path = policy_file(folder or os.getcwd())
        key = (path, os.stat(path).st_mtime_ns) if path else None
        if key not in self._guards:
            guard = Guard(Policy.load(path) if path else None, store="sqlite://")
            guard._faults = self._faults
            guard._listeners = ()  # A host that never reads stderr would find it full one day.
            if len(self._guards) >= _MOST_POLICIES:
                self.close()
            self._guards[key] = guard
        return self._guards[key]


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


def _parsed(line: bytes) -> _Request:
    if len(line) > _MOST_BYTES:
        raise ValueError("a request may be 64 MB at most")
    fields = json.loads(line)  # JavaScript cuts text between the halves of a surrogate pair, which msgspec rejects.
    if not isinstance(fields, dict) or fields.get("version") != VERSION:
        raise ValueError(f'expected an object with "version": {VERSION}')
    return msgspec.convert(fields, _Request)


def _needed(value: str | None, name: str) -> str:
    if value is None:
        raise ValueError(f"the request has no `{name}`")
    return value
