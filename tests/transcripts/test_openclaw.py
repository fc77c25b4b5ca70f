import json
import sqlite3
from contextlib import closing

import zstandard

from headway._wire.events import Waited
from tests.transcripts.building import TURN, lines, read, responses, story, turns


def openclaw_event(role, **message):
    return {"type": "message", "parentId": "p", "message": {"role": role, "__openclaw": {"runId": "r"}, **message}}


def openclaw_result(id, tool, text, failed=False):
    content = [{"type": "text", "text": text}]
    return openclaw_event("toolResult", toolCallId=id, toolName=tool, content=content, isError=failed)


def test_openclaw_keeps_only_the_result_of_a_call_to_an_unknown_tool(run_of):
    run = run_of(lines(*(openclaw_result(id, "fly", "Tool fly not found", True) for id in "ab")))
    assert story(run) == [TURN, *([("fly", {"not recorded": id}, ("error", "Tool fly not found"))] for id in "ab")]


def test_openclaws_database_is_read_while_it_is_being_written(tmp_path):
    call = openclaw_event("assistant", content=[{"type": "toolCall", "id": "a", "name": "read", "arguments": {}}])
    packed = zstandard.compress(json.dumps(openclaw_result("a", "read", "long text")).encode())
    path = tmp_path / "agent.sqlite"
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript(
            "PRAGMA journal_mode = WAL;"
            "CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);"
            "CREATE TABLE session_windows (session_id, session_key, parent_session_key, spawned_by, created_at);"
            "INSERT INTO session_windows VALUES ('s', 'main', NULL, NULL, 1)"
        )
        insert = "INSERT INTO transcript_events VALUES ('s', ?, ?, ?)"
        writer.executemany(insert, [(1, json.dumps(call), None), (2, None, packed)])
        writer.execute("BEGIN IMMEDIATE")
        writer.execute(insert, (3, json.dumps(call), None))
        (run,), problems = read(path)
    assert (story(run), problems) == ([TURN, [("read", {}, "long text")]], [])


def test_responses_and_who_began_a_turn(run_of):
    def turn(run, seconds, **provenance):
        content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Done."}]
        reply = {"content": content, "usage": {"input": 9, "output": 1}, "__openclaw": {"runId": run}}
        return [
            openclaw_event("user", content="go", idempotencyKey=run, provenance=provenance),
            openclaw_event("assistant", timestamp=1000 * seconds, **reply),
        ]

    run = run_of(
        lines(
            *turn("a", 1),
            openclaw_event("assistant", content="A copy of a notice", provider="openclaw"),
            *turn("b", 2, sourceTool="heartbeat"),
            *turn("announce:c", 3),
            *turn("d", 4, sourceTool="sessions_send"),
            *turn("e", 94, sourceTool="sessions_send"),
        )
    )
    assert turns(run) == ["person", "schedule", "event", "host", "host"]
    assert responses(run) == [("Done.", "hm", 10)] * 5
    assert [event for event in run.events if isinstance(event, Waited)] == [Waited(90)]
