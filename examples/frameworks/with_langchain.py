"""Needs headway[langchain], langchain-openai and OPENAI_API_KEY. The argument is the prompt."""

import sys

from langchain.agents import create_agent

from headway.frameworks.langchain import HeadwayMiddleware, stop_verdict


def read_file(path: str) -> str:
    """Read a file."""
    return f"There is no file at {path}."


agent = create_agent("openai:gpt-4.1", [read_file], middleware=[HeadwayMiddleware()])

result = agent.invoke({"messages": [("user", sys.argv[1])]})
print(result["messages"][-1].text)
if stop := stop_verdict(result):
    print("rule:", stop.rule)
