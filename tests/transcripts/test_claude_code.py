import pytest

from tests.transcripts.building import TURN, callers, lines, read, responses, story, tokens, turns, verdicts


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


def test_text_and_reasoning_in_rows_of_their_own(run_of):
    def block(response, output, **fields):
        return claude_row("assistant", [fields], message={"id": response, "usage": {"output_tokens": output}})

    run = run_of(
        lines(
            *(block("m1", 1, type="thinking", thinking="hm"), block("m1", 2, type="text", text="Looking.")),
            *(claude_call("a", "m1"), claude_result("a")),
            claude_row("assistant", "API Error: 529", message={"id": "m2", "model": "<synthetic>"}),
            block("m3", 7, type="text", text="Done."),
            claude_row("user", "Stop hook feedback: go on", isMeta=True),
            block("m4", 7, type="text", text="Done."),
        )
    )
    assert responses(run) == [("Looking.", "hm", 100), ("Done.", "", 7), ("Done.", "", 7)]


def test_who_began_a_turn(run_of):
    run = run_of(
        lines(
            claude_row("user", "go", promptId="1"),
            claude_row("user", "<task-notification>done</task-notification>", promptId="2"),
            claude_row("user", "<teammate-message>thanks</teammate-message>", promptId="3"),
            *(claude_row("user", "Check the build", promptId=id, isMeta=True, turnOrigin="scheduled") for id in "45"),
        )
    )
    assert turns(run) == ["person", "event", "host", "schedule", "schedule"]


def test_rows_written_again_under_new_uuids_count_once(run_of):
    said = claude_row("assistant", "Looking.", message={"id": "m1"})
    rows = [claude_row("user", "go", promptId="p"), said, claude_call("a", "m1"), claude_result("a")]
    run = run_of(lines(*(row | {"uuid": f"u{number}"} for number, row in enumerate(rows * 3))))
    assert (story(run), responses(run)) == ([TURN, [("Read", {"file_path": "a"}, "text")]], [("Looking.", "", 100)])


def test_a_provider_that_gives_every_call_the_same_id_still_loops(run_of):
    run = run_of(lines(*(row for n in range(6) for row in (claude_call("a", f"m{n}"), claude_result("a")))))
    assert verdicts(run) == (3, 5)


def test_a_session_that_has_only_a_title(run_of):
    run = run_of(lines({"type": "ai-title", "aiTitle": "Plans", "sessionId": "s"}))
    assert (run.id, run.format, run.events) == ("s", "claude-code", [])


def test_either_file_of_a_family_has_all_its_calls_in_order(tmp_path):
    def edit(id, time, failed=False):
        child = {"isSidechain": True, "agentId": "helper", "timestamp": time}
        use = {"type": "tool_use", "id": id, "name": "Edit", "input": {"new_string": id}}
        result = {"type": "tool_result", "tool_use_id": id, "content": "", "is_error": failed}
        return claude_row("assistant", [use], **child), claude_row("user", [result], **child)

    (tmp_path / "s/subagents").mkdir(parents=True)
    (tmp_path / "s/subagents/agent-helper.jsonl").write_text(lines(*edit("x", "T2"), *edit("y", "T4", True)) + "oops\n")
    (tmp_path / "s.jsonl").write_text(lines(*(claude_call(n, n, timestamp=f"T{n}") for n in "135")))
    (run,), problems = read(tmp_path / "s.jsonl")
    (child,), (problem,) = read(tmp_path / "s/subagents/agent-helper.jsonl")
    assert callers(run) == callers(child) == [None, "helper", None, "helper", None]
    assert (problems, problem.line) == ([], 5)


@pytest.mark.parametrize("editor", [None, "sibling"])
def test_a_sub_agent_that_tests_after_each_edit_of_another_is_left_alone(tmp_path, editor):
    def save(agent, steps):
        rows = []
        for time, command, result in steps:
            more = {"timestamp": time, "isSidechain": bool(agent), "agentId": agent}
            use = {"type": "tool_use", "id": time, "name": "Bash", "input": {"command": command}}
            answer = {"type": "tool_result", "tool_use_id": time, "content": result}
            rows += claude_row("assistant", [use], **more), claude_row("user", [answer], **more)
        path = tmp_path / (f"s/subagents/agent-{agent}.jsonl" if agent else "s.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(lines(*rows))
        return path

    tester = save("tester", [(f"T{n}a", "pytest", "1 failed") for n in range(6)])
    assert verdicts(read(tester)[0][0]) == (3, 5)
    save(editor, [(f"T{n}b", f"sed -i s/a/{n}/ app.py", "") for n in range(6)])
    assert verdicts(read(tester)[0][0]) == (None, None)


@pytest.mark.parametrize(("command", "refused"), [("sed -i s/a/{n}/ app.py", None), ("cat app{n}.py", 3)])
def test_a_test_after_each_sub_agent_is_a_loop_only_if_they_change_nothing(tmp_path, command, refused):
    def step(command, result, time, **more):
        use = {"type": "tool_use", "id": time, "name": "Bash", "input": {"command": command}}
        answer = {"type": "tool_result", "tool_use_id": time, "content": result}
        return claude_row("assistant", [use], timestamp=time, **more), claude_row("user", [answer], **more)

    rows = []
    for n in "123456":
        rows += step("pytest", "1 failed", f"T{n}a")
        rows += step(command.format(n=n), "", f"T{n}b", isSidechain=True, agentId=n)
    (tmp_path / "s.jsonl").write_text(lines(*rows))
    assert verdicts(read(tmp_path / "s.jsonl")[0][0])[0] == refused
