"""The commands reach a session of installed hooks, whose resident process is running already."""

import pytest

from headway._hosts import resident
from tests.hosts.sessions import GUARDED, SETTINGS, UNHINDERED, Session


@pytest.fixture(params=SETTINGS)
def session(request, home):
    assert home.headway("install", request.param).exit_code == 0
    yield Session(home, request.param)
    resident.stop({"HOME": str(home.path)})


def test_allow_and_the_log(home, session):
    shell = "bash" if session.host == "copilot-cli" else "Bash"
    assert session.loop() == GUARDED
    assert f"Project: {home.project}\n    Call: {shell} `ls`" in home.headway("log").stdout
    assert home.headway("allow").stdout.startswith(f"Allowed {shell} `ls` for the rest of {session.host}:s")
    assert session.loop() == UNHINDERED
    assert home.headway("allow", "--always").exit_code == 0
    assert Session(home, session.host, "another").loop() == UNHINDERED


def test_pause_and_the_variable(home, session):
    assert session.loop() == GUARDED
    assert Session(home, session.host, "off", HEADWAY_MODE="off").loop() == UNHINDERED
    home.headway("pause")
    assert session.loop() == UNHINDERED
    home.headway("resume")
    assert Session(home, session.host, "after").loop() == GUARDED


def test_the_person_is_told_once_how_to_trust_a_file(home, session):
    home.write("project/headway.toml", "[budget]\ncalls = 1")
    assert session.loop() == GUARDED
    assert sum("headway trust" in line for line in session.told) == 1


def test_a_forgotten_pause_is_said_once_in_each_session(home, session):
    home.headway("pause")
    for each in (session, Session(home, session.host, "another")):
        assert each.loop() == UNHINDERED
        assert each.told == ["Headway is paused until `headway resume`, so nothing is refused."]


def test_a_pause_of_one_conversation_and_a_pattern(home, session):
    paused, other = Session(home, session.host, "01a2ae1e"), Session(home, session.host, "other")
    paused.call()
    assert home.headway("pause", "--conversation", "a2ae").exit_code == 0
    assert (paused.loop(), other.loop()) == (UNHINDERED, GUARDED)
    session.call()
    assert home.headway("allow", "l?").exit_code == 0
    assert (session.loop(), Session(home, session.host, "later").loop()) == (UNHINDERED, GUARDED)
