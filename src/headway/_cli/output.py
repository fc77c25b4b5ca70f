"""What every command prints with. A line may hold text from a model or a file, so it is made safe for a terminal."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from headway._core.state import DamagedStateError, NewerStateError
from headway._scan.display import one_line


def say(*lines: str, err: bool = False) -> None:
    for line in lines:
        typer.echo(one_line(line), err=err)


def fail(*lines: str) -> NoReturn:
    """The command was understood, and could not be done."""
    say(*lines, err=True)
    raise typer.Exit(1)


@contextmanager
def clear_errors() -> Iterator[None]:
    """Ends the command with status 2 and one line on stderr."""

    try:
        yield
    except (OSError, ValueError, ModuleNotFoundError, sqlite3.Error, NewerStateError, DamagedStateError) as error:
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        say(f"headway: {reason}", err=True)
        raise typer.Exit(2) from None
