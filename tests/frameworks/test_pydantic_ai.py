# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("Pydantic AI")

import asyncio
from random import Random

import pytest
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    ModelResponseRejectedEvent,
    ModelRetry,
    TextOutput,
    Tool,
)
from pydantic_ai.exceptions import ToolRetriesExceeded

from headway.frameworks import TurnStopped
from headway.frameworks.pydantic_ai import HeadwayCapability, stop_verdict
from tests.frameworks.drivers.pydantic_ai import MODEL
from tests.frameworks.loops import ACCOUNT, READ, SHORT_LADDER, kinds, loop, read_file, runaway, was_hung_up_on
from tests.scripted import Call, Reply


def agent_with(guard, tool=read_file, **options):
    return Agent(MODEL, tools=[tool], capabilities=[HeadwayCapability(guard)], **options)


def test_refusals_spend_no_retries_and_the_ledger_is_dropped(model, guard):
    assert stop_verdict(asyncio.run(agent_with(guard, retries=0).run(loop(model).prompt))).count == 4
    assert not guard._store._ledgers


@pytest.mark.parametrize("call", [Call("teleport"), Call("read_file", {"colour": "red"})])
def test_with_default_retries_the_framework_ends_a_loop_of_bad_calls_first(model, guard, call):
    script = loop(model, call)
    with pytest.raises(ToolRetriesExceeded):
        asyncio.run(agent_with(guard).run(script.prompt))
    assert len(script.requests) == 2


def test_the_count_outlasts_approvals_and_nobody_is_asked_about_a_refused_call(model, guard, heard):
    agent = agent_with(guard, Tool(read_file, requires_approval=True), output_type=[str, DeferredToolRequests])
    result, questions = asyncio.run(agent.run(loop(model).prompt)), 0
    while isinstance(result.output, DeferredToolRequests):
        questions += 1
        approvals = result.output.build_results(approve_all=True)
        result = asyncio.run(agent.run(message_history=result.all_messages(), deferred_tool_results=approvals))
    assert (kinds(heard), questions) == (SHORT_LADDER, 2)
    assert stop_verdict(result)


def test_the_stop_text_is_not_made_into_typed_output(model, guard):
    def words(text: str) -> list[str]:
        return text.split()

    with pytest.raises(TurnStopped):
        asyncio.run(agent_with(guard, output_type=TextOutput(words)).run(loop(model).prompt))


def test_a_validator_that_turns_the_stop_text_down(model, guard):
    agent, script = agent_with(guard), loop(model)

    @agent.output_validator
    def in_french(text: str) -> str:
        raise ModelRetry("En français.")

    with pytest.raises(TurnStopped):
        asyncio.run(agent.run(script.prompt))
    assert len(script.requests) == 4


def test_advice_keeps_a_results_files(model, guard, heard):
    def read_file(path: str):
        """Read a file."""
        return ["A picture", BinaryContent(b"pixels", media_type="image/png")]

    script = loop(model)
    asyncio.run(agent_with(guard, read_file).run(script.prompt))
    assert kinds(heard) == SHORT_LADDER
    assert "A picture" in script.results[1] and "[headway]" in script.results[1]
    assert script.requests[-1].text.count("data:image/png") == 2


@pytest.mark.parametrize("way", ["iter", "run_stream_events"])
def test_the_other_ways_to_run(model, guard, heard, way):
    async def run():
        async with getattr(agent_with(guard), way)(loop(model).prompt) as items:
            last = [item async for item in items][-1]
        return items.result if way == "iter" else last.result

    assert stop_verdict(asyncio.run(run())).count == 4
    assert kinds(heard) == SHORT_LADDER


def test_the_guard_does_not_make_a_run_stream(model, guard):
    script = model.script(READ)
    asyncio.run(agent_with(guard).run(script.prompt))
    assert not any(request.body.get("stream") for request in script.requests)


def test_a_picture_is_its_data_whatever_its_identifier(model, guard, heard):
    pages = iter(range(100))

    def read_file(path: str):
        """Read a file."""
        return BinaryContent(Random(next(pages)).randbytes(3000), media_type="image/png", identifier="page")

    assert asyncio.run(agent_with(guard, read_file).run(loop(model).prompt)).output == "Done."


async def events_of(agent, prompt):
    async with agent.run_stream_events(prompt) as events:
        return [event async for event in events]


def test_a_stream_that_the_framework_drives_keeps_a_refusal_out_of_the_history(model, guard):
    script = model.script(READ, READ, Reply((READ,), "Once more."), "Found it.")
    *events, last = asyncio.run(events_of(agent_with(guard), script.prompt))
    assert "did not run" in script.results[-1] and b"did not run" not in last.result.all_messages_json()
    rejected = next(place for place, event in enumerate(events) if isinstance(event, ModelResponseRejectedEvent))
    assert (events[rejected + 1].part.content, last.result.usage.total_tokens) == ("Found it.", 440)


def test_such_a_stream_is_closed_if_it_keeps_repeating_its_calls(model, guard):
    script = model.script(READ, READ, runaway(*[READ] * 200), "Found it.")
    assert asyncio.run(events_of(agent_with(guard), script.prompt))[-1].result.output == "Found it."
    assert was_hung_up_on(model)


def test_a_caller_that_streams_each_node_itself(model, guard):
    async def run():
        async with agent.iter(loop(model).prompt) as nodes:
            async for node in nodes:
                if agent.is_model_request_node(node):
                    async with node.stream(nodes.ctx) as stream:
                        _ = [event async for event in stream]
        return nodes.result

    agent = agent_with(guard)
    assert asyncio.run(run()).output.startswith(ACCOUNT)


def test_a_streamed_run_streams_every_request(model, guard):
    """Some models take no other."""
    script = model.script([READ] * 6, "Found it.")
    assert asyncio.run(events_of(agent_with(guard), script.prompt))[-1].result.output == "Found it."
    asyncio.run(events_of(agent_with(guard), loop(model).prompt))
    assert all(request.body.get("stream") for request in model.requests)
