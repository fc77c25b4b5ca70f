"""What the LangChain and LangGraph drivers share."""

from base64 import b64encode

from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from tests import needs
from tests.frameworks.drivers import MCP_SERVER, Driver, Ending


def chat_model():
    return ChatOpenAI(model="scripted", max_retries=0, stream_usage=True)


def thread(chat):
    return {"configurable": {"thread_id": chat}}


def transfer_to(name):
    def transfer(runtime: ToolRuntime):
        """Hand off."""
        messages = [*runtime.state["messages"], ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)]
        return Command(goto=name, graph=Command.PARENT, update={"messages": messages})

    transfer.__name__ = f"transfer_to_{name}"
    return transfer


class GraphDriver(Driver):
    def build(self):
        async def helper(input: str) -> str:
            """Ask the helper."""
            return (await self.helper.graph.ainvoke({"messages": [("user", input)]}))["messages"][-1].text

        tools = self.functions() + ([helper] if self.helper else [])
        self.graph = self.compile(chat_model(), tools, InMemorySaver() if self.name == "main" else None)

    def run_sync(self, prompt, chat):
        return self._ending(self.graph.invoke(self._input(prompt, chat), thread(chat)))

    async def run_async(self, prompt, chat):
        return self._ending(await self.graph.ainvoke(self._input(prompt, chat), thread(chat)))

    async def run_streaming(self, prompt, chat):
        stream = self.graph.astream(self._input(prompt, chat), thread(chat), stream_mode=["messages", "values"])
        items = [item async for item in stream]
        text = "".join(item[0].text for mode, item in items if mode == "messages" and item[0].type != "tool")
        self._ending(items[-1][1])
        return Ending(text, self.stop_verdict(items[-1][1]))

    async def run_with_approvals(self, prompt, approve, new_guard):
        saver, given = InMemorySaver(), self._input(prompt, None)
        while True:
            state = await self.compile_asking(new_guard(), saver).ainvoke(given, thread("t"))
            if "__interrupt__" not in state:
                return self._ending(state)
            given = Command(resume={"decisions": [{"type": "approve" if approve() else "reject"}]})

    async def run_with_handoffs(self, prompt):
        team = StateGraph(MessagesState)
        for self.name, other in (("main", "second"), ("second", "main")):
            team.add_node(self.name, self.compile(chat_model(), [*self.functions(), transfer_to(other)], None))
        return self._ending(await team.add_edge(START, "main").compile().ainvoke(self._input(prompt, None)))

    async def run_with_mcp(self, prompt):
        needs.module("fastmcp")
        from langchain.mcp import MCPAdapter

        async with MCPAdapter({"mcpServers": {"shop": MCP_SERVER}}) as server:
            graph = self.compile(chat_model(), await server.list_tools(), None)
            return self._ending(await graph.ainvoke(self._input(prompt, None)))

    def picture(self, text, data):
        image = {"type": "image", "base64": b64encode(data).decode(), "mime_type": "image/png"}
        return [{"type": "text", "text": text}, image]

    def adopt(self, history):
        self.histories[chat := self.new_chat()] = history
        return chat

    def _input(self, prompt, chat):
        return {"messages": [*self.histories.pop(chat, ()), ("user", prompt)]}

    def _ending(self, state):
        responses = [message for message in state["messages"] if message.type == "ai"]
        extra = sum(each.response_metadata.get("headway", {}).get("extra_tokens", 0) for each in responses)
        self.tokens = extra + sum(each.usage_metadata["total_tokens"] for each in responses if each.usage_metadata)
        return Ending(state.get("structured_response") or state["messages"][-1].text, self.stop_verdict(state))
