"""A LangGraph graph of your own: `add_guarded_tools(builder, tools, then="agent")`, and `guard_model(model)`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec import Struct

from headway._guard import Guard
from headway._rescue import Ask
from headway.frameworks._adapter import OnStop, Options, needs_extra
from headway.frameworks._asking import Asking, Said
from headway.frameworks._stop import Mark, TurnStopped, metadata
from headway.frameworks._turn import as_coroutine, run_blocking

with needs_extra("langgraph"):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import ToolMessage, convert_to_messages
    from langchain_core.runnables import Runnable, RunnableBinding, RunnableLambda
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp
    from langgraph.graph import END, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command

    from headway.frameworks import _chat_models, _graphs
    from headway.frameworks._graphs import GraphTurn, first_stop, last_step, mark_of, messages_in, stop_verdict

__all__ = ["add_guarded_tools", "guard_model", "stop_verdict"]


class _Hints(Struct):
    """A model has only its tools' schemas, so the tool node notes their MCP annotations for it."""

    by_tool: dict[str, dict[str, Any]] = {}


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
    hints = _Hints({tool.name: found for tool in tools if (found := _graphs.hints_in(tool))})
    wiring = _Wiring(Options(guard, on_stop), hints, key, then, gate=f"{name}_headway")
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
    """A chat model, with its tools already bound, that is watched and asked again. Invoke it in a graph's node."""
    options = Options(guard, on_stop)

    def invoke(given: Any, **kwargs: Any) -> Any:
        send = as_coroutine(lambda model, given: model.invoke(given, **kwargs))
        return run_blocking(_ask(options, model, given, send, blocking=True))

    async def ainvoke(given: Any, **kwargs: Any) -> Any:
        return await _ask(options, model, given, lambda model, given: model.ainvoke(given, **kwargs), blocking=False)

    return RunnableLambda(invoke, ainvoke, name="headway")


async def _ask(options: Options, model: Any, given: Any, send: Callable[[Any, Any], Any], blocking: bool) -> Any:
    request, hints = None, _Hints()
    with options.shield:
        messages = given.to_messages() if hasattr(given, "to_messages") else messages_in(given)
        # Replies are counted from the messages, apart from the calls: many branches may give the same one.
        turn = alone = _turn(options.guard, Mark(1), None, blocking)
        await _chat_models.read_back(alone, messages, None)
        bound = model.kwargs if isinstance(model, RunnableBinding) else {}
        if bound and isinstance(model.bound, BaseChatModel) and not alone.stop:
            turn, hints = await _turn_of_the_tools(options.guard, messages, blocking) or (alone, hints)
        tools, choice = bound.get("tools", ()), bound.get("tool_choice")
        request = _chat_models.request_of(messages, tools, choice, raises=options.raises, is_kept=turn is alone)
    if request is None:
        return await send(model, given)

    def read(response: Any) -> Said:
        return _chat_models.said_in([response], hints.by_tool, may_recur=True)

    def changed(change: Ask | None, stand_in: Any) -> tuple[Any, Any]:
        if stand_in or change is None:
            return stand_in or model, given
        offered, chosen = _chat_models.changed_tools(tools, choice, change, model)
        kwargs = {key: value for key, value in bound.items() if offered or "tool" not in key}
        kwargs |= {key: value for key, value in (("tools", offered), ("tool_choice", chosen)) if value}
        rebound = _chat_models.changed_model(model.model_copy(update={"kwargs": kwargs}), change)
        return rebound, _chat_models.changed_messages(messages, change, [asking.held])

    try:
        _chat_models.raise_if_asked_again(messages, alone)
        asking = await Asking[Any](turn, request, read).start()
        await _chat_models.run(asking, turn, lambda change, stand_in: send(*changed(change, stand_in)))
    finally:
        await alone.end()
    if asking.ending:
        await turn.end()
        if options.raises:
            raise TurnStopped(asking.ending.stop, messages)
        return _chat_models.ending_of(asking, asking.responses[-1:], None)
    response = asking.responses[-1]
    if turn.calls or asking.extra_tokens:
        noted = metadata(turn=turn.id, step=turn.step, refusals=turn.refusals, extra_tokens=asking.extra_tokens)
        return response.model_copy(update={"response_metadata": response.response_metadata | noted})
    return response


async def _turn_of_the_tools(guard: Guard, messages: list[Any], blocking: bool) -> tuple[GraphTurn, _Hints] | None:
    """The turn that a guarded tool node has begun, unless that has another guard, or has just handed off."""
    mark = _latest_mark(messages)
    if mark.turn is None or mark.handoff_step:
        return None
    status = await (turn := _turn(guard, mark, None, blocking)).resume()
    for call_id in status.pending:  # The graph sent it elsewhere, so its result will never be seen.
        await turn.chat.acancel(call_id)
    return (turn, status.noted(_Hints) or _Hints()) if status.step else None


def _turn(guard: Guard, mark: Mark, new_id: str | None, blocking: bool) -> GraphTurn:
    agent = _agent()
    # Any other agent that sees the mark is a sub-agent that was given these messages.
    first_agent = mark.first_agent if mark.handoff_step or mark.agent == agent else None
    return GraphTurn(guard, mark.turn or new_id, agent, first_agent, blocking)


def _latest_mark(messages: list[Any]) -> Mark:
    """Of a result since a person last wrote. A summary is not a person's."""
    for given in reversed(messages):
        (message,) = convert_to_messages([given])  # Only `add_messages` does this for a state.
        is_persons = getattr(message, "role", message.type) in ("human", "user")
        if is_persons and message.additional_kwargs.get("lc_source") != "summarization":
            break
        if isinstance(message, ToolMessage) and (mark := mark_of(message)).turn:
            return mark
    return Mark(1)


def _agent() -> str | None:
    """A subgraph is named for the nodes that lead to it. Its namespace reads "parent:task|node:task"."""
    namespace = get_config().get("configurable", {}).get("checkpoint_ns", "")
    return "/".join(part.partition(":")[0] for part in namespace.split("|")[:-1]) or None


class _Wiring:
    """Under `ainvoke` LangGraph runs the sync methods on threads, so they may wait for the store."""

    def __init__(self, options: Options, hints: _Hints, messages_key: str, then: str, gate: str) -> None:
        self._options, self._hints, self._key, self._then = options, hints, messages_key, then
        self.gate = gate

    async def call_tool(self, request: Any, run: Callable[[], Awaitable[Any]], blocking: bool = False) -> Any:
        turn = None
        with self._options.shield:
            messages = messages_in(request.state, self._key)
            call, mark = _graphs.call_of(request.tool_call, _graphs.hints_in(request.tool)), _latest_mark(messages)
            judged = mark_of(response := last_step(messages)[0])
            is_judged = judged.step is not None and judged.turn == mark.turn  # By `guard_model`.
            # The calls of one response run in one superstep, whether as one task or many.
            step = judged.step if is_judged else request.runtime.execution_info.checkpoint_id
            # A message's id will not do for a new turn: runs that are given one input object share it.
            turn = _turn(self._options.guard, mark, step, blocking)
        if turn is None:
            return await run()
        if mark.handoff_step:
            await turn.take_over(mark.handoff_step, step)  # A parallel call may have opened this step already.
        with turn.shield:
            turn.take_step(response, step)
            if self._hints.by_tool:
                await turn.chat.anote(self._hints)
            turn.refusals.update(judged.refusals if is_judged else {})
            if not is_judged:
                if response.usage_metadata and call[:3] == turn.calls[0][:3]:
                    await turn.chat.aspent(response.usage_metadata["total_tokens"])
                await turn.check(call)
        if verdict := turn.refusals.get(turn.id_of(call)):
            return _graphs.failure(turn, call, verdict.message, verdict)
        try:
            return await _graphs.run_tool(turn, call, run, always_mark=True)
        except GraphBubbleUp:
            if not is_judged:  # After the interrupt the call is checked again.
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
        ending = None
        with self._options.shield:
            messages = messages_in(state, self._key)
            if stop := first_stop(last_step(messages)[1]):
                turn = _turn(self._options.guard, _latest_mark(messages), None, blocking=True)
                # A graph has no hook for its end, so the state of a turn that is not stopped is left to expire.
                run_blocking(turn.end())
                ending = turn.plain_ending(stop)
        if ending is None:
            return Command(goto=self._then)
        self._options.cannot_ask_again("the model is not wrapped in guard_model, with the same guard")
        if self._options.raises:
            raise TurnStopped(ending.stop, messages)
        final = [_graphs.final_message(ending)]
        return final if isinstance(state, list) else {self._key: final}
