import strands
from mcp import StdioServerParameters, stdio_client
from strands.hooks import AfterInvocationEvent, AfterToolCallEvent, BeforeToolCallEvent
from strands.models.openai import OpenAIModel
from strands.multiagent import Swarm
from strands.session import FileSessionManager
from strands.tools.mcp import MCPClient

from headway.frameworks.strands import HeadwayHooks, stop_verdict
from tests.frameworks.drivers import MCP_SERVER, NUDGES, Answer, Driver, Ending
from tests.scripted import Call


def strands_agent(tools, hooks, **options):
    model = OpenAIModel(model_id="scripted", client_args={"max_retries": 0})
    return strands.Agent(model, tools=tools, hooks=hooks, callback_handler=None, **options)


class Agent(Driver):
    """A Strands agent is one conversation, so here it is the hooks that all of them share."""

    def build(self):
        self._hooks = HeadwayHooks(self.guard, **self.options)
        self._agents = {}

    def new_agent(self, messages=None):
        tools = [strands.tool(function) for function in self.functions()]
        if self.helper:
            tools.append(self.helper.new_agent().as_tool())
        typed = Answer if self.typed else None
        agent = strands_agent(tools, [self._hooks], name=self.name, messages=messages, structured_output_model=typed)
        agent.hooks.add_callback(AfterToolCallEvent, lambda event: self.own_hook(event.result["content"]))
        return agent

    def typed_answer(self, total):
        return Call("Answer", {"total": total})

    def new_chat(self):
        return self.adopt(None)

    def adopt(self, history):
        agent = self.new_agent(history)
        self._agents[agent.session_id] = agent
        return agent.session_id

    def run_sync(self, prompt, chat):
        return self._ending(self._agents[chat](prompt))

    async def run_async(self, prompt, chat):
        return self._ending(await self._agents[chat].invoke_async(prompt))

    async def run_streaming(self, prompt, chat):
        events = [event async for event in self._agents[chat].stream_async(prompt)]
        return Ending("".join(event.get("data", "") for event in events), self._ending(events[-1]["result"]).stop)

    async def run_with_approvals(self, prompt, approve, new_guard):
        def ask(event: BeforeToolCallEvent):
            if event.tool_use["name"] == "refund" and not event.interrupt("approval"):
                event.cancel_tool = "The user said no."

        while True:
            tools = [strands.tool(function) for function in (self.tools.refund, *self.functions())]
            session = FileSessionManager("chat", "sessions")
            agent = strands_agent(tools, [HeadwayHooks(new_guard()), ask], session_manager=session)
            result = await agent.invoke_async(prompt)
            if result.stop_reason != "interrupt":
                return self._ending(result)
            prompt = [
                {"interruptResponse": {"interruptId": each.id, "response": approve()}} for each in result.interrupts
            ]

    async def run_with_handoffs(self, prompt):
        def member(name):
            return strands_agent(list(map(strands.tool, self.functions())), [HeadwayHooks(self.guard)], name=name)

        result = await Swarm([member("main"), member("second")], max_handoffs=50, max_iterations=50).invoke_async(
            prompt
        )
        return self._ending(result.results[result.node_history[-1].node_id].result)

    async def run_with_mcp(self, prompt):
        with MCPClient(lambda: stdio_client(StdioServerParameters(**MCP_SERVER)), startup_timeout=120) as server:
            return self._ending(await strands_agent(server.list_tools_sync(), [self._hooks]).invoke_async(prompt))

    async def run_nudged(self, prompt):
        def nudge(event: AfterInvocationEvent):
            if "Done." not in str(event.result) and next(left, None):
                event.resume = "Go on."

        agent, left = self.new_agent(), iter([True] * NUDGES)
        agent.hooks.add_callback(AfterInvocationEvent, nudge)
        return self._ending(await agent.invoke_async(prompt))

    def handoff(self, request):
        other = "second" if "Agent name: second" in request.text else "main"
        return Call("handoff_to_agent", {"agent_name": other, "message": "Over to you."})

    def owes_a_reply(self, request):
        return any(result.startswith("Handing off") for result in request.results)

    def picture(self, text, data):
        return {
            "status": "success",
            "content": [{"text": text}, {"image": {"format": "png", "source": {"bytes": data}}}],
        }

    def _ending(self, result):
        self.tokens = result.metrics.accumulated_usage["totalTokens"]
        return Ending(result.structured_output or str(result).strip(), stop_verdict(result))
