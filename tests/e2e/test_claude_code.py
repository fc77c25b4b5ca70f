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
