"""The user's folders. Every hook process imports this, so it uses `os` alone, and creates nothing.

A process that serves several sessions passes each one's environment.
"""

import os
from collections.abc import Mapping

Environment = Mapping[str, str]


def home_folder(environ: Environment = os.environ) -> str:
    return os.path.normpath((os.name != "nt" and environ.get("HOME")) or os.path.expanduser("~"))


def state_folder(environ: Environment = os.environ) -> str:
    return _folder(environ, "XDG_STATE_HOME", "LOCALAPPDATA", ".local", "state")


def config_folder(environ: Environment = os.environ) -> str:
    return _folder(environ, "XDG_CONFIG_HOME", "APPDATA", ".config")


def default_database(environ: Environment = os.environ) -> str:
    """The file of the store `sqlite://`, which hooks write and `headway log` reads."""
    return os.path.join(state_folder(environ), "headway.db")


def user_policy(environ: Environment = os.environ) -> str:
    return os.path.join(config_folder(environ), "headway.toml")


def is_within(path: str, folder: str) -> bool:
    """By whole names, so `shop-old` is not within `shop`. A relative `path` is a label, and is within nothing."""
    inner, outer = (os.path.join(os.path.realpath(each), "") for each in (path, folder))
    return os.path.isabs(path) and inner.startswith(outer)


def _folder(environ: Environment, xdg_variable: str, windows_variable: str, *in_home: str) -> str:
    for variable in (xdg_variable, windows_variable) if os.name == "nt" else (xdg_variable,):
        base = environ.get(variable, "")
        if os.path.isabs(base):  # The XDG specification has a relative path ignored.
            return os.path.join(base, "headway")
    return os.path.join(home_folder(environ), *in_home, "headway")
