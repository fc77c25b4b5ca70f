# ruff: noqa: E402
from tests.frameworks import drivers

drivers.require("LangGraph")

import asyncio
import operator
from functools import partial
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import ChatMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from headway import Guard, Policy
from headway.frameworks.langgraph import add_guarded_tools, stop_verdict
from tests.frameworks.drivers.graphs import chat_model, thread
from tests.frameworks.drivers.langgraph import graph_with_model
from tests.frameworks.loops import LADDER, READ, kinds, loop, read_file
from tests.scripted import Call


def graph(tool, guard, checkpointer=None, **options):
    builder = graph_with_model(chat_model(), [tool], **options)
    add_guarded_tools(builder, [tool], guard, then="agent")
    return builder.compile(checkpointer)


def ask(script):
    return {"messages": [("user", script.prompt)]}


def test_an_async_tool_with_no_thread_or_checkpointer(model, guard, heard):
    async def read_file(path: str) -> str:
        """Read a file."""
        return "text"

    assert stop_verdict(asyncio.run(graph(read_file, guard).ainvoke(ask(loop(model)))))
    assert kinds(heard) == LADDER


def test_calls_sent_as_tasks_of_their_own(model, guard):
    def send_each(state):
        return [Send("tools", [call]) for call in state["messages"][-1].tool_calls] or END

    script = loop(model, [READ, Call("read_file", {"path": "b.txt"})])
    result = graph(read_file, guard, route=send_each).invoke(ask(script))
    assert stop_verdict(result)
    assert len(script.requests) == 5
    assert [message.type for message in result["messages"]] == ["human", *["ai", "tool", "tool"] * 5, "ai"]


def test_a_state_and_a_node_with_other_names(model, guard):
    class State(BaseModel):
        chat: Annotated[list, add_messages]

    bound, builder = chat_model().bind_tools([read_file]), StateGraph(State)
    builder.add_node("think", lambda state: {"chat": [bound.invoke(state.chat)]})
    builder.add_edge(START, "think")
    builder.add_conditional_edges("think", lambda state: "act" if state.chat[-1].tool_calls else END)
    add_guarded_tools(builder, [read_file], guard, then="think", name="act", messages_key="chat")
    result = builder.compile().invoke({"chat": [("user", loop(model).prompt)]})
    assert stop_verdict(result, messages_key="chat").count == 5


def test_text_between_the_calls_resets_nothing(model, guard, heard):
    def until_done(state):
        last = state["messages"][-1]
        return "tools" if last.tool_calls else END if last.text == "Done." else "agent"

    graph(read_file, guard, route=until_done).invoke(ask(model.script(*[READ, "Let me look again."] * 6)))
    assert kinds(heard) == LADDER


@pytest.mark.parametrize(
    "said",
    [lambda text: ("user", text), lambda text: {"role": "user", "content": text}, partial(ChatMessage, role="user")],
)
def test_a_persons_message_starts_a_turn_in_any_form(model, guard, heard, said):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    compiled, messages = graph(read_file, guard, state=State), []
    for _ in range(3):
        messages = compiled.invoke({"messages": [*messages, said(model.script(READ).prompt)]})["messages"]
    assert (len(messages), heard) == (12, [])


def test_the_count_outlasts_interrupts(model, guard, heard):
    def read_file(path: str) -> str:
        """Read a file."""
        return interrupt("What does it say?")

    compiled = graph(read_file, guard, InMemorySaver())
    result = compiled.invoke(ask(loop(model)), thread("t"))
    while "__interrupt__" in result:
        result = compiled.invoke(Command(resume="text"), thread("t"))
    assert kinds(heard) == LADDER


def test_a_model_under_another_guard_is_not_asked_again_and_its_poll_is_left_alone(model, heard):
    tools, guard = drivers.Tools().functions(), Guard(Policy(rescue={"model": "strong"}), listeners=[heard.append])
    builder = graph_with_model(chat_model(), tools, guard=Guard(listeners=[heard.append]))
    add_guarded_tools(builder, tools, guard, then="agent")
    assert not stop_verdict(builder.compile().invoke(ask(model.script(*[Call("job_status", {"job": "a"})] * 25))))
    with pytest.warns(RuntimeWarning, match=r"\[rescue\] model.*guard_model"):
        assert stop_verdict(builder.compile().invoke(ask(loop(model))))
    assert kinds(heard) == LADDER


def test_a_poll_that_the_graph_sends_to_an_unguarded_node_is_left_alone(model, guard, heard):
    def route(state):
        calls = state["messages"][-1].tool_calls
        return END if not calls else "tools" if calls[0]["name"] == "read_file" else "polls"

    tools = drivers.Tools().functions()
    builder = graph_with_model(chat_model(), tools, route=route, guard=guard)
    add_guarded_tools(builder, tools, guard, then="agent")
    builder.add_node("polls", ToolNode(tools)).add_edge("polls", "agent")
    result = builder.compile().invoke(ask(model.script(READ, *[Call("job_status", {"job": "a"})] * 25)))
    assert (result["messages"][-1].text, heard) == ("Done.", [])
