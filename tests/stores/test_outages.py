"""While a store is out, calls run with little delay and little logging. Once it is back, so is the guard."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from headway import Guard
from headway._stores.missed import backlog_of
from tests.driving import drive, edit
from tests.stores.backends import Redis
from tests.stores.repeating import LOOP, repeat
from tests.stores.servers import until

ABOUT_A_SECOND = 2  # With room for a busy machine. The libraries' own timeouts are 5 seconds or more.
BRIEF = "timeout=0.7"


@contextmanager
def locked(sqlite):
    with closing(sqlite3.connect(sqlite.path, isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def corrupt(sqlite, keep=0):
    sqlite.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    whole = sqlite.path.read_bytes()
    damaged = whole[:keep] + b"\xa5" * (len(whole) - keep)
    put_in_place(sqlite.path, damaged)
    yield
    assert sqlite.path.read_bytes() == damaged
    put_in_place(sqlite.path, whole)


def put_in_place(path, content):
    path.with_name("new").write_bytes(content)
    path.with_name("new").replace(path)


def corrupt_past_its_header(sqlite):
    return corrupt(sqlite, keep=4096)


@contextmanager
def down(redis):
    redis.server.ask("SAVE")
    redis.server.kill()
    yield
    redis.server.start()


@contextmanager
def stalled(redis):
    redis.server.stall()
    yield
    redis.server.resume()
    redis.server.ask("PING")


@contextmanager
def full(redis):
    redis.server.ask("CONFIG", "SET", "maxmemory", 1)
    yield
    redis.server.ask("CONFIG", "SET", "maxmemory", 0)


CAUSES = {
    locked: "database is locked",
    corrupt: "not a database",
    corrupt_past_its_header: "malformed",
    down: "ConnectionError",
    stalled: "TimeoutError",
    full: "maxmemory",
}


@pytest.fixture(params=CAUSES, ids=lambda outage: outage.__name__)
def outage(request):
    return request.param


@pytest.fixture
def backend(outage, request):
    on_redis = outage in (down, stalled, full)
    return Redis(request.getfixturevalue("own_server")) if on_redis else request.getfixturevalue("sqlite")


@contextmanager
def within(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds


def test_calls_run_during_an_outage_and_are_guarded_right_after(outage, backend, calls, faults):
    chat = backend.chat(BRIEF)
    calls(chat, 2)
    with outage(backend):
        with within(ABOUT_A_SECOND):
            assert calls(chat, 1) == ["allow"]
        with within(ABOUT_A_SECOND):  # Not the full wait each time.
            assert calls(chat, 4) == ["allow"] * 4
    assert calls(chat, 5) == LOOP  # From the start, as any of the missed calls may have been an edit.
    assert 1 <= len(faults()) <= 2 and CAUSES[outage] in faults()[0]


def test_a_crowd_of_tasks_shares_one_wait_and_the_loop_runs_on(outage, backend):
    guard = backend.guard(BRIEF)
    repeat(guard.conversation("0"), 2)

    async def crowd():
        checks = asyncio.gather(*(guard.conversation(str(n % 3)).acheck("read", {"path": n}) for n in range(90)))
        ticks = 0
        while not checks.done():
            ticks += 1
            await asyncio.sleep(0.01)
        return {verdict.action for verdict in checks.result()}, ticks

    with outage(backend), within(ABOUT_A_SECOND):
        actions, ticks = asyncio.run(crowd())
    assert actions == {"allow"}
    assert ticks > 5 or outage not in (locked, stalled)


def test_a_stop_does_not_outlive_a_turn_whose_start_was_missed(outage, backend, calls):
    chat = backend.chat(BRIEF)
    assert calls(chat, 5) == LOOP
    with outage(backend):
        chat.start_turn() if calls is repeat else asyncio.run(chat.astart_turn())
    assert chat.stopped is None
    assert calls(chat, 5) == LOOP


def test_nor_on_a_worker_in_another_process(outage, backend, spawn):
    other = backend.chat()
    assert repeat(other, 5) == LOOP
    worker = spawn("start_a_turn_and_stay", backend.url_with("timeout=0.2"))
    assert worker.stdout.readline() == "ready\n"
    with outage(backend):
        print(file=worker.stdin, flush=True)
        assert worker.stdout.readline() == "tried\n"
    until(lambda: other.stopped is None)
    assert repeat(other, 2) == LOOP[:2]


def test_nor_on_another_guard_of_this_process(outage, backend):
    assert repeat(backend.chat(), 5) == LOOP
    with outage(backend):
        chat = backend.chat("timeout=0.1")
        chat.start_turn("typed", by="person")
        chat.start_turn("continued", by="host")
    assert repeat(backend.chat(), 2) == LOOP[:2]
    assert backend.chat().status().turn == "continued"


def test_an_edit_that_was_missed_leads_to_no_refusal(outage, backend):
    chat = backend.chat()
    repeat(chat, 2)
    with outage(backend):
        drive([edit("a", "b")], chat=backend.chat("timeout=0.1"))
    assert repeat(chat, 1) == ["allow"]


def test_a_deleted_database_is_not_brought_back_for_what_it_missed(sqlite):
    repeat(chat := sqlite.chat("timeout=0.01"), 1)
    with locked(sqlite):
        chat.start_turn()
        sqlite.path.parent.rename(sqlite.path.parent.with_name("gone"))
    until(lambda: not backlog_of(str(sqlite.path)).get(chat._key))
    assert not sqlite.path.parent.exists()


def test_a_guard_made_during_an_outage_works_after_it(outage, backend):
    repeat(backend.chat(BRIEF), 2)
    with outage(backend):
        chat = backend.chat("timeout=0.4")
        assert repeat(chat, 1) == ["allow"]
    assert repeat(chat, 5) == LOOP


def test_a_restart_between_calls_costs_only_what_redis_forgot(own_server, calls, faults):
    chat = Guard(store=own_server.url).conversation("chat")
    calls(chat, 2)
    own_server.kill()
    own_server.start()
    assert calls(chat, 5) == LOOP
    assert not faults()


def test_a_writer_killed_in_a_transaction_leaves_no_trace(sqlite, spawn, faults):
    chat = sqlite.chat(BRIEF)
    before = repeat(chat, 2)
    writer = spawn("hold_a_transaction", sqlite.path)
    assert writer.stdout.readline() == "holding\n"
    with within(ABOUT_A_SECOND):
        assert sqlite.guard(BRIEF).conversation("another").check("read").action == "allow"
    writer.kill()
    writer.wait()
    assert before + repeat(chat, 3) == LOOP
    assert sqlite.sql("PRAGMA integrity_check") == [("ok",)]
    assert len(faults()) == 1


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_read_only_database(spawn, what):
    before, during, after, faults = json.loads(spawn("meet_read_only", what).stdout.read())
    assert during == ["allow"] * 20
    assert (before, after) == (LOOP[:2], LOOP)
    assert len(faults) == 2 and "only" in faults[0]
