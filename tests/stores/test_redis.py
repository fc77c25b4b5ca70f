import asyncio
import subprocess
import sys
import threading
from unittest import mock

import pytest

from headway import Guard
from headway._stores import read_counts, read_log
from headway._stores.redis_clients import send
from tests import needs
from tests.stores.backends import Redis
from tests.stores.repeating import LOOP, arepeat, repeat
from tests.stores.servers import RedisServer, free_port, until


def test_a_conversation_is_one_key_with_a_ttl_that_each_call_renews(own_server):
    chat = Guard(store=own_server.url).conversation("chat", agent="scout")
    repeat(chat, 1)
    key, counts = sorted(own_server.ask("KEYS", "*"))
    assert key == b"headway:4:chat/scout" and counts.startswith(b"headway:counts:1:")
    assert 29 * 86_400 < own_server.ask("TTL", counts) <= 30 * 86_400
    own_server.ask("EXPIRE", key, 100)
    repeat(chat, 1)
    assert 86_300 < own_server.ask("TTL", key) <= 86_400


def test_prefixes_and_databases_keep_fleets_apart(own_server):
    urls = [own_server.url + tail for tail in ("", "/1", "?prefix=a%26b:", "/?prefix=")]
    assert [repeat(Guard(store=url).conversation("chat"), 5) for url in urls] == [LOOP] * 4
    assert sorted(own_server.ask("KEYS", "*chat")) == [b"4:chat", b"a&b:4:chat", b"headway:4:chat"]
    assert Guard(store=own_server.url.replace("redis", "valkey")).conversation("chat").stopped


def test_a_guard_for_each_request_opens_no_new_connection(redis):
    def connections():
        return redis.server.ask("INFO")["total_connections_received"]

    async def requests():
        return [action for _ in LOOP for action in await arepeat(redis.guard().conversation("async"), 1)]

    before = connections()
    assert [action for _ in LOOP for action in repeat(redis.chat(), 1)] == asyncio.run(requests()) == LOOP
    assert connections() - before <= 3  # The two clients', and the one that asks.


def test_the_async_methods_do_not_wait_on_the_loops_thread(redis, monkeypatch):
    threads = set()

    def noted(*args):
        threads.add(threading.current_thread())
        return send(*args)

    monkeypatch.setattr("headway._stores.redis.send", noted)
    assert asyncio.run(arepeat(redis.chat(), 5)) == LOOP
    assert threads and threading.current_thread() not in threads


def test_a_user_with_only_the_rights_of_the_first_release(own_server, caplog, faults):
    own_server.ask("ACL", "SETUSER", "guard", "on", ">p@ss/word", "~headway:*", "+get", "+set", "+del", "+eval")
    chat = Guard(store=own_server.url.replace("//", "//guard:p%40ss%2Fword@")).conversation("chat")
    assert repeat(chat, 2) + asyncio.run(arepeat(chat, 3)) == LOOP
    chat.forget()
    assert not faults() and not own_server.ask("KEYS", "*")
    mistyped = Guard(store=own_server.url.replace("//", "//guard:hunter2@")).conversation("chat")
    assert repeat(mistyped, 5) == ["allow"] * 5
    assert "username-password" in faults()[0] and "hunter2" not in caplog.text


def test_a_user_made_from_the_docs_of_0c60996(own_server, faults):
    rights = "eval get set del select info zadd zrange zrangebyscore zremrangebyrank zremrangebyscore pexpireat"
    own_server.ask("ACL", "SETUSER", "guard", "on", ">word", "~headway:*", *(f"+{each}" for each in rights.split()))
    url = own_server.url.replace("//", "//guard:word@")
    assert repeat(Guard(store=url).conversation("chat"), 5) == LOOP and not faults()
    assert len(read_log(url)) == 4
    with pytest.raises(OSError, match=r"nothing is counted.*\+hgetall"):
        read_counts(url)


def test_a_cluster_behind_one_address(tmp_path, faults):
    with RedisServer(tmp_path, "--cluster-enabled", "yes") as server:
        server.ask("CLUSTER", "ADDSLOTS", *range(16384))
        until(lambda: b"cluster_state:ok" in server.ask("CLUSTER", "INFO"))
        assert repeat(Guard(store=server.url).conversation("chat"), 5) == LOOP and not faults()
        assert read_counts(server.url)[0].total() == 5


def test_commands_share_a_thread(redis):
    repeat(redis.chat(), 1)
    with mock.patch.object(threading.Thread, "start", side_effect=AssertionError):
        assert repeat(redis.chat(), 4) == LOOP[1:]


def test_tls(tmp_path, faults):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    subprocess.run(
        [
            needs.program("openssl"),
            *request.split(),
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            key,
            "-out",
            certificate,
        ],
        check=True,
        capture_output=True,
    )
    tls = ["--tls-port", str(port), "--tls-key-file", key, "--tls-cert-file", certificate, "--tls-auth-clients", "no"]
    with RedisServer(tmp_path, *tls):
        url = f"rediss://127.0.0.1:{port}?timeout=5"
        chat = Guard(store=f"{url}&ssl_ca_certs={certificate}").conversation("chat")
        assert repeat(chat, 2) + asyncio.run(arepeat(chat, 3)) == LOOP
        assert not faults()
        assert repeat(Guard(store=url).conversation("chat"), 1) == ["allow"]
        assert "CERTIFICATE_VERIFY_FAILED" in faults()[0]


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    for name in ("redis", "redis_url"):
        monkeypatch.delitem(sys.modules, f"headway._stores.{name}", raising=False)
    with pytest.raises(ModuleNotFoundError, match="`redis` extra"):
        Guard(store=f"redis://127.0.0.1:{free_port()}")


def test_the_log_is_bounded_and_expires(own_server, monkeypatch):
    monkeypatch.setattr("headway._stores.redis.MOST_ENTRIES", 3)
    repeat(Redis(own_server).chat("log_ttl=100"), 5)
    (key,) = own_server.ask("KEYS", "*log:1")
    assert own_server.ask("ZCARD", key) == 3 and 40 < own_server.ask("TTL", key) <= 100


def test_a_value_with_no_stamp_is_taken_as_it_is(redis, faults):
    before = repeat(redis.chat(), 2)
    state, marker, _ = redis.states()[0].rpartition(b"\0hdwy:1:")
    redis.overwrite(state)
    assert marker and before + repeat(redis.chat(), 3) == LOOP
    assert not faults()
