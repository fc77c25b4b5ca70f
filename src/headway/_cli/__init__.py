"""Private. The command line: a module for each command, registered here."""

from typing import Annotated

import typer

from headway._cli import allow, control, hosts, log, proxy, run, scan, stats
from headway._version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
run.register(app)
scan.register(app)
log.register(app)
stats.register(app)
allow.register(app)
control.register(app)
hosts.register(app)
app.command()(proxy.proxy)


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
