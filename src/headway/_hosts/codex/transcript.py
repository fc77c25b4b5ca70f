"""Codex's rollouts: a file for each thread."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final

from headway._hosts.codex.install import INSTALLER
from headway._hosts.codex.thread import Thread
from headway._transcripts.families import FamilyReader, families
from headway._transcripts.interface import Format, Row, Run, Source
from headway._transcripts.json_rows import value_in
from headway._transcripts.opening import text_stream
from headway._wire.fields import keyword, label, object_at

_ROW_TYPES: Final = ("session_meta", "response_item", "event_msg", "turn_context")
_FOLDERS: Final = ("sessions", "archived_sessions")


class _Rollouts(FamilyReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._thread = Thread({}, None)
        self._threads = [self._thread]

    def add(self, row: Row) -> None:
        if keyword(row.get("type")) != "session_meta":
            self._thread.add(row)
        elif not self._thread.is_copying(row):
            # Codex writes this row again when a thread's settings change, and files can be joined end to end.
            meta = row["payload"]
            same = (each for each in self._threads if meta.get("id") and each.meta.get("id") == meta["id"])
            self._thread = next(same, None) or Thread(meta, _parent(meta))
            if self._thread not in self._threads:
                self._threads.append(self._thread)

    def runs(self) -> Iterator[Run]:
        for thread in self._threads:
            if (timeline := thread.finish()).events or thread.meta:
                yield timeline.run(label(thread.meta.get("id")) or self.source.unnamed_run(), thread.parent)

    def relatives(self, path: Path) -> tuple[Path, ...]:
        if not (self._thread.delegates or self._thread.parent):
            return ()
        root = next((folder for folder in path.parents if folder.name in _FOLDERS), path.parent)
        return _families_in(root).get(self._thread.meta.get("id"), ())


@cache
def _families_in(folder: Path) -> dict[object, tuple[Path, ...]]:
    """The files of each thread's family. Only a rollout's first row says whose sub-agent it is."""
    files, parents = {}, {}
    for path in _rollouts_in(folder):
        with suppress(Exception), open(path, "rb") as file:
            meta = value_in(text_stream(file))["payload"]
            parents[meta["id"]], files[meta["id"]] = _parent(meta), path
    found: dict[object, tuple[Path, ...]] = {}
    for ids in families(parents).values():
        found |= dict.fromkeys(ids, tuple(files[id] for id in ids))
    return found


def _parent(meta: Row) -> str | None:
    spawn = object_at(object_at(object_at(meta, "source"), "subagent"), "thread_spawn")
    return label(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))


def _rollouts_in(folder: Path) -> Iterator[Path]:
    for pattern in ("rollout-*.jsonl", "rollout-*.jsonl.zst"):
        yield from folder.rglob(pattern) if folder.name in _FOLDERS else folder.glob(pattern)


FORMAT = Format(
    name="codex",
    recognises=lambda row: row.get("type") in _ROW_TYPES and isinstance(row.get("payload"), dict),
    reader=_Rollouts,
    find=lambda: (path for folder in _FOLDERS for path in _rollouts_in(INSTALLER.folder() / folder)),
)
