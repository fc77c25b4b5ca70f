"""Writing the page.

Each run's details are packed as they come and wait on disk, so memory does not grow with them.
The browser unpacks only those that it shows.
"""

import base64
import hashlib
import os
import zlib
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import IO, Any

import msgspec
from jinja2 import Environment, StrictUndefined

from headway._scan.allowance import LoopIndex
from headway._scan.display import counted, one_line
from headway._scan.findings import AuditedRun
from headway._scan.page.details import Offer, describe
from headway._scan.summary import Summary
from headway._version import __version__


class PageReport:
    def __init__(self, path: Path, spool: IO[bytes]) -> None:
        self._path = path
        self._spool = spool
        self._rules = Counter[str]()
        self._index = LoopIndex()

    def add(self, audited: AuditedRun) -> None:
        if audited.looped:
            overview, details, offers = describe(audited, self._index)
            self._rules.update(rule for loop in overview.loops for rule in loop.rules)
            packed = base64.b64encode(zlib.compress(msgspec.json.encode(details)))
            self._spool.write(b"%b %b\n" % (packed, msgspec.json.encode((overview, offers))))

    def write(self, summary: Summary) -> str:
        """Returns a note on what was done."""
        if not summary.runs and self._path.is_file():
            return f"read no runs, so {self._path} is left as it is"
        template, style, script = (
            files(__package__).joinpath(name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
        )
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters["counted"] = counted
        self._spool.seek(0)
        runs = (line.decode().split(" ", 1) for line in self._spool)
        chunks = environment.from_string(template).generate(
            version=__version__,
            summary=summary,
            policies=list(map(one_line, summary.policies)),
            rules=[rule for rule, _ in self._rules.most_common()],
            problems=summary.first_problems,
            runs=((self._completed(about), packed) for packed, about in runs),
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        with open(self._path, "w", encoding="utf-8", newline="\n", opener=_for_the_owner_alone) as page:
            page.writelines(chunks)
        return f"wrote {self._path}"

    def _completed(self, spooled: str) -> dict[str, Any]:
        overview, offers = msgspec.json.decode(spooled, type=tuple[dict[str, Any], list[Offer]])
        for loop, offer in zip(overview["loops"], offers, strict=False):  # Loops in text come last, and have none.
            loop["sideEffects"] = self._index.side_effects(offer.tables, offer.loop)
        return dict(overview)


def _for_the_owner_alone(path: str, flags: int) -> int:
    """The page quotes calls and results, and a mask can miss a secret."""
    if os.path.isfile(path):
        os.chmod(path, 0o600)
    return os.open(path, flags, 0o600)
