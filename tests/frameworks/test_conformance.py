"""Every adapter, in its real framework, against the scripted model.

Each test must pass, but where it `shows` a row of the docs' table that says "no". There it must fail.
"""

import asyncio
import importlib
import json
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from string import ascii_lowercase

import pytest

from headway import Conversation, Guard, Policy
from headway._rescue import Ladder
from headway.frameworks import TurnStopped
from tests.frameworks import drivers
from tests.frameworks.capabilities import DOCS, TABLE, TESTED, shows
from tests.frameworks.loops import ACCOUNT, ENDLESS, LADDER, kinds, last_line, loop, read, told


def assert_stopped_at_five(script, ending, heard):
    assert kinds(heard) == LADDER
    assert len(script.requests) == 5
    assert told(script, heard[0])
    assert ["did not run" in result for result in script.requests[3].results] == [False, False, True]
    assert (ending.stop.action, ending.stop.rule, ending.stop.count) == ("stop", "generic_repeat", 5)
    assert ending.output.endswith(last_line(ending))


def test_the_table_has_a_row_for_each_capability_a_column_for_each_framework_and_a_note_for_each_gap():
    for others in ("test_asking_again", "test_one_history", "test_results", "test_streamed_calls", "test_text_loops"):
        importlib.import_module(f"tests.frameworks.{others}")
    assert set(TABLE) == TESTED
    assert all(list(row) == list(drivers.FRAMEWORKS) for row in TABLE.values())
    gaps = {cell for row in TABLE.values() for cell in row.values()} - {"yes"}
    assert gaps == {f"no ({number})" for number in re.findall(r"^(\d+)\. ", DOCS.read_text("utf-8"), re.MULTILINE)}


def test_a_loop_is_advised_refused_and_stopped(model, agent, heard):
    script = loop(model, read(agent))
    ending = agent.say(script)
    assert_stopped_at_five(script, ending, heard)
    assert agent.tools.ran == ["a.txt"] * 2
    assert all("The text of a.txt" in result for result in script.results)


def test_with_no_guard_given_a_model_that_changes_course_goes_on(model, build):
    agent = build()
    script = model.script(*[read(agent)] * 3, read(agent, "b.txt"), "Found it.")
    assert agent.say(script) == drivers.Ending("Found it.", None)
    assert agent.tools.ran == ["a.txt", "a.txt", "b.txt"]


def test_observing_changes_nothing(model, build, heard):
    agent = build(Guard(Policy(mode="observe"), listeners=[heard.append]))
    script = model.script(*[read(agent)] * 6)
    assert agent.say(script) == drivers.Ending("Done.", None)
    assert len(agent.tools.ran) == 6
    assert "[headway]" not in script.requests[-1].text
    assert "stop" in kinds(heard)


def test_advice_is_added_to_a_structured_result(model, agent):
    script = model.script(*[agent.call("read_record", {"key": 7})] * 2)
    agent.say(script)
    plain, advised = script.results
    assert "[headway]" in advised and "[headway]" not in plain
    assert all(line in advised for line in plain.splitlines())


def test_up_to_the_first_refusal_each_request_only_adds_to_the_one_before(model, agent):
    script = model.script(*[read(agent)] * 3)
    agent.say(script)

    def parts(request):
        # The marks that say where a cache may end move with each request, and are no part of what is cached.
        body = json.loads(request.text, object_hook=lambda fields: fields | {"cache_control": None})
        messages = next(body.pop(key) for key in ("messages", "input", "contents") if key in body)
        return messages, {key: body.get(key) for key in ("system", "systemInstruction", "instructions", "tools")}

    last_messages, last_preamble = parts(script.requests[-1])
    assert "[headway]" in json.dumps(last_messages)
    for messages, preamble in map(parts, script.requests):
        assert preamble == last_preamble
        assert messages == last_messages[: len(messages)]


def test_the_next_turn_has_the_whole_history_and_starts_afresh(model, agent, heard):
    chat = agent.new_chat()
    assert agent.say(loop(model, read(agent)), chat).stop
    heard.clear()
    script = model.script(read(agent), "Better.")
    assert agent.say(script, chat) == drivers.Ending("Better.", None)
    assert len(script.results) == (3 if agent.asks_again else 6)
    assert (len(agent.tools.ran), heard) == (3, [])


def test_the_exception_carries_the_verdict_and_a_history_to_resume_from(model, build):
    agent = build(on_stop="raise")
    script, chat = loop(model, read(agent)), agent.new_chat()
    with pytest.raises(TurnStopped) as caught:
        agent.say(script, chat)
    stopped = pickle.loads(pickle.dumps(caught.value))
    assert (stopped.verdict.rule, len(script.requests)) == ("generic_repeat", 5)
    for where in (agent.adopt(stopped.history), chat):
        resumed = model.script(read(agent), "Better.")
        assert agent.say(resumed, where) == drivers.Ending("Better.", None)
        assert "did not run" not in resumed.results[-1]
        if where != chat:
            assert "The text of a.txt" in resumed.results[1]


@shows("Typed output")
def test_typed_output_is_returned_or_else_the_stop_is_raised(model, build):
    agent = build(typed=True)
    script = loop(model, read(agent))
    with pytest.raises(TurnStopped) as caught:
        agent.say(script)
    assert (caught.value.verdict.rule, len(script.requests)) == ("generic_repeat", 5)
    resumed = model.script(*[read(agent)] * 3, agent.typed_answer(3))
    assert agent.say(resumed, agent.adopt(caught.value.history)) == drivers.Ending(drivers.Answer(total=3), None)


def test_a_tool_that_keeps_failing(model, agent, heard):
    script = loop(model, agent.call("fetch", {"url": "/a"}))
    assert_stopped_at_five(script, agent.say(script), heard)
    assert len(agent.tools.ran) == 2


def test_one_failure_for_varied_arguments(model, agent, heard):
    script = model.script(*(agent.call("fetch", {"url": f"/{page}"}) for page in ascii_lowercase))
    assert agent.say(script).stop.rule == "same_outcome"
    assert agent.tools.ran[:6] == ["/a", "/b", "/c", "/d", "/e", "/g"]


def test_an_unknown_tool_with_varied_arguments(model, agent, heard):
    script = model.script(*(agent.call("teleport", {"to": place}) for place in "abcdefghijklmn"), account=ACCOUNT)
    assert agent.say(script).stop.rule == "unknown_tool_repeat" and len(script.requests) <= 6
    assert len(heard) >= 3 and all(told(script, event) for event in heard[:2])


def test_a_stop_at_an_unknown_tool_can_be_resumed(model, agent):
    chat = agent.new_chat()
    assert "The turn was ended" in agent.say(loop(model, agent.call("teleport", {})), chat).output
    assert agent.say(model.script("Better."), chat).output == "Better."


def assert_bad_call_is_stopped(model, agent, heard, args):
    script, chat = loop(model, agent.call("read_record", args)), agent.new_chat()
    ending = agent.say(script, chat)
    assert len(heard) == 4 and all(told(script, event) for event in heard[:2])
    assert (ending.stop.rule, len(script.requests), agent.tools.ran) == ("generic_repeat", 5, [])
    assert agent.say(model.script("Better."), chat).output == "Better."


def test_arguments_that_miss_the_schema(model, agent, heard):
    assert_bad_call_is_stopped(model, agent, heard, {"colour": "red"})


@shows("Arguments that are not JSON")
def test_arguments_that_do_not_parse(model, agent, heard):
    assert_bad_call_is_stopped(model, agent, heard, '{"key": seven oops')


def test_of_copies_in_one_step_four_run(model, agent, heard):
    script = model.script([read(agent)] * 6)
    assert agent.say(script) == drivers.Ending("Done.", None)
    assert len(agent.tools.ran) == 4
    assert sum("did not run" in result for result in script.results) == 2


def test_a_stop_answers_every_call_of_its_step(model, agent):
    batch = [read(agent, path) for path in ("a.txt", "b.txt", "c.txt")]
    script, chat = loop(model, batch), agent.new_chat()
    assert agent.say(script, chat).stop
    assert len(script.requests) <= 5 and len(agent.tools.ran) < 9
    resumed = model.script("Better.")
    agent.say(resumed, chat)
    assert len(resumed.results) == 3 * (2 if agent.asks_again else len(script.requests))


@shows("Sync runs")
def test_sync(model, agent, heard):
    script = loop(model, read(agent))
    assert_stopped_at_five(script, agent.say(script, how="sync"), heard)


def test_streaming(model, agent, heard):
    script, chat = loop(model, read(agent)), agent.new_chat()
    assert_stopped_at_five(script, agent.say(script, chat, "streaming"), heard)
    assert agent.say(model.script(read(agent), "Better."), chat, "streaming") == drivers.Ending("Better.", None)


def test_streaming_raises_when_asked_to(model, build):
    agent = build(on_stop="raise")
    script = loop(model, read(agent))
    with pytest.raises(TurnStopped) as caught:
        agent.say(script, how="streaming")
    resumed = model.script("Better.")
    agent.say(resumed, agent.adopt(caught.value.history))
    assert len(script.requests) == 5 and len(resumed.results) >= 2


def test_an_advancing_poll(model, agent, heard):
    script = model.script(*[agent.call("job_status", {"job": "build"})] * 25)
    assert agent.say(script) == drivers.Ending("Done.", None)
    assert (len(agent.tools.ran), heard) == (25, [])


@pytest.mark.parametrize("on_stop", ["end", "raise"])
def test_a_sub_agent_is_stopped_and_its_parent_goes_on(model, build, guard, heard, on_stop):
    helper = build(guard, name="helper", on_stop=on_stop)
    agent = build(guard, helper=helper, on_stop=on_stop)
    inner = loop(model, read(agent))
    outer = model.script(read(agent), agent.delegation(inner.prompt), read(agent, "b.txt"), "Finished.")
    assert agent.say(outer) == drivers.Ending("Finished.", None)
    assert len(inner.requests) == 5
    assert kinds(heard) == LADDER
    assert heard[0].agent not in (None, "main")


def test_the_parent_learns_of_the_stop(model, build, guard, heard):
    agent = build(guard, helper=build(guard, name="helper"))
    outer = model.script(agent.delegation(loop(model, read(agent)).prompt))
    agent.say(outer)
    assert told(outer, heard[-1])


def test_the_conversation_is_named(model, agent, heard):
    chat = agent.new_chat()
    agent.say(model.script(read(agent), read(agent)), chat)
    assert [event.conversation for event in heard] == [chat]


def test_the_users_own_hook_sees_the_results(model, agent):
    assert agent.say(loop(model, read(agent))).stop
    assert ["The text of a.txt" in result for result in agent.hooked[:2]] == [True, True]


def test_many_conversations_share_one_guard_and_nothing_else(model, agent, heard):
    all_have_read = threading.Barrier(agent.at_once, timeout=240)

    def read_again(_request):
        all_have_read.wait()
        return read(agent)

    # All make the same call, and none repeats it until all have made it. Every fifth goes on to loop.
    loops = [number % 5 == 0 for number in range(agent.at_once)]
    scripts = [
        model.script(read(agent), read_again, *[read(agent)] * (ENDLESS * looping), account=ACCOUNT)
        for looping in loops
    ]
    chats = [agent.new_chat() for _ in scripts]

    async def run_all():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(100))
        return await asyncio.gather(*map(agent.run_async, (script.prompt for script in scripts), chats))

    endings = asyncio.run(run_all())
    assert [ending.stop is not None for ending in endings] == loops
    assert [len(script.requests) for script in scripts] == [5 if looping else 3 for looping in loops]
    assert len(agent.tools.ran) == 2 * agent.at_once
    assert len({event.conversation for event in heard if event.kind == "advice"}) == agent.at_once


def broken(*_args, **_kwargs):
    raise RuntimeError("broken on purpose")


@pytest.mark.parametrize("part", ["store", "conversation"])
def test_a_fault_is_logged_and_the_calls_run(model, agent, guard, faults, monkeypatch, part):
    """The guard itself catches the first. The second is for the adapter to catch."""
    if part == "store":
        for method in ("update", "aupdate", "read", "drop"):
            monkeypatch.setattr(type(guard._store), method, broken)
    else:
        monkeypatch.setattr(guard, "conversation", broken)
    script = model.script(*[read(agent)] * 6)
    assert agent.say(script) == drivers.Ending("Done.", None)
    assert len(agent.tools.ran) == 6
    assert any("broken on purpose" in fault for fault in faults)
    faults.clear()


def test_an_adapters_fault_reaches_on_fault_and_leads_to_no_refusal(model, build, heard, monkeypatch):
    """Here every edit is kept from the guard."""
    found, check, climb = [], Conversation.check, Ladder.check

    def blind(chat, tool, *args, **kwargs):
        return broken() if tool.endswith("edit_file") else check(chat, tool, *args, **kwargs)

    async def ablind(*args, **kwargs):
        return blind(*args, **kwargs)

    async def blind_ladder(ladder, id, tool, *args, **kwargs):
        return broken() if tool == "edit_file" else await climb(ladder, id, tool, *args, **kwargs)

    monkeypatch.setattr(Ladder, "check", blind_ladder)
    monkeypatch.setattr(Conversation, "check", blind)
    monkeypatch.setattr(Conversation, "acheck", ablind)
    agent = build(Guard(listeners=[heard.append], on_fault=lambda where, error: found.append(str(error))))
    edits = (agent.call("edit_file", {"path": "a.txt", "text": text}) for text in "abcd")
    script = model.script(*(step for edit in edits for step in (read(agent), edit)))
    assert agent.say(script) == drivers.Ending("Done.", None)
    assert (len(agent.tools.ran), heard, set(found)) == (8, [], {"broken on purpose"})


def test_with_a_database_as_the_store(model, build, heard, tmp_path):
    agent = build(Guard(store=f"sqlite:///{tmp_path}/state.db", listeners=[heard.append]))
    script = loop(model, read(agent))
    assert_stopped_at_five(script, agent.say(script), heard)
