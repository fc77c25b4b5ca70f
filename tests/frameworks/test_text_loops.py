"""Conformance: loops that make no call."""

import pytest

from headway import Guard, Policy
from headway.frameworks import TurnStopped
from tests.frameworks.capabilities import shows
from tests.frameworks.drivers import Ending
from tests.frameworks.loops import kinds, last_line, read, runaway, was_hung_up_on
from tests.scripted import Reply

SENTENCE = "I will now check the file again. "
CHANT = SENTENCE * 600
TABLE = "\n".join(f"| {row} | sensor-{row * 7919 % 1000} | {row * 37 % 101}.0 | ok |" for row in range(300))


def assert_cut(ending, heard):
    assert (ending.stop.rule, kinds(heard)) == ("text_repeat", ["stop"])
    assert ending.output.endswith(last_line(ending))


def test_a_chant_is_stopped_and_the_next_turn_starts_afresh(model, agent, heard):
    chat = agent.new_chat()
    assert_cut(agent.say(model.script(Reply(text=CHANT, pace=1e-6)), chat, "streaming"), heard)
    assert agent.say(model.script("Better."), chat) == Ending("Better.", None)


@shows("A whole response that repeats itself to its token limit is cut")
def test_a_chant_that_hit_the_token_limit(model, agent, heard):
    assert_cut(agent.say(model.script(Reply(text=CHANT, cut_off=True))), heard)


@pytest.mark.parametrize("how", ["async", "streaming"])
def test_what_the_model_finished_and_sent_whole_is_never_cut(model, agent, heard, how):
    writes = tuple(agent.call("edit_file", {"path": path, "text": CHANT}) for path in "ab")
    assert agent.say(model.script(Reply(writes), CHANT + "End."), how=how) == Ending(CHANT + "End.", None)
    assert (agent.tools.ran, heard) == ([CHANT] * 2, [])


@pytest.mark.parametrize("typed", [False, True])
def test_a_chant_raises_where_a_stop_does(model, build, typed):
    agent = build(typed=typed, on_stop="end" if typed and build.knows_typed_output else "raise")
    with pytest.raises(TurnStopped) as caught:
        agent.say(model.script(Reply(text=CHANT, pace=1e-6)), how="streaming")
    assert caught.value.verdict.rule == "text_repeat"


@pytest.mark.parametrize("how", ["async", "streaming"])
def test_a_long_table_passes_whole(model, agent, heard, how):
    assert (agent.say(model.script(Reply(text=TABLE, pace=1e-6)), how=how), heard) == (Ending(TABLE, None), [])


def test_observing_cuts_nothing(model, build, heard):
    agent = build(Guard(Policy(mode="observe"), listeners=[heard.append]))
    assert agent.say(model.script(Reply(text=CHANT + "End.", pace=1e-6)), how="streaming") == Ending(
        CHANT + "End.", None
    )
    assert kinds(heard) == ["stop"]


def test_the_models_stream_is_closed_early(model, agent, heard):
    assert_cut(agent.say(model.script(runaway(text=CHANT * 20)), how="streaming"), heard)
    assert was_hung_up_on(model)


@shows("What was cut stays out of the history")
def test_the_next_turn_does_not_see_it_and_no_call_in_it_runs(model, agent, heard):
    chat, script = agent.new_chat(), model.script("Better.")
    assert_cut(agent.say(model.script(Reply((read(agent),), CHANT, pace=1e-6)), chat, "streaming"), heard)
    assert agent.say(script, chat) == Ending("Better.", None)
    assert SENTENCE not in script.requests[-1].text
    assert agent.tools.ran == []


@shows("A call's arguments are cut as they stream")
def test_arguments_that_run_away(model, agent, heard):
    blank = agent.call("edit_file", {"path": "a.txt", "text": SENTENCE + " " * 200_000})
    assert_cut(agent.say(model.script(runaway(blank)), how="streaming"), heard)
    assert agent.tools.ran == []


def test_a_model_that_is_nudged_and_says_nothing_is_stopped(model, agent, heard):
    script = model.script(*[agent.idle_reply] * 40)
    try:
        stop = agent.play("nudged", script).stop
    except TurnStopped as stopped:  # What nudges will not take a final message for an answer either.
        stop = stopped.verdict
    assert (stop.rule, kinds(heard)) == ("reply_repeat", ["stop"])
    assert len(script.requests) <= 6


def test_a_model_that_is_nudged_and_works_is_left_alone(model, agent, heard):
    edits = (agent.call("edit_file", {"path": f"{name}.txt", "text": name}) for name in "abcdefgh")
    script = model.script(*(step for edit in edits for step in (edit, agent.idle_reply)), agent.last_reply)
    assert agent.play("nudged", script).stop is None
    assert (len(agent.tools.ran), heard) == (8, [])
