import pytest

from tests.proxy.agents import AGENTS, CHANT, LOOP, READ, ChainedAgent, ChatAgent, MessagesAgent
from tests.proxy.provider import Says

ENDED = "[headway] The turn was ended: "
SUMMARY, STRONGER = "[rescue]\nsummary = true\n", '[rescue]\nmodel = "big"\n'
FOUND = "The read tool says that a.txt does not exist."
each_agent = pytest.mark.parametrize("kind", AGENTS)


def test_nothing_is_spent_unless_asked_for(provider, proxy):
    provider.play(*LOOP)
    ChatAgent(proxy.url).turn()
    assert [seen.body["model"] for seen in provider.seen] == ["m"] * 5


@each_agent
@pytest.mark.parametrize("stream", [True, False])
def test_the_person_gets_what_was_found(provider, proxies, kind, stream):
    provider.play(*LOOP, toolless=Says(FOUND, thinking="To sum up."))
    agent = kind(proxies(policy=SUMMARY).url, stream=stream)
    assert agent.turn().startswith(f"{FOUND}\n\n{ENDED}")
    assert [seen.has_tools for seen in provider.seen] == [True] * 5 + [False]
    provider.play()
    agent.url = provider.url
    assert agent.turn() == "Done."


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
def test_a_call_written_out_as_text_gives_the_plain_ending(provider, proxies, kind, reply):
    provider.play(*LOOP, toolless=reply)
    assert kind(proxies(policy=SUMMARY).url).turn().startswith(ENDED)


@pytest.mark.parametrize("reply", [READ, Says(CHANT), Says(raw=(429, {}, b"{}"))], ids=["call", "chant", "error"])
def test_so_does_any_other_failure(provider, proxies, reply):
    provider.play(*LOOP, toolless=reply)
    assert ChatAgent(proxies(policy=SUMMARY).url).turn().startswith(ENDED)


def test_one_summary_in_a_turn(provider, proxies):
    provider.play(*LOOP, toolless=FOUND)
    agent = MessagesAgent(proxies(policy=SUMMARY).url)
    assert FOUND in agent.turn()
    assert agent.turn("Stop hook feedback:\nGo on.").startswith(ENDED)
    assert agent.turn("<task-notification>It ended.").startswith(ENDED)
    assert FOUND in agent.turn()


@each_agent
def test_a_stronger_model_has_the_rest_of_the_turn(provider, proxies, kind):
    provider.play(*[READ] * 5, Says(calls=[("read", {"path": "b.txt"})]))
    agent = kind(proxies("--refuse", "always", policy=STRONGER).url)
    assert (agent.turn(), agent.turn(), len(agent.ran)) == ("Done.", "Done.", 3)
    assert [seen.body["model"] for seen in provider.seen] == ["m"] * 5 + ["big"] * 2 + ["m"]
    assert "turn is ended" not in provider.seen[5].results[-1]


def test_a_stronger_model_that_loops_too_sums_up(provider, proxies):
    provider.play(*LOOP, toolless=FOUND)
    assert ChatAgent(proxies(policy=STRONGER + "summary = true").url).turn().startswith(FOUND)
    assert [seen.body["model"] for seen in provider.seen] == ["m"] * 5 + ["big"] * 6


def test_a_spent_budget_buys_no_stronger_model(provider, proxies):
    provider.play(*(Says(calls=[("read", {"path": name})]) for name in "abcdefghijkl"))
    agent = ChatAgent(proxies("--refuse", "always", policy=STRONGER + "[budget]\ncalls = 5").url, tool=str)
    assert ("budget" in agent.turn(), len(agent.ran)) == (True, 5)
    assert {seen.body["model"] for seen in provider.seen} == {"m"}
