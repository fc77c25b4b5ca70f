"""What holds in all three programs that run `headway hook`."""

import os
import sys

from headway._hosts import client
from headway._hosts.setup.interface import installer_of
from tests.e2e.programs.base import wait_until
from tests.e2e.scenes import REFUSAL, Job, only, scanned, seen
from tests.e2e.screens import Screen
from tests.hosts.homes import USERS_POLICY

pytestmark = only("claude-code", "codex", "gemini-cli")


def trust_the_project(program):
    if program.name == "codex":
        program.set(f'projects."{program.project}".trust_level = "trusted"')
    if program.name == "gemini-cli":
        program.write(".gemini/trustedFolders.json", {str(program.project): "TRUST_FOLDER"})


def test_the_calls_of_one_response_are_one_step(program, model):
    program.install()
    job = Job(program)
    script = model.script([job.call] * 3, job.call, [job.call] * 4)
    program.turn(script)

    assert job.runs == 4
    assert [REFUSAL in result for result in script.results] == [False] * 4 + [True] * 4
    assert "the turn is ended" not in script.requests[-1].text
    assert [scanned(run)[1:] for run in program.scan()] == [(5, None)]


def test_a_failing_command_under_a_projects_own_hook_and_policy(program, model):
    trust_the_project(program)
    program.install("--project", ".")
    program.trusted_policy("refuse_at = 4\n")
    job = Job(program, "echo 'the service is down'; exit 3")
    script = model.script(*[job.call] * 5)
    program.turn(script)

    assert job.runs == 3
    assert seen(script, of=5) == (2, 4, None)
    doctor = program.headway("doctor")
    assert f"{program.name}: ok" in doctor.stdout
    assert str(program.project / "headway.toml") in doctor.stdout


def test_a_stop_does_not_outlast_its_turn_when_the_next_prompts_hook_fails(program, model):
    program.install()
    job = Job(program)
    program.turn(model.script(*[job.call] * 5))
    policy = program.write(USERS_POLICY, "not a policy")

    def once_the_policy_is_mended(request):
        policy.unlink()
        return job.call

    program.turn(model.script(once_the_policy_is_mended), resume=True)
    assert job.runs == 3


def test_the_users_and_the_teams_set_up_together_count_each_call_once(program, model):
    trust_the_project(program)
    program.env["PATH"] += os.pathsep + os.path.dirname(sys.executable)
    program.install("--shared")
    job = Job(program)
    alone = model.script(*[job.call] * 3)
    program.turn(alone)
    if program.name == "codex":  # Both sets of hooks are approved afresh.
        program.configure()
        trust_the_project(program)
    program.install()
    together = model.script(*[job.call] * 3)
    program.turn(together)

    assert (job.runs, seen(alone, of=3), seen(together, of=3)) == (4, (2, 3, None), (2, 3, None))
    assert program.headway("doctor").stdout.count("installed: ") == 2


def test_the_resident_outlasts_the_session_that_started_it(program, model):
    program.install()
    script = model.script(program.shell("true"))
    program.turn(script)

    folder = program.home / ".local/state/headway/resident"
    wait_until(lambda: list(folder.glob("*.socket")))
    client.connected(bytes(folder), client.resident_name()).close()
    if program.name != "codex":  # Its hooks have other names for its tools.
        assert set(script.requests[0].tools) - {"DeferredToolPlaceholder"} <= installer_of(program.name).tools
    assert "warning" not in program.headway("doctor").stdout


def test_a_bad_policy_is_on_the_screen_once_and_is_kept_from_the_model(program, model):
    program.install()
    program.write(USERS_POLICY, "refuse_after = 3\n")
    job = Job(program)
    script = model.script(*[job.call] * 3, "All finished.")
    with Screen(program) as screen:
        screen.say(script.prompt)
        screen.wait_for("All finished.")
        assert (len(screen.lines("refuse_after: unknown key")), job.runs) == (1, 3)
    assert "refuse_after" not in script.requests[-1].text
