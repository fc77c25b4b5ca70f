"""version_1.sql is a database as the first release wrote it after `begin`, with no expiry. Never remake it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from headway import Guard
from headway._stores.sqlite_log import recent
from tests.driving import drive, shell
from tests.stores.repeating import repeat


def noisy(n):
    return shell("./sync", f"10:0{n}:07 cannot reach the mirror", True)


def begin(guard):
    repeat(guard.conversation("repeating", agent="helper"), 2)
    repeat(guard.conversation("stopped"), 5)
    drive([shell("ls"), noisy(1)], chat=guard.conversation("noisy"))
    drive([shell("date +%S", f"1{n}") for n in range(8)], chat=guard.conversation("clock"))
    guard.conversation("pending").check("exec", {"command": "make test"}, call_id="a")


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(Path(__file__).with_name("version_1.sql").read_text("utf-8"))
    return tmp_path / "old.db"


@pytest.mark.parametrize("stored", [True, False], ids=["from the file", "as begun today"])
def test_each_conversation_goes_on_where_it_was(path, stored, faults):
    guard = Guard(store=f"sqlite:///{path}" if stored else None)
    if not stored:
        begin(guard)
    third = guard.conversation("repeating", agent="helper").check("exec", {"command": "make test"})
    assert (third.action, third.count, "1 failed" in third.message) == ("refuse", 3, True)
    assert guard.conversation("stopped").stopped.rule == "generic_repeat"
    assert drive([noisy(2), noisy(3)], chat=guard.conversation("noisy")).refusal == 2
    assert drive([shell("date +%S", f"2{n}") for n in range(4)], chat=guard.conversation("clock")).refusal == 2
    guard.conversation("pending").record("1 failed", call_id="a")
    assert repeat(guard.conversation("pending"), 2) == ["allow", "refuse"]
    assert not faults()


def test_the_log_is_whole(path):
    kinds = [entry.kind for entry in recent(str(path), 99, "stopped")]
    assert kinds == ["advice", "refusal", "refusal", "stop"]
