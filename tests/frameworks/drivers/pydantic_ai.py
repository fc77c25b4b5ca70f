import asyncio
from dataclasses import dataclass

import pydantic_ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed

from headway.frameworks.pydantic_ai import HeadwayCapability, stop_verdict
from tests import needs
from tests.frameworks.drivers import MCP_SERVER, NUDGES, Answer, Driver, Ending
from tests.scripted import Call

MODEL = "openai-chat:scripted"


@dataclass
class OwnCapability(AbstractCapability):
    hook: object

    async def after_tool_execute(self, ctx, *, result, **_):
        self.hook(result)
        return result

    async def on_tool_execute_error(self, ctx, *, error, **_):
        raise ToolFailed(str(error)) if isinstance(error, ConnectionError) else error


class Agent(Driver):
    def build(self):
        async def helper(input: str) -> str:
            """Ask the helper."""
            return (await self.helper.agent.run(input)).output

        self.agent = pydantic_ai.Agent(
            MODEL,
            name=self.name,
            tools=self.functions() + ([helper] if self.helper else []),
            output_type=Answer if self.typed else str,
            capabilities=[HeadwayCapability(self.guard, **self.options), OwnCapability(self.own_hook)],
            retries=20,
        )

    def typed_answer(self, total):
        return Call("final_result", {"total": total})

    def run_sync(self, prompt, chat):
        with asyncio.Runner():  # `run_sync` would leave a loop of its own open.
            result = self.agent.run_sync(prompt, **self._arguments(chat))
        return self._ending(chat, result, result.output)

    async def run_async(self, prompt, chat):
        result = await self.agent.run(prompt, **self._arguments(chat))
        return self._ending(chat, result, result.output)

    async def run_streaming(self, prompt, chat):
        async with self.agent.run_stream(prompt, **self._arguments(chat)) as result:
            text = "".join([delta async for delta in result.stream_text(delta=True)])
        return self._ending(chat, result, text)

    async def run_with_approvals(self, prompt, approve, new_guard):
        given = {"user_prompt": prompt}
        while True:
            result = await pydantic_ai.Agent(
                MODEL,
                tools=[pydantic_ai.Tool(self.tools.refund, requires_approval=True), *self.functions()],
                output_type=[str, pydantic_ai.DeferredToolRequests],
                capabilities=[HeadwayCapability(new_guard())],
            ).run(**given)
            if isinstance(result.output, str):
                return Ending(result.output, stop_verdict(result))
            answers = {call.tool_call_id: approve() for call in result.output.approvals}
            given = {
                "message_history": pydantic_ai.ModelMessagesTypeAdapter.validate_json(result.all_messages_json()),
                "deferred_tool_results": result.output.build_results(approvals=answers),
            }

    async def run_with_mcp(self, prompt):
        needs.module("fastmcp")
        from pydantic_ai.mcp import MCPToolset, StdioTransport

        server = MCPToolset(StdioTransport(**MCP_SERVER, keep_alive=False), init_timeout=120)
        result = await self.agent.run(prompt, toolsets=[server])
        return Ending(result.output, stop_verdict(result))

    async def run_nudged(self, prompt):
        @self.agent.output_validator
        def nudge(text: str) -> str:
            if text != "Done.":
                raise pydantic_ai.ModelRetry("Go on.")
            return text

        result = await self.agent.run(prompt, retries=NUDGES)
        return Ending(result.output, stop_verdict(result))

    def picture(self, text, data):
        return pydantic_ai.ToolReturn(text, content=[pydantic_ai.BinaryContent(data, media_type="image/png")])

    def adopt(self, history):
        self.histories[chat := self.new_chat()] = history
        return chat

    def _arguments(self, chat):
        return {"message_history": self.histories.get(chat), "conversation_id": chat}

    def _ending(self, chat, result, output):
        self.histories[chat], self.tokens = result.all_messages(), result.usage.total_tokens
        return Ending(output, stop_verdict(result))
