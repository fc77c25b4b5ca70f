"""A scripted model, and an environment in which no framework has anywhere else to go."""

import logging
import os
import socket

import pytest

from headway import Guard, Policy
from headway.frameworks import _adapter
from tests.frameworks import drivers
from tests.frameworks.capabilities import TABLE
from tests.scripted import ScriptedModel

_VENDORS = tuple("ANTHROPIC AWS_ CLAUDE GEMINI GOOGLE LANGCHAIN LANGSMITH LOGFIRE OPENAI OTEL_ SSL_CERT".split())
_QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


@pytest.fixture
def model(monkeypatch, tmp_path):
    """Every provider's client finds it through the environment, as the examples' do."""
    for name in list(os.environ):
        if name.startswith(_VENDORS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ScriptedModel() as scripted:
        settings = _QUIET | {
            "ANTHROPIC_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": scripted.url,
            "GEMINI_API_KEY": "scripted",
            "GOOGLE_GEMINI_BASE_URL": scripted.url,
            "OPENAI_API_KEY": "scripted",
            "OPENAI_BASE_URL": f"{scripted.url}/v1",
            "HOME": str(tmp_path),
            "SSL_CERT_DIR": str(tmp_path),  # Or each new client takes a while to load certificates that it never uses.
            # For child processes, which `only_loopback` does not reach. The scripted model forwards nothing.
            "HTTP_PROXY": scripted.url,
            "HTTPS_PROXY": scripted.url,
            "NO_PROXY": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        yield scripted
    assert not scripted.rejected, "a request had a tool call with no result"


@pytest.fixture
def heard():
    return []


@pytest.fixture
def guard(heard):
    return Guard(listeners=[heard.append])


@pytest.fixture
def refusing_guard(heard):
    """Its refusals are calls' results."""
    return Guard(Policy(rescue={"retries": 0, "summary": False}), listeners=[heard.append])


@pytest.fixture(params=drivers.FRAMEWORKS)
def build(request, model):
    """Each framework's driver, which must pass the test unless it `shows` a row of the docs' table that says "no"."""
    framework = drivers.load(request.param)
    row = getattr(request.function, "capability", None)
    if row and TABLE[row][request.param] != "yes":
        request.applymarker(pytest.mark.xfail(strict=True, reason="the docs admit this gap"))
    return framework


@pytest.fixture
def agent(build, guard):
    return build(guard)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    elsewhere = []

    def confined(real, host_in):
        def call(*args, **kwargs):
            if (host := host_in(*args, **kwargs)) not in ("127.0.0.1", b"127.0.0.1"):
                elsewhere.append(host)
                raise OSError(f"{host} is not loopback")
            return real(*args, **kwargs)

        return call

    monkeypatch.setattr(socket, "getaddrinfo", confined(socket.getaddrinfo, lambda host, *_, **__: host))
    monkeypatch.setattr(socket.socket, "connect", confined(socket.socket.connect, lambda _, address: address[0]))
    yield
    assert not elsewhere


@pytest.fixture(autouse=True)
def faults(monkeypatch):
    """The faults that were logged. An adapter hides its own from the run, so any that a test leaves here fail it."""
    found = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = lambda record: found.append(handler.format(record))
    monkeypatch.setattr(_adapter, "_default_guard", Guard())  # A guard logs each kind of fault once a minute.
    logging.getLogger("headway").addHandler(handler)
    yield found
    logging.getLogger("headway").removeHandler(handler)
    assert not found, found[0]
