"""Copilot CLI, the real program."""

import os
import sys

import pytest

from tests.e2e.programs.copilot_cli import CopilotCli
from tests.e2e.scenes import Job
from tests.scripted import Call


@pytest.fixture
def program(tmp_path, model):
    return CopilotCli(tmp_path, model)


def test_a_teams_hooks_for_claude_code_do_nothing_in_it(program, model):
    program.env["PATH"] += os.pathsep + os.path.dirname(sys.executable)
    program.run("git", "init")
    assert program.headway("install", "claude-code", "--shared").returncode == 0
    job, child = Job(program), model.script(program.shell("false"))
    task = Call("task", {"description": "Help", "prompt": child.prompt, "agent_type": "general-purpose", "name": "a"})
    done = program.turn(model.script(job.call, Call("view", {"path": "/nowhere"}), task))

    (events,) = program.home.glob(".copilot/session-state/*/events.jsonl")
    assert '"hookType":"preToolUse"' in events.read_text(), "it did not run them"
    assert (job.runs, len(child.requests), "Headway" in done.stdout) == (1, 2, False)
    doctor = program.headway("doctor")
    assert (doctor.returncode, "last fired: never" in doctor.stdout) == (0, True), doctor.stdout
