import sqlite3
from contextlib import closing

from tests.e2e.programs.base import BIN, wait_until
from tests.e2e.scenes import ADVICE, REFUSAL, STOP, Job, only, scanned, seen
from tests.scripted import Call, Reply

pytestmark = only("openclaw")


def test_a_gateway_guards_turn_after_turn_with_one_child(program, model):
    """One test, as a gateway is slow to start."""
    program.install()
    program.start_gateway()
    for scene in (_wrapped_tool, _failing_call, _large_output_in_parallel, _unknown_tool, _subagent):
        scene(program, model)

    assert program.headway("doctor").returncode == 0


def _wrapped_tool(program, model):
    script = model.script(*[Call("tool_call", {"id": "agents_list", "args": {}})] * 8)
    program.turn(script)

    assert seen(script, of=8) == (2, 3, 5)
    (run,) = program.scan()
    assert (scanned(run), run["loops"][0]["tool"]) == ((2, 3, 5), "agents_list")
    history = program.run(BIN / "openclaw", "gateway", "call", "chat.history", "--params", '{"sessionKey": "main"}')
    assert STOP in history.stdout
    assert "Headway ended the turn" in history.stdout


def _failing_call(program, model):
    script = model.script(*[Call("read", {"path": "absent.txt"})] * 3)
    program.turn(script)

    first, second, third = script.results[-3:]
    assert "File not found" in first and ADVICE not in first
    assert "File not found" in second and ADVICE in second
    assert third.startswith(REFUSAL)


def _large_output_in_parallel(program, model):
    job = Job(program, "yes 'the same long line' | head -n 400", name="large")
    script = model.script(*[[job.call, program.shell("echo other")]] * 8)
    program.turn(script)

    assert job.runs == 2
    assert len(script.requests) <= 5
    with closing(sqlite3.connect(program.home / ".openclaw/agents/main/agent/openclaw-agent.sqlite")) as database:
        assert database.execute("SELECT count(event_zstd) FROM transcript_events").fetchone()[0]
    (run,) = program.scan()
    assert run["loops"][-1]["tool"] == "exec"


def _unknown_tool(program, model):
    script = model.script(*[Call("teleport", {"to": place}) for place in "abcdefghijkl"])
    program.turn(script)

    assert len(script.requests) <= 9
    assert any(ADVICE in prompt and "teleport" in prompt for prompt in script.requests[-1].prompts)
    (run,) = program.scan()
    assert run["loops"][-1]["tool"] == "teleport"


def _subagent(program, model):
    job = Job(program)
    child = model.script(*[job.call] * 8)
    spawn = Call("tool_call", {"id": "sessions_spawn", "args": {"task": child.prompt}})
    parent = model.script(spawn, job.call, job.call)
    program.turn(parent)
    wait_until(lambda: any(run["first_stop"] and run["parent"] for run in program.scan()))

    assert job.runs == 4
    assert child.requests[3].results[-1].startswith(REFUSAL)
    above, below = program.scan()
    assert (scanned(below), below["parent"]) == ((2, 3, 5), above["id"])
    assert below["calls"] == 5


def test_history_outlasts_a_compaction(program, model):
    program.install()
    job = Job(program)
    program.turn(model.script(*[program.shell(f"seq {start} 3000") for start in range(1, 9)]))
    overflow = Reply(error="context_length_exceeded: the request is over the maximum context length")
    script = model.script(job.call, job.call, overflow, job.call)
    program.turn(script, resume=True)

    assert any(not request.tools for request in model.requests), "nothing was compacted"
    assert job.runs == 2
    assert REFUSAL in script.results[-1]
