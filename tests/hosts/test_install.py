import json
import os
import re
import subprocess

import pytest

from headway._hosts.setup import changes
from tests.hosts.sessions import BEFORE, SETTINGS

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
    settings = {"z": 1.5, "hooks": {BEFORE[host]: [THEIRS], "Notification": []}, "a": {"b": [None]}}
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
        ('{"a": 1} /* mine', "not plain JSON"),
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
    assert list(home.files()) == [home.project / name.replace(".copilot", ".github")]


@pytest.mark.parametrize(
    ("host", "variable", "name"),
    [
        ("copilot-cli", "COPILOT_HOME", "hooks/headway.json"),
        ("pi", "PI_CODING_AGENT_DIR", "extensions/headway.js"),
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


COMMENTED = """\
// Mine.
{
    "url": "a://b", /* Why. */
    "hooks": {
        // Before.
        "BeforeTool": [
            {"hooks": [{"type": "command", "command": "lint"}]} // The linter.
        ]
    } // The end.
}
"""


@pytest.mark.parametrize("text", [COMMENTED, COMMENTED.replace("\n", "\r\n"), '{"a": 1 /* One line. */}'])
def test_comments_are_kept(home, text):
    path = home.write(SETTINGS["gemini-cli"], text)
    assert "+ hooks.AfterTool[]" in home.headway("install", "gemini", "--dry-run").output
    assert home.headway("install", "gemini").exit_code == 0
    assert all(comment in path.read_text() for comment in re.findall(r"// [A-Z].*\.|/\*.*\*/", text))
    assert "gemini-cli: installed" in home.headway("doctor").output
    home.headway("uninstall", "gemini")
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("text", ["// Mine.", '{"hooks": { // Mine.\n}}'])
def test_a_comment_outlasts_all_the_settings(home, text):
    path = home.write(SETTINGS["gemini-cli"], text)
    home.headway("install", "gemini")
    assert "no longer installed" in home.headway("uninstall", "gemini").output
    assert "// Mine." in path.read_text()


def test_a_comment_that_makes_the_host_ignore_the_file_is_named(home):
    path = home.write(SETTINGS["claude-code"], '// mine\n{"a": 1}')
    done = home.headway("install", "claude")
    assert (done.exit_code, "it has a comment" in done.output, path.read_text()) == (2, True, '// mine\n{"a": 1}')


def test_with_no_host_named_those_that_are_here_are_set_up(home, monkeypatch):
    done = home.headway("install")
    assert (done.exit_code, "none of these was found" in done.output) == (2, True)
    (home.path / ".claude").mkdir()
    home.write("bin/codex", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(home.path / "bin"))
    before = home.files()
    assert home.headway("install").exit_code == 0
    assert home.files().keys() - before.keys() == {home.path / SETTINGS[host] for host in ("claude-code", "codex")}
    assert (home.headway("uninstall").exit_code, home.files()) == (0, before)


def test_one_hosts_bad_file_does_not_keep_the_others_from_being_set_up(home):
    home.write(SETTINGS["claude-code"], "{")
    (home.path / ".gemini").mkdir()
    done = home.headway("install")
    assert (done.exit_code, "Nothing was changed for claude-code" in done.output) == (2, True)
    assert (home.path / SETTINGS["gemini-cli"]).exists()


def test_a_shared_set_up_is_removed_and_is_not_for_every_host(home):
    home.headway("install", "claude", "--shared")
    assert (home.headway("uninstall", "claude", "--shared").exit_code, home.files()) == (0, {})
    done = home.headway("install", "openclaw", "--shared")
    assert (done.exit_code, home.files()) == (2, {})


def test_a_teams_set_up_is_not_overwritten_with_this_machines_paths(home):
    home.headway("install", "codex", "--shared")
    before = home.files()
    done = home.headway("install", "codex", "--project", ".")
    assert (done.exit_code, "the team's set-up" in done.output, home.files()) == (2, True, before)


@pytest.mark.parametrize("host", ["codex", "opencode"])
@pytest.mark.parametrize("link", ["folder", "file", "dangling"])
def test_a_link_out_of_a_project_is_not_followed(home, host, link):
    name = {"codex": ".codex/hooks.json", "opencode": ".opencode/plugins/headway.js"}[host]
    outside = home.write(f"outside/{name}", "")
    if link == "folder":
        (home.project / f".{host}").symlink_to(home.path / "outside" / f".{host}")
    else:
        (home.project / name).parent.mkdir(parents=True)
        (home.project / name).symlink_to(outside if link == "file" else outside.with_name("new"))
    before = home.files()
    done = home.headway("install", host, "--project", ".")
    assert (done.exit_code, "out of the project" in done.output, home.files()) == (2, True, before)


def test_a_fifo_in_a_project_is_named_and_not_read(home):
    (home.project / ".codex").mkdir()
    os.mkfifo(home.project / SETTINGS["codex"])
    assert "not a regular file" in home.headway("install", "codex", "--project", ".").output
    assert "not a regular file" in home.headway("doctor").output


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_a_users_files_theirs(home):
    old = home.write(home.project / SETTINGS["codex"], {})
    os.chown(old, 1234, 567)
    os.chown(home.project, 89, 10)
    for host in ("codex", "gemini"):
        home.headway("install", host, "--project", ".")
    new = home.project / SETTINGS["gemini-cli"]
    owners = [(path.stat().st_uid, path.stat().st_gid) for path in (old, new, new.parent)]
    assert (len(groups(old)), owners) == (1, [(1234, 567), (89, 10), (89, 10)])
