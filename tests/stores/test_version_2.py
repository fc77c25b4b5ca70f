"""version_2.sql and redis_1.json are what 0c60996 stored after `begin_version_2` and a turn through its proxy."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from headway._stores import conversations, read_counts, read_log
from headway._stores.notes import open_notes
from tests.driving import drive, shell
from tests.stores.backends import Redis
from tests.stores.begun import begin_version_2, noisy
from tests.stores.repeating import repeat

HERE = Path(__file__).parent


@pytest.fixture
def old_sqlite(sqlite):
    sqlite.path.parent.mkdir()
    with closing(sqlite3.connect(sqlite.path)) as database:
        database.executescript((HERE / "version_2.sql").read_text("utf-8"))
    sqlite.sql("PRAGMA journal_mode = WAL")
    [(sqlite.note_key,)] = sqlite.sql("SELECT key FROM conversations WHERE key LIKE 'proxy/%'")
    return sqlite


@pytest.fixture
def old_redis(running):
    """Each stamp names this server, as when Headway is upgraded and Redis runs on."""
    backend, sample = Redis(server := running("redis")), json.loads((HERE / "redis_1.json").read_text("utf-8"))
    name = str(server.ask("INFO", "replication")["master_replid"])[:16].encode()
    for key, value in sample["strings"].items():
        server.ask("SET", key.replace("headway:", backend.prefix), bytes.fromhex(value)[:-16] + name)
    for entry, score in sample["sorted sets"]["headway:log:1"].items():
        server.ask("ZADD", backend.prefix + "log:1", score, entry)
    [backend.note_key] = [key.removeprefix("headway:") for key in sample["strings"] if ":proxy/" in key]
    return backend


@pytest.fixture(params=["old_sqlite", "old_redis"])
def old(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("source", ["old_sqlite", "old_redis", "memory"])
def test_each_conversation_goes_on_where_it_was(source, request, faults):
    guard = request.getfixturevalue(source).guard()
    if source == "memory":  # As begun today.
        begin_version_2(guard)
    third = guard.conversation("repeating", agent="helper").check("exec", {"command": "make test"})
    assert (third.action, third.count, "1 failed" in third.message) == ("refuse", 3, True)
    assert repeat(guard.conversation("refused"), 2) == ["refuse", "stop"]
    assert (stopped := guard.conversation("stopped")).stopped.rule == "generic_repeat"
    assert stopped.allow() and repeat(stopped, 1) == ["allow"]
    assert repeat(guard.conversation("allowed", scope="run-7"), 6) == ["allow"] * 6
    assert repeat(guard.conversation("scheduled"), 4) == ["allow", "allow", "refuse", "stop"]
    assert drive([noisy(2), noisy(3)], chat=guard.conversation("noisy")).refusal == 2
    assert drive([shell("date +%S", f"2{n}") for n in range(13)], chat=guard.conversation("clock")).refusal
    assert drive([shell("ls"), shell("pwd")], chat=guard.conversation("cycle")).refusal
    advancing = [shell("./status", f"copied {n} of 90 files") for n in range(12, 40)]
    assert drive(advancing, chat=guard.conversation("advancing")).refusal is None
    guard.conversation("pending").record("1 failed", call_id="a")
    assert repeat(guard.conversation("pending"), 2) == ["allow", "refuse"]
    assert not faults()


def test_the_log_and_the_notes_are_whole_before_and_after_a_write(old, faults):
    before = read_log(old.url)
    assert len(before) == 19
    refusal = [entry for entry in before if entry.conversation == "allowed"][-1]
    assert (refusal.project, refusal.subject, refusal.verbatim) == ("/src/shop", "make test", True)
    assert refusal.allowed == (not isinstance(old, Redis))
    repeat(old.chat(), 2)
    assert read_log(old.url)[:-1] == before
    with closing(open_notes(old.url_with(""))) as notes:
        [advice] = json.loads(asyncio.run(notes.get(old.note_key)))["advice"].values()
    assert "read ran 2 times" in advice and not faults()


def test_a_secret_that_was_logged_in_clear_is_not_shown(old):
    refusal = [entry for entry in read_log(old.url) if entry.conversation == "leaky"][-1]
    assert (refusal.subject, refusal.verbatim) == ("mongosh -p ***", False)


def test_and_it_leaves_the_file_at_the_first_write(old_sqlite):
    assert b"swordfish" in old_sqlite.everything()
    (chat := old_sqlite.chat()).start_turn()
    assert b"swordfish" not in old_sqlite.everything()
    assert chat.stopped is None


def test_counting_begins_with_the_first_call_after_the_upgrade(old):
    assert read_counts(old.url) == ({}, []) and len(conversations(old.url)) == 12
    repeat(old.guard().conversation("refused"), 2)
    calls, [loop] = read_counts(old.url)
    assert (calls.total(), loop.stopped) == (2, True)
