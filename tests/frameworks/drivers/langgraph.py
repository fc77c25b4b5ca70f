from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from headway.frameworks.langgraph import add_guarded_tools, stop_verdict
from tests.frameworks.drivers.graphs import GraphDriver


def graph_with_model(model, tools, state=MessagesState, route=tools_condition):
    bound = model.bind_tools(tools)
    builder = StateGraph(state)
    builder.add_node("agent", lambda state: {"messages": [bound.invoke(state["messages"])]})
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", route)
    return builder


class Agent(GraphDriver):
    stop_verdict = staticmethod(stop_verdict)

    def compile(self, model, tools, checkpointer):
        def seen(result):
            self.own_hook(result.content)
            return result

        async def own_wrapper(request, handler):
            return seen(await handler(request))

        builder = graph_with_model(model, tools)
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
