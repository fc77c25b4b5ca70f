"""A pause and HEADWAY_MODE."""

import math
import time

import pytest

from headway._control.durations import seconds_in
from headway._control.overrides import load
from headway._control.policies import applying
from tests.control.sessions import PROJECTS, UNHINDERED, USERS, Session, on_a_full_disk, trusted
from tests.driving import drive, edit
from tests.stores.repeating import LOOP


def test_a_pause_reaches_a_running_session_and_outranks_all_else(home, guards):
    trusted(home, 'mode = "enforce"')
    session = Session(guards, home.project, HEADWAY_MODE="enforce")
    assert session.repeat() == LOOP
    assert home.headway("pause").stdout == "Headway is paused until `headway resume`.\n"
    assert session.chat.stopped is None
    assert session.repeat() == UNHINDERED
    session.chat.start_turn()
    assert home.headway("resume").stdout == "Headway has resumed.\n"
    assert session.repeat() == LOOP
    assert home.headway("resume").stdout == "Headway was not paused.\n"


def test_an_edit_during_a_pause_counts_after_it(home, guards):
    session = Session(guards, home.project)
    session.repeat(2)
    home.headway("pause")
    drive([edit("a", "b")], chat=session.chat)
    home.headway("resume")
    assert session.repeat(1) == ["allow"]


def test_a_pause_ends_by_itself(home, guards, monkeypatch):
    assert "paused until" in home.headway("pause", "30m").stdout
    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start + 1790)
    assert Session(guards, home.project, "during").repeat() == UNHINDERED
    monkeypatch.setattr(time, "time", lambda: start + 1801)
    assert Session(guards, home.project, "after").repeat() == LOOP


def test_one_conversation_is_paused_by_any_part_of_its_id(home, guards):
    ids = ("codex:01a2ae1e", "codex:01a2ae1e-2", "codex:77")
    one, longer, other = (Session(guards, home.project, id) for id in ids)
    scout = Session(guards, home.project, "codex:77", agent="scout")
    for each in (one, longer, other, scout):
        each.chat.start_turn()
    assert home.headway("pause", "--conversation", "x:7").stdout.endswith("`headway resume` in codex:77.\n")
    assert (other.repeat(), scout.repeat(), longer.repeat()) == (UNHINDERED, UNHINDERED, LOOP)
    assert ("paused" in other.live.notice, longer.live.notice) == (True, None)
    assert home.headway("pause", "--conversation", "codex:01a2ae1e").exit_code == 0
    assert home.headway("resume", "--conversation", "77").stdout == "Headway has resumed in codex:77.\n"
    other.chat.start_turn()
    assert (other.repeat(), one.repeat(), longer.repeat(1)) == (LOOP, UNHINDERED, ["stop"])
    assert home.headway("resume").stdout == "Headway has resumed.\n"
    one.chat.start_turn()
    assert one.repeat() == LOOP


@pytest.mark.parametrize(
    ("command", "part", "cause"),
    [("pause", "three", "No conversation has"), ("pause", "codex", "  codex:two"), ("resume", "one", "No paused")],
)
def test_a_part_that_names_no_one_conversation_changes_nothing(home, guards, command, part, cause):
    sessions = [Session(guards, home.project, id) for id in ("codex:one", "codex:two")]
    assert [each.repeat(1) for each in sessions] == [["allow"]] * 2
    result = home.headway(command, "--conversation", part)
    assert (result.exit_code, cause in result.stderr) == (1, True)
    assert [each.repeat(4) for each in sessions] == [LOOP[1:]] * 2


def test_one_conversations_pause_ends_by_itself_and_is_no_way_out_of_everyones(home, guards, monkeypatch):
    (session := Session(guards, home.project)).chat.start_turn()
    said = home.headway("pause", "10m").stdout
    assert home.headway("pause", "1m", "--conversation", "one").stdout.startswith(said.removesuffix(".\n"))
    home.headway("pause", "30m", "--conversation", "one")
    assert "in every conversation" in home.headway("resume", "--conversation", "one").stderr
    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start + 601)
    assert (session.live.guard.policy.mode, applying(None).policy.mode) == ("observe", "enforce")
    monkeypatch.setattr(time, "time", lambda: start + 1801)
    assert session.repeat() == LOOP


def test_a_pause_can_be_ended_on_a_full_disk(home):
    home.headway("pause")
    assert (on_a_full_disk("resume").stdout, home.files()) == ("Headway has resumed.\n", {})


def test_a_pause_does_not_switch_on_what_is_off(home):
    trusted(home, 'mode = "off"')
    home.headway("pause")
    found = applying(str(home.project))
    assert (found.policy.mode, found.notice) == ("off", None)


@pytest.mark.parametrize("before", [None, "1h"])
def test_a_pause_that_a_full_disk_fails_changes_nothing(home, before):
    if before:
        home.headway("pause", before)
    files, until = home.files(), load("sqlite://").paused_until()
    result = on_a_full_disk("pause", "30m")
    assert (result.returncode, "paused: File too large" in result.stderr) == (2, True)
    assert (home.files(), load("sqlite://").paused_until()) == (files, until)


@pytest.mark.parametrize(("content", "until"), [("", None), ('{"version":1,"un', None), ('{"version":2}', math.inf)])
def test_a_file_that_is_cut_short_is_no_pause_and_a_newer_one_is(home, content, until):
    home.write(".local/state/headway/paused", content)
    assert load("sqlite://").paused_until() == until


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [
        ("90s", 90),
        ("30m", 1800),
        ("1h30m", 5400),
        ("1.5H", 5400),
        ("1w", 604_800),
        ("2 days", 172_800),
        ("1 hour 5 mins", 3900),
    ],
)
def test_durations(duration, seconds):
    assert seconds_in(duration) == seconds


@pytest.mark.parametrize("duration", ["30", "", "soon", "5ms", "0m", "1h30", "2 months", "9" * 400 + "d", "1,5h"])
def test_a_bad_duration_pauses_nothing(home, duration):
    result = home.headway("pause", duration)
    assert (result.exit_code, "duration" in result.stderr, home.files()) == (2, True, {})


@pytest.mark.parametrize("file", [USERS, PROJECTS])
@pytest.mark.parametrize(
    ("in_file", "variable", "actions"),
    [
        ("enforce", "off", UNHINDERED),
        ("enforce", "Observe", UNHINDERED),
        ("enforce", "refuse-only", [*LOOP[:4], "refuse"]),
        ("off", "enforce", LOOP),
        ("observe", "enforce", LOOP),
        ("observe", "", UNHINDERED),
    ],
)
def test_the_variable_outranks_every_file(home, guards, file, in_file, variable, actions):
    home.write(file, f'mode = "{in_file}"')
    home.headway("trust")
    assert Session(guards, home.project, HEADWAY_MODE=variable).repeat() == actions


def test_each_session_has_its_own_environment(home, guards, tmp_path):
    plain, off = Session(guards, home.project, "a"), Session(guards, home.project, "b", HEADWAY_MODE="off")
    assert [*zip(*(plain.repeat(1) + off.repeat(1) for _ in LOOP), strict=True)] == [(*LOOP,), (*UNHINDERED,)]
    home.headway("pause")
    assert Session(guards, home.project, "a", XDG_STATE_HOME=str(tmp_path / "why?")).repeat() == LOOP
    assert (tmp_path / "why?/headway/headway.db").exists()


def test_a_mistyped_mode_allows_everything_and_says_so(home, guards):
    session = Session(guards, home.project, HEADWAY_MODE="of")
    assert session.repeat() == UNHINDERED
    assert "HEADWAY_MODE: there is no mode 'of'" in session.live.notice


def test_a_turn_that_began_under_a_bad_policy_starts_afresh(home, guards):
    session = Session(guards, home.project)
    assert session.repeat() == LOOP
    file = home.write(USERS, "refuse_at = ")
    assert session.live.fault.startswith(f"bad policy: {file}: ")
    session.chat.start_turn()
    home.write(USERS, "")
    assert session.repeat() == LOOP


def test_a_pause_of_a_store_that_nobody_uses_says_so(home):
    assert "No proxy has used" in home.headway("pause", "--store", "typo.db").stdout


@pytest.mark.parametrize("command", ["log", "stats"])
def test_a_choice_that_cannot_be_read(home, command):
    assert home.headway(command, "--project", "~no-such-user/shop").exit_code == 0
    result = home.headway(command, "--since", "yesterday")
    assert (result.exit_code, "takes a date" in result.stderr) == (2, True)
