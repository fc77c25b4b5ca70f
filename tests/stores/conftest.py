import logging
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.stores.backends import Memory, Redis, Sqlite
from tests.stores.servers import RedisServer


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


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
def redis(redis_server):
    return Redis(redis_server)


@pytest.fixture(params=["memory", "sqlite", "redis"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sqlite", "redis"])
def shared(request):
    return request.getfixturevalue(request.param)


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
