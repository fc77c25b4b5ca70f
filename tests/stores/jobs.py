"""What the tests' other processes do: python -m tests.stores.jobs JOB ARGUMENT..."""

import itertools
import json
import logging
import os
import signal
import sqlite3
import sys
import tempfile
import threading

from headway import Guard
from headway._core.turn import start_turn
from tests.stores.repeating import repeat


def read_files(chat, worker, numbers):
    """Healthy calls, each unlike any other. Gives their ids."""
    for number in numbers:
        verdict = chat.check("read", {"path": f"{worker}/{number}"})
        chat.record(f"{worker}/{number}", call_id=verdict.call_id)
        yield verdict.call_id


def write(url, worker, calls, *conversations):
    guard = Guard(store=url)
    print("ready", flush=True)
    input()
    ids = {name: list(read_files(guard.conversation(name), worker, range(int(calls)))) for name in conversations}
    print(json.dumps(ids))


def all_at_once(workers):
    """Starts processes that run `write`, and gives their reports."""
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * len(workers)
    for worker in workers:
        print(file=worker.stdin, flush=True)
    return [json.loads(worker.stdout.read()) for worker in workers]


def write_for_ever(url, worker):
    for call_id in read_files(Guard(store=url).conversation("chat"), worker, itertools.count()):
        print(call_id, flush=True)


def halt_in_mid_update(url, signal_name):
    def change(state):
        start_turn(state, None)
        print("updating", flush=True)
        os.kill(os.getpid(), getattr(signal, signal_name))

    guard = Guard(store=url)
    guard._store.update(guard.conversation("chat")._key, change, ())


def hold_a_transaction(path):
    """With more changes than its cache holds, so that some are in the file already."""
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE conversations SET state = zeroblob(1000000)")
    print("holding", flush=True)
    input()


def meet_read_only(what):
    """Permissions do not bind root, so it becomes another user once all is imported."""
    faults = []
    logging.getLogger("headway").addFilter(lambda record: faults.extend([record.getMessage()] * bool(record.exc_info)))
    with tempfile.TemporaryDirectory() as folder:
        repeat(Guard(store=f"sqlite:///{folder}/rehearsal.db").conversation("chat"), 3)
    if os.geteuid() == 0:
        os.setuid(65534)
    with tempfile.TemporaryDirectory() as folder:
        url, target = f"sqlite:///{folder}/state.db", folder if what == "folder" else f"{folder}/state.db"
        guard = Guard(store=url)
        before = repeat(guard.conversation("chat"), 2)
        guard._store.close()
        chat = Guard(store=url).conversation("chat")
        os.chmod(target, 0o500)
        during = repeat(chat, 20)
        os.chmod(target, 0o700)
        print(json.dumps([before, during, repeat(chat, 5), faults]))


def start_a_turn_and_stay(url):
    chat = Guard(store=url).conversation("chat")
    print("ready", flush=True)
    input()
    chat.start_turn()
    print("tried", flush=True)
    input()


def guard_after_the_main_thread_has_ended(url):
    def late():
        threading.main_thread().join()
        print(*repeat(chat, 5))

    (chat := Guard(store=url).conversation("chat")).start_turn()
    threading.Thread(target=late).start()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
