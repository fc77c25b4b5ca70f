"""Real agent programs and the Vercel AI SDK, with nothing changed but their base URL."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.e2e.programs import PROGRAMS
from tests.e2e.programs.base import BIN
from tests.proxy.agents import CHANT, READ
from tests.proxy.provider import Says
from tests.proxy.running import installed
from tests.proxy.test_rescue import FOUND, SEARCH

ENDED = "[headway] The turn was ended: "


@pytest.fixture
def program(request, tmp_path, proxy):
    program = PROGRAMS[request.param](tmp_path, SimpleNamespace(url=proxy.url))
    yield program
    program.close()


def turn(program, *, resume=False):
    done = program.run(BIN / program.executable, *program.arguments("Do the job.", resume))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def runs(program, command, **more):
    call = program.shell(command)
    return Says(calls=[(call.tool, call.args)], **more)


@pytest.mark.parametrize("program", ["claude-code", "codex"], indirect=True)
def test_a_loop_is_ended_then_text_is_cut_then_healthy_work_is_done(provider, program):
    (program.project / "job.sh").write_text("echo ran >> count; echo 'the disk is full'; exit 1")
    provider.play(*[runs(program, "sh job.sh", thinking="Once more.")] * 30)
    assert ENDED in turn(program)
    assert (program.project / "count").read_text().count("ran") == 2
    assert len(provider.asked) == 5
    assert [seen.data.count(b"This call did not run") for seen in provider.asked[-2:]] == [1, 0]

    provider.play(Says(CHANT, pause_after=300))
    assert ENDED in turn(program, resume=True)
    assert len(provider.asked) == 1 and provider.asked[0].hung_up.wait(30)

    work = [f"echo {name} > {name}.txt" for name in ("one", "two", "three")]
    provider.play(*(runs(program, each, thinking="Next.") for step in work for each in (step, "ls")), "All is done.")
    said = turn(program, resume=True)
    assert "All is done." in said and "[headway]" not in said
    assert "three.txt" in provider.asked[-1].results[-1]
    assert not [result for result in provider.asked[-1].results[-6:] if "[headway]" in result]


@pytest.mark.parametrize("program", ["claude-code", "codex"], indirect=True)
def test_a_model_that_thinks_gets_out_at_either_rung(provider, program):
    for name, tries in (("first", 3), ("second", 4)):
        (program.project / f"{name}.sh").write_text(f"echo ran >> {name}; echo 'the disk is full'; exit 1")
        again = runs(program, f"sh {name}.sh", text="Let me try.", thinking="Once more.")
        way_out = runs(program, f"touch {name}.done", text="Another way.", thinking="So.")
        provider.play(*[again] * tries, way_out, "All is done.")
        assert "All is done." in turn(program, resume=name == "second")
        assert (program.project / name).read_text().count("ran") == 2 and (program.project / f"{name}.done").exists()
        assert b"did not run" not in provider.asked[-1].data and b"headway_refused" not in provider.asked[-1].data
    assert len(provider.asked[4].body["tools"]) == len(provider.asked[0].body["tools"]) - 1


@pytest.mark.parametrize("program", ["opencode", "openclaw"], indirect=True)
def test_the_other_programs(provider, program):
    count = program.project / "count"
    (program.project / "job.sh").write_text(f"echo ran >> {count}; echo 'the disk is full'")
    provider.play(*[runs(program, f"sh {program.project}/job.sh")] * 30)
    assert ENDED in turn(program)
    assert count.read_text().count("ran") == 2
    assert provider.asked[3].results[-1].startswith("[headway] This call did not run")


@pytest.mark.parametrize("program", ["codex"], indirect=True)
def test_codex_survives_a_refused_freeform_call(provider, program):
    provider.play(*[Says(calls=[("apply_patch", "no patch")])] * 3, "All is done.")
    assert "All is done." in turn(program)
    assert ["did not run" in result for result in provider.asked[-1].results] == [False, False, True]


@pytest.mark.parametrize("program", ["claude-code"], indirect=True)
def test_a_sub_agents_loop_ends_it_alone(provider, program):
    task = {
        "description": "Look",
        "prompt": "Look around.",
        "subagent_type": "general-purpose",
        "run_in_background": False,
    }
    look = runs(program, "ls missing")
    provider.play(Says(calls=[("Agent", task)]), *[look] * 5, look, "All is done.")
    assert "All is done." in turn(program)
    assert ENDED in provider.asked[-1].results[0] and "No such file" in provider.asked[-1].results[1]


@pytest.mark.parametrize("program", ["claude-code"], indirect=True)
def test_a_stop_hook_cannot_keep_a_model_with_nothing_to_say_going(provider, program):
    block = "echo x >> nudges; [ $(wc -l < nudges) -gt 7 ] || { echo 'Go on.' >&2; exit 2; }"
    program.write(".claude/settings.json", {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": block}]}]}})
    provider.play(*["Still waiting."] * 30)
    assert ENDED in turn(program)
    assert len(provider.asked) == 6


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize("mode", ["stream", "whole"])
def test_the_vercel_ai_sdk(provider, proxy, api, mode):
    folder = installed("vercel/node_modules").parent
    others = [Says(calls=[("read", {"path": name}), ("read", {"path": name * 2})]) for name in "bcd"]
    look = replace(READ, text="Let me look.", thinking="Again.")
    provider.play(*[look] * 5, *others, "Done.", *[look] * 3, SEARCH, "Done.", *[look] * 4, SEARCH, toolless=FOUND)
    command = [BIN / "node", Path(__file__).with_name("vercel.mjs"), folder, proxy.url, api, mode]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    stopped, *later = json.loads(done.stdout)
    assert (f"{FOUND}\n\n{ENDED}" in stopped["text"], stopped["ran"]) == (True, 2)
    assert later == [{"text": "Done.", "ran": ran} for ran in (6, 3, 3)]
    assert len(provider.asked[-2].body["tools"]) == 1


@pytest.mark.parametrize("program", ["codex"], indirect=True)
def test_codex_falls_back_from_a_websocket(provider, program):
    with (program.home / ".codex/config.toml").open("a") as config:
        config.write("supports_websockets = true\n")
    provider.play(*[runs(program, "ls missing")] * 30)
    assert ENDED in turn(program)


@pytest.mark.parametrize("program", ["claude-code"], indirect=True)
def test_claude_code_can_compact_a_stopped_turn(provider, program):
    provider.play(*[runs(program, "ls missing")] * 5, "<summary>The folder is missing.</summary>")
    assert ENDED in turn(program)
    assert program.run(BIN / program.executable, *program.arguments("/compact", True)).returncode == 0
    assert "Done." in turn(program, resume=True)
    assert b"The folder is missing." in provider.asked[-1].data
