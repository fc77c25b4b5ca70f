from tests.transcripts.building import TURN, callers, lines, read, responses, story, turns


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


def stamped(*messages, session="s", **header):
    rows = (row for id, message in enumerate(messages) for row in ({"id": id, **message}, {"$set": {}}))
    return lines({"sessionId": session, "projectHash": "p", **header}, *rows)


def test_responses_and_who_began_a_turn(run_of):
    done = {
        "type": "gemini",
        "content": "Done.",
        "thoughts": [{"description": "hm"}],
        "tokens": {"input": 9, "output": 1},
    }
    saved = stamped(
        {"type": "user", "content": "go"},
        done,
        {"type": "gemini", "content": [{"text": "[The previous response was interrupted before it completed.]"}]},
        {"type": "user", "content": [{"text": "Please continue."}]},
        {"type": "gemini", "content": ""},
    )
    run = run_of(saved + lines({"id": "a compaction's copy", **done}, {"$patch": {}}))
    assert (responses(run), turns(run)) == ([("Done.", "hm", 10), ("", "", None)], ["person", "host"])


def test_either_file_of_a_family_has_all_its_calls_in_order(tmp_path):
    def calls(tool, time):
        call = {"id": time, "name": tool, "args": {}, "result": [{"functionResponse": {"response": {"output": "ok"}}}]}
        return {"type": "gemini", "timestamp": time, "toolCalls": [call]}

    (tmp_path / "s").mkdir()
    child = stamped(calls("write_file", "T2"), calls("read_file", "T4"), session="child", kind="subagent")
    (tmp_path / "s/child.jsonl").write_text(child)
    (tmp_path / "session-1-s.jsonl").write_text(stamped(*(calls("glob", f"T{n}") for n in "135")))
    (run,), _ = read(tmp_path / "session-1-s.jsonl")
    (child,), _ = read(tmp_path / "s/child.jsonl")
    assert callers(run) == callers(child) == [None, "child", None, "child", None]
