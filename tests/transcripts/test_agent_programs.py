"""The shapes in the agent programs' transcripts that a plain session lacks. tests/e2e reads the real ones."""

import json
import sqlite3
from contextlib import closing

import zstandard

from tests.transcripts.building import TURN, lines, read, story, tokens


def claude_row(kind, content, **more):
    message = {"role": kind, "content": content, **more.pop("message", {})}
    return {"type": kind, "parentUuid": None, "sessionId": "s", "message": message, **more}


def claude_call(id, response, **more):
    block = {"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": id}}
    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 5}
    return claude_row("assistant", [block], message={"id": response, "usage": usage}, **more)


def claude_result(id, **more):
    return claude_row("user", [{"type": "tool_result", "tool_use_id": id, "content": "text"}], **more)


def test_claude_code_writes_one_response_in_several_rows_and_its_own_words_start_no_turn(runs_of):
    child = {"isSidechain": True, "agentId": "helper"}
    main, sub = runs_of(
        lines(
            claude_row("user", "go"),
            *(claude_call("a", "m1"), claude_result("a"), claude_call("b", "m1"), claude_result("b")),
            *(claude_call("x", "m2", **child), claude_result("x", **child)),
            {"type": "a-row-from-the-future"},
            claude_row("user", "A summary", isCompactSummary=True),
            claude_row("user", "<task-notification>done</task-notification>"),
            claude_call("c", "m3"),
        )
    )
    a, b, x = (("Read", {"file_path": name}, "text") for name in "abx")
    assert story(main) == [TURN, [a, b], [("Read", {"file_path": "c"}, ...)]]
    assert tokens(main) == [100, None, 100]
    assert (sub.id, sub.parent, story(sub)) == ("helper", "s", [[x]])


def test_codex_names_calls_as_its_hooks_do_and_drops_the_header(run_of):
    call = {"type": "function_call", "call_id": "a", "name": "exec_command", "arguments": '{"cmd": "ls"}'}
    output = "Chunk ID: 4f2a\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\nnotes.txt"
    run = run_of(
        lines(
            {"type": "session_meta", "payload": {"id": "child", "parent_thread_id": "parent"}},
            {"type": "event_msg", "payload": {"type": "task_started"}},
            {"type": "response_item", "payload": call},
            {"type": "response_item", "payload": {"type": "function_call_output", "call_id": "a", "output": output}},
        )
    )
    assert (run.id, run.parent, story(run)) == ("child", "parent", [TURN, [("Bash", {"command": "ls"}, "notes.txt")]])


def test_gemini_cli_writes_a_message_again_and_a_compaction_loses_no_call(run_of):
    call = {"id": "a", "name": "run_shell_command", "args": {"command": "ls"}}
    answer = [{"functionResponse": {"response": {"output": "Output: notes.txt\nProcess Group PGID: 77"}}}]
    run = run_of(
        lines(
            {"sessionId": "s", "projectHash": "p"},
            {"id": "1", "type": "user", "content": [{"text": "go"}]},
            {"$set": {"lastUpdated": "now"}},
            {"id": "2", "type": "gemini", "toolCalls": [call]},
            {"id": "2", "type": "gemini", "toolCalls": [call | {"result": answer}]},
            {"id": "3", "type": "user", "content": answer},
            {"id": "4", "type": "user", "content": [{"text": "go"}]},
            {"$patch": {"removeIds": ["1", "2", "3"]}},
        )
    )
    assert story(run) == [TURN, [("run_shell_command", {"command": "ls"}, "notes.txt")]]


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
