import json
import random
from datetime import UTC, datetime

import pytest

from headway._transcripts import limits
from tests.transcripts.building import TURN, lines, responses, story, tokens


def span(id, parent, attributes, *, trace=1, end=None, **more):
    """Its id is also when it starts."""
    return {
        "trace_id": f"{trace:032x}",
        "span_id": f"{id:016x}",
        "parent_span_id": parent and f"{parent:016x}",
        "name": "span",
        "start_time": id,
        "end_time": end or id + 0.5,
        "attributes": attributes,
        **more,
    }


def agent(name="main", **more):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **more}


def model(*calls, given=(), used=None):
    parts = [{"type": "tool_call", "id": id, "name": name, "arguments": args} for id, name, args in calls]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(list(given)),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
        "gen_ai.usage.input_tokens": used,
    }


def tool(name, args=None, result=None, id=None):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": id,
        "gen_ai.tool.call.arguments": None if args is None else json.dumps(args),
        "gen_ai.tool.call.result": result,
    }


def response(id, text):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": text}]}


PROMPT = {"role": "user", "parts": [{"type": "text", "content": "go"}]}
TRACE = [
    span(1, None, agent()),
    span(2, 1, model(("a", "ls", {"n": 1}), ("b", "ls", {"n": 2}), ("c", "nope", {}), used=50)),
    span(3, 1, tool("ls", {"n": 2}, "two")),
    span(4, 1, tool("ls", {"n": 1}, id="a"), status={"code": "ERROR", "message": "gone"}),
    span(5, 1, model(given=[PROMPT, response("c", "no such tool")], used=70)),
]
STORY = [TURN, [("ls", {"n": 1}, ("error", "gone")), ("ls", {"n": 2}, "two"), ("nope", {}, "no such tool")]]


def otlp(flat):
    def typed(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    written = {
        "traceId": flat["trace_id"],
        "spanId": flat["span_id"],
        "parentSpanId": flat["parent_span_id"] or "",
        "startTimeUnixNano": str(flat["start_time"] * 10**9),
        "attributes": [{"key": key, "value": typed(value)} for key, value in flat["attributes"].items() if value],
        "status": {**flat["status"], "code": 2} if "status" in flat else {},
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [written]}]}]}


def sdk(flat):
    return {
        "context": {"trace_id": "0x" + flat["trace_id"], "span_id": "0x" + flat["span_id"]},
        "parent_id": flat["parent_span_id"] and "0x" + flat["parent_span_id"],
        "start_time": datetime.fromtimestamp(flat["start_time"], UTC).isoformat(),
        "status": {"status_code": "ERROR", "description": "gone"} if "status" in flat else {"status_code": "UNSET"},
        "attributes": flat["attributes"],
    }


def columns(flat):
    return {
        "context.trace_id": flat["trace_id"],
        "context.span_id": flat["span_id"],
        "parent_id": flat["parent_span_id"],
        "start_time": flat["start_time"],
        **({"status_code": "ERROR", "status_message": "gone"} if "status" in flat else {}),
        **{f"attributes.{key}": value for key, value in flat["attributes"].items()},
    }


@pytest.mark.parametrize("envelope", [dict, otlp, sdk, columns, lambda flat: {"spans": [flat]}])
@pytest.mark.parametrize("seed", range(3))
def test_any_envelope_in_any_order(run_of, envelope, seed):
    run = run_of(lines(*map(envelope, random.Random(seed).sample(TRACE, len(TRACE)))))
    assert (run.id, run.format, story(run), tokens(run)) == (f"{1:032x}", "otel", STORY, [50, None, None])


def test_a_span_exported_twice_counts_once(run_of):
    assert story(run_of(TRACE * 2)) == STORY


def test_open_inference_flat_or_nested(run_of):
    call = {"id": "a", "function": {"name": "ls", "arguments": "{}"}}
    nested = {
        "openinference": {"span": {"kind": "LLM"}},
        "llm": {"output_messages": [{"message": {"tool_calls": [{"tool_call": call}]}}], "token_count": {"prompt": 9}},
    }
    flat = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.10.message.role": "tool",
        "llm.input_messages.10.message.tool_call_id": "a",
        "llm.input_messages.10.message.content": "1",
        "llm.input_messages.9.message.role": "assistant",
    }
    message = json.dumps({"type": "tool", "data": {"content": "2", "tool_call_id": "b", "status": "error"}})
    ran = {"openinference.span.kind": "TOOL", "tool.name": "cat", "input.value": '{"n": 1}', "output.value": message}
    run = run_of([span(2, 1, nested), span(3, 1, flat), span(4, 1, ran)])
    assert story(run) == [TURN, [("ls", {}, "1")], [("cat", {"n": 1}, ("error", "2"))]]
    assert tokens(run) == [9, None]


def test_without_model_spans_tools_that_overlap_are_one_step(run_of):
    run = run_of(
        [span(2, 1, tool("a", {}, "1"), end=3.5), span(3, 1, tool("b", {}, "2")), span(4, 1, tool("c", {}, "3"))]
    )
    assert story(run) == [TURN, [("a", {}, "1"), ("b", {}, "2")], [("c", {}, "3")]]


def test_each_sub_agent_is_a_run(runs_of):
    spans = [span(1, None, agent())]
    for at in (10, 20):
        spans += [
            span(at, 1, tool("ask", {}, "done")),
            span(at + 1, at, agent("helper")),
            span(at + 2, at + 1, tool("ls", {}, "x")),
        ]
    spans += [span(30, 1, tool("summarise", {}, "short")), span(31, 30, model())]
    main, *helpers = runs_of(spans)
    assert [step[0][0] for step in story(main)[1:]] == ["ask", "ask", "summarise"]
    assert [(run.parent, story(run)) for run in helpers] == [(main.id, [TURN, [("ls", {}, "x")]])] * 2
    assert len({run.id for run in helpers}) == 2


def test_a_call_recorded_at_two_layers_counts_once(run_of):
    asked = model(("a", "ls", {}), used=5)
    ran = tool("ls", {}, "x")
    outer = {"gen_ai.operation.name": "chat"}
    run = run_of([span(2, 1, outer), span(3, 2, asked), span(4, 2, ran), span(5, 4, ran)])
    assert (story(run), tokens(run)) == ([TURN, [("ls", {}, "x")]], [5])


def test_a_graph_node_called_agent_is_no_sub_agent(run_of):
    spans = [
        span(1, None, {}),
        span(2, 1, agent()),
        span(3, 2, model(("a", "ls", {}))),
        span(4, 1, tool("ls", {}, "x")),
    ]
    assert story(run_of(spans)) == [TURN, [("ls", {}, "x")]]


def test_the_traces_of_a_conversation_are_its_turns(run_of):
    named = agent(**{"gen_ai.conversation.id": "chat"})
    spans = [
        span(at + n, at if n else None, tool(name, {}, "x") if n else named, trace=at)
        for at, name in [(20, "second"), (10, "first")]
        for n in (0, 1)
    ]
    run = run_of(spans)
    assert (run.id, story(run)) == ("chat", [TURN, [("first", {}, "x")], TURN, [("second", {}, "x")]])


@pytest.mark.parametrize("conversation", [None, "chat"])
def test_requests_that_are_each_a_trace_are_one_turn(run_of, conversation):
    history, spans = [PROMPT], []
    for at in (1, 2, 3):
        attributes = model((f"c{at}", "ls", {}), given=history, used=at)
        spans.append(span(at, None, {**attributes, "gen_ai.conversation.id": conversation}, trace=at))
        history = [*history, *json.loads(attributes["gen_ai.output.messages"]), response(f"c{at}", "x")]
    run = run_of(spans)
    assert story(run) == [TURN, [("ls", {}, "x")], [("ls", {}, "x")], [("ls", {}, ...)]]
    assert (run.format, tokens(run)) == ("otel", [1, 2, 3])


@pytest.mark.parametrize(
    "hidden", [tool("ls"), {"openinference.span.kind": "TOOL", "input.value": "__REDACTED__", "output.value": "x"}]
)
def test_calls_without_their_arguments_are_reported_and_never_alike(scan, hidden):
    (run,), (problem,) = scan([span(at, 1, hidden) for at in range(2, 9)])
    assert "without their arguments" in problem.message
    assert len({str(step) for step in story(run)[1:]}) == 7


def test_spans_of_no_agent_are_reported(scan):
    runs, (problem,) = scan([span(1, None, {"http.request.method": "GET"})])
    assert (runs, "no span is a model's or a tool's" in problem.message) == ([], True)


def test_a_bad_span_does_not_cost_its_batch(scan):
    (run,), (problem,) = scan({"spans": [span(9, 1, {}, start_time="noon"), *TRACE]})
    assert (story(run), "noon" in problem.message) == (STORY, True)


def test_spans_that_are_each_others_parents(run_of):
    assert story(run_of([span(1, 2, {}), span(2, 1, {}), span(3, 1, tool("ls", {}, "x"))])) == [TURN, [("ls", {}, "x")]]


def test_idle_traces_are_released_whole(runs_of, monkeypatch):
    monkeypatch.setattr(limits, "MOST_HELD_SPAN_CHARACTERS", 12_000)
    runs = runs_of(lines(*({**each, "trace_id": f"t{trace}"} for trace in range(20) for each in TRACE)))
    assert [(run.id, story(run)) for run in runs] == [(f"t{trace}", STORY) for trace in range(20)]


def test_text_and_reasoning_where_they_are_recorded(run_of):
    parts = [{"type": "reasoning", "content": "hm"}, {"type": "text", "content": "Done."}]
    said = model(used=7) | {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}
    inferred = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "Bye."}
    run = run_of([*TRACE, span(6, 1, said), span(7, 1, inferred)])
    assert responses(run) == [("", "", 50), ("Done.", "hm", 7), ("Bye.", "", None)]
