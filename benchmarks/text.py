"""Score the watch on a response's text beside the peers, and fail if it falls short. Its cost is only printed.

python benchmarks/text.py ../shared/bench
"""

import argparse
import json
import runpy
import subprocess
import sys
import time
import zlib
from pathlib import Path
from statistics import median

from headway._core.text import TextWatch

AT_LEAST = {"caught": 74, "cases_right": 9}
AT_MOST = {"wrongly_cut": 0, "delay": 1499, "healthy_runs_stopped": 0}
SCORED_PIECE = 40  # As the peers were fed.
TIMED_PIECE = 4


def fed(response, size):
    """How many characters had been fed when the watch fired, or None."""
    watch, text, kind = TextWatch(), response.text, response.kind
    for start in range(0, len(text), size):
        if watch.feed(text[start : start + size], kind) is not None:
            return min(start + size, len(text))
    return None


def ms_per_kb(responses):
    """CPU time for each thousand characters, at best of three."""

    def once():
        began = time.process_time()
        size = sum(fed(response, TIMED_PIECE) or len(response.text) for response in responses)
        return (time.process_time() - began) / size * 1e6

    return min(once() for _ in range(3))


def scan(*paths):
    command = [sys.executable, "-m", "headway", "scan", "--json", *paths]
    return {row["id"]: row for row in map(json.loads, subprocess.check_output(command).splitlines())}


def whole_runs(bench):
    """The invented cases, and the runs that must get no text stop."""
    scorer = runpy.run_path(str(bench / "score"))
    cases, labels = (scorer["by_id"](bench / name) for name in ("text/cases.jsonl", "labels.jsonl"))
    right, misses = scorer["score"](scan(bench / "text/cases.jsonl"), {}, cases, set())
    solved = set((bench / "solved.txt").read_text().splitlines())
    stopped = [run for run, row in scan(*sorted(bench.glob("runs/*.jsonl.gz"))).items() if row["text_stop"]]
    healthy = [run for run in stopped if labels.get(run, {}).get("label", run in solved) in ("healthy", True)]
    print(*misses, f"Runs with a text stop: {len(stopped)}, of which healthy or solved: {healthy}", sep="\n")
    return {"cases_right": right["loops_ok"] + right["good_ok"], "healthy_runs_stopped": len(healthy)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    bench = parser.parse_args().bench
    scorer = runpy.run_path(str(bench / "text/score"))
    responses = scorer["read_responses"](bench / "text/responses.jsonl.gz")
    cuts = {response.id: fed(response, SCORED_PIECE) for response in responses}
    ours = scorer["score"](responses, cuts, None)[""]

    print("| guard | loops caught | healthy cut | finished cut | median delay | looping text saved |")
    print(ours.row("headway"))
    for path in sorted(bench.glob("text/verdicts/*.jsonl")):
        print(scorer["score"](responses, scorer["read_cuts"](path), None)[""].row(path.stem))
    for family, score in scorer["score"]([each for each in responses if each.label == "loop"], cuts, "family").items():
        print(score.row(f"headway{family}"))
    loops = [each for each in responses if each.label == "loop" and cuts[each.id]]
    early = sum(cuts[each.id] - each.onset <= (len(each.text) - each.onset) / 2 for each in loops)
    print(f"\nLoops caught in their first half: {early}")
    unclear = [cuts[response.id] is not None for response in responses if response.label == "unclear"]
    print(f"Unclear responses cut, which are not scored: {sum(unclear)} of {len(unclear)}")

    timed = [response for response in responses if zlib.crc32(response.id.encode()) % 4 == 0]
    costs = {kind: ms_per_kb([each for each in timed if each.kind == kind]) for kind in {each.kind for each in timed}}
    print(f"ms for each KB, in pieces of {TIMED_PIECE}:", {kind: round(costs[kind], 2) for kind in sorted(costs)})

    figures = whole_runs(bench) | {
        "caught": ours.caught.part,
        "wrongly_cut": ours.healthy.part + ours.finished.part,
        "delay": median(ours.delays),
    }
    short = [f"{key} is {figures[key]}, below {bound}" for key, bound in AT_LEAST.items() if figures[key] < bound]
    short += [f"{key} is {figures[key]}, above {bound}" for key, bound in AT_MOST.items() if figures[key] > bound]
    sys.exit("\n".join(short) or None)


if __name__ == "__main__":
    main()
