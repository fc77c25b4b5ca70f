"""Which files to read."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from headway._scan.reading.formats import FORMATS

STDIN: Final = "-"

# OpenClaw keeps a session that was reset or deleted as NAME.jsonl.reset.TIME.
_TRANSCRIPT_NAME: Final = re.compile(
    r"\.(jsonl?|ndjson)(\.(reset|deleted)\..+|\.gz|\.zst)?$|\.(db|sqlite3?)$", re.IGNORECASE
)


def files_under(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Each file once, in order. What is no folder is kept as it is, so that `read_file` can say what is wrong."""
    files: dict[str, Path] = {}
    for path in map(Path, paths):
        for file in _walk(path) if str(path) != STDIN and os.path.isdir(path) else [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def find_transcripts() -> list[Path]:
    """Those of the agent programs on this machine."""
    return files_under(path for format in FORMATS for path in sorted(format.find()))


def _walk(root: Path) -> Iterator[Path]:
    companions = [pattern for format in FORMATS for pattern in format.companions]
    closed: list[OSError] = []
    for folder, folders, names in os.walk(root, onerror=closed.append):
        folders[:] = sorted(set(folders) - {".git", "node_modules", "__MACOSX"})
        for name in sorted(names):
            file = Path(folder, name)
            wanted = _TRANSCRIPT_NAME.search(name) and not name.startswith("._")  # macOS's resource forks.
            if wanted and os.path.isfile(file) and not any(map(file.match, companions)):
                yield file
    yield from (Path(error.filename) for error in closed)
