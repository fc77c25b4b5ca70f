import asyncio
from base64 import b64encode

from agents import (
    AgentHooks,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    RunState,
    SQLiteSession,
    ToolOutputImage,
    ToolOutputText,
    function_tool,
)
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI

from headway.frameworks.openai_agents import HeadwayAgent, answer_unknown_tool, stop_verdict
from tests.frameworks.drivers import MCP_SERVER, NUDGES, Answer, Driver, Ending


def responses_model():
    return OpenAIResponsesModel("scripted", AsyncOpenAI(max_retries=0))


class OwnHooks(AgentHooks):
    def __init__(self, hook):
        self._hook = hook

    async def on_tool_end(self, context, agent, tool, result):
        self._hook(result)


class Agent(Driver):
    idle_reply, last_reply = "", '{"total": 3}'

    def build(self):
        tools = [function_tool(function) for function in self.functions()]
        if self.helper:
            tools.append(self.helper.agent.as_tool("helper", "Ask the helper."))
        self.agent = HeadwayAgent(
            name=self.name,
            model=responses_model(),
            tools=tools,
            output_type=Answer if self.typed else None,
            hooks=OwnHooks(self.own_hook),
            guard=self.guard,
            **self.options,
        )
        self._sessions = {}

    def run_sync(self, prompt, chat):
        with asyncio.Runner():  # `run_sync` would leave a loop of its own open.
            return self._ending(Runner.run_sync(**self._arguments(prompt, chat)))

    async def run_async(self, prompt, chat):
        return self._ending(await Runner.run(**self._arguments(prompt, chat)))

    async def run_streaming(self, prompt, chat):
        result = Runner.run_streamed(**self._arguments(prompt, chat))
        events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        assert text.endswith(result.final_output)
        return Ending(text, self._ending(result).stop)

    async def run_with_approvals(self, prompt, approve, new_guard):
        saved = None
        while True:
            refund = function_tool(self.tools.refund, needs_approval=True)
            agent = self.agent.clone(guard=new_guard(), tools=[refund, *self.agent.tools])
            given = await RunState.from_string(agent, saved) if saved else prompt
            for question in given.get_interruptions() if saved else ():
                (given.approve if approve() else given.reject)(question)
            result = await Runner.run(agent, given, max_turns=50)
            if not result.interruptions:
                return self._ending(result)
            saved = result.to_state().to_string()

    async def run_with_handoffs(self, prompt):
        self.agent.handoffs = [self.agent.clone(name="second", handoffs=[self.agent])]
        return self._ending(await Runner.run(self.agent, prompt, max_turns=100))

    async def run_with_mcp(self, prompt):
        async with MCPServerStdio(MCP_SERVER, client_session_timeout_seconds=120) as server:
            return self._ending(await Runner.run(self.agent.clone(mcp_servers=[server]), prompt, max_turns=50))

    async def run_nudged(self, prompt):
        """The SDK asks again only when an agent that owes typed output says nothing."""
        return self._ending(await Runner.run(self.agent.clone(output_type=Answer), prompt, max_turns=NUDGES))

    def picture(self, text, data):
        return [
            ToolOutputText(text=text),
            ToolOutputImage(image_url=f"data:image/png;base64,{b64encode(data).decode()}"),
        ]

    def adopt(self, history):
        self.histories[chat := self.new_chat()] = history
        return chat

    def _arguments(self, prompt, chat):
        if chat not in self._sessions:
            self._sessions[chat] = SQLiteSession(chat)
        return {
            "starting_agent": self.agent,
            "input": [*self.histories.pop(chat, ()), {"role": "user", "content": prompt}],
            "session": self._sessions[chat],
            "max_turns": 50,
            "run_config": RunConfig(
                group_id=chat,
                tool_not_found_behavior="return_error_to_model",
                tool_error_formatter=answer_unknown_tool,
            ),
        }

    def _ending(self, result):
        self.tokens = result.context_wrapper.usage.total_tokens
        return Ending(result.final_output, stop_verdict(result))
