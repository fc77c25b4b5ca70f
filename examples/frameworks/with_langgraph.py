"""Needs headway[langgraph], langchain-openai and OPENAI_API_KEY. The argument is the prompt."""

import sys

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from headway.frameworks.langgraph import add_guarded_tools, guard_model, stop_verdict


def read_file(path: str) -> str:
    """Read a file."""
    return f"There is no file at {path}."


model = guard_model(ChatOpenAI(model="gpt-4.1").bind_tools([read_file]))
builder = StateGraph(MessagesState)
builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_edge(START, "agent")
builder.add_conditional_edges("agent", tools_condition)
add_guarded_tools(builder, [read_file], then="agent")  # In place of the ToolNode and its edge back.

result = builder.compile().invoke({"messages": [("user", sys.argv[1])]})
print(result["messages"][-1].text)
if stop := stop_verdict(result):
    print("rule:", stop.rule)
