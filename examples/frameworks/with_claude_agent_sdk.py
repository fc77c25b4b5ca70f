"""Needs headway[claude-agent-sdk] and ANTHROPIC_API_KEY. The argument is the prompt."""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage

from headway.frameworks.claude_agent_sdk import query, stop_verdict  # In place of the SDK's query.


async def main() -> None:
    options = ClaudeAgentOptions(tools=["Read"], allowed_tools=["Read"], setting_sources=[])
    async for message in query(prompt=sys.argv[1], options=options):
        if isinstance(message, ResultMessage):
            print(message.result)
            if stop := stop_verdict(message):
                print("rule:", stop.rule)


asyncio.run(main())
