"""Starts the resident process, for a client that found none.

Its folder has NAME.socket and NAME.lock. It holds that lock for as long as it lives, and ends if the file goes.
"""

import fcntl
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Final

_IDLE_SECONDS: Final = 900
_INHERITED: Final = frozenset(
    "HOME XDG_STATE_HOME TMPDIR TZ LANG LC_ALL LC_CTYPE PYTHONUSERBASE LD_LIBRARY_PATH DYLD_LIBRARY_PATH "
    "DYLD_FALLBACK_LIBRARY_PATH".split()
)
"""The only variables that it keeps. It outlives the session that started it, so it must hold no API key."""


def start(folder: bytes, name: str, *, replacing: bool) -> None:
    """Unless it is running or starting. Where it cannot be started, each client answers by itself."""
    path = os.path.join(os.fsdecode(folder), f"{name}.lock")
    idle = os.environ.get("HEADWAY_IDLE_SECONDS", "")
    with suppress(OSError):
        for each in (os.path.dirname(folder), folder):
            os.makedirs(each, 0o700, exist_ok=True)
        if replacing:
            _kill(path)
        with open(path, "a") as lock:
            if not is_held(lock.fileno()):
                lock.truncate(0)
                arguments = [name, str(lock.fileno()), idle if idle.isdecimal() else str(_IDLE_SECONDS)]
                process = subprocess.Popen(
                    [sys.executable, "-EP", "-m", "headway._hosts.resident", *arguments],
                    cwd=folder,
                    env={key: value for key, value in os.environ.items() if key in _INHERITED},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
                lock.write(str(process.pid))


def is_held(lock: int) -> bool:
    """If it is not, the caller now holds it."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _kill(lock_path: str) -> None:
    """Only while the lock is held is the number in it still the resident's."""
    with suppress(OSError, ValueError), open(lock_path) as lock:
        if is_held(lock.fileno()):
            os.remove(lock_path)
            os.kill(int(lock.read()), signal.SIGKILL)
