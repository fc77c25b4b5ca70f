import pytest

from tests.transcripts.building import TURN, responses, story, tokens, turns, verdicts

EDITOR = "<environment_details>\n# Current Time\n9:41 AM\n</environment_details>"


def says(role, *blocks, **more):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"role": role, "content": content, **more}


def use(id, name="read_file", **args):
    return {"type": "tool_use", "id": id, "name": name, "input": args}


TASK = says("user", "<task>\nGo\n</task>", EDITOR)
HEADING = "[read_file for 'a.md'] Result:"
AS_XML = "I will look.\n<read_file>\n<path>a.md</path>\n<task_progress>- [ ] {n}</task_progress>\n</read_file>"
STEPS = {
    "result as text": lambda n: [says("assistant", use(n, path="a.md")), says("user", f"{HEADING}\nnotes", EDITOR)],
    "call as XML": lambda n: [says("assistant", AS_XML.format(n=n)), says("user", HEADING, "notes", f"# To do {n}")],
    "result as a block": lambda n: [
        says("assistant", use(n, path="a.md", task_progress=n)),
        says("user", {"type": "tool_result", "tool_use_id": n, "content": f"{HEADING}\nnotes"}, EDITOR),
    ],
}


@pytest.mark.parametrize("shape", STEPS)
def test_a_loop_in_a_task(run_of, shape):
    run = run_of([TASK, *(message for n in "abcdef" for message in STEPS[shape](n))])
    assert (run.format, story(run)) == ("cline", [TURN, *[[("read_file", {"path": "a.md"}, "notes")]] * 6])
    assert verdicts(run) == (3, 5)


def test_one_task_may_have_every_shape(run_of):
    run = run_of([TASK, *(message for n in "ab" for step in STEPS.values() for message in step(n))])
    assert story(run) == [TURN, *[[("read_file", {"path": "a.md"}, "notes")]] * 6]


def test_who_speaks_between_a_tasks_steps(run_of):
    failed = "The tool execution failed with the following error:\n<error>\nNo file\n</error>"
    metrics = {"tokens": {"prompt": 5, "completion": 1, "cached": 90}, "cost": 0.1}
    run = run_of(
        [
            TASK,
            says("assistant", "<thinking>Perhaps <read_file><path>b</path></read_file></thinking><a_tag>text</a_tag>"),
            says("user", "[ERROR] You did not use a tool in your previous response!", EDITOR),
            says("assistant", use("a"), metrics=metrics),
            says("user", f"{HEADING}\n{failed}"),
            says("assistant", use("b", "ask_followup_question")),
            says("user", "[ask_followup_question for 'Which?'] Result:\n<answer>\nThis\n</answer>"),
        ]
    )
    assert story(run)[1] == [("read_file", {}, ("error", failed))]
    assert (turns(run), tokens(run)) == ([None, "host", None], [96, None])


def test_a_result_with_a_picture_has_no_heading(run_of):
    picture = {"type": "image", "source": {"data": "A" * 2000}}
    run = run_of([TASK, says("assistant", use("a", "browser_action")), says("user", "Clicked.", picture, EDITOR)])
    assert story(run)[1][0][2].startswith("Clicked.\n[attachment ")


def session(*messages, **more):
    return {"version": 1, "updated_at": "now", "agent": "lead", "sessionId": "s", "messages": messages, **more}


def result(id, content):
    return says("user", {"type": "tool_result", "tool_use_id": id, "content": content})


@pytest.mark.parametrize("format", [None, "cline"])
def test_a_session(run_of, format):
    thought = {"type": "thinking", "thinking": "hm"}
    metrics = {"inputTokens": 100, "outputTokens": 10, "cacheReadTokens": 60}
    saved = session(
        says("user", '<user_input mode="act">Go</user_input>'),
        says("assistant", thought, "Looking.", use("a", "read_files"), use("b", "spawn_agent"), metrics=metrics),
        result("a", [{"query": "x", "result": "", "error": "No file", "success": False}]),
        result("b", '{"text": "Found it.", "iterations": 2, "usage": {"inputTokens": 200}}'),
        says("assistant", "The request failed.", metadata={"displayOnly": True}),
        says("user", "[SYSTEM] This run is not complete.", metadata={"userRunSpan": 0}),
        says("user", '<user_input mode="act">Stop</user_input>', metadata={"userRunSpan": 0}),
        origin={"parentThreadId": "lead"},
    )
    run = run_of(saved, format)
    assert story(run) == [TURN, [("read_files", {}, ("error", "No file")), ("spawn_agent", {}, "Found it.")], TURN]
    assert (run.id, run.parent, run.format, responses(run)) == ("s", "lead", "cline", [("Looking.", "hm", 110)])


def test_one_failing_test_after_each_edit_is_no_loop(run_of):
    def edit_and_test(n):
        yield says("assistant", use(f"e{n}", "editor", path="a.py", old_text=f"x = {n}", new_text=f"x = {n + 1}"))
        yield result(f"e{n}", [{"query": "edit:a.py", "result": "Edited a.py", "success": True}])
        yield says("assistant", use(f"t{n}", "run_commands", commands=["pytest"]))
        yield result(f"t{n}", [{"query": "pytest", "result": "1 failed", "success": False}])

    assert verdicts(run_of(session(*(message for n in range(12) for message in edit_and_test(n))))) == (None, None)


def test_one_failing_test_after_each_edit_in_xml_is_no_loop(run_of):
    def edit_and_test(n):
        yield says("assistant", f"<replace_in_file><path>a.py</path><diff>x = {n}</diff></replace_in_file>")
        yield says("user", "[replace_in_file for 'a.py'] Result:", "The content was successfully saved to a.py.")
        yield says("assistant", "<execute_command><command>pytest</command></execute_command>")
        yield says("user", "[execute_command for 'pytest'] Result:", "1 failed")

    assert verdicts(run_of([TASK, *(message for n in range(12) for message in edit_and_test(n))])) == (None, None)


def test_of_two_calls_in_xml_only_the_first_ran(run_of):
    both = says("assistant", AS_XML.format(n=1) + "\n<list_files><path>.</path></list_files>")
    run = run_of([TASK, both, says("user", HEADING, "notes", "Tool [list_files] was not executed.")])
    assert story(run) == [TURN, [("read_file", {"path": "a.md"}, "notes")]]
