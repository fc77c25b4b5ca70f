"""Private. The command line: a module for each command, registered here."""

from collections.abc import Callable
from typing import Annotated

import typer

from headway._cli import allow, control, hosts, log, proxy, run, scan, stats
from headway._version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
command: Callable[..., None]
for command in (scan.scan, log.log, stats.stats, allow.allow, control.pause, control.resume, control.trust):
    app.command()(command)
for command in (hosts.install, hosts.uninstall, hosts.doctor, proxy.proxy):
    app.command()(command)
for command in (hosts.hook, hosts.serve):
    app.command(rich_help_panel="Run by agent programs")(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"headway {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """A loop guard for LLM agents."""
