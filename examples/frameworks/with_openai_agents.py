"""Needs headway[openai-agents] and OPENAI_API_KEY. The argument is the prompt."""

import asyncio
import sys

from agents import Runner, function_tool

from headway.frameworks.openai_agents import HeadwayAgent, stop_verdict


@function_tool
def read_file(path: str) -> str:
    """Read a file."""
    return f"There is no file at {path}."


agent = HeadwayAgent(name="reader", model="gpt-4.1", tools=[read_file])

result = asyncio.run(Runner.run(agent, sys.argv[1]))
print(result.final_output)
if stop := stop_verdict(result):
    print("rule:", stop.rule)
