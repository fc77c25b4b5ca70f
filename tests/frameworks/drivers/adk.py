import asyncio

from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import AgentTool
from google.genai import types

from headway.frameworks.adk import HeadwayPlugin, stop_verdict
from tests.frameworks.drivers import Answer, Driver, Ending
from tests.scripted import Call

MODEL = "gemini-2.5-flash"


def runner_for(root, *plugins):
    app = App(name="app", root_agent=root, plugins=list(plugins))
    return Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)


def message(prompt, chat="chat"):
    return {"user_id": "user", "session_id": chat, "new_message": types.UserContent(prompt)}


class Agent(Driver):
    def build(self):
        def tell_the_model(tool, args, tool_context, error):
            return {"error": str(error)} if isinstance(error, ConnectionError) else None

        self.agent = LlmAgent(
            name=self.name,
            model=MODEL,
            tools=self.tools.functions() + ([AgentTool(self.helper.agent)] if self.helper else []),
            after_tool_callback=lambda tool, args, tool_context, tool_response: self.own_hook(tool_response),
            on_tool_error_callback=tell_the_model,
            **({"output_schema": Answer, "output_key": "answer"} if self.typed else {}),
        )
        self.runner = runner_for(self.agent, HeadwayPlugin(self.guard, **self.options))

    def delegation(self, prompt):
        return Call("helper", {"request": prompt})

    def run_sync(self, prompt, chat):
        return self._ending(list(self.runner.run(**message(prompt, chat))))

    async def run_async(self, prompt, chat, config=None):
        return self._ending(
            [event async for event in self.runner.run_async(**message(prompt, chat), run_config=config)]
        )

    async def run_streaming(self, prompt, chat):
        return await self.run_async(prompt, chat, RunConfig(streaming_mode=StreamingMode.SSE))

    def adopt(self, history):
        async def new_session():
            session = await self.runner.session_service.create_session(app_name="app", user_id="user")
            for event in history:
                await self.runner.session_service.append_event(session, event)
            return session.id

        return asyncio.run(new_session())

    def _ending(self, events):
        last = events[-1]
        output = Answer(**last.actions.state_delta["answer"]) if self.typed else last.content.parts[0].text
        return Ending(output, stop_verdict(events))
