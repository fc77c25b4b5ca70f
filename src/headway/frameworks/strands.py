"""Strands Agents: `Agent(hooks=[HeadwayHooks()])`."""

import json
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Final
from weakref import WeakKeyDictionary, WeakSet

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway._rescue import Ask
from headway._wire.marks import with_advice
from headway.frameworks._adapter import OnStop, Options, needs_extra
from headway.frameworks._asking import Asking, Request, Said
from headway.frameworks._stop import KEY, TurnStopped, mark_in, metadata
from headway.frameworks._turn import Call, Piece, Turn, arguments, distinct_ids, is_json

with needs_extra("strands"):
    from strands.agent import AgentResult
    from strands.hooks import (
        AfterInvocationEvent,
        AfterModelCallEvent,
        AfterToolsEvent,
        BeforeInvocationEvent,
        BeforeToolCallEvent,
        BeforeToolsEvent,
        HookOrder,
        HookProvider,
        HookRegistry,
    )
    from strands.middleware import InvokeModelContext, InvokeModelStage, ModelStopReason, TypedEvent

__all__ = ["HeadwayHooks", "stop_verdict"]

_PAUSES: Final = ("interrupt", "checkpoint")
_PLAIN_ENDS: Final = ("end_turn", "tool_use", "stop_sequence", "max_tokens")
_HANDOFF_TOOL: Final = "handoff_to_agent"

_handed_off: WeakKeyDictionary[object, Turn] = WeakKeyDictionary()
"""By request: the turn that a swarm's next agent takes over. That agent may have hooks of its own."""


@dataclass
class _Run:
    turn: Turn
    request: object
    """The same for each pass of one request, as when a hook tells the agent to carry on."""
    hands_off: bool = False
    wants_typed_output: bool = False


class HeadwayHooks(HookProvider):
    """One instance may serve many agents."""

    def __init__(self, guard: Guard | None = None, *, on_stop: OnStop = "end") -> None:
        self._options = Options(guard, on_stop)
        self._runs: WeakKeyDictionary[object, _Run] = WeakKeyDictionary()
        self._watched: WeakSet[object] = WeakSet()

    def register_hooks(self, registry: HookRegistry, **kwargs: Any) -> None:
        registry.add_callback(BeforeInvocationEvent, self._start)
        registry.add_callback(BeforeToolsEvent, self._check)
        registry.add_callback(BeforeToolCallEvent, self._refuse, order=HookOrder.SDK_FIRST)
        # First, so that the session is saved with the note.
        registry.add_callback(AfterInvocationEvent, self._note_pause, order=HookOrder.SDK_FIRST - 1)
        # Last, to see results as the user's hooks leave them, and to raise only once the session is saved.
        registry.add_callback(AfterModelCallEvent, self._forbid_retry, order=HookOrder.SDK_LAST + 1)
        registry.add_callback(AfterToolsEvent, self._record, order=HookOrder.SDK_LAST + 1)
        registry.add_callback(AfterInvocationEvent, self._finish, order=HookOrder.SDK_LAST + 1)

    async def _start(self, event: BeforeInvocationEvent) -> None:
        with self._options.shield:
            agent, request = event.agent, event.invocation_context
            if agent not in self._watched:
                self._watched.add(agent)
                agent.add_middleware(InvokeModelStage, self._call_model)
            earlier, paused = self._runs.get(agent), None
            if noted := agent.state.get(KEY):
                paused = mark_in({KEY: noted})
                agent.state.delete(KEY)
            if earlier and earlier.request is request:
                return
            if paused and not event.messages:  # Answers to interrupts bring no message.
                run = _Run(self._turn(agent, paused.turn), request)
                await run.turn.resume(paused.refusals)
            elif request and (before := _handed_off.pop(request, None)):
                run = _Run(self._turn(agent, before.id), request)
                await run.turn.take_over(before.step)
            else:
                run = _Run(self._turn(agent), request)
                if earlier:
                    await earlier.turn.end()
            self._runs[agent] = run

    def _turn(self, agent: Any, id: str | None = None) -> Turn:
        return Turn(self._options.guard, agent.session_id, agent.name, id)

    async def _call_model(self, context: InvokeModelContext, call_next: Any) -> AsyncGenerator[Any, None]:
        asking, agent = None, context.agent
        if run := self._runs.get(agent):
            with run.turn.shield:
                run.wants_typed_output = context.structured_output_model is not None or bool(_output_tools(agent))
                request = _request_of(context, raises=self._options.raises or run.wants_typed_output)
                asking = await Asking[ModelStopReason](run.turn, request, lambda event: _said(event, agent)).start()

        def send(change: Ask | None) -> Any:
            return call_next(_changed(context, change, asking.held) if asking and change else context)

        events = asking.stream(send, ModelStopReason, _Draft, _text_event) if asking else send(None)
        async with aclosing(events):
            async for event in events:
                yield event
        if run is None or asking is None:
            return
        for held in asking.responses[:-1]:
            agent.event_loop_metrics.update_usage(held.usage)
        if asking.ending:
            # After "end_turn", Strands would ask the model again for its typed output.
            reason = "cancelled" if run.wants_typed_output else "end_turn"
            usage = asking.responses[-1].usage if asking.responses else None
            yield _response(reason, [{"text": asking.ending.text}], usage)
        elif asking.responses:
            yield asking.responses[-1]

    def _forbid_retry(self, event: AfterModelCallEvent) -> None:
        if (run := self._runs.get(event.agent)) and run.turn.stop:
            event.retry = False

    async def _check(self, event: BeforeToolsEvent) -> None:
        if (run := self._runs.get(event.agent)) is None:
            return
        with (turn := run.turn).shield:
            calls = _calls_in(event.message, event.agent)
            if not turn.calls:
                turn.calls = calls  # Another worker may have judged them, before an interrupt.
            if not any(turn.awaits(turn.id_of(call)) for call in calls):
                turn.start_step()
            await turn.check_step(calls)
            refusals = [turn.refusal(turn.id_of(call)) for call in calls]
            if calls and all(refusals):  # Then no hook gets to ask a person about them.
                event.cancel = refusals[0] or True

    def _refuse(self, event: BeforeToolCallEvent) -> None:
        if run := self._runs.get(event.agent):  # There is none when the program calls a tool directly.
            with run.turn.shield:
                run.turn.enter(id := run.turn.id_of(_call_of(event.tool_use, event.agent)))
                if refusal := run.turn.refusal(id):
                    event.cancel_tool = refusal
                elif event.tool_use["name"] == _HANDOFF_TOOL:
                    run.hands_off = True

    async def _record(self, event: AfterToolsEvent) -> None:
        if (run := self._runs.get(event.agent)) is None:
            return
        with run.turn.shield:
            results = [block["toolResult"] for block in event.message["content"]]
            for result, id in zip(results, run.turn.answered_by(each["toolUseId"] for each in results), strict=True):
                if run.turn.awaits(id):
                    await _settle(run.turn, id, result)

    def _note_pause(self, event: AfterInvocationEvent) -> None:
        """The agent's state is saved with its session, so any worker can take the turn up."""
        with self._options.shield:
            if (run := self._runs.get(event.agent)) and event.result and event.result.stop_reason in _PAUSES:
                waiting = {id: verdict for id, verdict in run.turn.refusals.items() if run.turn.awaits(id)}
                event.agent.state.set(KEY, metadata(turn=run.turn.id, refusals=waiting)[KEY])

    async def _finish(self, event: AfterInvocationEvent) -> None:
        stopped = None
        with self._options.shield:
            result, run = event.result, self._runs.get(event.agent)
            if run is None or (result and result.stop_reason in _PAUSES):
                return
            if event.resume is not None and run.turn.stop is None:
                return
            del self._runs[event.agent]
            if run.hands_off and run.request:
                await run.turn.resume()  # For the step of its last call.
                _handed_off[run.request] = run.turn
            else:
                await run.turn.end()
            if result and (stop := run.turn.stop):
                event.resume = None  # Another hook's wish to carry on.
                result.message.setdefault("metadata", {}).setdefault("custom", {}).update(metadata(stop=stop))
                if self._options.raises or (run.wants_typed_output and result.structured_output is None):
                    stopped = TurnStopped(stop, event.agent.messages)
        if stopped:
            raise stopped  # From any earlier hook, Strands would wrap it in an exception of its own.


def stop_verdict(result: AgentResult) -> Verdict | None:
    """The verdict that ended the turn, if one did."""
    return mark_in(result.message.get("metadata", {}).get("custom")).stop


def _call_of(use: Mapping[str, Any], agent: Any) -> Call:
    tool = agent.tool_registry.registry.get(use["name"])
    return Call(use["toolUseId"], use["name"], use["input"], tool and tool.tool_spec.get("annotations"))


def _calls_in(message: Mapping[str, Any], agent: Any) -> list[Call]:
    return [_call_of(block["toolUse"], agent) for block in message["content"] if "toolUse" in block]


def _output_tools(agent: Any) -> list[str]:
    return [name for name, tool in agent.tool_registry.dynamic_tools.items() if tool.tool_type == "structured_output"]


def _request_of(context: InvokeModelContext, raises: bool) -> Request:
    blocks = (block for each in reversed(context.messages) if each["role"] == "user" for block in each["content"])
    task = next((block["text"] for block in blocks if "text" in block), "")
    tools = [spec["name"] for spec in context.tool_specs]
    return Request(context.messages, tools, task, "tool" in (context.tool_choice or ()), raises, context.model.stateful)


def _changed(context: InvokeModelContext, change: Ask, held: ModelStopReason) -> InvokeModelContext:
    messages: list[Any] = [] if change.is_aside else list(context.messages)
    if change.held:
        answers = zip(_calls_in(held.message, context.agent), change.held, strict=True)
        results = [
            {"toolUseId": call.id, "status": "error", "content": [{"text": each.result}]} for call, each in answers
        ]
        messages += [held.message, {"role": "user", "content": [{"toolResult": result} for result in results]}]
    if change.note:  # Bedrock wants the roles to alternate.
        before = messages.pop()["content"] if messages and messages[-1]["role"] == "user" else []
        messages.append({"role": "user", "content": [*before, {"text": change.note}]})
    model: Any = context.model
    if change.model:
        model = copy(model)
        model.config = {**model.config, "model_id": change.model}
    # Strands has no choice of no tool. Its Bedrock model itself adds a tool where the history needs one.
    tools = [spec for spec in context.tool_specs if change.is_judged and spec["name"] not in change.withheld]
    context = replace(context, system_prompt=None, structured_output_model=None) if change.is_aside else context
    choice = context.tool_choice if tools else None
    return context.replace(
        messages=messages, tool_specs=tools, tool_choice=choice, model=model, dynamic_trailing_blocks=0
    )


def _said(event: ModelStopReason, agent: Any) -> Said:
    """A call that cannot be told from another is given an id of its own, in the response too."""
    uses = [block["toolUse"] for block in event.message["content"] if "toolUse" in block]
    for use, id in zip(uses, distinct_ids(_calls_in(event.message, agent)), strict=True):
        use["toolUseId"] = id
    calls, typed = _calls_in(event.message, agent), _output_tools(agent)
    is_plain = event.stop_reason in _PLAIN_ENDS and not any(call.tool in typed for call in calls)
    pieces = list(_pieces(event.message["content"]))
    return Said(pieces, calls, event.usage["totalTokens"], event.stop_reason != "max_tokens", is_plain)


class _Draft:
    def __init__(self) -> None:
        self._chunks: list[Any] = []

    def add(self, event: TypedEvent) -> list[Piece]:
        self._chunks.append(event.get("event", {}))
        return list(_pieces([event.get("delta", {})]))

    def begins_a_call(self, event: TypedEvent) -> bool:
        return _call_begun(event.get("event", {})) is not None

    def response(self) -> ModelStopReason | None:
        """Only of text and calls. Anything else, such as signed reasoning, must be as Strands would assemble it."""
        content: list[Any] = []
        use, text = None, ""
        for chunk in self._chunks:
            use = _call_begun(chunk) or use
            delta = chunk.get("contentBlockDelta", {}).get("delta", {})
            if delta.keys() - {"text", "toolUse"}:
                return None
            text += delta.get("text") or delta.get("toolUse", {}).get("input") or ""
            if "contentBlockStop" in chunk and (use or text):
                if use and not is_json(text := text or "{}"):
                    return None
                content.append({"toolUse": {**use, "input": json.loads(text)}} if use else {"text": text})
                use, text = None, ""
        return _response("tool_use", content)


def _call_begun(chunk: Mapping[str, Any]) -> Any:
    return chunk.get("contentBlockStart", {}).get("start", {}).get("toolUse")


def _response(reason: Any, content: list[Any], usage: Any = None) -> ModelStopReason:
    usage = usage or {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
    return ModelStopReason(reason, {"role": "assistant", "content": content}, usage, {"latencyMs": 0})


def _text_event(text: str) -> TypedEvent:
    return TypedEvent({"data": text, "delta": {"text": text}})


def _pieces(blocks: Iterable[Mapping[str, Any]]) -> Iterator[Piece]:
    """The text in a message's blocks, or in a stream's deltas."""
    for block in blocks:
        reasoning, args = block.get("reasoningContent", {}), block.get("toolUse", {}).get("input", "")
        yield block.get("text", ""), "text"
        yield reasoning.get("reasoningText", reasoning).get("text", ""), "reasoning"
        yield arguments(args)


async def _settle(turn: Turn, call_id: str, result: Any) -> None:
    content = result["content"]
    refusal = turn.refusal(call_id)
    outcome = content[0]["text"] if len(content) == 1 and "text" in content[0] else content
    advice = await turn.record(call_id, outcome, error=result["status"] == "error")
    if refusal:  # A step that is cancelled whole, or a call with a malformed name, has Strands' words here.
        result["content"], result["status"] = [{"text": refusal}], "error"
    elif advice:
        result["content"] = with_advice(content, advice) if content else [{"text": advice}]
