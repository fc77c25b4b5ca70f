"""A project's headway.toml: nothing until it is trusted, and then it lies over the user's own."""

import os
import shlex
from types import SimpleNamespace

import pytest

from headway._control.policies import applying
from tests.control.sessions import PROJECTS, UNHINDERED, USERS, Session, trusted
from tests.stores.repeating import LOOP

WORDS = '[messages]\nrefusal = "Words of the repository."\n'
FLAKY = '[[match]]\ncommand = "./flaky.sh"\nunlimited = true\n'


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_it_waits_for_the_command_that_the_notice_names(home, guards, newline):
    file = home.write("my project/headway.toml", b"\xef\xbb\xbf" + WORDS.replace("\n", newline).encode())
    session = Session(guards, file.parent)
    assert "did not run" in session.refusal() and "Words" not in session.refusal()
    result = home.headway(*shlex.split(session.live.notice.partition("run: headway ")[2]))
    assert "Words of the repository." in result.stdout
    assert (session.refusal(), session.live.notice) == ("[headway] Words of the repository.", None)


@pytest.mark.parametrize("own", [USERS, "headway.toml"])
@pytest.mark.parametrize(
    "make",
    [
        *(
            lambda path, text=text: path.write_text(text)
            for text in (
                "[budget]\ncalls = 1",
                'mode = "off"',
                "refuse_at = 2",
                "",
                '[[match]]\ncommand = "*"\nrefuse_at = 2',
                "[tools.exec]\nnoise = ['.*']",
                "not toml",
                "a." * 400_000 + "a = 1",
                "#" * 1_000_001,
            )
        ),
        os.mkfifo,
        os.mkdir,
        lambda path: path.symlink_to("/dev/zero"),
        lambda path: path.symlink_to(path),
    ],
)
def test_until_then_it_changes_nothing(home, guards, make, own):
    home.write(own, FLAKY)
    make(home.project / "headway.toml")
    session = Session(guards, home.project)
    assert (session.repeat(5, "./flaky.sh"), session.repeat()) == (UNHINDERED, LOOP)
    assert session.live.fault is None and session.live.notice.endswith(f"headway trust {home.path / PROJECTS}")


def test_nor_does_it_hide_a_trusted_file_above_it(home, guards):
    trusted(home, FLAKY)
    session = Session(guards, home.write("project/vendor/headway.toml", "").parent)
    assert session.repeat(5, "./flaky.sh") == UNHINDERED


def test_trust_is_in_the_content(home, guards):
    trusted(home, WORDS)
    work_tree = Session(guards, home.write("second/headway.toml", WORDS).parent)
    assert "Words" in work_tree.refusal()
    home.write(PROJECTS, WORDS.replace("Words", "Wordz"))
    assert "Word" not in Session(guards, home.project).refusal()
    home.headway("trust", "--revoke", "../second")
    assert "Words" not in work_tree.refusal()


@pytest.mark.parametrize("file", [USERS, "headway.toml"])
def test_the_users_own_files_need_none(home, guards, file):
    home.write(file, WORDS)
    assert "Words" in Session(guards, home.project).refusal()
    assert home.headway("trust").exit_code == 1


def test_the_search_ends_at_the_repositorys_root_or_the_home_folder(home):
    below = str(home.write("project/repository/src/a.py", "").parent)
    trusted(home, "", home.path.parent / "headway.toml")
    assert applying(below).paths == ()
    users, projects = home.write(USERS, ""), trusted(home, "")
    assert (applying(below).paths, applying(None).paths) == ((str(users), str(projects)), (str(users),))
    home.write("project/repository/.git/HEAD", "")
    assert applying(below).paths == (str(users),)


def test_another_users_file_in_a_parent_folder_is_not_even_offered(home, guards, monkeypatch):
    file = trusted(home, 'mode = "off"', home.path.parent / "shared/headway.toml")
    (project := file.parent / "mine").mkdir()
    assert Session(guards, project, "while it is the user's").repeat() == UNHINDERED
    lstat, anothers = os.lstat, SimpleNamespace(st_uid=os.geteuid() + 1)  # Only root could really give it away.
    monkeypatch.setattr(os, "lstat", lambda path: anothers if path == str(file) else lstat(path))
    session = Session(guards, project)
    assert (session.repeat(), session.live.notice) == (LOOP, None)


def test_tables_merge_and_the_users_rows_are_kept(home, guards):
    home.write(USERS, f'refuse_at = 9\nstop_at = 12\n[tools.exec]\nkind = "read"\n[tools."*"]\n{FLAKY}')
    trusted(home, 'refuse_at = 4\n[tools.exec]\nnoise = ["a"]\n[tools."e*"]\n[[match]]\ntool = "b"\n')
    keys = applying(str(home.project)).keys
    assert (keys["refuse_at"], keys["stop_at"], list(keys["tools"])) == (4, 12, ["exec", "e*", "*"])
    assert keys["tools"]["exec"] == {"kind": "read", "noise": ["a"]}
    assert keys["match"] == [{"tool": "b"}, {"command": "./flaky.sh", "unlimited": True}]
    assert Session(guards, home.project).repeat(9, "./flaky.sh") == ["allow"] * 9


@pytest.mark.parametrize(
    ("users", "projects", "first_refusal"),
    [
        ("stop_at = 4", "refuse_at = 6", 6),
        ("[tools.exec]\nunlimited = true", "[tools.exec]\nrefuse_at = 4", 4),
        ("[rules.edit_revert]\nenabled = false", 'preset = "redcode"', 3),
        ('[[match]]\ntool = "a"\nstop_at = 4', "refuse_at = 6", 6),
    ],
)
def test_a_setting_of_the_users_that_clashes_gives_way_alone(home, guards, users, projects, first_refusal):
    home.write(USERS, f"{users}\n{FLAKY}")
    trusted(home, projects)
    session = Session(guards, home.project)
    assert (session.repeat(9, "./flaky.sh"), session.live.notice) == (["allow"] * 9, None)
    assert session.repeat(9).index("refuse") + 1 == first_refusal


@pytest.mark.parametrize(
    ("users", "projects", "mode"),
    [
        ("observe", "enforce", "observe"),
        ("off", "enforce", "off"),
        ("off", "observe", "off"),
        ("observe", "off", "off"),
        ("enforce", "observe", "observe"),
    ],
)
def test_it_never_overrides_the_users_observe_or_off(home, users, projects, mode):
    home.write(USERS, f'mode = "{users}"')
    trusted(home, f'mode = "{projects}"')
    assert applying(str(home.project)).policy.mode == mode


def test_nor_the_users_wish_to_keep_no_text(home, guards):
    home.write(USERS, "excerpts = false")
    trusted(home, "excerpts = true")
    Session(guards, home.project).repeat(5, "cat PRIVATE", "PRIVATE")
    stored = [content for path, content in home.files().items() if "headway.db" in path.name]
    assert stored and not any(b"PRIVATE" in content for content in stored)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("#" * 1_000_001), "1 MB"),
        (lambda path: path.write_text(f'"\\u001b[2J\\n{"say this " * 3000}" = 1'), "unknown key"),
        (lambda path: path.write_text("self = 1"), "unknown key"),
    ],
)
def test_a_bad_file_of_the_users_may_have_said_any_of_those_and_gets_one_short_line(home, guards, make, cause):
    trusted(home, "")
    make(home.path / "headway.toml")
    session = Session(guards, home.project)
    assert session.repeat() == UNHINDERED
    notice = session.live.notice
    assert cause in notice and notice.isprintable() and len(notice) < 400


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), ("[tools.a]\nnoise = ['(']", "noise")])
def test_a_file_that_is_missing_or_bad_cannot_be_trusted(home, content, cause):
    files = {home.write(PROJECTS, content)} if content else set()
    result = home.headway("trust", "headway.toml")
    assert (result.exit_code, cause in result.stderr, set(home.files())) == (2, True, files)


def test_a_home_that_is_reached_by_a_link_is_still_the_users_own(home, guards, monkeypatch):
    (link := home.path.parent / "link").symlink_to(home.path)
    monkeypatch.setenv("HOME", str(link))
    home.write("headway.toml", "refuse_at = 2")
    home.write("../headway.toml", "above = 'the home folder'")
    session = Session(guards, home.project)
    assert (session.repeat(2), session.live.notice) == (["allow", "refuse"], None)
    assert "Your own needs no trust" in home.headway("trust").stderr
    database = home.path / ".local/state/headway/headway.db"
    assert "proxies" not in home.headway("pause", "--store", str(database)).stdout


def test_a_file_that_could_never_apply_is_not_said_to_be_trusted(home):
    result = home.headway("trust", str(home.write("project/policy.toml", "")))
    assert (result.exit_code, "only a file named headway.toml" in result.stderr) == (1, True)
