from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage

from headway.frameworks.langchain import HeadwayMiddleware, stop_verdict
from tests.frameworks.drivers import Answer
from tests.frameworks.drivers.graphs import GraphDriver
from tests.scripted import Call


class OwnMiddleware(AgentMiddleware):
    def __init__(self, hook):
        self._hook = hook

    def wrap_tool_call(self, request, handler):
        try:
            return self._seen(handler(request))
        except ConnectionError as error:
            return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")

    async def awrap_tool_call(self, request, handler):
        try:
            return self._seen(await handler(request))
        except ConnectionError as error:
            return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")

    def _seen(self, result):
        self._hook(result.content)
        return result


class Agent(GraphDriver):
    stop_verdict = staticmethod(stop_verdict)

    def compile(self, model, tools, checkpointer):
        return create_agent(
            model,
            tools,
            name=self.name,
            middleware=[HeadwayMiddleware(self.guard, **self.options), OwnMiddleware(self.own_hook)],
            response_format=ToolStrategy(Answer) if self.typed else None,
            checkpointer=checkpointer,
        )

    def typed_answer(self, total):
        return Call("Answer", {"total": total})
