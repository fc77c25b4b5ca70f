"""When each host's hook last fired, and its last fault, for `doctor`.

Each is a plain file whose time is that of the event. So it can be written while the database is locked,
and by a plugin whose Python is gone.
"""

import os

from headway._folders import state_folder


def fired_file(host: str) -> str:
    return os.path.join(state_folder(), "hosts", f"{host}.fired")


def fault_file(host: str) -> str:
    return os.path.join(state_folder(), "hosts", f"{host}.fault")


def note_fired(host: str) -> None:
    _write(fired_file(host), "")


def note_fault(host: str, text: str) -> None:
    _write(fault_file(host), text[:2000] + "\n")


def forget_fault(host: str) -> None:
    if os.path.isfile(fault_file(host)):
        os.remove(fault_file(host))


def _write(path: str, text: str) -> None:
    try:
        os.makedirs(os.path.dirname(os.path.dirname(path)), 0o700, exist_ok=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(text.encode("utf-8", "backslashreplace"))
    except OSError:  # `doctor` tries the folder itself.
        pass
