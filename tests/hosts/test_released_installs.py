"""What the first release installed still works with no new `install`. tests/e2e has it in the real programs."""

import pytest

from headway._hosts import HOOKED, NAMES
from tests.hosts.released import files_of
from tests.hosts.sessions import GUARDED, Session

each_host = pytest.mark.parametrize("host", NAMES)


def install_as_released(home, host):
    return [home.write(path, text) for path, text in files_of(host, home.path).items()]


@pytest.mark.parametrize("host", HOOKED)
def test_its_hooks_guard_and_start_a_new_turn(home, host):
    install_as_released(home, host)
    session = Session(home, host)
    assert session.loop() == GUARDED
    session.event("BeforeAgent" if host == "gemini-cli" else "UserPromptSubmit", prompt="Go on")
    assert session.call() == "ran"


@each_host
def test_doctor_finds_no_problem_in_it(home, host):
    paths = install_as_released(home, host)
    output = home.headway("doctor").output
    assert f"installed: {paths[0]}" in output
    problems = [line for line in output.splitlines() if "problem:" in line]
    assert [line for line in problems if "Codex could not be asked" not in line] == []
    assert host not in HOOKED or "warning: another version wrote it" in output


@each_host
def test_uninstall_removes_it(home, host):
    install_as_released(home, host)
    assert "no longer installed" in home.headway("uninstall", host).output
    assert home.files() == {}


@each_host
def test_install_replaces_it(home, host):
    home.headway("install", host)
    fresh = home.files()
    home.headway("uninstall", host)
    install_as_released(home, host)
    assert home.headway("install", host).exit_code == 0
    assert {path: sorted(text.replace(b",", b"").split()) for path, text in home.files().items()} == {
        path: sorted(text.replace(b",", b"").split()) for path, text in fresh.items()
    }
