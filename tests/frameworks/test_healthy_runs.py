"""Conformance: a run that goes well is the same with the adapter and without, but for ids and times."""

import asyncio
import re

import pytest

from tests.frameworks.drivers import require
from tests.frameworks.loops import read_file
from tests.scripted import Call, Reply

PROMPT = "Do the job. (script 1)"
MADE_ANEW = (
    r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|call1n\d+|0x[0-9a-f]+|datetime\.\w+\(.*?\)|\b\d+\.\d+(e-\d+)?"
    r"|'(latencyMs|timeToFirstByteMs)': \d+|'tracking_id': '.*?'"
)


async def langchain(guarded, streams):
    from langchain.agents import create_agent

    from headway.frameworks.langchain import HeadwayMiddleware
    from tests.frameworks.drivers.graphs import chat_model

    agent = create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware()] if guarded else [])
    given = {"messages": [("user", PROMPT)]}
    if not streams:
        return [await agent.ainvoke(given)]
    return [message async for message, _ in agent.astream(given, stream_mode="messages") if message.type != "tool"]


async def pydantic_ai(guarded, streams):
    from pydantic_ai import Agent

    from headway.frameworks.pydantic_ai import HeadwayCapability

    async def read(path: str) -> str:
        return read_file(path)

    async def keep(_context, events):
        seen.extend([event async for event in events])

    seen, agent = [], Agent("openai-chat:scripted", capabilities=[HeadwayCapability()] if guarded else [])
    agent.tool_plain(name="read_file", sequential=True)(read)
    result = await agent.run(PROMPT, event_stream_handler=keep if streams else None)
    return [*seen, *result.all_messages(), result.usage]


async def openai_agents(guarded, streams):
    from agents import Agent, Runner, function_tool

    from headway.frameworks.openai_agents import HeadwayAgent
    from tests.frameworks.drivers.openai_agents import responses_model

    agent = (HeadwayAgent if guarded else Agent)("main", model=responses_model(), tools=[function_tool(read_file)])
    result = Runner.run_streamed(agent, PROMPT) if streams else await Runner.run(agent, PROMPT)
    events = [getattr(event, "data", event.type) async for event in result.stream_events()] if streams else []
    return [*events, *result.to_input_list(), result.context_wrapper.usage]


async def adk(guarded, streams):
    from google.adk.agents import LlmAgent, RunConfig

    from headway.frameworks.adk import HeadwayPlugin
    from tests.frameworks.drivers.adk import MODEL, StreamingMode, message, runner_for

    runner = runner_for(LlmAgent(name="main", model=MODEL, tools=[read_file]), *[HeadwayPlugin()] * guarded)
    config = RunConfig(streaming_mode=StreamingMode.SSE if streams else StreamingMode.NONE)
    return [event.model_dump() async for event in runner.run_async(**message(PROMPT), run_config=config)]


async def strands(guarded, streams):
    from strands import tool
    from strands.tools.executors import SequentialToolExecutor

    from headway.frameworks.strands import HeadwayHooks
    from tests.frameworks.drivers.strands import strands_agent

    agent = strands_agent([tool(read_file)], [HeadwayHooks()] * guarded, tool_executor=SequentialToolExecutor())
    if streams:
        events = [event.get("event") or sorted(event) async for event in agent.stream_async(PROMPT)]
    else:
        events = [str(await agent.invoke_async(PROMPT))]
    return [*events, *agent.messages, agent.event_loop_metrics.accumulated_usage]


RUNS = {
    "LangChain": langchain,
    "Pydantic AI": pydantic_ai,
    "OpenAI Agents": openai_agents,
    "ADK": adk,
    "Strands": strands,
}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("framework", RUNS)
def test_the_same_requests_events_messages_and_usage(model, framework, streams):
    require(framework)
    calls = tuple(Call("read_file", {"path": path}) for path in "abcdefg")
    model.script(*[Reply(calls, "Let me look.", pace=1e-6), Reply(text="It is in g. " * 9, pace=1e-6)] * 2)

    def run(guarded):
        model.requests.clear()
        seen = asyncio.run(RUNS[framework](guarded, streams))
        assert len(model.requests) == 2
        return [re.sub(MADE_ANEW, "", repr(each)) for each in (*seen, *(request.body for request in model.requests))]

    assert run(guarded=True) == run(guarded=False)
