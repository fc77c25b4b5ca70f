"""An installer's files, shown or written: all of them, or none."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headway._hosts.setup.interface import Files, SetupError
from headway._hosts.setup.settings_files import plain_json


@dataclass(frozen=True)
class Change:
    path: Path
    old: bytes | None
    new: bytes | None
    """None where there is no file."""

    def diff(self) -> list[str]:
        """For a JSON file, a line for each setting that comes or goes. No other is shown, as settings hold keys."""
        try:
            texts = (plain_json((side or b"").decode("utf-8-sig")).strip() or "{}" for side in (self.old, self.new))
            old, new = (list(_settings(json.loads(text), "")) for text in texts)
        except ValueError:
            return []
        return [*(f"- {line}" for line in old if line not in new), *(f"+ {line}" for line in new if line not in old)]


def _settings(value: object, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _settings(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        yield from (f"{name}[]: {json.dumps(item)}" for item in value)
    else:
        yield f"{name}: {json.dumps(value)}"


def changes_for(files: Files, project: Path | None = None) -> list[Change]:
    changes = []
    for path, text in files.items():
        # The project may be a stranger's, with a link to a file of the user's.
        if project and not Path(os.path.realpath(path)).is_relative_to(project.resolve()):
            raise SetupError(f"{path}: a link leads it out of the project, to {os.path.realpath(path)}")
        try:
            old = path.read_bytes() if path.exists() else None
        except OSError as error:
            raise SetupError(f"{path}: {error.strerror}") from None
        if text != (None if old is None else old.decode("utf-8-sig", "replace")):
            # A lone surrogate was an escape in the JSON that was read, and becomes one again.
            changes.append(Change(path, old, None if text is None else text.encode("utf-8", "backslashreplace")))
    return changes


def apply(changes: list[Change]) -> None:
    for count, change in enumerate(changes):
        try:
            _put(change.path, change.new)
        except OSError as error:
            for done in reversed(changes[:count]):
                _put(done.path, done.old)
            raise SetupError(f"{change.path}: {error.strerror}") from None


def _put(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
        if path.parent.name == "headway":
            with suppress(OSError):  # Not empty yet.
                path.parent.rmdir()
        return
    path = path.resolve()  # A link into a repository of dotfiles stays a link.
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            _set_owner(folder, None)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        _set_owner(Path(draft), path if path.exists() else None)
        if path.exists():
            os.chmod(draft, path.stat().st_mode)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _set_owner(new: Path, replaced: Path | None) -> None:
    """A file keeps its owner. What root makes in a user's folder, as under `sudo`, is that user's."""
    if os.name != "posix" or (replaced is None and os.geteuid() != 0):
        return
    has, wanted = new.stat(), (replaced or new.parent).stat()
    if (has.st_uid, has.st_gid) != (wanted.st_uid, wanted.st_gid):
        try:
            os.chown(new, wanted.st_uid, wanted.st_gid)
        except PermissionError as error:
            if replaced:
                raise PermissionError(error.errno, "writing it would change its owner or its group") from None
