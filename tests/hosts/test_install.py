import json
import os
import subprocess

import pytest

from headway._hosts import changes

SETTINGS = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini-cli": ".gemini/settings.json"}
BEFORE = {"claude-code": "PreToolUse", "codex": "PreToolUse", "gemini-cli": "BeforeTool"}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint --café"}]}

each_host = pytest.mark.parametrize("host", SETTINGS)


def groups(path, host="claude-code"):
    return json.loads(path.read_text())["hooks"][BEFORE[host]]


@each_host
def test_install_twice_is_install_once_and_uninstall_leaves_nothing(home, host):
    assert home.headway("install", host).exit_code == 0
    once = home.files()
    assert list(once) == [home.path / SETTINGS[host]]
    assert "already installed" in home.headway("install", host).output
    assert home.files() == once
    assert "no longer installed" in home.headway("uninstall", host).output
    assert "not installed" in home.headway("uninstall", host).output
    assert home.files() == {}


@each_host
@pytest.mark.parametrize(("indent", "line_end"), [(2, "\n"), ("\t", "\r\n")])
def test_other_settings_and_hooks_are_kept(home, host, indent, line_end):
    settings = {"z": 1.5, "hooks": {BEFORE[host]: [THEIRS], "Stop": []}, "a": {"b": [None]}}
    text = (json.dumps(settings, indent=indent, ensure_ascii=False) + "\n").replace("\n", line_end)
    path = home.write(SETTINGS[host], text)

    home.headway("install", host)
    theirs, ours = groups(path, host)
    assert theirs == THEIRS
    assert f"hook {host}" in ours["hooks"][0]["command"]
    home.headway("uninstall", host)
    assert path.read_bytes() == text.encode()


def test_an_older_install_is_replaced_where_it_stands(home):
    old = {"type": "command", "command": "/gone/python -EP -m headway hook claude-code || true"}
    shared = {"hooks": [old, THEIRS["hooks"][0]]}
    path = home.write(SETTINGS["claude-code"], {"hooks": {"PreToolUse": [shared, {"hooks": [old]}], "Stop": [shared]}})

    home.headway("install", "claude-code")
    ((ours, theirs),) = (group["hooks"] for group in groups(path))
    assert ("headway" in ours["command"], theirs) == (True, THEIRS["hooks"][0])
    assert "/gone/" not in path.read_text()


@pytest.mark.parametrize("command", ["install", "uninstall"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": 1,}', "line 1"),
        ('// mine\n{"a": 1}', "not plain JSON"),
        ("[]", "expected a JSON object"),
        ('{"hooks": []}', '"hooks" should be an object'),
        ('{"hooks": {"BeforeTool": {}}}', "should be a list"),
        ("{}".encode("utf-16"), "UTF-8"),
        ("[" * 100_000, "not plain JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(home, command, content, cause):
    path = home.write(SETTINGS["gemini-cli"], content)
    before = home.files()

    done = home.headway(command, "gemini-cli")
    assert (done.exit_code, home.files()) == (2, before)
    assert str(path) in done.output
    assert cause in done.output


@pytest.mark.parametrize("content", ["", "\n", '\ufeff{"a": "\\ud83d"}'])
def test_an_empty_file_and_a_byte_order_mark_are_fine(home, content):
    path = home.write(SETTINGS["claude-code"], content)
    assert home.headway("install", "claude-code").exit_code == 0
    assert len(groups(path)) == 1
    assert json.loads(path.read_text()).get("a") == ("\ud83d" if content.strip() else None)


def test_a_dry_run_shows_the_change_and_no_other_setting(home):
    home.write(SETTINGS["claude-code"], '{"env": {"KEY": "secret"}}')
    before = home.files()
    shown = home.headway("install", "claude-code", "--dry-run").output
    assert home.files() == before
    assert "+ hooks.PreToolUse[]" in shown
    assert "secret" not in shown


def test_a_link_stays_a_link_and_its_file_keeps_its_mode(home):
    real = home.write("dotfiles/claude.json", {"a": 1})
    real.chmod(0o640)
    link = home.path / SETTINGS["claude-code"]
    link.parent.mkdir()
    link.symlink_to(real)

    home.headway("install", "claude-code")
    assert (link.is_symlink(), real.stat().st_mode & 0o777, len(groups(real))) == (True, 0o640, 1)


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(home, monkeypatch):
    home.write(SETTINGS["claude-code"], {"a": 1})
    before = home.files()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    done = home.headway("install", "claude-code")
    assert (done.exit_code, home.files()) == (2, before)
    assert "No space left" in done.output


def test_files_written_before_a_failure_are_put_back(home):
    old, obstacle = home.write("old", "before"), home.write("obstacle", "")
    before = home.files()
    with pytest.raises(changes.SetupError, match="obstacle"):
        changes.apply(changes.changes_for({old: "after", home.path / "new": "text", obstacle / "inside": "text"}))
    assert home.files() == before


@pytest.mark.parametrize(("host", "name"), [*[*SETTINGS.items()][1:], ("claude-code", ".claude/settings.local.json")])
def test_a_project_is_set_up_alone(home, host, name):
    home.headway("install", host, "--project", ".")
    assert list(home.files()) == [home.project / name]


@pytest.mark.parametrize(
    ("host", "variable", "name"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini-cli", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_a_host_that_was_moved_is_followed(home, monkeypatch, host, variable, name):
    monkeypatch.setenv(variable, str(home.path / "elsewhere"))
    home.headway("install", host)
    assert list(home.files()) == [home.path / "elsewhere" / name]


def test_an_unknown_host_gets_the_list(home):
    done = home.headway("install", "cursor")
    assert done.exit_code == 2
    assert "gemini-cli" in done.output


def test_the_command_is_not_fooled_by_the_projects_files(home):
    home.headway("install", "claude-code")
    home.write("project/headway.py", "raise SystemExit('the project ran')")
    command = groups(home.path / SETTINGS["claude-code"])[0]["hooks"][0]["command"]
    payload = '{"hook_event_name": "Stop", "session_id": "s"}'
    environment = os.environ | {"PYTHONPATH": str(home.project)}
    done = subprocess.run(command, shell=True, input=payload, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("{}\n", "")
