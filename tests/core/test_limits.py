"""A user's limits on a turn, and the last refusal before any stop."""

import pytest

from headway import Guard
from headway._core.state import State
from tests.driving import Call, chat_under, drive, read, shell, word


def run(*steps, **settings):
    return drive(steps, **settings)


def search(n):
    return Call("web_search", {"query": word(n)}, f"A page on {word(-n)}")


CAPPED = {"tools": {"web_search": {"max_calls": 3}}}


def test_max_calls_caps_one_tool_for_the_turn():
    chat = chat_under(**CAPPED)
    story = run(search(1), [search(2), search(3), search(4)], *map(read, range(90)), search(5), read("a"), chat=chat)
    assert (story.refused, story.rule, story.stopped) == ([4, 95], "max_calls", None)
    chat.start_turn()
    assert run(search(6), chat=chat).refused == []


def test_a_model_that_calls_nothing_but_a_capped_tool_is_stopped():
    assert run(*map(search, range(1, 30)), **CAPPED).stopped == 13


def test_a_call_that_did_not_run_is_not_counted_against_the_cap():
    chat = chat_under(**CAPPED)
    chat.cancel(chat.check("web_search", {"query": "a"}).call_id)
    assert run(search(1), search(1), search(1), search(2), search(3), chat=chat).ran == [1, 2, 4]


def spending(sizes, *, reported_first, **settings):
    """What is said of each response's one call, under a budget of 1,000 tokens."""
    chat, said = chat_under(budget={"tokens": 1000}, **settings), []
    for step, tokens in enumerate(sizes):
        if reported_first:
            chat.spent(tokens)
        verdict = chat.check("read", {"path": word(step)}, step=step)
        if not reported_first:
            chat.spent(tokens)
        said.append(chat.record(word(-step), call_id=verdict.call_id) if verdict.action == "allow" else verdict)
    return said


def kinds(said):
    return " ".join("advice" if each.action == "allow" and each.message else each.action for each in said)


@pytest.mark.parametrize(("reported_first", "between"), [(True, 1), (False, 2)])
def test_a_budget_of_tokens_advises_once_then_refuses_and_stops(reported_first, between):
    said = spending([100] * (10 + between), reported_first=reported_first)
    assert kinds(said) == "allow " * 7 + "advice " + "allow " * between + "refuse stop"
    assert said[7].reason == "this turn has used 800 of its budget of 1000 tokens"
    assert (said[-1].rule, said[-1].reason) == ("budget", "this turn has used its budget of 1000 tokens")


def test_large_responses_bring_the_advice_sooner():
    assert kinds(spending([200, 450, 450], reported_first=True)) == "allow advice refuse"


def test_refuse_only_never_stops_for_tokens():
    assert kinds(spending([1000] * 3, reported_first=True, mode="refuse-only")) == "refuse refuse refuse"


def test_a_new_turn_has_a_new_budget_of_tokens():
    chat = chat_under(budget={"tokens": 1000})
    chat.spent(5000)
    chat.start_turn()
    assert run(read("a"), chat=chat).firsts == (None, None, None)


FAILING = shell("make", "Error: no rule to make the target")
LOOPS = {
    "sure": ([FAILING] * 9, {}, [4]),
    "guess": ([shell("./tick", str(n * 37 % 61)) for n in range(40)], {}, None),
    "act": ([Call("send_email", {"to": "ada"}, "Sent")] * 9, {}, [5]),
    "cap": (list(map(search, range(1, 30))), CAPPED, [12]),
}


def warned(story):
    return [number for number in story.refused if "what is still unknown" in story.verdicts[number].message]


@pytest.mark.parametrize("name", LOOPS)
def test_the_last_refusal_says_so_and_asks_for_an_account(name):
    steps, settings, expected = LOOPS[name]
    story = drive(steps, **settings)
    assert warned(story) == (expected or [story.stopped - 2])  # A guess is probed between.
    assert "the turn will be ended" in story.verdicts[warned(story)[0]].message
    assert warned(drive(steps, mode="refuse-only", **settings)) == []


def test_a_refusal_that_is_held_back_is_never_the_last_word():
    referee, state, said = Guard()._referee, State(), []
    given = referee.profiles.prepare(FAILING.tool, FAILING.args)
    for step in "1234":
        said.append(verdict := referee.check(state, given, None, step, True, True)[0])
        referee.record(state, FAILING.result.encode(), False, verdict.call_id, None, None)
    assert said[3].action == "refuse" and "will be ended" not in said[3].message
