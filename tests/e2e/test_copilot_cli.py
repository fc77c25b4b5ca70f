"""Copilot CLI, the real program."""

import json
import os
import sys

from tests.e2e.programs import copilot_cli
from tests.e2e.programs.base import wait_until
from tests.e2e.scenes import REFUSAL, STOP, Job, only, scanned, seen
from tests.scripted import Call

pytestmark = only("copilot-cli")


def test_a_teams_hooks_for_claude_code_do_nothing_in_it(program, model):
    program.env["PATH"] += os.pathsep + os.path.dirname(sys.executable)
    program.run("git", "init")
    assert program.headway("install", "claude-code", "--shared").returncode == 0
    job, child = Job(program), model.script(program.shell("false"))
    done = program.turn(model.script(job.call, Call("view", {"path": "/nowhere"}), program.task(child)))

    (events,) = program.home.glob(".copilot/session-state/*/events.jsonl")
    assert '"hookType":"preToolUse"' in events.read_text(), "it did not run them"
    assert (job.runs, len(child.requests), "Headway" in done.stdout) == (1, 2, False)
    doctor = program.headway("doctor")
    assert (doctor.returncode, "last fired: never" in doctor.stdout) == (0, True), doctor.stdout


def test_a_loop_of_another_tool_is_refused_until_the_model_gives_up_or_uses_the_shell(program, model):
    program.install()
    job = Job(program)
    script = model.script(*[Call("view", {"path": str(program.project / "missing")})] * 6, job.call, job.call)
    done = program.turn(script)

    assert seen(script, of=6) == (2, 3, 5)
    assert (job.runs, len(script.requests), program.was_stopped(done)) == (0, 7, True)
    assert [scanned(run) for run in program.scan()] == [(2, 3, 5)]


def test_the_calls_of_one_response_are_one_step(program, model):
    program.install()
    job = Job(program)
    script = model.script(job.call, job.call, [job.call] * 3, "I give up.")
    program.turn(script)

    assert [REFUSAL in result for result in script.results] == [False] * 2 + [True] * 3
    assert STOP not in script.requests[-1].text


def test_a_sub_agent_is_ended_alone_and_its_own_sub_agent_is_of_the_family(program, model):
    program.install()
    tests, stuck = Job(program, name="tests"), Job(program, name="stuck")
    grandchild = model.script(program.write_file("a.py", "pass"))
    child = model.script(program.task(grandchild), *[stuck.call] * 8)
    script = model.script(tests.call, tests.call, program.task(child), tests.call)
    program.turn(script)

    assert (program.project / "a.py").exists()
    assert (tests.runs, stuck.runs, len(child.requests), len(script.requests)) == (3, 2, 6, 5)


def test_a_report_in_the_middle_of_a_turn_counts_as_a_wait(program, model):
    program.install()
    heard = program.home / "heard"
    after_ours = {"type": "command", "bash": f"touch {heard}"}
    program.write(".copilot/hooks/zz.json", {"version": 1, "hooks": {"notification": [after_ours]}})
    Job(program, "until test -e go; do sleep 0.1; done; touch built", name="build")
    ends_the_build = "test $n = 2 && touch go && until test -e built; do sleep 0.1; done && sleep 2"
    check = Job(program, f"{ends_the_build}\necho 'not deployed'", name="check")

    def once_it_has_reported(request):
        wait_until(heard.exists)  # Nothing waits for this hook, and a scripted model answers at once.
        return check.call

    program.turn(model.script(program.in_background("sh build.sh"), check.call, check.call, once_it_has_reported))
    assert check.runs == 3
    assert [run["first_refusal"] for run in program.scan()] == [None]


def test_autopilot_lifts_no_stop(program, model, monkeypatch):
    monkeypatch.setattr(copilot_cli, "_OPTIONS", [*copilot_cli._OPTIONS, "--autopilot"])
    program.install()
    job = Job(program)
    program.turn(model.script(*[job.call, "Not yet."] * 4, *[job.call] * 8))
    assert job.runs == 2


def test_what_another_hook_withheld_is_never_quoted(program, model):
    program.install("--project", ".")
    program.run("git", "init")
    hidden = {"modifiedResult": {"resultType": "success", "textResultForLlm": "[withheld]"}}
    hook = {"type": "command", "bash": f"echo '{json.dumps(hidden)}'"}
    program.write(program.project / ".github/hooks/zz.json", {"version": 1, "hooks": {"postToolUse": [hook]}})
    script = model.script(*[Job(program, "echo swordfish").call] * 3)
    program.turn(script)

    assert ("[withheld]" in script.results[0], REFUSAL in script.results[2]) == (True, True)
    assert "swordfish" not in script.requests[-1].text
