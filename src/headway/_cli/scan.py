"""`headway scan`."""

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headway._cli.output import clear_errors

if TYPE_CHECKING:
    from headway._scan.findings import Auditor


def scan(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Transcripts, folders of them, or - for standard input. "
            "With none, those of the agent programs on this machine.",
            readable=False,  # A file that cannot be read must not keep the others from being read.
            show_default=False,
        ),
    ] = None,
    preset: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="default, redcode or openclaw. Give it twice to compare two."),
    ] = None,
    policy: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A headway.toml. Give it twice to compare two.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read every file in this format, whatever it looks like.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each run.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page with timelines.")] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many loops to list.")] = 10,
    fail_on_loop: Annotated[bool, typer.Option("--fail-on-loop", help="Exit with 1 if any run looped.")] = False,
) -> None:
    """Replay recorded runs, and show where they looped and what that cost."""
    from headway._scan import scanning
    from headway._scan.reading import format_names

    with clear_errors():
        if format is not None and format not in format_names():
            raise ValueError(f"--format: there is no format {format!r}; choose from {', '.join(format_names())}")
        if html is not None:
            _check_page_path(html)
        auditors = _auditors(preset or [], policy or [])
    request = scanning.Request(
        paths=paths or [], format=format, auditors=auditors, json=json, top=top, html=html, fail_on_loop=fail_on_loop
    )
    gc.set_threshold(100_000)  # Decoded JSON is many objects with no cycles, on which collections are wasted.
    raise typer.Exit(scanning.scan(request))


def _auditors(presets: list[str], files: list[str]) -> "list[Auditor]":
    from headway._policy import Policy
    from headway._scan.findings import Auditor

    if presets and files:
        raise ValueError("give --preset or --policy, not both; a policy file names its own preset")
    if len(presets + files) > 2:
        raise ValueError("a scan compares two policies at most")
    if len({*presets, *files}) < len(presets + files):
        raise ValueError("the same policy is given twice; name two different ones to compare them")
    if files:
        return [Auditor(file, Policy.load(file)._settings, from_file=True) for file in files]
    return [Auditor(name, Policy.preset(name)._settings) for name in presets or ["default"]]


def _check_page_path(path: Path) -> None:
    """Before the work, which can be long."""
    if str(path) == "-":
        raise ValueError("--html: name a file; the page is not written to standard output")
    if os.path.isdir(path):
        raise ValueError(f"--html: {path} is a folder; name a file")
    if not os.path.isdir(path.parent):
        raise ValueError(f"--html: there is no folder {path.parent}")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise ValueError(f"--html: no permission to write {path}")
    # `--html *.jsonl` would otherwise replace the first transcript.
    if os.path.isfile(path) and os.path.getsize(path) and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html: {path} exists and is not named .html, so it is left as it is")
