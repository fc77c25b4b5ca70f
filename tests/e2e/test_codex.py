import json
import re

from tests.e2e.scenes import REFUSAL, Job, only, scanned, seen
from tests.e2e.screens import Screen
from tests.scripted import Call, Reply

pytestmark = only("codex")

BAD_PATCH = "*** Begin Patch\n*** Update File: missing.txt\n@@\n-a\n+b\n*** End Patch"


def in_code_mode(program):
    program.set('model = "gpt-6.2-sol"')
    program.install()
    return lambda code: Call("exec", code, freeform=True)


def test_the_hook_waits_for_the_users_approval_and_doctor_says_so(program, model):
    installed = program.headway("install", "codex")
    job = Job(program)
    program.turn(model.script(*[job.call] * 3))
    before = program.headway("doctor")
    program.approve()
    program.turn(model.script(*[job.call] * 3))
    after = program.headway("doctor")

    assert "/hooks" in installed.stdout
    assert job.runs == 3 + 2
    assert (before.returncode, after.returncode) == (1, 0)
    assert "(not trusted)\n  last fired: never" in before.stdout
    assert "(trusted)" in after.stdout


def test_an_error_that_fires_no_hook_is_read_from_the_transcript(program, model):
    program.install()
    script = model.script(*[Call("view_image", {"path": "missing.png"})] * 6)
    program.turn(script)

    assert seen(script, of=6)[1:] == (3, 5)
    assert "own words: ``` unable to locate image" in script.results[2]
    assert [scanned(run)[1:] for run in program.scan()] == [(3, 5)]


def test_a_polled_command_is_judged_by_all_of_its_output(program, model):
    program.install()
    job = Job(program, 'echo "built $n of 3 targets"; sleep 1')
    start = Call("exec_command", {**job.call.args, "yield_time_ms": 250})

    def poll(request):
        running = re.search(r"session ID (\d+)", request.results[-1])
        return Call("write_stdin", {"session_id": int(running[1]), "chars": ""}) if running else "Done."

    script = model.script(*[start, poll] * 3)
    program.turn(script)

    assert job.runs == 3
    assert [scanned(run)[1] for run in program.scan()] == [None]


def test_a_sub_agent_has_its_own_history(program, model):
    program.install()
    job = Job(program)
    child = model.script(*[job.call] * 6)

    def wait(request):
        return Call("multi_agent_v1.wait_agent", {"targets": [json.loads(request.results[-1])["agent_id"]]})

    parent = model.script(job.call, job.call, Call("multi_agent_v1.spawn_agent", {"message": child.prompt}), wait)
    program.turn(parent)

    assert job.runs == 4
    assert seen(child, of=6) == (2, 3, 5)
    main, sub = sorted(program.scan(), key=lambda run: run["calls"])
    assert (scanned(main), scanned(sub)) == ((2, None, None), (2, 3, 5))
    assert sub["parent"] == main["id"]


def test_history_outlasts_a_compaction_and_the_next_one_ends_a_stopped_turn(program, model):
    program.set("model_auto_compact_token_limit = 50000")
    program.install()
    job = Job(program)
    filling = Reply(calls=(job.call,), input_tokens=60_000)
    script = model.script(job.call, filling, *[job.call] * 3, filling, *[job.call] * 9)
    done = program.turn(script)

    (transcript,) = program.home.glob(".codex/sessions/**/*.jsonl")
    assert transcript.read_text().count('"type":"compacted"') == 1
    assert (job.runs, len(script.requests), done.returncode) == (2, 6, 1)
    assert [scanned(run) for run in program.scan()] == [(2, 3, 5)]

    program.turn(model.script(job.call), resume=True)
    assert job.runs == 3


def test_in_code_mode_a_script_cannot_swallow_the_refusal(program, model):
    code = in_code_mode(program)
    job = Job(program)
    script = model.script(*[code(f"try {{ await tools.exec_command({job.call.raw_args}) }} catch {{}}")] * 3)
    program.turn(script)

    assert job.runs == 2
    assert REFUSAL not in script.results[-1]
    assert REFUSAL in script.requests[-1].text


def test_in_code_mode_a_script_may_poll_and_may_not_loop(program, model):
    code = in_code_mode(program)
    poll, job = Job(program, 'echo "build running: $n of 8 targets done"', "poll"), Job(program)
    polling = code(f"for (let i = 0; i < 8; i++) text((await tools.exec_command({poll.call.raw_args})).output)")
    program.turn(model.script(polling, *[code(f"text((await tools.exec_command({job.call.raw_args})).output)")] * 6))

    assert (poll.runs, job.runs) == (8, 2)
    assert [(run["calls"], *scanned(run)) for run in program.scan()] == [(14, 10, 11, 13)]


def test_in_code_mode_a_failing_patch_is_refused(program, model):
    code = in_code_mode(program)
    script = model.script(*[code(f"await tools.apply_patch({json.dumps(BAD_PATCH)})")] * 6)
    program.turn(script)

    assert seen(script, of=6)[1:] == (3, 5)
    assert "own words: ``` apply_patch verification failed" in script.requests[3].text
    assert [scanned(run)[1:] for run in program.scan()] == [(3, 5)]


def test_a_command_that_asks_for_more_rights_is_a_new_call(program, model):
    program.set('approval_policy = "on-request"')
    program.install()
    job = Job(program, "echo 'Operation not permitted'; exit 1")
    escalated = Call("exec_command", job.call.args | {"sandbox_permissions": "require_escalated", "justification": "?"})
    script = model.script(job.call, job.call, escalated)
    program.turn(script)

    assert REFUSAL not in script.requests[-1].text
    assert [scanned(run)[1] for run in program.scan()] == [None]


def test_the_projects_policy_holds_for_a_command_in_another_folder(program, model):
    program.install()
    program.trusted_policy("refuse_at = 4\n")
    job = Job(program)
    program.turn(model.script(*[program.shell_in(program.home, f"sh {job.path}")] * 5))

    assert job.runs == 3


def test_in_code_mode_a_script_may_wait_and_may_go_through_folders(program, model):
    code = in_code_mode(program)
    poll, setup = Job(program, "echo 'no such file'", "poll"), Job(program, "echo ok", "setup")
    folders = [str(program.write(program.project / name / "README", "").parent) for name in "abcde"]
    run, wait = f"await tools.exec_command({poll.call.raw_args})", "await new Promise(go => setTimeout(go, 200))"
    script = model.script(
        code(f"for (let i = 0; i < 4; i++) {{ {run}; {wait} }}"),
        *[code(f"{run}; {wait}"), code(run), code(wait), code(run)],
        code(f"for (const workdir of {folders}) await tools.exec_command({{cmd: 'sh {setup.path}', workdir}})"),
    )
    program.turn(script)

    assert (poll.runs, setup.runs) == (7, 5)
    assert [scanned(run)[1] for run in program.scan()] == [None]


def test_what_the_model_was_not_given_is_never_quoted(program, model):
    code = in_code_mode(program)
    job = Job(program, "echo 'The launch is on Friday.'")
    script = model.script(*[code(f"await tools.exec_command({job.call.raw_args})")] * 3)
    program.turn(script)

    assert REFUSAL in script.requests[-1].text
    assert "Friday" not in script.requests[-1].text


def test_a_goal_that_goes_nowhere_is_paused_and_the_person_can_resume_it(program, model):
    program.install()
    job = Job(program)
    looping, idle = [job.call, "Not yet."] * 5, ["There is nothing left to do."] * 6
    script = model.script(*looping, *idle, Call("goals.update_goal", {"status": "complete"}))
    with Screen(program) as screen:
        screen.say(f"/goal {script.prompt}")
        screen.wait_for("The goal is paused")
        screen.wait_for("Worked for", times=5)
        screen.say("/goal")
        screen.wait_for("Status: paused")
        assert (job.runs, len(script.requests)) == (2, len(looping))

        screen.say("/goal resume")
        screen.wait_for("replies in a row made no call")
        screen.say("/goal")
        screen.wait_for("Status: paused", times=2)
        assert len(script.requests) == len(looping + idle)
    assert [scanned(run) for run in program.scan()] == [(2, 3, 5)]
