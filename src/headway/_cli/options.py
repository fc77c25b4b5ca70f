"""The options that `log`, `stats`, `allow`, `pause` and `resume` share."""

import os
import re
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from headway._control.durations import seconds_in
from headway._control.overrides import database_of
from headway._folders import default_database, is_within
from headway._stores.sqlite import url_of

Store = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="HEADWAY_STORE",
        help="A SQLite or Redis URL, or a file. By default, the database of the hooks and of `headway run`.",
    ),
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Only the last 30m, 1h or 7d, or from a date on.")]
Project = Annotated[Path | None, typer.Option(metavar="PATH", help="Only work in this folder or below it.")]

_is_within = cache(is_within)  # A log names few projects, many times.


def store_as_given(store: str | None) -> str:
    return "sqlite://" if store is None else store if "://" in store else url_of(store)


def store_url(store: str | None) -> str:
    """A command can wait longer for its store than a tool call can."""
    url = store_as_given(store)
    return url if re.search(r"[?&]timeout=", url) else f"{url}{'&' if '?' in url else '?'}timeout=5"


def if_in_use(store: str | None) -> AbstractContextManager[None]:
    """The user's database is missing until a hook has fired. A file that they name must be there."""
    return suppress(FileNotFoundError) if store is None else nullcontext()


def is_users_database(url: str) -> bool:
    return os.path.realpath(database_of(url) or "/") == os.path.realpath(default_database())


class Selection(NamedTuple):
    since: float
    folder: str | None
    label: str | None
    """As it was typed. A program of the user's own may call its project anything."""

    @classmethod
    def of(cls, since: str | None, project: Path | None) -> "Selection":
        folder, label = (os.path.realpath(os.path.expanduser(project)), str(project)) if project else (None, None)
        return cls(0 if since is None else _moment(since), folder, label)

    def has(self, time: float, project: str | None) -> bool:
        if time < self.since or self.folder is None:
            return time >= self.since
        return project is not None and (project == self.label or _is_within(project, self.folder))


def _moment(since: str) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(since).timestamp()
    try:
        return time.time() - seconds_in(since)
    except ValueError as error:
        raise ValueError(f"--since takes a date, as in 2026-12-24, or a duration: {error}") from None
