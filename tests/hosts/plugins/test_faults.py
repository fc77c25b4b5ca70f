"""Whatever is wrong with Headway, every call runs, the person is told once, and `doctor` names the cause."""

import os
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.e2e.scenes import REFUSAL
from tests.hosts.homes import USERS_POLICY
from tests.hosts.plugins import ANSWER


def doctor_after_an_unhindered_loop(host):
    host.say()
    assert (host.loop(4), host.runs, host.ended) == ([ANSWER] * 4, 4, False)
    host.finish()
    (line,) = host.shown
    assert "headway" in line.lower() and "\n" not in line
    doctor = host.home.headway("doctor")
    assert doctor.exit_code == 1, doctor.output
    return doctor.output


def test_a_deleted_environment(host, tmp_path):
    host.relaunch(command=[str(tmp_path / "venv/bin/python")])
    assert str(tmp_path / "venv") in doctor_after_an_unhindered_loop(host)


@pytest.mark.parametrize(("body", "cause"), [("exit 3", "status 3"), ("exec /bin/sleep 600", "no answer")])
def test_a_dead_or_hung_child(host, body, cause):
    host.relaunch(command=["/bin/sh", "-c", body], **{"deadlineMs": 300} if cause == "no answer" else {})
    assert cause in doctor_after_an_unhindered_loop(host)


def test_the_note_of_a_fault_holds_nothing_that_the_child_said(host):
    host.relaunch(command=["/bin/sh", "-c", "echo the password is swordfish >&2; exit 3"])
    assert "swordfish" not in doctor_after_an_unhindered_loop(host)


def test_a_bad_policy(host):
    host.home.write(USERS_POLICY, "refuse_after = 3\n")
    assert "refuse_after" in doctor_after_an_unhindered_loop(host)
    assert "refuse_after" in host.shown[0]


def test_a_locked_database(host):
    host.say()
    host.call(args={"command": "true"})
    host.runs = 0
    (database,) = (host.home.path / ".local/state/headway").glob("*.db")
    with closing(sqlite3.connect(database, isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert "locked" in doctor_after_an_unhindered_loop(host)


def test_an_edit_that_a_fault_hid_causes_no_refusal(host):
    host.say()
    host.loop(2)
    policy = host.home.write(USERS_POLICY, "not toml")
    host.call("write", {"path": "a", "content": "b"}, "Wrote a.")
    policy.unlink()
    assert REFUSAL not in host.call()


def test_an_edit_that_a_dead_child_hid_causes_no_refusal(host, tmp_path):
    pid, broken = tmp_path / "pid", tmp_path / "broken"
    script = f'[ -e "{broken}" ] && exit 3; echo $$ >"{pid}"; exec "$@"'
    serve = [sys.executable, "-m", "headway", "serve", host.name]
    host.relaunch(command=["/bin/sh", "-c", script, "sh", *serve], restMs=0)
    host.say()
    host.loop(2)
    broken.touch()
    os.kill(int(pid.read_text()), signal.SIGKILL)
    host.call("write", {"path": "a", "content": "b"}, "Wrote a.")
    broken.unlink()
    assert [REFUSAL in result for result in host.loop(4)][::3] == [False, True]


def test_a_child_that_died_is_replaced_after_a_rest(host, tmp_path):
    once = f'[ -e "{tmp_path}/died" ] || {{ : >"{tmp_path}/died"; exit 3; }}; exec "$@"'
    host.relaunch(command=["/bin/sh", "-c", once, "sh", sys.executable, "-m", "headway", "serve", host.name], restMs=0)
    host.say()
    assert any(result.startswith(REFUSAL) for result in host.loop(5))


@pytest.mark.parametrize("host", ["opencode"], indirect=True)
@pytest.mark.parametrize("is_on_path", [True, False])
def test_a_shared_plugin_finds_headway_on_the_path(host, monkeypatch, is_on_path):
    host.home.headway("install", "opencode", "--shared")
    host.path = host.home.project / ".opencode/plugins/headway.js"
    assert str(host.home.path) not in host.path.read_text() and sys.prefix not in host.path.read_text()
    if is_on_path:
        monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
        host.say()
        assert host.loop(3)[-1].startswith(REFUSAL)
    else:
        assert "did not start" in doctor_after_an_unhindered_loop(host)
