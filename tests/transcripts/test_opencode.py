import json
import sqlite3
from contextlib import closing

import pytest

from tests.transcripts.building import TURN, callers, read, responses, story, tokens, turns, verdicts


def test_opencodes_export(run_of):
    def message(role, part):
        return {"info": {"role": role, "tokens": {"input": "90", "output": 10}}, "parts": [part]}

    state = {"status": "error", "input": {"filePath": "a"}, "error": "File not found"}
    failing = message("assistant", {"type": "tool", "tool": "read", "callID": "c", "state": state})
    prompt, resumed = message("user", {"type": "text"}), message("user", {"type": "text", "synthetic": True})
    run = run_of({"info": {"id": "ses_b", "parentID": "ses_a"}, "messages": [prompt, failing, resumed, failing]})
    step = [("read", {"filePath": "a"}, ("error", "File not found"))]
    assert (run.parent, story(run)) == ("ses_a", [TURN, step, step])
    assert tokens(run) == [100, 100]


VERSION_1 = """
CREATE TABLE session (id, parent_id, time_created, time_updated);
CREATE TABLE message (id, session_id, time_created, data);
CREATE TABLE part (id, message_id, data);
"""
VERSION_2 = """
CREATE TABLE session_v2 (id, parent_id, time_created, time_updated);
CREATE TABLE session_message (id, session_id, type, seq, data);
CREATE TABLE session_part (message_id, session_id, ordinal, data);
"""


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "opencode.db", isolation_level=None)) as database:
        database.executescript(VERSION_2)
        yield database


@pytest.fixture
def stored(tmp_path):
    def runs():
        runs, problems = read(tmp_path / "opencode.db")
        assert problems == []
        return runs

    return runs


def add_session(database, id, *messages, parent=None, created=1):
    database.execute("INSERT INTO session_v2 VALUES (?, ?, ?, 5)", (id, parent, created))
    for seq, (kind, data) in enumerate(messages):
        database.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?)", (seq, id, kind, seq, json.dumps(data)))


def tool(name="read", status="completed", **args):
    state = {"status": status, "input": args, "content": [{"type": "text", "text": "notes"}]}
    return {"type": "tool", "id": "c", "name": name, "state": state}


def response(*parts, at=9):
    return "assistant", {"content": parts, "time": {"created": at}, "tokens": {"input": 9, "cache": {"read": 1}}}


def test_a_loop_in_version_2(database, stored):
    words = {"type": "reasoning", "text": "hm"}, {"type": "text", "text": "Looking."}
    add_session(database, "ses_a", ("user", {"text": "go"}), *[response(*words, tool())] * 6, ("idle", {}))
    (run,) = stored()
    assert (run.format, story(run), verdicts(run)) == ("opencode", [TURN, *[[("read", {}, "notes")]] * 6], (3, 5))
    assert responses(run) == [("Looking.", "hm", 10)] * 6


def test_who_began_a_turn_in_version_2(database, stored):
    add_session(
        database,
        "ses_a",
        ("user", {"text": "go"}),
        ("synthetic", {"text": "<shell>", "metadata": {"source": "shell", "state": "completed"}}),
        ("synthetic", {"text": "Go on.", "metadata": {"source": "goal"}}),
        ("synthetic", {"text": "A notice"}),
        ("compaction", {"summary": "So far..."}),
    )
    assert turns(*stored()) == ["person", "event", "host"]


def test_a_response_under_way_has_its_parts_in_rows_of_their_own(database, stored):
    add_session(database, "ses_a", response())
    for ordinal, status in enumerate(["running", "streaming"]):
        part = json.dumps(tool(status=status))
        database.execute("INSERT INTO session_part VALUES (0, 'ses_a', ?, ?)", (ordinal, part))
    assert story(*stored()) == [[("read", {}, ...)]]


def test_a_fork_leaves_out_what_it_copied(database, stored):
    add_session(database, "ses_a", response(tool("old"), at=1), response(tool("new"), at=3), created=2)
    assert story(*stored()) == [[("new", {}, "notes")]]


def test_the_calls_of_an_agent_and_its_sub_agent_are_put_in_order(database, stored):
    add_session(database, "ses_a", response(tool("edit"), at=1), *(response(tool(), at=at) for at in (3, 5, 7)))
    add_session(database, "ses_b", *(response(tool("write"), at=at) for at in (2, 4)), parent="ses_a")
    assert [callers(run) for run in stored()] == [[None, "ses_b", None, "ses_b", None, None]] * 2


@pytest.mark.parametrize(("updated", "kept"), [(5, "new"), (6, "old")])
def test_a_session_in_both_versions_tables_counts_once(database, stored, updated, kept):
    database.executescript(VERSION_1)
    part = {"type": "tool", "tool": "old", "callID": "c", "state": {"status": "completed", "output": "x"}}
    for id in ("ses_a", "ses_b"):
        database.execute("INSERT INTO session VALUES (?, NULL, 1, ?)", (id, updated))
        database.execute("INSERT INTO message VALUES (?, ?, 1, ?)", (id, id, '{"role": "assistant"}'))
        database.execute("INSERT INTO part VALUES (?, ?, ?)", (id, id, json.dumps(part)))
    add_session(database, "ses_a", response(tool("new")))
    assert [(run.id, story(run)[0][0][0]) for run in stored()] == [("ses_a", kept), ("ses_b", "old")]


def test_who_began_a_turn_in_version_1(run_of):
    parts = [{"text": "go"}, {"text": "Continue", "synthetic": True}, {"text": "<task id=1>", "synthetic": True}]
    parts += [{"text": "A line for the person", "ignored": True}]
    messages = [{"info": {"role": "user"}, "parts": [{"type": "text", **part}]} for part in parts]
    assert turns(run_of({"info": {"id": "ses_a"}, "messages": messages})) == ["person", "host", "event"]


def test_version_2s_export(run_of):
    messages = [{"type": kind, **data} for kind, data in [("user", {"text": "go"}), response(tool())]]
    assert story(run_of({"info": {"id": "ses_a"}, "messages": messages})) == [TURN, [("read", {}, "notes")]]
