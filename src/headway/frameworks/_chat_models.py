"""Asks a LangChain chat model, for the LangChain and LangGraph adapters: its text is watched, and a request changed."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import islice, takewhile
from typing import Any, Final
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableBinding
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from headway._rescue import Ask
from headway.frameworks._asking import Asking, Request, Said
from headway.frameworks._graphs import call_of, final_message, last_step, mark_of
from headway.frameworks._stop import TurnStopped
from headway.frameworks._turn import Piece, Turn, Watch, arguments, distinct_ids, is_json, run_blocking

_TOKEN_LIMITS: Final = ("length", "max_tokens", "incomplete")
"""What providers' `finish_reason`, `stop_reason` or `status` says of a response that the model did not end."""
_REPLIES_READ_BACK: Final = 24
"""Twice as many as it takes to stop a run of replies that say nothing new."""
_TAKE_CHOICE_NONE: Final = ("langchain_openai", "langchain_mistralai")
"""Other packages take a `tool_choice` of "none" for a tool's name. Their models are offered no tools instead."""


# Before a request.


async def read_back(turn: Turn, messages: list[Any], agent: str | None) -> None:
    """Show a new turn the replies that the messages end with, for a graph that keeps coming back to one agent."""
    latest = islice(reversed(messages), _REPLIES_READ_BACK)
    replies = list(takewhile(_is_reply, latest))
    if any(reply.name == agent for reply in replies):
        for reply in reversed(replies):
            await turn.read(_pieces(reply), calls=False)


def _is_reply(message: Any) -> bool:
    return isinstance(message, AIMessage) and not message.tool_calls and not mark_of(message).stop


def raise_if_asked_again(messages: list[Any], turn: Turn) -> None:
    """Only an exception ends a run that goes back to the model after our final message."""
    stop = None
    with turn.shield:
        response, _ = last_step(messages)
        mark = mark_of(response)
        for_replies = mark.stop and mark.stop.rule == "reply_repeat" and response is messages[-1]
        stop = mark.stop if for_replies or mark.turn == turn.id else None
    if stop:
        raise TurnStopped(stop, messages)


def request_of(messages: list[Any], tools: Iterable[Any], choice: object, **more: bool) -> Request:
    task = next((message.text for message in reversed(messages) if isinstance(message, HumanMessage)), "")
    forces = choice not in (None, "auto", "any", "required", True, {"type": "auto"}, {"type": "any"})
    return Request(messages, [name for name in map(name_of, tools) if name], task, forces, **more)


def name_of(tool: Any) -> str | None:
    """Of a tool, or of its schema."""
    return tool.get("function", tool).get("name") if isinstance(tool, dict) else getattr(tool, "name", None)


# A changed request.


def changed_messages(messages: list[Any], change: Ask, held: list[Any]) -> list[Any]:
    added: list[Any] = []
    if change.held:
        response, _ = last_step(held)
        answers = zip(response.tool_calls, change.held, strict=True)
        added = [response, *(ToolMessage(each.result, tool_call_id=call["id"]) for call, each in answers)]
    return [*([] if change.is_aside else messages), *added, *([HumanMessage(change.note)] if change.note else [])]


def changed_tools(tools: Iterable[Any], choice: object, change: Ask, model: Any) -> tuple[list[Any], Any]:
    """The tools to offer, and the choice among them."""
    if change.is_judged:
        return [tool for tool in tools if name_of(tool) not in change.withheld], choice
    kinds = type(getattr(model, "bound", model)).__mro__
    keeps = change.forbids_calls and any(kind.__module__.startswith(_TAKE_CHOICE_NONE) for kind in kinds)
    return (list(tools), "none") if keeps else ([], None)


def changed_model(model: Any, change: Ask) -> Any:
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": changed_model(model.bound, change)})
    update: dict[str, object] = {} if change.is_judged else {"tags": [*(model.tags or ()), TAG_NOSTREAM]}
    if change.model:
        fields = type(model).model_fields.keys() & {"model_name", "model_id", "model"}
        if not fields:
            raise TypeError(f"{type(model).__name__} cannot be given another model's name")
        update |= dict.fromkeys(fields, change.model)
    return model.model_copy(update=update) if update else model


# Asking.


async def run(
    asking: Asking[Any],
    turn: Turn,
    send: Callable[[Ask | None, Any], Awaitable[Any]],
    as_response: Callable[[Any], Any] = lambda message: message,
) -> None:
    """`send` takes a change, and a model to use in place of the agent's, or None."""

    async def watched(change: Ask | None) -> Any:
        if change and not change.is_judged:
            return await send(change, None)
        response, token = None, _stream_watcher.set(watcher := _StreamWatcher(turn, asking, as_response))
        try:
            response = await send(change, None)
        except Exception:
            if not watcher.has_cut:
                raise
        finally:
            _stream_watcher.reset(token)
        if watcher.broken_off:  # The user's middleware saw only an exception, and must see any call that is to run.
            return await send(change, _Replay(message=watcher.broken_off, tags=[TAG_NOSTREAM], cache=False))
        return response

    await asking.run(watched, passes=GraphBubbleUp)


def said_in(messages: list[Any], hints: Mapping[Any, Any], *, may_recur: bool = False) -> Said:
    """`messages` are a response, and any results that came with it, as for the call that gives typed output.

    A call that cannot be told from another is given an id of its own, in the response too.
    """
    response, answers = last_step(messages)
    for call, id in zip(response.tool_calls, distinct_ids(list(map(call_of, response.tool_calls))), strict=True):
        call["id"] = id
    answered = {answer.tool_call_id for answer in answers}
    calls = [call_of(call, hints.get(call["name"])) for call in response.tool_calls if call["id"] not in answered]
    reasons = map(
        response.response_metadata.get, ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
    )
    is_hosted = any(block["type"] == "server_tool_call" for block in response.content_blocks)
    return Said(
        list(_pieces(response)),
        calls,
        response.usage_metadata["total_tokens"] if response.usage_metadata else None,
        finished=not any(str(reason).lower() in _TOKEN_LIMITS for reason in reasons),
        can_be_held=not (answers or response.invalid_tool_calls or is_hosted),
        may_recur=may_recur,
    )


def ending_of(asking: Asking[Any], last: list[Any], turn: str | None) -> AIMessage:
    """The final message. It keeps the usage of the response that it replaces."""
    assert asking.ending is not None
    message = final_message(asking.ending, turn=turn, extra_tokens=asking.extra_tokens)
    message.usage_metadata = last_step(last)[0].usage_metadata
    return message


def _pieces(message: Any) -> Iterator[Piece]:
    """The text of a response, or of a chunk of one."""
    for block in message.content_blocks:
        if block["type"] == "text":
            yield block["text"], "text"
        elif block["type"] == "reasoning":
            yield block.get("reasoning", ""), "reasoning"
    chunks = getattr(message, "tool_call_chunks", None)
    for call in [*message.tool_calls, *message.invalid_tool_calls] if chunks is None else chunks:
        yield arguments(call["args"] or "")


class _Cut(Exception):
    """Ends a model's stream."""


class _Replay(BaseChatModel):
    """Gives a message that has been streamed already."""

    message: AIMessage

    @property
    def _llm_type(self) -> str:
        return "headway"

    def bind_tools(self, *_: Any, **__: Any) -> "_Replay":
        return self

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.message)])


class _StreamWatcher(BaseCallbackHandler):
    """Sees the chunks of a model that streams. It does not make one stream."""

    run_inline = raise_error = True

    def __init__(self, turn: Turn, asking: Asking[Any], as_response: Callable[[Any], Any]) -> None:
        self._turn, self._asking, self._as_response = turn, asking, as_response
        self._streams: dict[UUID, tuple[Watch, list[Any]]] = {}
        self.broken_off: Any = None
        """The message so far, if its calls went round."""

    @property
    def has_cut(self) -> bool:
        return bool(self._turn.stop or self.broken_off)

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        self._raise_if_cut()  # Another middleware may take a cut for a failure, and try again.

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        with self._turn.shield:
            if run_id not in self._streams:
                self._streams[run_id] = self._turn.watch(blocking=True), []
            if hasattr(chunk, "message"):
                run_blocking(self._take(chunk.message, *self._streams[run_id]))
        self._raise_if_cut()

    async def _take(self, chunk: Any, watch: Watch, earlier: list[Any]) -> None:
        def so_far() -> Any:
            return (message := _joined(earlier)) and self._as_response(message)

        begins_a_call = any(call["name"] for call in getattr(chunk, "tool_call_chunks", ()))
        if begins_a_call and earlier and await self._asking.breaks_off(so_far, blocking=True):
            self.broken_off = _joined(earlier)
        else:
            earlier.append(chunk)
            await watch.cuts(_pieces(chunk))

    def _raise_if_cut(self) -> None:
        if self.has_cut:
            raise _Cut(self._turn.stop.reason if self._turn.stop else "the response keeps repeating its calls")


def _joined(chunks: list[Any]) -> Any:
    """The message of these chunks, or None if it has an unfinished call, which LangChain would complete by guessing."""
    joined = chunks[0] + chunks[1:]
    is_whole = all(is_json(call["args"] or "{}") for call in joined.tool_call_chunks)
    return message_chunk_to_message(joined) if is_whole else None


_stream_watcher: ContextVar[Any] = ContextVar("headway_stream_watcher", default=None)
register_configure_hook(_stream_watcher, inheritable=False)
