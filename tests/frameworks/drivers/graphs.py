"""What the LangChain and LangGraph drivers share."""

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from tests.frameworks.drivers import Driver, Ending


def chat_model():
    return ChatOpenAI(model="scripted", max_retries=0)


def thread(chat):
    return {"configurable": {"thread_id": chat}}


class GraphDriver(Driver):
    def build(self):
        async def helper(input: str) -> str:
            """Ask the helper."""
            return (await self.helper.graph.ainvoke({"messages": [("user", input)]}))["messages"][-1].text

        tools = self.tools.functions() + ([helper] if self.helper else [])
        self.graph = self.compile(chat_model(), tools, InMemorySaver() if self.name == "main" else None)

    def run_sync(self, prompt, chat):
        return self._ending(self.graph.invoke(self._input(prompt, chat), thread(chat)))

    async def run_async(self, prompt, chat):
        return self._ending(await self.graph.ainvoke(self._input(prompt, chat), thread(chat)))

    async def run_streaming(self, prompt, chat):
        stream = self.graph.astream(self._input(prompt, chat), thread(chat), stream_mode=["messages", "values"])
        items = [item async for item in stream]
        text = "".join(item[0].text for mode, item in items if mode == "messages" and item[0].type != "tool")
        return Ending(text, self.stop_verdict(items[-1][1]))

    def adopt(self, history):
        self.histories[chat := self.new_chat()] = history
        return chat

    def _input(self, prompt, chat):
        return {"messages": [*self.histories.pop(chat, ()), ("user", prompt)]}

    def _ending(self, state):
        return Ending(state.get("structured_response") or state["messages"][-1].text, self.stop_verdict(state))
