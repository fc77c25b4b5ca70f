import asyncio

from google.adk.agents import LlmAgent, LoopAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import AgentTool, FunctionTool
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types

from headway.frameworks.adk import HeadwayPlugin, stop_verdict
from tests.frameworks.drivers import MCP_SERVER, NUDGES, Answer, Driver, Ending
from tests.scripted import Call

MODEL = "gemini-2.5-flash"


def runner_for(root, *plugins, sessions=None):
    app = App(name="app", root_agent=root, plugins=list(plugins))
    return Runner(app=app, session_service=sessions or InMemorySessionService(), auto_create_session=True)


def message(prompt, chat="chat"):
    return {"user_id": "user", "session_id": chat, "new_message": types.UserContent(prompt)}


class Agent(Driver):
    def build(self):
        def tell_the_model(tool, args, tool_context, error):
            return {"error": str(error)} if isinstance(error, ConnectionError) else None

        self.agent = LlmAgent(
            name=self.name,
            model=MODEL,
            tools=self.functions() + ([AgentTool(self.helper.agent)] if self.helper else []),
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

    async def run_with_approvals(self, prompt, approve, new_guard):
        sessions = InMemorySessionService()
        while True:
            refund = FunctionTool(self.tools.refund, require_confirmation=True)
            agent = LlmAgent(name="main", model=MODEL, tools=[refund, *self.functions()])
            runner = runner_for(agent, HeadwayPlugin(new_guard()), sessions=sessions)
            events = [event async for event in runner.run_async(**message(prompt))]
            calls = (call for event in events for call in event.get_function_calls())
            if not (questions := [call for call in calls if call.name == "adk_request_confirmation"]):
                return self._ending(events)
            answers = (
                types.FunctionResponse(id=each.id, name=each.name, response={"confirmed": approve()})
                for each in questions
            )
            prompt = [types.Part(function_response=answer) for answer in answers]

    async def run_with_handoffs(self, prompt):
        second = LlmAgent(name="second", model=MODEL, tools=self.functions())
        return await self._run(LlmAgent(name="main", model=MODEL, tools=self.functions(), sub_agents=[second]), prompt)

    async def run_with_mcp(self, prompt):
        server = McpToolset(connection_params=StdioConnectionParams(server_params=MCP_SERVER, timeout=120))
        try:
            return await self._run(LlmAgent(name="main", model=MODEL, tools=[server]), prompt)
        finally:
            await server.close()

    async def run_nudged(self, prompt):
        def leave_when_done(callback_context, llm_response):
            if any(part.text == "Done." for part in llm_response.content.parts or ()):
                callback_context.actions.escalate = True

        agent = LlmAgent(name="main", model=MODEL, tools=self.functions(), after_model_callback=leave_when_done)
        return await self._run(LoopAgent(name="again", sub_agents=[agent], max_iterations=NUDGES), prompt)

    async def _run(self, root, prompt):
        self.runner = runner_for(root, HeadwayPlugin(self.guard))
        return await self.run_async(prompt, "chat")

    def handoff(self, request):
        return Call("transfer_to_agent", {"agent_name": "second" if 'name is \\"main' in request.text else "main"})

    def picture(self, text, data):
        return {"title": text, "image": types.Part.from_bytes(data=data, mime_type="image/png")}

    def adopt(self, history):
        async def new_session():
            session = await self.runner.session_service.create_session(app_name="app", user_id="user")
            for event in history:
                await self.runner.session_service.append_event(session, event)
            return session.id

        return asyncio.run(new_session())

    def _ending(self, events):
        last, whole = events[-1], [event for event in events if event.usage_metadata and not event.partial]
        extra = sum((event.custom_metadata or {}).get("headway", {}).get("extra_tokens", 0) for event in whole)
        self.tokens = extra + sum(event.usage_metadata.total_token_count for event in whole)
        output = Answer(**last.actions.state_delta["answer"]) if self.typed else last.content.parts[0].text
        return Ending(output, stop_verdict(events))
