"""A LangGraph graph of your own: `add_guarded_tools(builder, tools, then="agent")`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from headway._guard import Conversation, Guard
from headway.frameworks._extras import needs_extra
from headway.frameworks._options import OnStop, Options
from headway.frameworks._shield import Shield
from headway.frameworks._stop import TurnStopped, turn_in
from headway.frameworks._turn import ledger_of

with needs_extra("langgraph"):
    from langchain_core.messages import HumanMessage, ToolMessage
    from langgraph.config import get_config
    from langgraph.graph import END, StateGraph
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from langgraph.types import Command

    from headway.frameworks._graph_messages import final_message, first_stop, last_step, messages_in, stop_verdict
    from headway.frameworks._tool_calls import Place, arun_guarded, run_guarded

__all__ = ["add_guarded_tools", "stop_verdict"]

_shield = Shield("the LangGraph adapter")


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
    tool_node_options["wrap_tool_call"] = _around(run_guarded, wiring.locate, own)
    if own_async or not own:  # ToolNode uses a lone sync wrapper in async runs too.
        tool_node_options["awrap_tool_call"] = _around(arun_guarded, wiring.locate, own_async)
    builder.add_node(name, ToolNode(tools, **tool_node_options))
    builder.add_node(wiring.gate, wiring.end_if_stopped, destinations=(then, END))
    builder.add_conditional_edges(name, wiring.after_tools, [then, wiring.gate])


def _around(guarded: Callable[..., Any], locate: object, own: Callable[..., Any] | None) -> Callable[..., Any]:
    """The guard goes outside the user's wrapper, whose retries are not the model's repeats."""
    if own is None:
        return partial(guarded, locate)
    return lambda request, handler: guarded(locate, request, lambda request: own(request, handler))


class _Wiring:
    """Under `ainvoke` LangGraph runs these sync methods on threads, so they may wait for the store."""

    def __init__(self, options: Options, messages_key: str, then: str, gate: str) -> None:
        self._options, self._key, self._then = options, messages_key, then
        self.gate = gate

    def locate(self, request: ToolCallRequest) -> Place:
        info = request.runtime.execution_info
        assert info is not None
        # A message's id will not do for a first step: runs that are given one input object share it.
        turn = self._noted_turn(request.state) or info.checkpoint_id
        return Place(self._chat(turn), turn, in_every_result=True)

    def after_tools(self, state: Any) -> str:
        with _shield:
            calls, answers = last_step(messages_in(state, self._key))
            # Calls sent as separate tasks each see only their own result here. The gate sees them all.
            if len(answers) < calls or first_stop(answers):
                return self.gate
        return self._then

    def end_if_stopped(self, state: Any) -> Any:
        stop = None
        with _shield:
            stop = first_stop(last_step(messages_in(state, self._key))[1])
        if stop is None:
            return Command(goto=self._then)
        self._forget(state)
        if self._options.raises:
            raise TurnStopped(stop, messages_in(state, self._key))
        return [final_message(stop)] if isinstance(state, list) else {self._key: [final_message(stop)]}

    def _forget(self, state: Any) -> None:
        """A graph has no hook for its end, so the ledger of a turn that is not stopped is left to expire."""
        with _shield:
            if turn := self._noted_turn(state):
                self._chat(turn).forget()

    def _chat(self, turn: str) -> Conversation:
        settings = get_config().get("configurable", {})
        thread = settings.get("thread_id")
        # A namespace reads "parent:task|node:task". A subgraph is named for the nodes that lead to it.
        parents = [part.partition(":")[0] for part in settings.get("checkpoint_ns", "").split("|")[:-1]]
        return ledger_of(self._options.guard, None if thread is None else str(thread), "/".join(parents) or None, turn)

    def _noted_turn(self, state: Any) -> str | None:
        answers = (message for message in self._this_turn(state) if isinstance(message, ToolMessage))
        latest = next((answer for answer in answers if turn_in(answer.response_metadata)), None)
        return turn_in(latest.response_metadata) if latest else None

    def _this_turn(self, state: Any) -> Iterator[Any]:
        """The messages since a person last wrote, latest first. A summary is not a person's."""
        for message in reversed(messages_in(state, self._key)):
            if isinstance(message, HumanMessage) and message.additional_kwargs.get("lc_source") != "summarization":
                return
            yield message
