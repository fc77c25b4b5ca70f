"""What hooks and plugins note beside the database: when each fired, its last fault, and what a person has been told.

Each note is a plain file whose time is that of the event. So it can be written while the database is locked,
and by a plugin whose Python is gone.
"""

import os
import time
from collections import Counter
from contextlib import suppress
from typing import Final

from xxhash import xxh3_64_hexdigest

from headway._core.secrets import masked
from headway._folders import state_folder
from headway._hosts.screen import plain

_SESSION_SECONDS: Final = 7 * 24 * 3600
_LATEST_EVENTS: Final = 128


def fired_file(host: str) -> str:
    return _file(f"{host}.fired")


def fault_file(host: str) -> str:
    return _file(f"{host}.fault")


def note_fired(host: str) -> None:
    _write(fired_file(host), "")


def note_fault(host: str, text: str) -> None:
    _write(fault_file(host), masked(text, 2000) + "\n")


def forget_fault(host: str) -> None:
    if os.path.isfile(fault_file(host)):
        os.remove(fault_file(host))


def described(error: BaseException, where: str | None = None) -> str:
    return (f"in {where}: " if where else "") + f"{type(error).__name__}: {error}"


def news(session: str, notice: str | None, fault: str | None) -> str | None:
    """What the person has yet to hear in this session: each line about the policy or a pause, and the first fault."""
    lines = [line for line in (notice or "").splitlines() if _is_untold(session, line)]
    if fault and _is_untold(session, "a fault"):
        cause = plain(masked(fault, 300))
        lines.append(f"Headway has a fault, so calls may run unguarded ({cause}). See `headway doctor`.")
    return "\n".join(lines) or None


def note_missed(session: str, agent: object) -> None:
    """The guard did not hear of one of this agent's events. The process that gets the next one tells it so."""
    _write(_missed_file(session, agent), "")


def take_missed(session: str, agent: object) -> bool:
    try:
        os.remove(_missed_file(session, agent))
    except OSError:
        return False
    return True


def is_answered(host: str, command: list[str], payload: bytes) -> bool:
    """Whether a hook with another command has taken this event.

    Installed both for the user and for a project, Headway is run twice for each event, and would count each call twice.
    """
    import fcntl

    event, hook = xxh3_64_hexdigest(payload), _digest(*command)
    with suppress(OSError), open(_opened(_file(f"{host}.events"), os.O_RDWR), "r+", errors="replace") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        latest = file.read().split()[-_LATEST_EVENTS:]
        file.seek(0)
        file.write("\n".join([*latest, event + hook]))
        file.truncate()
        # By count, as two events can have the same payload.
        times = Counter(line.removeprefix(event) for line in latest if line.startswith(event))
        return times[hook] < max(times.values(), default=0)
    return False


def _missed_file(session: str, agent: object) -> str:
    return os.path.join(_file("sessions"), f"{_digest(session, agent)}.missed")


def _is_untold(session: str, subject: str) -> bool:
    """True only once. The mark goes in the temporary folder if the state folder is what is broken."""
    name = f"headway-{_digest(state_folder(), session, subject)}.told"
    for folder in (_file("sessions"), os.environ.get("TMPDIR") or "/tmp"):
        try:
            os.close(_opened(os.path.join(folder, name), os.O_WRONLY | os.O_EXCL))
        except OSError as error:
            if isinstance(error, FileExistsError) and error.filename.endswith(name):
                return False
        else:
            _forget_old(_file("sessions"))
            return True
    return False


def _forget_old(folder: str) -> None:
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            if file.stat().st_mtime < time.time() - _SESSION_SECONDS:
                os.remove(file)


def _digest(*parts: object) -> str:
    return xxh3_64_hexdigest(ascii(parts).encode())


def _file(name: str) -> str:
    return os.path.join(state_folder(), "hosts", name)


def _opened(path: str, flags: int) -> int:
    try:
        return os.open(path, flags | os.O_CREAT, 0o600)
    except FileNotFoundError:
        os.makedirs(state_folder(), 0o700, exist_ok=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags | os.O_CREAT, 0o600)


def _write(path: str, text: str) -> None:
    # `doctor` tries the folder itself.
    with suppress(OSError), open(_opened(path, os.O_WRONLY | os.O_TRUNC), "wb") as file:
        file.write(text.encode("utf-8", "backslashreplace"))
