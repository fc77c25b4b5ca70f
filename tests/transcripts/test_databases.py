"""SQLite files are read as they are, and left as they are."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from headway._scan.reading import read_file
from tests.transcripts.building import read


def add_session(writer, id):
    event = json.dumps({"type": "message", "message": {"role": "user", "content": "go"}})
    writer.execute("INSERT INTO session_windows VALUES (?, ?, NULL, NULL, 1)", (id, id))
    writer.execute("INSERT INTO transcript_events VALUES (?, 1, ?)", (id, event))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "live").mkdir()
    return tmp_path / "live/agent.sqlite"


@pytest.fixture
def writer(path):
    """Its one session is still in the write-ahead log."""
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript(
            "PRAGMA journal_mode = WAL;"
            "CREATE TABLE transcript_events (session_id, seq, event_json);"
            "CREATE TABLE session_windows (session_id, session_key, parent_session_key, spawned_by, created_at);"
            "PRAGMA wal_checkpoint(TRUNCATE)"
        )
        add_session(writer, "s")
        yield writer


def ids_in(path):
    before = sorted(os.listdir(path.parent))
    runs, problems = read(path)
    assert (problems, sorted(os.listdir(path.parent))) == ([], before)
    return [run.id for run in runs]


def test_one_that_no_program_has_open(path, writer):
    writer.close()
    assert (ids_in(path), os.listdir(path.parent)) == (["s"], [path.name])


def test_one_in_use(path, writer):
    assert ids_in(path) == ["s"]


@pytest.mark.parametrize("suffixes", [("", "-wal"), ("", "-wal", "-shm")])
def test_a_copy_made_while_it_was_in_use(path, writer, tmp_path, suffixes):
    for suffix in suffixes:
        shutil.copy(f"{path}{suffix}", tmp_path)
    copy = tmp_path / path.name
    before = copy.read_bytes()
    assert (ids_in(copy), copy.read_bytes()) == (["s"], before)


def test_one_that_is_written_while_it_is_read_without_locks(path, writer):
    writer.close()
    os.utime(path, (0, 0))
    items = read_file(path)
    assert next(items).id == "s"
    with closing(sqlite3.connect(path, isolation_level=None)) as later:
        add_session(later, "t")
    assert "scan it again" in next(items).message
