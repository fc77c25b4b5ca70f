"""The policy lines offered for a finding, put to work as a user would."""

import tomllib

import pytest

from headway import Policy
from headway._scan.allowance import Allowance
from tests.driving import PRESETS, Call, drive, shell
from tests.scan.recordings import CYCLE, ESCAPES, MAKE, MARKUP, NEW_TURN, audited, rate_limited, work

LOOPS = {
    "repeat": [MAKE] * 40,
    "noise": rate_limited(40),
    "cycle": CYCLE * 25,
    "two in turn": CYCLE[:2] * 25,
    "clock": [shell("date +%S", f"{n * 7 % 60:02}") for n in range(40)],
    "stuck poll": [Call("process", {"action": "poll", "sessionId": "a"}, "Process still running.")] * 40,
    "unknown tool": [Call("browse", {"page": n}, "Tool browse not found", True) for n in range(30)],
    "one failure": [shell(f"git push origin b{n}", "fatal: Authentication failed for origin", True) for n in range(30)],
    "dodged": [call for n in range(15) for call in (MAKE, MAKE, MAKE, shell(f"echo {n}", str(n)))],
    "copies": [[MAKE] * 9],
}
UNSEEN = {
    "default": set(),
    "openclaw": {"dodged", "copies", "one failure", "cycle"},
    "redcode": set(LOOPS) - {"repeat", "stuck poll", "dodged"},
}


def lines_for(steps, which=0, **settings):
    run = audited(steps, **settings)
    return Allowance(run, run.findings[0], run.findings[0].loops[which]).lines()


def pasted_into(policy, lines):
    added = tomllib.loads(lines)
    return {**policy, **added, "tools": policy.get("tools", {}) | added["tools"]}


@pytest.mark.parametrize(
    ("preset", "name"), [(each, name) for each in PRESETS for name in LOOPS if name not in UNSEEN[each]]
)
def test_the_lines_let_the_loop_run_under_the_live_guard(preset, name):
    steps = [*work(3), *LOOPS[name]]
    assert drive(steps, preset).refused
    policy = tomllib.loads(lines_for(steps, preset=preset))
    assert policy.get("preset", "default") == preset
    assert drive(steps, **policy).refused == []


def test_the_lines_are_no_wider_than_they_need_be():
    lines = lines_for([MAKE] * 7)
    assert lines == '[tools."exec"]\nadvise_at = 9\nrefuse_at = 10'
    policy = tomllib.loads(lines)
    assert drive([MAKE] * 7, **policy).advised == []
    assert drive([MAKE] * 20, **policy).refusal == 10
    assert drive(rate_limited(20), **policy).refusal == 3


def test_a_preset_without_advice_gets_none():
    assert lines_for([MAKE] * 7, preset="redcode") == 'preset = "redcode"\n[tools."exec"]\nrefuse_at = 10'


@pytest.mark.parametrize("table", ["exec", "ex*"])
def test_what_the_user_declared_for_the_tool_is_kept(table):
    policy = {"tools": {table: {"ignore_args": ["nonce"], "noise": ['"try \\d+"'], "stop_at": 4}}}
    steps = [MAKE._replace(args={**MAKE.args, "nonce": n}) for n in range(20)]
    lines = lines_for(steps[:7], **policy)
    assert ("in place of your table" in lines) == (table == "exec")
    assert tomllib.loads(lines)["tools"]["exec"]["noise"] == ['"try \\d+"']
    assert drive(steps, **pasted_into(policy, lines)).refusal == 10


def test_the_lines_make_no_rule_stricter():
    policy = {"preset": "openclaw", "rules": {"ping_pong": {"refuse_at": 60}}}
    pasted = pasted_into(policy, lines_for([MAKE] * 22, **policy))
    assert drive(CYCLE[:2] * 29, **pasted).refused == []


@pytest.mark.parametrize(
    "tool", ["a.b", "*", "get[0]", 'say "hi"\\', "x\nmode = 'off'", "検索🔍", "t" * 500, MARKUP, ESCAPES], ids=range(9)
)
def test_any_tool_name_gives_a_valid_table_for_that_tool_alone(tool, tmp_path):
    steps = [Call(tool, {"q": 1}, "nothing was found for that query")] * 4
    lines = lines_for(steps)
    assert all(line.isprintable() for line in lines.split("\n"))
    (tmp_path / "headway.toml").write_text(lines, "utf-8")
    Policy.load(tmp_path / "headway.toml")
    assert drive(steps, **tomllib.loads(lines)).refused == []
    assert drive([MAKE] * 4, **tomllib.loads(lines)).refusal == 3


def test_each_loop_gets_lines_of_its_own():
    steps = [*[MAKE] * 30, NEW_TURN, *work(300), *[MAKE] * 3, *work(2, "later"), *rate_limited(12)]
    limits = [tomllib.loads(lines_for(steps, which))["tools"] for which in range(3)]
    assert [{tool: table["refuse_at"] for tool, table in each.items()} for each in limits] == [
        {"exec": 35},
        {"exec": 5},
        {"fetch": 15},
    ]
