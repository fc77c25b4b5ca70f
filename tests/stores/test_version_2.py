"""version_2.sql and redis_1.json are what 0c60996 stored after `begin_version_2` and a turn through its proxy."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from headway._cli import app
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


def leak(data):
    """0c60996 kept answers in clear. The sample's have no secret, so some of their words give way to one as long."""
    return data.replace(b"1 failed", b"_pwd=XYZ").replace(b"read ran", b"_pwd=XYZ")


def test_secrets_in_states_and_notes_leave_the_file_too(old_sqlite, faults):
    for key, data in old_sqlite.sql("SELECT key, state FROM conversations"):
        leaky = data if key.startswith("30#") else leak(data)  # Its ruling's reason has those words.
        old_sqlite.sql("UPDATE conversations SET state = ? WHERE key = ?", leaky, key)
    old_sqlite.sql("INSERT INTO conversations VALUES ('7:damaged', 3e9, x'02c1')")
    assert b"XYZ" in old_sqlite.everything()
    old_sqlite.chat().start_turn()
    assert b"XYZ" not in old_sqlite.everything() and b"_pwd=***" in old_sqlite.everything()
    assert repeat(old_sqlite.guard().conversation("refused"), 2) == ["refuse", "stop"] and not faults()


def test_and_a_state_in_redis_loses_them_when_it_is_next_used(old_redis):
    key = old_redis.prefix + "7:refused"
    old_redis.server.ask("SET", key, leak(old_redis.server.ask("GET", key)))
    assert repeat(old_redis.guard().conversation("refused"), 2) == ["refuse", "stop"]
    assert b"XYZ" not in (state := old_redis.server.ask("GET", key)) and b"_pwd=***" in state


def test_stats_says_what_it_cannot_count(old):
    def stats(*options):
        return CliRunner().invoke(app, ["stats", "--store", old.url, *options]).stdout

    repeat(old.chat("log_ttl=1000000000"), 3)  # As the sample has, since Redis orders its log by expiry.
    found = json.loads(stats("--json"))
    assert (found["calls"], found["loops"], found["loops_not_counted"]) == (3, 1, 5)
    assert "Not counted: 1 loop from an older Headway" in stats("--project", "/src/shop")


def test_counting_begins_with_the_first_call_after_the_upgrade(old):
    assert read_counts(old.url) == ({}, []) and len(conversations(old.url)) == 12
    repeat(old.guard().conversation("refused"), 2)
    calls, [loop] = read_counts(old.url)
    assert (calls.total(), loop.stopped) == (2, True)
