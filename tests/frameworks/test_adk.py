# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("ADK")

import pytest
from google.adk.agents import LlmAgent, LoopAgent
from google.adk.plugins import BasePlugin
from google.adk.tools import FunctionTool
from google.adk.workflow import START, Workflow
from google.genai import types

from headway.frameworks.adk import HeadwayPlugin, stop_verdict
from tests.frameworks.drivers.adk import MODEL, message, runner_for
from tests.frameworks.loops import LADDER, READ, kinds, loop, read_file
from tests.scripted import Call


def reader(name="main", tool=read_file, **options):
    return LlmAgent(name=name, model=MODEL, tools=[tool], **options)


def run(root, guard, script, *plugins):
    return list(runner_for(root, HeadwayPlugin(guard), *plugins).run(**message(script.prompt)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_loop_agent_neither_resets_the_count_nor_goes_on_after_a_stop(model, guard, heard):
    script = model.script(*[READ, "Not yet."] * 8)
    assert stop_verdict(run(LoopAgent(name="again", sub_agents=[reader()], max_iterations=8), guard, script))
    assert (kinds(heard), len(script.requests)) == (LADDER, 9)
    assert not guard._store._ledgers


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_checker_may_repeat_its_call_after_another_agents_work(model, guard, heard):
    rounds = ((Call("read_file", {"path": f"{name}.txt"}), "Changed.", READ, "Checked.") for name in "bcdefg")
    root = LoopAgent(name="again", sub_agents=[reader("worker"), reader("checker")], max_iterations=6)
    script = model.script(*(step for steps in rounds for step in steps))
    run(root, guard, script)
    assert (len(script.requests), heard) == (24, [])


def test_an_agent_in_a_workflow(model, guard, heard):
    assert stop_verdict(run(Workflow(name="flow", edges=[(START, reader())]), guard, loop(model)))
    assert kinds(heard) == LADDER


def test_after_a_transfer_the_next_agent_has_its_own_count(model, guard, heard):
    script = model.script(READ, Call("transfer_to_agent", {"agent_name": "second"}), *[READ] * 6)
    assert stop_verdict(run(reader(sub_agents=[reader("second")]), guard, script))
    assert (kinds(heard), {event.agent for event in heard}) == (LADDER, {"second"})


def test_what_a_later_plugin_hides_stays_hidden(model, guard):
    class Redact(BasePlugin):
        async def after_tool_callback(self, *, result, **_):
            return {"result": "(withheld)"} if "The text of" in str(result) else None

    script = loop(model)
    assert stop_verdict(run(reader(), guard, script, Redact("redact")))
    assert "The text of" not in script.requests[-1].text
    assert script.results[1].startswith("(withheld)\n[headway]")


def test_each_confirmation_starts_the_count_afresh(model, guard, heard):
    runner = runner_for(reader(tool=FunctionTool(read_file, require_confirmation=True)), HeadwayPlugin(guard))
    script = model.script(*[READ] * 6)
    said = message(script.prompt)
    for _ in range(6):
        question = [call for event in runner.run(**said) for call in event.get_function_calls()][-1]
        answer = types.FunctionResponse(id=question.id, name=question.name, response={"confirmed": True})
        said = message(types.Part(function_response=answer))
    assert list(runner.run(**said))[-1].content.parts[0].text == "Done."
    assert (script.results, heard) == (["The text of a.txt"] * 6, [])
