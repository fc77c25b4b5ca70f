# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("LangChain")

import itertools

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from headway import Guard
from headway.frameworks import TurnStopped
from headway.frameworks.langchain import HeadwayMiddleware, stop_verdict
from tests.frameworks.drivers.graphs import chat_model, thread, transfer_to
from tests.frameworks.loops import ACCOUNT, READ, SHORT_LADDER, kinds, loop, read_file
from tests.scripted import Call, Reply


def ask(script):
    return {"messages": [HumanMessage(script.prompt)]}


def test_it_needs_no_arguments_thread_or_checkpointer(model):
    agent = create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware()])
    script = model.script(*[READ] * 8, account=ACCOUNT)
    question = ask(script)
    assert stop_verdict(agent.invoke(question)).count == 4
    assert stop_verdict(agent.invoke(question, version="v2")).count == 4
    assert len(script.requests) == 8


def test_a_healthy_run_returns_what_it_would_without_the_guard(model, guard):
    agent = create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware(guard)])
    result = agent.invoke(ask(model.script(READ)))
    assert list(result) == ["messages"]
    assert result["messages"][2].response_metadata == {}
    assert stop_verdict(result) is None
    assert not guard._store._ledgers


def test_a_tools_exception_reaches_the_caller(model):
    agent = create_agent(chat_model(), drivers.Tools().functions(), middleware=[HeadwayMiddleware()])
    with pytest.raises(ConnectionError):
        agent.invoke(ask(model.script(Call("fetch", {"url": "/a"}))))


def test_another_middlewares_retries_are_not_repeats(model, guard, heard):
    tools = drivers.Tools()
    middleware = [HeadwayMiddleware(guard), ToolRetryMiddleware(max_retries=5, initial_delay=0)]
    agent = create_agent(chat_model(), tools.functions(), middleware=middleware)
    agent.invoke(ask(model.script(Call("fetch", {"url": "/a"}))))
    assert (len(tools.ran), heard) == (6, [])


def test_retrying_the_exception_does_not_reach_the_model(model):
    middleware = [ModelRetryMiddleware(initial_delay=0), HeadwayMiddleware(on_stop="raise")]
    script = loop(model)
    create_agent(chat_model(), [read_file], middleware=middleware).invoke(ask(script))
    assert len(script.requests) == 4


def test_summarising_the_messages_resets_nothing(model, guard, heard):
    summaries = SummarizationMiddleware(chat_model(), trigger=("messages", 4), keep=("messages", 2))
    agent = create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware(guard), summaries])
    result = agent.invoke(ask(model.script(*[READ] * 9)))
    assert len(result["messages"]) < 6
    assert stop_verdict(result) and kinds(heard) == SHORT_LADDER


@pytest.mark.parametrize("asker", ["tool", "middleware"])
def test_the_count_outlasts_interrupts_and_the_process(model, heard, tmp_path, asker):
    def read_file(path: str) -> str:
        """Read a file."""
        if asker == "tool":
            interrupt("May I?")
        return "text"

    def agent():
        guard = Guard(store=f"sqlite:///{tmp_path}/state.db", listeners=[heard.append])
        asking = [HumanInTheLoopMiddleware({"read_file": True})] if asker == "middleware" else []
        middleware = [HeadwayMiddleware(guard), *asking]
        return create_agent(chat_model(), [read_file], middleware=middleware, checkpointer=saver)

    saver, questions = InMemorySaver(), 0
    result = agent().invoke(ask(loop(model)), thread("t"))
    while "__interrupt__" in result:
        questions += 1
        result = agent().invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread("t"))
    assert kinds(heard) == SHORT_LADDER
    assert questions == 2


@pytest.mark.parametrize("form", ["command", "blocks"])
def test_advice_reaches_a_result_of_any_form(model, guard, heard, form):
    def read_file(path: str, runtime: ToolRuntime):
        """Read a file."""
        if form == "blocks":
            return [{"type": "text", "text": "The text"}]
        return Command(update={"messages": [ToolMessage("The text", tool_call_id=runtime.tool_call_id)]})

    script = loop(model)
    create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware(guard)]).invoke(ask(script))
    assert kinds(heard) == SHORT_LADDER
    assert script.results[1].split() == ["The", "text", *heard[0].message.split()]


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "tool_reference", "tool_name": "read_file"}]},
        {"content": [{"type": "search_result", "source": "a", "title": "A", "content": []}]},
        {"content": "data:image/png;base64,cGl4ZWxz", "additional_kwargs": {"type": "computer_call_output"}},
    ],
)
def test_a_result_that_has_no_room_for_text_is_left_as_it_is(model, guard, heard, fields):
    @wrap_tool_call
    def answer(request, handler):
        return ToolMessage(**fields, tool_call_id=request.tool_call["id"])

    options = {"interrupt_after": ["tools"], "checkpointer": InMemorySaver()}
    agent = create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware(guard), answer], **options)
    agent.invoke(ask(model.script(READ, READ)), thread("t"))
    assert agent.invoke(None, thread("t"))["messages"][-1].content == fields["content"]
    assert kinds(heard) == ["advice"]


def test_the_message_that_replaces_a_response_keeps_its_usage(model, guard):
    script = model.script(Reply(text="Let me see. " * 2000, cut_off=True, output_tokens=6000))
    result = create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware(guard)]).invoke(ask(script))
    assert stop_verdict(result) and result["messages"][-1].usage_metadata["output_tokens"] == 6000


def test_a_changed_request_does_not_quote_what_a_middleware_has_redacted(model, guard):
    def read_file(path: str) -> str:
        """Read a file."""
        return "Write to ada@example.com"

    middleware = [HeadwayMiddleware(guard), PIIMiddleware("email", apply_to_tool_results=True)]
    script = loop(model)
    create_agent(chat_model(), [read_file], middleware=middleware).invoke(ask(script))
    assert "did not run" in script.results[-1]
    assert not any("ada@" in request.text for request in model.requests)


def test_langchain_itself_ends_the_run_at_arguments_that_are_not_json(model, guard, heard):
    script = loop(model, Call("read_file", "{oops"))
    create_agent(chat_model(), [read_file], middleware=[HeadwayMiddleware(guard)]).invoke(ask(script))
    assert (len(script.requests), heard) == (1, [])


def test_a_batch_is_reviewed_without_its_refused_call_and_the_history_keeps_that_call(model, refusing_guard):
    middleware = [HeadwayMiddleware(refusing_guard), HumanInTheLoopMiddleware({"read_file": True})]
    agent = create_agent(chat_model(), [read_file], middleware=middleware, checkpointer=InMemorySaver())
    script, asked = model.script(READ, READ, [READ, Call("read_file", {"path": "b.txt"})]), []
    result = agent.invoke(ask(script), thread("t"))
    while "__interrupt__" in result:
        asked.append([each["args"]["path"] for each in result["__interrupt__"][0].value["action_requests"]])
        result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread("t"))
    assert asked == [["a.txt"], ["a.txt"], ["b.txt"]]
    assert [call["name"] for call in result["messages"][-4].tool_calls] == ["read_file"] * 2
    assert "did not run" in script.results[2] and script.results[3] == "The text of b.txt"


def test_rejections_of_one_call_at_a_time_count_too(model, guard, heard):
    middleware = [HeadwayMiddleware(guard), HumanInTheLoopMiddleware({"read_file": True}, interrupt_mode="per_call")]
    agent = create_agent(chat_model(), [read_file], middleware=middleware, checkpointer=InMemorySaver())
    result, questions = agent.invoke(ask(loop(model)), thread("t")), 0
    while "__interrupt__" in result:
        questions += 1
        result = agent.invoke(Command(resume={"type": "reject"}), thread("t"))
    assert (kinds(heard), questions) == (SHORT_LADDER, 2)


def test_a_cut_is_not_tried_again(model, guard):
    middleware = [HeadwayMiddleware(guard), ModelRetryMiddleware(initial_delay=0)]
    script = model.script(Reply(text="Let me see. " * 2000, pace=1e-6))
    agent = create_agent(chat_model(), [read_file], middleware=middleware)
    *_, (_, result) = agent.stream(ask(script), stream_mode=["messages", "values"])
    assert (stop_verdict(result).rule, len(script.requests)) == ("text_repeat", 1)


def team(guard, names, edges):
    builder = StateGraph(MessagesState)
    for name in names:
        builder.add_node(
            name, create_agent(chat_model(), [read_file], name=name, middleware=[HeadwayMiddleware(guard)])
        )
    for edge in [(START, names[0]), *edges]:
        builder.add_edge(*edge)
    return builder.compile()


def test_two_agents_that_thank_each_other_are_stopped(model, guard, heard):
    script = model.script(*["Thank you!", "You are welcome, and thank you!"] * 20)
    with pytest.raises(TurnStopped) as caught:
        team(guard, "ab", ["ab", "ba"]).invoke(ask(script))
    assert (caught.value.verdict.rule, kinds(heard)) == ("reply_repeat", ["stop"])
    assert len(script.requests) <= 12


def test_many_agents_may_give_the_same_answer_once_each(model, guard, heard):
    names = "abcdefgh"
    result = team(guard, names, itertools.pairwise(names)).invoke(ask(model.script(*["Approved."] * 8)))
    assert (len(result["messages"]), heard) == (9, [])


@pytest.mark.parametrize("works", [True, False])
def test_a_handoff_is_known_by_its_command_whatever_its_name(model, guard, heard, works):
    builder = StateGraph(MessagesState).add_edge(START, "a")
    for name, other in ("ab", "ba"):
        tools = [read_file, tool(f"ask_{other}")(transfer_to(other))]
        builder.add_node(name, create_agent(chat_model(), tools, name=name, middleware=[HeadwayMiddleware(guard)]))
    reads = ([Call("read_file", {"path": f"{name}.txt"})] * works for name in "abcdefgh")
    script = model.script(*(step for read in reads for step in (Call("ask_b"), *read, Call("ask_a"))))
    assert (stop_verdict(builder.compile().invoke(ask(script))) is None, heard == []) == (works, works)
