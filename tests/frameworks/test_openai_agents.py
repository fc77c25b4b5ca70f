# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("OpenAI Agents")

import asyncio
import json
import sys
from base64 import b64encode
from random import Random
from unittest.mock import create_autospec

import pytest
from agents import (
    Agent,
    ApplyPatchTool,
    Computer,
    ComputerTool,
    CustomTool,
    GuardrailFunctionOutput,
    ModelBehaviorError,
    OpenAIProvider,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunState,
    ShellTool,
    ToolGuardrailFunctionOutput,
    function_tool,
    handoff,
    input_guardrail,
    tool_output_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.mcp import MCPServerStdio

from headway import Guard, Policy
from headway.frameworks import TurnStopped
from headway.frameworks.openai_agents import HeadwayAgent, stop_verdict
from tests.frameworks.drivers.openai_agents import responses_model
from tests.frameworks.loops import ACCOUNT, READ, SHORT_LADDER, kinds, loop, read_file, told
from tests.scripted import Call, Reply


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


def test_a_persons_message_during_a_pause_starts_a_turn(model, guard, heard):
    agent, script = agent_with(guard, function_tool(read_file, needs_approval=True)), model.script(*[READ] * 4)
    result = run(agent, script)
    while result.interruptions:
        state = result.to_state()
        state.add_input("Read it once more.")
        state.approve(result.interruptions[0])
        result = run(agent, state)
    assert (script.results, heard) == (["The text of a.txt"] * 4, [])


def test_the_count_outlasts_approvals_in_one_process_too(model, guard, heard):
    agent, script = agent_with(guard, function_tool(read_file, needs_approval=True)), loop(model)
    result, questions = run(agent, script), 0
    while result.interruptions:
        state, questions = result.to_state(), questions + 1
        state.approve(result.interruptions[0])
        result = run(agent, state)
    assert (kinds(heard), questions, stop_verdict(result).count) == (SHORT_LADDER, 2, 4)
    assert script.results[1].count("[headway]") == 1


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
    assert kinds(heard) == SHORT_LADDER
    assert "The text" in script.results[1] and "[headway]" in script.results[1]


def test_after_a_handoff_the_next_agent_has_its_own_count(model, guard, heard):
    agent = agent_with(guard, handoffs=[agent_with(guard, name="second")])
    assert stop_verdict(run(agent, model.script(READ, Call("transfer_to_second"), *[READ] * 6)))
    assert (kinds(heard), {event.agent for event in heard}) == (SHORT_LADDER, {"second"})


@pytest.mark.parametrize("kind", [HeadwayAgent, Agent])
def test_a_handoff_in_the_step_of_a_stop_is_no_way_round_it(model, refusing_guard, kind):
    agent = agent_with(refusing_guard, handoffs=[agent_with(None, name="second", kind=kind)])
    script = model.script(*[READ] * 4, [READ, Call("transfer_to_second")], account=ACCOUNT)
    result = run(agent, script)
    if kind is Agent:  # It has no guard, so it goes on.
        assert result.final_output == "Done."
    else:
        assert stop_verdict(result) and len(script.requests) == 5


def test_by_default_the_sdk_ends_the_run_at_an_unknown_tool(model, guard):
    with pytest.raises(ModelBehaviorError):
        run(agent_with(guard), loop(model, Call("teleport")))


def test_an_unknown_tool_is_stopped_even_without_our_formatter(model, guard):
    script = model.script(*(Call("teleport", {"to": place}) for place in "abcdefghij"))
    result = run(agent_with(guard), script, run_config=RunConfig(tool_not_found_behavior="return_error_to_model"))
    assert stop_verdict(result).rule == "unknown_tool_repeat"


def test_a_model_given_by_name_is_asked_again_with_its_own_default_settings(model, guard):
    script = loop(model)
    result = run(HeadwayAgent(name="main", model="gpt-5", tools=[function_tool(read_file)], guard=guard), script)
    assert result.final_output.startswith(ACCOUNT)
    assert script.asked_for_account[0].body["reasoning"] == script.requests[0].body["reasoning"]


def test_the_runs_own_model_gets_real_refusals_and_a_warning(model):
    guard, script = Guard(Policy(rescue={"model": "strong"})), loop(model)
    with pytest.warns(RuntimeWarning, match=r"\[rescue\] model"):
        assert stop_verdict(run(agent_with(guard), script, run_config=RunConfig(model=responses_model())))
    assert ["did not run" in result for result in script.results] == [False, False, True, True]


def test_no_changed_request_enters_a_history_that_the_provider_keeps(model, guard):
    script = loop(model)
    agent = agent_with(guard, instructions=script.prompt)  # Later requests hold only what is new.
    assert stop_verdict(run(agent, script, auto_previous_response_id=True))
    assert [len(request.results) for request in model.requests] == [0, 1, 1, 1, 1]


def local_tool(kind, ran, **options):
    """A tool that is no function, and the call of it that has this text."""

    typed = []

    def run(*args):
        ran.append(kind)
        typed.append(args)
        return "It went as it did before."

    if kind == "custom":
        return CustomTool("write_file", "Write.", run, **options), lambda text: Call("write_file", text, freeform=True)
    if kind == "shell":
        tool = ShellTool(run, **options)
        return tool, lambda text: Call("shell_call", {"action": {"commands": [f"echo {text} > a.txt"]}})
    if kind == "patch":
        editor = type("Editor", (), {"update_file": run})()
        operation = {"type": "update_file", "path": "a.txt"}
        tool = ApplyPatchTool(editor, **options)
        return tool, lambda text: Call("apply_patch_call", {"operation": operation | {"diff": f"@@\n+{text}"}})
    computer = create_autospec(Computer, instance=True, environment="browser", dimensions=(800, 600))
    computer.type, computer.screenshot = run, lambda: b64encode(Random(str(typed[-1:])).randbytes(3000)).decode()
    fields = {"pending_safety_checks": []}
    return ComputerTool(computer), lambda text: Call(
        "computer_call", fields | {"action": {"type": "type", "text": text}}
    )


@pytest.mark.parametrize("kind", ["custom", "shell", "patch", "computer"])
def test_an_edit_through_another_local_tool_is_progress(model, guard, heard, kind):
    tool, call = local_tool(kind, ran := [])
    script = model.script(*(step for text in "red green blue grey pink teal".split() for step in (call(text), READ)))
    result = run(agent_with(guard, tools=[tool, function_tool(read_file)]), script, max_turns=50)
    assert (result.final_output, len(ran), heard) == ("Done.", 6, [])


@pytest.mark.parametrize("kind", ["custom", "shell", "patch", "computer"])
def test_a_loop_of_another_local_tool_is_advised_and_stopped(model, guard, heard, kind):
    tool, call = local_tool(kind, ran := [])
    script = model.script(*[call("red")] * 40, account=ACCOUNT)
    result = run(agent_with(guard, tool), script, max_turns=50)
    assert result.final_output == f"{ACCOUNT}\n\n[headway] The turn was ended: {stop_verdict(result).reason}."
    assert all(told(script, event) for event in heard[:-1]) and heard[0].kind == "advice"
    refused = 0 if kind == "computer" else len(heard) - kinds(heard).count("advice")
    assert len(ran) == len(script.requests) - refused
    again = [*result.to_input_list(), {"role": "user", "content": model.script("Better.").prompt}]
    assert run(agent_with(guard, tool), again).final_output == "Better."


@pytest.mark.parametrize("kind", ["custom", "shell", "patch"])
def test_nobody_is_asked_about_a_refused_call_of_another_local_tool(model, guard, kind):
    tool, call = local_tool(kind, ran := [], needs_approval=True)
    agent, script = agent_with(guard, tool), loop(model, call("red"))
    result, questions = run(agent, script), 0
    while result.interruptions:
        state, questions = result.to_state(), questions + 1
        state.approve(result.interruptions[0])
        result = run(agent, state)
    assert stop_verdict(result) and questions == len(ran) < len(script.requests) - 1


def test_a_standing_approval_is_no_way_round_a_refusal(model, guard):
    tool, call = local_tool("custom", ran := [], needs_approval=True)
    agent, script = agent_with(guard, tool), loop(model, call("red"))
    state = run(agent, script).to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    assert stop_verdict(run(agent, state)) and len(ran) < len(script.requests) - 1


def test_the_conversation_is_the_runs_group(model, guard, heard):
    run(agent_with(guard), loop(model), run_config=RunConfig(group_id="group-1"))
    assert {event.conversation for event in heard} == {"group-1"}


def test_advice_that_the_session_lacks_outlasts_a_pause(model, guard):
    tool, call = local_tool("custom", [])
    agent = agent_with(guard, tools=[tool, function_tool(read_file, needs_approval=True)])
    script = model.script(call("red"), call("red"), READ)
    state = asyncio.run(RunState.from_string(agent, run(agent, script).to_state().to_string()))
    state.approve(state.get_interruptions()[0])
    run(agent, state)
    assert "[headway]" in script.results[1]


def test_the_stream_of_a_model_given_by_name_is_cut_once_a_function_has_been_called(model, guard):
    class Seeing(RunHooks):
        async def on_llm_start(self, context, agent, *_):
            seen.append(agent.model)

    async def go():
        result = Runner.run_streamed(agent, script.prompt, hooks=Seeing())
        assert [event async for event in result.stream_events()]
        return result

    agent, seen = HeadwayAgent(name="main", model="gpt-5", tools=[function_tool(read_file)], guard=guard), []
    script = model.script(READ, Reply(text="Let me see. " * 2000, pace=1e-6))
    assert stop_verdict(asyncio.run(go())).rule == "text_repeat"
    assert seen == ["gpt-5"] * 2


def test_a_model_given_by_name_is_asked_exactly_as_without_the_guard(model):
    bodies = []
    for kind in (Agent, HeadwayAgent):
        script = model.script(READ)
        agent = kind(name="main", model="gpt-5", tools=[function_tool(read_file)])
        run(agent, script, run_config=RunConfig(model_provider=OpenAIProvider()))
        bodies.append(script.requests[1].body | {"input": None})
        assert agent.model == "gpt-5"
    assert bodies[0] == bodies[1] and bodies[0]["reasoning"]


def test_with_the_runs_own_model_replies_that_say_nothing_raise(model, guard):
    agent, config = agent_with(guard, output_type=drivers.Answer), RunConfig(model=responses_model())
    with pytest.raises(TurnStopped) as caught:
        run(agent, model.script(*[""] * 9), run_config=config)
    assert caught.value.verdict.rule == "reply_repeat"


def test_handoffs_are_counted_with_no_guard_given_and_the_tools_filtered_out(model):
    main, second = agent_with(None), agent_with(None, name="second")
    main.handoffs, second.handoffs = ([handoff(to, input_filter=remove_all_tools)] for to in (second, main))
    script = model.script(*(Call("transfer_to_second"), Call("transfer_to_main")) * 20)
    assert stop_verdict(run(main, script, max_turns=50)) and len(script.requests) <= 12


@pytest.mark.parametrize("kind", [HeadwayAgent, Agent])
def test_work_that_the_guard_cannot_see_is_not_taken_for_none(model, guard, heard, kind):
    main = agent_with(guard)
    main.handoffs = [agent_with(Guard() if kind is HeadwayAgent else None, name="second", kind=kind, handoffs=[main])]
    reads = (Call("read_file", {"path": f"{name}.txt"}) for name in "abcdefgh")
    script = model.script(
        *(step for read in reads for step in (Call("transfer_to_second"), read, Call("transfer_to_main")))
    )
    assert (run(main, script, max_turns=50).final_output, heard) == ("Done.", [])


def test_a_sub_agent_that_is_given_its_tools_context_has_its_own_history(model, guard, heard):
    async def helper(context: RunContextWrapper) -> str:
        """Ask the helper."""
        return (await Runner.run(agent_with(guard, name="helper"), loop(model).prompt, context=context)).final_output

    agent = agent_with(guard, tools=[function_tool(helper), function_tool(read_file)])
    assert run(agent, model.script(READ, Call("helper"))).final_output == "Done."
    assert (kinds(heard), {event.agent for event in heard}) == (SHORT_LADDER, {"helper"})


def test_a_sub_agents_count_outlasts_its_approvals(model, guard, heard):
    helper = agent_with(guard, function_tool(read_file, needs_approval=True), name="helper")
    agent = agent_with(guard, helper.as_tool("helper", "Ask the helper."))
    result = run(agent, model.script(Call("helper", {"input": loop(model).prompt})))
    while result.interruptions:
        state = asyncio.run(RunState.from_string(agent, result.to_state().to_string()))
        state.approve(state.get_interruptions()[0])
        result = run(agent, state)
    assert (result.final_output, kinds(heard)) == ("Done.", SHORT_LADDER)
