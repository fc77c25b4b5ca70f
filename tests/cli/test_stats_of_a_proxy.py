"""`headway stats`, on what the real proxy counted."""

import pytest

from tests.cli.test_stats import endings, stats
from tests.proxy.agents import CHANT, LOOP, READ, ChatAgent
from tests.proxy.provider import Provider, Says
from tests.proxy.running import Proxy
from tests.stores.backends import Sqlite


@pytest.fixture
def watched(tmp_path):
    store, provider = Sqlite(tmp_path / "headway.db"), Provider()
    proxy = Proxy(provider.url, "--store", store.url_with(""))
    yield store, provider, proxy
    proxy.close()
    provider.close()


@pytest.mark.parametrize("headers", [None, {"x-headway-conversation": "c"}], ids=["unnamed", "named"])
def test_a_request_that_is_sent_again_adds_only_its_new_response(watched, headers):
    store, provider, proxy = watched
    provider.play(READ, READ, *(Says(calls=[("read", {"path": name})]) for name in "bc"))
    agent = ChatAgent(proxy.url, headers=headers)
    agent.history.append({"role": "user", "content": "Do the job."})
    agent.step(), agent.step(), agent.ask()
    agent.history.pop()
    agent.step()
    found = stats(store)
    assert (endings(found), found["only_advised"]) == ((4, 0, 0, 0, 0), 1)


def test_a_loop_of_calls_and_one_in_text(watched):
    store, provider, proxy = watched
    for script in (LOOP, [Says(CHANT)]):
        provider.play(*script)
        ChatAgent(proxy.url).turn()
    found = stats(store)
    assert endings(found) == (4, 2, 1, 2, 0)
