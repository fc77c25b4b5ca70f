"""`headway install`, `uninstall` and `doctor`, and the help for the two commands that hosts run."""

import os
from pathlib import Path
from typing import Annotated

import typer

from headway._cli.output import say
from headway._hosts import HOOKED, NAMES, journal
from headway._hosts.setup import changes
from headway._hosts.setup.doctor import checkup
from headway._hosts.setup.interface import SetupError, installer_of

_SHORT_NAMES = {"claude": "claude-code", "copilot": "copilot-cli", "gemini": "gemini-cli"}


def _known(host: str | None) -> str | None:
    if host is not None and _SHORT_NAMES.get(host, host) not in NAMES:
        raise typer.BadParameter(f"{host!r} is not one of {', '.join(NAMES)}.")
    return host and _SHORT_NAMES.get(host, host)


_Host = Annotated[
    str | None,
    typer.Argument(
        metavar="[HOST]",
        callback=_known,
        help=f"One of {', '.join(NAMES)}. Without it, all that are on this machine.",
        show_default=False,
    ),
]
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
_Shared = Annotated[
    bool, typer.Option("--shared", help="For the project here, or --project, in files that a team can commit.")
]
_DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]


def install(host: _Host = None, project: _Project = None, shared: _Shared = False, dry_run: _DryRun = False) -> None:
    """Guard an agent program's tool calls."""
    _set_up(host, project, installing=True, shared=shared, dry_run=dry_run)


def uninstall(host: _Host = None, project: _Project = None, shared: _Shared = False, dry_run: _DryRun = False) -> None:
    """Take Headway out of an agent program's settings."""
    _set_up(host, project, installing=False, shared=shared, dry_run=dry_run)


def doctor() -> None:
    """Show whether each agent program is guarded, and by which policy. Exits 1 if something is wrong."""

    lines, healthy = checkup(Path.cwd())
    say(*lines)
    raise typer.Exit(0 if healthy else 1)


def hook(host: Annotated[str, typer.Argument(help=f"One of {', '.join(HOOKED)}.")]) -> None:
    """Answer one hook event: the host's payload on stdin, its reply on stdout. Always exits 0."""
    from headway._hosts import client

    client.main(host)


def serve(host: Annotated[str, typer.Argument(help="The name of the program that is guarded.")]) -> None:
    """Answer a plugin's requests, as JSON lines on stdin and stdout."""
    from headway._hosts import serve

    serve.main([host])


def _set_up(host: str | None, project: Path | None, *, installing: bool, shared: bool, dry_run: bool) -> None:
    project = project or (Path.cwd() if shared else None)
    hosts = [host] if host else _found("shared" if shared else "project" if project else "user", installing)
    failed = 0
    for each in hosts:
        try:
            _set_up_one(each, project, installing=installing, shared=shared, dry_run=dry_run)
        except SetupError as error:
            failed += 1
            ending = "Nothing was changed." if host else f"Nothing was changed for {each}."
            say(*f"headway: {error}".split("\n"), ending, err=True)
    if failed < len(hosts) and not dry_run:
        if os.name == "posix":
            from headway._hosts import resident

            resident.stop()  # The next hook starts one with today's code.
        if installing and shared:
            say("Commit these files. They guard everyone who has `headway` on their PATH, and hinder nobody else.")
        if installing:
            say("`headway doctor` shows whether it is at work.")
    raise typer.Exit(2 if failed or not hosts else 0)


def _found(scope: str, installing: bool) -> list[str]:
    able = [host for host in NAMES if scope in installer_of(host).scopes]
    # A project may be set up for a host that is gone.
    found = [host for host in able if installer_of(host).is_present() or not installing]
    if not found:
        say(f"headway: none of these was found: {', '.join(able)}. Name one to set it up anyway.", err=True)
    return found


def _set_up_one(host: str, project: Path | None, *, installing: bool, shared: bool, dry_run: bool) -> None:
    installer = installer_of(host, shared=shared)
    if project and ("shared" if shared else "project") not in installer.scopes:
        raise SetupError(
            f"{host} has no set-up for one project, or that a team can commit; each person runs "
            f"`headway install {host}`, and a project can have its own headway.toml"
        )
    needed = changes.changes_for(installer.install(project) if installing else installer.uninstall(project), project)
    if not dry_run:
        changes.apply(needed)
    for change in needed:
        would, did = ("Would remove", "Removed") if change.new is None else ("Would write", "Wrote")
        say(f"{would if dry_run else did} {change.path}")
        if dry_run:
            say(*(f"  {line}" for line in change.diff()))
    where = f"{host} in {project}" if project else host
    if not needed:
        say(f"Headway is {'already' if installing else 'not'} installed for {where}.")
    elif not dry_run:
        say(f"Headway is {'now' if installing else 'no longer'} installed for {where}.")
    if not dry_run:
        journal.forget_fault(host)
        if installing:
            say(*installer.next_steps(project))
