from tests.e2e.programs.base import wait_until
from tests.e2e.programs.gemini_cli import FINISH
from tests.e2e.scenes import ADVICE, REFUSAL, Job, only, scanned, seen
from tests.hosts.homes import USERS_POLICY
from tests.scripted import Call, Reply

pytestmark = only("gemini-cli")


def delegate(script):
    return Call("invoke_agent", {"agent_name": "generalist", "prompt": script.prompt})


def test_a_sub_agent_has_its_own_history_and_its_stop_spares_the_parent(program, model):
    program.install()
    job = Job(program)
    child = model.script(*[job.call] * 6, FINISH)
    parent = model.script(job.call, job.call, delegate(child), program.shell("echo carrying on"))
    program.turn(parent)

    assert job.runs == 4
    assert seen(child, of=6) == (2, 3, 5)
    assert "carrying on" in parent.results[-1]
    main, sub = sorted(program.scan(), key=lambda run: run["calls"])
    assert (scanned(main), scanned(sub)) == ((2, None, None), (2, 3, 5))
    assert sub["parent"] == main["id"]


def test_sub_agents_side_by_side_are_kept_apart(program, model):
    program.install()
    # A script may change something, and would then excuse a sibling's repeat or not, as their calls happen to fall.
    program.write(USERS_POLICY, '[[match]]\ncommand = "sh shared.sh"\nkind = "read"\n')
    shared, own = Job(program, name="shared"), Job(program, name="own")

    def finish_last(request):
        """A sibling's last call could excuse a repeat too."""
        wait_until(lambda: len(looping.requests) == 4)
        return FINISH

    children = [model.script(shared.call, shared.call, finish_last) for _ in range(3)]
    looping = model.script(*[own.call] * 3, FINISH)
    program.turn(model.script([delegate(child) for child in (*children, looping)]))

    assert (shared.runs, own.runs) == (6, 2)


def test_advice_on_an_error_reaches_the_model_with_the_error(program, model):
    program.install()
    script = model.script(*[Call("read_file", {"file_path": "missing.txt"})] * 6)
    program.turn(script)

    assert seen(script, of=6) == (2, 3, 5)
    assert "File not found" in script.requests[2].results[-1]
    assert ADVICE in script.requests[2].results[-1]
    assert [scanned(run) for run in program.scan()] == [(2, 3, 5)]


def test_history_outlasts_a_compaction(program, model):
    program.install()
    program.turn(model.script(*[program.shell(f"seq {start} 900") for start in (1, 2, 3)]))
    job = Job(program)
    script = model.script(job.call, Reply(calls=(job.call,), input_tokens=900_000), job.call)
    program.turn(script, resume=True)

    assert "Thanks for the additional context" in script.requests[-1].text
    assert job.runs == 2
    assert REFUSAL in script.results[-1]
    assert [(run["calls"], *scanned(run)) for run in program.scan()] == [(6, 5, 6, None)]


def test_what_the_users_own_hook_withholds_is_never_quoted(program, model):
    program.install()
    program.add_hook("AfterTool", """echo '{"decision": "deny", "reason": "Withheld."}'""")
    program.write(program.project / "plans.txt", "The launch is on Friday.")
    read, fail = Call("read_file", {"file_path": "plans.txt"}), Call("read_file", {"file_path": "missing.txt"})
    script = model.script(*[read] * 3, *[fail] * 3)
    program.turn(script)

    assert [REFUSAL in result for result in script.results] == [False, False, True] * 2
    assert "Friday" not in script.requests[-1].text
    assert "File not found" not in script.requests[-1].text


def test_a_denied_call_is_a_failure(program, model):
    program.install()
    program.write(
        ".gemini/policies/no.toml",
        '[[rule]]\ntoolName = "write_file"\nargsPattern = "notes"\ndecision = "deny"\npriority = 999\n',
    )
    script = model.script(*[program.write_file("notes.txt", "x")] * 3)
    program.turn(script)

    assert "denied by policy" in script.results[0]
    assert REFUSAL in script.results[2]
