# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("Claude Agent SDK")

import asyncio
import contextlib

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage

from headway.frameworks import TurnStopped
from headway.frameworks.claude_agent_sdk import HeadwayClient, query, stop_verdict
from tests.frameworks.loops import LADDER, kinds, loop, runaway
from tests.scripted import Call

ECHO = Call("Bash", {"command": "echo hello"})


def options(**more):
    return ClaudeAgentOptions(
        model="claude-sonnet-4-5", tools=["Bash"], allowed_tools=["Bash"], setting_sources=[], **more
    )


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("on_stop", ["end", "raise"])
def test_one_client_goes_on_after_each_stop(model, guard, heard, on_stop, waits):
    async def say(client, script):
        await client.query(script.prompt)
        try:
            messages = [message async for message in client.receive_response()]
        except TurnStopped as stopped:
            assert on_stop == "raise"
            messages = stopped.history
        (result,) = (message for message in messages if isinstance(message, ResultMessage))
        return stop_verdict(result) is not None

    async def three_turns():
        async with HeadwayClient(given, guard=guard, on_stop=on_stop) as client:
            return [await say(client, script) for script in (loop(model, ECHO), model.script(ECHO), loop(model, ECHO))]

    given = options(wait_for_background_agents=waits)
    assert asyncio.run(three_turns()) == [True, False, True]
    assert kinds(heard) == LADDER * 2
    assert given.hooks is None


def test_query_with_a_stream_of_prompts(model, guard):
    async def prompts():
        yield {"type": "user", "message": {"role": "user", "content": loop(model, ECHO).prompt}}

    async def run():
        async with contextlib.aclosing(query(prompt=prompts(), options=options(), guard=guard)) as messages:
            return [message async for message in messages][-1]

    assert stop_verdict(asyncio.run(run())).count == 5


def test_a_client_goes_on_after_a_cut(model, guard):
    async def say(client, script):
        await client.query(script.prompt)
        return [message async for message in client.receive_response()][-1]

    async def three_turns():
        async with HeadwayClient(options(include_partial_messages=True), guard=guard) as client:
            return [await say(client, model.script(step)) for step in (chant, "Better.", chant)]

    chant = runaway(text="Let me see. " * 20_000)
    results = asyncio.run(three_turns())
    assert [stop and stop.rule for stop in map(stop_verdict, results)] == ["text_repeat", None, "text_repeat"]
    assert results[1].result == "Better." and not any(result.is_error for result in results)
