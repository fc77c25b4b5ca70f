import asyncio

from agents import AgentHooks, OpenAIResponsesModel, RunConfig, Runner, SQLiteSession, function_tool
from openai import AsyncOpenAI

from headway.frameworks.openai_agents import HeadwayAgent, answer_unknown_tool, stop_verdict
from tests.frameworks.drivers import Answer, Driver, Ending


def responses_model():
    return OpenAIResponsesModel("scripted", AsyncOpenAI(max_retries=0))


class OwnHooks(AgentHooks):
    def __init__(self, hook):
        self._hook = hook

    async def on_tool_end(self, context, agent, tool, result):
        self._hook(result)


class Agent(Driver):
    def build(self):
        tools = [function_tool(function) for function in self.tools.functions()]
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
            return _ending(Runner.run_sync(**self._arguments(prompt, chat)))

    async def run_async(self, prompt, chat):
        return _ending(await Runner.run(**self._arguments(prompt, chat)))

    async def run_streaming(self, prompt, chat):
        result = Runner.run_streamed(**self._arguments(prompt, chat))
        async for _ in result.stream_events():
            pass
        return _ending(result)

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


def _ending(result):
    return Ending(result.final_output, stop_verdict(result))
