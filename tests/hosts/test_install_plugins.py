import json

import pytest

PLUGINS = {"openclaw": ".openclaw/extensions/headway/index.js", "opencode": ".config/opencode/plugins/headway.js"}
SETTINGS = ".openclaw/openclaw.json"

each_host = pytest.mark.parametrize("host", PLUGINS)


@each_host
def test_install_twice_is_install_once_and_uninstall_leaves_nothing(home, host):
    assert PLUGINS[host] in home.headway("install", host, "--dry-run").output
    assert home.files() == {}
    home.headway("install", host)
    once = home.files()
    assert f'"serve", "{host}"'.encode() in once[home.path / PLUGINS[host]]
    assert "already installed" in home.headway("install", host).output
    assert home.files() == once
    home.headway("uninstall", host)
    assert home.files() == {}


@each_host
def test_another_plugin_of_that_name_is_left_alone(home, host):
    home.write(PLUGINS[host], "export default {};")
    theirs = home.files()
    done = home.headway("install", host)
    home.headway("uninstall", host)
    assert (done.exit_code, "not Headway's plugin" in done.output, home.files()) == (2, True, theirs)


def test_opencode_for_one_project(home):
    home.headway("install", "opencode", "--project", ".")
    assert list(home.files()) == [home.project / ".opencode/plugins/headway.js"]


def test_openclaw_has_no_projects(home):
    done = home.headway("install", "openclaw", "--project", ".")
    assert (done.exit_code, "whole gateway" in done.output, home.files()) == (2, True, {})


def test_openclaws_other_plugins_are_kept_and_its_allow_list_is_joined(home):
    path = home.write(SETTINGS, {"plugins": {"allow": ["voice"], "entries": {"voice": {"enabled": True}}}, "a": 1})
    before = path.read_bytes()
    home.headway("install", "openclaw")
    plugins = json.loads(path.read_text())["plugins"]
    assert (plugins["allow"], list(plugins["entries"])) == (["voice", "headway"], ["voice", "headway"])
    home.headway("uninstall", "openclaw")
    assert path.read_bytes() == before


@pytest.mark.parametrize("text", ["{ // mine\n a: 1 }", '{"$include": "more.json"}', '{"plugins": []}'])
def test_settings_that_only_openclaw_can_edit_are_left_to_it(home, text):
    path = home.write(SETTINGS, text)
    assert "openclaw plugins enable headway" in home.headway("install", "openclaw").output
    assert path.read_text() == text


@pytest.mark.parametrize("plugins", [{"enabled": False}, {"deny": ["headway"]}])
def test_doctor_names_a_setting_that_shuts_the_plugin_out(home, plugins):
    home.write(SETTINGS, {"plugins": plugins})
    home.headway("install", "openclaw")
    done = home.headway("doctor")
    assert (done.exit_code, f'"plugins.{next(iter(plugins))}"' in done.output) == (1, True)
