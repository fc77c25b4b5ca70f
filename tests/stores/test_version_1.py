"""version_1.sql is what the first release wrote after `begin_version_1`, with no expiry. Never remake it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from headway import Guard
from headway._stores import read_log
from tests.driving import drive, shell
from tests.stores.backends import Sqlite
from tests.stores.begun import begin_version_1, noisy
from tests.stores.jobs import all_at_once
from tests.stores.repeating import repeat


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(Path(__file__).with_name("version_1.sql").read_text("utf-8"))
    return tmp_path / "old.db"


@pytest.mark.parametrize("stored", [True, False], ids=["from the file", "as begun today"])
def test_each_conversation_goes_on_where_it_was(path, stored, faults):
    guard = Guard(store=f"sqlite:///{path}" if stored else None)
    if not stored:
        begin_version_1(guard)
    third = guard.conversation("repeating", agent="helper").check("exec", {"command": "make test"})
    assert (third.action, third.count, "1 failed" in third.message) == ("refuse", 3, True)
    assert guard.conversation("stopped").stopped.rule == "generic_repeat"
    assert drive([noisy(2), noisy(3)], chat=guard.conversation("noisy")).refusal == 2
    assert drive([shell("date +%S", f"2{n}") for n in range(4)], chat=guard.conversation("clock")).refusal == 2
    guard.conversation("pending").record("1 failed", call_id="a")
    assert repeat(guard.conversation("pending"), 2) == ["allow", "refuse"]
    assert not faults()


def test_the_log_is_whole_before_and_after_the_schema_is_upgraded(path, faults):
    database, untouched = Sqlite(path), path.read_bytes()
    before = read_log(database.url)
    kinds = [entry.kind for entry in before if entry.conversation == "stopped"]
    assert kinds == ["advice", "refusal", "refusal", "stop"]
    assert path.read_bytes() == untouched
    repeat(database.guard().conversation("new"), 2)
    assert database.sql("PRAGMA user_version") == [(3,)]
    *old, new = read_log(database.url)
    assert (old, new.conversation, len(database.states())) == (before, "new", 6)
    assert not faults()


def test_processes_that_upgrade_it_at_once_lose_nothing(path, spawn):
    url = Sqlite(path).url_with("")
    reports = all_at_once([spawn("write", url, worker, 3, "chat") for worker in range(4)])
    assert sorted(each for report in reports for each in report["chat"]) == sorted(f"headway-{n}" for n in range(1, 13))
    assert len(read_log(url)) == 6
