import json
import sqlite3
from contextlib import closing
from http.client import HTTPConnection

from tests.e2e.programs.base import BIN, wait_until
from tests.e2e.scenes import ADVICE, REFUSAL, STOP, Job, only, scanned, seen
from tests.e2e.test_opencode import pause_above_a_sub_agent
from tests.scripted import Call, Reply

pytestmark = only("openclaw")

CHANT = "Let me check the settings file once more. " * 3000


def test_a_gateway_guards_turn_after_turn_with_one_child(program, model):
    """One test, as a gateway is slow to start."""
    program.install()
    program.start_gateway()
    for scene in (_wrapped_tool, _failing_call, _large_output_in_parallel, _unknown_tool, _subagent):
        scene(program, model)
    program.session = "paused"
    pause_above_a_sub_agent(program, model)

    assert program.headway("doctor").returncode == 0


def _wrapped_tool(program, model):
    script = model.script(*[Call("tool_call", {"id": "agents_list", "args": {}})] * 8)
    program.turn(script)

    assert seen(script, of=8) == (2, 3, 5)
    (run,) = program.scan()
    assert (scanned(run), run["loops"][0]["tool"]) == ((2, 3, 5), "agents_list")
    history = json.dumps(program.ask_gateway("chat.history", sessionKey="main"))
    assert STOP in history
    assert history.count("The turn is ended at `agents_list") == 1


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


def test_a_gateway_knows_who_is_behind_each_run(program, model):
    """One test, as a gateway is slow to start."""
    beat = Job(program, name="beat")
    heartbeat = model.script(*[beat.call] * 20)

    def configure(settings):
        settings["plugins"]["allow"].append("anthropic")
        settings["agents"]["defaults"]["heartbeat"] = {"every": "24h", "prompt": heartbeat.prompt, "target": "none"}
        settings["agents"]["defaults"]["models"] = {"scripted/m": {}, "claude-cli/claude-sonnet-5": {}}

    program.settings(configure)
    program.install()
    program.start_gateway()
    _heartbeats(program, heartbeat)
    _chants(program, model)
    for scene in (_calls_with_no_run, _message_in_mid_run, _report_after_a_stop, _claude_cli):
        program.session = scene.__name__.strip("_")
        scene(program, model)

    assert program.headway("doctor").returncode == 0


def _stops(program):
    return json.dumps(program.ask_gateway("chat.history", sessionKey=program.key)).count("The turn is ended")


def _heartbeats(program, script):
    log = program.home / "gateway.log"
    for number, requests in enumerate([5, 5 + 4], 1):
        program.ask_gateway("wake", mode="now", text="Tick.")
        wait_until(lambda number=number: log.read_text().count("The turn is ended") >= number)
        assert len(script.requests) == requests


def _calls_with_no_run(program, model):
    body = json.dumps({"tool": "agents_list", "args": {}, "sessionKey": program.key})
    for _ in range(8):
        with closing(HTTPConnection("127.0.0.1", int(program.env["OPENCLAW_GATEWAY_PORT"]))) as gateway:
            gateway.request("POST", "/tools/invoke", body, {"Authorization": "Bearer dummy"})
            assert gateway.getresponse().status == 200


def _message_in_mid_run(program, model):
    job = Job(program, name="steered")
    again = model.script(job.call)

    def interrupted(request):
        program.ask_gateway("chat.send", sessionKey=program.key, message=again.prompt, idempotencyKey="second")
        return program.shell("true")

    first = model.script(job.call, job.call, interrupted, program.shell("sleep 3"))
    program.ask_gateway("chat.send", sessionKey=program.key, message=first.prompt, idempotencyKey="first")
    wait_until(lambda: len(again.requests) == 2)

    assert len(first.requests) <= 4, "it was a run of its own"
    assert job.runs == 3


def _report_after_a_stop(program, model):
    """The sub-agent ends after its parent was stopped. Its report names the script for the run that it starts."""
    job, fresh = Job(program, name="stuck"), Job(program, name="fresh")
    woken = model.script(fresh.call)
    child = model.script(program.shell("until test -e go; do sleep 0.2; done"), woken.prompt)
    parent = model.script(program.subagent(child), *[job.call] * 8)
    done = program.turn(parent)
    assert (done.returncode, job.runs) == (1, 2)
    program.write(program.project / "go", "")
    wait_until(lambda: len(woken.requests) == 2)

    assert fresh.runs == 1


def _claude_cli(program, model):
    """The real Claude Code, as OpenClaw's runtime."""
    quiet = dict.fromkeys(["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"], "1")
    program.write(
        ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "a", **quiet}}
    )
    poll, job = Job(program, 'echo "build running: $n of 6 targets done"', name="poll"), Job(program, name="cli")
    script = model.script(*[Call("Bash", each.call.args) for each in [poll] * 6 + [job] * 8])
    done = program.run(BIN / "openclaw", *program.arguments(script.prompt, False), "--model=claude-cli/claude-sonnet-5")

    assert (done.returncode, poll.runs, job.runs) == (1, 6, 2)
    assert REFUSAL in script.requests[6 + 3].results[-1]
    assert "nothing to report" in script.requests[6 + 3].results[-1]


def _chants(program, model):
    """In the main session, which OpenClaw may replace after an abort."""
    earlier, marks = _stops(program), []
    for number, chant in enumerate([Reply(text=CHANT, pace=0.01), Reply(reasoning=CHANT, pace=0.01)], 1):
        script = model.script(chant)
        marks.append(script.mark)
        assert program.turn(script).returncode == 1
        wait_until(lambda script=script: script.requests[0] in model.hung_up)
        wait_until(lambda number=number: _stops(program) == earlier + number)

    after = model.script("Fine.")
    assert program.turn(after).returncode == 0
    assert all(mark in after.requests[0].text for mark in marks), "it is not the same conversation"
    assert after.requests[0].text.count("once more") < 30
    assert "The turn is ended" not in after.requests[0].text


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
