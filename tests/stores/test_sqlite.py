import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing

import pytest

from headway import Guard
from headway import _folders as folders
from headway._stores import read_log
from headway._stores.log import MOST_ENTRIES
from tests.stores.repeating import LOOP, repeat


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("made_empty_before", [False, True])
def test_only_its_owner_can_read_it(sqlite, made_empty_before):
    umask = os.umask(0)
    try:
        if made_empty_before:
            sqlite.path.parent.mkdir(0o700)
            sqlite.path.touch()
        repeat(chat := sqlite.chat(), 3)
    finally:
        os.umask(umask)
    assert {file.name: mode_of(file) for file in sqlite.path.parent.iterdir()} == dict.fromkeys(
        ["headway.db", "headway.db-wal", "headway.db-shm"], 0o600
    )
    assert mode_of(sqlite.path.parent) == 0o700
    chat._guard._store.close()
    assert os.listdir(sqlite.path.parent) == ["headway.db"]


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("sqlite://", "home/.local/state/headway/headway.db"),
        ("sqlite://?ttl=60", "home/.local/state/headway/headway.db"),
        ("sqlite:///a.db", "a.db"),
        ("sqlite:///~/a.db", "home/a.db"),
        ("sqlite:///{root}/new folder/é #1 100%20.db?ttl=60&timeout=1", "new folder/é #1 100%20.db"),
        ("sqlite:///why?.db?", "why?.db"),
        ("sqlite:///file:a.db", "file:a.db"),
    ],
)
def test_which_file_a_url_names(url, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    chat = Guard(store=url.format(root=tmp_path)).conversation("chat")
    assert os.listdir() == []
    monkeypatch.chdir(tmp_path.parent)  # As an agent may.
    assert repeat(chat, 5) == LOOP
    assert (tmp_path / file).is_file()


@pytest.mark.parametrize(
    ("given", "state", "config"),
    [("/xdg", "/xdg", "/xdg"), *((bad, "/home/a/.local/state", "/home/a/.config") for bad in ("", "relative"))],
)
def test_the_folders_follow_xdg(given, state, config, monkeypatch):
    for name, value in {"HOME": "/home/a", "XDG_STATE_HOME": given, "XDG_CONFIG_HOME": given}.items():
        monkeypatch.setenv(name, value)
    assert folders.default_database() == f"{state}/headway/headway.db"
    assert folders.user_policy() == f"{config}/headway/headway.toml"


def test_a_call_imports_nothing_costly(sqlite):
    code = (
        "import sys, contextvars, msgspec, xxhash, sqlite3, headway; headway.Guard; before = set(sys.modules);"
        "headway.Guard(store=sys.argv[1]).conversation('a').check('read'); print(*set(sys.modules) - before)"
    )
    sqlite.chat().start_turn()
    added = subprocess.check_output([sys.executable, "-c", code, sqlite.url], text=True).split()
    assert len(sqlite.states()) == 2
    assert [name for name in added if not name.startswith("headway.") and name not in sys.builtin_module_names] == []


def test_expired_rows_are_deleted_and_overwritten(sqlite):
    guard = sqlite.guard("ttl=0.5&log_ttl=0.5")
    repeat(guard.conversation("old"), 5, result="FORGOTTEN")
    for n in range(120):
        guard.conversation(f"old-{n}").start_turn()
    guard._store.close()
    time.sleep(0.5)
    assert read_log(sqlite.url) == []
    repeat(sqlite.chat(), 2)
    assert sqlite.sql("SELECT key FROM conversations") == [("4:chat",)]
    assert sqlite.sql("SELECT conversation FROM interventions") == [("chat",)]
    assert b"FORGOTTEN" not in sqlite.everything()


def test_a_short_ttl_does_not_expire_what_others_wrote(sqlite):
    before = repeat(sqlite.chat(), 2)
    time.sleep(0.01)
    sqlite.guard("ttl=0.001&log_ttl=0.001").conversation("brief").start_turn()
    assert before + repeat(sqlite.chat(), 3) == LOOP
    assert len(read_log(sqlite.url)) == 4


def test_the_log_is_bounded_and_quotes_no_result_or_key(sqlite):
    chat = sqlite.guard().conversation("c" * 10_000)
    repeat(chat, 4, "deploy --token SECRET", "SECRET")
    sqlite.sql("UPDATE interventions SET id = ? WHERE id = 3", MOST_ENTRIES)
    repeat(chat, 1, "deploy --token SECRET")
    rows = sqlite.sql("SELECT * FROM interventions")
    assert [row[0] for row in rows] == [2, 10_000, 10_001]
    assert "SECRET" not in str(rows) and len(str(rows)) < 3000


def test_a_newer_schema_is_left_untouched(sqlite, faults):
    running = sqlite.chat()
    repeat(running, 2)
    sqlite.sql("PRAGMA user_version = 99")

    def contents():
        with closing(sqlite3.connect(sqlite.path)) as connection:
            return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]

    before = contents()
    for chat in (running, sqlite.chat()):
        chat.start_turn()
        assert repeat(chat, 5) == ["allow"] * 5
        chat.forget()
    assert contents() == before
    assert faults() and all("a newer Headway" in fault for fault in faults())


def test_another_programs_database_is_left_untouched(sqlite, faults):
    sqlite.path.parent.mkdir()
    sqlite.sql("CREATE TABLE conversations (title)")
    before = sqlite.everything(), mode_of(sqlite.path)
    assert repeat(sqlite.chat(), 5) == ["allow"] * 5
    assert (sqlite.everything(), mode_of(sqlite.path)) == before
    assert "another program's database" in faults()[0]


@pytest.mark.parametrize("delete", [os.remove, lambda path: shutil.rmtree(path.parent)], ids=["file", "folder"])
def test_a_file_deleted_while_in_use_is_made_again(sqlite, delete, faults):
    running = sqlite.chat()
    repeat(running, 2)
    delete(sqlite.path)
    assert repeat(running, 2) + repeat(sqlite.chat(), 3) == LOOP
    assert not faults()


def test_a_file_deleted_while_in_use_is_made_again_by_another_process(sqlite, spawn, faults):
    running = sqlite.chat()
    repeat(running, 2)
    sqlite.path.unlink()
    output, _ = spawn("write", sqlite.url, "worker", 1, "chat").communicate("\n")
    assert "headway-1" in output
    assert running.check("read").call_id == "headway-2"
    assert not faults()
