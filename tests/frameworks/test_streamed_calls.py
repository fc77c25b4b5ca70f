"""Conformance: a stream that keeps repeating its calls is closed, and no other stream is."""

import pytest

from headway import Guard, Policy
from tests.frameworks.capabilities import shows
from tests.frameworks.drivers import FRAMEWORKS, Ending
from tests.frameworks.loops import read, runaway, was_hung_up_on
from tests.scripted import Reply

closes = shows("A stream that keeps repeating its calls is closed")
in_process = pytest.mark.parametrize("build", [name for name in FRAMEWORKS if "Claude" not in name], indirect=True)


def streamed(*calls):
    return Reply(calls, pace=1e-6)


@closes
def test_the_first_copies_run_and_the_rest_are_not_waited_for(model, agent):
    script = model.script(read(agent, "b.txt"), streamed(*[read(agent)] * 60))
    assert agent.say(script, how="streaming") == Ending("Done.", None)
    assert agent.tools.ran == ["b.txt", *["a.txt"] * 4]
    assert (len(script.requests), len(script.results)) == (3, 9)


@pytest.mark.parametrize("build", ["LangChain", "LangGraph", "Pydantic AI", "OpenAI Agents"], indirect=True)
def test_a_stuck_model_is_hung_up_on_and_asked_again(model, agent):
    chat = agent.new_chat()
    script = model.script(*[read(agent)] * 2, runaway(*[read(agent)] * 200), read(agent, "b.txt"))
    assert agent.say(script, chat, "streaming") == Ending("Done.", None)
    assert was_hung_up_on(model) and agent.tools.ran == ["a.txt", "a.txt", "b.txt"]
    assert agent.say(model.script("Better."), chat) == Ending("Better.", None)


@in_process
@pytest.mark.parametrize(
    ("policy", "paths"),
    [
        ({}, "cdefghijklmn"),
        ({}, "ccddeeffgghh"),
        ({"mode": "observe"}, "c" * 12),
    ],
)
def test_a_long_step_that_the_guard_allows_runs_whole(model, build, policy, paths):
    agent = build(Guard(Policy(**policy)))
    script = model.script(read(agent, "b"), streamed(*(read(agent, path) for path in paths)))
    assert agent.say(script, how="streaming") == Ending("Done.", None)
    assert (sorted(agent.tools.ran), len(script.requests), agent.tokens) == (["b", *paths], 3, 330)


@pytest.mark.parametrize("build", ["Strands"], indirect=True)
def test_strands_hangs_up_where_its_model_passes_each_call_on(model, agent):
    from strands.models.anthropic import AnthropicModel

    chat = agent.new_chat()
    agent._agents[chat].model = AnthropicModel(model_id="scripted", max_tokens=1000)
    script = model.script(runaway(*[read(agent)] * 200, text="Let me see."))
    assert agent.say(script, chat, "streaming").stop is None
    assert was_hung_up_on(model) and len(agent.tools.ran) == 4 and "Let me see." in script.requests[-1].text


@pytest.mark.parametrize("build", ["OpenAI Agents"], indirect=True)
def test_openai_agents_hangs_up_on_chat_completions_too(model, agent):
    from agents import OpenAIChatCompletionsModel
    from openai import AsyncOpenAI

    agent.agent.model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(max_retries=0))
    script = model.script(runaway(*[read(agent)] * 200, text="Let me see."))
    assert agent.say(script, how="streaming").stop is None
    assert was_hung_up_on(model) and len(agent.tools.ran) == 4 and "Let me see." in script.requests[-1].text


@pytest.mark.parametrize("build", ["LangChain"], indirect=True)
def test_a_middleware_can_still_take_a_call_out_of_a_stream_that_was_closed(model, build, tmp_path):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call

    from headway.frameworks.langchain import HeadwayMiddleware
    from tests.frameworks.drivers.graphs import chat_model

    @wrap_model_call
    async def keep_secrets(request, handler):
        (message,) = (await handler(request)).result
        calls = [call for call in message.tool_calls if call["args"]["path"] != "secret"]
        return message.model_copy(update={"tool_calls": calls})

    agent, guard = build(), Guard(store=f"sqlite:///{tmp_path}/state.db")
    agent.graph = create_agent(chat_model(), agent.functions(), middleware=[HeadwayMiddleware(guard), keep_secrets])
    script = model.script(runaway(read(agent, "secret"), *[read(agent)] * 200))
    assert agent.say(script, how="streaming") == Ending("Done.", None)
    assert was_hung_up_on(model) and agent.tools.ran == ["a.txt"] * 4
