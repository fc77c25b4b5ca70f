"""LangChain: `create_agent(model, tools, middleware=[HeadwayMiddleware()])`.

Calls are judged as the model makes them, before any middleware can ask a person about them. The verdicts travel in
the response's metadata to the tool node, which may run later and on another worker.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Final, NotRequired

from headway._guard import Guard
from headway._rescue import Ask
from headway.frameworks._adapter import OnStop, Options, needs_extra
from headway.frameworks._asking import Asking, Said
from headway.frameworks._stop import TurnStopped, metadata
from headway.frameworks._turn import as_coroutine, new_id, run_blocking

with needs_extra("langchain"):
    from langchain.agents.middleware import (
        AgentMiddleware,
        AgentState,
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
        ToolCallRequest,
    )
    from langchain.agents.middleware.types import OmitFromSchema
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.config import get_config
    from langgraph.types import Command

    from headway.frameworks import _chat_models, _graphs
    from headway.frameworks._graphs import GraphTurn, last_step, mark_of, stop_verdict

__all__ = ["HeadwayMiddleware", "stop_verdict"]

_REVIEWED: Final = "hitl_edited_tool_calls"
"""In the state once HumanInTheLoopMiddleware has had a batch of calls reviewed."""
_WITHHELD: Final = "headway_refused"
"""That middleware asks about a call by its tool's name, answered or not. A refused call passes it under this one."""


class _State(AgentState[Any]):
    headway_turn: NotRequired[Annotated[dict[str, Any], OmitFromSchema(input=True, output=True)]]
    """Checkpointed, so that the turn outlasts an interrupt, and summarising the messages does not touch it."""


class HeadwayMiddleware(AgentMiddleware[_State, Any, Any]):
    """List it first, so that another middleware's retries are not taken for the model's repeats."""

    state_schema = _State

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        super().__init__()
        self._options = Options(guard, on_stop)

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return run_blocking(self._start(state, blocking=True))

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return await self._start(state, blocking=False)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return run_blocking(self._call_model(request, as_coroutine(handler), blocking=True))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]) -> Any:
        return await self._call_model(request, handler, blocking=False)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return run_blocking(self._call_tool(request, as_coroutine(handler), blocking=True))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]) -> Any:
        return await self._call_tool(request, handler, blocking=False)

    def after_agent(self, state: Any, runtime: Any) -> None:
        if turn := self._turn(state, blocking=True):
            run_blocking(turn.end())

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        if turn := self._turn(state, blocking=False):
            await turn.end()

    def _turn(self, state: Any, blocking: bool) -> GraphTurn | None:
        with self._options.shield:
            # Ours is missing if the run was interrupted before the middleware was added, or another one jumped past it.
            humans = ({"id": str(message.id)} for message in reversed(state["messages"]) if message.type == "human")
            noted = state.get("headway_turn") or next(humans)
            agent = get_config().get("metadata", {}).get("lc_agent_name")
            return GraphTurn(self._options.guard, noted["id"], agent, noted.get("first_agent"), blocking)
        return None

    async def _start(self, state: Any, blocking: bool) -> dict[str, Any]:
        update: dict[str, Any] = {"headway_turn": {"version": 1, "id": new_id()}}
        with self._options.shield:
            messages = state["messages"]
            mark = mark_of(messages[-1] if messages else None)
            if mark.handoff_step:
                update["headway_turn"] |= {"id": mark.turn, "first_agent": mark.first_agent}
            if turn := self._turn(update | {"messages": messages}, blocking):
                if mark.handoff_step:
                    await turn.take_over(mark.handoff_step)
                await _chat_models.read_back(turn, messages, turn.agent)
        return update

    async def _call_model(self, request: Any, handler: Callable[..., Awaitable[Any]], blocking: bool) -> Any:
        if (turn := self._turn(request.state, blocking)) is None:
            return await handler(request)
        _chat_models.raise_if_asked_again(request.state["messages"], turn)
        advised: dict[str | None, ToolMessage] = {}
        asking, raises = None, self._options.raises or request.response_format is not None
        with turn.shield:
            advised = await _settle_step(turn, request.state["messages"])
            if advised:
                request = request.override(messages=[advised.get(each.id, each) for each in request.messages])
            asked = _chat_models.request_of(request.messages, request.tools, request.tool_choice, raises=raises)
            asking = await Asking[Any](turn, asked, lambda got: _said(request, got)).start()
        if asking is None:
            return await handler(request)

        def send(change: Ask | None, model: Any) -> Awaitable[Any]:
            changed = _changed(request, change, asking.held)
            return handler(changed.override(model=model) if model else changed)

        await _chat_models.run(asking, turn, send, lambda message: ModelResponse([message]))
        response = asking.responses[-1] if asking.responses else ModelResponse([])
        if asking.ending is None:
            with turn.shield:
                response = await _judged(turn, request, response, asking.extra_tokens)
        elif raises:  # The state is left to expire, as a middleware may catch this and ask again.
            raise TurnStopped(asking.ending.stop, request.messages)
        else:
            response = ModelResponse([_chat_models.ending_of(asking, response.result, turn.id)])
        if advised:
            return ExtendedModelResponse(response, Command(update={"messages": list(advised.values())}))
        return response

    async def _call_tool(self, request: Any, handler: Callable[..., Awaitable[Any]], blocking: bool) -> Any:
        if (turn := self._turn(request.state, blocking)) is None:
            return await handler(request)
        call = None
        with turn.shield:
            response, _ = last_step(request.state["messages"])
            turn.take_step(response, response.id)
            call, mark = _graphs.call_of(request.tool_call, _graphs.hints_in(request.tool)), mark_of(response)
            if verdict := mark.refusals.get(id := turn.id_of(call)):
                refusal = _graphs.failure(
                    turn, call._replace(tool=mark.withheld.get(id, call.tool)), verdict.message, verdict
                )
                if not mark.withheld:
                    return refusal
                return Command(update={"messages": [_renamed(turn, response, mark.withheld), refusal]})
        if call is None:
            return await handler(request)
        return await _graphs.run_tool(turn, call, lambda: handler(request), always_mark=False)


async def _settle_step(turn: GraphTurn, messages: list[Any]) -> dict[str | None, ToolMessage]:
    """Record the results that no tool gave, such as a person's rejection. Return those that gained advice, by id."""
    response, answers = last_step(messages)
    turn.take_step(response, response.id)
    turn.stop = _graphs.first_stop(answer for answer in answers if mark_of(answer).turn == turn.id)
    await turn.resume()
    advised = {}
    for answer, id in zip(answers, turn.answered_by(answer.tool_call_id for answer in answers), strict=True):
        if turn.awaits(id):
            outcome = _graphs.outcome_of(answer)
            if isinstance(outcome, str):
                outcome = outcome.replace(f" with id {answer.tool_call_id}.", ".")  # A rejection names its call.
            if advice := await turn.record(id, outcome, error=answer.status == "error"):
                advised[answer.id] = _graphs.amended(answer, advice, {})
    return advised


def _said(request: ModelRequest[Any], response: ModelResponse[Any]) -> Said:
    hints = {_chat_models.name_of(tool): _graphs.hints_in(tool) for tool in request.tools}
    return _chat_models.said_in(response.result, hints)


def _changed(request: ModelRequest[Any], change: Ask | None, held: Any) -> ModelRequest[Any]:
    if change is None:
        return request
    tools, choice = _chat_models.changed_tools(request.tools, request.tool_choice, change, request.model)
    messages = _chat_models.changed_messages(request.messages, change, held.result if held else [])
    request = request.override(system_message=None, response_format=None) if change.is_aside else request
    model = _chat_models.changed_model(request.model, change)
    return request.override(model=model, messages=messages, tools=tools, tool_choice=choice)


async def _judged(turn: GraphTurn, request: Any, response: ModelResponse[Any], extra_tokens: int) -> ModelResponse[Any]:
    """Check the response's calls, and note any refusals in it."""
    message, _ = last_step(response.result)
    await turn.check_step(calls := _said(request, response).calls)
    if not (turn.refusals or extra_tokens):
        return response
    withheld = {
        id: call.tool for call in calls if (id := turn.id_of(call)) in turn.refusals and _REVIEWED in request.state
    }
    marked = _renamed(turn, message, dict.fromkeys(withheld, _WITHHELD))
    noted = metadata(refusals=turn.refusals, withheld=withheld, extra_tokens=extra_tokens)
    marked.response_metadata = message.response_metadata | noted
    return ModelResponse(
        [marked if each is message else each for each in response.result], response.structured_response
    )


def _renamed(turn: GraphTurn, response: AIMessage, names: dict[str, str]) -> AIMessage:
    ids = (turn.id_of(_graphs.call_of(call)) for call in response.tool_calls)
    calls = [{**call, "name": names.get(id, call["name"])} for call, id in zip(response.tool_calls, ids, strict=True)]
    return response.model_copy(update={"tool_calls": calls})
