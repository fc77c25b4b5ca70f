"""Codex's rollouts: a file for each thread."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final

from headway._hosts.codex.install import INSTALLER
from headway._hosts.codex.thread import Thread
from headway._transcripts.families import Member, read_quietly
from headway._transcripts.interface import Format, Reader, Row, Source
from headway._transcripts.json_rows import value_in
from headway._transcripts.opening import text_stream
from headway._wire.events import Run
from headway._wire.fields import keyword, label, object_at

_ROW_TYPES: Final = ("session_meta", "response_item", "event_msg", "turn_context")
_FOLDERS: Final = ("sessions", "archived_sessions")


class _Rollouts(Reader):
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

    def finish(self) -> Iterator[Run]:
        for thread in self._threads:
            if (timeline := thread.finish()).events or thread.meta:
                id = label(thread.meta.get("id")) or self.source.unnamed_run()
                yield Run(id, timeline.events_among(self._sub_agents(id) if thread.delegates else ()), thread.parent)

    def _sub_agents(self, id: str) -> Iterator[Member]:
        if path := self.source.path:
            root = next((folder for folder in path.resolve().parents if folder.name in _FOLDERS), path.parent)
            for file in _files_by_parent(root).get(id, ()):
                yield read_quietly(_Rollouts(Source(file)))._thread.timeline


@cache
def _files_by_parent(folder: Path) -> dict[str | None, list[Path]]:
    """Only a rollout's first row says whose sub-agent it is."""
    files: dict[str | None, list[Path]] = {}
    for path in _rollouts_in(folder):
        with suppress(Exception), open(path, "rb") as file:
            files.setdefault(_parent(value_in(text_stream(file))["payload"]), []).append(path)
    return files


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
