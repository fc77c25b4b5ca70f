"""Conformance: a stuck model is asked again, and a turn that it cannot save ends with its own account."""

import threading
import warnings

import pytest

from headway import Guard, Policy
from headway.frameworks import TurnStopped, _asking
from tests.frameworks.capabilities import shows
from tests.frameworks.drivers import FRAMEWORKS, Answer, Ending
from tests.frameworks.loops import ACCOUNT, LADDER, kinds, last_line, loop, read
from tests.scripted import Reply

asks_again = shows("Asking again, and the model's account")
those_that_ask = pytest.mark.parametrize("build", [name for name in FRAMEWORKS if "Claude" not in name], indirect=True)
each_way = pytest.mark.parametrize("how", ["async", "streaming"])


def until(heeds, stuck, way_out, *rest):
    """The steps of a model that repeats a call until it `heeds` a request."""
    left = iter(rest)
    is_out = False

    def step(request):
        nonlocal is_out
        if is_out:
            return next(left)
        is_out = heeds(request)
        return way_out if is_out else stuck

    return [step] * 12


def is_refused(request):
    return any("did not run" in result for result in request.results)


def lacks_the_tool(request):
    return not any(tool.endswith("read_file") for tool in request.tools)


def guarded(heard, **settings):
    return Guard(Policy(**settings), listeners=[heard.append])


@shows("A refusal stays out of the history")
def test_a_model_that_heeds_the_refusal_goes_on_as_if_it_had_not_tried(model, agent, heard):
    script = model.script(*until(is_refused, read(agent), read(agent, "b.txt"), "Found it."))
    assert agent.say(script) == Ending("Found it.", None)
    assert (agent.tools.ran, kinds(heard)) == (["a.txt", "a.txt", "b.txt"], ["advice", "refusal"])
    assert "The text of a.txt" in script.requests[3].results[2]
    assert (len(script.requests), len(script.results), is_refused(script.requests[-1])) == (5, 3, False)


@shows("A refusal stays out of the history of any stream")
def test_the_same_in_a_stream(model, agent):
    script = model.script(*until(is_refused, read(agent), read(agent, "b.txt"), "Found it."))
    assert agent.say(script, how="streaming") == Ending("Found it.", None)
    assert not is_refused(script.requests[-1])


@asks_again
@pytest.mark.parametrize("how", ["async", "streaming", "sync"])
def test_a_model_that_ignores_words_loses_the_tool_for_one_request(model, agent, how):
    chat, way_out = agent.new_chat(), agent.call("read_record", {"key": 1})
    script = model.script(*until(lacks_the_tool, read(agent), way_out, "Found it."))
    assert agent.say(script, chat, how) == Ending("Found it.", None)
    assert agent.tools.ran == ["a.txt", "a.txt", 1]
    assert list(map(lacks_the_tool, script.requests)) == [False] * 4 + [True, False]
    assert agent.say(model.script(read(agent), "Better."), chat) == Ending("Better.", None)


@shows("Typed output after asking again")
def test_typed_output_is_valid_once_the_model_is_out(model, build):
    agent = build(typed=True)
    script = model.script(*until(lacks_the_tool, read(agent), agent.typed_answer(3)))
    assert agent.say(script) == Ending(Answer(total=3), None)
    assert (len(script.requests), len(agent.tools.ran)) == (5, 2)


@asks_again
@each_way
def test_a_stubborn_model_gives_its_account_and_the_next_turn_has_no_changed_request(model, agent, heard, how):
    script, chat = loop(model, read(agent)), agent.new_chat()
    ending = agent.say(script, chat, how)
    assert ending.output == f"{ACCOUNT}\n\n{last_line(ending)}"
    assert (len(script.requests), len(script.asked_for_account), kinds(heard)) == (5, 1, LADDER)
    assert "what is still unknown" in script.asked_for_account[0].prompts[-1]
    resumed = model.script(read(agent), "Better.")
    assert agent.say(resumed, chat, how) == Ending("Better.", None)
    assert resumed.requests[0].text.count(ACCOUNT) == 1 and "what is still unknown" not in resumed.requests[0].text


@pytest.mark.parametrize("build", ["OpenAI Agents", "Strands"], indirect=True)
def test_text_that_was_streamed_is_kept_apart_from_the_ending(model, agent):
    """In the others, the ending is a message of its own."""
    script = model.script(*[read(agent)] * 4, Reply((read(agent),), "Let me see."), account=ACCOUNT)
    assert agent.say(script, how="streaming").output.startswith(f"Let me see.\n\n{ACCOUNT}")


@those_that_ask
def test_asking_again_never_sends_a_mail_twice(model, agent):
    assert agent.say(loop(model, agent.call("send_email", {"to": "ada"}))).stop.rule == "duplicate_act"
    assert agent.tools.ran == ["ada"]


def test_the_last_line_can_be_reworded(model, build, heard):
    agent = build(guarded(heard, messages={"final": "Sorry ({rule})."}))
    output = agent.say(loop(model, read(agent))).output
    assert output.endswith("Sorry (generic_repeat).") and "[headway]" not in output


@those_that_ask
@each_way
@pytest.mark.parametrize("at", ["withholding", "account"])
def test_a_changed_request_that_is_turned_down_gives_the_plain_ending(model, agent, how, at):
    busy, chat = Reply(error="Too many requests.", status=429), agent.new_chat()
    script = model.script(*[read(agent)] * 4, *[busy if at == "withholding" else read(agent)] * 4, account=busy)
    ending = agent.say(script, chat, how)
    assert ending.output == last_line(ending)
    assert agent.say(model.script("Better."), chat) == Ending("Better.", None)


@those_that_ask
@pytest.mark.parametrize("how", ["async", "streaming", "sync"])
def test_a_changed_request_that_hangs_gives_the_plain_ending(model, agent, monkeypatch, how):
    def stuck_for_the_last_time(request):
        monkeypatch.setattr(_asking, "PATIENCE_SECONDS", 0.2)
        return read(agent)

    is_over = threading.Event()
    script = model.script(*[read(agent)] * 4, stuck_for_the_last_time, account=lambda _: is_over.wait(60) and "Late.")
    try:
        ending = agent.say(script, how=how)
    finally:
        is_over.set()
    assert ending.output == last_line(ending)


@those_that_ask
def test_the_frameworks_own_request_still_fails_as_it_would(model, agent):
    with pytest.raises(Exception, match="No such model"):
        agent.say(model.script(read(agent), Reply(error="No such model.")))


@those_that_ask
@each_way
def test_an_account_that_is_a_call_in_words_is_not_shown(model, agent, how):
    script = model.script(*[read(agent)] * 9, account='{"name": "read_file", "arguments": {"path": "a.txt"}}')
    ending = agent.say(script, how=how)
    assert ending.output == last_line(ending)


@those_that_ask
def test_no_account_is_asked_for_where_the_stop_is_raised(model, build):
    agent = build(on_stop="raise")
    script = loop(model, read(agent))
    with pytest.raises(TurnStopped):
        agent.say(script)
    assert not script.asked_for_account


@those_that_ask
@each_way
@pytest.mark.parametrize("heeds", [True, False])
def test_every_request_is_counted_once(model, agent, how, heeds):
    way_out = agent.call("read_record", {"key": 1}) if heeds else read(agent)
    agent.say(model.script(*[read(agent)] * 4, way_out, account=ACCOUNT), how=how)
    assert agent.tokens == 110 * len(model.requests) == 660


@those_that_ask
@each_way
def test_an_advisor_is_asked_once_and_its_words_are_the_refusal(model, build, heard, how):
    agent = build(guarded(heard, rescue={"advisor": "gemini-strong"}))
    steps = until(lambda request: "Try record 1." in request.text, read(agent), read(agent, "b.txt"), "Found it.")
    script = model.script(*steps, account="Try record 1.")
    assert agent.say(script, how=how) == Ending("Found it.", None)
    (aside,) = script.asked_for_account
    assert (aside.model, len(aside.prompts), aside.results, aside.tools) == ("gemini-strong", 1, [], [])
    assert "gemini-strong" not in {request.model for request in script.requests}
    assert "Try record 1." not in script.requests[-1].text


@those_that_ask
def test_another_model_takes_over_for_the_rest_of_the_turn(model, build, heard):
    agent = build(guarded(heard, rescue={"model": "gemini-strong"}))
    chat = agent.new_chat()
    script = model.script(*[read(agent)] * 5, read(agent, "b.txt"), "Found it.")
    assert agent.say(script, chat) == Ending("Found it.", None)
    agent.say(model.script("Better."), chat)
    assert [request.model == "gemini-strong" for request in model.requests] == [False] * 5 + [True, True, False]


def test_a_setting_that_has_no_effect_is_warned_of(model, build, heard):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agent = build(guarded(heard, rescue={"advisor": "gemini-strong"}))
        agent.say(loop(model, read(agent)))
    was_asked = any(each.model == "gemini-strong" for each in model.requests)
    assert any("[rescue] advisor" in str(each.message) for each in caught) is not was_asked


@each_way
def test_a_token_budget_ends_the_turn(model, build, heard, how):
    agent = build(guarded(heard, budget={"tokens": 5000}))
    steps = (Reply((read(agent, f"{name}.txt"),), input_tokens=990) for name in "abcdefghijklmnop")
    assert agent.say(model.script(*steps, account=ACCOUNT), how=how).stop.rule == "budget"
    assert 4 <= len(agent.tools.ran) <= 6 and kinds(heard)[0] == "advice"
