"""What `check` plus `record` costs beside the Python peers, on the bench's solved runs and on its all-new workload.

    python benchmarks/guard.py ../shared/bench/peers

The peers are installed on first use, into $PEER_ENV or else .cache/peers.
"""

import argparse
import gzip
import json
import logging
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean, median

from headway import Guard

PEERS = {
    "hermes": "hermes-agent==0.19.0",
    "agent-loop-guard": "agent-loop-guard==0.1.1",
    "aura-guard": "aura-guard==0.7.1",
}
ROOT = Path(__file__).resolve().parent.parent
PEER_ENV = Path(os.environ.get("PEER_ENV") or ROOT / ".cache" / "peers")
ROUNDS = 7
REAL_ROUNDS = 3
CALLS = 2000
MOST_SECONDS = 0.3
"""A slow peer is timed on fewer calls."""


class Headway:
    """In the shape of the peers' adapters."""

    def __init__(self):
        self.chat = Guard().conversation("benchmark")

    def prepare(self, step):
        return step["calls"]

    def judge(self, calls):
        for call in calls:
            verdict = self.chat.check(call["name"], call["args"])
            if verdict.action != "allow" or self.chat.record(call["result"], call_id=verdict.call_id).message:
                raise AssertionError(f"a healthy call was hindered: {verdict}")
        yield from ()


def load_peers(folder):
    packages = PEER_ENV / "hermes"  # Where the Hermes adapter looks.
    if not packages.exists():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", packages]
        subprocess.run([*install, "pyyaml", *PEERS.values()], check=True)
    os.environ["PEER_ENV"] = str(PEER_ENV)
    return {name: runpy.run_path(str(folder / "peers" / f"{name}.py"))["Peer"] for name in PEERS}


def microseconds_a_call(peer, calls):
    steps = [peer.prepare({"text": "", "calls": [call]}) for call in calls]
    start = time.process_time()
    for done, step in enumerate(steps, 1):
        for _ in peer.judge(step):
            pass
        if done % 50 == 0 and time.process_time() - start > MOST_SECONDS:
            break
    return (time.process_time() - start) / done * 1e6


class Replayed:
    """Headway over a recorded turn, which may hold repeats and so is not held to be healthy."""

    guard = Guard()

    def __init__(self):
        self.chat = self.guard.conversation("benchmark")
        self.chat.start_turn()

    def prepare(self, step):
        return step["calls"]

    def judge(self, calls):
        verdicts = [self.chat.check(call["name"], call["args"]) for call in calls]
        for call, verdict in zip(calls, verdicts, strict=True):
            self.chat.record(call["result"], call_id=verdict.call_id, error=call["error"])
        yield from ()


def solved_turns(folder):
    normalise = runpy.run_path(str(folder / "transcript.py"))["normalise"]
    parse = runpy.run_path(str(folder / "worker.py"))["parse"]
    solved = set((folder.parent / "solved.txt").read_text().splitlines())
    files = (gzip.decompress(path.read_bytes()) for path in sorted(folder.parent.glob("runs/*.gz")))
    runs = (json.loads(line) for lines in files for line in lines.splitlines())
    turns = [turn for run in runs if run["id"] in solved for turn in normalise(run)["turns"]]
    for call in (call for turn in turns for step in turn for call in step["calls"]):
        parse(call)
    return turns


def on_real_runs(guards, turns):
    """Each turn is given to each guard in turn. Making a guard ready for a turn is not timed."""
    calls = sum(len(step["calls"]) for turn in turns for step in turn)
    rounds = []
    for _ in range(REAL_ROUNDS):
        seconds = dict.fromkeys(guards, 0.0)
        for turn in turns:
            for name, kind in guards.items():
                peer = kind()
                steps = [peer.prepare(step) for step in turn]
                start = time.process_time()
                for step in steps:
                    for _ in peer.judge(step):
                        pass
                seconds[name] += time.process_time() - start
        rounds.append(seconds)
    print(f"Solved runs, {calls:,} calls:", end=" ")
    print(*(f"{name} {median(each[name] for each in rounds) / calls * 1e6:.1f} µs," for name in guards), end=" ")
    print(f"hermes / headway {median(each['hermes'] / each['headway'] for each in rounds):.2f}\n")


def timed(function, *args, **named):
    start = time.perf_counter()
    return function(*args, **named), time.perf_counter() - start


def by_kind(turns):
    """Each call is timed alone, and the least of its times counts."""
    prepare, kinds, rounds = Replayed.guard._referee.profiles.prepare, [], []
    for turn in turns:
        keys = set()
        for call in (call for step in turn for call in step["calls"]):
            given = prepare(call["name"], call["args"])
            kinds.append("an act" if given.act else "a repeat" if given.call.key in keys else "a new call")
            keys.add(given.call.key)
    for _ in range(REAL_ROUNDS):
        rounds.append(seconds := [])
        for turn in turns:
            chat = Replayed().chat
            for calls in (step["calls"] for step in turn):
                verdicts = [timed(chat.check, call["name"], call["args"]) for call in calls]
                for call, (verdict, checking) in zip(calls, verdicts, strict=True):
                    _, recording = timed(chat.record, call["result"], call_id=verdict.call_id, error=call["error"])
                    seconds.append(checking + recording)
    print("| kind | share | median µs | mean µs |")
    for kind in ("a new call", "a repeat", "an act"):
        costs = [min(times) * 1e6 for each, *times in zip(kinds, *rounds, strict=True) if each == kind]
        print(f"| {kind} | {len(costs) / len(kinds):.0%} | {median(costs):.0f} | {mean(costs):.0f} |")
    print()


def beside_the_peers(guards, workload):
    print("| µs a call | 200 B | 2 KB | 100 KB |")
    sizes = []
    for results in workload["results"]:
        calls = [call | {"result": results[n % len(results)]} for n, call in enumerate(workload["calls"][:CALLS])]
        # Taking turns spreads any other load on the machine over all of them.
        sizes.append(
            [{name: microseconds_a_call(kind(), calls) for name, kind in guards.items()} for _ in range(ROUNDS)]
        )
    for name in guards:
        print(f"| {name} |", *(f"{median(each[name] for each in rounds):.1f} |" for rounds in sizes))
    ratios = (median(each["hermes"] / each["headway"] for each in rounds) for rounds in sizes)
    print("| hermes / headway |", *(f"{ratio:.1f} |" for ratio in ratios))


def early_and_late(workload):
    calls, results = workload["calls"], workload["results"][1]

    def stretch(first, last):
        for n in range(first, last):
            call = calls[n % len(calls)]
            yield call | {"args": call["args"] | {"n": n}, "result": results[n % len(results)]}

    def after(number):
        guard = Headway()
        for first in range(0, number, 100):
            microseconds_a_call(guard, stretch(first, first + 100))
        return guard

    old, costs = after(100_000), {100: [], 100_000: []}
    for first in range(100_000, 110_000, 100):  # In turns, as a machine's speed drifts.
        costs[100].append(microseconds_a_call(after(100), stretch(100, 200)))
        costs[100_000].append(microseconds_a_call(old, stretch(first, first + 100)))
    print("\n2 KB results:", ", ".join(f"{median(each):.1f} µs at call {number:,}" for number, each in costs.items()))


def hostile_text():
    """The worst growth in time when the text is made eight times as long. Linear is 8, quadratic 64."""

    def seconds(text):
        chat, start = Guard().conversation("benchmark"), time.process_time()
        for n in range(3):
            for tool in ("exec", "send"):
                chat.record(f"{n}{text}", call_id=chat.check(tool, {"command": text}).call_id, error=True)
        return time.process_time() - start

    seeds = runpy.run_path(str(ROOT / "tests" / "hostile.py"))["SEEDS"]
    growth = {
        seed: min(seconds(seed * (128_000 // len(seed))) for _ in range(3))
        / min(seconds(seed * (16_000 // len(seed))) for _ in range(3))
        for seed in seeds
    }
    worst = max(growth, key=growth.get)
    print(f"Hostile text 8 times as long takes at most {growth[worst]:.1f} times as long ({worst!r} repeated)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", type=Path)
    folder = parser.parse_args().peers
    workload = runpy.run_path(str(folder / "workload.py"))["build"]()
    peers = load_peers(folder)
    logging.getLogger("headway").addHandler(logging.NullHandler())
    turns = solved_turns(folder)
    on_real_runs({"headway": Replayed, "hermes": peers["hermes"]}, turns)
    by_kind(turns)
    beside_the_peers({"headway": Headway, **peers}, workload)
    early_and_late(workload)
    hostile_text()


if __name__ == "__main__":
    main()
