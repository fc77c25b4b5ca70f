"""The tables alone decide: a row that is added is heard, and the docs show what they do."""

import re
from pathlib import Path

import pytest

from headway._core import judge, policy
from headway._core.state import Count
from headway._core.weigh import Case, Rule
from tests.driving import Call, chat_under, drive, read, shell, token, word

PAGE = (Path(__file__).parents[2] / "docs" / "how-it-decides.md").read_text("utf-8")


def test_a_rule_is_one_row_and_one_function(monkeypatch):
    def searches(state, entry):
        earlier = [other for other in state.entries if other.tool == entry.tool and other is not entry]
        count = Count(len(earlier) + 1, sum(not other.refused for other in earlier) + 1)
        return Case("{tool} ran {times} in this turn", count, next(reversed(earlier), None))

    row = Rule("many_searches", lambda state, entry: entry.tool == "search", searches, 2, 4, 6)
    monkeypatch.setitem(policy.PRESETS, "default", (*judge.RULES, row))
    all_new = [Call("search", {"q": word(n)}, word(-n) * n) for n in range(1, 12)]
    story = drive(all_new)
    assert (story.firsts, story.rule) == ((2, 4, 6), "many_searches")
    assert "did not run: search ran 3 times in this turn." in story.verdicts[4].message
    assert drive(all_new, rules={"many_searches": {"refuse_at": 8}}).firsts == (2, 8, 10)
    assert drive([read(n) for n in range(12)]).refused == []


def test_the_worked_loop_in_the_docs():
    call = shell("curl localhost:8080/health", "curl: (7) Connection refused", True)
    story = drive([call] * 9)
    assert story.firsts == (2, 3, 5)
    shown = re.findall(r"^````text\n(.*?)\n````$", PAGE, re.DOTALL | re.MULTILINE)
    assert shown == [story.verdicts[number].message for number in story.firsts]


def timed(n):
    return shell("pytest", f"1 failed in 0.{n}s", True)


SENTENCES = {
    "with the same arguments, and the answer did not change$": lambda n: [read("a")],
    "the answer did not change beyond details": lambda n: [timed(n)],
    "a cycle of calls whose answers did not change$": lambda n: [read("a"), read("b")],
    "a cycle of calls whose answers did not change beyond details": lambda n: [read("a"), timed(n)],
    "with nearly the same arguments": lambda n: [Call("bash", {"command": "ls", "description": word(n)}, "a.py")],
    "with the same arguments": lambda n: [Call("bash", {"command": "ls", "description": "List files"}, "a.py")],
    "nearly the same arguments, and the answer did not change$": lambda n: [shell(f"make # try {word(n)}", "failed")],
    "kept getting the same answer": lambda n: [shell(f"deploy {n}", "Error: the zone is down")],
    "kept getting much the same answer": lambda n: [shell(f"deploy {n}", f"Error: the zone is down, {token(n)}")],
    "to make the same change each time": lambda n: [Call("insert", {"path": "a", "text": "b"}, f"Shows {word(n)}")],
}


@pytest.mark.parametrize("sentence", SENTENCES)
def test_the_same_is_said_only_of_what_is_the_same(sentence):
    story = drive([call for n in range(20) for call in SENTENCES[sentence](n)])
    for number in (story.advised[-1], story.refusal):
        assert re.search(sentence, story.verdicts[number].reason)


def test_one_answer_is_not_called_unchanged():
    reason = drive([read("a")] * 2, refuse_at=2).verdicts[2].reason
    assert reason == "read already ran once with the same arguments, and nothing new has come since"


def test_answers_that_differ_in_the_users_own_noise_are_not_called_unchanged():
    calls = [shell("make", f"failed on worker {word(n)}") for n in range(3)]
    assert "beyond details" in drive(calls, tools={"exec": {"noise": [r"worker \w+"]}}).verdicts[3].reason


@pytest.mark.parametrize("answer", ["Error: the index is locked", "Tool search not found"])
def test_allowing_a_loop_of_varied_calls_frees_their_repeats_too(answer):
    chat, tries = chat_under(), [Call("search", {"q": word(n)}, answer, True) for n in range(6)]
    assert drive(tries, chat=chat).refused
    assert chat.allow()
    assert drive([tries[-1]] * 30, chat=chat).refused == []


def test_calls_that_are_like_no_other_are_not_read():
    """This is what keeps most calls cheap."""
    chat = chat_under()
    orders = [Call("get_order", {"order_id": f"W{n}"}, "order line\n" * 9 * n) for n in range(1, 9)]
    drive([*orders, *(shell(f"cat {word(n)}.py | head", "source\n" * 9 * n) for n in range(15, 20))], chat=chat)
    entries = chat._guard._store.read(chat._key).entries
    assert {fact for entry in entries for fact in vars(entry.answer)} == {"no_such_tool"}
    assert not any("aim" in vars(entry.call) or "effect" in vars(entry.call) for entry in entries)
