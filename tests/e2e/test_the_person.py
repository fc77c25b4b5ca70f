"""What the person at Claude Code, Codex or Gemini CLI sees, and what they and their own hooks can do."""

import sys

from tests.e2e.scenes import Job, only
from tests.e2e.screens import Screen

pytestmark = only("claude-code", "codex", "gemini-cli")

GO_ON = """echo '{"decision": "block", "reason": "The job is not done."}'"""


def stop_event(program):
    return "AfterAgent" if program.name == "gemini-cli" else "Stop"


def test_each_refusal_and_the_stop_is_one_line_and_the_command_in_it_overrules_them(program, model):
    program.install()
    launcher = program.write("bin/headway", f'#!/bin/sh\nexec {sys.executable} -m headway "$@"\n')
    launcher.chmod(0o755)
    program.env["PATH"] += f":{launcher.parent}"
    program.write(".profile", f"PATH=$PATH:{launcher.parent}\n")  # For a login shell.
    job = Job(program, "printf 'nothing\\nto\\nreport\\n'")
    looping = model.script(*[job.call] * 4, [job.call] * 3, job.call, "I give up.")
    with Screen(program) as screen:
        screen.say(looping.prompt)
        screen.wait_for("The turn is ended at" if program.ends_turn else "I give up.")
        first, second, stop = screen.lines("To overrule: ")
        assert all("sh job.sh" in line for line in (first, second, stop))
        assert ("Refused" in first, "Refused" in second, "Refused" in stop) == (True, True, False)
        if program.ends_turn:
            assert screen.lines("[headway]") == [first, second, stop]
        else:  # Codex shows what the model is told too.
            assert len(screen.lines("This call did not run")) == 6
            assert len(screen.lines("report")) == 2 + 3
        assert "headway allow" not in looping.requests[-1].text

        screen.say(stop.rpartition("To overrule: ")[2].rstrip("."))
        screen.wait_for("Allowed ")
        if program.name == "claude-code":  # It has the model answer a command's output.
            screen.wait_for("I give up.")
        if program.name == "gemini-cli":
            screen.press("Escape")
            screen.wait_for("Type your message")
        screen.say(model.script("You are welcome.").prompt)  # The turn just after a stop is patient anyway.
        screen.wait_for("You are welcome.")
        before = job.runs
        screen.say(model.script(*[job.call] * 4, "All of them ran.").prompt)
        screen.wait_for("All of them ran.")
    assert job.runs == before + 4


def test_a_stop_hook_does_not_keep_a_model_with_nothing_to_do_going(program, model):
    program.add_hook(stop_event(program), GO_ON)
    program.install()
    script = model.script(*["Everything is done."] * 8)
    done = program.turn(script)

    assert len(script.requests) == 6
    assert [stop["rule"] for stop in program.logged_stops()] == ["reply_repeat"]
    assert program.was_stopped(done)


def test_a_stop_hook_does_not_hide_a_loop_of_calls(program, model):
    program.add_hook(stop_event(program), GO_ON)
    program.install()
    job = Job(program)
    script = model.script(*[job.call, "Not yet."] * 10)
    done = program.turn(script)

    assert job.runs == 2
    assert len(script.requests) == (9 if program.ends_turn else 10)
    assert program.was_stopped(done)


def test_in_refuse_only_mode_the_users_stop_hook_runs_and_nothing_looks_like_a_stop(program, model):
    program.add_hook(stop_event(program), "touch ~/notified")
    program.install()
    program.env["HEADWAY_MODE"] = "refuse-only"
    job = Job(program)
    done = program.turn(model.script(*[job.call] * 6))

    assert job.runs == 2
    assert (program.home / "notified").exists()
    assert not program.was_stopped(done)
