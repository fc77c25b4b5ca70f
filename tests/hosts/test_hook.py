"""The installed hook alone. Whatever is broken, the call runs, and the person and `doctor` are told."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from headway._folders import default_database
from headway._hosts import HOOKED, client
from tests.hosts.homes import USERS_POLICY
from tests.hosts.sessions import BEFORE, GUARDED, SETTINGS, UNHINDERED, Session

each_host = pytest.mark.parametrize("host", HOOKED)


def installed(home, host="claude-code"):
    home.headway("install", host)
    return Session(home, host)


def fault(home):
    done = home.headway("doctor")
    assert done.exit_code == 1
    return done.output


def test_state_lasts_from_process_to_process_even_with_half_an_emoji(home):
    assert installed(home).loop("cut \ud83d") == GUARDED
    assert "claude-code:s" in home.headway("log", "--json").output


@pytest.mark.parametrize(
    "junk",
    [b"", b"\xff\x00", b"[1]", b'{"hook_event_name": "PreToolUse"}', b"[" * 100_000, b" " * 64_000_001],
    ids=lambda junk: repr(junk[:12]),
)
def test_junk_on_stdin(home, junk):
    installed(home)
    done = home.hook(junk)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert "in the hook" in fault(home)


@pytest.mark.parametrize("args", [(), ("cursor",), ("codex", "--new-flag")])
def test_bad_arguments(home, args):
    done = home.hook(b"{}", args)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"claude-code, codex, copilot-cli, gemini-cli" in done.stderr


@each_host
def test_a_bad_policy(home, host):
    session = installed(home, host)
    home.write(USERS_POLICY, "refuse_after = 3")
    assert session.loop() == UNHINDERED
    (told,) = session.told
    assert "refuse_after" in told
    assert "bad policy" in fault(home) and "refuse_after" in fault(home)

    another = Session(home, host, "another")
    another.event("SessionStart", source="startup")
    assert another.told == [told]


@each_host
def test_a_pause_and_an_untrusted_policy_are_each_said_once_in_a_session(home, host):
    session = installed(home, host)
    home.write("project/headway.toml", "")
    session.call(command="pwd")
    home.headway("pause")
    assert session.loop() == UNHINDERED
    untrusted, paused = session.told
    assert "headway trust" in untrusted and "paused until" in paused and "trust" not in paused

    another = Session(home, host, "another")
    another.event("SessionStart", source="startup")
    assert "\n".join(another.told) == f"{untrusted}\n{paused}"


@each_host
def test_the_users_own_last_words_stand_for_the_line_at_a_stop(home, host):
    home.write(USERS_POLICY, 'refuse_at = 2\nstop_at = 3\n[messages]\nfinal = "Sorry, I got stuck."')
    session = installed(home, host)
    assert [session.call(), session.call()][-1] == "refused"
    session.event("PostToolBatch", tool_calls=[])  # Only Claude Code has this hook, which ends its step.
    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "last"}
    if host == "copilot-cli":
        session.call()
        reply = session.event("permissionRequest", toolName="bash", toolInput={"command": "ls"})
    else:
        reply = session.event(BEFORE[host], **call)
    refused, *stopped = session.told
    assert "Refused" in refused
    assert stopped == ["Sorry, I got stuck."] or (host == "gemini-cli" and '"Sorry, I got stuck."' in reply)


@each_host
def test_a_damaged_database(home, host):
    session = installed(home, host)
    home.write(default_database(), "not a database" * 100)
    assert session.loop() == UNHINDERED
    (told,) = session.told
    assert "not a database" in told and "not a database" in fault(home)


@each_host
def test_a_locked_database_in_the_middle_of_a_loop(home, host):
    session = installed(home, host)
    assert [session.call(), session.call()] == GUARDED[:2]
    with closing(sqlite3.connect(default_database(), isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert session.call() == "ran"
    (told,) = session.told
    assert "locked" in told and "locked" in fault(home)


@each_host
def test_an_edit_that_a_fault_hid_leads_to_no_refusal(home, host):
    session = installed(home, host)
    session.environment["HEADWAY_IDLE_SECONDS"] = "0"  # So that no process remembers the fault.
    assert [session.call(), session.call()] == GUARDED[:2]
    with closing(sqlite3.connect(default_database(), isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        session.call("", "sed -i s/a/b/ app.py")
    assert session.call() != "refused"


def test_a_sub_agents_edit_that_a_fault_hid_is_its_parents_progress(home):
    session = installed(home)
    session.environment["HEADWAY_IDLE_SECONDS"] = "0"
    assert [session.call(), session.call()] == GUARDED[:2]
    with closing(sqlite3.connect(default_database(), isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        session.call("", "sed -i s/a/b/ app.py", agent_id="a")
    session.event("SessionStart", source="compact")  # It has nothing of its own to store.
    assert session.call() != "refused"


def test_a_fault_is_noted_without_the_secret_that_it_quotes(home):
    session = installed(home, "gemini-cli")
    session.event("SessionStart")
    session.event("AfterAgent", timestamp="API_KEY=swordfish")
    session.event("BeforeAgent", prompt="Go on.")
    assert "API_KEY=***" in fault(home)
    notes = [content for path, content in home.files().items() if "hosts" in path.relative_to(home.path).parts]
    assert notes and b"swordfish" not in b"".join(notes)


@pytest.mark.parametrize("is_copilots", [True, False])
def test_claude_codes_hook_stands_aside_when_copilot_cli_runs_it(home, monkeypatch, is_copilots):
    installed(home)
    monkeypatch.setenv("COPILOT_CLI", "1")
    own = {"timestamp": "2026-01-01T00:00:00.000Z"} if is_copilots else {"tool_use_id": "c"}
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    assert home.hook(call | own).stdout == b"{}\n"
    doctor = home.headway("doctor")
    assert (doctor.exit_code, "last fired: never" in doctor.output) == (0, is_copilots)


def test_a_state_folder_that_cannot_be_made(home):
    session = installed(home)
    home.write(".local/state", "a file")
    assert session.loop() == UNHINDERED
    assert len(session.told) == 1
    assert "not a folder that you can write to" in fault(home)


@each_host
def test_a_deleted_environment(home, monkeypatch, host):
    python = home.path / "venv" / "python"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        session = installed(home, host)
    session.event("SessionStart", source="startup")
    assert session.loop() == UNHINDERED
    (told,) = session.told
    assert "nothing is guarding this session" in told
    assert f"{python}, is gone" in fault(home)


def test_a_client_that_an_upgrade_moved(home):
    session = installed(home)
    path = home.path / SETTINGS["claude-code"]
    home.write(path, path.read_text().replace(client.__file__, "/gone/client.py"))
    assert session.loop() == GUARDED
    assert "install it again" in home.headway("doctor").output


def test_a_hook_that_hangs(home):
    installed(home)
    impatient = "from headway._hosts import client; client.DEADLINE_SECONDS = 1; client.main('claude-code')"
    with subprocess.Popen([sys.executable, "-c", impatient], stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0
    assert "no answer" in fault(home)


def test_a_notice_waits_for_the_main_agent(home):
    session = installed(home)
    home.write(USERS_POLICY, "refuse_after = 3")
    session.event("SubagentStart", agent_id="a")
    assert session.told == []
    session.call()
    assert len(session.told) == 1


@each_host
@pytest.mark.parametrize("scope", [("--project", "."), ("--shared",)], ids=["project", "shared"])
def test_installed_twice_it_counts_each_call_once(home, host, scope):
    session = installed(home, host)
    before = home.files()
    home.headway("install", host, *scope)
    session.settings += home.files().keys() - before.keys()
    session.environment["PATH"] = os.path.dirname(sys.executable)
    assert len(session.commands("SessionStart")) == 2
    assert session.loop() == GUARDED
    assert len(session.told) <= 1


@each_host
def test_a_shared_hook_guards_those_who_have_headway_and_tells_the_others(home, host):
    home.headway("install", host, "--shared")
    (path,) = home.files()
    assert (path, "/" in path.read_text().replace("/dev/null", "")) == (
        home.project / SETTINGS[host].replace(".copilot", ".github"),
        False,
    )
    has, lacks = Session(home, host, PATH=os.path.dirname(sys.executable)), Session(home, host, "other")
    has.settings = lacks.settings = [path]
    lacks.event("SessionStart", source="startup")
    assert (has.loop(), lacks.loop(), len(lacks.told)) == (GUARDED, UNHINDERED, 1)
    assert "not on your PATH" in fault(home)


@each_host
def test_no_slow_library_is_loaded(home, host):
    event = "BeforeTool" if host == "gemini-cli" else "PreToolUse"
    payload = {"hook_event_name": event, "session_id": "s", "turn_id": "t", "tool_name": "a", "tool_input": {}}
    if host == "copilot-cli":
        payload = {"sessionId": "s", "timestamp": 1, "toolName": "a", "toolArgs": {}}
    command = [sys.executable, "-X", "importtime", "-m", "headway", "hook", host]
    given, alone = json.dumps(payload | {"tool_use_id": "c"}), os.environ | {"HEADWAY_IDLE_SECONDS": "0"}
    done = subprocess.run(command, input=given, env=alone, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.stdout, "sqlite3" in loaded) == ("{}\n", True)
    assert loaded.isdisjoint({"typer", "rich", "logging", "asyncio", "subprocess"})


def test_without_codexs_transcript_parallel_calls_are_still_one_step(home):
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "turn_id": "t", "tool_name": "a", "tool_input": {}}
    replies = [home.hook(call | {"tool_use_id": f"c{number}"}, ["codex"]).stdout for number in range(5)]
    assert [b"deny" in reply for reply in replies] == [False] * 4 + [True]
