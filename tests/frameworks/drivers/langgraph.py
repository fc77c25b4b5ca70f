from langchain_core.messages import ToolMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import interrupt

from headway.frameworks.langgraph import add_guarded_tools, guard_model, stop_verdict
from tests.frameworks.drivers import NUDGES
from tests.frameworks.drivers.graphs import GraphDriver, chat_model


def graph_with_model(model, tools, state=MessagesState, route=tools_condition, **guarding):
    bound = guard_model(model.bind_tools(tools), **guarding) if guarding else model.bind_tools(tools)
    builder = StateGraph(state)
    builder.add_node("agent", lambda state: {"messages": [bound.invoke(state["messages"])]})
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", route)
    return builder


class Agent(GraphDriver):
    stop_verdict = staticmethod(stop_verdict)
    knows_typed_output = False

    def compile(self, model, tools, checkpointer):
        def seen(result):
            self.own_hook(getattr(result, "content", result))
            return result

        async def own_wrapper(request, handler):
            return seen(await handler(request))

        builder = graph_with_model(model, tools, guard=self.guard, **self.options)
        add_guarded_tools(
            builder,
            tools,
            self.guard,
            then="agent",
            handle_tool_errors=True,
            wrap_tool_call=lambda request, handler: seen(handler(request)),
            awrap_tool_call=own_wrapper,
            **self.options,
        )
        return builder.compile(checkpointer)

    def compile_asking(self, guard, checkpointer):
        async def ask(request, handler):
            call = request.tool_call
            if call["name"] == "refund" and interrupt("May I?")["decisions"][0]["type"] == "reject":
                return ToolMessage("The user said no.", tool_call_id=call["id"], status="error")
            return await handler(request)

        tools = [self.tools.refund, *self.functions()]
        builder = graph_with_model(chat_model(), tools)
        add_guarded_tools(builder, tools, guard, then="agent", awrap_tool_call=ask)
        return builder.compile(checkpointer)

    async def run_nudged(self, prompt):
        def route(state):
            last = state["messages"][-1]
            over = last.text == "Done." or len(state["messages"]) > 2 * NUDGES
            return "tools" if last.tool_calls else END if over else "agent"

        builder = graph_with_model(chat_model(), self.functions(), route=route, guard=self.guard)
        add_guarded_tools(builder, self.functions(), self.guard, then="agent")
        return self._ending(await builder.compile().ainvoke(self._input(prompt, None)))
