"""`headway log`."""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from headway._stores.sqlite_log import Logged


def register(app: typer.Typer) -> None:
    app.command()(log)


def log(
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A sqlite:/// URL or a file. Without it, the database that the hooks write."),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many to show.")] = 20,
    conversation: Annotated[str, typer.Option(metavar="TEXT", help="Only conversations whose id contains this.")] = "",
    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """Show the latest advice, refusals and stops, oldest first."""
    import sqlite3

    from headway._core.state import NewerStateError
    from headway._scan.display import one_line
    from headway._scan.streams import Stream
    from headway._stores.sqlite_log import recent

    try:
        path = _database(store)
        try:
            entries = recent(path, limit, conversation)
        except FileNotFoundError:
            if store is not None:
                raise
            entries = []  # No hook has fired yet.
    except (OSError, ValueError, sqlite3.Error, NewerStateError) as error:
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        typer.echo(f"headway: {one_line(reason)}", err=True)
        raise typer.Exit(2) from None
    if not entries:
        among = f" for a conversation with {conversation!r} in its id" if conversation else ""
        typer.echo(one_line(f"No interventions are logged in {path}{among}."), err=True)
    Stream(sys.stdout).write("".join(map(_as_json if json else _as_text, entries)))


def _database(store: str | None) -> str:
    from headway._stores.sqlite import located

    if store is not None and "://" not in store:
        store = f"sqlite:///{store}?"
    elif store is not None and not store.startswith("sqlite://"):
        raise ValueError("only a SQLite store keeps a log; with another, use a listener")
    return located(store or "sqlite://")[0]


def _as_json(entry: "Logged") -> str:
    import json

    from msgspec.structs import asdict

    time = datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="milliseconds")
    return json.dumps(asdict(entry) | {"time": time}) + "\n"


def _as_text(entry: "Logged") -> str:
    from headway._scan.display import one_line

    time = datetime.fromtimestamp(entry.time).strftime("%Y-%m-%d %H:%M:%S")
    where = entry.conversation if entry.agent is None else f"{entry.conversation} (agent {entry.agent})"
    note = "Observed only: " if entry.observed else "The turn was ended: " if entry.kind == "stop" else ""
    return one_line(f"{time}  {entry.kind:7}  {entry.rule}  in {where}") + f"\n    {note}{one_line(entry.reason)}\n"
