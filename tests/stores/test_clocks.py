"""A clock that is wrong for a while erases nothing that others stored."""

import asyncio
import time
from contextlib import closing, contextmanager

import pytest

from headway._stores import read_log
from headway._stores.notes import open_notes
from tests.stores.repeating import LOOP, repeat


@pytest.fixture
def days_on(monkeypatch):
    @contextmanager
    def moved(days):
        with monkeypatch.context() as patch:
            for module in ("log", "sqlite", "redis"):
                patch.setattr(f"headway._stores.{module}.time", lambda: time.time() + days * 86_400)
            yield

    return moved


@pytest.mark.parametrize("days", [31, 4000, -31])
def test_a_loop_under_a_wrong_clock_leaves_the_log_the_states_and_the_notes(shared, days_on, days, faults):
    before = repeat(shared.chat(), 3)
    with closing(open_notes(shared.url_with(""))) as notes:
        asyncio.run(notes.put("note", b"kept"))
        with days_on(days):
            assert [action for _ in LOOP for action in repeat(shared.guard().conversation("wrong"), 1)] == LOOP
        assert asyncio.run(notes.get("note")) == b"kept"
    assert [entry.kind for entry in read_log(shared.url) if entry.conversation == "chat"] == ["advice", "refusal"]
    assert before + repeat(shared.chat(), 2) == LOOP
    assert not faults()


@pytest.mark.parametrize("days_used", [[40, 42], range(1, 32)], ids=["after an absence", "in daily use"])
def test_what_has_really_expired_is_deleted(sqlite, days_on, days_used):
    repeat(sqlite.chat(), 3)
    for days in days_used:
        with days_on(days):
            sqlite.guard().conversation("later").start_turn(str(days))
    assert sqlite.sql("SELECT key FROM conversations") == [("5:later",)]
    assert sqlite.sql("SELECT * FROM interventions") == []
