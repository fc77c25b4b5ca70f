"""`headway allow PATTERN`."""

import json
import tomllib

import pytest

from tests.control.sessions import UNHINDERED, USERS, Session, trusted
from tests.stores.repeating import LOOP


def at_work(guards, folder, id):
    (session := Session(guards, folder, id)).chat.start_turn()
    return session


def test_it_is_for_the_conversations_now_at_work_in_this_folder(home, guards):
    here, below = at_work(guards, home.project, "here"), at_work(guards, home.project / "api", "below")
    beside = at_work(guards, home.path / "project-old", "beside")
    said = home.headway("allow", "./flaky*").stdout
    assert said == "Allowed the commands that fit `./flaky*` for the rest of 2 conversations.\n"
    home.headway("allow", "curl *")
    for session in (here, below, Session(guards, home.project, "here", agent="scout")):
        assert session.repeat(5, "cd app && ./flaky.sh -v") == session.repeat(5, "curl a") == UNHINDERED
        assert (session.repeat(), session.live.notice) == (LOOP, None)
    assert beside.repeat(5, "./flaky.sh") == at_work(guards, home.project, "later").repeat(5, "./flaky.sh") == LOOP


def test_or_for_those_named_and_a_resume_does_not_end_it(home, guards):
    here, beside = at_work(guards, home.project, "here"), at_work(guards, home.path / "other", "beside")
    assert home.headway("allow", "make*", "--conversation", "side").stdout.endswith("for the rest of beside.\n")
    home.headway("pause")
    home.headway("resume")
    assert (here.repeat(), beside.repeat()) == (LOOP, UNHINDERED)


def test_it_outranks_a_row_of_the_policy_and_keeps_the_rest(home, guards):
    trusted(home, 'refuse_at = 2\n[[match]]\ncommand = "make*"\nrefuse_at = 2')
    session = at_work(guards, home.project, "here")
    home.headway("allow", "make test")
    assert (session.repeat(), session.repeat(2, "ls")) == (UNHINDERED, ["allow", "refuse"])


@pytest.mark.parametrize(("pattern", "after", "ended"), [("make*", "allow", "allowed"), ("ls*", "stop", "stopped")])
def test_it_lifts_the_stop_of_a_command_that_fits_and_the_log_says_so(home, guards, pattern, after, ended):
    session = Session(guards, home.project)
    assert session.repeat() == LOOP
    assert ("Tell the agent to go on" in home.headway("allow", pattern).stdout) == (after == "allow")
    assert session.repeat(1) == [after]
    assert json.loads(home.headway("log", "--json", "-n", "1").stdout)["ended"] == ended


@pytest.mark.parametrize(
    ("pattern", "said", "after"),
    [
        ("flash firmware*", "Allowed exec `flash ***`", "allow"),
        ("flash firm*", "Lifted the stop", "allow"),
        ("flash manual", "Lifted the stop", "stop"),
    ],
)
def test_it_works_on_words_that_the_log_has_left_out(home, guards, pattern, said, after):
    session = Session(guards, home.project)
    assert session.repeat(5, "flash firmware") == LOOP
    assert said in home.headway("allow", pattern).stdout
    assert session.repeat(1, "flash firmware") == [after]


def test_with_no_conversation_it_takes_always(home, guards):
    file = home.write(USERS, '[[match]]\ncommand = "*"\nrefuse_at = 3\n')
    result = home.headway("allow", "make*")
    assert (result.exit_code, "no conversation is at work" in result.stderr) == (1, True)
    assert "no conversation has" in home.headway("allow", "make*", "--always", "--conversation", "typo").stderr
    assert "Wrote a rule" in home.headway("allow", "make*", "--always").stdout
    assert "There is a rule" in home.headway("allow", "make*", "--always").stdout
    assert len(tomllib.loads(file.read_text())["match"]) == 2
    session = Session(guards, home.project)
    assert (session.repeat(), session.repeat(5, "ls")) == (UNHINDERED, LOOP)


@pytest.mark.parametrize(("pattern", "cause"), [(" ", "empty"), ("API_KEY=hunter2 ./deploy*", "'API_KEY=* ./deploy*'")])
def test_a_bad_pattern_is_not_stored(home, guards, pattern, cause):
    at_work(guards, home.project, "here")
    result = home.headway("allow", pattern, "--always")
    assert (result.exit_code, cause in result.stderr, "hunter2" in result.output) == (2, True, False)
    assert all("headway.db" in path.name for path in home.files())
    assert home.headway("allow", "API_KEY=* ./deploy*").exit_code == 0
