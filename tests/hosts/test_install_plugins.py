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
    assert (done.exit_code, "no set-up for one project" in done.output, home.files()) == (2, True, {})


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


def test_openclaws_comments_are_kept(home):
    text = '{\n  // Mine.\n  "plugins": {\n    "allow": ["voice"], /* too */\n  },\n}\n'
    path = home.write(SETTINGS, text)
    home.headway("install", "openclaw")
    assert all(words in path.read_text() for words in ("// Mine.", "/* too */", '"voice", "headway"', '"enabled"'))
    assert home.headway("doctor").exit_code == 0
    home.headway("uninstall", "openclaw")
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"permission": {"doom_loop": "allow"}}, 1),
        ({"permissions": [{"action": "doom_loop", "resource": "*", "effect": "allow"}]}, 1),
        ({"permission": {"doom_loop": "ask"}}, 0),
        ({"permission": "allow"}, 0),
    ],
)
def test_doctor_says_when_doom_loop_allow_leaves_opencode_unguarded(home, settings, status):
    home.write(".config/opencode/opencode.jsonc", settings)
    said = home.headway("install", "opencode").output
    done = home.headway("doctor")
    assert (done.exit_code, "doom_loop" in done.output, "doom_loop" in said) == (status, status, status)
