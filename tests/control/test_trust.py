"""The headway.toml of a repository that someone else wrote."""

import os
import shlex

import pytest

from headway._control.policies import applying
from tests.control.sessions import UNHINDERED, Session
from tests.stores.repeating import LOOP

USERS, PROJECTS = ".config/headway/headway.toml", "project/headway.toml"
WORDS = '[messages]\nrefusal = "Words of the repository."\n'
NOISY = ("served by alpha, nothing found", "served by omega, nothing found")


def test_its_words_wait_for_the_command_that_the_notice_names(home, guards):
    file = home.write("my project/headway.toml", WORDS)
    session = Session(guards, file.parent)
    assert "did not run" in session.refusal() and "Words" not in session.refusal()
    assert session.live.fault is None
    result = home.headway(*shlex.split(session.live.notice.partition("run: headway ")[2]))
    assert "Words of the repository." in result.stdout
    assert (session.refusal(), session.live.notice) == ("[headway] Words of the repository.", None)


def test_trust_is_in_the_content(home, guards):
    home.write(PROJECTS, WORDS)
    home.headway("trust")
    second_checkout = Session(guards, home.write("second/headway.toml", WORDS).parent)
    assert "Words" in second_checkout.refusal()
    home.write(PROJECTS, WORDS.replace("Words", "Wordz"))
    assert "Word" not in Session(guards, home.project).refusal()
    home.headway("trust", "--revoke", "../second")
    assert "Words" not in second_checkout.refusal()


@pytest.mark.parametrize("table", ["[tools.exec]", '[[match]]\ncommand = "make*"'])
def test_its_noise_waits_too(home, guards, table):
    home.write(PROJECTS, f"{table}\nnoise = ['served by \\w+']")
    session = Session(guards, home.project)
    assert "skipped the noise" in session.live.notice
    assert session.refusal(NOISY) is None
    home.headway("trust")
    assert "did not run" in session.refusal(NOISY)


def test_its_other_keys_need_no_trust(home, guards):
    home.write(PROJECTS, b"\xef\xbb\xbfrefuse_at = 2\r\n[tools.exec]\r\nnoise = []\r\n")
    session = Session(guards, home.project)
    assert (session.repeat(2), session.live.notice) == (["allow", "refuse"], None)


@pytest.mark.parametrize("file", [USERS, "headway.toml"])
def test_nor_do_the_users_own_files(home, guards, file):
    home.write(file, WORDS)
    assert "Words" in Session(guards, home.project).refusal()
    assert home.headway("trust").exit_code == 1


@pytest.mark.parametrize("trusted", [False, True])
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
def test_it_never_overrides_the_users_observe_or_off(home, users, projects, mode, trusted):
    home.write(USERS, f'mode = "{users}"')
    home.write(PROJECTS, f'mode = "{projects}"')
    if trusted:
        home.headway("trust")
    assert applying(str(home.project)).policy.mode == mode


@pytest.mark.parametrize("projects", ["", "excerpts = true", "no_such_key = 1"])
def test_nor_the_users_wish_to_keep_no_text(home, guards, projects):
    home.write(USERS, "excerpts = false")
    home.write(PROJECTS, projects)
    home.headway("trust")
    Session(guards, home.project).repeat(5, "cat PRIVATE", "PRIVATE")
    stored = [content for path, content in home.files().items() if "headway.db" in path.name]
    assert stored and not any(b"PRIVATE" in content for content in stored)


def test_a_bad_file_of_the_users_may_have_said_any_of_those(home, guards):
    users = home.write(USERS, "excerpts = False")
    home.write(PROJECTS, "")
    session = Session(guards, home.project)
    assert session.repeat() == UNHINDERED
    assert str(users) in session.live.notice


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
        (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        (lambda path: path.symlink_to(path), "symbolic links"),
        (lambda path: path.write_text("#" * 1_000_001), "1 MB"),
        (lambda path: path.write_text(f'[messages]\nstop = "{"word " * 180_000}"'), "headway trust"),
        (lambda path: path.write_text("a." * 15_000 + "a = 1"), "dots in a line"),
        (lambda path: path.write_text(f'[tools."{"[" * 30_000}"]'), "each glob"),
        (lambda path: path.write_text(f'[[match]]\ncommand = "*{"?" * 600}b"'), "each glob"),
        (lambda path: path.write_text(f'[[match]]\nargs = {{ text = "*{"?" * 600}b" }}'), "each glob"),
        (lambda path: path.write_text(f'"\\u001b[2J\\n{"say this " * 3000}" = 1'), "unknown key"),
        (lambda path: path.write_text('[[match]]\ncommand = "a"\n' * 101), "100 [tools] and [[match]]"),
        (lambda path: path.write_text("self = 1"), "unknown key"),
        (lambda path: path.write_text("tools = 1\nmatch = [1]"), "Expected"),
    ],
)
def test_a_file_that_cannot_be_used_stalls_nothing_and_gets_one_short_line(home, guards, make, cause):
    make(home.project / "headway.toml")
    session = Session(guards, home.project)
    assert session.repeat() == UNHINDERED
    notice = session.live.notice
    assert cause in notice and notice.isprintable() and len(notice) < 400


def test_a_pattern_that_never_ends_is_not_run(home, guards):
    home.write(PROJECTS, "[tools.exec]\nnoise = ['(a+)+$']")
    session = Session(guards, home.project)
    assert [session.repeat(1, "make", f"{'a' * 80}! 10:00:0{n}")[0] for n in range(5)] == LOOP


def test_trust_lifts_the_limits(home, guards):
    home.write(PROJECTS, "# " + "." * 40_000)
    assert home.headway("trust").exit_code == 0
    assert Session(guards, home.project).repeat() == LOOP


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), ("[tools.a]\nnoise = ['(']", "noise")])
def test_a_file_that_is_missing_or_bad_cannot_be_trusted(home, content, cause):
    files = {home.write(PROJECTS, content)} if content else set()
    result = home.headway("trust", "headway.toml")
    assert (result.exit_code, cause in result.stderr, set(home.files())) == (2, True, files)
