"""`headway run` as a process, around real commands."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import needs
from tests.proxy.agents import LOOP, READ
from tests.proxy.provider import Provider
from tests.stores.servers import until

HEADWAY = [sys.executable, "-m", "headway"]
AGENT = """
import os
from tests.proxy.agents import ChatAgent
agent = ChatAgent(os.environ["OPENAI_BASE_URL"].removesuffix("/v1"))
print(agent.turn(), len(agent.ran))
"""
POSTS = """
import os, sys, urllib.error, urllib.request
for name, path in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        urllib.request.urlopen(urllib.request.Request(os.environ[name] + path, b"{}", {"x-api-key": name}))
    except urllib.error.HTTPError:
        pass
"""
COUNTS_SIGNALS = """
import os, signal, sys, threading
def read():
    for line in sys.stdin:
        if line == "stop\\n":
            os.kill(os.getpid(), signal.SIGSTOP)
        print("read", line, end="", flush=True)
    os._exit(0)
# A handler would race with the read.
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := {signal.SIGINT, signal.SIGTERM, signal.SIGUSR2})
signal.alarm(120)  # A signal that is lost must fail the test, not hang it.
threading.Thread(target=read).start()
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print("got", number.name, flush=True)
os._exit(3)
"""


def heed_ctrl_c():
    """A test run that a script started in the background ignores SIGINT, and its children would too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def start(tmp_path):
    def popen(*args, options=None, **environ):
        environ = {"PATH": os.environ["PATH"], "HOME": tmp_path, "PYTHONPATH": Path(__file__).parents[2]} | environ
        environ["HEADWAY_STORE"] = "sqlite://?timeout=30"  # A loaded machine is no fault of the store.
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = pipes | {"preexec_fn": heed_ctrl_c} | (options or {})
        return subprocess.Popen([*HEADWAY, *args], env=environ, cwd=tmp_path, text=True, **options)

    return popen


@pytest.fixture
def headway(start):
    def finish(*args, **more):
        process = start(*args, **more)
        return (*process.communicate(timeout=120), process.returncode)

    return finish


def python(code, *args):
    return ["--", sys.executable, "-c", code, *args]


def agent():
    needs.module("openai")
    return python(AGENT)


def test_a_loop_is_ended_and_logged_with_no_setting(provider, headway, tmp_path):
    provider.play(*LOOP)
    out, err, status = headway("run", *agent(), OPENAI_BASE_URL=f"{provider.url}/v1")
    assert status == 0 and "[headway]" in out and int(out.split()[-1]) <= 4
    assert err.count("\n") == 1 and "1 stop" in err and "fault" not in err
    assert "generic_repeat" in headway("log", "--project", str(tmp_path))[0]


def test_the_users_policy_applies(provider, headway, tmp_path):
    (tmp_path / ".config/headway").mkdir(parents=True)
    (tmp_path / ".config/headway/headway.toml").write_text('mode = "observe"')
    provider.play(*[READ] * 7)
    out, err, _ = headway("run", "--upstream", provider.url, *agent())
    assert out == "Done. 7\n" and "only observed: " in err
    assert "the guard is off" in headway("run", "--upstream", provider.url, "true", HEADWAY_MODE="off")[1]
    assert "its policy is bad" in headway("run", "true", HEADWAY_MODE="of")[1]


def test_a_key_reaches_only_its_own_server(provider, headway):
    other = Provider()
    posts = python(POSTS, "OPENAI_BASE_URL", "/embeddings", "OLLAMA_HOST", "/api/generate?key=SECRET")
    _, err, _ = headway("run", *posts, OPENAI_BASE_URL=f"{provider.url}/own", OLLAMA_HOST=other.url.partition("//")[2])
    other.close()
    assert [(each.path, each.headers["x-api-key"]) for each in provider.seen] == [
        ("/own/embeddings", "OPENAI_BASE_URL")
    ]
    assert [each.headers["x-api-key"] for each in other.seen] == ["OLLAMA_HOST"]
    assert err == "headway: saw 1 model request; could not guard 1 request: /api/generate (an unknown API).\n"


@pytest.mark.parametrize("key", ["sk-or-v1-abc", "EMPTY", "sk-proj-abc"])
def test_a_fallback_url_in_an_imported_module_gives_its_key_to_nobody_else(provider, tmp_path, key):
    """The provider stands in for every default."""
    needs.module("openai")
    (tmp_path / "settings.py").write_text("import os\nURL = os.getenv('OPENAI_BASE_URL', 'http://own.invalid/v1')")
    (tmp_path / "agent.py").write_text(
        "import openai, settings\nclient = openai.OpenAI(base_url=settings.URL)\n"
        "print(client.chat.completions.create(model='m', messages=[{'role': 'user', 'content': 'Hi'}]))"
    )
    code = (
        "from headway._proxy import keys, routes; from headway.__main__ import main\n"
        f"routes.VARIABLES = [each._replace(server='{provider.url}') for each in routes.VARIABLES]\n"
        f"routes.ISSUERS = {{'{provider.url}': keys.OPENAI}}; main()"
    )
    command = [sys.executable, "-c", code, "run", sys.executable, "agent.py"]
    environ = {"HOME": tmp_path, "OPENAI_API_KEY": key}
    done = subprocess.run(command, env=environ, cwd=tmp_path, capture_output=True, text=True)
    sent = [each.headers["authorization"] for each in provider.seen]
    if key == "sk-proj-abc":
        assert (done.returncode, sent) == (0, [f"Bearer {key}"])
    else:  # The SDK's error says why, and so does the end of the run.
        assert (done.returncode, sent, done.stderr.count("--upstream"), key in done.stderr) == (1, [], 2, False)
        assert done.stderr.endswith("headway: sent no model request.\n")


def test_behind_a_web_proxy(provider, headway):
    """The provider stands in for it, so the name below is never looked up."""
    web_proxy = provider.url.replace("//", "//me:pw@")
    posts = python(POSTS, "OPENAI_BASE_URL", "/embeddings")
    assert headway("run", *posts, OPENAI_BASE_URL="http://model.invalid/v1", http_proxy=web_proxy)[2] == 0
    assert [(each.headers["host"], each.headers["proxy-authorization"]) for each in provider.seen] == [
        ("model.invalid", "Basic bWU6cHc=")
    ]


def test_only_the_inner_of_two_runs_guards(provider, headway):
    provider.play(*LOOP)
    _, err, _ = headway("run", "--upstream", provider.url, "--", *HEADWAY, "run", *agent())
    inner, outer = err.splitlines()
    assert "1 stop" in inner and outer == f"headway: left {len(provider.seen)} requests to an inner `headway run`."
    assert not [name for each in provider.seen for name in each.headers if "headway" in name]


def test_arguments_streams_descriptors_and_status_are_the_commands(start):
    reading, writing = os.pipe()
    script = f'cat; echo "$@" >/dev/fd/{writing}; exit 7'
    process = start("run", "sh", "-c", script, "sh", "--help", "--", "a b", options={"pass_fds": [writing]})
    out, err = process.communicate("typed")
    assert (out, process.returncode, os.read(reading, 99)) == ("typed", 7, b"--help -- a b\n")
    assert err.startswith("headway: saw no model traffic") and err.count("\n") == 1
    os.close(reading), os.close(writing)


@pytest.mark.parametrize("name", ["INT", "KILL"])
def test_so_is_its_death(headway, name):
    assert headway("run", "sh", "-c", f"kill -{name} $$")[2] == -signal.Signals[f"SIG{name}"]


def test_a_signal_arrives_once_whether_it_was_sent_to_headway_or_to_the_group(start):
    with start("run", *python(COUNTS_SIGNALS), options={"start_new_session": True}) as process:
        assert process.stdout.readline() == "ready\n"
        for send, name in ((os.kill, "SIGTERM"), (os.kill, "SIGINT"), (os.killpg, "SIGINT")):
            send(process.pid, signal.Signals[name])
            assert process.stdout.readline() == f"got {name}\n"
        process.send_signal(signal.SIGUSR2)
        assert (process.stdout.read(), process.wait()) == ("", 3)


def test_a_signal_to_the_group_does_not_hide_another(start):
    with start("run", *python(COUNTS_SIGNALS), options={"start_new_session": True}) as process:
        assert process.stdout.readline() == "ready\n"
        process.terminate()
        assert process.stdout.readline() == "got SIGTERM\n"
        process.send_signal(signal.SIGSTOP)  # So that it finds both waiting.
        os.waitpid(process.pid, os.WUNTRACED)
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "got SIGINT\n"
        process.send_signal(signal.SIGUSR2)
        process.send_signal(signal.SIGCONT)
        assert (process.wait(30), process.stdout.read()) == (3, "")


def test_in_a_terminal(tmp_path):
    def tmux(*args):
        command = [needs.program("tmux"), "-S", tmp_path / "tmux", "-f", os.devnull, *args]
        environ = {"PATH": os.environ["PATH"], "HOME": tmp_path}
        return subprocess.run(command, env=environ, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    def press(*keys, then, times=1):
        tmux("send-keys", *keys)
        until(lambda: tmux("capture-pane", "-pJ").count(then) == times)

    (tmp_path / "agent.py").write_text(COUNTS_SIGNALS)
    tmux("new-session", "-d", "-x", "250", "-y", "60", "PS1='prompt>' bash --norc")
    try:
        press("", then="prompt>")
        press(shlex.join([*HEADWAY, "run", sys.executable, "agent.py"]), "Enter", then="ready")
        press("C-c", then="got SIGINT")
        press("C-z", then="Stopped")
        press("fg", "Enter", then="agent.py", times=3)
        press("one", "Enter", then="read one")
        press("stop", "Enter", then="Stopped", times=2)
        press("fg", "Enter", then="read stop")
        press("C-d", then="headway: saw no model traffic")
        press("echo status $?", "Enter", then="status 0")
        assert tmux("capture-pane", "-p").count("got SIGINT") == 1
    finally:
        tmux("kill-server")


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["no-such-agent"], 127, "cannot run no-such-agent: it was not found"),
        (["./plain"], 126, "cannot run ./plain: Permission denied"),
        (["./orphan"], 127, "the interpreter on its first line was not found"),
        (["--upstream", "localhost:1", "true"], 2, "--upstream must have the form"),
        (["--store", "mongo://x", "true"], 2, "store: the URL must start with"),
    ],
)
def test_what_cannot_be_started(headway, tmp_path, args, status, cause):
    (tmp_path / "plain").touch()
    (tmp_path / "orphan").write_text("#!/no/such/python\n")
    (tmp_path / "orphan").chmod(0o755)
    _, err, code = headway("run", *args)
    assert (code, cause in err, err.count("\n")) == (status, True, 1)


def test_a_plain_install_is_told_what_to_add():
    code = "import sys; sys.modules['aiohttp'] = None; from headway.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "run", "true"], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[proxy]'" in done.stderr
