"""Conformance: providers whose call ids tell nothing, and text that is no Unicode.

Each test leaves out the frameworks that reject such a response by themselves.
"""

from dataclasses import replace
from itertools import product

import pytest

from tests.frameworks.drivers import Ending
from tests.frameworks.loops import loop, read

LENIENT = ["LangChain", "LangGraph", "ADK"]
PAGES = [f"{name}.txt" for name in "abcdefgh"]


@pytest.mark.parametrize(
    ("build", "id"),
    [*product(LENIENT, ["", "call_0"]), *product(["Pydantic AI", "Strands", "Claude Agent SDK"], ["call_0"])],
    indirect=["build"],
)
def test_with_one_id_for_every_step_work_goes_on_and_a_loop_is_stopped(model, agent, id):
    script = model.script(*(replace(read(agent, path), id=id) for path in [*PAGES, *["z.txt"] * 12]))
    assert agent.say(script).stop.rule == "generic_repeat"
    assert agent.tools.ran == [*PAGES, "z.txt", "z.txt"]


@pytest.mark.parametrize("build", [*LENIENT, "Strands"], indirect=True)
def test_a_refusal_keeps_no_other_call_with_its_id_from_running(model, build, refusing_guard):
    agent = build(refusing_guard)
    step = [replace(read(agent, path), id="call_0") for path in ("a.txt", "b.txt", "c.txt")]
    script = model.script(read(agent), read(agent), step)
    assert agent.say(script) == Ending("Done.", None)
    assert sorted(agent.tools.ran) == ["a.txt", "a.txt", "b.txt", "c.txt"]
    assert ["[headway]" in result for result in script.results[2:]] == [True, False, False]


@pytest.mark.parametrize("build", [*LENIENT, "Strands"], indirect=True)
def test_copies_of_an_act_that_share_their_id_too_run_once(model, agent):
    mail = replace(agent.call("send_email", {"to": "ada"}), id="call_0")
    assert agent.say(model.script(read(agent), [mail] * 3)) == Ending("Done.", None)
    assert agent.tools.ran == ["a.txt", "ada"]


@pytest.mark.parametrize("build", ["Pydantic AI"], indirect=True)
def test_a_lone_surrogate_breaks_neither_the_guard_nor_the_run(model, agent):
    script = loop(model, agent.call("edit_file", '{"path": "a.txt", "text": "\\ud83d"}'))
    assert agent.say(script).stop.rule == "generic_repeat"
