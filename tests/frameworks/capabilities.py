"""The capability table in docs/frameworks.md, which says how each conformance test must come out."""

from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs" / "frameworks.md"


def _read():
    lines = dropwhile(lambda line: not line.startswith("| Capability |"), DOCS.read_text("utf-8").splitlines())
    head, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in takewhile(bool, lines))
    return {name: dict(zip(head[1:], cells, strict=True)) for name, *cells in rows}


TABLE = _read()
"""By capability and framework: "yes", or "no" with the number of a note."""
TESTED = set()


def shows(capability):
    """Marks a test as evidence for a row of the table."""

    def mark(test):
        TESTED.add(capability)
        test.capability = capability
        return test

    return mark
