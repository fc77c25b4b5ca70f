import json

import pytest

from headway._hosts.claude_code.hook import failed
from tests.e2e.programs.base import BIN
from tests.e2e.scenes import ADVICE, REFUSAL, Job, only, scanned, seen
from tests.scripted import Call, Reply

pytestmark = only("claude-code")


def test_a_sub_agent_has_its_own_history_and_its_parent_learns_of_its_stop(program, model):
    program.install()
    job = Job(program)
    child = model.script(*[job.call] * 8)
    task = {"description": "Help", "prompt": child.prompt, "run_in_background": False}
    parent = model.script(job.call, job.call, Call("Agent", task), program.shell("echo carrying on"))
    done = program.turn(parent)

    assert job.runs == 4
    assert seen(child, of=8) == (2, 3, 5)
    assert "A sub-agent was stopped" in parent.requests[3].text
    assert "A sub-agent was stopped" in done.stdout
    assert "carrying on" in parent.results[-1]
    main, sub = sorted(program.scan(), key=lambda run: run["calls"])
    assert (scanned(main), scanned(sub)) == ((2, None, None), (2, 3, 5))
    assert sub["parent"] == main["id"]


def test_an_unknown_tool_is_advised_against_until_the_turn_is_ended(program, model):
    program.install()
    script = model.script(*[Call("teleport", {"to": place}) for place in "abcdefghij"])
    done = program.turn(script)

    assert seen(script, of=10) == (2, None, 6)
    assert "[headway] The turn is ended" in done.stdout
    assert [scanned(run) for run in program.scan()] == [(2, 4, 6)]


def test_a_tools_error_is_an_outcome(program, model):
    program.install()
    script = model.script(*[Call("Read", {"file_path": "missing.txt"})] * 6)
    program.turn(script)

    assert seen(script, of=6) == (2, 3, 5)
    assert [scanned(run) for run in program.scan()] == [(2, 3, 5)]


def test_the_name_of_a_saved_output_is_no_news(program, model):
    program.install()
    job = Job(program, "seq 1 20000")
    script = model.script(*[job.call] * 3)
    program.turn(script)

    assert "saved to" in script.results[0]
    assert job.runs == 2


def test_history_outlasts_a_compaction(program, model):
    program.install()
    job = Job(program)
    after = model.script(job.call)
    summary = f"<summary>The job is under way. {after.mark}</summary>"
    program.turn(model.script(job.call, Reply(calls=(job.call,), input_tokens=990_000), summary))

    assert job.runs == 2
    assert REFUSAL in after.results[-1]
    assert [scanned(run) for run in program.scan()] == [(2, 3, None)]


def test_a_background_tasks_report_starts_no_turn(program, model):
    program.install()
    job = Job(program)
    background = Call("Bash", {"command": "echo started", "run_in_background": True})
    script = model.script(background, program.shell("sleep 1"), job.call, job.call, job.call)
    program.turn(script)

    assert "<task-notification>" in script.requests[-1].text
    assert ADVICE in script.results[-1]
    assert [scanned(run) for run in program.scan()] == [(4, 5, None)]


def test_a_build_that_ends_after_a_stop_wakes_an_agent_that_may_work(program, model):
    program.install()
    job, deploy = Job(program), Job(program, name="deploy")
    stopped = "until grep -qs 'the turn is ended' ~/.claude/projects/*/*.jsonl; do sleep 0.2; done; sleep 1"
    build = Job(program, stopped, name="build")
    script = model.script(program.in_background("sh build.sh"), *[job.call] * 5, deploy.call)
    program.turn(script)

    assert "<task-notification>" in script.requests[6].text
    assert (build.runs, job.runs, deploy.runs) == (1, 2, 1)


def test_a_parent_learns_that_a_sub_agent_in_the_background_was_stopped(program, model):
    program.install()
    parent = model.script(*program.delegate(*[Job(program).call] * 8))
    program.turn(parent)

    assert "A sub-agent was stopped" in parent.requests[-1].text


def test_a_denied_edit_is_no_reason_to_test_again(program, model):
    program.install()
    tests = Job(program, "echo '1 failed'")
    steps = [step for attempt in "abc" for step in (tests.call, program.write_file("locked.py", attempt))]
    script = model.script(*steps, *steps)
    program.turn(script)

    assert "you haven't granted it" in script.results[1]
    assert tests.runs < 6
    assert [scanned(run) for run in program.scan()] == [seen(script, of=12)]


@pytest.mark.parametrize("mode", ["default", "dontAsk", "plan"])
def test_each_way_of_denying_a_call_is_known(program, model, mode):
    """Against the transcript, which has the flag that the hooks lack."""
    program.write(program.hooks_file, {"permissions": {"deny": ["Bash(git push:*)"]}})
    commands = ["npm ci", "touch a", "echo a > b", "npm ci && npm test", "echo $(npm -v)", "git push", "ls .."]
    calls = [*map(program.shell, [*commands, "cd .. && git status > a", "echo fine"]), program.write_file("a", "")]
    script = model.script(*calls)
    program.run(BIN / "claude", "-p", script.prompt, "--permission-mode", mode)

    messages = [message for message in script.requests[-1].body["messages"] if message["role"] == "user"]
    results = [block for message in messages for block in message["content"] if "tool_use_id" in block]
    assert len(results) == len(calls)
    assert [failed(text) for text in script.results] == [bool(block.get("is_error")) for block in results]


def test_a_script_can_tell_a_stop_by_the_result_and_its_own_last_hook_still_runs(program, model):
    program.install()
    program.add_hook("SessionEnd", "touch ~/ended")
    done = program.turn(model.script(*[Job(program).call] * 6))

    assert json.loads(done.stdout.splitlines()[-1])["terminal_reason"] == "hook_stopped"
    assert done.stdout.count("[headway] The turn is ended at `sh job.sh`") == 1
    assert (program.home / "ended").exists()


def test_a_finished_reply_is_not_cut_however_it_repeats_itself(program, model):
    program.install()
    done = program.turn(model.script("Let me check that once more. " * 200))

    assert not program.was_stopped(done)
