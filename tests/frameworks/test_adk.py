# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("ADK")

import pytest
from google.adk.agents import LlmAgent, LoopAgent, RunConfig, SequentialAgent
from google.adk.plugins import BasePlugin
from google.adk.workflow import START, Workflow, node

from headway.frameworks.adk import HeadwayPlugin, stop_verdict
from tests.frameworks.drivers.adk import MODEL, StreamingMode, message, runner_for
from tests.frameworks.loops import ACCOUNT, LADDER, READ, SHORT_LADDER, kinds, loop, read_file
from tests.scripted import Call, Reply


def reader(name="main", tool=read_file, **options):
    return LlmAgent(name=name, model=MODEL, tools=[tool], **options)


def run(root, guard, script, *plugins):
    return list(runner_for(root, HeadwayPlugin(guard), *plugins).run(**message(script.prompt)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_loop_agent_neither_resets_the_count_nor_goes_on_after_a_stop(model, refusing_guard, heard):
    guard = refusing_guard
    script = model.script(*[READ, "Not yet."] * 8)
    assert stop_verdict(run(LoopAgent(name="again", sub_agents=[reader()], max_iterations=8), guard, script))
    assert (kinds(heard), len(script.requests)) == (LADDER, 9)
    assert not guard._store._ledgers


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_checker_may_repeat_its_call_after_another_agents_work(model, guard, heard):
    rounds = ((Call("read_file", {"path": f"{name}.txt"}), "Changed.", READ, "Checked.") for name in "bcdefg")
    root = LoopAgent(name="again", sub_agents=[reader("worker"), reader("checker")], max_iterations=6)
    script = model.script(*(step for steps in rounds for step in steps))
    run(root, guard, script)
    assert (len(script.requests), heard) == (24, [])


def test_an_agent_in_a_workflow(model, guard, heard):
    assert stop_verdict(run(Workflow(name="flow", edges=[(START, reader())]), guard, loop(model)))
    assert kinds(heard) == SHORT_LADDER


def test_after_a_transfer_the_next_agent_has_its_own_count(model, guard, heard):
    script = model.script(READ, Call("transfer_to_agent", {"agent_name": "second"}), *[READ] * 6)
    assert stop_verdict(run(reader(sub_agents=[reader("second")]), guard, script))
    assert (kinds(heard), {event.agent for event in heard}) == (LADDER, {"second"})


def test_what_a_later_plugin_hides_stays_hidden(model, guard):
    class Redact(BasePlugin):
        async def after_tool_callback(self, *, result, **_):
            return {"result": "(withheld)"} if "The text of" in str(result) else None

    script = loop(model)
    assert stop_verdict(run(reader(), guard, script, Redact("redact")))
    assert "The text of" not in script.requests[-1].text
    assert script.results[1].startswith("(withheld)\n[headway]")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_checker_may_repeat_its_call_after_another_agent_wrote_to_the_state(model, guard, heard):
    root = LoopAgent(
        name="again", sub_agents=[reader("writer", output_key="draft"), reader("checker")], max_iterations=6
    )
    drafts = (
        "Roses are red.|A fox ran by.|Rain fell all day.|The sea was calm.|Snow hid the road.|Bells rang out.".split(
            "|"
        )
    )
    script = model.script(*(step for draft in drafts for step in (draft, READ, "Checked.")))
    run(root, guard, script)
    assert (len(script.requests), heard) == (18, [])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_two_agents_that_thank_each_other_are_stopped(model, guard):
    script = model.script(*["Thank you!", "You are welcome, and thank you!"] * 20)
    agents = [reader(name, output_key="latest") for name in "ab"]
    assert (
        stop_verdict(run(LoopAgent(name="again", sub_agents=agents, max_iterations=20), guard, script)).rule
        == "reply_repeat"
    )
    assert len(script.requests) <= 13


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_loop_agent_that_nudges_an_empty_model_is_stopped(model, guard):
    script = model.script(*[""] * 20)
    assert (
        stop_verdict(run(LoopAgent(name="again", sub_agents=[reader()], max_iterations=20), guard, script)).rule
        == "reply_repeat"
    )
    assert len(script.requests) <= 6


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_agent_of_a_sequence_may_do_the_same_and_one_that_is_stopped_holds_up_no_other(model, guard, heard):
    script = model.script(*[READ] * 4, *[READ, "Fine."] * 8, account=ACCOUNT)
    events = run(SequentialAgent(name="line", sub_agents=[reader(name) for name in "abcdefghi"]), guard, script)
    assert (kinds(heard), {event.agent for event in heard}) == (SHORT_LADDER, {"a"})
    assert (events[-1].author, events[-1].content.parts[0].text) == ("i", "Fine.")


def test_a_workflow_may_get_one_answer_from_an_agent_for_many_items(model, guard, heard):
    script, judge = model.script(*["Spam."] * 14), reader("judge")

    async def each(ctx):
        return [await ctx.run_node(judge, f"Is mail {number} spam? {script.mark}") for number in range(14)]

    run(Workflow(name="flow", edges=[(START, node(each, rerun_on_resume=True))]), guard, script)
    assert (len(script.requests), heard) == (14, [])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_loop_may_get_one_answer_to_many_instructions(model, guard, heard):
    script, numbers = model.script(*["Spam."] * 14), iter(range(100))
    judge = reader(instruction=lambda context: f"Is mail {next(numbers)} spam?")
    run(LoopAgent(name="again", sub_agents=[judge], max_iterations=14), guard, script)
    assert (len(script.requests), heard) == (14, [])


def test_the_users_callbacks_edit_a_changed_request_and_the_account(model, guard):
    def hide_the_text(callback_context, llm_request):
        for part in (part for content in llm_request.contents for part in content.parts if part.function_response):
            part.function_response.response = {"result": "(withheld)"}

    def hide_the_port(callback_context, llm_response):
        for part in llm_response.content.parts:
            part.text = part.text and part.text.replace("port", "***")

    script = loop(model)
    events = run(reader(before_model_callback=hide_the_text, after_model_callback=hide_the_port), guard, script)
    assert "did not run" in script.results[-1] and not any("The text of" in each.text for each in model.requests)
    assert events[-1].content.parts[0].text.startswith(ACCOUNT.replace("port", "***"))


def streamed(root, guard, script):
    """The text of the partial events, and all the events."""
    config = RunConfig(streaming_mode=StreamingMode.SSE)
    events = list(runner_for(root, HeadwayPlugin(guard)).run(**message(script.prompt), run_config=config))
    return "".join(part.text or "" for event in events if event.partial for part in event.content.parts), events


def test_a_response_that_was_asked_for_again_is_streamed(model, guard):
    text, events = streamed(reader(), guard, model.script(READ, READ, READ, "Found it."))
    assert text == events[-1].content.parts[0].text == "Found it."


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_ending_is_streamed_apart_from_earlier_text_and_as_the_users_callback_leaves_it(model, guard):
    def hide_the_port(callback_context, llm_response):
        for part in llm_response.content.parts:
            part.text = part.text and part.text.replace("port", "***")

    script = model.script(READ, READ, Reply((READ,), "Let me see. " * 9, pace=1e-6), READ, account=ACCOUNT)
    root = LoopAgent(name="again", sub_agents=[reader(after_model_callback=hide_the_port)], max_iterations=3)
    text, events = streamed(root, guard, script)
    ending = events[-1].content.parts[0].text
    assert ending.startswith(ACCOUNT.replace("port", "***")) and stop_verdict(events[-1:])
    assert text.startswith("Let me see.") and text.endswith(f"\n\n{ending}")
