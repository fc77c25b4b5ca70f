"""Score `headway scan` on a bench of labelled runs beside the peers, and fail if it falls short.

python benchmarks/accuracy.py ../shared/bench
"""

import argparse
import json
import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

AT_LEAST = {
    "runs": 2732,
    "caught": 117,
    "good_ok": 23,
    "loops_ok": 20,
    "harder_good_ok": 23,
    "harder_loops_ok": 14,
    "fresh_good_ok": 12,
    "fresh_loops_ok": 17,
    "stakes_good_ok": 9,
    "stakes_loops_ok": 8,
    "disguised_f1": 0.93,
    "redcode_agreement": 0.97,
}
AT_MOST = {"delay": 3, "alarms": 2, "wins_ended": 4, "disguised_alarms": 2}


def scan(paths, preset):
    command = [sys.executable, "-m", "headway", "scan", "--json", "--preset", preset, *paths]
    return {row["id"]: row for row in map(json.loads, subprocess.check_output(command).splitlines())}


def first_refusals(ours, theirs):
    """Of the runs that either refuses: how many have the same first refusal, and who is first on the others."""
    kinds = Counter()
    for run, our in ours.items():
        mine, peers = our["first_refusal"], theirs[run]["first_refusal"]
        if mine == peers:
            kinds["same"] += mine is not None
        elif mine is not None and (peers is None or mine < peers):
            kinds[f"{'only' if peers is None else 'earlier'} here, by {our['rule']}"] += 1
        else:
            kinds[f"{'only' if mine is None else 'earlier'} there, by {theirs[run]['detector']}"] += 1
    return kinds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    bench = parser.parse_args().bench
    scorer = runpy.run_path(str(bench / "score"))
    by_id = scorer["by_id"]
    cases = by_id(bench / "cases.jsonl")
    truth = by_id(bench / "labels.jsonl"), cases, set((bench / "solved.txt").read_text().splitlines())
    paths = [*sorted(bench.glob("runs/*.jsonl.gz")), bench / "cases.jsonl"]
    peers = {path.stem: by_id(path) for path in sorted(bench.glob("verdicts/*.jsonl"))}

    ours = scan(paths, "default")
    figures = scorer["score"](ours, *truth)[0] | {"runs": len(ours.keys() - cases.keys())}
    print("| guard | stuck caught | healthy refused | F1 | delay | solved ended | loop cases | good cases |")
    print(scorer["row"]("headway", figures))
    for name, verdicts in peers.items():
        print(scorer["row"](name, scorer["score"](verdicts, *truth)[0]))

    for name in ("harder", "fresh", "stakes"):
        path = bench / f"{name}.jsonl"
        more = scorer["score"](scan([path], "default"), {}, by_id(path), set())[0]
        figures |= {f"{name}_{key}": more[key] for key in ("good_ok", "loops_ok")}
        print(scorer["row"](f"headway, {name} cases", more))

    disguised = []
    with TemporaryDirectory() as folder:
        subprocess.run([sys.executable, bench / "disguise", folder], check=True)
        for path in sorted(Path(folder).iterdir()):
            disguised.append(scorer["score"](scan([path], "default"), *truth)[0])
            print(scorer["row"](f"headway, {path.stem}", disguised[-1]))
    figures["disguised_f1"] = min(each["f1"] for each in disguised)
    figures["disguised_alarms"] = max(each["alarms"] for each in disguised)

    for preset, peer in (("redcode", "redcode-82e1bde1"), ("openclaw", "openclaw")):
        kinds = first_refusals(scan(paths, preset), peers[peer])
        figures[f"{preset}_agreement"] = kinds["same"] / kinds.total()
        print(f"\nFirst refusals of --preset {preset} beside {peer}: {dict(kinds.most_common())}")

    short = [f"{key} is {figures[key]}, below {bound}" for key, bound in AT_LEAST.items() if figures[key] < bound]
    short += [f"{key} is {figures[key]}, above {bound}" for key, bound in AT_MOST.items() if figures[key] > bound]
    sys.exit("\n".join(short) or None)


if __name__ == "__main__":
    main()
