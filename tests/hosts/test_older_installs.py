"""What another version installed lets calls run, is found by `doctor`, and is replaced or removed."""

import sys

import pytest

from headway._hosts import HOOKED, NAMES
from tests.hosts.sessions import BEFORE, SETTINGS, Session

each_host = pytest.mark.parametrize("host", NAMES)


def install_as_another_version(home, host):
    if host in HOOKED:
        hook = {"type": "command", "command": f"{sys.executable} -EP -m headway hook {host} || true", "timeout": 10}
        home.write(SETTINGS[host], {"hooks": {BEFORE[host]: [{"hooks": [hook]}]}})
        return
    home.headway("install", host)
    (plugin,) = (path for path in home.files() if path.suffix == ".js")
    header, launch, _ = plugin.read_text().split("\n", 2)
    plugin.write_text(f"{header}\n{launch}\nclass Session {{}}\nexport default {{}};\n")


@pytest.mark.parametrize("host", HOOKED)
def test_its_hook_lets_calls_run(home, host):
    install_as_another_version(home, host)
    session = Session(home, host)
    assert [session.call(command=f"cat {name}") for name in "abc"] == ["ran"] * 3


@each_host
def test_doctor_says_to_install_again_until_that_is_done(home, host):
    install_as_another_version(home, host)
    assert "install it again" in home.headway("doctor").output
    assert home.headway("install", host).exit_code == 0
    assert "install it again" not in home.headway("doctor").output
    assert host not in HOOKED or len(Session(home, host).commands(BEFORE[host])) == 1


@each_host
def test_uninstall_removes_it(home, host):
    install_as_another_version(home, host)
    assert "no longer installed" in home.headway("uninstall", host).output
    assert home.files() == {}
