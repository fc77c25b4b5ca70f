"""A LangGraph graph of your own: `add_guarded_tools(builder, tools, then="agent")`, and `guard_model(model)`."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from headway._guard import Guard
from headway.frameworks._adapter import OnStop, Options, needs_extra
from headway.frameworks._stop import Mark, TurnStopped
from headway.frameworks._turn import as_coroutine, run_blocking

with needs_extra("langgraph"):
    from langchain_core.messages import ToolMessage, convert_to_messages
    from langchain_core.runnables import Runnable, RunnableLambda
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp
    from langgraph.graph import END, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command

    from headway.frameworks import _graphs
    from headway.frameworks._graphs import GraphTurn, first_stop, last_step, mark_of, messages_in, stop_verdict

__all__ = ["add_guarded_tools", "guard_model", "stop_verdict"]


def add_guarded_tools(
    builder: StateGraph[Any, Any, Any, Any],
    tools: Sequence[Any],
    guard: Guard | None = None,
    *,
    then: str,
    on_stop: OnStop = "end",
    **tool_node_options: Any,
) -> None:
    """Add a guarded `ToolNode(tools, **tool_node_options)`, and its edge back to the model's node, `then`.

    A plain edge would lead back to the model even after a stop, so add none.
    """
    name = tool_node_options.get("name", "tools")
    key = tool_node_options.get("messages_key", "messages")
    wiring = _Wiring(Options(guard, on_stop), key, then, gate=f"{name}_headway")
    own, own_async = tool_node_options.get("wrap_tool_call"), tool_node_options.get("awrap_tool_call")

    # The guard goes outside the user's wrapper, whose retries are not the model's repeats.
    def wrap(request: Any, handler: Callable[..., Any]) -> Any:
        run = as_coroutine(lambda: own(request, handler) if own else handler(request))
        return run_blocking(wiring.call_tool(request, run, blocking=True))

    async def awrap(request: Any, handler: Callable[..., Any]) -> Any:
        return await wiring.call_tool(request, lambda: own_async(request, handler) if own_async else handler(request))

    tool_node_options["wrap_tool_call"] = wrap
    if own_async or not own:  # ToolNode uses a lone sync wrapper in async runs too.
        tool_node_options["awrap_tool_call"] = awrap
    builder.add_node(name, ToolNode(tools, **tool_node_options))
    builder.add_node(wiring.gate, wiring.end_if_stopped, destinations=(then, END))
    builder.add_conditional_edges(name, wiring.after_tools, [then, wiring.gate])


def guard_model(
    model: Runnable[Any, Any], guard: Guard | None = None, *, on_stop: OnStop = "end"
) -> Runnable[Any, Any]:
    """A chat model, with its tools already bound, whose text is watched for loops. Invoke it in a graph's node."""
    options = Options(guard, on_stop)

    async def ask(given: Any, run: Callable[[], Awaitable[Any]], blocking: bool) -> Any:
        turn = None
        with options.shield:
            messages = given.to_messages() if hasattr(given, "to_messages") else messages_in(given)
            turn = GraphTurn(options.guard, None, _agent(), None, blocking)
        if turn is None:
            return await run()
        _graphs.raise_if_asked_again(messages, turn)
        try:
            await _graphs.read_back(turn, messages, None)
            response = None if turn.stop else await _graphs.run_model(turn, run, lambda response: [response])
        finally:
            await turn.end()
        if turn.stop and options.raises:
            raise TurnStopped(turn.stop, messages)
        return _graphs.final_message(turn.stop, None, [response]) if turn.stop else response

    def invoke(given: Any, **kwargs: Any) -> Any:
        return run_blocking(ask(given, as_coroutine(lambda: model.invoke(given, **kwargs)), blocking=True))

    async def ainvoke(given: Any, **kwargs: Any) -> Any:
        return await ask(given, lambda: model.ainvoke(given, **kwargs), blocking=False)

    return RunnableLambda(invoke, ainvoke, name="headway")


def _agent() -> str | None:
    """A subgraph is named for the nodes that lead to it. Its namespace reads "parent:task|node:task"."""
    namespace = get_config().get("configurable", {}).get("checkpoint_ns", "")
    return "/".join(part.partition(":")[0] for part in namespace.split("|")[:-1]) or None


class _Wiring:
    """Under `ainvoke` LangGraph runs the sync methods on threads, so they may wait for the store."""

    def __init__(self, options: Options, messages_key: str, then: str, gate: str) -> None:
        self._options, self._key, self._then = options, messages_key, then
        self.gate = gate

    async def call_tool(self, request: Any, run: Callable[[], Awaitable[Any]], blocking: bool = False) -> Any:
        turn = None
        with self._options.shield:
            call, mark = _graphs.call_of(request.tool_call, request.tool), self._latest_mark(request.state)
            # The calls of one response run in one superstep, whether as one task or many.
            step = request.runtime.execution_info.checkpoint_id
            # A message's id will not do for a new turn: runs that are given one input object share it.
            response, _ = last_step(messages_in(request.state, self._key))
            turn = self._turn(mark, step, blocking)
        if turn is None:
            return await run()
        if mark.handoff_step:
            await turn.take_over(mark.handoff_step, step)  # A parallel call may have opened this step already.
        with turn.shield:
            turn.take_step(response, step)
            await turn.check(call)
        if verdict := turn.refusals.get(turn.id_of(call)):
            return _graphs.failure(turn, call, verdict.message, verdict)
        try:
            return await _graphs.run_tool(turn, call, run, always_mark=True)
        except GraphBubbleUp:  # After the interrupt the call is checked again.
            await turn.chat.acancel(turn.id_of(call))
            raise

    def after_tools(self, state: Any) -> str:
        with self._options.shield:
            response, answers = last_step(messages_in(state, self._key))
            # Calls sent as separate tasks each see only their own result here. The gate sees them all.
            if len(answers) < len(response.tool_calls) or first_stop(answers):
                return self.gate
        return self._then

    def end_if_stopped(self, state: Any) -> Any:
        stop = None
        with self._options.shield:
            if stop := first_stop(last_step(messages_in(state, self._key))[1]):
                # A graph has no hook for its end, so the state of a turn that is not stopped is left to expire.
                run_blocking(self._turn(self._latest_mark(state), None, blocking=True).end())
        if stop is None:
            return Command(goto=self._then)
        if self._options.raises:
            raise TurnStopped(stop, messages_in(state, self._key))
        final = [_graphs.final_message(stop)]
        return final if isinstance(state, list) else {self._key: final}

    def _turn(self, mark: Mark, new_id: str | None, blocking: bool) -> GraphTurn:
        agent = _agent()
        # Any other agent that sees the mark is a sub-agent that was given these messages.
        first_agent = mark.first_agent if mark.handoff_step or mark.agent == agent else None
        return GraphTurn(self._options.guard, mark.turn or new_id, agent, first_agent, blocking)

    def _latest_mark(self, state: Any) -> Mark:
        marks = (mark_of(message) for message in self._this_turn(state) if isinstance(message, ToolMessage))
        return next((mark for mark in marks if mark.turn), Mark(1))

    def _this_turn(self, state: Any) -> Iterator[Any]:
        """The messages since a person last wrote, latest first. A summary is not a person's."""
        for message in reversed(messages_in(state, self._key)):
            (message,) = convert_to_messages([message])  # Only `add_messages` does this for a state.
            is_persons = getattr(message, "role", message.type) in ("human", "user")
            if is_persons and message.additional_kwargs.get("lc_source") != "summarization":
                return
            yield message
