"""`headway allow`, and its `--always`."""

import json
import re
import time
import tomllib
from contextlib import closing

import pytest

from headway._core.state import Codec
from headway._stores import open_store, read_log
from tests.control.sessions import PROJECTS, UNHINDERED, USERS, Session, on_a_full_disk, trusted
from tests.driving import Call, drive, shell
from tests.stores.repeating import LOOP


@pytest.fixture
def session(home, guards):
    return Session(guards, home.project)


@pytest.fixture
def later(home, guards):
    return Session(guards, home.project, "codex:later")


@pytest.mark.parametrize("calls", [3, 5], ids=["refused", "stopped"])
@pytest.mark.parametrize("agent", [None, "scout"])
def test_that_call_repeats_for_the_rest_of_that_conversation_alone(home, guards, later, calls, agent):
    session = Session(guards, home.project, agent=agent)
    assert session.repeat(calls) == LOOP[:calls]
    said = home.headway("allow").stdout
    assert said.startswith("Allowed exec `make test` for the rest of codex:one") and str(home.project) in said
    assert session.repeat(30) == ["allow"] * 30
    session.chat.start_turn()
    assert session.repeat() == UNHINDERED
    assert "You allowed it." in home.headway("log").stdout
    assert session.repeat(5, "make lint") == later.repeat() == LOOP


def test_it_is_the_looping_call_and_not_one_turned_away_after_the_stop(home, session):
    assert session.repeat() + session.repeat(1, "git status") == [*LOOP, "stop"]
    assert "`make test`" in home.headway("allow").stdout
    assert session.repeat() == UNHINDERED


def report(chat, tool, each_args, error):
    """Calls that a host tells of only once they have failed."""
    return [chat.record(error, error=True, tool=tool, args=args) for args in each_args]


@pytest.mark.parametrize("each_args", [[{}] * 3, [{"page": n} for n in range(3)], [{"page": n} for n in range(4)]])
def test_it_frees_the_call_that_it_names_whatever_was_reported_since(home, session, later, each_args):
    session.repeat(3, "./flaky.sh")
    report(session.chat, "browse", each_args, "Tool browse not found")
    assert home.headway("allow").stdout.startswith("Allowed exec `./flaky.sh` for the rest of")
    assert session.repeat(5, "./flaky.sh") == UNHINDERED
    assert home.headway("allow", "--always").exit_code == 0
    assert later.repeat(5, "./flaky.sh") == UNHINDERED


@pytest.mark.parametrize("after_another", [False, True])
def test_a_loop_that_could_only_be_advised_of_can_be_allowed(home, session, after_another):
    if after_another:
        session.repeat(3)
        home.headway("allow")
    error = "String to replace not found in file."
    edits = [{"file_path": "a.py", "old_string": "x", "new_string": "y"}] * 3
    report(session.chat, "Edit", edits, error)
    assert home.headway("allow").stdout.startswith("Allowed Edit `{")
    assert not any(each.rule for each in report(session.chat, "Edit", edits * 3, error))


CYCLE = [shell("cat a", "the first file"), shell("cat b", "the second file"), shell("cat c", "the third file")]


def test_a_cycle_is_freed_whole_and_always_says_which_calls_have_no_rule(home, session):
    drive((CYCLE * 9)[: drive(CYCLE * 9).refusal], chat=session.chat)
    said = home.headway("allow", "--always").stdout
    assert " and 2 other calls of its loop for the rest of" in said
    assert drive(CYCLE * 9, chat=session.chat).refused == []
    assert f"does not have {3 - (home.path / USERS).read_text().count('[[match]]')} other call" in said


@pytest.mark.parametrize("cycle", [CYCLE[:2], [shell("cat first", "one file"), shell("cat second", "another file")]])
def test_always_writes_a_rule_for_each_refused_call_of_a_cycle(home, session, later, cycle):
    drive(cycle * 9, chat=session.chat)
    assert "does not have" not in home.headway("allow", "--always").stdout
    assert drive(cycle * 9, chat=later.chat).refused == []


def test_a_loop_whose_arguments_vary_is_said_to_free_its_tool(home, session):
    calls = [Call("browse", {"page": n}, "Tool browse not found", True) for n in range(30)]
    assert drive(calls[:4], chat=session.chat).refusal == 4
    assert home.headway("allow").stdout.startswith("Allowed browse with any arguments for the rest of")
    assert drive(calls + calls[3:4] * 9, chat=session.chat).refused == []


def test_a_refusal_that_was_only_observed_can_be_allowed_ahead(home, session):
    home.headway("pause")
    session.repeat(3)
    assert "`make test`" in home.headway("allow").stdout
    home.headway("resume")
    assert session.repeat() == UNHINDERED


def test_a_cut_response_does_not_free_an_earlier_call(home, session):
    session.repeat(3)
    assert session.chat.response().feed("I will try that again. " * 500).action == "stop"
    result = home.headway("allow")
    assert (result.exit_code, "for a model's text" in result.stderr) == (1, True)
    session.chat.start_turn()
    assert session.repeat() == LOOP


def test_a_spent_budget_is_not_said_to_be_allowed(home, session):
    home.write(USERS, "[budget]\ncalls = 1")
    assert session.repeat(1, "ls") + session.repeat(1, "pwd") == ["allow", "refuse"]
    result = home.headway("allow")
    assert (result.exit_code, "[budget]" in result.stderr) == (1, True)


def refunds(times, order="5521"):
    return [Call("issue_refund", {"order_id": order}, f"Refund RF-{1001 + n} issued") for n in range(times)]


@pytest.mark.parametrize("flags", [(), ("--always",)])
@pytest.mark.parametrize("limit", ["once = true", "max_calls = 1"])
def test_nor_is_any_other_limit_of_the_users_lifted(home, session, limit, flags):
    file = home.write(USERS, policy := f"[tools.issue_refund]\n{limit}")
    assert drive(refunds(2), chat=session.chat).refusal == 2
    result = home.headway("allow", *flags)
    assert (result.exit_code, limit.split()[0] in result.stderr, file.read_text()) == (1, True, policy)
    assert drive(refunds(1), chat=session.chat).refusal == 1


def test_one_act_is_allowed_and_no_rule_is_made_that_would_fit_others(home, session):
    order = "ord_7f3a9c21d4e8"
    assert drive(refunds(2, order), chat=session.chat).refusal == 2
    result = home.headway("allow", "--always")
    assert (result.stdout.startswith("Allowed issue_refund `"), "only in part" in result.stderr) == (True, True)
    assert drive(refunds(9, order), chat=session.chat).refused == []
    assert drive(refunds(2), chat=session.chat).refusal == 2


@pytest.mark.parametrize("calls", [0, 2])
def test_with_no_refusal_there_is_nothing_to_allow(home, session, calls):
    session.repeat(calls)
    result = home.headway("allow", "--always")
    assert (result.exit_code, result.stderr) == (1, "Nothing to allow: no call was refused in the last day.\n")


def test_nor_is_success_claimed_for_a_conversation_that_is_gone(home, session):
    session.repeat()
    session.chat.forget()
    result = home.headway("allow")
    assert (result.exit_code, result.stderr.startswith("Nothing was allowed")) == (1, True)


@pytest.mark.parametrize(("other", "status", "after"), [(0, 0, "allow"), (1, 1, "refuse")])
def test_a_state_of_the_last_release_is_freed_if_its_one_call_is_the_one_named(home, session, other, status, after):
    def as_migrated(state):
        ((key,),) = state.loops.values()
        state.loops = {"earlier": [key ^ other]}

    session.repeat(3)
    with closing(open_store("sqlite://", Codec(excerpts=True))) as store:
        store.update(read_log("sqlite://")[-1].key, as_migrated, ())
    assert (home.headway("allow").exit_code, session.repeat(1)) == (status, [after])


def test_the_session_at_work_in_this_folder_is_meant(home, guards, session, monkeypatch):
    elsewhere = Session(guards, home.path / "project-two", "codex:two")
    assert session.repeat() == elsewhere.repeat() == LOOP
    monkeypatch.chdir(home.write("project/src/a.py", "").parent)
    home.headway("allow")
    assert (session.repeat(1), elsewhere.repeat(1)) == (["allow"], ["stop"])


def test_two_sessions_refused_at_once_are_listed_rather_than_guessed_at(home, guards, session):
    rival = Session(guards, home.project, "codex:one-more")
    assert session.repeat() == rival.repeat(5, "make lint") == LOOP
    result = home.headway("allow")
    assert result.exit_code == 1 and all(part in result.stderr for part in ("codex:one-more", "`make test`"))
    assert session.chat.stopped and rival.chat.stopped
    home.headway("allow", "--conversation", "codex:one")
    assert not session.chat.stopped and rival.chat.stopped


def test_a_much_earlier_refusal_is_no_rival(home, session, later, monkeypatch):
    session.repeat()
    monkeypatch.setattr("headway._stores.log.time", lambda: time.time() + 700)
    later.repeat()
    assert "codex:later" in home.headway("allow").stdout


def test_nor_is_one_under_a_clock_that_ran_fast(home, session, later, monkeypatch):
    with monkeypatch.context() as fast:
        fast.setattr("headway._stores.log.time", lambda: time.time() + 30 * 86_400)
        session.repeat()
    later.repeat()
    assert "codex:later" in home.headway("allow").stdout


def test_the_session_whose_shell_it_was_typed_in_is_meant(home, guards, later, monkeypatch):
    monkeypatch.setenv("CODEX_THREAD_ID", thread := "01a2ae1e-0000-7000-8000-000000000001")
    assert Session(guards, home.project, f"codex:{thread}").repeat() == later.repeat() == LOOP
    assert thread in home.headway("allow").stdout


@pytest.mark.parametrize(
    ("command", "lookalike"),
    [
        ("make test", "make test-all"),
        ("ls *.py", "ls app.py"),
        ("make firmware", "make manual"),
        ("grep -c '[ab]?' \"a b\" | wc -l", "grep -c 'aa' \"a b\" | wc -l"),
        ("cd app && timeout 5 ./flaky.sh", "cd app && timeout 5 ./other.sh"),
        ('python - <<EOF\nprint("é\\n\x1b")\nEOF', "python -"),
    ],
)
def test_always_writes_a_rule_for_that_command_and_no_other(home, session, later, command, lookalike):
    session.repeat(5, command)
    result = home.headway("allow", "--always")
    assert (result.exit_code, f"Wrote a rule to {home.path / USERS}" in result.stdout) == (0, True)
    assert later.repeat(5, command) == UNHINDERED
    later.chat.start_turn()
    assert later.repeat(5, lookalike) == LOOP
    assert list(home.project.iterdir()) == []


def test_always_for_a_tool_that_is_no_shell(home, session, later):
    roll = Call("mcp__dice__roll", {"die": "d[6]", "times": 2}, "Error: the die fell off the table", True)
    assert drive([roll] * 3, chat=session.chat).refusal == 3
    assert home.headway("allow", "--always").exit_code == 0
    assert drive([roll] * 9, chat=later.chat).refusal is None
    assert drive([Call(roll.tool, roll.args | {"times": 3}, "Error: no die", True)] * 3, chat=later.chat).refusal == 3


@pytest.mark.parametrize(
    "before",
    [
        "# Ours.\nrefuse_at   = 3  # Keep it low.\n\n[tools.search]  # Slow.\nkind = 'read'",
        '# Ours.\r\n\r\n# Flaky.\r\n[[match]]\r\ncommand = "./a"  # Why.\r\nunlimited = true\r\n\r\n[tools.a]\r\n',
        '# Fits too.\n[[match]]\ncommand = "make*"  # Why.\nrefuse_at = 3\n',
        "# Saved on an old Mac.\rrefuse_at = 3\r",
        'match = [{ command = "./a", unlimited = true }]  # Short.\n',
    ],
)
def test_always_keeps_the_rest_of_the_file_that_applies(home, session, later, before):
    file = trusted(home, before)
    session.repeat()
    assert home.headway("allow").exit_code == home.headway("allow", "--always").exit_code == 0
    after = file.read_bytes().decode()
    assert later.repeat() == UNHINDERED
    keys = tomllib.loads(after)
    keys["match"].remove({"tool": "exec", "command": "make test", "unlimited": True})
    assert keys == {"match": []} | tomllib.loads(before.replace("\r\n", "\n").replace("\r", "\n"))
    assert all(line.partition("#")[2] in after for line in before.splitlines())
    assert ("\r\n" not in before) or after.count("\n") == after.count("\r\n")
    assert "There is a rule" in home.headway("allow", "--always").stdout
    assert file.read_bytes().decode() == after


def test_always_keeps_a_trusted_file_trusted_and_what_it_declares(home, session, later):
    file = trusted(home, '[tools.exec]\nignore_args = ["nonce"]\n')
    session.repeat()
    assert home.headway("allow", "--always").exit_code == 0
    assert (later.repeat(), later.live.notice) == (UNHINDERED, None)
    assert tomllib.loads(file.read_text())["match"][0]["ignore_args"] == ["nonce"]


@pytest.mark.parametrize("strangers", ['mode = "off"', "", "not toml"])
def test_always_neither_writes_to_a_strangers_file_nor_trusts_it(home, session, later, strangers):
    file = home.write(PROJECTS, strangers)
    session.repeat()
    assert f"Wrote a rule to {home.path / USERS}" in home.headway("allow", "--always").stdout
    assert (later.repeat(), later.repeat(5, "make lint")) == (UNHINDERED, LOOP)
    assert (file.read_text(), "headway trust" in later.live.notice) == (strangers, True)


@pytest.mark.parametrize(
    ("call", "other"),
    [
        (shell("API_KEY=hunter2 ./deploy.sh", "Rejected", True), shell("API_KEY=a ./undo.sh", "Rejected", True)),
        (shell('deploy --token "hunter2" eu', "Rejected", True), shell("deploy --token a us", "Rejected", True)),
        (shell("./sign hunter2 a.zip", "Rejected", True), shell("./sign hunter2 b.zip", "Rejected", True)),
        (shell("./unlock swordfish", "Rejected", True), shell("./unlock marlin", "Rejected", True)),
        (Call("fill", {"text": "swordfish"}, "Rejected", True), Call("fill", {"text": "marlin"}, "Rejected", True)),
        (Call("dial", {"pin": 471147}, "Rejected", True), Call("dial", {"pin": 123412}, "Rejected", True)),
        (shell("make " + "all " * 200 + "hunter2", "Rejected", True), shell("make all", "Rejected", True)),
        (
            Call("connect", {"host": "db", "password": "hunter2"}, "Rejected", True),
            Call("connect", {"host": "cache", "password": "hunter2"}, "Rejected", True),
        ),
    ],
)
def test_always_leaves_a_secret_out_of_the_rule(home, session, later, call, other):
    drive([call] * 3, chat=session.chat)
    result = home.headway("allow", "--always")
    written = result.output.replace(str(home.path), "") + (home.path / USERS).read_text()
    assert (result.exit_code, re.findall("hunter2|swordfish|471147", written)) == (0, [])
    assert "There is a rule" in home.headway("allow", "--always").stdout
    assert drive([call] * 9, chat=later.chat).refusal is None
    later.chat.start_turn()
    assert drive([other] * 3, chat=later.chat).refusal == 3


@pytest.mark.parametrize(
    ("policy", "command", "cause"),
    [
        ("", "ghp_0123456789abcdefghijABCDEFGHIJ012345 go", "too little"),
        ("excerpts = false", "make test", "excerpts = false"),
    ],
)
def test_no_rule_is_made_from_too_little_of_a_command(home, session, policy, command, cause):
    file = home.write(USERS, policy)
    session.repeat(5, command)
    result = home.headway("allow", "--always")
    assert (result.exit_code, cause in result.stderr, file.read_text()) == (1, True, policy)
    assert session.repeat(5, command) == UNHINDERED


def test_always_on_a_full_disk_leaves_the_file_whole_and_trusted(home, session, later):
    file = trusted(home, before := "refuse_at = 2\n#" + "-" * 900_000)
    session.repeat(2)
    result = on_a_full_disk("allow", "--always", room=800_000)
    assert (result.returncode, f"{file}: File too large" in result.stderr) == (2, True)
    assert (list(home.project.iterdir()), file.read_text() == before) == ([file], True)
    assert later.repeat(2) == ["allow", "refuse"]


def test_nor_from_a_part_of_the_arguments(home, session):
    drive([Call("query", {"sql": "select " + "a, " * 2000 + "b"}, "no rows at all")] * 3, chat=session.chat)
    result = home.headway("allow", "--always")
    assert (result.exit_code, "only in part" in result.stderr, (home.path / USERS).exists()) == (1, True, False)


def test_always_follows_no_link_out_of_a_project(home, session):
    outside = home.write("outside.toml", "")
    (home.project / "headway.toml").symlink_to(outside)
    home.headway("trust")
    session.repeat()
    result = home.headway("allow", "--always")
    assert (result.exit_code, "out of the project" in result.stderr, outside.read_text()) == (2, True, "")


def test_always_leaves_a_bad_file_alone(home, session):
    session.repeat()
    file = home.write(USERS, "refuse_at = ")
    result = home.headway("allow", "--always")
    assert (result.exit_code, str(file) in result.stderr, file.read_text()) == (2, True, "refuse_at = ")


def test_the_json_log_says_that_it_was_allowed(home, session):
    session.repeat(3)
    home.headway("allow")
    assert [json.loads(line)["ended"] for line in home.headway("log", "--json").stdout.splitlines()] == ["allowed"] * 2
