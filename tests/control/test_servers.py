"""The commands reach a server that shares their store, as a proxy does."""

import asyncio

import pytest

from headway import Policy
from headway._control.live import StoreGuards
from tests.control.sessions import UNHINDERED, trusted
from tests.stores.repeating import LOOP, arepeat
from tests.stores.servers import RedisServer


class Server:
    """Each call is a request, which asks anew which guard applies."""

    def __init__(self, store, policy=None, folder=None):
        self.store, self._folder, self.faults = store, folder, []
        self._guards = StoreGuards(policy, store, lambda where, _: self.faults.append(where), folder=folder)
        self._runner = asyncio.Runner()

    def repeat(self, id, times=5, command="make test"):
        return [self._runner.run(self._call(id, command)) for _ in range(times)]

    async def _call(self, id, command):
        guard = (await self._guards.get(id)).guard
        return (await arepeat(guard.conversation(id, scope="a key", project=self._folder), 1, command))[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._runner.close()
        self._guards.close()


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def server(request, redis, home, tmp_path, monkeypatch):
    shared = request.param == "redis" and f"{redis.url}?prefix={tmp_path.name}:&timeout=5"
    monkeypatch.setenv("HEADWAY_STORE", store := shared or f"sqlite:///{tmp_path}/fleet.db")
    with Server(store, Policy(tools={"search": {"kind": "read"}})) as server:
        yield server
    assert server.faults == []


def test_allow_and_the_log(home, server):
    assert server.repeat("ticket-1") == LOOP
    assert home.headway("allow").stdout.startswith("Allowed exec `make test` for the rest of ticket-1.")
    assert (server.repeat("ticket-1"), server.repeat("ticket-2")) == (UNHINDERED, LOOP)
    assert ": 1 allowed by you, 1 stopped." in home.headway("log").stdout


def test_always_prints_the_rule_that_the_server_would_not_read(home, server):
    server.repeat("ticket-1")
    result = home.headway("allow", "--always")
    assert (result.exit_code, 'command = "make test"' in result.stderr, home.files()) == (1, True, {})


def test_a_pattern(home, server):
    server.repeat("ticket-1", 1)
    assert home.headway("allow", "make*").exit_code == 0
    assert (server.repeat("ticket-1"), server.repeat("ticket-2")) == (UNHINDERED, LOOP)


def test_pauses(home, server):
    assert "not paused" in home.headway("resume").stdout
    assert "--store sqlite://" in home.headway("pause").stdout
    assert server.repeat("ticket-1") == UNHINDERED
    home.headway("resume")
    home.headway("pause", "--conversation", "t-1")
    assert (server.repeat("ticket-1"), server.repeat("ticket-2")) == (UNHINDERED, LOOP)
    assert home.files() == {}


def test_a_server_of_the_users_follows_their_policy_and_their_commands(home):
    with Server("sqlite://", folder=str(home.project)) as server:
        trusted(home, "refuse_at = 2")
        assert server.repeat("one", 2) == ["allow", "refuse"]
        assert home.headway("allow", "--always").exit_code == 0
        assert (server.repeat("two"), server.repeat("two", 2, "ls")) == (UNHINDERED, ["allow", "refuse"])
        home.headway("pause")
        assert server.repeat("three", 5, "ls") == UNHINDERED


def test_a_server_in_memory_is_out_of_reach(home):
    assert "in memory" in home.headway("pause", "--store", "memory://").stderr
    home.headway("pause")
    with Server("memory://", Policy()) as server:
        assert server.repeat("one") == LOOP


@pytest.fixture
def gone(tmp_path):
    with RedisServer(tmp_path) as redis:
        return redis.url


def test_an_outage_is_a_fault_and_the_call_runs(gone, home):
    with Server(gone, Policy()) as server:
        assert (server.repeat("one", 1), "the overrides" in server.faults) == (["allow"], True)
    assert home.headway("pause", "--store", gone).exit_code == 2
