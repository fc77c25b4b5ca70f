"""How long `headway stats` takes on a store with a million calls behind it: python benchmarks/stats.py

The calls come from 20 projects over 29 days, five in a minute, with a loop for each 100. No call is judged:
the stores are given the counts that a guard would give them. It starts its own redis-server on loopback.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, perf_counter, time

from headway._core.tally import Counts, Loop
from headway._stores import redis, sqlite
from headway._stores.base import LOG_TTL
from headway._stores.sqlite_file import SqliteFile

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.stores.servers import RedisServer

IN_A_MINUTE = 5
RULES = ("generic_repeat", "ping_pong", "no_advance", "same_outcome", "duplicate_act")


def counts_of(calls):
    dice, now, writes = random.Random(0), time(), calls // IN_A_MINUTE
    for number in range(writes):
        when, project = now - 29 * 86_400 * (1 - number / writes), f"/src/project-{dice.randrange(20)}"
        loop = Loop(str(number), when, project, dice.choice(RULES), f"tool_{dice.randrange(30)}", objected=True)
        loop.refusals, loop.stopped, loop.went_on = 2, dice.random() < 0.2, dice.random() < 0.7
        yield Counts(when, project, IN_A_MINUTE, [] if number % (100 // IN_A_MINUTE) else [loop])


def fill_sqlite(url, calls):
    statements = [each for counts in counts_of(calls) for each in sqlite._counting("4:chat", counts, LOG_TTL)]
    with closing(SqliteFile(sqlite.located(url)[0])) as file:
        file.execute(*statements[0], monotonic() + 60, statements[1:])


def fill_redis(url, calls):
    location, days = redis.located(url), defaultdict(list)
    for counts in counts_of(calls):
        key, commands = redis._counting(location, "4:chat", counts)
        days[key].append(commands[1:-1])
    for key, commands in days.items():
        redis._count(location, key, b"[%b]" % b",".join(commands), monotonic() + 60)


def timed(*arguments):
    """Wall-clock and CPU seconds of the whole command, and its output."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "headway", *arguments])
    wall, after = perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    calls = parser.parse_args().calls
    with TemporaryDirectory() as folder, RedisServer(folder) as server:
        print("| best of 3, in seconds | wall clock | CPU |\n|---|--:|--:|")
        for name, url, fill in (
            ("SQLite", f"sqlite:///{folder}/headway.db", fill_sqlite),
            ("Redis", f"{server.url}?timeout=60", fill_redis),
        ):
            fill(url, calls)
            found = json.loads(timed("stats", "--store", url, "--json")[2])
            assert (found["calls"], found["loops"]) == (calls, calls // 100), found["calls"]
            walls, cpus, _ = zip(*(timed("stats", "--store", url) for _ in range(3)), strict=True)
            print(f"| {name} | {min(walls):.2f} | {min(cpus):.2f} |", flush=True)


if __name__ == "__main__":
    main()
