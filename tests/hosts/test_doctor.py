import json
import os
import sys
import time

import pytest

from headway._hosts import journal
from tests.hosts.homes import USERS_POLICY


def doctor(home):
    done = home.headway("doctor")
    return done.exit_code, done.output


def install_with(home, monkeypatch, script, *options):
    python = home.write("other env/python", f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        home.headway("install", "claude-code", *options)
    return python


def test_from_not_found_to_firing(home):
    assert "None of these was found" in doctor(home)[1]
    (home.path / ".claude").mkdir()
    assert "claude-code: not installed" in doctor(home)[1]
    home.headway("install", "claude-code")
    assert "last fired: never" in doctor(home)[1]
    home.hook({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Go"})
    status, output = doctor(home)
    assert (status, "claude-code: ok" in output, "codex" in output) == (0, True, False)
    assert f"last fired: {time.strftime('%Y-')}" in output


def test_a_fault_matters_for_a_day_or_until_the_next_install(home):
    home.headway("install", "claude-code")
    journal.note_fault("claude-code", "it broke \x1b[2J")
    status, output = doctor(home)
    assert (status, "it broke \\x1b[2J" in output) == (1, True)
    os.utime(journal.fault_file("claude-code"), (0, time.time() - 25 * 3600))
    status, output = doctor(home)
    assert (status, "it broke" in output) == (0, True)
    home.headway("install", "claude-code")
    assert "it broke" not in doctor(home)[1]


def test_a_python_that_lost_headway_and_one_that_is_gone(home, monkeypatch):
    python = install_with(home, monkeypatch, "echo 'No module named headway' >&2; exit 1")
    status, output = doctor(home)
    assert (status, "cannot load Headway (No module named headway)" in output) == (1, True)
    python.unlink()
    status, output = doctor(home)
    assert (status, f"{python}, is gone" in output) == (1, True)


def test_a_projects_hook_is_found_from_below_and_what_it_names_is_not_run(home, monkeypatch):
    install_with(home, monkeypatch, f"echo > '{home.path}/ran'", "--project", ".")
    monkeypatch.chdir(home.write("project/src/a.py", "").parent)
    assert "settings.local.json" in doctor(home)[1]
    assert not (home.path / "ran").exists()


@pytest.mark.parametrize(
    ("host", "name", "change", "problem"),
    [
        ("claude-code", ".claude", lambda settings: settings.update(disableAllHooks=True), "disableAllHooks"),
        (
            "claude-code",
            ".claude",
            lambda settings: settings["hooks"].pop("PostToolBatch"),
            "no hook for PostToolBatch",
        ),
        ("gemini-cli", ".gemini", lambda settings: settings.update(hooksConfig={"enabled": False}), "hooksConfig"),
        ("gemini-cli", ".gemini", lambda settings: settings.update(hooksConfig={"disabled": ["headway"]}), "/hooks"),
    ],
)
def test_settings_that_defeat_the_hook(home, host, name, change, problem):
    home.headway("install", host)
    path = home.path / name / "settings.json"
    settings = json.loads(path.read_text())
    change(settings)
    home.write(path, settings)
    status, output = doctor(home)
    assert (status, problem in output) == (1, True)


def test_comments_are_fine_where_the_host_allows_them(home):
    home.headway("install", "gemini-cli")
    path = home.path / ".gemini/settings.json"
    home.write(path, '// mine\n{"url": "a://b", /* and */' + path.read_text()[1:])
    assert doctor(home)[0] == 0
    home.write(".claude/settings.json", "// mine\n{}")
    assert doctor(home)[0] == 1


def test_trust_is_not_assumed_when_codex_cannot_be_asked(home):
    home.headway("install", "codex")
    status, output = doctor(home)
    assert (status, "could not be asked" in output, "(trusted)" in output) == (1, True, False)


def test_the_policy_that_applies_is_named(home):
    users = home.write(USERS_POLICY, 'preset = "redcode"')
    assert f"policy: {users} (preset redcode, mode enforce)" in doctor(home)[1]
    projects = home.write("project/headway.toml", 'mode = "observe"')
    status, output = doctor(home)
    assert (status, "mode enforce" in output, f"headway trust {projects}" in output) == (0, True, True)
    home.headway("trust", str(projects))
    assert f"policy: {projects} over {users} (preset redcode, mode observe)\nstate" in doctor(home)[1]


def test_a_pause_is_shown_once(home):
    home.headway("pause")
    assert doctor(home)[1].count("paused until") == 1


@pytest.mark.parametrize(
    ("host", "name", "off", "on"),
    [
        ("claude-code", ".claude/settings.json", {"disableAllHooks": True}, {"disableAllHooks": False}),
        ("claude-code", ".claude/settings.local.json", {"disableAllHooks": True}, {"disableAllHooks": False}),
        ("gemini-cli", ".gemini/settings.json", *({"hooksConfig": {"enabled": each}} for each in (False, True))),
    ],
)
def test_a_project_that_switches_off_the_users_hooks_or_switches_them_back_on(home, host, name, off, on):
    home.headway("install", host)
    path = home.write(home.project / name, off)
    status, output = doctor(home)
    assert (status, f"in {path}; remove it" in output) == (1, True)
    users = home.path / name.replace(".local", "")
    home.write(users, json.loads(users.read_text()) | off)
    home.write(path, on)
    assert doctor(home)[0] == 0


@pytest.mark.parametrize(("version", "warned"), [("2.9.1 (Claude Code)", False), ("3.0.0 (Claude Code)", True)])
def test_an_untested_major_version(home, monkeypatch, version, warned):
    home.write("bin/claude", f"#!/bin/sh\necho '{version}'\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(home.path / "bin"))
    home.headway("install", "claude")
    status, output = doctor(home)
    assert (status, "3.0.0 is untested" in output, "warning" in output) == (0, warned, warned)


@pytest.mark.parametrize(("version", "status"), [("2.1.99", 1), ("2.1.117", 1), ("2.1.118", 0)])
def test_the_oldest_claude_code_that_works(home, monkeypatch, version, status):
    home.write("bin/claude", f"#!/bin/sh\necho '{version} (Claude Code)'\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(home.path / "bin"))
    home.headway("install", "claude")
    found, output = doctor(home)
    assert (found, "too old" in output, "2.1.118 or later" in output) == (status, bool(status), True)


@pytest.mark.parametrize(
    ("host", "name", "warning"),
    [
        ("claude", "bash", "did you mean Bash?"),
        ("claude", "WebFecth", "did you mean WebFetch?"),
        ("claude", "github__*", "matches no known tool of claude-code"),
        ("codex", "exec_command", "matches no known tool of codex"),
        ("gemini", "Bash", "matches no known tool of gemini-cli"),
        ("opencode", "Bash", "matches no known tool of opencode"),
        *(("claude", name, None) for name in ("Bash", "Web*", "mcp__dice__roll", "*__roll", "mcp*")),
        ("opencode", "any_plugins_tool", None),
    ],
)
def test_a_tool_name_that_can_match_nothing(home, host, name, warning):
    home.headway("install", host)
    home.write(USERS_POLICY, f'[tools."{name}"]\nunlimited = true')
    assert ((warning or "warning") in doctor(home)[1]) == bool(warning)


def test_what_outranks_the_files_is_shown(home, monkeypatch):
    monkeypatch.setenv("HEADWAY_MODE", "observe")
    assert "mode observe)\n  overruled: HEADWAY_MODE=observe" in doctor(home)[1]


@pytest.mark.parametrize(
    ("policy", "warning"),
    [
        ("[budget]\ntokens = 9000", "[budget] tokens does nothing"),
        ("[rescue]\nretries = 1", "[rescue] does nothing"),
        ("[budget]\ncalls = 90\n[rescue]\nretries = 0", None),
    ],
)
def test_keys_that_no_hook_can_act_on(home, policy, warning):
    home.write(USERS_POLICY, policy)
    assert "warning" not in doctor(home)[1]
    home.headway("install", "pi")
    status, output = doctor(home)
    assert (status, (warning or "warning") in output) == (0, bool(warning))


@pytest.mark.parametrize("name", [".copilot/settings.json", "project/.github/copilot/settings.local.json"])
def test_copilot_clis_hooks_can_be_switched_off(home, name):
    home.headway("install", "copilot")
    assert doctor(home)[0] == 0
    path = home.write(name, {"disableAllHooks": True})
    status, output = doctor(home)
    assert (status, f"in {path}; remove it" in output) == (1, True)
