"""Conformance: approvals, handoffs and sub-agents neither hide a loop nor make one out of honest work."""

import pytest

from headway import Guard
from tests.frameworks.capabilities import shows
from tests.frameworks.drivers import Ending
from tests.frameworks.loops import ACCOUNT, LADDER, kinds, last_line, loop, read, told

TASKS = (
    "Find the setting.",
    "Look for where the option is set.",
    "Please locate the configuration value.",
    "Search for that parameter.",
    "Track down the preference.",
    "Work out which file holds it.",
    "Try once more to dig it up.",
    "Have another go at spotting it.",
)


@pytest.fixture
def new_guard(heard, tmp_path):
    """Each is another worker's. They share only their store."""
    guards = []

    def make():
        guards.append(Guard(store=f"sqlite:///{tmp_path}/state.db", listeners=[heard.append]))
        return guards[-1]

    yield make
    for guard in guards:
        guard.close()


def refund(agent):
    return agent.call("refund", {"order": "A7"})


def edit(agent, text):
    return agent.call("edit_file", {"path": "a.txt", "text": text})


@pytest.mark.parametrize("approves", [True, False])
def test_a_person_is_asked_twice_and_then_the_loop_is_refused(model, agent, heard, new_guard, approves):
    script, questions = loop(model, refund(agent)), []
    ending = agent.play("with_approvals", script, lambda: questions.append(1) or approves, new_guard)
    assert (len(questions), len(agent.tools.ran)) == (2, 2 * approves)
    assert (kinds(heard), {event.tool.rpartition("__")[2] for event in heard}) == (LADDER, {"refund"})
    assert told(script, heard[0])
    assert (ending.stop.rule, len(script.requests)) == ("generic_repeat", 5)
    assert "headway_" not in script.requests[-1].text


def test_an_edit_in_the_step_of_a_pause_still_counts_as_progress(model, agent, heard, new_guard):
    script = model.script(*([edit(agent, text), refund(agent)] for text in TASKS[:5]))
    assert agent.play("with_approvals", script, lambda: True, new_guard) == Ending("Done.", None)
    assert (agent.tools.ran.count("A7"), heard) == (5, [])


def team_script(model, agent, steps):
    left = iter(steps)

    def next_step(request):
        step = "Handed off." if agent.owes_a_reply(request) else next(left, "Done.")
        return step(request) if callable(step) else step

    return model.script(*[next_step] * 2 * len(steps), account=ACCOUNT)


@shows("Handoffs")
def test_two_agents_that_keep_handing_off_are_told_and_stopped(model, agent, heard):
    script = team_script(model, agent, [agent.handoff] * 40)
    ending = agent.play("with_handoffs", script)
    assert ending.output.endswith(last_line(ending))
    assert sum(not agent.owes_a_reply(request) for request in script.requests) <= 12
    assert {event.agent for event in heard} == {"main", "second"}
    assert any("[headway]" in request.text for request in script.requests)


@shows("Handoffs")
def test_a_handoff_does_not_wipe_the_count(model, agent):
    assert agent.play("with_handoffs", team_script(model, agent, [read(agent), agent.handoff] * 20)).stop
    assert len(agent.tools.ran) <= 6


@shows("Handoffs")
@pytest.mark.parametrize("work", [edit, read])
def test_handing_off_again_and_again_with_work_between_is_left_alone(model, agent, heard, work):
    steps = [step for text in TASKS for step in (agent.handoff, work(agent, text), agent.handoff)]
    assert agent.play("with_handoffs", team_script(model, agent, steps)) == Ending("Done.", None)
    assert (agent.tools.ran, heard) == (list(TASKS), [])


def test_reworded_tasks_for_a_sub_agent_that_is_always_stopped(model, build, guard, heard):
    agent = build(guard, helper=build(guard, name="helper"))
    inner = model.script(*[read(agent)] * 40)
    outer = model.script(*(agent.delegation(f"{task} {inner.mark}") for task in TASKS))
    agent.say(outer)
    parents = [event for event in heard if "read_file" not in event.tool]
    assert kinds(parents)[0] == "advice" and "refusal" in kinds(parents)
    assert told(outer, parents[0])


@pytest.mark.parametrize("edits", [True, False])
def test_a_parent_may_look_again_only_after_its_sub_agent_changed_something(model, build, guard, heard, edits):
    agent = build(guard, helper=build(guard, name="helper"))
    inner = model.script(*(step for text in TASKS for step in (edit(agent, text) if edits else read(agent), "Ready.")))
    ending = agent.say(model.script(*(read(agent), agent.delegation(inner.prompt)) * 6))
    assert (ending.stop is None, heard == []) == (edits, edits)


def test_sub_agents_that_each_make_the_same_edit_are_progress_once(model, build, guard, heard):
    agent = build(guard, helper=build(guard, name="helper"))
    inner = model.script(*[edit(agent, "red"), "Ready."] * 12)
    assert agent.say(model.script(*(read(agent), agent.delegation(inner.prompt)) * 12)).stop
