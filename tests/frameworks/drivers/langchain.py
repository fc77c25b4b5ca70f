from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, after_model
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage

from headway.frameworks.langchain import HeadwayMiddleware, stop_verdict
from tests.frameworks.drivers import NUDGES, Answer
from tests.frameworks.drivers.graphs import GraphDriver, chat_model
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
        self._hook(getattr(result, "content", result))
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

    def compile_asking(self, guard, checkpointer):
        middleware = [HeadwayMiddleware(guard), HumanInTheLoopMiddleware({"refund": True})]
        tools = [self.tools.refund, *self.functions()]
        return create_agent(chat_model(), tools, middleware=middleware, checkpointer=checkpointer)

    async def run_nudged(self, prompt):
        @after_model(can_jump_to=["model"])
        def nudge(state, runtime):
            last = state["messages"][-1]
            if not last.tool_calls and last.text != "Done." and len(state["messages"]) < 2 * NUDGES:
                return {"jump_to": "model", "messages": [("user", "Go on.")]}

        graph = create_agent(chat_model(), self.functions(), middleware=[HeadwayMiddleware(self.guard), nudge])
        return self._ending(await graph.ainvoke(self._input(prompt, None)))

    def typed_answer(self, total):
        return Call("Answer", {"total": total})
