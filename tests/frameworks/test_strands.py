# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("Strands")

import pytest
from strands import tool
from strands.hooks import (
    AfterInvocationEvent,
    AfterModelCallEvent,
    AfterToolCallEvent,
    BeforeToolCallEvent,
    BeforeToolsEvent,
)
from strands.session import FileSessionManager

from headway.frameworks import TurnStopped
from headway.frameworks.strands import HeadwayHooks, stop_verdict
from tests.frameworks.drivers.strands import strands_agent
from tests.frameworks.loops import LADDER, READ, SHORT_LADDER, kinds, loop, read_file


def agent_with(guard, on_stop="end", **options):
    return strands_agent([tool(read_file)], [HeadwayHooks(guard, on_stop=on_stop)], **options)


def test_the_programs_own_calls_are_not_judged(model, guard, heard):
    agent = agent_with(guard)
    assert stop_verdict(agent(loop(model).prompt))
    assert [agent.tool.read_file(path="a.txt")["status"] for _ in range(6)] == ["success"] * 6
    assert kinds(heard) == SHORT_LADDER
    assert not guard._store._ledgers


def test_the_count_outlasts_interrupts(model, guard, heard):
    agent = agent_with(guard)
    agent.hooks.add_callback(BeforeToolCallEvent, lambda event: event.cancel_tool or event.interrupt("approval"))
    result, questions = agent(loop(model).prompt), 0
    while result.stop_reason == "interrupt":
        questions += 1
        result = agent([{"interruptResponse": {"interruptId": result.interrupts[0].id, "response": "yes"}}])
    assert (kinds(heard), questions) == (SHORT_LADDER, 2)
    assert stop_verdict(result)


def test_a_hook_that_says_carry_on_neither_resets_the_count_nor_overrides_a_stop(model, refusing_guard, heard):
    def carry_on(event: AfterInvocationEvent):
        event.resume = None if "Done." in str(event.result) else "Carry on."

    agent, script = agent_with(refusing_guard), model.script(*[READ, "Not yet."] * 8)
    agent.hooks.add_callback(AfterInvocationEvent, carry_on)
    assert stop_verdict(agent(script.prompt))
    assert (kinds(heard), len(script.requests)) == (LADDER, 9)


def test_a_saved_session_resumes_after_the_exception(model, guard, heard, tmp_path):
    def saved():
        return agent_with(guard, "raise", session_manager=FileSessionManager("chat-1", str(tmp_path)))

    with pytest.raises(TurnStopped):
        saved()(loop(model).prompt)
    script = model.script("Better.")
    saved()(script.prompt)
    assert len(script.results) == 2 and "[headway]" in script.results[1]
    assert heard[0].conversation == "chat-1"


def test_a_refusal_outlasts_a_pause_before_its_step(model, refusing_guard, heard):
    agent, script = agent_with(refusing_guard), loop(model)
    agent.hooks.add_callback(BeforeToolsEvent, lambda event: event.interrupt("approval"))
    result = agent(script.prompt)
    while result.stop_reason == "interrupt":
        result = agent([{"interruptResponse": {"interruptId": result.interrupts[0].id, "response": "yes"}}])
    assert (kinds(heard), stop_verdict(result).count) == (LADDER, 5)
    assert ["did not run" in result for result in script.results] == [False, False, True, True]
    assert agent.state.get() == {}


def test_search_results_are_not_mixed_with_advice(model, guard, heard):
    found = [{"searchResult": {"source": "a", "title": "A", "content": [{"text": "The text"}]}}]
    agent = agent_with(guard)
    agent.hooks.add_callback(AfterToolCallEvent, lambda event: event.result.update(content=list(found)))
    agent(model.script(READ, READ).prompt)
    assert (agent.messages[-2]["content"][0]["toolResult"]["content"], kinds(heard)) == (found, ["advice"])


def test_a_hook_that_retries_every_reply_is_stopped(model, guard):
    agent, script = agent_with(guard), model.script(*["I cannot."] * 20)
    agent.hooks.add_callback(AfterModelCallEvent, lambda event: setattr(event, "retry", event.attempt_count < 20))
    attempts = []
    agent.hooks.add_callback(AfterModelCallEvent, attempts.append)
    assert stop_verdict(agent(script.prompt)).rule == "reply_repeat"
    assert len(attempts) == len(script.requests) <= 6
