"""A primary is lost. No call fails or is wrongly refused, and guarding resumes by itself."""

import asyncio
import itertools
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from headway import Guard
from headway._stores import conversations, read_counts, read_log
from tests.driving import drive, edit, word
from tests.stores.backends import Redis
from tests.stores.repeating import LOOP, arepeat, repeat
from tests.stores.servers import ClusterGroup, RedisServer, SentinelGroup, until, valkey

GROUPS = {
    "sentinel": lambda folder: SentinelGroup(folder, sentinels=3, down_after_ms=1000),
    "cluster": lambda folder: ClusterGroup(folder, replicas=True, down_after_ms=1000),
}


class Relay(ExitStack):
    """Stands for a name or a load balancer: new connections go to `server`, and open ones stay where they are."""

    def __init__(self, server, seconds_a_reply=0.0):
        super().__init__()
        self.server, self._delay = server, seconds_a_reply
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.enter_context(self._listener.accept()[0])
                server = self.enter_context(socket.create_connection(("127.0.0.1", self.server.port)))
                for ends in ((client, server, 0), (server, client, self._delay)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, delay):
        with suppress(OSError):
            while data := source.recv(65536):
                time.sleep(delay)
                sink.sendall(data)


@pytest.fixture
def pair(tmp_path):
    with RedisServer(tmp_path) as primary, RedisServer(tmp_path) as replica, Relay(primary) as relay:
        replica.follow(primary)
        yield primary, replica, relay


def test_a_failover_that_keeps_connections_open(pair, calls, faults):
    primary, replica, relay = pair
    guard = Guard(store=relay.url + "?timeout=30")
    calls(guard.conversation("before"), 1)
    replica.ask("REPLICAOF", "NO", "ONE")
    primary.follow(replica)
    relay.server = replica
    assert calls(guard.conversation("after"), 5) == LOOP
    assert not faults()


@pytest.mark.parametrize("lost", ["an edit", "a new turn"])
def test_a_write_that_the_replica_never_got_leads_to_no_refusal(pair, lost, calls, faults):
    primary, replica, _ = pair
    chat = Redis(primary).chat()
    calls(chat, 2 if lost == "an edit" else 5)
    (key,) = primary.ask("KEYS", "*:chat")
    until(lambda: replica.ask("GET", key) == primary.ask("GET", key))
    replica.ask("REPLICAOF", "NO", "ONE")
    drive([edit("a", "b")], chat=chat) if lost == "an edit" else chat.start_turn()
    # This worker saw nothing of the failover.
    chat = Guard(store=f"{replica.url}?timeout=30&prefix={key.decode().removesuffix('4:chat')}").conversation("chat")
    assert chat.stopped is None
    assert calls(chat, 3) == LOOP[:3]
    assert not faults()


def test_the_timeout_bounds_a_call_of_many_slow_replies(own_server, calls, faults):
    own_server.ask("CONFIG", "SET", "requirepass", "p")
    with Relay(own_server, seconds_a_reply=0.6) as relay:  # A log-in, a SELECT, a read and a write, at the least.
        chat = Guard(store=relay.url.replace("//", "//:p@") + "/1?timeout=0.8").conversation("chat")
        start = time.monotonic()
        verdict = chat.check("read") if calls is repeat else asyncio.run(chat.acheck("read"))
        assert (verdict.action, 0.8 <= time.monotonic() - start < 2) == ("allow", True)
    assert "no answer within the timeout" in faults()[0]


def fix_and_test(chat, finished):
    """Honest work that is refused if its edits are lost. Gives each action, and the time that its call took."""
    for n in itertools.count():
        change = edit(word(n), word(n + 1))
        for tool, args, result in [(change.tool, change.args, change.result), *[("exec", "make test", "1 failed")] * 2]:
            start = time.monotonic()
            verdict = yield chat, "check", (tool, args), {}
            took = time.monotonic() - start
            yield chat, "record", (result,), {"call_id": verdict.call_id}
            finished.append((verdict.action, took))


def work(guard, name, awaited, finished, ending):
    script, verdict = fix_and_test(guard.conversation(name), finished), None
    with asyncio.Runner() as runner:
        while not ending.wait(0.005):
            chat, method, args, keywords = script.send(verdict)
            verdict = getattr(chat, "a" * awaited + method)(*args, **keywords)
            verdict = runner.run(verdict) if awaited else verdict


@pytest.mark.parametrize(
    ("kind", "loss"),
    [("sentinel", "kill"), ("sentinel", "stall"), ("cluster", "kill"), ("cluster", "stall"), ("valkey", "kill")],
)
def test_a_primary_lost_under_load(kind, loss, tmp_path):
    with ExitStack() as stack:
        group = stack.enter_context(GROUPS.get(kind, lambda folder: RedisServer(folder, program=valkey()))(tmp_path))
        faults, finished, ending, primary = [], [], threading.Event(), group.primaries()[0]
        guard = Guard(store=group.url, on_fault=lambda where, error: faults.append(error))
        on_it = (name for name in map(word, itertools.count()) if group.primary_of(key_of(name)) is primary)
        *names, looping, looping_async = itertools.islice(on_it, 6)
        pool, runner = stack.enter_context(ThreadPoolExecutor(4)), stack.enter_context(asyncio.Runner())
        stack.callback(ending.set)
        workers = [pool.submit(work, guard, name, n % 2, finished, ending) for n, name in enumerate(names)]

        def guarded():
            for name in (looping, looping_async):
                guard.conversation(name).start_turn()
            awaited = runner.run(arepeat(guard.conversation(looping_async), 5))
            return repeat(guard.conversation(looping), 5) == awaited == LOOP

        until(lambda: guarded() and len(finished) > 60)
        faults.clear()
        getattr(primary, loss)()
        until(lambda: faults)
        if kind == "valkey":
            primary.start()
        until(guarded)
        so_far = len(finished)
        until(lambda: len(finished) > so_far + 60)
        ending.set()
        assert [worker.result() for worker in workers] == [None] * 4
    assert {action for action, _ in finished} == {"allow"}
    assert max(took for _, took in finished) < 3  # The timeout is 0.5, and the machine may be busy.
    assert all(isinstance(fault, OSError) for fault in faults)


def key_of(name):
    return f"headway:{len(name)}:{name}"


def documented_rights():
    page = (Path(__file__).parents[2] / "docs/stores.md").read_text("utf-8")
    return re.search(r"^ACL SETUSER headway on >PASSWORD (.*)$", page, re.MULTILINE)[1].split()


@pytest.mark.parametrize("kind", ["redis", "valkey", "sentinel", "cluster"])
def test_a_user_with_only_the_documented_rights(kind, running, calls, faults):
    group, user = running(kind), f"user{time.monotonic_ns()}"
    for node in group.primaries():
        node.ask("ACL", "SETUSER", user, "on", ">p@ss", *documented_rights())
        node.ask("ACL", "LOG", "RESET")
    url = group.url.replace("//", f"//{user}:p%40ss@") + ("" if kind == "cluster" else "/3")
    url += f"?timeout=30&prefix=headway:{user}:"
    chat = Guard(store=url).conversation("chat")
    assert calls(chat, 5) == LOOP
    assert [known.id for known in conversations(url)] == ["chat"]
    chat.forget()
    assert (len(read_log(url)), len(read_counts(url)[1])) == (4, 1)
    assert not faults()
    denied = [entry for node in group.primaries() for entry in node.ask("ACL", "LOG")]
    assert [entry for entry in denied if b"client|setinfo" not in entry] == []  # redis-py does without that one.


def test_sentinels_with_a_password_of_their_own_and_one_of_them_down(tmp_path, calls, caplog, faults):
    with SentinelGroup(tmp_path) as group:
        group.sentinels[0].ask("ACL", "SETUSER", "default", ">hunter2")
        with RedisServer(tmp_path) as gone:
            url = group.url.replace("//", f"//127.0.0.1:{gone.port},") + "?timeout=30&sentinel_password=hunter2"
        assert calls(Guard(store=url).conversation("chat"), 5) == LOOP
        assert not faults()
        assert calls(Guard(store=url + "-mistyped").conversation("chat"), 1) == ["allow"]
        assert "password" in faults()[0] and "hunter2" not in caplog.text
