"""Loops and healthy work, through a real proxy, on the real SDKs. It never asks again here: see test_rescue.py."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, pairwise

import pytest

from tests.proxy.agents import (
    AGENTS,
    CHANT,
    LOOP,
    NO_ASKING,
    READ,
    WITH_HISTORY,
    ChainedAgent,
    ChatAgent,
    MessagesAgent,
    ResponsesAgent,
)
from tests.proxy.provider import Says
from tests.proxy.running import PATIENT
from tests.stores.servers import RedisServer

ENDED = "[headway] The turn was ended: "
THOUGHTFUL = [replace(READ, thinking="Perhaps it is there now.")] * 30
ADAPTIVE = {"type": "adaptive"}
each_agent = pytest.mark.parametrize("kind", AGENTS)
each_with_history = pytest.mark.parametrize("kind", WITH_HISTORY)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


@pytest.fixture
def proxies(proxies):
    return lambda *options, policy="": proxies(*options, policy=f"{policy}\n{NO_ASKING}")


def history(seen):
    return seen.body.get("messages") or seen.body["input"]


def advised(seen):
    return ["[headway]" in result for result in seen.results]


@each_agent
@streamed_or_not
class TestEveryApi:
    def test_a_loop_is_advised_and_ended_and_the_next_turn_works(self, provider, proxy, kind, stream):
        provider.play(*[replace(READ, text="Let me look.")] * 30)
        agent = kind(proxy.url, stream=stream)
        answer = agent.turn()
        assert ENDED in answer and "read" in answer
        assert len(agent.ran) == 4
        assert advised(provider.asked[-1]) == [False, True, True, True]
        assert not [result for result in provider.asked[-1].results if "did not run" in result]
        assert "100" in agent.last.usage.model_dump_json()
        provider.play(READ)
        assert agent.turn() == "Done."
        assert advised(provider.asked[-1])[:4] == [False, True, True, True]

    def test_a_refused_call_does_not_run_and_the_model_sees_its_own_call(self, provider, proxies, kind, stream):
        provider.play(*LOOP)
        agent = kind(proxies("--refuse", "always").url, stream=stream)
        assert agent.turn().startswith(ENDED)
        assert len(agent.ran) == 2
        assert ["did not run" in result for result in provider.asked[-1].results] == [False, False, True, True]
        assert b"headway_refused" not in provider.asked[-1].data

    def test_of_parallel_calls_only_the_repeat_is_refused(self, provider, proxies, kind, stream):
        provider.play(READ, READ, Says("Both.", [*READ.calls, ("read", {"path": "b.txt"})]))
        agent = kind(proxies("--refuse", "always").url, stream=stream, tool=lambda args: f"text of {args}")
        assert agent.turn() == "Done."
        assert [args["path"] for args in agent.ran] == ["a.txt", "a.txt", "b.txt"]
        assert ["did not run" in result for result in provider.asked[-1].results] == [False, False, True, False]

    def test_healthy_work_is_left_alone(self, provider, proxy, kind, stream):
        steps = [
            Says("Next.", [("read", {"path": f"{name}.py"}), ("read", {"path": f"{name}.md"})]) for name in "abcdefgh"
        ]
        provider.play(*steps)
        agent = kind(proxy.url, stream=stream, tool=lambda args: f"the text of {args['path']}")
        assert (agent.turn(), len(agent.ran)) == ("Done.", 16)
        assert not any(advised(provider.asked[-1]))

    def test_reasoning_never_makes_a_history_invalid(self, provider, proxies, kind, stream):
        provider.play(*THOUGHTFUL)
        agent = kind(proxies("--refuse", "always").url, stream=stream)
        assert ENDED in agent.turn()
        assert len(agent.ran) == 2
        provider.play(THOUGHTFUL[0])
        agent.url = provider.url  # The proxy is taken away.
        assert agent.turn("Try another way.") == "Done."


@each_with_history
def test_each_request_extends_the_last(provider, proxies, kind):
    agent, asked = kind(proxies("--refuse", "always").url), []
    for _ in range(2):
        provider.play(*LOOP)
        assert ENDED in agent.turn()
        asked += map(history, provider.asked)
    assert len(asked) == 10
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(asked))


def test_news_from_a_call_that_could_not_be_refused_counts(provider, proxy):
    answers = iter(["locked", "locked", "open: one reader", "closed by its owner", "moved elsewhere", "deleted"])
    provider.play(*[READ] * 6)
    assert ChatAgent(proxy.url, tool=lambda args: next(answers)).turn() == "Done."


@pytest.mark.parametrize(
    ("kind", "block"), [(ChatAgent, "text"), (ResponsesAgent, "input_text"), (MessagesAgent, "text")]
)
def test_advice_is_one_more_block_of_a_result_that_has_blocks(provider, proxy, kind, block):
    provider.play(READ, READ)
    kind(proxy.url, tool=lambda args: [{"type": block, "text": "nothing"}]).turn()
    assert provider.asked[-1].results[1].startswith("nothing\n[headway] ")


def test_a_picture_after_a_result_is_part_of_it(provider, proxy):
    class Looking(ChatAgent):
        def answer(self, results):
            super().answer(results)
            picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + next(self.screens) * 2000}}
            self.history.append({"role": "user", "content": [{"type": "text", "text": "The screen:"}, picture]})

    for screens, is_ended in [("ABCDEFGH", False), ("AAAAAAAA", True)]:
        provider.play(*[READ] * 8)
        agent = Looking(proxy.url, tool=lambda args: "See the picture.")
        agent.screens = iter(screens)
        assert (ENDED in agent.turn()) == is_ended


class TestSignedThinking:
    def test_no_request_is_edited(self, provider, proxies):
        provider.play(*THOUGHTFUL)
        agent = MessagesAgent(proxies("--refuse", "always").url, thinking=ADAPTIVE)
        assert ENDED in agent.turn()
        assert history(provider.asked[-1]) == agent.history[:-1]
        assert "This call did not run" in json.dumps(agent.history[5])  # The model reads it in the renamed call.

    def test_requests_are_edited_where_the_client_lets_the_provider_drop_thinking(self, provider, proxy):
        provider.play(*THOUGHTFUL)
        MessagesAgent(
            proxy.url, thinking=ADAPTIVE | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        ).turn()
        assert any(advised(provider.asked[-1]))

    def test_or_where_the_user_says_so(self, provider, proxies):
        provider.play(*LOOP)
        MessagesAgent(proxies("--edit", "always").url, thinking=ADAPTIVE).turn()
        assert any(advised(provider.asked[-1]))

    @streamed_or_not
    def test_a_model_that_starts_to_think_unasked_after_advice(self, provider, proxy, stream):
        provider.play(READ, READ, Says("Another.", [("read", {"path": "b"})], "Hm."), Says("Done.", thinking="So."))
        agent = MessagesAgent(proxy.url, stream=stream)
        assert agent.turn() == "Done."
        agent.url = provider.url
        assert agent.turn() == "Done."

    @pytest.mark.parametrize("kind", [MessagesAgent, ResponsesAgent])
    def test_it_is_not_cut(self, provider, proxy, kind):
        provider.play(Says("The answer.", thinking=CHANT))
        agent = kind(proxy.url)
        assert (agent.turn(), agent.turn()) == ("The answer.", "Done.")


@pytest.mark.parametrize(
    ("output", "is_ended"), [("Wall time: 5.0 seconds\nOutput:\n", False), ("no such session", True)]
)
def test_codex_may_sit_out_a_silent_command_but_not_a_missing_one(provider, proxy, output, is_ended):
    provider.play(*[Says(calls=[("write_stdin", {"session_id": 1, "chars": ""})])] * 30)
    agent = ResponsesAgent(proxy.url, headers={"thread-id": "t", "x-codex-turn-metadata": '{"turn_id": "1"}'})
    agent.run = lambda name, args: output
    assert (ENDED in agent.turn()) == is_ended


def test_edit_never_still_ends_a_loop(provider, proxies):
    provider.play(*LOOP)
    agent = ChatAgent(proxies("--edit", "never").url)
    assert ENDED in agent.turn()
    assert history(provider.asked[-1]) == agent.history[:-1]


def test_observing_changes_nothing(provider, proxies):
    proxy = proxies("--refuse", "always", policy='mode = "observe"')
    provider.play(*[READ] * 7, CHANT)
    agent = ChatAgent(proxy.url)
    assert (agent.turn(), len(agent.ran), any(advised(provider.asked[-1]))) == (CHANT, 7, False)
    assert 'kind="stop",observed="true",rule="generic_repeat"} 1' in proxy.get("/headway/metrics")


class TestText:
    @each_with_history
    @pytest.mark.parametrize(
        "says", [Says(CHANT), Says(calls=[("read", {"path": " " * 20000})])], ids=["text", "arguments"]
    )
    def test_it_is_cut_and_the_model_hung_up_on(self, provider, proxy, kind, says):
        provider.play(replace(says, pause_after=300))
        agent = kind(proxy.url)
        answer = agent.turn()
        assert ENDED in answer and len(answer) < 4000 and not agent.ran
        assert provider.seen[0].hung_up.wait(30)
        agent.url = provider.url
        assert agent.turn() == "Done."

    @pytest.mark.parametrize("kind", [ChatAgent, ResponsesAgent])
    def test_so_is_reasoning(self, provider, proxy, kind):
        provider.play(Says("Too late.", thinking=CHANT, sealed=False, pause_after=300))
        agent = kind(proxy.url)
        assert agent.turn().startswith(ENDED)
        assert agent.turn() == "Done."

    def test_a_cut_call_that_reasoning_needs_is_refused_in_place(self, provider, proxies):
        provider.play(Says(calls=[("read", {"path": " " * 20000})], thinking="A path.", pause_after=300))
        agent = ResponsesAgent(proxies("--refuse", "always").url, headers={"x-headway-conversation": "c"})
        assert (agent.turn().startswith(ENDED), agent.ran, len(provider.seen)) == (True, [], 1)
        agent.url = provider.url
        assert agent.turn() == "Done."

    def test_a_response_that_the_provider_is_to_keep_is_not_cut(self, provider, proxy):
        provider.play(CHANT)
        agent = ChainedAgent(proxy.url)
        assert (agent.turn(), agent.turn()) == (CHANT, "Done.")

    @each_with_history
    @streamed_or_not
    def test_a_host_that_keeps_nudging_is_answered_without_the_model(self, provider, proxy, kind, stream):
        provider.play(*["Still waiting."] * 30)
        agent = kind(proxy.url, stream=stream)
        answers = [agent.turn(), *(agent.turn("Stop hook feedback:\nGo on.") for _ in range(8))]
        assert [ENDED in answer for answer in answers] == [False] * 6 + [True] * 3
        assert len(provider.seen) == 6
        assert agent.turn("What is the state?") == "Still waiting."

    def test_the_same_nudged_job_may_run_again_and_be_retried(self, provider, proxy):
        for _ in range(2):
            provider.play(*["Still waiting."] * 30)
            agent = ChatAgent(proxy.url, key="one job")
            agent.turn()
            for _ in range(8):
                assert agent.turn("Stop hook feedback:\nGo on.") == "Still waiting."
                del agent.history[2:]
            assert ENDED in [agent.turn("Stop hook feedback:\nGo on.") for _ in range(6)][-1]

    def test_a_response_that_was_cut_can_be_asked_for_again(self, provider, proxy):
        provider.play(READ, CHANT, "Better.")
        agent = ChatAgent(proxy.url)
        assert ENDED in agent.turn()
        agent.history.pop()
        assert agent.step() == "Better."

    def test_one_prefilled_request_may_be_sent_any_number_of_times(self, provider, proxy):
        provider.play(CHANT, *["Yes."] * 8)
        agent, answers = MessagesAgent(proxy.url), []
        for _ in range(9):
            agent.history = [{"role": "user", "content": "Is it up?"}, {"role": "assistant", "content": "Answer:"}]
            answers.append(agent.step())
        assert answers[1:] == ["Yes."] * 8


class TestConversations:
    def test_a_stopped_turn_can_be_rewound(self, provider, proxy):
        provider.play(*[READ] * 5, "Another way.")
        agent = ChatAgent(proxy.url)
        assert ENDED in agent.turn()
        del agent.history[3:]
        assert agent.step() == "Another way."

    def test_one_prompt_from_many_users_is_many_conversations(self, provider, proxy):
        provider.play(*[READ] * 16)
        agents = [ChatAgent(proxy.url, key="shared") for _ in range(8)]
        for agent in agents:  # They share an example, call id and all.
            call = {"id": "example", "type": "function", "function": {"name": "read", "arguments": "{}"}}
            agent.history += [{"role": "user", "content": "Show me."}, {"role": "assistant", "tool_calls": [call]}]
            agent.answer([("example", "so")])
            agent.history += [{"role": "assistant", "content": "So."}, {"role": "user", "content": "Do the job."}]
        assert [agent.step() for _ in range(2) for agent in agents] == [None] * 16
        assert not any(any(advised(seen)) for seen in provider.asked)

    @pytest.mark.parametrize(
        "other", [{"key": "another"}, {"headers": {"x-headway-conversation": "c", "x-headway-agent": "child"}}]
    )
    def test_another_key_or_agent_shares_nothing(self, provider, proxy, other):
        given = {"key": f"key for {other}", "headers": {"x-headway-conversation": "c"}}
        provider.play(*LOOP)
        agents = ChatAgent(proxy.url, **given), ChatAgent(proxy.url, **given | other)
        for agent in agents:
            agent.history.append({"role": "user", "content": "Do the job."})
        ends = [agent.step() for _ in range(5) for agent in agents]
        assert [end is not None for end in ends] == [False] * 8 + [True] * 2

    def test_a_server_that_gives_every_call_one_id(self, provider, proxy):
        for _ in range(2):
            provider.play(*[replace(READ, id="call_0")] * 30)
            agent = ChatAgent(proxy.url, key="one id")
            assert (ENDED in agent.turn(), len(agent.ran)) == (True, 4)
            assert advised(provider.asked[-1]) == [False, True, True, True]

    def test_a_request_sent_again_is_no_repeat(self, provider, proxies):
        provider.play(*LOOP)
        agent = ChatAgent(proxies("--refuse", "always").url)
        agent.history.append({"role": "user", "content": "Do the job."})
        agent.step()
        for _ in range(8):
            assert agent.ask()[1][0][1] == "read"
            agent.history.pop()

    def test_a_request_for_a_summary_is_never_answered_with_the_stop(self, provider, proxy):
        provider.play(*[READ] * 5, "The summary.")
        agent = MessagesAgent(proxy.url)
        assert ENDED in agent.turn()
        assert agent.turn("CRITICAL: Respond with TEXT ONLY. Sum up.") == "The summary."

    def test_news_from_the_host_lifts_a_stop(self, provider, proxy):
        provider.play(*[READ] * 6)
        agent = MessagesAgent(proxy.url)
        assert ENDED in agent.turn()
        assert agent.turn("<system-reminder>\n<task-notification>The build is done.") == "Done."
        assert len(agent.ran) == 5

    @each_with_history
    def test_a_proxy_that_lost_its_store_catches_up_from_the_history(self, provider, proxies, kind):
        provider.play(*LOOP)
        agent = kind(proxies("--refuse", "always").url)
        agent.history.append({"role": "user", "content": "Do the job."})
        for _ in range(3):
            agent.step()
        agent.url = proxies("--refuse", "always", "--max-body-mb", "1").url
        assert agent.step() is None
        assert (ENDED in agent.step(), len(agent.ran)) == (True, 2)

    def test_a_loop_that_the_agent_left_before_the_proxy_came_is_not_held_against_it(self, provider, proxy):
        provider.play(*[READ] * 6, *[Says(calls=[("read", {"path": name})]) for name in "bc"])
        agent = ChatAgent(provider.url, tool=str)
        agent.history.append({"role": "user", "content": "Do the job."})
        for _ in range(7):
            agent.step()
        agent.url = proxy.url
        assert (agent.step(), agent.step()) == (None, "Done.")

    @pytest.mark.parametrize("headers", [None, {"x-headway-conversation": "c"}])
    def test_work_that_went_round_the_proxy_is_not_missed(self, provider, proxies, headers):
        provider.play(*(step for name in "bcdef" for step in (READ, Says(calls=[("edit", {"new": name})]))))
        agent = ChatAgent(proxies("--refuse", "always").url, headers=headers)
        agent.run = lambda name, args: agent.ran.append(name) or ("a failing test" if name == "read" else "ok")
        agent.history.append({"role": "user", "content": "Do the job."})
        for url in [agent.url, provider.url] * 5:
            agent.url = url
            agent.step()
        assert agent.ran == ["read", "edit"] * 5

    def test_many_at_once(self, provider, proxy):
        provider.play(*[READ] * 200)
        agents = [ChatAgent(proxy.url, key="many") for _ in range(10)]
        with ThreadPoolExecutor(10) as pool:
            assert all(ENDED in answer for answer in pool.map(ChatAgent.turn, agents))
        assert [len(agent.ran) for agent in agents] == [4] * 10


def test_replicas_share_redis_and_outlive_it(provider, own_proxy, tmp_path):
    with RedisServer(tmp_path) as redis:
        replicas, turns = [own_proxy("--store", redis.url + PATIENT, policy=NO_ASKING) for _ in range(2)], count()
        for kind in AGENTS:
            provider.play(*LOOP)
            agent = kind(replicas[0].url)

            def balance(args, agent=agent):
                agent.url = replicas[1 - next(turns) % 2].url
                return "no such file"

            agent.tool = balance
            assert ENDED in agent.turn()
            assert advised(provider.asked[-1]) == [False, True, True, True]
            stored = b"".join(key + redis.ask("DUMP", key) for key in redis.ask("KEYS", "*"))
            assert agent.key.encode() not in stored
    provider.play(READ)
    assert agent.turn() == "Done."
    assert agent.key not in replicas[0].log + replicas[1].log
