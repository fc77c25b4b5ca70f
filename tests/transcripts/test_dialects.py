import json
import subprocess
import sys

import pytest

from tests.transcripts.building import (
    CHAT,
    CHAT_STORY,
    TURN,
    answers,
    asks,
    lines,
    responses,
    story,
    tokens,
    user,
    verdicts,
)


class TestOpenAIChat:
    def test_turns_steps_errors_and_tokens(self, run_of):
        run = run_of(
            [
                {"role": "system", "content": "Be brief."},
                user(),
                asks(("a", "ls", {}), ("b", "cat", {"n": 1}), usage={"prompt_tokens": 90, "completion_tokens": 10}),
                answers("b", "gone", is_error=True),
                answers("a", [{"type": "text", "text": "x"}, {"type": "text", "text": "y"}]),
                user("continue", synthetic=True),
                asks(("c", "ls", {})),
                user("stop"),
            ]
        )
        assert story(run) == [
            TURN,
            [("ls", {}, "x\ny"), ("cat", {"n": 1}, ("error", "gone"))],
            [("ls", {}, ...)],
            TURN,
        ]
        assert (run.format, tokens(run)) == ("openai-chat", [100, None, None])

    @pytest.mark.parametrize("ids", [(None, None), ("same", "same"), ("", ""), (0, 1)])
    def test_ids_that_are_missing_alike_or_reused(self, run_of, ids):
        step = [asks((ids[0], "a", {}), (ids[1], "b", {})), answers(ids[0], "1"), answers(ids[1], "2")]
        assert story(run_of(step * 2)) == [[("a", {}, "1"), ("b", {}, "2")]] * 2

    def test_results_that_name_no_call_go_in_order(self, run_of):
        run = run_of([asks(("a", "a", {}), ("b", "b", {})), answers("a", "1"), answers(None, "2"), answers("z", "3")])
        assert story(run) == [[("a", {}, "1"), ("b", {}, "2")]]

    def test_a_late_or_second_result_is_not_given_to_another_call(self, run_of):
        run = run_of([asks(("a", "slow", {})), asks(("b", "fast", {})), answers("a", "1"), answers("a", "again")])
        assert story(run) == [[("slow", {}, "1")], [("fast", {}, ...)]]

    def test_an_unanswered_call_does_not_take_the_result_of_a_later_one_with_its_id(self, run_of):
        run = run_of([asks(("a", "lost", {})), asks(("a", "ls", {})), answers("a", "1")])
        assert story(run) == [[("lost", {}, ...)], [("ls", {}, "1")]]

    def test_older_custom_and_flat_calls(self, run_of):
        run = run_of(
            [
                {"role": "assistant", "function_call": {"name": "old", "arguments": "{broken"}},
                {"role": "function", "name": "old", "content": "1"},
                {"role": "assistant", "tool_calls": [{"id": "a", "custom": {"name": "sql", "input": "SELECT 1"}}]},
                answers("a", "2"),
                {"role": "assistant", "tool_calls": [{"id": "b", "name": "flat", "arguments": {"n": 1}}]},
                {"role": "tool", "id": "b", "content": "3", "error": True},
            ]
        )
        assert story(run) == [
            [("old", "{broken", "1")],
            [("sql", "SELECT 1", "2")],
            [("flat", {"n": 1}, ("error", "3"))],
        ]

    def test_roles_in_any_case(self, run_of):
        assert story(run_of([{**message, "role": f" {message['role'].title()} "} for message in CHAT])) == CHAT_STORY

    @pytest.mark.parametrize(("count", "expected"), [(7.0, 8), ("7", 8), (None, 1), (float("nan"), 1), ("n/a", 1)])
    def test_token_counts_as_logs_write_them(self, run_of, count, expected):
        assert tokens(run_of([asks(("a", "ls", {}), usage={"prompt_tokens": count, "completion_tokens": 1})])) == [
            expected
        ]

    def test_judge_loads_no_other_part_of_the_reader(self):
        code = "import sys, headway; headway.judge([], 'ls'); print(*sys.modules)"
        loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
        assert "headway._wire.openai_chat" in loaded
        assert {"headway._transcripts", "sqlite3", "zstandard", "gzip"}.isdisjoint(loaded)


def call(id, name="ls", arguments="{}", **more):
    return {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments, **more}


def output(id, result, type="function_call_output", **more):
    return {"type": type, "call_id": id, "output": result, **more}


class TestOpenAIResponses:
    def test_a_step_ends_when_the_model_is_given_something(self, run_of):
        run = run_of(
            [
                {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "go"}]},
                {"type": "reasoning", "summary": []},
                call("a"),
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "and"}]},
                call("b", "find", namespace="crm"),
                output("b", [{"type": "input_text", "text": "2"}]),
                output("a", "1"),
                {"type": "compaction", "encrypted_content": "x"},
                call("c"),
                user(),
                call("d"),
            ]
        )
        assert run.format == "openai-responses"
        assert story(run) == [
            TURN,
            [("ls", {}, "1"), ("crm.find", {}, "2")],
            [("ls", {}, ...)],
            TURN,
            [("ls", {}, ...)],
        ]

    def test_other_kinds_of_call(self, run_of):
        run = run_of(
            [
                {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"},
                output("a", "1", "custom_tool_call_output"),
                {"type": "apply_patch_call", "call_id": "b", "operation": {"path": "x"}},
                output("b", "no such file", "apply_patch_call_output", status="failed"),
                {"type": "local_shell_call", "id": "ls_1", "call_id": "c", "action": {"command": ["ls"]}},
                {"type": "local_shell_call_output", "id": "c", "output": "x"},
                {
                    "type": "mcp_call",
                    "id": "m",
                    "server_label": "wiki",
                    "name": "get",
                    "arguments": "{}",
                    "error": "403",
                },
                {"type": "web_search_call", "id": "w1", "status": "completed"},
                {"type": "web_search_call", "id": "w2", "status": "completed", "action": {"query": "q"}},
            ]
        )
        assert story(run) == [
            [("sql", "SELECT 1", "1")],
            [("apply_patch", {"path": "x"}, ("error", "no such file"))],
            [("local_shell", {"command": ["ls"]}, "x")],
            [("wiki.get", {}, ("error", "403"))],
            [("web_search", {"id": "w1"}, ...)],
            [("web_search", {"query": "q"}, ...)],
        ]

    def test_whole_responses_among_the_items_give_tokens(self, run_of):
        usage = {"input_tokens": 40, "input_tokens_details": {"cached_tokens": 30}, "output_tokens": 2}
        response = {"object": "response", "output": [{"type": "reasoning"}, call("a"), call("b")], "usage": usage}
        assert tokens(run_of(lines(user(), response, output("a", "1"), output("b", "2"), response))) == [42, None] * 2


def use(id, name="ls", type="tool_use", **args):
    return {"type": type, "id": id, "name": name, "input": args}


def result(id, content, type="tool_result", **more):
    return {"type": type, "tool_use_id": id, "content": content, **more}


def assistant(*blocks, **more):
    return {"role": "assistant", "content": list(blocks), **more}


class TestAnthropic:
    def test_results_start_no_turn_and_cached_input_counts(self, run_of):
        usage = {
            "input_tokens": 1,
            "cache_read_input_tokens": 20,
            "cache_creation_input_tokens": 300,
            "output_tokens": 4,
        }
        cached = {"type": "text", "text": "1", "cache_control": {"type": "ephemeral"}}
        run = run_of(
            [
                user(),
                assistant({"type": "thinking", "thinking": "hm"}, use("a"), use("b", n=1), usage=usage),
                user(
                    [
                        result("b", "no", is_error=True),
                        result("a", [cached]),
                        {"type": "text", "text": "<system-reminder>\nA reminder."},
                    ]
                ),
                user([{"type": "text", "text": "next"}]),
            ]
        )
        assert story(run) == [TURN, [("ls", {}, "1"), ("ls", {"n": 1}, ("error", "no"))], TURN]
        assert (run.format, tokens(run)) == ("anthropic", [325, None])

    def test_the_servers_own_calls_in_one_message_are_steps(self, run_of):
        failure = {"error_code": "unavailable", "type": "web_search_tool_result_error"}
        text = json.dumps(failure, separators=(",", ":"))
        search, failed = use("a", "web_search", "server_tool_use"), result("a", failure, "web_search_tool_result")
        assert story(run_of([assistant(search, failed, search, failed)])) == [[("web_search", {}, ("error", text))]] * 2

    def test_a_response_logged_a_block_at_a_time_is_one_step(self, run_of):
        usage = {"input_tokens": 5, "output_tokens": 1}
        run = run_of([assistant(use(id), id=response, usage=usage) for id, response in ["a1", "b1", "c2"]])
        assert (list(map(len, story(run))), tokens(run)) == ([2, 1], [6, None, 6])

    def test_pictures_are_compared_without_their_caching_marks(self, run_of):
        picture = {"type": "image", "source": {"data": "AAAA"}}
        run = run_of([assistant(use("a")), user([result("a", [{**picture, "cache_control": {}}])])])
        assert story(run) == [[("ls", {}, '{"source":{"data":"AAAA"},"type":"image"}')]]


LANGCHAIN = [
    ("system", {"content": "Be brief."}),
    ("human", {"content": "go"}),
    (
        "ai",
        {
            "content": [use("a")],
            "tool_calls": [{"id": "a", "name": "ls", "args": {}}],
            "invalid_tool_calls": [{"id": "b", "name": "cat", "args": "{broken", "error": "no JSON"}],
            "usage_metadata": {"input_tokens": 9, "output_tokens": 1, "input_token_details": {"cache_read": 5}},
        },
    ),
    ("tool", {"content": [{"type": "text", "text": "1", "id": "lc_1"}], "tool_call_id": "a", "status": "success"}),
    ("tool", {"content": "bad", "tool_call_id": "b", "status": "error"}),
    ("human", {"content": "So far...", "additional_kwargs": {"lc_source": "summarization"}}),
    ("ai", {"content": "", "additional_kwargs": {"tool_calls": asks(("c", "ls", {}))["tool_calls"]}}),
]


@pytest.mark.parametrize(
    "saved",
    [
        lambda kind, fields: {"type": kind, **fields},
        lambda kind, fields: {"type": "AIMessageChunk" if kind == "ai" else kind, **fields},
        lambda kind, fields: {"type": kind, "data": fields},
        lambda kind, fields: {"lc": 1, "type": "constructor", "id": ["langchain", f"{kind}Message"], "kwargs": fields},
    ],
    ids=["model_dump", "chunks", "messages_to_dict", "dumpd"],
)
def test_langchain(run_of, saved):
    run = run_of([saved(*message) for message in LANGCHAIN])
    assert story(run) == [TURN, [("ls", {}, "1"), ("cat", "{broken", ("error", "bad"))], [("ls", {}, ...)]]
    assert (run.format, tokens(run)) == ("langchain", [10, None, None])


@pytest.mark.parametrize(
    "message",
    [
        assistant({"toolInvocation": {"toolCallId": "a", "toolName": "ls", "args": {}}}),
        assistant({"type": "tool-call", "toolCallId": "a", "toolName": "ls", "input": {}}),
        {"role": "assistant", "parts": [{"type": "tool-ls", "toolCallId": "a", "input": {}}]},
        {"role": "assistant", "content": "", "toolCalls": [{"name": "ls"}]},
    ],
    ids=json.dumps,
)
def test_calls_in_an_unknown_shape_do_not_pass_for_a_run_without_calls(scan, message):
    runs, (problem,) = scan([user(), message])
    assert runs == []
    assert "tool calls are in none of these formats" in problem.message


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "Done.", "additional_kwargs": {"reasoning_content": "hm"}},
        {"content": [{"type": "reasoning", "reasoning": "hm"}, {"type": "text", "text": "Done."}]},
        {"content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Done."}]},
    ],
)
def test_langchains_text_and_reasoning(run_of, fields):
    assert responses(run_of([{"type": "ai", **fields}])) == [("Done.", "hm", None)]


def test_calls_whose_output_was_never_recorded_are_no_loop(run_of):
    ran = {"type": "code_interpreter_call", "status": "completed", "outputs": None}
    run = run_of([user(), *({**ran, "id": f"c{n}", "code": "next(rows)"} for n in range(8))])
    assert (story(run)[1:], verdicts(run)) == ([[("code_interpreter", "next(rows)", ...)]] * 8, (None, None))
