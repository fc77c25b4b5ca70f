"""`headway install`, `uninstall` and `doctor`, and the help for the two commands that hosts run."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headway._hosts import HOOKED, NAMES
from headway._scan.display import one_line

if TYPE_CHECKING:
    _HostName = StrEnum
else:
    _HostName = StrEnum("_HostName", {name: name for name in NAMES})

_Host = Annotated[_HostName, typer.Argument(metavar="HOST", help=f"One of {', '.join(NAMES)}.", show_default=False)]
_Project = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        exists=True,
        file_okay=False,
        resolve_path=True,
        help="For this project alone, rather than for the user.",
    ),
]
_DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]


def register(app: typer.Typer) -> None:
    for command in (install, uninstall, doctor):
        app.command()(command)
    for command_for_hosts in (hook, serve):
        app.command(rich_help_panel="Run by agent programs")(command_for_hosts)


def install(host: _Host, project: _Project = None, dry_run: _DryRun = False) -> None:
    """Guard an agent program's tool calls."""
    _set_up(host.value, project, installing=True, dry_run=dry_run)


def uninstall(host: _Host, project: _Project = None, dry_run: _DryRun = False) -> None:
    """Take Headway out of an agent program's settings."""
    _set_up(host.value, project, installing=False, dry_run=dry_run)


def doctor() -> None:
    """Show whether each agent program is guarded, and by which policy. Exits 1 if something is wrong."""
    from headway._hosts.checkup import checkup

    lines, healthy = checkup(Path.cwd())
    _say(*lines)
    raise typer.Exit(0 if healthy else 1)


def hook(host: Annotated[str, typer.Argument(help=f"One of {', '.join(HOOKED)}.")]) -> None:
    """Answer one hook event: the host's payload on stdin, its reply on stdout. Always exits 0."""
    from headway._hosts import hook

    hook.main([host])


def serve(host: Annotated[str, typer.Argument(help="The name of the program that is guarded.")]) -> None:
    """Answer a plugin's requests, as JSON lines on stdin and stdout."""
    from headway._hosts import serve

    serve.main([host])


def _set_up(host: str, project: Path | None, *, installing: bool, dry_run: bool) -> None:
    from headway._hosts import changes, journal
    from headway._hosts.setup import installer_of
    from headway._hosts.setup.interface import SetupError

    installer = installer_of(host)
    try:
        needed = changes.changes_for(installer.install(project) if installing else installer.uninstall(project))
        if not dry_run:
            changes.apply(needed)
    except SetupError as error:
        for line in (*f"headway: {error}".split("\n"), "Nothing was changed."):
            typer.echo(one_line(line), err=True)
        raise typer.Exit(2) from None
    for change in needed:
        would, did = ("Would remove", "Removed") if change.new is None else ("Would write", "Wrote")
        _say(f"{would if dry_run else did} {change.path}")
        if dry_run:
            _say(*(f"  {line}" for line in change.diff()))
    where = f"{host} in {project}" if project else host
    if not needed:
        _say(f"Headway is {'already' if installing else 'not'} installed for {where}.")
    elif not dry_run:
        _say(f"Headway is {'now' if installing else 'no longer'} installed for {where}.")
    if not dry_run:
        journal.forget_fault(host)
        if installing:
            _say(*installer.next_steps(project), "`headway doctor` shows whether it is at work.")


def _say(*lines: str) -> None:
    for line in lines:
        typer.echo(one_line(line))
