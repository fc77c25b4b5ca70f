"""Needs headway[pydantic-ai], pydantic-ai-slim[openai] and OPENAI_API_KEY. The argument is the prompt."""

import asyncio
import sys

from pydantic import BaseModel
from pydantic_ai import Agent

from headway.frameworks import TurnStopped
from headway.frameworks.pydantic_ai import HeadwayCapability


class Summary(BaseModel):
    points: list[str]


def read_file(path: str) -> str:
    """Read a file."""
    return f"There is no file at {path}."


agent = Agent("openai:gpt-4.1", tools=[read_file], output_type=Summary, capabilities=[HeadwayCapability()])

try:
    print(asyncio.run(agent.run(sys.argv[1])).output)
except TurnStopped as stopped:  # A final message would be no Summary. To go on, pass message_history=stopped.history.
    print(stopped)
    print("rule:", stopped.verdict.rule)
