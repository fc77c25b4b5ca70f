"""Asking again, through a real proxy at its defaults, on the real SDKs. The provider rejects an invalid history."""

import json
from dataclasses import replace

import pytest

from tests.proxy.agents import AGENTS, CHANT, LOOP, READ, WITH_HISTORY, ChainedAgent, ChatAgent, MessagesAgent
from tests.proxy.provider import Says

ENDED = "[headway] The turn was ended: "
STRONGER = '[rescue]\nmodel = "big"\n'
FOUND = "The read tool says that a.txt does not exist."
LOOK = replace(READ, text="Let me look.")
SEARCH = Says(calls=[("search", {"path": "src"})])
each_agent = pytest.mark.parametrize("kind", AGENTS)
each_with_history = pytest.mark.parametrize("kind", WITH_HISTORY)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


def with_two_tools(kind, url, **more):
    agent = kind(url, **more)
    agent.tools = ("read", "search")
    return agent


def offered(seen):
    return [tool.get("function", tool)["name"] for tool in seen.body.get("tools", ())]


def history(seen):
    return seen.body.get("messages") or seen.body["input"]


def resumes_without_the_proxy(provider, agent):
    provider.play()
    agent.url = provider.url
    return agent.turn() == "Done." and "did not run" not in json.dumps(agent.history)


@each_with_history
@streamed_or_not
class TestTheLadder:
    def test_a_model_that_heeds_a_refusal(self, provider, proxy, kind, stream):
        provider.play(READ, READ, LOOK, replace(SEARCH, text="Then elsewhere."))
        agent = with_two_tools(kind, proxy.url, stream=stream)
        assert (agent.turn(), [args["path"] for args in agent.ran]) == ("Done.", ["a.txt", "a.txt", "src"])
        held, again, after = provider.seen[2:]
        assert history(again)[: len(history(held))] == history(held)
        assert "Let me look." in json.dumps(history(again)) and "did not run" in again.results[-1]
        assert offered(again) == ["read", "search"]
        assert b"did not run" not in after.data
        assert resumes_without_the_proxy(provider, agent)

    def test_a_model_that_does_without_the_tool(self, provider, proxy, kind, stream):
        provider.play(READ, READ, READ, READ, SEARCH)
        agent = with_two_tools(kind, proxy.url, stream=stream)
        assert (agent.turn(), len(agent.ran)) == ("Done.", 3)
        assert [offered(seen) == ["search"] for seen in provider.seen] == [False] * 4 + [True, False]
        assert history(provider.seen[4]) == history(provider.seen[2])
        assert resumes_without_the_proxy(provider, agent)

    def test_a_model_that_heeds_nothing_gives_its_account(self, provider, proxy, kind, stream):
        provider.play(*[LOOK] * 30, toolless=Says(FOUND, thinking="To sum up."))
        agent = with_two_tools(kind, proxy.url, stream=stream)
        assert (agent.turn().startswith(f"Let me look.\n\n{FOUND}\n\n{ENDED}"), len(agent.ran)) == (True, 2)
        assert [seen.has_tools for seen in provider.seen] == [True] * 5 + [False]
        assert offered(provider.seen[-1]) == ["read", "search"]
        assert resumes_without_the_proxy(provider, agent)

    def test_text_that_was_streamed_stays_and_the_usage_is_of_one_response(self, provider, proxy, kind, stream):
        provider.play(READ, READ, LOOK, replace(LOOK, text="Once more."), FOUND)
        agent = with_two_tools(kind, proxy.url, stream=stream)
        assert agent.turn() == (f"Let me look.\n\n{FOUND}" if stream else FOUND)
        counts = agent.last.usage.model_dump()
        assert counts.get("input_tokens", counts.get("prompt_tokens")) == 100

    def test_reasoning_does_not_keep_it_from_climbing(self, provider, proxy, kind, stream):
        provider.play(*(replace(says, thinking=f"Try {at}.") for at, says in enumerate([READ] * 4 + [SEARCH])))
        options = {"thinking": {"type": "adaptive"}} if kind is MessagesAgent else {}
        agent = with_two_tools(kind, proxy.url, stream=stream, **options)
        assert (agent.turn(), [args["path"] for args in agent.ran]) == ("Done.", ["a.txt", "a.txt", "src"])
        assert "Try 2." in json.dumps(history(provider.seen[3]))
        assert resumes_without_the_proxy(provider, agent)

    def test_the_other_calls_of_a_response_that_is_held_back_get_a_result(self, provider, proxy, kind, stream):
        provider.play(READ, READ, Says(calls=[*READ.calls, *SEARCH.calls]), SEARCH)
        agent = with_two_tools(kind, proxy.url, stream=stream, tool=str)
        assert (agent.turn(), len(agent.ran)) == ("Done.", 3)
        assert ["another call" in result for result in provider.seen[3].results[2:]] == [False, True]

    def test_surplus_copies_are_left_out(self, provider, proxy, kind, stream):
        provider.play(Says(calls=[*READ.calls * 6, *SEARCH.calls]))
        agent = with_two_tools(kind, proxy.url, stream=stream)
        assert (agent.turn(), [args["path"] for args in agent.ran]) == ("Done.", ["a.txt"] * 4 + ["src"])
        assert len(provider.seen) == 2

    def test_healthy_work_costs_no_request(self, provider, proxy, kind, stream):
        provider.play(*(Says("Next.", [("read", {"path": name})]) for name in "abcdef"))
        agent = kind(proxy.url, stream=stream, tool=str)
        assert (agent.turn(), len(provider.seen)) == ("Done.", 7)


@each_with_history
def test_a_stream_that_goes_round_in_calls_is_hung_up_on(provider, proxy, kind):
    provider.play(Says(calls=READ.calls * 200, pause_after=100))
    agent = kind(proxy.url)
    assert (agent.turn(), len(agent.ran)) == ("Done.", 4)
    assert provider.seen[0].hung_up.wait(30)


@streamed_or_not
@pytest.mark.parametrize("options", [(), ("--refuse", "always")])
def test_a_history_that_the_provider_holds_is_not_asked_again_but_ends_well(provider, proxies, stream, options):
    provider.play(*LOOP, toolless=FOUND)
    agent = ChainedAgent(proxies(*options).url, stream=stream)
    assert (agent.turn().startswith(f"{FOUND}\n\n{ENDED}"), len(agent.ran)) == (True, 2 if options else 4)
    assert resumes_without_the_proxy(provider, agent)


@pytest.mark.parametrize("kind", [ChatAgent, ChainedAgent])
@pytest.mark.parametrize(
    "reply",
    [
        '<tool_call>[{"name": "read", "arguments": {"path": "a.txt"}}]</tool_call>',
        'I will try again:\n```json\n{"name": "read", "arguments": {"path": "a.txt"}}\n```',
        'read(path="a.txt")',
        " ",
    ],
)
def test_a_call_written_out_as_text_gives_the_plain_ending(provider, proxy, kind, reply):
    provider.play(*LOOP, toolless=reply)
    assert kind(proxy.url).turn().startswith(ENDED)


@pytest.mark.parametrize("reply", [READ, Says(CHANT), Says(raw=(429, {}, b"{}"))], ids=["call", "chant", "error"])
def test_so_does_any_other_failure(provider, proxy, reply):
    provider.play(*LOOP, toolless=reply)
    assert ChatAgent(proxy.url).turn().startswith(ENDED)


def test_one_account_in_a_turn(provider, proxy):
    provider.play(*LOOP, toolless=FOUND)
    agent = MessagesAgent(proxy.url)
    assert FOUND in agent.turn()
    assert agent.turn("Stop hook feedback:\nGo on.").startswith(ENDED)
    assert agent.turn("<task-notification>It ended.").startswith(ENDED)
    assert FOUND in agent.turn()


@each_with_history
def test_a_stronger_model_has_the_rest_of_the_turn(provider, proxies, kind):
    provider.play(*[READ] * 4, Says(calls=[("read", {"path": "b.txt"})]))
    agent = kind(proxies(policy=STRONGER).url)
    assert (agent.turn(), agent.turn(), len(agent.ran)) == ("Done.", "Done.", 3)
    assert [seen.body["model"] for seen in provider.seen] == ["m"] * 4 + ["big"] * 2 + ["m"]


def test_it_takes_over_a_history_that_the_provider_holds_at_the_next_request(provider, proxies):
    provider.play(*[READ] * 5, Says(calls=[("read", {"path": "b.txt"})]))
    agent = ChainedAgent(proxies("--refuse", "always", policy=STRONGER).url)
    assert (agent.turn(), agent.turn(), len(agent.ran)) == ("Done.", "Done.", 3)
    assert [seen.body["model"] for seen in provider.seen] == ["m"] * 5 + ["big"] * 2 + ["m"]
    assert "turn is ended" not in provider.seen[5].results[-1]


def test_a_stronger_model_that_loops_too_sums_up(provider, proxies):
    provider.play(*LOOP, toolless=FOUND)
    assert ChatAgent(proxies(policy=STRONGER).url).turn().startswith(FOUND)
    assert [seen.body["model"] for seen in provider.seen] == ["m"] * 4 + ["big"] * 5


def test_a_spent_budget_buys_no_stronger_model(provider, proxies):
    provider.play(*(Says(calls=[("read", {"path": name})]) for name in "abcdefghijkl"))
    agent = ChatAgent(proxies(policy=STRONGER + "[budget]\ncalls = 5").url, tool=str)
    assert ("budget" in agent.turn(), len(agent.ran)) == (True, 5)
    assert {seen.body["model"] for seen in provider.seen} == {"m"}


@each_with_history
@streamed_or_not
def test_an_advisor_is_asked_once_and_its_lines_are_the_refusal(provider, proxies, kind, stream):
    provider.play(*[READ] * 4, Says(calls=[("read", {"path": "b.txt"})]), *LOOP, toolless="Look in b.txt.")
    agent = kind(proxies(policy='[rescue]\nadvisor = "wise"').url, stream=stream, tool=lambda args: f"no {args}")
    assert (ENDED in agent.turn("Find the port."), agent.ran[2]) == (True, {"path": "b.txt"})
    (aside,) = [seen for seen in provider.seen if seen.body["model"] == "wise"]
    (question,) = history(aside)
    assert "tools" not in aside.body and "Find the port." in question["content"] and "a.txt" in question["content"]
    assert provider.seen[5].results[-1].endswith("Look in b.txt.")


@streamed_or_not
def test_an_advised_request_has_no_thinking_that_was_signed_over_another(provider, proxies, stream):
    provider.play(*[replace(READ, thinking="Once more.")] * 4, FOUND, toolless="Give up.")
    url = proxies(policy='[rescue]\nadvisor = "wise"').url
    assert MessagesAgent(url, stream=stream, thinking={"type": "adaptive"}).turn() == FOUND


@each_with_history
def test_a_responses_first_call_is_never_left_out_as_a_copy(provider, proxy, kind):
    provider.play(READ, READ, Says(calls=[*READ.calls, *SEARCH.calls, *READ.calls], thinking="Both."))
    agent = with_two_tools(kind, proxy.url, stream=False)
    assert agent.turn() == "Done." and resumes_without_the_proxy(provider, agent)
