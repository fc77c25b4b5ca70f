"""Private. The user's folders. Every hook process imports this, so it uses `os` alone, and creates nothing."""

import os


def state_folder() -> str:
    return _folder("XDG_STATE_HOME", "LOCALAPPDATA", ".local", "state")


def config_folder() -> str:
    return _folder("XDG_CONFIG_HOME", "APPDATA", ".config")


def default_database() -> str:
    """The file of the store `sqlite://`, which hooks write and `headway log` reads."""
    return os.path.join(state_folder(), "headway.db")


def user_policy() -> str:
    return os.path.join(config_folder(), "headway.toml")


def _folder(xdg_variable: str, windows_variable: str, *in_home: str) -> str:
    for variable in (xdg_variable, windows_variable) if os.name == "nt" else (xdg_variable,):
        base = os.environ.get(variable, "")
        if os.path.isabs(base):  # The XDG specification has a relative path ignored.
            return os.path.join(base, "headway")
    return os.path.join(os.path.expanduser("~"), *in_home, "headway")
