"""The proxy as an HTTP server: what passes through, and how it fails."""

import asyncio
import gzip
import http.client
import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import aiohttp
import pytest
import zstandard

from tests.proxy.agents import LOOP, READ, ChatAgent
from tests.proxy.provider import Says
from tests.proxy.running import reserved_port
from tests.stores.servers import until

ASKING = [{"role": "user", "content": "Olá"}]
BODIES = {
    "/v1/chat/completions": {"model": "m", "messages": ASKING, "tools": [{}], "new_field": 1.50},
    "/v1/messages": {"model": "m", "messages": ASKING, "tools": [{}]},
    "/v1/responses": {"model": "m", "input": "Olá", "tools": [{}]},
}
CHAT = "/v1/chat/completions"
each_path = pytest.mark.parametrize("path", BODIES)


def body_for(path=CHAT, **more):
    return json.dumps(BODIES[path] | more, indent=3).encode()


@contextmanager
def sending(proxy, path, body=None, headers=None, method="POST"):
    connection = http.client.HTTPConnection(proxy.url.removeprefix("http://"), timeout=60)
    try:
        connection.request(method, path, body, headers or {})
        with connection.getresponse() as response:
            yield response
    finally:
        connection.close()


def address_of(proxy):
    return "127.0.0.1", int(proxy.url.rpartition(":")[2])


def read_until(response, text):
    data = b""
    while text not in data:
        data += (line := response.readline())
        assert line
    return data


@each_path
@pytest.mark.parametrize("stream", [True, False])
def test_both_ways_are_byte_for_byte(provider, proxy, path, stream):
    provider.play(Says("Voilà.", [("read", {"path": "é"}), ("read", {})], "Hm."))
    body = body_for(path, stream=stream)
    with sending(proxy, f"{path}?beta=true", body, {"Authorization": "Bearer k", "X-Own": "1"}) as response:
        assert response.read() == provider.seen[0].sent
    seen = provider.seen[0]
    assert (seen.data, seen.path) == (body, f"{path}?beta=true")
    assert set(seen.headers) == {"host", "authorization", "x-own", "content-length", "accept-encoding"}


@pytest.mark.parametrize("tail", [b"data: [DONE]\r\n\r\n", b"data: [DONE]", b""])
def test_so_are_comments_unknown_events_and_other_line_ends(provider, proxy, tail):
    call = {"index": 0, "id": "a", "function": {"name": "read", "arguments": "{}"}}
    chunk = json.dumps({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}).encode()
    stream = b": hello\r\n\r\nevent: new\r\ndata: \xff\r\n\r\ndata:" + chunk + b"\r\n\r\n: bye\r\n\r\n" + tail
    provider.play(Says(raw=(200, {"Content-Type": "text/event-stream"}, stream)))
    with sending(proxy, CHAT, body_for(stream=True)) as response:
        assert response.read() == stream


@each_path
def test_text_comes_before_the_response_is_over(provider, proxy, path):
    provider.play(Says("First words.", [("read", {"path": "x" * 500})], pause_after=12))
    with sending(proxy, path, body_for(path, stream=True)) as response:
        early = read_until(response, b"First words.")
        provider.go_on.set()
        assert early + response.read() == provider.seen[0].sent


@pytest.mark.parametrize("status", [307, 429, 529])
def test_errors_arrive_as_they_were(provider, proxy, status):
    headers = {
        "retry-after": "7",
        "x-ratelimit-remaining-tokens": "0",
        "location": "/elsewhere",
        "content-encoding": "gzip",
    }
    provider.play(Says(raw=(status, headers, packed := gzip.compress(b"slow down"))))
    with sending(proxy, CHAT, body_for(stream=True)) as response:
        assert (response.status, response.read()) == (status, packed)
        assert {name: response.headers[name] for name in headers} == headers
    assert len(provider.seen) == 1


@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/health"), ("DELETE", "/v1/responses/a%2Fb?x=%20"), ("PUT", "//a/../b")]
)
def test_other_paths_pass(provider, proxy, method, path):
    body = None if method == "GET" else b"\x00" * 100_000
    with sending(proxy, path, body, method=method) as response:
        assert (response.status, response.read().decode()) == (404, f"no {method} {path}")
    assert provider.seen[0].data == (body or b"")


@pytest.mark.parametrize(
    ("prefix", "sent"),
    [("/api/v1/", "/api/v1"), ("/v1beta/openai", "/v1beta/openai"), ("/openai", "/openai/v1"), ("/v1", "/v1")],
)
def test_an_upstream_with_a_path(provider, own_proxy, prefix, sent):
    proxy = own_proxy(upstream=provider.url + prefix)
    for path in ("/v1/models", f"{sent}/models"):
        with sending(proxy, path, method="GET") as response:
            assert response.read().decode() == f"no GET {sent}/models"
    assert f"OPENAI_BASE_URL={proxy.url}/v1 " in proxy.log


@pytest.mark.parametrize(
    ("headers", "unnamed", "named"),
    [
        ({"Host": "evil.example"}, 403, 403),
        ({"Host": "127.0.0.1.evil.example:80"}, 403, 403),
        ({"Origin": "https://evil.example"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Host": "Models.example:8787"}, 403, 200),
        ({"Origin": "https://app.example"}, 403, 200),
        ({"Host": "[::1]:8787", "Origin": "http://localhost:3000"}, 200, 200),
    ],
)
def test_a_web_page_cannot_reach_the_model_unless_it_is_named(provider, proxies, headers, unnamed, named):
    options = ("--allow-host", "models.example", "--allow-origin", "https://app.example/")
    for proxy, status in ((proxies(), unnamed), (proxies(*options), named)):
        with sending(proxy, CHAT, body_for(), headers) as response:
            assert response.status == status
    assert len(provider.seen) == [unnamed, named].count(200)


def test_a_small_body_that_would_parse_into_gigabytes(provider, proxy):
    body = gzip.compress(b'{"messages": [' + b"{}," * 1_500_000 + b"{}]}")
    with sending(proxy, CHAT, body, {"Content-Encoding": "gzip"}) as response:
        assert response.status == 413 and "2,000,000" in json.load(response)["error"]["message"]
    assert not provider.seen


def test_of_thousands_of_parallel_results_only_the_latest_are_replayed(provider, proxy):
    ids, function = [f"call{n}" for n in range(1000)], {"name": "read", "arguments": "{}"}
    step = [{"role": "assistant", "tool_calls": [{"id": id, "function": function} for id in ids]}]
    step += [{"role": "tool", "tool_call_id": id, "content": "no"} for id in ids]
    with sending(proxy, CHAT, body_for(messages=ASKING + step * 2), {"x-api-key": "thousands"}) as response:
        assert response.status == 200
    assert not [result for result in provider.seen[0].results[:-200] if "[headway]" in result]


def test_a_websocket_passes_unless_it_is_for_a_guarded_api(provider, proxy):
    async def talk():
        async with aiohttp.ClientSession() as session:
            async with session.ws_connect(f"{proxy.url}/socket", headers={"Authorization": "k"}) as socket:
                await socket.send_str("hello")
                assert await socket.receive_str() == "k: hello"
            with pytest.raises(aiohttp.WSServerHandshakeError, match="426"):
                await session.ws_connect(f"{proxy.url}/v1/responses")

    asyncio.run(talk())


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_request_is_guarded(provider, proxy, encoding, pack):
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    step = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "no"}]
    with sending(
        proxy, CHAT, pack(body_for(messages=ASKING + step * 2)), {"Content-Encoding": encoding, "x-api-key": encoding}
    ):
        assert "[headway]" in provider.seen[0].results[1]


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"messages": 7}', b"[" * 100_000])
def test_a_request_that_it_cannot_read_is_the_upstreams_to_answer(provider, own_proxy, body):
    with sending(own_proxy(), CHAT, body) as response:
        assert response.status in (400, 500) and b"headway" not in response.read()
    assert provider.seen[0].data == body
    provider.rejected.clear()


def test_a_response_that_it_cannot_read_passes_and_is_counted(provider, own_proxy):
    held = json.dumps({"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "a"}]}}]}).encode()
    stream = b"data: " + held + b'\n\ndata: {"choices": 7}\n\ndata: [DONE]\n\n'
    provider.play(Says(raw=(200, {"Content-Type": "text/event-stream"}, stream)))
    proxy = own_proxy()
    with sending(proxy, CHAT, body_for(stream=True)) as response:
        assert response.read() == stream
    metrics = proxy.get("/headway/metrics").splitlines()
    assert {"headway_faults_total 1", 'headway_requests_total{api="openai-chat"} 1'} <= set(metrics)
    assert json.loads(proxy.get("/headway/health")) == {"status": "ok"}


def test_model_traffic_that_is_not_guarded_is_told_of_once_and_counted(own_proxy):
    proxy, key = own_proxy(), "sk-abcdefghijklmnopqrstuvwxyz123456"
    told = [
        "/api/generate",
        "/v1beta/models/m:streamGenerateContent",
        "/v1/completions",
        "/models/token-tuned:predict",
        "/a%1B[2J",
        f"/{key}/generate",
    ]
    untold = "/v1/embeddings /api/embed /api/show /v1/messages/count_tokens /v1beta/models/m:countTokens /v1/files"
    for path in [*told, *told, *untold.split()]:
        with sending(proxy, f"{path}?key=SECRET", b"{}") as response:
            assert response.status == 404
    with sending(proxy, "/v1/models", method="GET"):
        pass
    assert re.findall(r"cannot guard (\S+) \(an unknown API\)", proxy.log) == [*told[:-1], "/***/generate"]
    assert 'headway_unguarded_total{api="other"} 12' in proxy.get("/headway/metrics").splitlines()


def test_so_is_a_request_of_a_known_api(provider, own_proxy):
    proxy = own_proxy()
    for body in (body_for(n=2), body_for(n=3), b'{"messages": 7}'):
        with sending(proxy, CHAT, body) as response:
            response.read()
    provider.rejected.clear()
    assert proxy.log.count(f"cannot guard {CHAT} (") == 2 and "several choices" in proxy.log
    assert 'headway_unguarded_total{api="openai-chat"} 3' in proxy.get("/headway/metrics").splitlines()


def test_the_metrics_of_a_loop_and_a_stop_as_an_error(provider, own_proxy):
    provider.play(*LOOP)
    proxy = own_proxy("--on-stop", "error")
    with pytest.raises(Exception, match="422"):
        ChatAgent(proxy.url, stream=False).turn()
    metrics, api, rule = proxy.get("/headway/metrics"), 'api="openai-chat"', 'rule="generic_repeat"'
    assert f'headway_interventions_total{{{api},kind="stop",observed="false",{rule}}} 1\n' in metrics
    assert f'headway_rescues_total{{{api},outcome="refused",{rule},rung="refusal"}} ' in metrics
    assert re.search(f"headway_extra_tokens_total{{{api}}} [1-9]", metrics)


@pytest.mark.parametrize("packed", [False, True])
def test_a_body_over_the_limit(provider, proxies, packed):
    body, proxy = body_for(padding="x" * 2**20), proxies("--refuse", "always", "--max-body-mb", "1")
    given = (gzip.compress(body), {"Content-Encoding": "gzip"}) if packed else (body,)
    with sending(proxy, CHAT, *given) as response:
        assert response.status == 413 and "over 1 MB" in json.load(response)["error"]["message"]
    assert not provider.seen


def test_a_client_that_hangs_up_ends_the_upstream_request(provider, proxy):
    provider.play(Says("First words. " * 9, pause_after=3))
    with sending(proxy, CHAT, body_for(stream=True)) as response:
        read_until(response, b"First")
    assert provider.seen[0].hung_up.wait(30)


def test_a_stream_that_breaks_off_breaks_off_for_the_client(provider, proxy):
    provider.play(Says(calls=READ.calls, break_after=2))
    with sending(proxy, CHAT, body_for(stream=True)) as response, pytest.raises(http.client.IncompleteRead):
        response.read()


def test_an_upstream_that_is_down_and_no_key_in_the_log(own_proxy):
    with reserved_port() as port:
        proxy = own_proxy(upstream=f"http://127.0.0.1:{port}")
        with sending(proxy, f"{CHAT}?key=SECRET", body_for(), {"Authorization": "Bearer SECRET"}) as response:
            said = response.read()
    assert response.status == 502 and b"did not answer" in said and b"SECRET" not in said
    with socket.create_connection(address_of(proxy)) as raw:
        raw.sendall(b"GET / HTTP/1.1\r\nAuthorization : SECRET\r\n\r\n")
        assert b"400" in raw.recv(100)
    assert "SECRET" not in proxy.log


def test_sigterm_drains(provider, own_proxy):
    def has_stopped_listening():
        with socket.socket() as knock:
            return knock.connect_ex(address_of(proxy)) != 0

    provider.play(Says("First words. " * 9, pause_after=3))
    proxy = own_proxy()
    assert proxy.url.startswith("http://127.0.0.1:")
    with sending(proxy, CHAT, body_for(stream=True)) as response:
        early = read_until(response, b"First")
        proxy.process.send_signal(signal.SIGTERM)
        until(has_stopped_listening)
        provider.go_on.set()
        assert early + response.read() == provider.seen[0].sent
    assert proxy.process.wait(30) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--upstream", "localhost:8080"], "--upstream must have the form"),
        (["--upstream", "http://me:SECRET@127.0.0.1"], "Keys come from the clients"),
        (["--upstream", "http://127.0.0.1", "--policy", "missing.toml"], "missing.toml"),
    ],
)
def test_bad_options_are_named(options, cause):
    done = subprocess.run([sys.executable, "-m", "headway", "proxy", *options], capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr, "SECRET" in done.stderr) == (2, True, False)
