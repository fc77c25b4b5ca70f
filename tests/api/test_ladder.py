"""Asking again, with a host that is no more than the loop in the driver's docstring."""

import asyncio
from itertools import count

import pytest

from headway import Guard, Policy, PolicyError
from headway._rescue import RUNGS, Ask, Deliver, End, Ladder
from tests.driving import Call, edit, read, word

STUCK = read("a")
TOOLS = ("read", "search", "edit", "list")
ACCOUNT = "I found the file, but not the port."


def search(n):
    return Call("search", {"query": word(n)}, f"{word(n)}.py mentions {word(f'{n}!')}")


def stubborn(ask):
    return ACCOUNT if ask and ask.forbids_calls else [STUCK]


class Host:
    def __init__(self, *, tools=TOOLS, can=RUNGS, store=None, **settings):
        self.heard, self.asks, self.ran = [], [], []
        self.chat = Guard(Policy(**settings), store=store, listeners=[self.heard.append]).conversation("c")
        self.options, self._ids = {"tools": tools, "can": can, "task": "Find the port."}, count()

    @property
    def rungs(self):
        return [ask.rung for ask in self.asks if ask]

    def step(self, model):
        return asyncio.run(self._step(model))

    def turn(self, model, steps=30):
        for _ in range(steps):
            if isinstance(move := self.step(model), End):
                return move
        return None

    async def _step(self, model):
        self.ladder = ladder = Ladder(self.chat, step=next(self._ids), **self.options)
        move, calls = await ladder.start(self.chat.stopped), []
        while not isinstance(move, Deliver | End):
            self.asks.append(move)
            said = model(move)
            if said is None:
                return await ladder.give_up()
            text, calls = (said, []) if isinstance(said, str) else ("", said)
            for at, call in enumerate(calls if move is None or move.is_judged else ()):
                await ladder.check(f"call_{at}", call.tool, call.args)
            move = await ladder.decide(text, called=bool(calls), tokens=100)
        for at, call in enumerate(calls if isinstance(move, Deliver) else ()):
            if at not in move.dropped and at not in move.refusals:
                self.ran.append(call)
                self.chat.record(call.result, call_id=f"call_{at}", error=call.error)
        return move


def test_healthy_work_costs_no_request():
    host, numbers = Host(), count()
    assert host.turn(lambda ask: [search(next(numbers))]) is None
    assert host.asks == [None] * 30 and host.heard == []


def test_a_model_that_heeds_the_refusal_goes_on():
    host = Host()
    host.turn(lambda ask: [search(1)] if ask else [STUCK], steps=3)
    (held,) = host.asks[-1].held
    assert (held.tool, held.args) == STUCK[:2] and "This call did not run" in held.result
    assert host.ran == [STUCK, STUCK, search(1)] and host.rungs == ["refusal"]
    assert [(event.kind, event.held_back) for event in host.heard] == [("advice", False), ("refusal", True)]
    assert host.ladder.extra_tokens == 100


def test_a_model_that_ignores_words_loses_the_tool_for_one_request():
    host = Host()
    host.turn(lambda ask: [search(1)] if ask and ask.withheld else [STUCK], steps=3)
    assert host.rungs == ["refusal", "withholding"] and host.asks[-1].withheld == ("read",)
    host.step(lambda ask: [search(2)])
    assert host.asks[-1] is None and host.ran[-2:] == [search(1), search(2)]


@pytest.mark.parametrize("in_sqlite", [False, True])
def test_a_stubborn_model_ends_with_its_account_after_as_many_requests_as_a_stop_takes_and_one(in_sqlite, tmp_path):
    host = Host(store=f"sqlite:///{tmp_path}/state.db" if in_sqlite else None)
    end = host.turn(stubborn)
    assert len(host.asks) == 6 and host.rungs == ["refusal", "withholding", "account"] and len(host.ran) == 2
    assert end.text == f"{ACCOUNT}\n\n[headway] The turn was ended: {end.stop.reason}."
    assert [event.kind for event in host.heard] == ["advice", "refusal", "refusal", "stop"]
    nudged = host.step(stubborn)
    assert len(host.asks) == 6 and nudged.account is None and nudged.stop == end.stop
    assert {event.incident for event in host.heard} == {host.ladder.incident}


@pytest.mark.parametrize(
    ("options", "rungs"),
    [
        ({"tools": ["read"]}, ["refusal", "account"]),
        ({"rescue": {"retries": 1}}, ["refusal", "account"]),
        ({"rescue": {"summary": False}}, ["refusal", "withholding"]),
        ({"can": {"refusal"}}, ["refusal"]),
        ({"refuse_at": 2, "stop_at": 3}, ["refusal", "account"]),
    ],
)
def test_a_rung_that_cannot_be_climbed_is_passed_over_and_the_stop_is_told_once(options, rungs):
    host = Host(**options)
    end = host.turn(stubborn)
    assert host.rungs == rungs and host.chat.stopped == end.stop and end.stop.action == "stop"
    assert [event.kind for event in host.heard].count("stop") == 1


@pytest.mark.parametrize("options", [{"rescue": {"retries": 0}}, {"can": {"account"}}])
def test_without_retries_the_host_refuses_in_its_own_way(options):
    host = Host(**options)
    moves = [host.step(stubborn) for _ in range(5)]
    assert [list(move.refusals) for move in moves[:4]] == [[], [], [0], [0]]
    assert moves[4].account == ACCOUNT and host.rungs == ["account"]


def test_a_policy_that_never_stops_gets_a_plain_refusal_at_the_top():
    host = Host(mode="refuse-only")
    assert host.turn(stubborn, steps=10) is None
    assert len(host.ran) == 2 and len(host.rungs) == 2 and host.chat.stopped is None


def test_observing_changes_no_request():
    host = Host(mode="observe")
    assert host.turn(stubborn, steps=8) is None
    assert host.rungs == [] and [event.kind for event in host.heard] == ["advice", "refusal", "refusal", "stop"]


def test_news_starts_the_ladder_afresh():
    host = Host()
    for n in range(6):
        host.turn(lambda ask, n=n: [edit(word(n), "x")] if ask else [STUCK], steps=3)
    assert host.rungs == ["refusal"] * 6


def test_a_turn_that_goes_from_one_withheld_tool_to_the_next_without_news_ends():
    host = Host()
    calls = {tool: Call(tool, {}, "Nothing found") for tool in ("read", "search", "list")}

    def model(ask):
        if ask and ask.forbids_calls:
            return ACCOUNT
        return [next(call for tool, call in calls.items() if not ask or tool not in ask.withheld)]

    assert host.turn(model, steps=12).account == ACCOUNT


@pytest.mark.parametrize("answer", ["Error: {} is no index", "No such index: {}", "No results for {}"])
def test_to_fail_or_find_nothing_in_a_new_way_does_not_start_the_ladder_afresh(answer):
    host, numbers = Host(), count()

    def model(ask):
        if ask is None or ask.forbids_calls:
            return stubborn(ask)
        name = word(next(numbers))
        return [Call("search", {"query": name}, answer.format(name))]

    host.turn(model, steps=12)
    assert host.rungs[:2] == ["refusal", "withholding"]


REFUND = Call("refund", {"order_id": "A7"}, "Refund RF-1001 issued")


def test_an_act_that_is_made_only_because_a_tool_was_withheld_does_not_run():
    host = Host(tools=(*TOOLS, "refund"))
    end = host.turn(lambda ask: [REFUND] if ask and ask.withheld else stubborn(ask))
    assert host.ran == [STUCK] * 2 and end.account == ACCOUNT
    assert [event.kind for event in host.heard] == ["advice", "refusal", "refusal", "stop"]


def after_a_detour(lookup, act, stuck=STUCK):
    """The model loses its tool, makes the lookup instead, and then acts."""
    host = Host(tools=(*TOOLS, "refund"))
    host.turn(lambda ask: [lookup] if ask and ask.withheld else [stuck], steps=3)
    return host, host.step(lambda ask: ACCOUNT if ask else [act])


NOBODY = Call("search", {"query": "John Doe"}, "No such customer")


def test_nor_does_a_later_act_while_the_detour_has_brought_no_news():
    host, end = after_a_detour(NOBODY, REFUND)
    assert (host.ran, end.account) == ([STUCK, STUCK, NOBODY], ACCOUNT)
    first, *_, last = host.heard
    assert (last.kind, last.tool, last.incident, last.reason) == ("stop", "read", first.incident, first.reason)


def test_an_act_runs_once_the_detour_has_brought_news():
    host, _ = after_a_detour(search(1), REFUND)
    assert host.ran[-1] == REFUND


def test_the_act_that_the_model_was_trying_all_along_may_be_put_right():
    host, _ = after_a_detour(NOBODY, REFUND, stuck=Call("refund", {"order_id": "7"}, "Error: invalid order_id"))
    assert host.ran[-1] == REFUND


def test_an_act_that_follows_a_refusal_runs():
    host = Host(tools=(*TOOLS, "refund"))
    host.turn(lambda ask: [REFUND] if ask else [STUCK], steps=3)
    assert host.ran == [STUCK, STUCK, REFUND]


def test_a_call_that_was_held_with_a_refused_one_is_no_repeat_later():
    host = Host()
    host.turn(lambda ask: [STUCK], steps=2)
    host.step(lambda ask: [search(1)] if ask else [STUCK, search(1)])
    assert "another call of the same response" in host.asks[-1].held[1].result
    assert host.ran[2:] == [search(1)] and [event.kind for event in host.heard] == ["advice", "refusal"]


def test_copies_in_one_response_are_dropped_and_cost_no_request():
    host = Host()
    assert host.step(lambda ask: [STUCK] * 8).dropped == {4, 5, 6, 7}
    assert host.asks == [None] and host.ladder.has_seen_enough


def test_a_host_may_refuse_copies_in_its_own_way():
    host = Host()
    host.options["drops"] = False
    assert list(host.step(lambda ask: [STUCK] * 6).refusals) == [4, 5]
    assert host.asks == [None] and not any(event.held_back for event in host.heard)


@pytest.mark.parametrize("failing", ["refusal", "withholding", "account"])
def test_a_changed_request_that_fails_gives_the_plain_ending(failing):
    host = Host()
    end = host.turn(lambda ask: None if ask and ask.rung == failing else [STUCK])
    assert end.account is None and end.text.startswith("[headway] The turn was ended: read ran 2 times")
    assert host.chat.stopped == end.stop and [event.kind for event in host.heard].count("stop") == 1


@pytest.mark.parametrize(
    "account",
    ["", '<tool_call>{"name": "x"}', '{"name": "read", "arguments": {}}', 'read(path="a")', "It is a. " * 900, [STUCK]],
    ids=range(6),
)
def test_an_account_that_is_none_gives_the_plain_ending(account):
    end = Host().turn(lambda ask: account if ask and ask.forbids_calls else [STUCK])
    assert end.text == end.line


def test_the_last_line_can_be_reworded():
    end = Host(messages={"final": "Sorry ({rule})."}).turn(stubborn)
    assert end.text == f"{ACCOUNT}\n\nSorry (generic_repeat)."
    with pytest.raises(PolicyError, match=r"messages\.final"):
        Policy(messages={"final": "{answer}"})


@pytest.mark.parametrize("heeds", [True, False])
def test_an_advisor_is_asked_once_and_its_words_are_the_refusal(heeds):
    host = Host(rescue={"advisor": "strong"})

    def model(ask):
        if ask and ask.is_aside:
            return "Search instead."
        return [search(1)] if heeds and ask and ask.rung == "advisor" else stubborn(ask)

    end = host.turn(model, steps=3)
    aside, advised = (ask for ask in host.asks if ask and ask.rung == "advisor")
    assert aside.model == "strong" and all(part in aside.note for part in ("Find the port.", "a.py", word("a")))
    assert advised.model is None and advised.held[0].result.endswith("Search instead.")
    assert (end is None) is heeds and (host.chat.stopped is None) is heeds
    assert [event.kind for event in host.heard].count("stop") == (not heeds)


def test_another_model_takes_over_for_the_rest_of_the_turn_with_a_clean_slate():
    host = Host(rescue={"model": "strong"})
    assert host.turn(stubborn, steps=3) is None
    assert host.asks[-1] == Ask("takeover", model="strong") and len(host.ran) == 3
    assert host.turn(stubborn).account == ACCOUNT and host.asks[-1].model == "strong"
    assert host.rungs.count("takeover") == 1
    host.chat.start_turn(by="person")
    host.step(stubborn)
    assert host.ladder.model is None


def test_a_spent_budget_goes_straight_to_the_account():
    host, numbers = Host(budget={"calls": 3}, rescue={"model": "strong", "advisor": "strong"}), count()
    end = host.turn(lambda ask: ACCOUNT if ask else [search(next(numbers))])
    assert (len(host.ran), host.rungs, end.stop.rule) == (3, ["account"], "budget")
