"""The policy lines offered for a finding, put to work as a user would."""

import re
import tomllib

import pytest

from headway import Policy
from headway._scan.allowance import Allowance
from tests.driving import PRESETS, Call, drive, shell, word
from tests.scan.recordings import CYCLE, ESCAPES, MAKE, MARKUP, NEW_TURN, audited, rate_limited, scan, work, write_runs

OTHER = shell("git log", "fatal: not a git repository (or any of the parent directories)", error=True)
NAMES = [word(n) for n in range(12)]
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
    "many alike": [shell(f"pytest tests/test_{name}.py -q", f"{name}: 3 passed") for name in NAMES] * 4,
    "long script": [shell("python - <<'EOF'\n" + "print([1, 2] * 3)\n" * 300 + "EOF", "SyntaxError", True)] * 6,
    "copies": [[MAKE] * 9],
}
UNSEEN = {
    "default": set(),
    "openclaw": {"dodged", "copies", "one failure", "cycle", "many alike", "long script"},
    "redcode": set(LOOPS) - {"repeat", "stuck poll", "dodged", "long script"},
}


def lines_for(steps, which=0, **settings):
    run = audited(steps, **settings)
    allowance = Allowance(run, run.findings[0], run.findings[0].loops[which])
    return allowance.lines(allowance.tables())


@pytest.mark.parametrize(
    ("preset", "name"), [(each, name) for each in PRESETS for name in LOOPS if name not in UNSEEN[each]]
)
def test_the_lines_let_the_loop_run_under_the_live_guard_and_leave_the_rest_guarded(preset, name):
    steps = [*work(3), *LOOPS[name]]
    assert drive(steps, preset).refused
    lines = lines_for(steps, preset=preset)
    assert (f'preset = "{preset}"' in lines) == (preset != "default")
    assert drive(steps, preset, **tomllib.loads(lines)).refused == []
    assert drive([OTHER] * 30, preset, **tomllib.loads(lines)).refused


def test_a_command_gets_a_match_of_its_own():
    assert lines_for([MAKE] * 7) == '[[match]]\ntool = "exec"\ncommand = "make deploy"\nunlimited = true'


def test_another_tool_gets_a_match_on_its_arguments():
    steps = [Call("search", {"query": "a[0]*", "limit": 5, "tags": ["x"]}, "nothing was found for that query")] * 4
    policy = tomllib.loads(lines_for(steps))
    assert drive(steps, **policy).refused == []
    assert drive([call._replace(args={**call.args, "query": "a0b"}) for call in steps], **policy).refusal == 3


def test_each_of_many_calls_that_are_alike_gets_a_table_and_no_pattern():
    tables = tomllib.loads(lines_for(LOOPS["many alike"]))["match"]
    assert sorted(table["command"] for table in tables) == sorted(f"pytest tests/test_{name}.py -q" for name in NAMES)


def test_a_long_script_is_allowed_and_not_one_that_differs_in_the_middle():
    one, other = (shell(f"python -c '{'x = 1; ' * 60}{name}{'; y = 2' * 60}'", "SyntaxError", True) for name in "ab")
    assert drive([other] * 4, **tomllib.loads(lines_for([one] * 4))).refusal == 3


def test_tries_that_differ_only_in_a_remark_share_a_table():
    steps = [Call("fetch", {"url": "/a", "description": name}, "403 Forbidden", True) for name in NAMES]
    (table,) = tomllib.loads(lines_for(steps))["match"]
    assert table["args"] == {"url": "/a"}


def test_the_terminal_says_what_else_an_offer_frees_and_leaves_a_long_offer_to_the_page(tmp_path):
    back = Call("back", {}, "There is no page to go back to.", True)
    runs = {
        "make": [MAKE] * 9,
        "again": [MAKE] * 3,
        "back": [back] * 4,
        "push": LOOPS["one failure"],
        "git": [OTHER] * 3,
    }
    out = scan(write_runs(tmp_path / "runs.jsonl", runs)).out
    assert re.findall("Mind +(.*)", out) == [
        "Allowing it also frees calls of 1 other finding, in again.",
        "Allowing it leaves every call to back unguarded.",
        "Allowing it also frees calls of 1 other finding, in make.",
    ]
    assert re.search(r"--html gives the \d+ lines that allow it", out) and "git push origin b29" not in out


def test_a_last_call_that_ran_only_as_a_probe_is_allowed_too():
    steps = [shell(f"{name} --check", "fatal: Authentication failed for origin", True) for name in NAMES]
    steps = steps[: drive(steps).refusal + 1]
    assert drive(steps, **tomllib.loads(lines_for(steps))).refused == []


def test_a_cycle_is_allowed_whole_though_the_recording_ends_at_its_first_refusal():
    recorded = (CYCLE * 9)[: drive(CYCLE * 9).refusal]
    assert len(tomllib.loads(lines_for(recorded))["match"]) == len(CYCLE)


@pytest.mark.parametrize("preset", ["default", "redcode"])
def test_offers_paste_into_one_file_in_any_order(preset):
    runs = [[MAKE] * 4, [MAKE] * 40, [OTHER] * 9, LOOPS["stuck poll"]]
    offers = [lines_for(steps, preset=preset) for steps in runs]
    for ordered in (offers, offers[::-1]):
        policy = tomllib.loads("\n".join([f'preset = "{preset}"', "[tools.read]", "refuse_at = 4", *ordered]))
        assert [drive(steps, **policy).refused for steps in runs] == [[]] * 4


@pytest.mark.parametrize("table", ["exec", "ex*"])
def test_what_the_user_declared_for_the_tool_is_kept(table):
    declared = {"kind": "read", "ignore_args": ["nonce"], "noise": ['"try \\d+"']}
    steps = [MAKE._replace(args={**MAKE.args, "nonce": n}) for n in range(7)]
    (offered,) = tomllib.loads(lines_for(steps, tools={table: declared | {"stop_at": 4}}))["match"]
    assert offered == {"tool": "exec", "command": "make deploy", **declared, "unlimited": True}


def test_the_lines_go_above_a_match_that_would_win():
    own = {"command": "make *", "refuse_at": 4}
    run = audited([MAKE] * 7, match=[own])
    allowance = Allowance(run, run.findings[0], run.findings[0].loops[0])
    assert allowance.where().startswith("above the first [[match]] in the project's headway.toml")
    assert drive([MAKE] * 7, match=[*allowance.tables(), own]).refused == []


@pytest.mark.parametrize(
    "text", ["a.b", "*", "get[0]", 'say "hi"\\', "x\nmode = 'off'", "検索🔍", "t" * 500, MARKUP, ESCAPES], ids=range(9)
)
def test_any_name_or_argument_gives_a_valid_table_for_that_call_alone(text, tmp_path):
    for call in (Call(text, {text: text}, "nothing was found for that query"), shell(text, "not found", True)):
        lines = lines_for([call] * 4)
        assert all(line.isprintable() for line in lines.split("\n"))
        (tmp_path / "headway.toml").write_text(lines, "utf-8")
        Policy.load(tmp_path / "headway.toml")
        assert drive([call] * 4, **tomllib.loads(lines)).refused == []
        assert drive([MAKE] * 4, **tomllib.loads(lines)).refusal == 3


def test_each_loop_gets_lines_of_its_own():
    steps = [*[MAKE] * 30, NEW_TURN, *work(300), *[OTHER] * 3, *work(2, "later"), *rate_limited(12)]
    tables = [table for which in range(3) for table in tomllib.loads(lines_for(steps, which))["match"]]
    assert [table.get("command") or table["args"] for table in tables] == [
        "make deploy",
        "git log",
        {"url": "/invoices"},
    ]
