"""The history in a request is the truth, whatever its ids are and whatever has been stored."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest

from tests import needs
from tests.proxy.agents import (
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
from tests.proxy.provider_apis import Chat
from tests.proxy.running import PATIENT
from tests.proxy.test_loops import ENDED, advised
from tests.proxy.test_passing_on import CHAT, looping, post
from tests.stores.servers import RedisServer, until

PAGES = [Says(calls=[("read", {"path": "next page"})])] * 25
WORDS = [f"{a}{b}{c}ing" for a in "bdkrs" for b in "aeiou" for c in "lm"]


def asked(agent, prompt="Do the job."):
    agent.history.append({"role": "user", "content": prompt})
    return agent


def reading(name, id=None):
    return Says(calls=[("read", {"path": name})], id=id)


@pytest.mark.parametrize("kept", [0, 12])
class TestIdsThatComeBackChanged:
    def agent(self, url, kept, **more):
        class Changing(ChatAgent):
            def answer(self, results):
                for call in self.history[-1]["tool_calls"]:
                    call["id"] = call["id"][:kept]
                super().answer([(id[:kept], result) for id, result in results])

        return Changing(url, **more)

    def test_a_loop_is_ended(self, provider, proxy, kept):
        provider.play(*LOOP)
        agent = self.agent(proxy.url, kept, headers={"x-headway-conversation": "c"})
        assert (ENDED in agent.turn(), len(agent.ran)) == (True, 2)

    def test_paging_is_not(self, provider, proxy, kept):
        provider.play(*PAGES)
        words = iter(WORDS)
        agent = self.agent(
            proxy.url, kept, headers={"x-headway-conversation": "c"}, tool=lambda args: f"All about {next(words)}."
        )
        assert (agent.turn(), len(agent.ran)) == ("Done.", 25)


class TestNumberedIds:
    def test_two_runs_of_one_prompt_do_not_mix(self, provider, proxy):
        key, words = uuid4().hex, iter(WORDS)
        stuck, healthy = ChatAgent(proxy.url, key=key), ChatAgent(proxy.url, key=key, tool=lambda args: next(words))
        provider.play(*(replace(READ, id=f"functions.read:{step}") for step in range(6) for _ in range(2)))
        asked(stuck), asked(healthy)
        ends = [(stuck.step(), healthy.step()) for _ in range(3)]
        assert [(a is not None, b is not None) for a, b in ends] == [(False, False)] * 2 + [(True, False)]
        assert not any(advised(provider.asked[-1]))

    def test_a_later_run_is_not_given_an_earlier_ones_advice(self, provider, proxy):
        key = uuid4().hex
        for names in ("aa", "ab"):
            provider.play(*(reading(name, f"call_{step}") for step, name in enumerate(names)))
            ChatAgent(proxy.url, key=key).turn()
            assert any(advised(provider.asked[-1])) == (names == "aa")

    def test_nor_do_runs_that_are_alike_in_everything_on_redis(self, provider, own_proxy, tmp_path):
        with RedisServer(tmp_path) as redis:
            proxy = own_proxy("--store", redis.url + PATIENT)
            provider.play(*[replace(READ, id="call_0")] * 200)
            agents = [ChatAgent(proxy.url, key="alike") for _ in range(6)]
            with ThreadPoolExecutor(6) as pool:
                assert all(ENDED in answer for answer in pool.map(ChatAgent.turn, agents))
        assert [len(agent.ran) for agent in agents] == [2] * 6


def test_a_conversation_with_no_name_keeps_one_id_from_turn_to_turn(provider, own_proxy, tmp_path):
    agent = ChatAgent(own_proxy("--store", f"sqlite:///{tmp_path}/state.db{PATIENT}").url)
    for prompt in ("Do the job.", "Try again."):
        provider.play(*LOOP)
        assert ENDED in agent.turn(prompt)
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        assert database.execute("SELECT count(*) FROM conversations WHERE key NOT LIKE 'proxy/%'").fetchone() == (1,)


def test_no_secret_of_a_loop_is_stored(provider, own_proxy, tmp_path):
    provider.play(*[Says(calls=[("read", {"command": "API_KEY=hunter2hunter2 ./deploy.sh"})])] * 30)
    url = own_proxy("--store", f"sqlite:///{tmp_path}/state.db{PATIENT}").url
    assert ENDED in ChatAgent(url, tool=lambda args: "Rejected: token=hunter2hunter2").turn()
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("state.db*"))
    assert b"deploy.sh" in stored and b"hunter2" not in stored


def test_two_requests_at_once_under_one_name_are_each_judged_by_their_own_history(provider, proxy):
    key, name = uuid4().hex, {"x-headway-conversation": "c"}
    healthy, stuck = (ChatAgent(proxy.url, key=key, headers=name) for _ in range(2))
    healthy.history, stuck.history = (looping(CHAT, runs)["messages"] for runs in (1, 2))
    needs.module(healthy.sdk)  # In a thread, a missing one would not skip the test.
    provider.play(replace(READ, pause_after=1), *[READ] * 2)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(healthy.step)
        try:
            until(lambda: provider.seen and provider.seen[0].paused.is_set())
            assert ENDED in stuck.step()
        finally:
            provider.go_on.set()
        assert (answer.result(), len(healthy.ran)) == (None, 1)


def test_a_replay_announces_nothing_twice(provider, own_proxy):
    provider.play(*LOOP)
    agent = asked(ChatAgent(provider.url))
    for _ in range(4):
        agent.step()
    agent.url = (proxy := own_proxy()).url
    assert ENDED in agent.step()
    counts = [line for line in proxy.get("/headway/metrics").splitlines() if line.startswith("headway_interv")]
    assert [line[-2:] for line in counts] == [" 1", " 1"]  # The last result's advice, and the stop.


class TestWhoSpoke:
    @pytest.mark.parametrize("kind", WITH_HISTORY)
    def test_a_person_straight_after_a_result_begins_a_turn(self, provider, proxies, kind):
        provider.play(*map(reading, WORDS))
        agent = asked(kind(proxies(policy="[budget]\ncalls = 3").url, tool=str))
        for prompt in ("Now the tests.", "Now the docs.", "And the rest."):
            assert [agent.step() for _ in range(2)] == [None, None]
            asked(agent, prompt)

    def test_so_does_one_beside_the_results_after_a_stop(self, provider, proxy):
        provider.play(*[READ] * 5)
        agent = MessagesAgent(proxy.url)
        assert ENDED in agent.turn()
        agent.history.pop()
        agent.history[-1]["content"].append({"type": "text", "text": "It is there now."})
        assert (agent.step(), agent.step()) == (None, "Done.")

    def test_the_same_words_after_every_step_are_a_programs(self, provider, proxy):
        provider.play(*LOOP)
        agent = asked(ChatAgent(proxy.url))
        while agent.step() is None:
            asked(agent, f"Step {len(agent.ran)} of 50. Go on.")
        assert len(agent.ran) == 3

    @pytest.mark.parametrize("kind", WITH_HISTORY)
    def test_so_are_any_words_after_which_the_same_call_comes_again_and_again(self, provider, proxy, kind):
        provider.play(*LOOP)
        agent = asked(kind(proxy.url))
        while (answer := agent.step()) is None:
            asked(agent, f"Mind the {WORDS[len(agent.ran)]}.")
        assert (ENDED in answer, len(agent.ran)) == (True, 4)
        provider.play(READ)
        assert (agent.turn("It is there now."), len(agent.ran)) == ("Done.", 5)

    @pytest.mark.parametrize("names", ["abababababab", "aaaabbbbaaaa"])
    def test_but_a_person_may_steer_every_call(self, provider, proxy, names):
        provider.play(*map(reading, names))
        agent = ChatAgent(proxy.url)
        assert [asked(agent, f"Now {word}.").step() for word in WORDS[:12]] == [None] * 12
        assert len(provider.seen) == 12

    @pytest.mark.parametrize("kind", WITH_HISTORY)
    @pytest.mark.parametrize("headers", [None, {"x-headway-conversation": "c"}])
    @pytest.mark.parametrize("notes", [WORDS, ["Be brief."] * 50], ids=["different", "alike"])
    def test_a_note_that_is_gone_from_the_next_request_is_a_programs(self, provider, proxy, kind, headers, notes):
        provider.play(*LOOP)
        agent, answer = asked(kind(proxy.url, headers=headers)), None
        while answer is None:
            at = len(agent.history)
            answer = asked(agent, notes[len(agent.ran)]).step()
            del agent.history[at]
        assert (ENDED in answer, len(agent.ran)) == (True, 2)
        provider.play(READ)
        del agent.history[at:]
        assert asked(asked(agent, "It is there now."), notes[0]).step() is None

    @pytest.mark.parametrize(("program", "is_ended"), [("opencode/1.0", True), ("other/1.0", False)])
    def test_a_hosts_phrase_is_that_hosts_alone(self, provider, proxy, program, is_ended):
        provider.play(*[READ] * 5)
        agent = ChatAgent(proxy.url, headers={"User-Agent": program, "x-session-id": "s"})
        assert ENDED in agent.turn()
        assert (ENDED in agent.turn("What did we do so far?")) == is_ended

    def test_compaction_resets_nothing(self, provider, proxies):
        provider.play(*LOOP)
        agent = asked(MessagesAgent(proxies(policy=NO_ASKING).url, headers={"x-claude-code-session-id": "s"}))
        for _ in range(3):
            agent.step()
        agent.history = []
        assert ENDED in agent.turn("This session is being continued from a previous conversation.")
        assert len(agent.ran) == 2


def test_a_blank_custom_call_beside_the_function(provider, proxy):
    def streamed(name):
        events = list(Chat().events(Chat().whole(reading(name), {"model": "m"})))
        for event in events[1:-3]:
            event["choices"][0]["delta"]["tool_calls"][0]["custom"] = {"input": "", "name": ""}
        data = "".join(f"data: {json.dumps(event)}\n\n" for event in events[:-1]) + "data: [DONE]\n\n"
        return Says(raw=(200, {"Content-Type": "text/event-stream"}, data.encode()))

    provider.play(*map(streamed, WORDS[:8]))
    agent = ChatAgent(proxy.url, strict=False, tool=lambda args: "ok")
    assert (agent.turn(), len(agent.ran), any(advised(provider.asked[-1]))) == ("Done.", 8, False)


@pytest.mark.parametrize("stream", [True, False])
def test_a_request_that_failed_and_is_sent_again_keeps_the_turns_budget(provider, proxies, stream):
    provider.play(*(each for word in WORDS for each in (reading(word), Says(raw=(429, {}, b"{}")))))
    agent, answer = asked(ChatAgent(proxies(policy="[budget]\ntokens = 400").url, stream=stream, tool=str)), None
    while answer is None:
        with suppress(needs.module("openai").RateLimitError):
            answer = agent.step()
    assert (ENDED in answer, len(agent.ran)) == (True, 4)


def test_half_a_surrogate_pair_leaves_the_guard_on(provider, proxy):
    provider.play(READ)
    assert ENDED.encode() in post(proxy, CHAT, looping(CHAT, 4, "cut short \ud83d"))
    assert provider.seen[0].results[-1].startswith("cut short \ud83d\n\n[headway]")


@pytest.mark.parametrize("stream", [True, False])
def test_a_loop_whose_history_the_provider_holds_is_ended_as_soon(provider, proxy, stream):
    provider.play(*LOOP)
    agent = ChainedAgent(proxy.url, stream=stream)
    assert (ENDED in agent.turn(), len(agent.ran)) == (True, 4)
    provider.play()
    agent.url = provider.url
    assert agent.turn() == "Done."


def codex(thread, **more):
    return {"thread-id": thread, "x-codex-turn-metadata": '{"turn_id": "1"}', **more}


def opencode(session, **more):
    return {"User-Agent": "opencode/1", "x-session-id": session, **more}


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ({"x-headway-conversation": "c"}, {"x-headway-conversation": "c", "x-headway-agent": "a"}),
        ({"x-claude-code-session-id": "s"}, {"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"}),
        (codex("t"), codex("u", **{"x-codex-parent-thread-id": "t"})),
        (opencode("s"), opencode("u", **{"x-parent-session-id": "s"})),
    ],
)
def test_a_sub_agents_edit_is_its_parents_progress(provider, proxy, parent, child):
    key = uuid4().hex
    main, sub = (asked(ResponsesAgent(proxy.url, key=key, headers=headers)) for headers in (parent, child))
    sub.run = lambda name, args: "Updated."
    provider.play(*(each for word in WORDS[:6] for each in (READ, Says(calls=[("edit", {"new": word})]))))
    assert [agent.step() for _ in range(6) for agent in (main, sub)] == [None] * 12
    assert len(main.ran) == 6


def test_notes_of_the_first_format_still_open(provider, own_proxy, tmp_path):
    """The sample was written by the commit that it names. It is never to be remade."""
    sample = json.loads(Path(__file__).with_name("notes_1.json").read_text())
    proxy = own_proxy("--store", f"sqlite:///{tmp_path}/state.db{PATIENT}")
    ChatAgent(proxy.url, headers={"x-headway-conversation": "makes the file"}).turn()
    with closing(sqlite3.connect(tmp_path / "state.db")) as database, database:
        rows = [(key, notes.encode(), 2**40) for key, notes in sample["notes"].items()]
        database.executemany("INSERT INTO conversations (key, state, expires) VALUES (?, ?, ?)", rows)
    for request in sample["requests"]:
        agent = ChatAgent(proxy.url, key="sample", headers=request["headers"])
        agent.history = request["history"]
        agent.step()
        assert provider.asked[-1].results == request["results"]
