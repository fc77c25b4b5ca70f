import re
from functools import cache

import pytest

from tests.proxy.provider import Provider
from tests.proxy.running import Proxy


@pytest.fixture(scope="package")
def _provider():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture
def provider(_provider):
    _provider.play()
    _provider.rejected.clear()
    yield _provider
    _provider.go_on.set()
    assert not _provider.rejected


@pytest.fixture(scope="package")
def proxies(_provider):
    """Gives a proxy for these options. Tests share it, and keep apart by their API keys."""
    started = []

    @cache
    def proxy(*options, policy=None):
        started.append(Proxy(_provider.url, *options, policy=policy))
        return started[-1]

    yield proxy
    logs = [each.log for each in started]
    for each in started:
        each.close()
    assert not re.findall(r"fault in .*|Error handling request", "".join(logs))


@pytest.fixture
def proxy(proxies):
    return proxies()


@pytest.fixture
def own_proxy(provider):
    """Starts a proxy that the test may end."""
    started = []

    def start(*options, upstream=provider.url, policy=None):
        started.append(Proxy(upstream, *options, policy=policy))
        return started[-1]

    yield start
    for each in started:
        each.close()
