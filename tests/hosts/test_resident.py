"""The resident process, through the installed hook."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from headway._folders import state_folder
from headway._hosts import client, resident
from tests.hosts.sessions import GUARDED, UNHINDERED, Session

KEYS = ("SECRET_KEY", "LANGSMITH_API_KEY", "HOMEBREW_GITHUB_API_TOKEN", "LD_SDK_KEY", "LC_TOKEN", "TZ_KEY")


@pytest.fixture
def session(home):
    """With the resident ready."""
    home.headway("install", "claude-code")
    session = Session(home, **dict.fromkeys(KEYS, "hush"))
    session.event("SessionStart", source="startup")
    wait_until(lambda: files(".socket") and not nobody_listens())
    return session


def files(ending):
    return list(Path(state_folder(), "resident").glob(f"*{ending}"))


def pid():
    (lock,) = files(".lock")
    return int(lock.read_text())


def is_held(lock):
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return False
    return True


def nobody_listens():
    try:
        client.connected(client.resident_folder(os.environb), client.resident_name()).close()
    except ConnectionRefusedError:
        return True
    return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def imported_by_client(session, script=client.__file__):
    command = [sys.executable, "-EPS", "-X", "importtime", script, "claude-code"]
    done = subprocess.run(command, input=session.payload("SessionStart"), capture_output=True)
    assert done.stdout == b"{}\n"
    return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def stuck_request(home):
    """A hook whose worker is in a pattern that would take years."""
    home.write("slow/headway/headway.toml", "[tools.Slow]\nnoise = ['(a+)+b']")
    slow = Session(home, id="slow", XDG_CONFIG_HOME=str(home.path / "slow"))
    call = {"tool_name": "Slow", "tool_input": {}, "tool_use_id": "c"}
    slow.event("PreToolUse", **call)
    fired = Path(state_folder(), "hosts", "claude-code.fired")
    fired.unlink()
    process = slow.start(slow.commands("PostToolBatch")[0])
    process.stdin.write(slow.payload("PostToolBatch", tool_calls=[call | {"tool_response": "a" * 80 + " " * 9}]))
    process.stdin.close()
    wait_until(fired.exists)
    return process


def test_one_resident_answers_and_the_client_loads_nothing(session):
    first = pid()
    assert session.loop() == GUARDED
    assert imported_by_client(session).isdisjoint({"site", "os", "headway"})
    assert pid() == first


def test_hooks_that_start_together_start_one_resident(home):
    home.headway("install", "claude-code")
    session = Session(home)
    processes = [session.start(session.commands("SessionStart")[0]) for _ in range(3)]
    for process in processes:
        process.stdin.write(session.payload("SessionStart"))
        process.stdin.flush()
    assert [process.communicate()[0] for process in processes] == [b"{}\n"] * 3
    wait_until(lambda: files(".socket"))
    os.kill(pid(), signal.SIGKILL)
    wait_until(nobody_listens)


def test_each_session_has_its_own_environment_and_folder(home, session):
    strict = home.trusted_policy("strict", "refuse_at = 2").parent
    config = home.write("config/headway/headway.toml", "mode = 'off'").parents[1]
    assert Session(home, id="a", HEADWAY_MODE="off").loop() == UNHINDERED
    assert Session(home, id="b", CLAUDE_PROJECT_DIR=str(strict)).loop()[1] == "refused"
    assert Session(home, id="c", folder=strict).loop()[1] == "refused"
    assert Session(home, id="d", XDG_CONFIG_HOME=str(config)).loop() == UNHINDERED
    assert session.loop() == GUARDED


def test_another_state_folder_has_its_own_resident_however_long_its_path(home, session):
    environment = {"XDG_STATE_HOME": str(home.path / ("long" * 40))}
    try:
        assert Session(home, **environment).loop() == GUARDED
        wait_until(lambda: list(Path(state_folder(environment)).glob("resident/*.socket")))
    finally:
        resident.stop(environment)
    assert session.loop() == GUARDED


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_it_keeps_no_key_of_the_session_that_started_it(session):
    assert b"HOME=" in (environment := Path(f"/proc/{pid()}/environ").read_bytes())
    assert b"hush" not in environment


def test_a_folder_that_others_can_open_is_not_used(session):
    folder = files(".socket")[0].parent
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o750)
    assert "headway" in imported_by_client(session)
    folder.chmod(0o700)


@pytest.mark.parametrize(
    ("name", "mode", "greeting"), [("lock", "a", client.GREETING), ("lock", "r", b""), ("other", "a", b"")]
)
def test_only_a_client_that_can_write_to_the_state_folder_is_served(home, session, name, mode, greeting):
    path = files(".lock")[0] if name == "lock" else home.write(name, "")
    connection = client.connected(client.resident_folder(os.environb), client.resident_name())
    with closing(connection), path.open(mode) as file:
        connection.settimeout(60)
        socket.send_fds(connection, [b"."], [file.fileno()])
        assert connection.recv(1) == greeting


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_a_dead_or_hung_resident_is_replaced_and_no_call_is_missed(session, fate):
    assert session.call() == "ran"
    first = pid()
    with files(".lock")[0].open() as lock:
        os.kill(first, fate)
        assert [session.call(), session.call()] == GUARDED[1:]
        assert pid() != first
        assert fate == signal.SIGKILL or not is_held(lock), "the hung one was left behind"
    wait_until(lambda: "headway" not in imported_by_client(session))


def test_another_version_does_not_use_this_ones_resident(home, session):
    other = home.path / "other" / "headway"
    (other / "_hosts").mkdir(parents=True)
    (other / "_version.py").write_text('__version__ = "99"')
    assert "headway" in imported_by_client(session, shutil.copy(client.__file__, other / "_hosts"))


def test_a_stuck_request_holds_up_no_other_and_its_call_goes_on(home, session):
    with stuck_request(home) as process:
        session.event("UserPromptSubmit", prompt="Go")
        assert process.poll() is None
        assert (b"no answer after 8 seconds" in process.stdout.read(), process.wait()) == (True, 0)
    assert session.loop() == GUARDED


def test_a_worker_that_dies_lets_its_call_go_on(home, session):
    with stuck_request(home) as process:
        os.killpg(pid(), signal.SIGKILL)
        assert (b"ended before it answered" in process.stdout.read(), process.wait()) == (True, 0)
    assert "ended before it answered" in home.headway("doctor").output


def test_it_goes_when_idle(home):
    home.headway("install", "claude-code")
    Session(home, HEADWAY_IDLE_SECONDS="2").event("SessionStart")
    assert Path(state_folder(), "resident").is_dir()
    wait_until(lambda: not files(""))


def test_with_no_idle_time_there_is_none(home):
    home.headway("install", "claude-code")
    assert Session(home, HEADWAY_IDLE_SECONDS="0").loop() == GUARDED
    assert files("") == []


def test_uninstall_ends_it(home, session):
    session.call()
    with files(".lock")[0].open() as lock:
        home.headway("uninstall", "claude-code")
        assert (is_held(lock), files("")) == (False, [])
