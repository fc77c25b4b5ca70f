from tests.transcripts.building import TURN, callers, lines, responses, story, tokens

USER = {"source": "user", "message": "go"}


def trajectory(*steps, **more):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": numbered, **more}


def step(tools, *results, **more):
    calls = [{"tool_call_id": tool, "function_name": tool, "arguments": {}} for tool in tools]
    return {"source": "agent", "message": "", "tool_calls": calls, "observation": {"results": list(results)}, **more}


def test_calls_results_errors_and_tokens(run_of):
    failed = {
        "source_call_id": "b",
        "content": [{"type": "text", "text": "no"}],
        "extra": {"tool_result_is_error": True},
    }
    metrics = {"prompt_tokens": 100, "cached_tokens": 60, "completion_tokens": 5}
    made = step("abc", failed, {"source_call_id": "a", "content": "1"}, metrics=metrics)
    run = run_of(trajectory({"source": "system", "message": "Be brief."}, USER, made, session_id="s"))
    assert story(run) == [TURN, [("a", {}, "1"), ("b", {}, ("error", "no")), ("c", {}, ...)]]
    assert (run.id, run.format, tokens(run)) == ("s", "atif", [105, None, None])


def test_the_calls_of_an_agent_and_its_sub_agent_are_put_in_order(runs_of):
    child = trajectory(step("b", timestamp="T2"), trajectory_id="child")
    head = trajectory(step("a", timestamp="T1"), step("c", timestamp="T3"), subagent_trajectories=[child])
    assert [callers(run) for run in runs_of(head)] == [[None, "child", None]] * 2


def test_results_that_name_no_call(run_of):
    run = run_of(trajectory(step("ab", {"content": "screen"}), step("ab", {"content": "1"}, {"content": "2"})))
    assert story(run) == [[("a", {}, "screen"), ("b", {}, "screen")], [("a", {}, "1"), ("b", {}, "2")]]


def test_a_summary_starts_no_turn_and_copied_steps_count_once(run_of):
    summary = {"source": "system", "message": "", "extra": {"context_management": {"type": "compaction"}}}
    run = run_of(trajectory(step("z", is_copied_context=True), USER, step("a"), summary, USER, step("a"), USER))
    assert story(run) == [TURN, [("a", {}, ...)], [("a", {}, ...)], TURN]


def test_sub_agents_inside_and_in_files_of_their_own(runs_of):
    child = trajectory(step("b"), session_id="s", trajectory_id="child")
    apart = trajectory(step("c"), session_id="apart", agent={"name": "a", "extra": {"parent_session_id": "s"}})
    runs = runs_of(lines(trajectory(step("a"), session_id="s", subagent_trajectories=[child]), apart))
    assert [(run.id, run.parent, story(run)[0][0][0]) for run in runs] == [
        ("s", None, "a"),
        ("child", "s", "b"),
        ("apart", "s", "c"),
    ]


def test_the_version_may_be_left_out(run_of):
    assert run_of(trajectory(USER, schema_version=None)).format == "atif"


def test_text_and_reasoning(run_of):
    said = step("", message=[{"type": "text", "text": "Done."}], reasoning_content="hm", metrics={"prompt_tokens": 9})
    assert responses(run_of(trajectory(USER, step("a"), said))) == [("", "", None), ("Done.", "hm", 9)]
