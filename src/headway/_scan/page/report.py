"""Writing the page.

Each run's details are packed as they come and wait on disk, so memory does not grow with them.
The browser unpacks only those that it shows.
"""

import base64
import hashlib
import json
import zlib
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import IO

import msgspec
from jinja2 import Environment, StrictUndefined

from headway._scan.display import counted, one_line
from headway._scan.findings import AuditedRun
from headway._scan.page.details import details, overview
from headway._scan.summary import Summary
from headway._version import __version__


class PageReport:
    def __init__(self, path: Path, spool: IO[bytes]) -> None:
        self._path = path
        self._spool = spool

    def add(self, audited: AuditedRun) -> None:
        if audited.looped:
            packed = base64.b64encode(zlib.compress(msgspec.json.encode(details(audited))))
            self._spool.write(b"%b %b\n" % (packed, json.dumps(overview(audited)).encode()))

    def write(self, summary: Summary) -> None:
        template, style, script = (
            files(__package__).joinpath(name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
        )
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters["counted"] = counted
        self._spool.seek(0)
        runs = (line.decode().split(" ", 1) for line in self._spool)
        rules = sum((totals.loops_by_rule for totals in summary.totals), Counter[str]())
        chunks = environment.from_string(template).generate(
            version=__version__,
            summary=summary,
            policies=[one_line(totals.name) for totals in summary.totals],
            rules=[rule for rule, _ in rules.most_common()],
            problems=summary.first_problems,
            runs=((json.loads(about), packed) for packed, about in runs),
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        with self._path.open("w", encoding="utf-8", newline="\n") as page:
            page.writelines(chunks)
