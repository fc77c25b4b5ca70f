import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from headway import Guard, Policy
from headway._cli import app
from tests.stores.backends import Sqlite
from tests.stores.repeating import repeat


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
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
    assert lines[-3] == "    Advised once. Refused 2 times. The turn was ended."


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


def test_text_from_a_model_stays_text(database):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b1m\r\n[bold]\u202e\ud800é"
    chat = database.guard().conversation(hostile, agent=hostile)
    for _ in range(3):
        chat.record("same", call_id=chat.check(hostile).call_id)
    for output, lines in ((log().stdout, 5), (log("--json").stdout, 2)):
        assert output.count("\n") == lines and output.replace("\n", "").isprintable()
    assert log().stdout.count(r"\x1b]0;title\x07\x1b[2J\x9b1m\r\n[bold]\u202e\ud800é") == 3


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
