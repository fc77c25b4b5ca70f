"""`allow`, `pause`, `log` and `stats`, on a real proxy that shares their store, and on `headway run`."""

import json
import os
import subprocess
import sys

import pytest

from tests.hosts.homes import Home
from tests.proxy.agents import READ, ChatAgent, MessagesAgent
from tests.proxy.provider import Says
from tests.proxy.running import PATIENT
from tests.stores.servers import RedisServer


@pytest.fixture
def home(tmp_path, monkeypatch):
    path, home = os.environ["PATH"], Home(tmp_path, monkeypatch)
    monkeypatch.setenv("PATH", path)
    return home


@pytest.fixture(params=["sqlite", "redis", "run"])
def url(request, home, provider, own_proxy, tmp_path, monkeypatch):
    if request.param == "sqlite":
        monkeypatch.setenv("HEADWAY_STORE", f"sqlite:///{tmp_path}/fleet.db{PATIENT}")
        yield own_proxy().url
    elif request.param == "redis":
        with RedisServer(tmp_path) as redis:
            monkeypatch.setenv("HEADWAY_STORE", f"{redis.url}{PATIENT}")
            yield own_proxy().url
    else:
        monkeypatch.setenv("HEADWAY_STORE", f"sqlite://{PATIENT}")
        command = [sys.executable, "-m", "headway", "run", "--upstream", provider.url]
        command += ["sh", "-c", "echo $ANTHROPIC_BASE_URL; cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield process.stdout.readline().strip()


def runs(provider, agent, steps=(READ,) * 8):
    """In one more turn."""
    provider.play(*steps)
    agent.ran.clear()
    agent.turn()
    return len(agent.ran)


@pytest.mark.parametrize("kind", [ChatAgent, MessagesAgent])
def test_an_allowance_outlasts_the_next_messages_of_a_conversation_with_no_name(home, provider, url, kind):
    agent = kind(url)
    assert runs(provider, agent) <= 4
    assert home.headway("allow").stdout.startswith("Allowed read")
    assert (runs(provider, agent), runs(provider, agent)) == (8, 8)
    assert runs(provider, kind(url, key=agent.key)) <= 4
    assert ": 1 allowed by you, 1 stopped." in home.headway("log").stdout
    stats = json.loads(home.headway("stats", "--json").stdout)
    assert stats["loops"] == 2 and stats["calls"] >= 22


def test_pauses_and_a_pattern(home, provider, url):
    one, other = ChatAgent(url), ChatAgent(url)
    home.headway("pause")
    assert runs(provider, one) == 8
    home.headway("resume")
    assert runs(provider, other) <= 4
    its_id = json.loads(home.headway("log", "--json").stdout.splitlines()[0])["conversation"]
    home.headway("pause", "--conversation", its_id)
    assert runs(provider, one) == 8 and runs(provider, other) <= 4
    assert home.headway("allow", "make*").exit_code == 0
    assert runs(provider, other, [Says(calls=[("read", {"command": "make test"})])] * 8) == 8


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_an_allowance_holds_for_an_agent_that_keeps_no_last_reply(home, provider, url):
    agent = ChatAgent(url)
    runs(provider, agent)
    home.headway("allow")
    for _ in range(2):
        agent.history.pop()
        assert runs(provider, agent) == 8


@pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)
def test_an_allowance_outlasts_retries_and_rewinds_of_a_conversation_with_no_name(home, provider, url):
    agent = ChatAgent(url)
    runs(provider, agent)
    home.headway("allow")
    with pytest.raises(Exception, match="429"):
        runs(provider, agent, [READ, Says(raw=(429, {}, b"{}"))])
    for kept in (len(agent.history), 5, 5, 3):  # A retry, and three rewinds.
        provider.play(*[READ] * 6)
        del agent.history[kept:]
        assert [agent.step() for _ in range(7)] == [None] * 6 + ["Done."]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_runs_that_are_alike_but_for_their_ids_are_logged_apart(home, provider, url):
    provider.play(*[READ] * 30)
    agents = [ChatAgent(url, key="one") for _ in range(3)]
    for agent in agents:
        agent.history.append({"role": "user", "content": "Do the job."})
    assert [agent.step() is None for _ in range(3) for agent in agents] == [True] * 6 + [False] * 3
    assert len({json.loads(line)["conversation"] for line in home.headway("log", "--json").stdout.splitlines()}) == 3
