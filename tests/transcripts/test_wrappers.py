import json

import pytest

from headway._transcripts import limits
from tests.transcripts.building import CHAT, CHAT_STORY, TURN, answers, asks, chat_run, lines, story, tokens, user


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        (CHAT, ["log.json"]),
        (lines(*CHAT), ["log.json"]),
        (lines(*({"time": 1, "message": message} for message in CHAT)), ["log.json"]),
        (lines(CHAT, CHAT), ["log.json", "log.json#2"]),
        ([CHAT, CHAT], ["log.json", "log.json#2"]),
        (lines({"messages": CHAT}, {"messages": CHAT}), ["log.json", "log.json#2"]),
        (lines(*[{"model": "m", "messages": [*CHAT, asks()]}] * 2), ["log.json", "log.json#2"]),
        ([chat_run(0), chat_run("b")], ["0", "b"]),
        ({"id": "r", "messages": json.dumps(CHAT)}, ["r"]),
        ({"task_id": 7, "traj": CHAT}, ["7"]),
        ({"id": "all", "simulations": [chat_run("a"), chat_run("b")]}, ["a", "b"]),
        ({"first": CHAT, "second": CHAT}, ["first", "second"]),
        ({"values": {"messages": CHAT}, "metadata": {"thread_id": "t"}}, ["t"]),
        ({"custom_id": "c", "body": {"model": "m", "messages": CHAT}}, ["c"]),
    ],
)
def test_message_lists_are_found(runs_of, content, ids):
    assert [(run.id, story(run)) for run in runs_of(content)] == [(id, CHAT_STORY) for id in ids]


def test_a_run_with_no_calls_is_a_run(runs_of):
    runs = runs_of(lines({"id": "a", "messages": []}, {"id": "b", "messages": [user()]}))
    assert [(run.id, story(run)) for run in runs] == [("a", []), ("b", [TURN])]


def test_messages_inside_a_result_are_no_run(runs_of):
    assert len(runs_of(lines(*CHAT[:2], answers("a", {"messages": CHAT})))) == 1


def test_interleaved_sessions_and_sub_agents_are_kept_apart(runs_of):
    owners = [{"session_id": "s"}, {"session_id": "t"}, {"session_id": "s", "parent_tool_use_id": "a"}]
    runs = runs_of(lines(*({**owner, "message": message} for message in CHAT for owner in owners)))
    assert [(run.id, run.parent) for run in runs] == [("s", None), ("t", None), ("s/a", "s")]
    assert [story(run) for run in runs] == [CHAT_STORY] * 3


def exchanges(prompt, steps):
    history = [user(prompt)]
    for step in range(steps):
        reply = asks((f"c{step}", "ls", {}))
        response = {"choices": [{"message": reply}], "usage": {"prompt_tokens": 10 + step, "completion_tokens": 0}}
        yield {"request": {"model": "m", "messages": history}, "response": response}
        history = [*history, reply, answers(f"c{step}", "x")]


THREE_STEPS = [TURN, [("ls", {}, "x")], [("ls", {}, "x")], [("ls", {}, ...)]]


def test_a_log_of_requests_gives_each_conversation_once(runs_of):
    rows = [row for pair in zip(exchanges("one", 3), exchanges("two", 3), strict=True) for row in pair]
    assert [(story(run), tokens(run)) for run in runs_of(lines(*rows))] == [(THREE_STEPS, [10, 11, 12])] * 2


def test_one_task_run_twice_is_two_runs(runs_of):
    assert [story(run) for run in runs_of(lines(*exchanges("go", 3), *exchanges("go", 3)))] == [THREE_STEPS] * 2


def test_a_request_that_failed_and_was_sent_again(run_of):
    first, second, third = exchanges("go", 3)
    failed = {**second, "response": {"status_code": 429, "body": {"error": {"message": "slow down"}}}}
    assert story(run_of(lines(first, failed, second, third))) == THREE_STEPS


def test_bare_request_bodies(run_of):
    assert story(run_of(lines(*(row["request"] for row in exchanges("go", 3))))) == THREE_STEPS[:3]


def test_usage_comes_from_a_streamed_response(run_of):
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 50, "output_tokens": 1}}},
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 7}},
    ]
    body = "".join(f"event: x\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)
    rows = [{"request": {"body": json.dumps(row["request"])}, "response": {"body": body}} for row in exchanges("go", 2)]
    assert tokens(run_of(rows)) == [57]


def test_requests_chained_by_the_previous_response(run_of):
    rows = []
    for step in range(3):
        given = [{"type": "function_call_output", "call_id": f"c{step - 1}", "output": "x"}] if step else "go"
        made = [{"type": "function_call", "call_id": f"c{step}", "name": "ls", "arguments": "{}"}]
        request = {"model": "m", "input": given, "previous_response_id": f"r{step - 1}" if step else None}
        rows.append({"request": request, "response": {"id": f"r{step}", "output": made, "usage": {"input_tokens": 5}}})
    run = run_of(lines(*rows))
    assert (story(run), tokens(run)) == (THREE_STEPS, [5, 5, 5])


def test_a_threads_checkpoints_newest_first(run_of):
    states = [
        {"values": {"messages": CHAT[:n]}, "checkpoint": {}, "metadata": {"thread_id": "t"}} for n in (3, 2, 1, 0)
    ]
    assert story(run_of(states)) == CHAT_STORY


def test_no_conversation_is_lost_when_too_many_are_open(runs_of, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPEN_CONVERSATIONS", 2)
    runs = runs_of(lines(*(row for task in "abcde" for row in exchanges(task, 3))))
    assert [story(run) for run in runs] == [THREE_STEPS] * 5
