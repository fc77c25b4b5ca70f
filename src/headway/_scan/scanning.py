"""A scan from start to end: files in, reports and an exit status out. One run is in memory at a time."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Final

from headway._scan.display import counted
from headway._scan.findings import AuditedRun, Auditor, audit
from headway._scan.json_lines import line_of
from headway._scan.reading import files_under, find_transcripts, read_file
from headway._scan.streams import Status, Stream
from headway._scan.summary import Summary
from headway._transcripts.interface import Problem

OK: Final = 0
LOOPS: Final = 1
TROUBLE: Final = 2


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: list[Path]
    """Empty for whatever can be found on this machine."""
    format: str | None
    auditors: list[Auditor]
    json: bool
    top: int
    html: Path | None
    fail_on_loop: bool


def scan(request: Request) -> int:
    files = files_under(request.paths) if request.paths else find_transcripts()
    status = Status(files, with_bar=not (request.json and sys.stdout.isatty()))
    for auditor in request.auditors:
        if auditor.referee.settings.mode == "off":
            status.note(f"{auditor.name} switches the guard off; this is what it would do if it were on")
    try:
        summary = _report(request, files, status)
    except OSError as error:  # Reading reports its own, so this is a full disk or the like.
        status.note(f"could not write {error.filename or 'the report'}: {error.strerror}")
        return TROUBLE
    return TROUBLE if summary.problems else LOOPS if request.fail_on_loop and summary.looped else OK


def _report(request: Request, files: list[Path], status: Status) -> Summary:
    summary = Summary([auditor.name for auditor in request.auditors])
    stdout = Stream(sys.stdout)
    terminal = page = None
    # rich and jinja2 take longer to import than a small scan takes to run.
    if not request.json:
        from headway._scan.terminal import TerminalReport

        terminal = TerminalReport(request.top)
    with ExitStack() as stack:
        if request.html is not None:
            from headway._scan.page.report import PageReport

            page = PageReport(request.html, stack.enter_context(TemporaryFile()))
        with closing(status):
            for item in _audited(request, files, summary, status):
                if isinstance(item, Problem):
                    summary.add_problem(item)
                    status.note(str(item))
                    continue
                summary.add(item)
                if page is not None:
                    page.add(item)
                if terminal is not None:
                    terminal.add(item)
                else:
                    stdout.write(line_of(item))
                if stdout.closed and page is None and not request.fail_on_loop:
                    break
        if terminal is not None:
            stdout.write(terminal.render(summary, offer_page=page is None))
        elif warning := summary.about_missing_results():
            status.note(warning)
        if page is not None:
            status.note(page.write(summary))
    return summary


def _audited(request: Request, files: list[Path], summary: Summary, status: Status) -> Iterator[AuditedRun | Problem]:
    if not files and request.paths:
        yield Problem(", ".join(map(str, request.paths)), None, "no transcripts here")
    elif not files:
        status.note("found no transcripts of agent programs on this machine; name a file or a folder")
    passed_over, named = 0, set(request.paths)
    for file in files:
        has_runs, problems = False, summary.problems
        for item in read_file(file, request.format, status.advance):
            if not isinstance(item, Problem):
                summary.files += not has_runs
                has_runs = True
                status.advance(0)  # A database tells its size only once it is read.
                try:
                    yield audit(request.auditors, item)
                except Exception as error:  # A fault in one run must not cost the rest.
                    yield Problem(item.source, None, f"run {item.id} could not be replayed: {error!r}")
            elif not request.paths and item.unrecognised:
                passed_over += 1  # The user did not ask for this file.
            else:
                yield item
        if file in named and not has_runs and summary.problems == problems:
            status.note(f"{file} holds no runs")
    if passed_over:
        status.note(f"passed over {counted(passed_over, 'file')} in other formats")
