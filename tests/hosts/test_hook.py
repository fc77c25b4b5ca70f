"""The hook as a process: whatever is broken, it exits 0, says nothing, and leaves word for `doctor`."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from headway._folders import default_database


@pytest.fixture
def home(home):
    home.write(".claude/settings.json", {})
    return home


def reply_to_third_repeat(home, result="same"):
    for number in range(3):
        call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": f"c{number}"}
        common = {"session_id": "s", "cwd": str(home.project)}
        before = home.hook(common | call | {"hook_event_name": "PreToolUse"})
        assert (before.returncode, before.stderr) == (0, b"")
        if number < 2:
            home.hook(common | {"hook_event_name": "PostToolBatch", "tool_calls": [call | {"tool_response": result}]})
    return json.loads(before.stdout)


def fault(home):
    done = home.headway("doctor")
    assert done.exit_code == 1
    return done.output


def test_state_lasts_from_process_to_process_even_with_half_an_emoji(home):
    assert reply_to_third_repeat(home, "cut \ud83d")["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert "claude-code:s" in home.headway("log").output


@pytest.mark.parametrize(
    "junk",
    [b"", b"\xff\x00", b"[1]", b'{"hook_event_name": "PreToolUse"}', b"[" * 100_000, b" " * 64_000_001],
    ids=lambda junk: repr(junk[:12]),
)
def test_junk_on_stdin(home, junk):
    done = home.hook(junk)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert "in the hook" in fault(home)


@pytest.mark.parametrize("args", [(), ("cursor",), ("codex", "--new-flag")])
def test_bad_arguments(home, args):
    done = home.hook(b"{}", args)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"claude-code, codex, gemini-cli" in done.stderr


def test_a_bad_policy(home):
    home.write("project/headway.toml", "refuse_at = 'soon'")
    assert reply_to_third_repeat(home) == {}
    assert "bad policy" in fault(home)


def test_a_damaged_database(home):
    home.write(default_database(), "not a database" * 100)
    assert reply_to_third_repeat(home) == {}
    assert "not a database" in fault(home)


def test_a_locked_database_in_the_middle_of_a_loop(home):
    reply_to_third_repeat(home)
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    with closing(sqlite3.connect(default_database(), isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        done = home.hook(call | {"tool_use_id": "c4"})
    assert (done.returncode, json.loads(done.stdout)) == (0, {})
    assert "locked" in fault(home)


def test_a_state_folder_that_cannot_be_made(home):
    home.write(".local/state", "a file")
    assert reply_to_third_repeat(home) == {}
    assert "not a folder that you can write to" in fault(home)


def test_a_hook_that_hangs(home):
    impatient = "from headway._hosts import hook; hook.DEADLINE_SECONDS = 1; hook.main(['claude-code'])"
    with subprocess.Popen([sys.executable, "-c", impatient], stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0
    assert "no answer" in fault(home)


@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini-cli"])
def test_no_slow_library_is_loaded(home, host):
    event = "BeforeTool" if host == "gemini-cli" else "PreToolUse"
    payload = {"hook_event_name": event, "session_id": "s", "turn_id": "t", "tool_name": "a", "tool_input": {}}
    command = [sys.executable, "-X", "importtime", "-m", "headway", "hook", host]
    done = subprocess.run(command, input=json.dumps(payload | {"tool_use_id": "c"}), capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.stdout, "sqlite3" in loaded) == ("{}\n", True)
    assert loaded.isdisjoint({"typer", "rich", "logging", "asyncio", "subprocess"})


def test_without_codexs_transcript_parallel_calls_are_still_one_step(home):
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "turn_id": "t", "tool_name": "a", "tool_input": {}}
    replies = [home.hook(call | {"tool_use_id": f"c{number}"}, ["codex"]).stdout for number in range(5)]
    assert [b"deny" in reply for reply in replies] == [False] * 4 + [True]
