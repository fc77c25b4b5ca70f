"""The callback in LiteLLM's real proxy, in front of the strict provider."""

import json
import os
import subprocess
import time
import urllib.request
from dataclasses import replace
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests.proxy.agents import CHANT, LOOP, READ, WITH_HISTORY, ChainedAgent, ChatAgent, MessagesAgent
from tests.proxy.provider import Says
from tests.proxy.running import installed, reserved_port
from tests.proxy.test_ending import AS_JSON, PATHS, TOOLS, answer_to
from tests.proxy.test_passing_on import looping
from tests.proxy.test_rescue import FOUND, SEARCH

ENDED = "[headway] The turn was ended: "
KEY = "sk-master-key-of-this-test"
CALLBACK = """
from headway import Policy
from headway.frameworks.litellm import HeadwayCallback

guard = HeadwayCallback(Policy())
"""
pytestmark = pytest.mark.xdist_group("litellm")


@pytest.fixture(scope="module")
def port():
    with reserved_port() as port:
        yield port


@pytest.fixture(scope="module")
def litellm(_provider, tmp_path_factory, port):
    program, folder = installed("litellm/bin/litellm"), tmp_path_factory.mktemp("litellm")
    models = {
        "m": {"model": "openai/m", "api_base": f"{_provider.url}/v1"},
        "messages": {"model": "anthropic/m", "api_base": _provider.url},
    }
    config = {
        "model_list": [
            {
                "model_name": name,
                "litellm_params": each | {"api_key": "k"},
                "model_info": {"supports_native_streaming": True},
            }
            for name, each in models.items()
        ],
        "litellm_settings": {"callbacks": ["guarding.guard"], "telemetry": False},
        "general_settings": {"master_key": KEY},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    (folder / "guarding.py").write_text(CALLBACK)
    offline = dict.fromkeys(
        ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "DO_NOT_TRACK"), "True"
    )
    command = [program, "--config", folder / "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=os.environ | offline, stdout=log, stderr=log)
    try:
        while not _answers(f"http://127.0.0.1:{port}/health/liveliness"):
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()
    assert "fault in" not in (folder / "log").read_text()


def _answers(url):
    try:
        with urllib.request.urlopen(url):
            return True
    except OSError:
        return False


def agent_of(kind, url, **more):
    return kind(url, key=KEY, strict=False, model="messages" if kind is MessagesAgent else "m", **more)


def stopped(url, kind, stream, more=None):
    path, agent = PATHS[kind], agent_of(kind, url)
    body = looping(path, 2) | {"model": agent.options["model"], "stream": stream, "tools": [TOOLS[path]]}
    body |= {"max_tokens": 99} if kind is MessagesAgent else {}
    return answer_to(SimpleNamespace(url=url), path, body | (more or {}), {"Authorization": f"Bearer {KEY}"})


@pytest.mark.parametrize("kind", WITH_HISTORY)
@pytest.mark.parametrize("stream", [True, False])
class TestEveryApi:
    def test_a_loop_is_ended_and_healthy_work_follows(self, provider, litellm, kind, stream):
        provider.play(*[replace(READ, text="Let me look.")] * 30)
        agent = agent_of(kind, litellm, stream=stream)
        assert (ENDED in agent.turn(), len(agent.ran)) == (True, 2)
        assert "[headway]" in provider.asked[-1].results[1]
        provider.play(Says(calls=[("read", {"path": "b"}), ("read", {"path": "c"})]))
        assert (agent.turn(), len(agent.ran)) == ("Done.", 4)

    def test_a_model_gets_out_at_either_rung(self, provider, litellm, kind, stream):
        for tries in (3, 4):
            provider.play(*[replace(READ, text="Let me look.")] * tries, SEARCH)
            agent = agent_of(kind, litellm, stream=stream)
            agent.tools = ("read", "search")
            assert (agent.turn(), len(agent.ran), agent.turn()) == ("Done.", 3, "Done.")
            assert ("did not run" in provider.seen[3].results[-1], len(provider.seen[4].body["tools"])) == (
                True,
                5 - tries,
            )

    def test_a_program_can_tell_a_stop(self, provider, litellm, kind, stream):
        provider.play(*LOOP, toolless=FOUND)
        status, headers, last = stopped(litellm, kind, stream)
        assert (status, last["headway"]["action"], last["headway"]["rule"]) == (200, "stop", "generic_repeat")
        assert headers["x-headway-stop"] == (None if stream else "generic_repeat")

    def test_a_client_that_asked_for_json_gets_no_prose(self, provider, litellm, kind, stream):
        provider.play(*LOOP, toolless=FOUND)
        status, headers, last = stopped(litellm, kind, stream, AS_JSON[PATHS[kind]])
        assert (status, headers["x-headway-stop"]) == ((200, None) if stream else (422, "generic_repeat"))
        assert "headway_stop" in json.dumps(last) and FOUND in last["error"]["message"]

    def test_a_client_that_survives_it_is_refused(self, provider, litellm, kind, stream):
        provider.play(*LOOP)
        agent = agent_of(
            kind,
            litellm,
            stream=stream,
            headers={"User-Agent": "ai-sdk/provider-utils/5.0.91", "x-headway-conversation": uuid4().hex},
        )
        assert (ENDED in agent.turn(), len(agent.ran)) == (True, 2)
        assert "did not run" in provider.asked[-1].results[2]


@pytest.mark.parametrize("kind", WITH_HISTORY)
def test_text_is_cut_and_the_model_hung_up_on(provider, litellm, kind):
    provider.play(Says(CHANT, pause_after=300))
    assert ENDED in agent_of(kind, litellm).turn()
    assert provider.seen[0].hung_up.wait(30)


@pytest.mark.parametrize("stream", [True, False])
def test_a_history_that_the_provider_holds(provider, litellm, stream):
    provider.play(*LOOP)
    agent = agent_of(ChainedAgent, litellm, stream=stream)
    assert (ENDED in agent.turn(), len(agent.ran)) == (True, 4)
    provider.play()
    assert agent.turn() == "Done."


def test_a_stop_holds_against_a_nudge(provider, litellm):
    provider.play(*LOOP, toolless=Says("Stopped.", thinking="One word."))
    agent = agent_of(MessagesAgent, litellm, thinking={"type": "adaptive"})
    agent.turn()
    assert (agent.turn("Stop hook feedback:\nGo on.").startswith(ENDED), len(agent.ran)) == (True, 2)
    provider.play()
    assert agent.turn() == "Done."


@pytest.mark.parametrize("kind", WITH_HISTORY)
def test_a_response_that_arrives_whole_is_never_cut(provider, litellm, kind):
    provider.play(CHANT)
    assert agent_of(kind, litellm, stream=False).turn() == CHANT


def test_numbered_ids_bring_no_advice_from_another_run(provider, litellm):
    for names in ("aa", "ab"):
        provider.play(*(Says(calls=[("read", {"path": name})], id=f"call_{n}") for n, name in enumerate(names)))
        agent_of(ChatAgent, litellm).turn()
        assert ("[headway]" in provider.asked[-1].results[-1]) == (names == "aa")


def test_a_stop_adds_no_chunk_without_a_choice(provider, litellm):
    provider.play(*LOOP)
    agent = agent_of(ChatAgent, litellm)
    agent.turn()
    tools = [{"type": "function", "function": {"name": "read"}}]
    chunks = agent.client.chat.completions.create(model="m", messages=agent.history[:-1], tools=tools, stream=True)
    assert ENDED in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
