"""What a call costs on each store, beside the bare store doing the least that would do: python benchmarks/stores.py

It starts its own redis-server on loopback. Times are wall-clock, so run it on a quiet machine.
"""

import argparse
import asyncio
import multiprocessing
import random
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from time import perf_counter

import redis

from headway import Guard

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.stores.servers import RedisServer

WARM_UP = 100
"""More than the window of calls, so that the state is at its full size."""
PROCESSES = 8


def workload(calls, worker=0):
    """A healthy agent that reads, edits and tests, with results of about 2 KB."""
    dice = random.Random(worker)
    words = ["".join(dice.choices("etaoinshrdlu", k=dice.randint(2, 9))) for _ in range(2000)]
    for number in range(WARM_UP + calls):
        path = f"src/{worker}/{dice.choice(words)}_{number}.py"
        tool, args = [
            ("read", {"path": path}),
            ("edit", {"path": path, "old_string": dice.choice(words), "new_string": dice.choice(words)}),
            ("exec", {"command": f"pytest -q {path}"}),
        ][number % 3]
        yield tool, args, "\n".join(" ".join(dice.choices(words, k=10)) for _ in range(31))


def expect_guarded(*verdicts):
    if any(verdict.message or verdict.call_id == "headway-unguarded" for verdict in verdicts):
        raise AssertionError(f"a healthy call was hindered, or met a fault: {verdicts}")


def blocking(url, conversation, calls, worker=0):
    chat, seconds = Guard(store=url).conversation(conversation), []
    for tool, args, result in list(workload(calls, worker)):
        start = perf_counter()
        verdict = chat.check(tool, args)
        checked = perf_counter()
        after = chat.record(result, call_id=verdict.call_id)
        seconds.append((checked - start, perf_counter() - checked))
        expect_guarded(verdict, after)
    return seconds[WARM_UP:]


async def awaited(url, conversation, calls):
    chat, seconds = Guard(store=url).conversation(conversation), []
    for tool, args, result in list(workload(calls)):
        start = perf_counter()
        verdict = await chat.acheck(tool, args)
        checked = perf_counter()
        after = await chat.arecord(result, call_id=verdict.call_id)
        seconds.append((checked - start, perf_counter() - checked))
        expect_guarded(verdict, after)
    return seconds[WARM_UP:]


def bare(read, write, size, calls):
    """A read and a write of as many bytes, for each of `check` and `record`, with nothing atomic about them."""

    def once():
        state, start = random.randbytes(size), perf_counter()
        read()
        write(state)
        return perf_counter() - start

    return [(once(), once()) for _ in range(calls)]


def row(name, seconds):
    checks, records = zip(*seconds, strict=True)
    both = [*map(sum, seconds)]
    cells = median(checks), median(records), median(both), quantiles(both, n=100)[-1]
    print(f"| {name} |", *(f"{cell * 1000:.3f} |" for cell in cells))


def in_contest(url, calls, *, shared):
    jobs = [(url, "shared" if shared else f"own-{worker}", calls, worker) for worker in range(PROCESSES)]
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        return [pair for seconds in pool.starmap(blocking, jobs, 1) for pair in seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--contest", action="store_true", help=f"also with {PROCESSES} processes at full speed")
    options = parser.parse_args()
    calls = options.calls
    with TemporaryDirectory() as folder, RedisServer(folder) as server:
        urls = {"memory": "memory://", "SQLite": f"sqlite:///{folder}/headway.db", "Redis": server.url}
        print("| ms | check | record | both | both, 99th percentile |\n|---|--:|--:|--:|--:|")
        for name, url in urls.items():
            row(name, blocking(url, "blocking", calls))
            row(f"{name}, async", asyncio.run(awaited(url, "awaited", calls)))
        size = server.ask("STRLEN", "headway:8:blocking")
        with closing(sqlite3.connect(Path(folder, "bare.db"), isolation_level=None)) as file:
            file.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE t AS SELECT 0 s")
            read, write = "SELECT s FROM t", "UPDATE t SET s = ?"
            row("bare sqlite3", bare(lambda: [*file.execute(read)], lambda s: file.execute(write, [s]), size, calls))
        with redis.Redis("127.0.0.1", server.port, protocol=2) as client:
            row("bare redis-py", bare(lambda: client.get("bare"), lambda state: client.set("bare", state), size, calls))
        for name in ("SQLite", "Redis") if options.contest else ():
            for shared, what in ((False, "a conversation each"), (True, "one conversation")):
                row(f"{name}, {PROCESSES} processes, {what}", in_contest(urls[name], calls // PROCESSES, shared=shared))
        print(f"\nThe state is {size:,} bytes.")


if __name__ == "__main__":
    main()
