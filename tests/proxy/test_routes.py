"""Where `headway run` would send each SDK. Nothing is sent."""

import os
from base64 import urlsafe_b64encode

import pytest
from aiohttp.test_utils import make_mocked_request
from yarl import URL

from headway._proxy.routes import VARIABLES, Routing
from headway._proxy.upstream import Route, is_local, path_at


@pytest.fixture
def routing(tmp_path, monkeypatch):
    def route(upstream=None, **environ):
        monkeypatch.setattr(os, "environ", environ := {"HOME": str(tmp_path)} | environ)
        return Routing(environ, upstream and URL(upstream), ["python", "src/agent.py"])

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return route


def given(routing):
    return routing.environment({route: f"http://127.0.0.1:{n}" for n, route in enumerate(routing.routes, 1)})


def table(routing):
    """Each base URL that the command gets, with the server in place of the local address that leads to it."""
    environ = given(routing)
    urls = {name: URL(environ[name]) for name in routing.redirects}
    assert {url.host for url in urls.values()} == {"127.0.0.1"}
    return {name: f"{routing.routes[url.port - 1].url}{url.path_qs}".rstrip("/") for name, url in urls.items()}


def test_each_sdk_goes_to_its_own_default(routing):
    assert table(routing(OPENAI_BASE_URL="")) == {
        "OPENAI_BASE_URL": "https://api.openai.com/v1",
        "OPENAI_API_BASE": "https://api.openai.com/v1",
        "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
        "ANTHROPIC_API_BASE": "https://api.anthropic.com",
        "OLLAMA_HOST": "http://127.0.0.1:11434",
        "OLLAMA_API_BASE": "http://localhost:11434",
        "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
        "GEMINI_API_BASE": "https://generativelanguage.googleapis.com/v1beta",
    }


def test_each_goes_where_its_own_variable_pointed(routing):
    before = {each.name: f"https://host{n}.example:81/own/v4?version=1" for n, each in enumerate(VARIABLES)}
    before["OLLAMA_HOST"] = "https://ollama.example/own"
    assert table(routing(**before)) == before


def test_with_an_upstream_all_go_there(routing):
    environ = given(found := routing("http://model.example/v1", OPENAI_BASE_URL="https://other.example"))
    assert [str(route.url) for route in found.routes] == ["http://model.example/v1"]
    assert {each.name: environ[each.name].removeprefix("http://127.0.0.1:1") for each in VARIABLES} == {
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE", "OLLAMA_BASE_URL"], "/v1"),
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "OLLAMA_HOST", "OLLAMA_API_BASE"], ""),
        **{"GOOGLE_GEMINI_BASE_URL": "", "GOOGLE_VERTEX_BASE_URL": "", "GEMINI_API_BASE": "/v1beta"},
    }


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("OPENAI_API_BASE", "OPENAI_BASE_URL"),
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("AZURE_OPENAI_ENDPOINT", "OPENAI_API_BASE"),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
    ],
)
def test_a_variable_that_would_override_the_users_own_stays_unset(routing, tmp_path, own, other):
    assert other not in given(routing(**{own: "https://own.example"}))
    (tmp_path / ".env").write_text(f"{own}=https://own.example")
    assert other not in given(routing())


@pytest.mark.parametrize(
    ("file", "text", "is_left"),
    [
        (".env", "A=1\r\nexport ANTHROPIC_BASE_URL = 'https://own.example'\r\n", True),
        ("project/.env.local", "\ufeffANTHROPIC_BASE_URL=https://own.example", True),
        (".config/anthropic/configs/work.json", '{"base_url": "https://own.example"}', True),
        ("project/.env", "# ANTHROPIC_BASE_URL=https://own.example\nANTHROPIC_API_KEY=k", False),
        ("project/src/agent.py", 'os.environ["ANTHROPIC_BASE_URL"] = url', True),
        ("project/src/agent.py", "Anthropic(base_url=os.getenv('ANTHROPIC_BASE_URL', url))", True),
        ("project/src/agent.py", "baseURL: process.env.ANTHROPIC_BASE_URL ?? url", True),
        ("project/src/agent.py", 'Anthropic(base_url=os.environ["ANTHROPIC_BASE_URL"], timeout=9)', False),
        ("project/src/agent.py", 'Anthropic(base_url=os.getenv("ANTHROPIC_BASE_URL"), timeout=9)', False),
        ("project/src/agent.py", 'for name in ("ANTHROPIC_BASE_URL", "HOME"):', False),
        ("project/src/agent.py", 'print(os.environ.get("ANTHROPIC_BASE_URL", ""))', False),
        ("project/.env.example", "ANTHROPIC_BASE_URL=https://own.example", False),
        ("project/.env/pyvenv.cfg", "ANTHROPIC_BASE_URL=", False),
    ],
)
def test_so_does_one_that_the_command_may_set_itself(routing, tmp_path, file, text, is_left):
    (path := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    assert routing().left == ({"ANTHROPIC_BASE_URL": f"{path} may set it"} if is_left else {})
    assert ("ANTHROPIC_BASE_URL" in given(routing())) != is_left
    assert table(routing(ANTHROPIC_BASE_URL="https://shell.example"))["ANTHROPIC_BASE_URL"] == "https://shell.example"


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("0.0.0.0", "http://0.0.0.0:11434"),
        (":5678", "http://127.0.0.1:5678"),
        ("box.example:80/path/", "http://box.example/path"),
        ("http://box.example", "http://box.example"),
        ("https://box.example/", "https://box.example"),
        ("[::1]", "http://[::1]:11434"),
        ('"box.example"', "http://box.example:11434"),
    ],
)
def test_the_forms_of_ollama_host(routing, value, url):
    assert table(routing(OLLAMA_HOST=value))["OLLAMA_HOST"] == url


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_BASE_URL", "localhost:8080"),
        ("OPENAI_BASE_URL", "http://box:port"),
        ("OLLAMA_HOST", "box:port"),
        ("OLLAMA_HOST", "unix:///run/ollama.sock"),
        ("GOOGLE_VERTEX_BASE_URL", "https://europe-west1-aiplatform.googleapis.com"),
    ],
)
def test_a_value_that_cannot_be_stood_in_for_is_left(routing, name, value):
    found = routing(**{name: value})
    assert (list(found.left), given(found)[name]) == ([name], value)


def test_a_login_in_the_url_stays_with_the_client(routing):
    found = routing(OPENAI_BASE_URL="https://me:p%40ss@own.example/v1")
    assert given(found)["OPENAI_BASE_URL"] == "http://me:p%40ss@127.0.0.1:1/v1"
    assert str(found.routes[0].url) == "https://own.example"


def test_a_web_proxy_is_for_the_far_side_only(routing):
    found = routing(HTTPS_PROXY="corp.example:3128", all_proxy="http://all.example", NO_PROXY=".anthropic.com")
    assert {route.url.host: route.web_proxy and str(route.web_proxy) for route in found.routes} == {
        **dict.fromkeys(["api.openai.com", "generativelanguage.googleapis.com"], "http://corp.example:3128"),
        **dict.fromkeys(["api.anthropic.com", "127.0.0.1", "localhost"]),
    }
    assert given(found)["no_proxy"] == given(found)["NO_PROXY"] == ".anthropic.com,127.0.0.1"
    assert given(routing(http_proxy="corp.example", no_proxy="*"))["no_proxy"] == "*"
    assert "no_proxy" not in given(routing())


def test_behind_socks_only_local_servers_are_guarded(routing):
    found = routing(ALL_PROXY="socks5://me:SECRET@corp.example")
    assert list(found.redirects) == ["OLLAMA_HOST", "OLLAMA_API_BASE"]
    assert "SOCKS" in found.left["OPENAI_BASE_URL"] and "SECRET" not in str(found.left)


def test_the_vercel_sdk_gets_its_version_only_where_it_would_have_added_it(routing):
    for environ, sent in (({}, "/v1/messages"), ({"ANTHROPIC_BASE_URL": "https://own.example"}, "/messages")):
        assert path_at(routing(**environ).redirects["ANTHROPIC_BASE_URL"].route, "/messages") == sent


@pytest.mark.parametrize(
    ("prefix", "path", "sent"),
    [
        ("/v1", "/api/chat", "/api/chat"),
        ("/ollama", "/api/chat", "/ollama/api/chat"),
        ("/ollama/api", "/api/chat", "/ollama/api/chat"),
        ("/ollama/v1", "/api/tags", "/ollama/api/tags"),
        ("/api", "/v1/messages", "/api/v1/messages"),
        ("/api/v1", "/chat/completions", "/api/v1/chat/completions"),
        ("/v1beta/openai", "/v1beta/models/m:generateContent", "/v1beta/models/m:generateContent"),
        ("/gemini/v1beta", "/v1beta/models/m:generateContent", "/gemini/v1beta/models/m:generateContent"),
        ("/gemini", "/v1beta/models/m:generateContent", "/gemini/v1beta/models/m:generateContent"),
        ("/v1beta", "/upload/v1beta/files", "/upload/v1beta/files"),
    ],
)
def test_an_upstreams_path_serves_every_sdk(prefix, path, sent):
    assert path_at(Route(URL(f"http://model.example{prefix}")), path) == sent


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def jwt(claims):
    return bearer(f"eyJhbGciOiJSUzI1NiJ9.{urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c2ln")


@pytest.mark.parametrize(
    ("path", "headers", "owner"),
    [
        ("/", bearer("sk-proj-abc") | {"Idempotency-Key": "1", "Proxy-Authorization": "Basic YTpi"}, "openai"),
        ("/", bearer("sk-abcT3BlbkFJabc"), "openai"),
        ("/", jwt('{"iss": "https://auth.openai.com"}'), "openai"),
        ("/", {"Sec-WebSocket-Key": "a", "Sec-WebSocket-Protocol": "realtime, openai-insecure-api-key.ek_1"}, "openai"),
        ("/", {"X-Api-Key": "sk-ant-api03-abc"} | bearer(""), "anthropic"),
        ("/", bearer("sk-ant-oat01-abc"), "anthropic"),
        ("/v1/oauth/token", {}, "anthropic"),
        ("/v1beta/models?pageToken=2", {"x-goog-api-key": "AQ.abc"}, "googleapis"),
        ("/?key=AIzaSyabc", {}, "googleapis"),
        ("/", bearer("ya29.abc"), "googleapis"),
        ("/upload/v1beta/files?upload_id=abc", {}, "googleapis"),
        ("/v1/chat/completions", {}, None),
        ("/", bearer("ollama"), None),
        ("/", bearer("sk-" + "0a" * 16), None),
        ("/", bearer("sk-" + "aB3" * 16), None),
        ("/", {"Authorization": "Basic YTpi"}, None),
        ("/", jwt('{"iss": "https://login.example"}'), None),
        ("/", jwt("[1]"), None),
        ("/", bearer("sk-proj-abc") | {"Helicone-Auth": "Bearer abc"}, None),
        ("/", bearer("a-gateways") | {"X-Api-Key": "sk-ant-api03-abc"}, None),
        ("/?key=a-gateways", {"x-goog-api-key": "AIzaSyabc"}, None),
        ("/v1/oauth/token", bearer("a-gateways"), None),
    ],
)
def test_a_guessed_server_gets_only_its_own_keys_and_a_named_one_any(routing, path, headers, owner):
    def taking(found):
        request = make_mocked_request("POST", path, headers)
        hosts = (route.url.host for route in found.routes if not found.objection(route, request))
        return [host.split(".")[1] for host in hosts if not is_local(host)]

    assert taking(routing()) == ([owner] if owner else [])
    assert "openai" in taking(routing(OPENAI_BASE_URL="https://api.openai.com/v1"))
    assert taking(routing("https://api.openai.com")) == ["openai"]
