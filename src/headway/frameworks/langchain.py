"""LangChain: `create_agent(model, tools, middleware=[HeadwayMiddleware()])`."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from headway._core.verdict import Verdict
from headway._guard import Conversation, Guard
from headway.frameworks._extras import needs_extra
from headway.frameworks._options import OnStop, Options
from headway.frameworks._shield import Shield
from headway.frameworks._stop import TurnStopped, turn_in
from headway.frameworks._turn import drop, ledger_of, new_id

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langgraph.config import get_config
    from langgraph.prebuilt.tool_node import ToolCallRequest

    from headway.frameworks._graph_messages import final_message, first_stop, last_step, stop_verdict
    from headway.frameworks._tool_calls import Place, arun_guarded, run_guarded

__all__ = ["HeadwayMiddleware", "stop_verdict"]

_shield = Shield("the LangChain adapter")


class _State(AgentState[Any]):
    headway_turn: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """Checkpointed, so that the turn outlasts an interrupt, and summarising the messages does not touch it."""


class HeadwayMiddleware(AgentMiddleware[_State, Any, Any]):
    """List it first, so that another middleware's retries are not taken for the model's repeats."""

    state_schema = _State

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        super().__init__()
        self._options = Options(guard, on_stop)

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return {"headway_turn": {"version": 1, "id": new_id()}}

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return run_guarded(self._locate, request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await arun_guarded(self._locate, request, handler)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if (stop := _pending_stop(request.state)) is None:
            return handler(request)
        if self._must_raise(request):
            self.after_agent(request.state, request.runtime)
            raise TurnStopped(stop, request.messages)
        return ModelResponse([final_message(stop)])

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if (stop := _pending_stop(request.state)) is None:
            return await handler(request)
        if self._must_raise(request):
            await self.aafter_agent(request.state, request.runtime)
            raise TurnStopped(stop, request.messages)
        return ModelResponse([final_message(stop)])

    def after_agent(self, state: Any, runtime: Any) -> None:
        with _shield:
            self._chat(state).forget()

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        with _shield:
            await drop(self._chat(state))

    def _must_raise(self, request: ModelRequest[Any]) -> bool:
        return self._options.raises or request.response_format is not None

    def _locate(self, request: ToolCallRequest) -> Place:
        return Place(self._chat(request.state), _turn_id(request.state))

    def _chat(self, state: Any) -> Conversation:
        config = get_config()
        thread = config.get("configurable", {}).get("thread_id")
        agent = config.get("metadata", {}).get("lc_agent_name")
        return ledger_of(self._options.guard, None if thread is None else str(thread), agent, _turn_id(state))


def _turn_id(state: Any) -> str:
    """Ours is missing if the run was interrupted before the middleware was added, or another one jumped past it."""
    if "headway_turn" in state:
        return str(state["headway_turn"]["id"])
    return next(str(message.id) for message in reversed(state["messages"]) if message.type == "human")


def _pending_stop(state: Any) -> Verdict | None:
    with _shield:
        _, answers = last_step(state["messages"])
        return first_stop(answer for answer in answers if turn_in(answer.response_metadata) == _turn_id(state))
    return None
