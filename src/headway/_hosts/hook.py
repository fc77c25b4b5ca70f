"""`headway hook HOST`: one process for one event, with the payload on stdin and the reply on stdout.

Hosts read exit status 2, and some read others, as "block this call". So whatever goes wrong, it is 0.
"""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Final, NoReturn

import msgspec

from headway._hosts import HOOKED, journal
from headway._hosts.live import guard_for
from headway._hosts.replies import Payload

DEADLINE_SECONDS: Final = 8
_MOST_BYTES: Final = 64_000_000


def main(args: list[str]) -> NoReturn:
    gc.disable()  # The process is over before a collection could pay for itself.
    if len(args) != 1 or args[0] not in HOOKED:
        print(f"headway hook: name one host, from {', '.join(HOOKED)}", file=sys.stderr)
        _leave()
    host = args[0]
    try:
        signal.signal(signal.SIGALRM, lambda *_: _give_up(host))
        signal.alarm(DEADLINE_SECONDS)
        _answer(host, _payload())
    except Exception as error:
        journal.note_fault(host, f"in the hook: {type(error).__name__}: {error}")
    _leave()


def _payload() -> Payload:
    given = sys.stdin.buffer.read(_MOST_BYTES + 1)
    if len(given) > _MOST_BYTES:
        raise ValueError("a payload may be 64 MB at most")
    try:
        payload = msgspec.json.decode(given)
    except ValueError:  # JavaScript cuts text between the halves of a surrogate pair, which only `json` accepts.
        import json

        payload = json.loads(given)
    if not isinstance(payload, dict) or "hook_event_name" not in payload:
        raise ValueError("standard input is not a hook's payload")
    return payload


def _answer(host: str, payload: Payload) -> None:
    journal.note_fired(host)
    adapter = import_module(f"headway._hosts.{host.replace('-', '_')}.hook")
    guard = guard_for(host, adapter.project_folder(payload))
    try:
        sys.stdout.buffer.write(msgspec.json.encode(adapter.respond(guard, payload, f"{host}:")) + b"\n")
        sys.stdout.buffer.flush()
    finally:
        guard._store.close()


def _give_up(host: str) -> NoReturn:
    """The host would end a hung hook a little later, but would leave no trace for `doctor`."""
    journal.note_fault(host, f"the hook had no answer after {DEADLINE_SECONDS} seconds")
    _leave()


def _leave() -> NoReturn:
    """Skips the interpreter's teardown. What the store holds is committed by now."""
    os._exit(0)
