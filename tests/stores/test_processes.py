"""Real processes on one store: in contest, forked, halted and killed."""

import multiprocessing
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from headway._core.turn import start_turn
from tests.stores.jobs import all_at_once, read_files
from tests.stores.repeating import LOOP, repeat


def calls_so_far(chat):
    """The guard numbers the calls that come with no id."""
    call_id = chat.check("read", {"path": "the count"}).call_id
    chat.cancel(call_id)
    return int(call_id.removeprefix("headway-")) - 1


def assert_whole(guard, name, ids):
    """Each check took a number of its own, and each result was kept."""
    chat = guard.conversation(name)
    assert sorted(ids) == sorted(f"headway-{n}" for n in range(1, len(ids) + 1))
    assert chat.status().pending == {}
    assert calls_so_far(chat) == len(ids)


def test_eight_processes_on_their_own_conversations_lose_no_update(shared, spawn):
    names = [[f"{worker}-{n}" for n in range(2)] for worker in range(8)]
    reports = all_at_once([spawn("write", shared.url_with(""), worker, 15, *names[worker]) for worker in range(8)])
    for own, report in zip(names, reports, strict=True):
        for name in own:
            assert len(report[name]) == 15
            assert_whole(shared.guard(), name, report[name])


def test_eight_processes_on_one_conversation_lose_no_update(shared, spawn):
    names = [f"round-{n}" for n in range(3)]  # Each fits the window of calls, where a lost result would stay pending.
    reports = all_at_once([spawn("write", shared.url_with(""), worker, 10, *names) for worker in range(8)])
    for name in names:
        assert_whole(shared.guard(), name, [call_id for report in reports for call_id in report[name]])


def test_an_update_that_another_overtakes_is_made_again(shared):
    guard, rival, seen = shared.guard(), shared.chat(), []

    def change(state):
        seen.append(state)
        start_turn(state, f"try {len(seen)}", "host")
        if len(seen) <= 2:
            rival.check("read", {"path": len(seen)})

    guard._store.update(rival._key, change, ())
    assert (len(seen), rival.status().turn, calls_so_far(rival)) == (3, "try 3", 2)


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGSTOP"])
def test_a_writer_halted_in_mid_update_holds_nobody_up(shared, spawn, signal_name, faults):
    before = repeat(shared.chat(), 2)
    writer = spawn("halt_in_mid_update", shared.url, signal_name)
    assert writer.stdout.readline() == "updating\n"
    if signal_name == "SIGKILL":
        assert writer.wait() == -signal.SIGKILL
    assert before + repeat(shared.chat(), 3) == LOOP
    assert not faults()


def test_writers_killed_at_any_moment_leave_whole_state(shared, spawn, faults):
    dice, writers = random.Random(4), [spawn("write_for_ever", shared.url_with(""), worker) for worker in range(4)]
    ids = [writer.stdout.readline() for writer in writers]
    for writer in writers:
        time.sleep(dice.uniform(0, 0.05))
        writer.kill()
        ids += writer.stdout.readlines()
    # Each may have died between a check and its report.
    assert len(set(ids)) == len(ids) <= calls_so_far(shared.chat()) <= len(ids) + len(writers)
    assert repeat(shared.chat(), 5) == LOOP
    assert not faults()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_guard_in_use_survives_a_fork(store, faults):
    guard, children = store.guard(), []

    def child(name):
        assert repeat(guard.conversation(name), 5) == LOOP

    def busy():
        for _ in read_files(guard.conversation("chat"), "parent", range(10**9)):
            if len(children) == 6:
                return

    with ThreadPoolExecutor(1) as pool:
        pool.submit(busy)
        for n in range(6):
            process = multiprocessing.get_context("fork").Process(target=child, args=[str(n)], daemon=True)
            process.start()
            children.append(process)
    for process in children:
        process.join(20)
    assert [process.exitcode for process in children] == [0] * 6
    assert [bool(guard.conversation(str(n)).stopped) for n in range(6)] == [store.url != "memory://"] * 6
    assert not faults()


def test_a_thread_that_outlives_the_main_one_is_guarded(shared, spawn):
    assert spawn("guard_after_the_main_thread_has_ended", shared.url_with("")).stdout.read().split() == LOOP
