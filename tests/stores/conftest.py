import asyncio
import logging
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from headway._stores.missed import BACKLOGS
from tests.stores.backends import Memory, Redis, Sqlite
from tests.stores.repeating import arepeat, repeat
from tests.stores.servers import ClusterGroup, RedisServer, SentinelGroup, valkey

SERVERS = {
    "redis": RedisServer,
    "valkey": lambda folder: RedisServer(folder, program=valkey()),
    "sentinel": SentinelGroup,
    "cluster": ClusterGroup,
}


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    """Starts each kind of server when a test first needs it."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(SERVERS[kind](tmp_path_factory.mktemp(kind))))


@pytest.fixture(autouse=True)
def nothing_owed_afterwards():
    """Or a later test, whose server got the same port, would be sent this one's missed updates."""
    yield
    while BACKLOGS:
        BACKLOGS.popitem()[1]._owed.clear()


@pytest.fixture
def own_server(tmp_path):
    """One to break."""
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def memory():
    return Memory()


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "state" / "headway.db")


@pytest.fixture
def redis(running):
    return Redis(running("redis"))


@pytest.fixture(params=["memory", "sqlite", *SERVERS])
def store(request, running):
    return Redis(running(request.param)) if request.param in SERVERS else request.getfixturevalue(request.param)


@pytest.fixture(params=["sqlite", *SERVERS])
def shared(request, running):
    return Redis(running(request.param)) if request.param in SERVERS else request.getfixturevalue(request.param)


@pytest.fixture(params=["sync", "async"])
def calls(request):
    """`repeat`, through the blocking methods or the async ones."""
    with asyncio.Runner() as runner:
        yield repeat if request.param == "sync" else lambda *args: runner.run(arepeat(*args))


@pytest.fixture
def faults(caplog):
    return lambda: [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.fixture
def spawn():
    """Starts a job of jobs.py in a process of its own."""
    with ExitStack() as stack:

        def start(*args):
            command = [sys.executable, "-m", "tests.stores.jobs", *map(str, args)]
            pipe, root = subprocess.PIPE, Path(__file__).parents[2]
            process = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=root))
            stack.callback(process.kill)
            return process

        yield start
