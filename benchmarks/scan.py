"""How fast `headway scan` is, and how it grows: python benchmarks/scan.py BENCH_FOLDER

The folder holds runs/*.jsonl.gz. Times are the CPU time of whole processes, start-up included. It needs Unix.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

FLOOR = """
import gzip, json, sys
for name in sys.argv[1:]:
    for line in gzip.open(name):
        json.loads(line)
"""
SCAN = ("-m", "headway", "scan")
GROWTH = 10


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(*args: str | Path) -> Cost:
    process = subprocess.Popen([sys.executable, *args], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"exit status {process.returncode} from python {' '.join(map(str, args))}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="the best of this many, at the bench's own size")
    parser.add_argument("--no-growth", action="store_true", help=f"leave out the scans at {GROWTH} times the size")
    options = parser.parse_args()
    files = sorted(options.bench.glob("runs/*.jsonl.gz"))
    if not files:
        parser.error(f"{options.bench} has no runs/*.jsonl.gz")
    with TemporaryDirectory() as folder:
        page, large = Path(folder, "report.html"), Path(folder, "large.jsonl.gz")
        commands = {
            "gunzip + json.loads": ("-c", FLOOR),
            "scan --json": (*SCAN, "--json"),
            "scan": SCAN,
            "scan --html": (*SCAN, "--html", page),
        }
        # As after `pip install`, the modules are compiled already.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        for command in commands.values():
            cost_of(*command, min(files, key=os.path.getsize))
        # In turns, so that a busy moment does not fall on one command alone.
        rounds = [[cost_of(*command, *files) for command in commands.values()] for _ in range(options.rounds)]
        best = dict(zip(commands, map(min, zip(*rounds, strict=True)), strict=True))
        floor = best["gunzip + json.loads"].seconds
        print("| command | seconds | times the floor | peak MB |\n|---|---|---|---|")
        for name, cost in best.items():
            print(f"| {name} | {cost.seconds:.2f} | {cost.seconds / floor:.1f} | {cost.megabytes:.0f} |", flush=True)
        if options.no_growth:
            return
        with large.open("wb") as joined:  # One file, which is the harder case for memory.
            for file in files * GROWTH:
                with file.open("rb") as part:
                    shutil.copyfileobj(part, joined)
        print(f"\n| at {GROWTH} times the input | seconds | times as long | peak MB |\n|---|---|---|---|")
        for name in ("scan --json", "scan", "scan --html"):
            cost = cost_of(*commands[name], large)
            print(f"| {name} | {cost.seconds:.1f} | {cost.seconds / best[name].seconds:.1f} | {cost.megabytes:.0f} |")
        print(f"\nThe page is {page.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
