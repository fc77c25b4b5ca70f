import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from headway import Guard, Policy
from headway._cli import app
from tests.driving import Call, drive
from tests.stores.backends import Redis, Sqlite
from tests.stores.repeating import repeat
from tests.stores.servers import RedisServer


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.delenv("HEADWAY_STORE", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return Sqlite(tmp_path / "headway" / "headway.db")


def log(*args):
    return CliRunner().invoke(app, ["log", *map(str, args)])


def logged(*args):
    return [json.loads(line) for line in log("--json", *args).stdout.splitlines()]


def test_it_says_when_where_which_rule_and_why():
    repeat(Guard(store="sqlite://").conversation("chat-42", agent="scout"), 5)
    result = log()
    lines = result.stdout.splitlines()
    assert result.exit_code == 0
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  stop +generic_repeat  in chat-42 \(agent scout\)", lines[0])
    assert lines[-4].startswith("    exec ran 2 times")
    assert lines[-3] == "    Advised once. Refused 2 times. Stopped."


def test_json(database):
    repeat(database.chat(), 3)
    advice, refusal = logged()
    assert abs(datetime.fromisoformat(refusal.pop("time")) - datetime.now(UTC)) < timedelta(minutes=1)
    assert advice["kind"] == "advice"
    assert refusal.pop("observed") is False
    released = {
        "kind": "refusal",
        "conversation": "chat",
        "agent": None,
        "tool": "exec",
        "call_id": "headway-3",
        "rule": "generic_repeat",
        "count": 3,
        "reason": "exec ran 2 times with the same arguments, and the answer did not change",
    }
    assert refusal.items() >= released.items()


def test_an_observed_stop_is_not_called_an_end():
    repeat(Guard(Policy(mode="observe"), store="sqlite://").conversation("chat"), 5)
    assert log("-n", 1).stdout.splitlines()[-3].startswith("    Observed only")


def test_choosing_what_is_shown(tmp_path):
    file = tmp_path / "why? 100%.db"
    for name in ("codex:1", "opencode:2"):
        repeat(Guard(store=f"sqlite:///{file}?").conversation(name), 5)
    assert [entry["kind"] for entry in logged("--store", file, "-n", 2)] == ["refusal", "stop"]
    assert len(logged("--store", f"sqlite:///{file}?ttl=5", "-n", 10**30)) == 8
    assert {entry["conversation"] for entry in logged("--store", file, "--conversation", "codex")} == {"codex:1"}
    assert logged("--store", file, "--conversation", "%' OR ''='") == []


def test_a_project_is_a_folder_with_all_below_it_or_a_label(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("shop")
    projects = {name: str(tmp_path / name) for name in ("shop", "shop/api", "shop-old")} | {"desk": "desk", "no": None}
    for name, project in projects.items():
        repeat(database.guard().conversation(name, project=project), 3)
    for given in ("shop", "shop/", "link", tmp_path / "shop"):
        assert {entry["conversation"] for entry in logged("--project", given)} == {"shop", "shop/api"}
    assert {entry["conversation"] for entry in logged("--project", "desk")} == {"desk"}
    assert log("--project", ".").stdout.splitlines()[-1].startswith("3 incidents")
    assert log("--project", "sho").stderr.endswith(f" in {tmp_path / 'sho'}.\n")


def test_since_keeps_an_incident_that_began_earlier_whole(database):
    repeat(database.guard().conversation("old"), 5)
    repeat(going_on := database.guard().conversation("going on"), 3)
    database.sql("UPDATE interventions SET time = time - 7200")
    assert log("--since", "1h").stderr.endswith(" in that time.\n")
    repeat(going_on, 2)
    assert log("--since", "1h").stdout.endswith(": 1 stopped. 2 refusals in all.\n")
    assert [len(logged("--since", since)) for since in ("1h", "3h", "2020-01-01", "2999-01-01T10:00")] == [2, 8, 8, 0]
    result = log("--since", "5")
    assert (result.exit_code, "not a duration" in result.stderr) == (2, True)


def test_text_from_a_model_stays_text(database):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b1m\r\n[bold]\u202e\ud800é"
    chat = database.guard().conversation(hostile, agent=hostile)
    for _ in range(3):
        chat.record("same", call_id=chat.check(hostile).call_id)
    for output, lines in ((log().stdout, 6), (log("--json").stdout, 2)):
        assert output.count("\n") == lines and output.replace("\n", "").isprintable()
    assert log().stdout.count(r"\x1b]0;title\x07\x1b[2J\x9b1m\r\n[bold]\u202e\ud800é") == 4


@pytest.mark.parametrize("empty_file", [False, True])
def test_before_any_hook_has_fired(database, empty_file):
    if empty_file:
        database.path.parent.mkdir()
        database.path.touch()
    result = log("--json")
    assert (result.exit_code, result.stdout) == (0, "")
    assert f"No interventions are logged in {database.path}" in result.stderr
    assert database.everything() == b"" and database.path.exists() == empty_file


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        ("missing.db", "missing.db: No such file"),
        ("notes.txt", "notes.txt: file is not a database"),
        ("other.db", "another program's database"),
        ("headway", "headway: unable to open"),
        ("sqlite://", "a newer Headway"),
        ("sqlite://a.db", "name a file"),
        ("memory://", "keeps no log"),
        ("redis://:hunter2@127.0.0.1/a", "must have the form"),
    ],
)
def test_a_store_that_cannot_be_read(store, cause, database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("some notes\n" * 100)
    Sqlite(tmp_path / "other.db").sql("CREATE TABLE other (a)")
    repeat(database.chat(), 3)
    database.sql("PRAGMA user_version = 99")
    result = log("--store", store)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr and "hunter2" not in result.stderr
    assert not (tmp_path / "missing.db").exists()


def test_it_names_the_project_and_the_command_with_its_keys_masked(database):
    repeat(database.guard().conversation("chat", project="/src/shop"), 3, "API_KEY=hunter2 ./deploy " + "a " * 900)
    project, call = log().stdout.splitlines()[1:3]
    assert project == "    Project: /src/shop"
    assert call.startswith("    Call: exec `API_KEY=*** ./deploy a a ") and call.endswith("...`") and len(call) < 200
    refusal = logged()[-1]
    assert (refusal["project"], len(refusal["subject"])) == ("/src/shop", 503)


def test_nor_is_a_key_kept_whose_label_was_clipped_away(database):
    drive(
        [Call("connect", {"note": "nnn " * 225, "password": "hunter2" * 30}, "refused", True)] * 3, chat=database.chat()
    )
    assert logged()[-1]["subject"].startswith('{"note":"nnn') and b"hunter2" not in str(logged()).encode()


def test_without_excerpts_it_has_no_command(database):
    repeat(database.chat(excerpts=False), 5, "cat PRIVATE")
    assert "Call:" not in log().stdout and {entry["subject"] for entry in logged()} == {None}


def test_one_entry_for_each_incident_with_its_ending_and_totals(database):
    guard = database.guard()
    first, second = guard.conversation("first"), guard.conversation("second")
    for _ in range(5):  # Side by side.
        repeat(first, 1)
        repeat(second, 1)
    repeat(first, 2, "git status")  # Turned away under the stop.
    for times in (3, 3, 2):  # The same loop in later turns.
        first.start_turn()
        repeat(first, times)
    *entries, _, totals = log().stdout.splitlines()
    assert [line.strip() for line in entries if line.startswith("    Advised")] == [
        "Advised once. Refused 2 times. Stopped.",
        "Advised once. Refused 2 times. Stopped, and 2 more calls refused after that.",
        *["Advised once. Refused once. It went no further."] * 2,
        "Advised once. It went no further.",
    ]
    summary = ": 2 stopped, 2 ended at a refusal, 1 ended at advice. 8 refusals in all."
    assert totals.startswith("5 incidents since 2") and totals.endswith(summary)
    assert log("-n", 2).stdout.count("generic_repeat") == 2
    assert log("-n", 2).stdout.endswith(f" (the last 2 shown){summary}\n")


def test_a_host_that_cannot_end_a_turn_is_not_said_to_have(database):
    repeat(database.chat(), 155)
    *_, course, _, totals = log().stdout.splitlines()
    assert course == "    Advised once. Refused 2 times. Stopped, and 150 more calls refused after that."
    assert totals.endswith(": 1 stopped. 152 refusals in all.")


def test_a_cycle_of_calls_is_one_incident(database):
    chat = database.chat()
    while not chat.stopped:
        repeat(chat, 1, "cat a", "the first file")
        repeat(chat, 1, "cat b", "the second file")
    assert log().stdout.splitlines()[-1].startswith("1 incident since")


def test_what_the_first_release_logged_is_grouped_too(database):
    database.path.parent.mkdir()
    with closing(sqlite3.connect(database.path)) as connection:
        connection.executescript((Path(__file__).parents[1] / "stores/version_1.sql").read_text("utf-8"))
    assert log().stdout.endswith(": 2 ended at advice, 1 stopped. 2 refusals in all.\n")


def test_on_redis(tmp_path):
    with RedisServer(tmp_path) as server:
        fleet = Redis(server)
        for worker in range(2):
            repeat(fleet.guard().conversation(f"ticket-{worker}", project="support"), 5)
        assert log("--store", fleet.url).stdout.endswith(": 2 stopped. 4 refusals in all.\n")
        assert len(logged("--store", fleet.url, "--conversation", "ticket-1")) == 4
        assert "No interventions" in log("--store", server.url).stderr
    result = log("--store", server.url.replace("//", "//:hunter2@"))
    assert (result.exit_code, "Redis at 127.0.0.1" in result.stderr, "hunter2" in result.output) == (2, True, False)


def test_the_advice_of_a_budget_belongs_to_its_stop(database):
    drive([Call("read", {"path": name}, name) for name in "abcdef"], chat=database.chat(budget={"calls": 3}))
    assert "Advised once. Refused once. Stopped.\n\n1 incident" in log().stdout
