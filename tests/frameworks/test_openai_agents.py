# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("OpenAI Agents")

import asyncio
import json
import sys

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelBehaviorError,
    RunConfig,
    Runner,
    ToolGuardrailFunctionOutput,
    function_tool,
    input_guardrail,
    tool_output_guardrail,
)
from agents.mcp import MCPServerStdio

from headway.frameworks import TurnStopped
from headway.frameworks.openai_agents import HeadwayAgent, stop_verdict
from tests.frameworks.drivers.openai_agents import responses_model
from tests.frameworks.loops import LADDER, READ, kinds, loop, read_file
from tests.scripted import Call


def agent_with(guard, tool=None, name="main", kind=HeadwayAgent, **options):
    options = {"tools": [tool or function_tool(read_file)]} | ({"guard": guard} if guard else {}) | options
    return kind(name=name, model=responses_model(), **options)


def run(agent, given, **options):
    return asyncio.run(Runner.run(agent, getattr(given, "prompt", given), **options))


def test_a_clone_is_guarded_and_the_users_tool_is_unchanged(model, guard, heard):
    tool = function_tool(read_file)
    assert stop_verdict(run(agent_with(guard, tool).clone(name="copy"), loop(model)))
    assert {event.agent for event in heard} == {"copy"}
    assert not (tool.tool_input_guardrails or tool.tool_output_guardrails or guard._store._ledgers)


def test_the_users_tool_use_behavior_holds(model, guard):
    agent = agent_with(guard, tool_use_behavior="stop_on_first_tool")
    assert run(agent, loop(model)).final_output == "The text of a.txt"


def test_after_a_stop_the_agent_is_as_it_was(model, guard):
    @input_guardrail
    def alongside(*_):  # Makes the SDK run the first step in a task of its own.
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    async def stop_and_look():
        assert stop_verdict(await Runner.run(agent, loop(model).prompt))
        return agent.tool_use_behavior

    agent = agent_with(guard, input_guardrails=[alongside])
    assert asyncio.run(stop_and_look()) == "run_llm_again"


def test_a_run_that_awaits_approval_still_takes_more_input(model, guard):
    agent, script = agent_with(guard, function_tool(read_file, needs_approval=True)), model.script(READ)
    paused = run(agent, script)
    state = paused.to_state()
    state.add_input("And be brief.")
    state.approve(paused.interruptions[0])
    assert run(agent, state).final_output == "Done."
    assert script.results == ["The text of a.txt"]


def test_each_approval_starts_the_count_afresh(model, guard, heard):
    agent = agent_with(guard, function_tool(read_file, needs_approval=True))
    result = run(agent, model.script(*[READ] * 6))
    while result.interruptions:
        state = result.to_state()
        state.approve(result.interruptions[0])
        result = run(agent, state)
    assert (result.final_output, heard) == ("Done.", [])


def test_what_the_users_guardrail_hides_stays_hidden(model, guard):
    @tool_output_guardrail
    def redact(_):
        return ToolGuardrailFunctionOutput.reject_content("(withheld)")

    script = loop(model)
    assert stop_verdict(run(agent_with(guard, function_tool(read_file, tool_output_guardrails=[redact])), script))
    assert "The text of" not in script.requests[-1].text


def test_advice_leaves_a_typed_result_as_json(model, guard):
    def read_file(path: str) -> drivers.Answer:
        """Read a file."""
        return drivers.Answer(total=3)

    script = model.script(READ, READ)
    run(agent_with(guard, function_tool(read_file, output_type=drivers.Answer)), script)
    assert json.loads(script.results[0]) == {"total": 3}
    assert script.results[1].startswith(script.results[0] + "\n\n[headway]")


def test_an_mcp_servers_tools(model, guard, heard):
    server = """if True:
        from mcp.server import MCPServer
        server = MCPServer("files")
        @server.tool()
        def read_file(path: str) -> str:
            return "The text"
        server.run()"""

    async def with_server():
        command = {"command": sys.executable, "args": ["-c", server]}
        async with MCPServerStdio(command, client_session_timeout_seconds=120) as files:
            return await Runner.run(agent_with(guard, tools=[], mcp_servers=[files]), script.prompt)

    script = loop(model)
    assert stop_verdict(asyncio.run(with_server()))
    assert kinds(heard) == LADDER
    assert "The text" in script.results[1] and "[headway]" in script.results[1]


def test_after_a_handoff_the_next_agent_has_its_own_count(model, guard, heard):
    agent = agent_with(guard, handoffs=[agent_with(guard, name="second")])
    assert stop_verdict(run(agent, model.script(READ, Call("transfer_to_second"), *[READ] * 6)))
    assert (kinds(heard), {event.agent for event in heard}) == (LADDER, {"second"})


@pytest.mark.parametrize("kind", [HeadwayAgent, Agent])
def test_a_handoff_in_the_step_of_a_stop_is_no_way_round_it(model, guard, kind):
    agent = agent_with(guard, handoffs=[agent_with(None, name="second", kind=kind)])
    script = model.script(*[READ] * 4, [READ, Call("transfer_to_second")])
    if kind is Agent:  # It has no guard, so it goes on.
        assert run(agent, script).final_output == "Done."
    else:
        with pytest.raises(TurnStopped):
            run(agent, script)
        assert len(script.requests) == 5


def test_by_default_the_sdk_ends_the_run_at_an_unknown_tool(model, guard):
    with pytest.raises(ModelBehaviorError):
        run(agent_with(guard), loop(model, Call("teleport")))


def test_an_unknown_tool_is_stopped_even_without_our_formatter(model, guard):
    script = model.script(*(Call("teleport", {"to": place}) for place in "abcdefghij"))
    with pytest.raises(TurnStopped) as caught:
        run(agent_with(guard), script, run_config=RunConfig(tool_not_found_behavior="return_error_to_model"))
    assert caught.value.verdict.rule == "unknown_tool_repeat"
    assert run(agent_with(guard), [*caught.value.history, {"role": "user", "content": model.script("Hi.").prompt}])
