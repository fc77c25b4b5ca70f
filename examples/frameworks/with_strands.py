"""Needs headway[strands], openai and OPENAI_API_KEY. The argument is the prompt."""

import sys

from strands import Agent, tool
from strands.models.openai import OpenAIModel

from headway.frameworks.strands import HeadwayHooks, stop_verdict


@tool
def read_file(path: str) -> str:
    """Read a file."""
    return f"There is no file at {path}."


agent = Agent(OpenAIModel(model_id="gpt-4.1"), tools=[read_file], hooks=[HeadwayHooks()], callback_handler=None)

result = agent(sys.argv[1])
print(str(result).strip())
if stop := stop_verdict(result):
    print("rule:", stop.rule)
