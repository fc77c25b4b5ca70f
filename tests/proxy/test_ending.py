"""What a program can read of a stop, and what happens when asking again goes wrong."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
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
from tests.proxy.test_passing_on import CHAT, MESSAGES, RESPONSES, events_in, looping, post
from tests.proxy.test_rescue import ENDED, FOUND, LOOK, resumes_without_the_proxy
from tests.proxy.test_server import read_until, sending
from tests.stores.servers import until

PATHS = {ChatAgent: CHAT, MessagesAgent: MESSAGES, ResponsesAgent: RESPONSES}
TOOLS = {
    CHAT: {"type": "function", "function": {"name": "read"}},
    MESSAGES: {"name": "read", "input_schema": {"type": "object"}},
    RESPONSES: {"type": "function", "name": "read"},
}
_FORMAT = {"type": "json_schema", "schema": {"type": "object"}}
AS_JSON = {
    CHAT: {"response_format": {"type": "json_object"}},
    MESSAGES: {"output_config": {"format": _FORMAT}},
    RESPONSES: {"text": {"format": _FORMAT | {"name": "answer"}}},
}
each_kind = pytest.mark.parametrize("kind", WITH_HISTORY)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


def answer_to(proxy, path, body, headers=None):
    """The status, the headers, and the response or its last event."""
    headers = {"Content-Type": "application/json"} | (headers or {"x-api-key": uuid4().hex})
    with sending(proxy, path, json.dumps(body).encode(), headers) as response:
        data = response.read()
        return response.status, response.headers, json.loads(data) if data.startswith(b"{") else events_in(data)[-1]


def metric(proxy, name, **labels):
    lines = re.findall(rf"^headway_{name}_total(\S*) (\d+)", proxy.get("/headway/metrics"), re.MULTILINE)
    return sum(int(n) for has, n in lines if all(f'{key}="{value}"' in has for key, value in labels.items()))


def error_of(agent, *prompt):
    with pytest.raises(needs.module(agent.sdk).APIError) as raised:
        agent.turn(*prompt)
    return raised.value


@each_kind
@streamed_or_not
class TestAProgramCanTell:
    def test_a_stop(self, provider, proxy, kind, stream):
        provider.play(*LOOP, toolless=FOUND)
        before = metric(proxy, "extra_tokens"), metric(proxy, "rescues", rung="account", outcome="ended")
        status, headers, last = answer_to(proxy, PATHS[kind], looping(PATHS[kind], 2) | {"stream": stream})
        told = last["headway"]
        assert (status, told["action"], told["rule"], told["extra_tokens"]) == (200, "stop", "generic_repeat", 220)
        assert told["reason"].startswith("read ran 2 times") and told["incident"]
        assert headers["x-headway-stop"] == (None if stream else "generic_repeat")
        assert metric(proxy, "extra_tokens") == before[0] + 220
        assert metric(proxy, "rescues", rung="account", outcome="ended") == before[1] + 1

    def test_a_rescue_from_a_stop(self, provider, proxy, kind, stream):
        provider.play(READ, FOUND)
        _, headers, last = answer_to(proxy, PATHS[kind], looping(PATHS[kind], 2) | {"stream": stream})
        told = last["headway"]
        assert (told["action"], told["extra_tokens"], headers["x-headway-stop"]) == ("refuse", 110, None)

    def test_by_an_error_that_its_sdk_raises(self, provider, proxies, kind, stream):
        provider.play(*[LOOK] * 4, toolless=FOUND)
        agent = kind(proxies("--on-stop", "error").url, stream=stream)
        error = error_of(agent)
        assert "headway_stop" in json.dumps(error.body) and FOUND in json.dumps(error.body)
        assert stream or (error.status_code, error.response.headers["x-headway-stop"]) == (422, "generic_repeat")
        assert (len(agent.ran), agent.turn("Try another way.")) == (2, "Done.")

    def test_json_is_json(self, provider, proxy, kind, stream):
        provider.play(READ, READ, LOOK, LOOK, toolless='{"found": null}')
        agent = kind(proxy.url, stream=stream, extra_body=AS_JSON[PATHS[kind]])
        assert json.loads(agent.turn()) == {"found": None}
        assert resumes_without_the_proxy(provider, agent)

    def test_so_is_that_of_a_second_attempt(self, provider, proxy, kind, stream):
        provider.play(READ, READ, LOOK, '{"found": null}')
        assert kind(proxy.url, stream=stream, extra_body=AS_JSON[PATHS[kind]]).turn() == '{"found": null}'

    def test_or_else_the_error(self, provider, proxy, kind, stream):
        provider.play(*LOOP, toolless=FOUND)
        assert "headway_stop" in json.dumps(
            error_of(kind(proxy.url, stream=stream, extra_body=AS_JSON[PATHS[kind]])).body
        )

    def test_a_request_that_finds_its_turn_stopped(self, provider, proxy, kind, stream):
        provider.play(toolless=FOUND)
        _, _, last = answer_to(proxy, PATHS[kind], looping(PATHS[kind], 5) | {"stream": stream})
        assert (last["headway"]["action"], [seen.has_tools for seen in provider.seen]) == ("stop", [False])
        assert stream or FOUND in json.dumps(last)


def test_an_error_comes_before_the_stream_where_it_can(provider, proxies):
    proxy = proxies("--on-stop", "error", policy="[rescue]\nsummary = false")
    status, _, body = answer_to(proxy, CHAT, looping(CHAT, 5))
    assert (status, body["error"]["code"], provider.seen) == (422, "headway_stop", [])


def test_a_tool_that_is_forced_is_never_withheld_and_asking_again_gets_the_error(provider, proxy):
    provider.play(*LOOP, toolless=FOUND)
    agent = ChatAgent(proxy.url, stream=False, tool_choice={"type": "function", "function": {"name": "read"}})
    agent.tools = ("read", "search")
    assert agent.turn().startswith(f"{FOUND}\n\n{ENDED}")
    assert error_of(agent, "Validation feedback:\nMake a call.").status_code == 422
    assert {len(seen.body["tools"]) for seen in provider.seen} == {2}


def test_an_answer_that_the_client_keeps_rejecting_is_no_account(provider, proxy):
    provider.play(*[Says(calls=[("final_result", {"port": "none"})])] * 30)
    agent = ChatAgent(proxy.url, stream=False, tool_choice="required", tool=lambda args: "port must be a number")
    agent.tools = ("read", "final_result")
    assert (agent.turn().startswith(ENDED), len(agent.ran)) == (True, 2)


def test_the_last_line_can_be_the_users_own(provider, proxies):
    provider.play(*LOOP, toolless=FOUND)
    assert ChatAgent(proxies(policy='[messages]\nfinal = "Sorry."').url).turn() == f"{FOUND}\n\nSorry."


@each_kind
@pytest.mark.parametrize(
    "failure",
    [Says(raw=(429, {}, b"{}")), Says(raw=(200, {}, b"")), replace(LOOK, break_after=3)],
    ids=["rate limit", "nothing", "break"],
)
def test_an_extra_request_that_fails_gives_the_plain_ending(provider, proxy, kind, failure):
    provider.play(READ, READ, LOOK, failure)
    agent = kind(proxy.url)
    assert (agent.turn().startswith(f"Let me look.\n\n{ENDED}"), len(agent.ran), len(provider.seen)) == (True, 2, 4)
    assert resumes_without_the_proxy(provider, agent)


SKIPS_TIME = """
import signal, time
real, skips = time.monotonic, []
time.monotonic = lambda: real() + 20 * len(skips)
signal.signal(signal.SIGUSR1, lambda *_: skips.append(1))
"""


def test_so_does_one_that_hangs_and_the_client_hears_events_meanwhile(provider, own_proxy, tmp_path, monkeypatch):
    def while_time_passes(hangs, function, *args):
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(function, *args)
            try:
                until(lambda: len(provider.seen) > hangs and provider.seen[hangs].paused.is_set())
                until(lambda: provider.seen[hangs].hung_up.is_set() or proxy.process.send_signal(signal.SIGUSR1))
            finally:
                provider.go_on.set()
            return result.result()

    (tmp_path / "sitecustomize.py").write_text(SKIPS_TIME)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    proxy = own_proxy()
    for kind in WITH_HISTORY:
        needs.module(kind.sdk)  # In a thread, a missing one would not skip the test.
        provider.play(READ, READ, LOOK, replace(LOOK, pause_after=2))
        assert while_time_passes(3, kind(proxy.url).turn).startswith(f"Let me look.\n\n{ENDED}")
    provider.play(READ, replace(LOOK, pause_after=2))
    assert b"event: response.in_progress" in while_time_passes(1, post, proxy, RESPONSES, looping(RESPONSES, 2))


def test_a_client_that_hangs_up_stops_the_asking(provider, proxy):
    provider.play(LOOK, replace(LOOK, pause_after=2))
    with sending(proxy, CHAT, json.dumps(looping(CHAT, 2)).encode(), {"x-api-key": uuid4().hex}) as response:
        read_until(response, b"Let me look.")
        until(lambda: len(provider.seen) == 2 and provider.seen[1].paused.is_set())
    assert provider.seen[1].hung_up.wait(30)
    assert (ChatAgent(proxy.url).turn(), len(provider.seen)) == ("Done.", 3)


@each_kind
@streamed_or_not
def test_a_budget_of_tokens_is_spent_by_the_providers_figures(provider, proxies, kind, stream):
    provider.play(*(Says(calls=[("read", {"path": name})]) for name in "abcdefghijkl"), toolless=FOUND)
    agent = kind(proxies(policy="[budget]\ntokens = 400").url, stream=stream, tool=str)
    assert (agent.turn().startswith(FOUND), len(agent.ran)) == (True, 4)
    if kind is ChatAgent and stream:  # It did not ask for the usage, so the proxy did.
        assert (provider.seen[0].body["stream_options"], agent.last.usage) == ({"include_usage": True}, None)


class TestDuplicateActs:
    REFUND = Says(calls=[("issue_refund", {"path": "order 7"})])

    def agent(self, kind, url, **more):
        numbers = count(48213)
        agent = kind(url, **more)
        agent.tools = ("issue_refund", "read")
        agent.tool = lambda args: (
            json.dumps({"refund_id": f"re_{next(numbers)}", "status": "succeeded"})
            if args["path"] == "order 7"
            else str(args)
        )
        return agent

    @each_kind
    @streamed_or_not
    @pytest.mark.parametrize("thinking", ["", "Once more."])
    def test_one_never_runs(self, provider, proxy, kind, stream, thinking):
        provider.play(*[replace(self.REFUND, thinking=thinking)] * 30)
        agent = self.agent(kind, proxy.url, stream=stream)
        assert (ENDED in agent.turn(), len(agent.ran)) == (True, 1)
        assert resumes_without_the_proxy(provider, agent)

    @each_kind
    def test_nor_does_a_copy_in_the_same_response(self, provider, proxy, kind):
        provider.play(Says(calls=self.REFUND.calls * 2, thinking="Refund it."))
        agent = self.agent(kind, proxy.url)
        assert (agent.turn(), len(agent.ran)) == ("Done.", 1)

    @streamed_or_not
    def test_nor_where_the_provider_holds_the_history(self, provider, proxy, stream):
        provider.play(self.REFUND, self.REFUND, toolless="It is refunded.")
        agent = self.agent(ChainedAgent, proxy.url, stream=stream)
        assert (agent.turn().startswith(f"It is refunded.\n\n{ENDED}"), len(agent.ran)) == (True, 1)
        assert (agent.turn(), agent.turn()) == ("Done.", "Done.")

    @streamed_or_not
    @pytest.mark.parametrize("before", [[], [READ]], ids=["first", "later"])
    def test_a_copy_in_a_stored_response_is_answered_in_the_next_request(self, provider, proxy, stream, before):
        provider.play(*before, Says(calls=self.REFUND.calls * 2))
        agent = self.agent(ChainedAgent, proxy.url, stream=stream)
        assert (agent.turn(), len(agent.ran)) == ("Done.", len(before) + 1)
        assert "did not run" in provider.seen[-1].results[-2]
        assert resumes_without_the_proxy(provider, agent)

    @streamed_or_not
    def test_a_stored_history_stays_valid_where_the_guard_may_only_refuse(self, provider, proxies, stream):
        provider.play(self.REFUND, Says(calls=[*READ.calls, *self.REFUND.calls]))
        agent = self.agent(ChainedAgent, proxies(policy='mode = "refuse-only"').url, stream=stream)
        agent.turn()
        assert (agent.turn(), len(agent.ran)) == ("Done.", 1)

    def test_nor_is_it_forgotten_when_a_request_is_sent_again(self, provider, proxy):
        provider.play(self.REFUND, Says(raw=(429, {}, b"{}")), self.REFUND)
        agent = self.agent(ChainedAgent, proxy.url)
        assert error_of(agent).status_code == 429
        assert (ENDED in agent.step(), len(agent.ran)) == (True, 1)

    def test_observing_lets_one_run(self, provider, proxies):
        provider.play(self.REFUND, self.REFUND)
        agent = self.agent(ChatAgent, proxies(policy='mode = "observe"').url)
        assert (agent.turn(), len(agent.ran)) == ("Done.", 2)

    def test_a_model_cannot_insist_on_a_copy_that_was_left_out(self, provider, proxies):
        provider.play(Says(calls=self.REFUND.calls * 2), self.REFUND)
        agent = self.agent(ChatAgent, proxies(policy=NO_ASKING).url)
        assert (ENDED in agent.turn(), len(agent.ran)) == (True, 1)

    @pytest.mark.parametrize(
        "names",
        [[f"{a}{b}{c}.txt" for a in "bcdfghj" for b in "aeiou" for c in "klmnprs"], list("aaaaaaab")],
        ids=["a long turn", "a loop that was left"],
    )
    def test_a_replay_forgets_no_act(self, provider, proxy, names):
        provider.play(self.REFUND)
        agent = self.agent(ChatAgent, provider.url, stream=False)
        agent.history.append({"role": "user", "content": "Do the job."})
        agent.step()
        for name in names:
            call = {"id": name, "type": "function", "function": {"name": "read", "arguments": f'{{"path": "{name}"}}'}}
            agent.history.append({"role": "assistant", "tool_calls": [call]})
            agent.answer([(name, f"All about {name}.")])
        provider.play(self.REFUND)
        agent.url = proxy.url
        assert (agent.step(), len(agent.ran)) == ("Done.", 1)
        assert "re_48213" in provider.seen[1].results[-1]


class TestWhenEveryRequestIsReplayed:
    def test_the_ladder_is_still_bounded(self, provider, proxy):
        """With another key each time, nothing that was stored is found again."""
        search = Says(calls=[("search", {"path": "src"})])
        provider.play(*[READ, search] * 50)
        agent = ChatAgent(proxy.url)
        agent.tools = ("read", "search")
        agent.tool = lambda args: setattr(agent, "key", uuid4().hex) or f"no {args['path']}"
        assert ENDED in agent.turn()
        assert len(agent.ran) <= 6 and len(provider.seen) <= 12

    def test_a_model_that_took_over_keeps_the_turn(self, provider, proxies):
        provider.play(*[READ] * 4, *(Says(calls=[("read", {"path": name})]) for name in "bcd"))
        agent = ChatAgent(proxies(policy='[rescue]\nmodel = "big"\n').url, headers={"x-headway-conversation": "c"})
        agent.history.append({"role": "user", "content": "Do the job."})
        for url in [agent.url] * 3 + [provider.url, agent.url]:
            agent.url = url
            agent.step()
        assert [seen.body["model"] for seen in provider.seen[4:]] == ["big", "m", "big"]
