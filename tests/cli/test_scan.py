"""`headway scan`, from its flags to its output and exit status."""

import gzip
import json
import os
import re
import select
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from headway._scan import scanning
from tests.driving import Call
from tests.scan.recordings import (
    CHANT,
    CYCLE,
    ESCAPES,
    MAKE,
    MARKUP,
    NEW_TURN,
    Said,
    rate_limited,
    scan,
    work,
    write_runs,
    write_session,
)

SCAN = [sys.executable, "-m", "headway", "scan"]
WAITING = Call("process", {"action": "poll", "sessionId": "a"}, "Process still running.")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal or a Unix pipe")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def runs():
    steps = {"clean": work(5), "small": [*work(2), *[MAKE] * 4], "large": rate_limited(12), "patient": [WAITING] * 4}
    return write_runs(Path("runs.jsonl"), steps)


@pytest.fixture
def clean():
    return write_runs(Path("clean.jsonl"), {"clean": work(5)})


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "OPENCLAW_", "OPENCODE_")):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return tmp_path / "home"


def test_json_has_a_line_for_every_run(runs):
    scanned = scan("--json", runs)
    assert (scanned.status, scanned.err) == (0, "")
    clean, small, large, _ = scanned.rows
    assert (clean["calls"], clean["first_advice"], clean["first_refusal"], clean["rule"]) == (5, None, None, None)
    assert (large["first_advice"], large["first_refusal"], large["first_stop"]) == (2, 3, 5)
    assert small == {
        **{"id": "small", "parent": None, "file": "runs.jsonl", "format": "openai-chat", "calls": 6},
        "unanswered": 0,
        **{"policy": "default", "first_advice": 4, "first_refusal": 5, "first_stop": None, "rule": "generic_repeat"},
        **{
            "wasted_calls": 2,
            "wasted_tokens": None,
            "over_budget": None,
            "duplicate_acts": [],
            "text_stop": None,
            "text_loops": [],
        },
        "loops": [
            {
                **{"rule": "generic_repeat", "tool": "exec", "first_call": 3, "last_call": 6},
                **{"wasted_calls": 2, "wasted_tokens": None},
            }
        ],
    }


def test_the_docs_name_every_json_field_and_flag(runs):
    docs = (Path(__file__).parents[2] / "docs/scan.md").read_text("utf-8")
    row = scan("--json", "--preset", "default", "--preset", "redcode", runs).rows[1]
    flags = set(re.findall(r"--[a-z][a-z-]+", scan("--help").out)) - {"--help"}
    assert "--json" in flags
    in_text = scan("--json", write_runs(Path("text.jsonl"), {"chant": [Said(CHANT)]})).rows[0]["text_loops"][0]
    assert [name for name in [*row, *row["loops"][0], *in_text, *flags] if f"`{name}" not in docs] == []


def test_the_worst_loop_comes_first_with_its_rule_call_and_cost(runs):
    scanned = scan(runs)
    assert (scanned.status, scanned.err) == (0, "")
    assert re.findall(r"(\d)\. (\d+) calls wasted  (\w+)\n +Call +(.*)", scanned.out) == [
        ("1", "10", "generic_repeat", "fetch /invoices"),
        ("2", "2", "generic_repeat", "exec make deploy"),
    ]
    assert "Run    small, calls 3 to 6\n    File   runs.jsonl\n    Guard  first refusal at call 5\n" in scanned.out
    assert "Read 4 runs with 27 calls in 1 file (openai-chat)." in scanned.out
    assert re.search(r"Runs that looped +2\n +with a turn ended +1\n.*\n Calls wasted +12\n", scanned.out)


def test_top_keeps_the_worst_in_whatever_order_they_come():
    write_runs(Path("runs.jsonl"), {f"run-{n}": [MAKE] * calls for n, calls in enumerate([4, 9, 3, 7, 9, 8])})
    out = scan("--top", 3, "runs.jsonl").out
    assert out.startswith("The 3 worst of 6 loops\n")
    assert re.findall(r"Run +(run-\d)", out) == ["run-1", "run-4", "run-5"]


def test_tokens_are_shown_where_they_are_recorded():
    session = write_session(Path("session.jsonl"), [MAKE] * 6)
    assert "4 calls and 4,000 tokens wasted" in scan(session).out
    assert scan("--json", session).rows[0]["wasted_tokens"] == 4000


def test_a_scan_without_loops_is_one_line(clean):
    assert scan(clean) == (0, "Read 1 run with 5 calls in 1 file (openai-chat). No loops.\n", "")


def test_gzip_folders_and_standard_input_give_the_same_verdicts(runs):
    def verdicts(*args, **options):
        return [{**row, "file": None} for row in scan("--json", *args, **options).rows]

    Path("logs/old").mkdir(parents=True)
    Path("logs/old/runs.jsonl.gz").write_bytes(gzip.compress(runs.read_bytes()))
    assert len(verdicts(runs)) == 4
    assert verdicts(runs) == verdicts("logs") == verdicts("-", stdin=runs.read_bytes())


def test_with_no_arguments_it_finds_this_machines_transcripts(home):
    write_session(home / ".claude/projects/-project/session.jsonl", [MAKE] * 6)
    (home / ".claude/projects/-project/notes.jsonl").write_text('{"note": "no transcript"}\n')
    scanned = scan("--json")
    assert [(row["format"], row["first_refusal"]) for row in scanned.rows] == [("claude-code", 3)]
    assert (scanned.status, scanned.err) == (0, "headway: passed over 1 file in other formats\n")


def test_with_nothing_to_find_it_says_what_to_do(home):
    scanned = scan()
    assert scanned.status == 0
    assert "name a file or a folder" in scanned.err
    assert "No loops" not in scanned.out


def test_loops_fail_a_scan_only_when_asked(runs, clean):
    assert [scan(*args).status for args in ([runs], [runs, "--fail-on-loop"], [clean, "--fail-on-loop"])] == [0, 1, 0]
    assert scan(runs, "--json", "--fail-on-loop").status == 1


def test_a_bad_line_is_named_and_the_rest_is_read(runs):
    first, *rest = runs.read_text().splitlines(keepends=True)
    runs.write_text("".join([first, '{"id": oops}\n', *rest]))
    scanned = scan("--json", "--fail-on-loop", runs)
    assert (scanned.status, len(scanned.rows)) == (2, 4)
    assert scanned.err.startswith("headway: runs.jsonl:2: ")


def test_files_that_cannot_be_read_are_named_and_the_others_are_read(runs):
    Path("other.json").write_text('{"name": "a package"}')
    scanned = scan("missing.jsonl", "other.json", runs)
    missing, other = scanned.err.splitlines()
    assert scanned.status == 2
    assert missing.startswith("headway: missing.jsonl: ")
    assert "other.json" in other and "openai-chat" in other
    assert "Read 4 runs" in scanned.out and "could not be read: 2 problems" in scanned.out


def test_an_empty_file_is_pointed_out():
    Path("export.json").touch()
    assert scan("--json", "export.json").err == "headway: export.json holds no runs\n"


def test_an_empty_folder_is_not_a_clean_result():
    Path("logs").mkdir()
    scanned = scan("logs")
    assert (scanned.status, scanned.err) == (2, "headway: logs: no transcripts here\n")


def test_a_fault_in_one_run_does_not_cost_the_others(runs, monkeypatch):
    audit = scanning.audit
    monkeypatch.setattr(scanning, "audit", lambda auditors, run: 1 / 0 if run.id == "small" else audit(auditors, run))
    scanned = scan("--json", runs)
    assert (scanned.status, [row["id"] for row in scanned.rows]) == (2, ["clean", "large", "patient"])
    assert "run small could not be replayed" in scanned.err


def test_format_overrides_recognition(runs):
    assert scan("--json", "--format", "openai-chat", runs) == scan("--json", runs)
    forced = scan("--json", "--format", "claude-code", runs)
    assert (forced.status, forced.out) == (2, "")
    assert "claude-code" in forced.err


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--format yaml", "there is no format 'yaml'"),
        ("--preset strict", "there is no preset 'strict'"),
        ("--preset default --preset default", "given twice"),
        ("--preset default --preset redcode --preset openclaw", "two policies at most"),
        ("--preset default --policy bad.toml", "not both"),
        ("--policy missing.toml", "missing.toml"),
        ("--policy bad.toml", "bad.toml: refuse_after: unknown key"),
        ("--html .", "is a folder"),
        ("--html -", "name a file"),
        ("--html nowhere/report.html", "there is no folder nowhere"),
        ("--html runs.jsonl", "left as it is"),
        ("--top 0", "--top"),
    ],
)
def test_a_bad_flag_is_refused_before_any_work(runs, args, cause):
    Path("bad.toml").write_text("refuse_after = 3")
    before = runs.read_bytes()
    scanned = scan(*args.split(), runs)
    assert (scanned.status, scanned.out, runs.read_bytes()) == (2, "", before)
    assert cause in scanned.err


@pytest.mark.parametrize(("mode", "stop"), [("enforce", 3), ("observe", 3), ("off", 3), ("refuse-only", None)])
def test_a_policy_file_is_replayed_as_if_it_were_on(runs, mode, stop):
    Path("headway.toml").write_text(f'mode = "{mode}"\nrefuse_at = 2\nstop_at = 3')
    scanned = scan("--json", "--policy", "headway.toml", runs)
    large = scanned.rows[2]
    assert (large["policy"], large["first_refusal"], large["first_stop"]) == ("headway.toml", 2, stop)
    assert ("switches the guard off" in scanned.err) == (mode == "off")


@pytest.mark.parametrize("preset", ["default", "redcode", "openclaw"])
def test_the_printed_policy_lines_can_be_pasted(preset):
    steps = CYCLE * 9 if preset == "default" else [MAKE] * 25
    runs = write_runs(Path("runs.jsonl"), {"flagged": steps})
    flagged = scan("--fail-on-loop", "--preset", preset, runs)
    Path("headway.toml").write_text(re.search(r"headway trust`:\n(.*?)\n\n", flagged.out, re.DOTALL)[1])
    assert (flagged.status, scan("--fail-on-loop", "--policy", "headway.toml", runs).status) == (1, 0)


def test_two_presets_are_compared_in_json(runs):
    both = scan("--json", "--preset", "default", "--preset", "redcode", runs).rows
    for row, default, redcode in zip(
        both, *(scan("--json", "--preset", p, runs).rows for p in ("default", "redcode")), strict=True
    ):
        assert row.pop("compared").items() <= redcode.items()
        assert row == default


def test_two_presets_are_compared_for_people(runs):
    out = scan("--preset", "default", "--preset", "redcode", runs).out
    assert re.findall(r"1 loop that (.*)\n(?:.*\n){4} +Run +(\w+)", out) == [
        ("both refuse", "small"),
        ("only default refuses", "large"),
        ("only redcode refuses", "patient"),
    ]
    assert "Guard  default: first refusal at call 5\n    Guard  redcode: first refusal at call 5\n" in out
    table = """
        default redcode
        Runs that looped 2 2
        refused by this policy alone 1 1
        refused sooner by this policy 0 0
        with a turn ended 1 0
        Runs with advice only 0 0
        Calls wasted 12 4"""
    assert " ".join(textwrap.dedent(table).split()) in " ".join(out.split())


def test_the_sooner_of_two_policies_is_counted(runs):
    Path("quick.toml").write_text("refuse_at = 2")
    Path("usual.toml").write_text("")
    out = scan("--policy", "usual.toml", "--policy", "quick.toml", runs).out
    assert re.search(r"refused sooner by this policy +0 +2\n", out)


def hostile_runs():
    text = ESCAPES + MARKUP
    return write_runs(
        Path("runs.jsonl"), {text: [Call(ESCAPES + "[red]", {"q": "[/nothing]:smile:" + ESCAPES}, text)] * 4}
    )


def test_markup_and_escapes_stay_text():
    scanned = scan(hostile_runs(), "no\x1b[2Jsuch.json")
    assert (scanned.out + scanned.err).replace("\n", "").isprintable()
    assert (
        MARKUP in scanned.out and r"\x1b[2J\x1b]0;title\x07" in scanned.out and "[red] [/nothing]:smile:" in scanned.out
    )
    assert r"no\x1b[2Jsuch.json" in scanned.err
    as_json = scan("--json", "runs.jsonl")
    assert as_json.out.isascii() and as_json.out.rstrip().isprintable()
    assert as_json.rows[0]["id"] == ESCAPES + MARKUP


def test_a_pipe_gets_plain_text_in_whatever_encoding_it_has():
    write_runs(Path("runs.jsonl"), {"検索": [MAKE] * 4})
    env = {name: value for name, value in os.environ.items() if name not in ("FORCE_COLOR", "TTY_COMPATIBLE")}
    done = subprocess.run([*SCAN, "runs.jsonl"], capture_output=True, env=env | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u691c\u7d22, calls 1 to 4" in done.stdout
    assert b"\x1b" not in done.stdout


@posix_only
def test_a_terminal_gets_a_progress_bar_and_colour_and_no_escapes_but_those():
    ours, theirs = os.openpty()
    env = {"TERM": "xterm", "PATH": os.environ["PATH"], "PYTHONUTF8": "1"}
    process = subprocess.Popen([*SCAN, "-"], stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    filler = write_runs(Path("clean.jsonl"), {"clean": work(50)}).read_bytes()
    screen = b""
    with process, open(ours, "rb", buffering=0) as terminal:
        process.stdin.write(hostile_runs().read_bytes())
        for _ in range(1000):  # The work lasts until the bar is there.
            process.stdin.write(filler)
            screen += terminal.read(4096) if select.select([terminal], [], [], 0.03)[0] else b""
            if b"Scanning" in screen:
                break
        process.stdin.close()
        while b"--html" not in screen:
            screen += terminal.read(4096)
    assert process.returncode == 0
    bar, report = screen.decode().split("1 loop")
    assert "Scanning" in bar and "\x1b[?25h" in bar  # The cursor is back.
    assert "\x1b[1;31m2 calls wasted" in report
    assert re.sub(r"\x1b\[[\d;]*m|\r\n", "", report.rpartition("\n")[0].rstrip()).isprintable()


@posix_only
@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--json"], 0), (["--json", "--fail-on-loop"], 1)])
def test_a_reader_that_leaves_early_is_no_error(runs, flags, status):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*SCAN, *flags, runs], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (status, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named_and_is_not_taken_for_a_loop(runs):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*SCAN, "--json", runs], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "headway: could not write the report: No space left on device\n")


def test_the_page_comes_as_well_as_the_other_output(runs):
    with_page = scan("--json", "--html", "report.html", runs)
    assert (with_page.out, with_page.err) == (scan("--json", runs).out, "headway: wrote report.html\n")
    about = re.findall(r'class="run-data"[^>]*>(.*)</script>', Path("report.html").read_text("utf-8"))
    assert [json.loads(each)["id"] for each in about] == ["small", "large"]


@posix_only
@pytest.mark.parametrize("was_there", [False, True])
def test_only_its_owner_can_read_the_page(runs, was_there):
    if was_there:
        Path("report.html").touch()
        Path("report.html").chmod(0o644)
    scan("--html", "report.html", runs)
    assert Path("report.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("args", [["missing.jsonl"], ["empty.jsonl"], []])
def test_a_scan_that_read_nothing_leaves_the_last_page(runs, home, args):
    Path("empty.jsonl").touch()
    scan("--html", "report.html", runs)
    before = Path("report.html").read_bytes()
    assert "read no runs, so report.html is left as it is" in scan("--html", "report.html", *args).err
    assert Path("report.html").read_bytes() == before


def test_a_run_whose_calls_have_no_results_does_not_look_clean():
    bare = [call._replace(result=None) for call in work(6)]
    runs = write_runs(Path("runs.jsonl"), {"bare": bare, "interrupted": [*work(4), bare[0], bare[1:]]})
    warning = "In 1 run, most calls have no recorded result"
    report, as_json = scan(runs), scan("--json", runs)
    assert warning in report.out and "run bare: 5 of 6 calls" in report.out and "No loops" not in report.out
    assert warning in as_json.err
    assert (report.status, [row["unanswered"] for row in as_json.rows]) == (0, [5, 1])


def test_a_response_that_repeats_itself_is_reported_with_what_it_wasted():
    runs = write_runs(Path("runs.jsonl"), {"chant": [*work(2), Said(CHANT, reasoning="Let me see.")]})
    (row,) = scan("--json", runs).rows
    offset, wasted = row["text_stop"]["offset"], row["text_loops"][0]["wasted_characters"]
    assert (row["text_stop"]["response"], row["first_stop"], row["loops"]) == (3, None, [])
    assert offset % 128 == len("Let me see.") and offset + wasted == len("Let me see." + CHANT)
    report = scan("--fail-on-loop", runs)
    assert report.status == 1
    assert (
        f"1 loop in text\n\n 1. {wasted:,} characters, about {wasted // 4:,} tokens, wasted  text_repeat" in report.out
    )
    assert "Run    chant, response 3\n" in report.out and "open the class" in report.out


def test_endless_whitespace_in_arguments_is_a_loop_in_text():
    runs = write_runs(Path("runs.jsonl"), {"blank": [Call("write", {"path": "a", "content": " \n" * 9000}, "ok")]})
    assert scan("--json", runs).rows[0]["text_stop"] == {"response": 1, "offset": 1408}


def test_replies_that_say_nothing_are_one_loop_until_a_call_or_a_person():
    idle = [Said("", tokens=1000)] * 9
    runs = write_runs(Path("runs.jsonl"), {"idle": [*idle, *work(1), *idle[:5], NEW_TURN, *idle[:6]]})
    (row,) = scan("--json", runs).rows
    assert row["text_stop"] == {"response": 6, "offset": 0}
    spans = [(loop["first_response"], loop["last_response"], loop["wasted_tokens"]) for loop in row["text_loops"]]
    assert spans == [(1, 9, 4000), (16, 21, 1000)]
    assert "4 responses and 4,000 tokens wasted  reply_repeat" in scan(runs).out


def test_loops_in_text_follow_the_policy():
    runs = write_runs(Path("runs.jsonl"), {"chant": [Said(CHANT)], "idle": [Said("")] * 6})
    Path("headway.toml").write_text("[rules.text_repeat]\nenabled = false")
    for flags, stopped in [("--preset=redcode", [False, False]), ("--policy=headway.toml", [False, True])]:
        assert [bool(row["text_stop"]) for row in scan("--json", flags, runs).rows] == stopped
    assert "2 loops in text that only default refuses" in scan("--preset=redcode", "--preset=default", runs).out


def test_a_spent_budget_is_no_loop_and_hides_none():
    Path("headway.toml").write_text("[budget]\ncalls = 10")
    long = write_runs(Path("long.jsonl"), {"long": work(20)})
    looping = write_runs(Path("looping.jsonl"), {"looping": [*work(20), *[MAKE] * 3]})
    first, second = scan("--json", "--policy", "headway.toml", long, looping).rows
    assert [first[key] for key in ("over_budget", "first_refusal", "first_stop", "rule")] == [11, 11, 12, "budget"]
    assert (first["loops"], first["wasted_calls"], second["loops"][0]["first_call"]) == ([], 0, 21)
    report = scan("--fail-on-loop", "--policy", "headway.toml", long)
    assert report.status == 0
    assert "No loops." in report.out and re.search(r"Runs over budget +1", report.out)


def test_ollamas_messages_are_not_taken_for_openais():
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "read", "arguments": {"path": "a"}}}]}
    Path("run.json").write_text(json.dumps([call, {"role": "tool", "tool_name": "read"}] * 3))
    found = json.loads(scan("run.json", "--json").out)
    assert (found["format"], found["unanswered"], found["first_refusal"]) == ("ollama", 0, 3)
