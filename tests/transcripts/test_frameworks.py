"""The histories that frameworks keep. Where a framework is installed, its own classes write the fixture."""

import json

import pytest

from headway._scan.reading import files_under
from tests import needs
from tests.transcripts.building import TURN, callers, lines, read, responses, story, tokens, turns


def said(role, *parts):
    return {"role": role, "parts": list(parts)}


def function_call(name, **args):
    return {"functionCall": {"name": name, "args": args}}


def function_response(name, **response):
    return {"functionResponse": {"name": name, "response": response}}


CONTENTS = [
    said("user", {"text": "go"}),
    said("model", {"text": "hm", "thought": True}, {"text": "Look"}),
    said("model", {"text": "ing."}, function_call("ls"), function_call("cat", n=1)),
    said("user", function_response("cat", error="gone"), function_response("ls", result="a.md")),
    said("model", function_call("stat")),
    said("user", function_response("stat", size=1, kind="file")),
    said("model", {"text": "Done."}),
]
CONTENTS_STORY = [
    TURN,
    [("ls", {}, "a.md"), ("cat", {"n": 1}, ("error", "gone"))],
    [("stat", {}, '{"kind":"file","size":1}')],
]


class TestGemini:
    def test_results_go_by_name_and_the_pieces_of_a_stream_are_one_response(self, run_of):
        run = run_of(CONTENTS)
        assert (run.format, story(run)) == ("gemini", CONTENTS_STORY)
        assert responses(run) == [("Looking.", "hm", None), ("", "", None), ("Done.", "", None)]

    def test_as_the_sdk_dumps_them(self, run_of):
        content = needs.module("google.genai.types").Content
        assert story(run_of([content(**each).model_dump(mode="json") for each in CONTENTS])) == CONTENTS_STORY

    def test_request_bodies_give_each_conversation_once(self, runs_of):
        other = [said("user", {"text": "again"}), *CONTENTS[1:]]
        bodies = [{"contents": contents[:length]} for length in (1, 4, 6) for contents in (CONTENTS, other)]
        assert [story(run) for run in runs_of(lines(*bodies))] == [CONTENTS_STORY] * 2

    def test_a_logged_response_gives_tokens(self, run_of):
        response = {"candidates": [{"content": CONTENTS[4]}], "usageMetadata": {"totalTokenCount": 42}}
        assert tokens(run_of({"request": {"contents": CONTENTS[:4]}, "response": response})) == [None, None, 42]


def adk_event(content, author="agent", **more):
    return {"author": author, "invocationId": "e-1", "content": content, **more}


class TestADK:
    @pytest.mark.parametrize("options", [{}, {"by_alias": True, "exclude_none": True}])
    def test_a_session_as_adk_dumps_it(self, run_of, options):
        events = [
            adk_event(CONTENTS[0], "user"),
            adk_event(said("model", {"text": "Look"}), partial=True),
            adk_event(said("model", {"text": "Looking."}, function_call("ls")), usageMetadata={"totalTokenCount": 9}),
            adk_event(None, actions={"stateDelta": {"n": 1}}),
            adk_event(said("user", function_response("ls", result="a.md", headway="[headway] Advice"))),
        ]
        session = needs.module("google.adk.sessions").Session(id="s", app_name="app", user_id="u", events=events)
        run = run_of(session.model_dump_json(**options))
        assert (run.id, run.format, story(run)) == ("s", "adk", [TURN, [("ls", {}, "a.md")]])
        assert responses(run) == [("Looking.", "", 9)]

    def test_agents_in_parallel_are_runs_of_their_own(self, runs_of):
        step = [said("model", function_call("ls")), said("user", function_response("ls", result="a.md"))]
        events = [adk_event(content, branch=branch) for content in step for branch in ("all.a", "all.b")]
        prompt = adk_event(CONTENTS[0], "user")
        main, a, b = runs_of(lines(prompt, *events, prompt))
        assert (story(main), a.id, a.parent) == ([TURN, TURN], "log.json/all.a", "log.json")
        assert story(a) == story(b) == [[("ls", {}, "a.md")], TURN]
        assert callers(b) == [a.id, b.id]


def tool_use(id, name="ls"):
    return {"toolUse": {"toolUseId": id, "name": name, "input": {}}}


def tool_result(id, *content, status="success"):
    return {"toolResult": {"toolUseId": id, "content": list(content), "status": status}}


THOUGHT = {"reasoningContent": {"reasoningText": {"text": "hm", "signature": "x"}}}
CONVERSE = [
    {"role": "user", "content": [{"text": "go"}]},
    {"role": "assistant", "content": [THOUGHT, {"text": "Looking."}, tool_use("a"), tool_use("b", "cat")]},
    {
        "role": "user",
        "content": [tool_result("b", {"text": "gone"}, status="error"), tool_result("a", {"json": {"n": 1}})],
    },
]
CONVERSE_STORY = [TURN, [("ls", {}, '{"n":1}'), ("cat", {}, ("error", "gone"))]]


class TestBedrock:
    def test_messages(self, run_of):
        run = run_of([*CONVERSE, {"role": "user", "content": [{"summary": {"text": "So far..."}}]}])
        assert (run.format, story(run), responses(run)) == ("bedrock", CONVERSE_STORY, [("Looking.", "hm", None)])

    def test_the_fixture_is_a_request_that_bedrock_takes(self):
        service = needs.module("botocore.session").get_session().get_service_model("bedrock-runtime")
        shape = service.operation_model("Converse").input_shape
        report = (
            needs.module("botocore.validate").ParamValidator().validate({"modelId": "m", "messages": CONVERSE}, shape)
        )
        assert report.generate_report() == ""

    def test_an_invocation_log_gives_each_conversation_once(self, run_of):
        def logged(messages, reply):
            response = {"output": {"message": reply}, "usage": {"totalTokens": 42}}
            return {"input": {"inputBodyJson": {"messages": messages}}, "output": {"outputBodyJson": response}}

        done = {"role": "assistant", "content": [{"text": "Done."}]}
        run = run_of(lines(logged(CONVERSE[:1], CONVERSE[1]), logged(CONVERSE, done)))
        assert (story(run), responses(run)) == (CONVERSE_STORY, [("Looking.", "hm", 42), ("Done.", "", 42)])

    @pytest.mark.filterwarnings("ignore:FileSessionManager is deprecated")
    def test_a_session_that_strands_saved_is_one_run_in_order(self, tmp_path):
        types = needs.module("strands.types.session")
        store = needs.module("strands.session.file_session_manager").FileSessionManager("s", str(tmp_path))
        store.create_agent("s", types.SessionAgent("main", {}, {}))
        done = {"role": "assistant", "content": [{"text": "Done."}]}
        for number, message in enumerate([*CONVERSE, done] * 4):
            usage = {"metadata": {"usage": {"totalTokens": number}}}
            store.create_message("s", "main", types.SessionMessage(message | usage, number))
        (file,) = files_under([tmp_path])
        (run,), problems = read(file)
        assert (run.id, story(run), problems) == ("session_s/agent_main", CONVERSE_STORY * 4, [])
        assert tokens(run)[::2] == [1, 5, 9, 13]
        assert read(file.with_name("message_1.json")) == ([], [])


class TestPydanticAI:
    def test_as_the_library_dumps_them(self, run_of):
        m = needs.module("pydantic_ai.messages")
        usage = needs.module("pydantic_ai.usage").RequestUsage(input_tokens=90, cache_read_tokens=50, output_tokens=10)
        calls = [m.ToolCallPart(name, '{"n": 1}', name) for name in ("ls", "cat", "rm")]
        results = [
            m.ToolReturnPart("cat", "gone", "cat", outcome="failed"),
            m.ToolReturnPart("ls", {"files": 2}, "ls"),
            m.ToolReturnPart("rm", "The run was interrupted.", "rm", outcome="interrupted"),
        ]
        messages = [
            m.ModelRequest([m.SystemPromptPart("Be brief."), m.UserPromptPart("go")]),
            m.ModelResponse([m.ThinkingPart("hm"), m.TextPart("Looking."), *calls], usage=usage),
            m.ModelRequest([*results, m.UserPromptPart("This is file 1:")]),
        ]
        run = run_of(m.ModelMessagesTypeAdapter.dump_json(messages))
        step = [("ls", {"n": 1}, '{"files":2}'), ("cat", {"n": 1}, ("error", "gone")), ("rm", {"n": 1}, ...)]
        assert (run.format, story(run), responses(run)) == ("pydantic-ai", [TURN, step], [("Looking.", "hm", 100)])

    def test_a_retry_is_a_result_if_it_names_a_tool_and_else_the_hosts_message(self, run_of):
        call = {"part_kind": "tool-call", "tool_name": "ls", "tool_call_id": "a", "args": None}
        retry = {"part_kind": "retry-prompt", "content": "Try again.", "tool_call_id": "a"}
        messages = [
            {"kind": "response", "parts": [call], "usage": {"request_tokens": 5, "response_tokens": 1}},
            {"kind": "request", "parts": [retry | {"tool_name": "ls"}]},
            {"kind": "response", "parts": []},
            {"kind": "request", "parts": [retry | {"tool_name": None}]},
        ]
        run = run_of(json.dumps(messages))
        assert (story(run), tokens(run), turns(run)) == ([[("ls", {}, ("error", "Try again."))]], [6], ["host"])
