import json
from functools import partial

import pytest

from headway._wire.events import Waited
from tests.transcripts.building import (
    TURN,
    callers,
    changed_before,
    lines,
    read,
    responses,
    story,
    tokens,
    turns,
    verdicts,
)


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


def meta(id="t", **more):
    return {"type": "session_meta", "payload": {"id": id, **more}}


def event(type, **more):
    return {"type": "event_msg", "payload": {"type": type, **more}}


def item(type, **more):
    return {"type": "response_item", "payload": {"type": type, **more}}


def step(id, tool, args, output, status="Process exited with code 0", seconds=0.1):
    return [
        item("function_call", call_id=id, name=tool, arguments=json.dumps(args)),
        item("function_call_output", call_id=id, output=f"Wall time: {seconds} seconds\n{status}\nOutput:\n{output}"),
    ]


def script(id, code, printed, *items, status="Script completed"):
    output = [{"type": "input_text", "text": text} for text in (f"{status}\nWall time 2 seconds\nOutput:\n", printed)]
    return [
        item("custom_tool_call", call_id=id, name="exec", input=code),
        *(event("item_completed", item=each) for each in items),
        item("custom_tool_call_output", call_id=id, output=output),
    ]


def thread(*steps, **more):
    return lines(meta(**more), event("task_started"), *(row for rows in steps for row in rows))


RUNNING = "Process running with session ID 7"
CAT = 'text(await tools.exec_command({cmd: "cat \\"a b\\"", yield_time_ms: 100}))'


def test_one_command_in_many_folders_is_no_loop(run_of):
    folders = ["/repo", "api", "/repo/web", "/docs", "/cli"]
    run = run_of(
        thread(*(step(f, "exec_command", {"cmd": "git status", "workdir": f}, "") for f in folders), cwd="/repo")
    )
    assert [args.get("workdir") for ((_, args, _),) in story(run)[1:]] == [None, "/repo/api", *folders[2:]]
    assert verdicts(run) == (None, None)


def test_a_poll_keeps_its_output_and_the_command_gets_all_of_it(run_of):
    polls = [step(n, "write_stdin", {"session_id": 7}, f"Get:{n} ", RUNNING, 30) for n in "1234"]
    start, end = (
        step("a", "exec_command", {"cmd": "apt update"}, "", RUNNING),
        step("z", "write_stdin", {"session_id": 7}, "Done"),
    )
    run = run_of(thread(start, *polls, end))
    results = [result for ((_, _, result),) in story(run)[1:]]
    assert results == ["Get:1 Get:2 Get:3 Get:4 Done", "Get:1 ", "Get:2 ", "Get:3 ", "Get:4 ", "Done"]
    assert (run.events.count(Waited(30)), verdicts(run)) == (4, (None, None))


def test_a_slow_command_whose_polls_bring_news_is_no_loop(run_of):
    states = "cloning installing compiling linking testing packing signing uploading".split()
    start = partial(step, tool="exec_command", args={"cmd": "sleep 90; job show"}, output="", status=RUNNING)
    steps = (start(each) + step(f"p{each}", "write_stdin", {"session_id": 7}, f"job: {each}") for each in states)
    assert verdicts(run_of(thread(*steps))) == (None, None)


def test_typing_something_new_into_a_command_is_a_change(run_of):
    typed = [step(n, "write_stdin", {"session_id": 7, "chars": chars}, "", RUNNING) for n, chars in enumerate("aab", 1)]
    assert changed_before(run_of(thread(*typed))) == [2, 4]


def test_a_script_that_left_no_item_is_still_a_call(run_of):
    def printed(n):
        return json.dumps({"chunk_id": f"{n}f", "wall_time_seconds": n / 7, "exit_code": 0, "output": "notes"})

    run = run_of(thread(*(script(n, CAT, printed(n)) for n in range(1, 7))))
    assert (story(run)[1:], verdicts(run)) == ([[("Bash", {"command": 'cat "a b"'}, "notes")]] * 6, (3, 5))


@pytest.mark.parametrize(
    ("code", "tool"),
    [
        ('const patch = "*** Begin Patch"; await tools.apply_patch(patch)', "apply_patch"),
        ("await tools.write_stdin({session_id: 7})", "write_stdin"),
        ("await tools.exec_command({cmd: `cat ${name}`})", "exec"),
        ('await tools.exec_command({cmd: "cat " + name})', "exec"),
        ('await tools.exec_command({cmd: "\\x41"})', "exec"),
        (f"{CAT}; {CAT}", "exec"),
    ],
)
def test_which_call_a_script_stands_for(run_of, code, tool):
    assert story(run_of(thread(script("a", code, "done"))))[1][0][::2] == (tool, "done")


def test_a_script_that_outlasts_its_call_gets_what_the_wait_brings(run_of):
    started = script("a", CAT, "one ", status="Script running with cell ID 8")
    run = run_of(thread(started, step("w", "wait", {"cell_id": "8"}, "two", "Script completed")))
    assert [(tool, result) for ((tool, _, result),) in story(run)[1:]] == [("Bash", "one two"), ("wait", "two")]


def test_a_script_whose_calls_left_items_is_those_calls(run_of):
    def ran(id, folder):
        command = ["bash", "-lc", "ls"]
        return {"type": "CommandExecution", "id": id, "command": command, "cwd": folder, "aggregated_output": "x"}

    run = run_of(
        thread(script("a", "...", "xx", ran("exec-1", "file:///repo"), ran("exec-2", "file:///a%20b")), cwd="/repo")
    )
    assert story(run)[1:] == [[("Bash", {"command": "ls"}, "x")], [("Bash", {"command": "ls", "workdir": "/a b"}, "x")]]


def test_a_repeated_first_row_starts_no_other_run(runs_of):
    again = [[meta(), *step(n, "exec_command", {"cmd": "ls"}, "x")] for n in "abcdef"]
    run, other = runs_of(thread(*again) + thread(id="other"))
    assert (run.id, verdicts(run), other.id) == ("t", (3, 5), "other")


def test_an_output_with_no_call_id_answers_no_call(run_of):
    call, output = step("a", "exec_command", {"cmd": "ls"}, "x")
    run = run_of(thread([call, item("function_call_output", name="goal_objective", output="Ship it"), output]))
    assert story(run) == [TURN, [("Bash", {"command": "ls"}, "x")]]


def test_responses_and_who_began_a_turn(run_of):
    def says(text, used):
        message = item("message", role="assistant", content=[{"type": "output_text", "text": text}])
        return message, event("token_count", info={"last_token_usage": {"input_tokens": used}})

    goal = event("task_started", turn_attribution={"turn_trigger": "goal"})
    marks = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": ["user.goal"]}}
    (looking, usage), thought = says("Looking.", 5), item("reasoning", summary=[{"type": "summary_text", "text": "hm"}])
    run = run_of(
        thread(
            [event("user_message"), thought, looking, *step("a", "exec_command", {"cmd": "ls"}, "x"), usage],
            [item("message", role="user", **marks), goal, *says("On it.", 6)],
            [goal, *says("", 7)],
        )
    )
    assert responses(run) == [("Looking.", "hm", 5), ("On it.", "", 6), ("", "", 7)]
    assert (tokens(run), turns(run)) == ([5], ["person", "person", "host"])


def test_either_file_of_a_family_has_all_its_calls_in_order(tmp_path):
    def at(time, rows):
        return [row | {"timestamp": time} for row in rows]

    patch = [item("custom_tool_call", call_id="p", name="apply_patch", input="..."), step("p", "", {}, "Success")[1]]
    steps = [at("T1", step("a", "spawn_agent", {}, "")), at("T3", step("b", "exec_command", {"cmd": "ls"}, "x"))]
    for day, text in ("01", thread(*steps)), ("02", thread(at("T2", patch), id="child", parent_thread_id="t")):
        (tmp_path / "sessions" / day).mkdir(parents=True)
        (tmp_path / "sessions" / day / "rollout-1.jsonl").write_text(text)
    (run,), _ = read(tmp_path / "sessions/01/rollout-1.jsonl")
    (child,), _ = read(tmp_path / "sessions/02/rollout-1.jsonl")
    assert callers(run) == callers(child) == [None, "child", None]


@pytest.mark.parametrize(("seconds", "polls"), [(1, 15), (30, 60)])
def test_polling_a_quiet_build_is_no_loop(run_of, seconds, polls):
    quiet = (step(f"p{n}", "write_stdin", {"session_id": 7}, "", RUNNING, seconds) for n in range(polls))
    assert verdicts(run_of(thread(step("a", "exec_command", {"cmd": "make"}, "", RUNNING), *quiet))) == (None, None)


def test_one_failing_test_after_each_scripts_patch_is_no_loop(run_of):
    test, patch = 'text((await tools.exec_command({cmd: "pytest"})).output)', 'await tools.apply_patch("+x = %d")'
    steps = (script(f"p{n}", patch % n, "{}") + script(f"t{n}", test, "1 failed") for n in range(12))
    assert verdicts(run_of(thread(*steps))) == (None, None)
