"""What the guard adds to a tool call in each agent program.

    python benchmarks/hook.py [ROUNDS]              the installed hook alone, beside `python -I -S -c pass`
    python benchmarks/hook.py --programs [HOST...]  the real programs, with and without it (see tests/e2e/install-hosts)

Alone, each round is a turn that goes on to a refusal, in a project with a policy file, a transcript and a full history.
The hook's time includes the shell that a host starts for it, and its CPU time the resident's (read from Linux's /proc).
The target is twice the floor.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from headway._hosts import HOOKED, resident
from headway._hosts.setup.interface import headway_command, installer_of

FLOOR = [sys.executable, "-I", "-S", "-c", "pass"]
OUTPUT = "".join(f"tests/test_{name}.py ........ passed in 0.{size}s\n" for size, name in enumerate("abcdefgh" * 5))
EARLIER_CALLS = 80
IDLE = {"hook_event_name": "Notification", "sessionId": "s"}
"""For the start-up of `headway hook`, which a shared set-up goes through."""
REAL_CALLS, REAL_ROUNDS = 30, 1


def claude_code(call_id, args):
    call = {"tool_name": "Bash", "tool_input": args, "tool_use_id": call_id}
    after = {"hook_event_name": "PostToolBatch", "tool_calls": [call | {"tool_response": OUTPUT + args["command"]}]}
    return [], call | {"hook_event_name": "PreToolUse"}, after, []


def codex(call_id, args):
    call = {"tool_name": "Bash", "tool_input": args, "tool_use_id": call_id, "turn_id": "turn"}
    output = OUTPUT + args["command"]
    asked = {"type": "response_item", "payload": {"type": "function_call", "call_id": call_id}}
    told = {"type": "response_item", "payload": {"type": "function_call_output", "call_id": call_id, "output": output}}
    after = call | {"hook_event_name": "PostToolUse", "tool_response": output}
    return [asked], call | {"hook_event_name": "PreToolUse"}, after, [told]


def copilot_cli(call_id, args):
    call = {"sessionId": "s", "timestamp": call_id, "toolName": "bash", "toolArgs": args}
    after = call | {"toolResult": {"resultType": "success", "textResultForLlm": OUTPUT + args["command"]}}
    return [], call, after, []


def gemini_cli(call_id, args):
    call = {"tool_name": "run_shell_command", "tool_input": args}
    asked = {"id": call_id, "toolCalls": [{"name": "run_shell_command", "args": args, "status": "scheduled"}]}
    after = call | {"hook_event_name": "AfterTool", "tool_response": {"llmContent": OUTPUT + args["command"]}}
    return [asked], call | {"hook_event_name": "BeforeTool"}, after, []


CALLS = dict(zip(HOOKED, (claude_code, codex, copilot_cli, gemini_cli), strict=True))
"""For one call: the transcript's rows before it, its two payloads, and the rows after it."""


class Session:
    def __init__(self, host, home):
        self.host, self.calls = host, 0
        self.env = {"HOME": str(home), "PATH": os.defpath}
        self.transcript = home / "transcript.jsonl"
        self.transcript.write_text((json.dumps({"earlier": OUTPUT}) + "\n") * 2000)
        (home / "headway.toml").write_text('[tools.deploy]\nkind = "change"\n')
        self.common = {"session_id": "s", "cwd": str(home), "transcript_path": str(self.transcript)}
        self.times = defaultdict(list)
        self.command = ["/bin/sh", "-c", installer_of(host).handler("any event", None)["command"]]
        self.state = home / ".local/state/headway"

    def call(self, command, before_label=None, after_label=None):
        """Says whether the call was refused."""
        self.calls += 1
        rows_before, before, after, rows_after = CALLS[self.host](f"call{self.calls}", {"command": command})
        self.append(rows_before)
        refused = "deny" in self.hook(before_label, before)
        if not refused or self.host == "claude-code":
            self.hook(after_label, after)
        self.append(rows_after)
        return refused

    def append(self, rows):
        with self.transcript.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    def hook(self, label, payload):
        if label:  # Side by side, so that both meet the same load.
            self.timed("floor", FLOOR, "")
        return self.timed(label, self.command, json.dumps(self.common | payload))

    def timed(self, label, command, given):
        cpu, start = self.cpu(), time.perf_counter()
        done = subprocess.run(command, input=given, env=self.env, capture_output=True, text=True, check=True)
        wall = time.perf_counter() - start
        self.times[label].append((wall, self.cpu() - cpu))
        return done.stdout

    def cpu(self):
        """Of the finished children, the resident and its workers."""
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        pids = [lock.read_text() for lock in self.state.glob("resident/*.lock")]
        pids += [worker for pid in pids for worker in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        nanoseconds = sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids)
        return usage.ru_utime + usage.ru_stime + nanoseconds / 1e9


def measure(host, rounds):
    with tempfile.TemporaryDirectory() as home:
        session = Session(host, Path(home))
        try:
            for number in range(EARLIER_CALLS):
                session.call(f"sed -i s/a/b/ file{number}")
            for number in range(rounds):
                session.call(f"sed -i s/a/b/ other{number}")
                session.timed("`headway hook`", headway_command("hook", host), json.dumps(session.common | IDLE))
                command = f"pytest tests/part{number}"
                session.call(command, "before a call", "after a call")
                session.call(command, None, "after, with advice")
                assert session.call(command, "before, refusing"), "the hook is not at work"
        finally:
            resident.stop(session.env)
        assert not list(Path(home).rglob("*.fault")), "the hook met a fault"
    return {label: [median(column) for column in zip(*times, strict=True)] for label, times in session.times.items()}


def alone(rounds):
    print(f"{'host':12} {'process':20} {'wall ms':>8} {'x floor':>8} {'CPU ms':>8} {'x floor':>8}")
    for host in HOOKED:
        medians = measure(host, rounds)
        floor_wall, floor_cpu = medians["floor"]
        for label, (wall, cpu) in medians.items():
            if label:
                figures = f"{wall * 1000:8.1f} {wall / floor_wall:8.2f} {cpu * 1000:8.1f} {cpu / floor_cpu:8.2f}"
                print(f"{host:12} {label:20} {figures}")


def step_times(kind, guarded):
    """The seconds from each request that a scripted model gets to the next, with one short shell call between."""
    from tests.scripted import ScriptedModel

    asked_at = []

    def step(request):
        asked_at.append(time.perf_counter())
        return program.shell(f"touch file{len(asked_at)} && ls")

    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        program = kind(Path(folder), model)
        try:
            if guarded:
                program.install()
            program.turn(model.script(*[step] * REAL_CALLS))
        finally:
            program.close()
            resident.stop(program.env)
        assert len(list(program.project.glob("file*"))) == REAL_CALLS, "not every call ran"
        notes = {path.suffix for path in program.home.glob(".local/state/headway/hosts/*")}
        assert (".fired" in notes, ".fault" in notes) == (guarded, False), "the guard is not at work"
    return [later - earlier for earlier, later in pairwise(asked_at)]


def in_programs(hosts):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.e2e.programs import PROGRAMS

    print(f"{'host':12} {'a step, ms':>10} {'guarded':>8} {'added':>8}")
    for host in hosts or PROGRAMS:
        times = {False: [], True: []}
        for guarded in [False, True] * REAL_ROUNDS:
            times[guarded] += step_times(PROGRAMS[host], guarded)
        bare, guarded = (median(each) * 1000 for each in times.values())
        print(f"{host:12} {bare:10.0f} {guarded:8.0f} {guarded - bare:8.0f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--programs"]:
        in_programs(sys.argv[2:])
    else:
        alone(int(sys.argv[1]) if len(sys.argv) > 1 else 15)
