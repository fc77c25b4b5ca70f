"""`headway hook HOST`: one process for one event, with the payload on stdin and the reply on stdout.

Hosts read exit status 2, and some read others, as "block this call". So whatever goes wrong, it is 0.
"""

import gc
import os
import sys
from _thread import start_new_thread
from importlib import import_module
from time import sleep
from typing import Final, NoReturn

from headway.hosts import HOOKED, journal

DEADLINE_SECONDS: Final = 8
_MOST_BYTES: Final = 64_000_000


def main(args: list[str]) -> NoReturn:
    gc.disable()  # The process is over before a collection could pay for itself.
    if len(args) != 1 or args[0] not in HOOKED:
        print(f"headway hook: name one host, from {', '.join(HOOKED)}", file=sys.stderr)
        _leave()
    host = args[0]
    try:
        start_new_thread(_keep_deadline, (host,))
        reply = _reply(host)
        sys.stdout.buffer.write(reply)
        sys.stdout.buffer.flush()
    except Exception as error:
        journal.note_fault(host, f"in the hook: {type(error).__name__}: {error}")
    _leave()


def _reply(host: str) -> bytes:
    import msgspec  # Imported here, so that a damaged installation is a fault like any other.

    from headway.hosts.live import guard_for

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
    journal.note_fired(host)
    adapter = import_module(f"headway.hosts.{host.replace('-', '_')}")
    guard = guard_for(host, adapter.project_folder(payload))
    try:
        return msgspec.json.encode(adapter.respond(guard, payload, f"{host}:")) + b"\n"
    finally:
        guard._store.close()


def _keep_deadline(host: str) -> None:
    """The host would end a hung hook a little later, but would leave no trace for `doctor`."""
    sleep(DEADLINE_SECONDS)
    journal.note_fault(host, f"the hook had no answer after {DEADLINE_SECONDS} seconds")
    _leave()


def _leave() -> NoReturn:
    """Skips the interpreter's teardown. What the store holds is committed by now."""
    os._exit(0)
