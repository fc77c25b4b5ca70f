"""OpenAI Agents SDK: `HeadwayAgent(name=..., tools=...)` in place of `Agent(...)`.

The SDK has no one place for a guard, so the agent takes several:

- its hooks judge each response's calls, and record the results that the next request holds;
- guardrails on copies of its function tools refuse and advise;
- the run's approvals refuse the other local tools, and any call about which a person would be asked;
- a stand-in for its model cuts a response, or holds it back and asks again.
"""

from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Final
from weakref import WeakKeyDictionary

from msgspec import Struct

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway._wire import openai_responses as wire
from headway.frameworks._adapter import OnStop, Options, needs_extra
from headway.frameworks._stop import TurnStopped
from headway.frameworks._turn import Call, Turn, handoff, hints_of

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        AgentHooks,
        AgentsException,
        FunctionTool,
        Handoff,
        ItemHelpers,
        Model,
        ModelResponse,
        RunConfig,
        RunContextWrapper,
        RunResult,
        RunResultStreaming,
        TContext,
        Tool,
        ToolApprovalItem,
        ToolErrorFormatterArgs,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
        ToolOutputGuardrail,
        ToolOutputGuardrailData,
        ToolOutputText,
        ToolsToFinalOutputResult,
        Usage,
        default_tool_error_function,
        get_current_trace,
    )

    from headway.frameworks._openai_model import WatchedModel, fields_of, said_in

__all__ = ["HeadwayAgent", "answer_unknown_tool", "stop_verdict"]

_FAILURE: Final = default_tool_error_function(RunContextWrapper(None), Exception())
"""A guardrail gets no error flag, only this text in place of the result."""
_SHOWN_TO_A_RUN: Final = ("model", "model_settings", "tool_use_behavior")
_UNWATCHED: Final = "the model is that of RunConfig, or the provider keeps the history"
_TURN_NOTE: Final = "headway_turn_v1"
"""A paused run has no id, but it saves its approvals. So the turn's id is kept as this made-up call's rejection."""


@dataclass
class HeadwayAgent(Agent[TContext]):
    """An `Agent` with a guard."""

    guard: Guard | None = field(default=None, kw_only=True)
    on_stop: OnStop = field(default="end", kw_only=True)

    def __post_init__(self) -> None:
        self._options = Options(self.guard, self.on_stop)
        self.guard = self._options.guard
        super().__post_init__()  # type: ignore[no-untyped-call]

    def __setattr__(self, name: str, value: Any) -> None:
        # A single slot, which the user may fill at any time, so ours wraps theirs.
        if name == "hooks" and not isinstance(value, _Hooks):
            value = _Hooks(value or AgentHooks())
        super().__setattr__(name, value)

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name not in _SHOWN_TO_A_RUN or (run := _current_run.get()) is None or run.agent is not self:
            return value
        if name == "model":
            return run.watched(value) if run.picks_model else value
        if name == "model_settings":  # The SDK has picked the model. Its default settings must go by the user's.
            run.picks_model = False
            return value
        # Ours shows only to a run that must end. Any callable here makes the SDK handle approvals differently.
        return run.end_at_its_tools if run.ends_at_its_tools else value

    async def get_all_tools(self, run_context: RunContextWrapper[TContext]) -> list[Tool]:
        tools = await super().get_all_tools(run_context)  # Unlike `self.tools`, these include MCP servers' tools.
        with self._options.shield:
            run = _runs.get(run_context)
            if run is None or run.turn.over or run.turn.id != (_noted_turn(run_context) or run.turn.id):
                run = _runs[run_context] = await _Run.start(self, run_context)
            await run.begin_step(self, tools)
            _current_run.set(run)
            return [run.guarded(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]
        return tools

    async def get_system_prompt(self, run_context: RunContextWrapper[TContext]) -> str | None:
        prompt = await super().get_system_prompt(run_context)
        if run := _runs.get(run_context):
            run.picks_model = True  # That is the SDK's next step.
        return prompt


def stop_verdict(result: RunResult | RunResultStreaming) -> Verdict | None:
    """The verdict that ended the turn, if one did, from a run's result, streamed or not."""
    run = _runs.get(result.context_wrapper)
    return run.turn.stop if run else None


async def answer_unknown_tool(args: ToolErrorFormatterArgs[Any]) -> str | None:
    """A `RunConfig.tool_error_formatter`, which is the only way to word the result of an unknown tool."""
    if args.kind == "tool_not_found" and (run := _runs.get(args.run_context)):
        if refusal := run.turn.refusal(args.call_id):
            return refusal
        if advice := await run.turn.record(args.call_id, args.default_message, error=True):
            return f"{args.default_message}\n\n{advice}"
    return None


class _Stopped(TurnStopped, AgentsException):
    """The SDK fills in `run_data` for exceptions of its own kind."""


class _LateAdvice(Struct):
    """For results that the SDK had already stored. It is added to each request, after a pause too."""

    by_call: dict[str, str] = {}


class _Run:
    """One call of the Runner. Its turn passes from agent to agent, and outlasts it if it pauses."""

    def __init__(self, agent: HeadwayAgent[Any], turn_id: str | None, usage: Usage) -> None:
        self.agent, self._usage = agent, usage
        self.turn = Turn(agent._options.guard, None, agent.name, turn_id)
        self.handed_to: object = None
        self.picks_model = False
        self._resumed = turn_id is not None
        self.request: list[Any] = []
        self.model: WatchedModel | None = None
        self._config: RunConfig | None = None
        """The SDK first shows it at a call of a function."""
        self._functions: dict[str, FunctionTool] = {}
        self._unrefusable: dict[str, Call] = {}
        self._late_advice = _LateAdvice()

    @classmethod
    async def start(cls, agent: HeadwayAgent[Any], context: RunContextWrapper[Any]) -> "_Run":
        run = cls(agent, noted := _noted_turn(context), context.usage)
        if noted:
            run._late_advice = (await run.turn.resume()).noted(_LateAdvice) or run._late_advice
        else:
            note = {"type": "custom_tool_call", "call_id": _note_id(context), "name": _TURN_NOTE, "input": ""}
            context.reject_tool(ToolApprovalItem(agent, note, _TURN_NOTE), rejection_message=run.turn.id)
        return run

    async def begin_step(self, agent: HeadwayAgent[Any], tools: list[Tool]) -> None:
        if self.handed_to is not None:
            before, self.turn = self.turn, Turn(agent._options.guard, None, None, self.turn.id)
            # An agent with no guard has worked in between, unless the handoff was to this one.
            await self.turn.take_over(before.step if self.handed_to is agent else None)
            if self.handed_to is agent:
                self.turn.stop = before.stop
        self.agent, self.handed_to, self.model = agent, None, None
        self._functions = {tool.qualified_name: tool for tool in tools if isinstance(tool, FunctionTool)}
        self._name()

    def _name(self) -> None:
        group = getattr(self._config, "group_id", None) or getattr(get_current_trace(), "group_id", None)
        self.turn.name(group, self.agent.name)

    def watched(self, model: str | Model | None) -> object:
        is_known = self._config.model is None if self._config else isinstance(model, Model)
        if self.model is None and is_known:
            found = model if isinstance(model, Model) else self._config.model_provider.get_model(model)  # type: ignore[union-attr]
            self.model = WatchedModel(found, self.turn, self._usage, self.raises)
        return self.model or model

    # Ending.

    @property
    def raises(self) -> bool:
        return self.agent.on_stop == "raise" or self.agent.output_type not in (None, str)

    @property
    def ends_at_its_tools(self) -> bool:
        """Otherwise our model gives the final message."""
        has_no_say = self.model is None or self.model.history_is_kept
        return self.turn.stop is not None and has_no_say and not (self.raises or self.turn.over)

    async def end_at_its_tools(self, _context: object, _results: object) -> ToolsToFinalOutputResult:
        self.agent._options.cannot_ask_again(_UNWATCHED)
        await self.turn.end()
        return ToolsToFinalOutputResult(True, self.turn.plain_ending().text)

    async def raise_if_stopped(self) -> None:
        if self.turn.stop and (self.raises or self.model is None):
            await self.turn.end()
            raise _Stopped(self.turn.stop, self.request)

    # Calls.

    async def check(self, context: RunContextWrapper[Any], output: list[Any]) -> None:
        handoffs = dict(
            (each.tool_name, each.agent_name)
            if isinstance(each, Handoff)
            else (Handoff.default_tool_name(each), each.name)
            for each in self.agent.handoffs
        )
        fields = list(map(fields_of, output))
        hosted = {each.get("call_id") for each in fields if wire.is_result(each)}
        self._unrefusable = {}
        for item, each in zip(output, fields, strict=True):
            if (found := wire.call_of(each)) is None or found.id in hosted:
                continue
            call = Call(found.id, found.tool, found.args)
            if call.tool in handoffs:  # It cannot be refused, and the history may be filtered before its result shows.
                await self._record(call.id, "Handed off.", unchecked=handoff(call, handoffs[call.tool]))
            elif each["type"] in ("computer_call", "local_shell_call"):
                self._unrefusable[call.id] = call
            elif each["type"] == "function_call":
                tool = self._functions.get(call.tool)
                if not self.turn.awaits(call.id):  # Our model has judged most.
                    await self.turn.check(call._replace(hints=hints_of(tool and tool.mcp_annotations)))
                if tool and tool.needs_approval:
                    self._reject_if_refused(context, item, call.id, tool.name)
            else:
                await self.turn.check(call)
                self._reject_if_refused(context, item, call.id, call.tool)

    def _reject_if_refused(self, context: RunContextWrapper[Any], item: Any, call_id: str, tool: str) -> None:
        if refusal := self.turn.refusal(call_id):
            context.reject_tool(ToolApprovalItem(self.agent, item, tool), rejection_message=refusal)

    async def settle(self, request: list[Any]) -> None:
        """Record the results that no guardrail of ours saw, such as rejections, and add late advice to the request."""
        for item in filter(wire.is_result, reversed(request)):
            call_id = item.get("call_id", "")
            if (call := self._unrefusable.pop(call_id, None)) or self.turn.awaits(call_id):
                outcome, failed = wire.outcome_of(item)
                # A function's result gets here if the call was rejected, or there is no such tool.
                failed = failed or item["type"] == "function_call_output"
                await self._record(call_id, outcome, error=failed, unchecked=call)
        if self._resumed and request[-1].get("role") == "user":  # A person wrote while the run was paused.
            await self.turn.chat.astart_turn(by="person")
            self.turn.stop = None
        self._resumed = False
        if self._late_advice.by_call:
            request[:] = [each for item in request for each in self._with_late_advice(item)]

    def _with_late_advice(self, item: dict[str, Any]) -> list[dict[str, Any]]:
        advice = self._late_advice.by_call.get(item.get("call_id", "")) if wire.is_result(item) else None
        if advice is None or advice in (wire.outcome_of(item)[0] or ""):
            return [item]
        # A screenshot has no room for text.
        return [advised] if wire.advise(advised := dict(item), advice) else [item, {"role": "user", "content": advice}]

    async def _record(self, call_id: str, outcome: object, **more: Any) -> None:
        if advice := await self.turn.record(call_id, outcome, **more):
            self._late_advice.by_call[call_id] = advice
            await self.turn.chat.anote(self._late_advice)

    def guarded(self, tool: FunctionTool) -> FunctionTool:
        async def advise(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
            with self.turn.shield:
                if (advised := await self._advised(tool, data)) is not None:
                    return ToolGuardrailFunctionOutput.reject_content(advised)
            return ToolGuardrailFunctionOutput.allow()

        guarded = copy(tool)
        # The first guardrail to replace a result is the last to run, so advice must not come before a redaction.
        guarded.tool_output_guardrails = [*(tool.tool_output_guardrails or ()), ToolOutputGuardrail(advise, "headway")]
        guarded.tool_input_guardrails = [
            ToolInputGuardrail(self._refuse, "headway"),
            *(tool.tool_input_guardrails or ()),
        ]
        return guarded

    def _refuse(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        self._config = data.context.run_config
        self._name()
        self.turn.enter(data.context.tool_call_id)
        refusal = self.turn.refusal(data.context.tool_call_id)
        return ToolGuardrailFunctionOutput.reject_content(refusal) if refusal else ToolGuardrailFunctionOutput.allow()

    async def _advised(self, tool: FunctionTool, data: ToolOutputGuardrailData) -> Any:
        call, output = data.context.tool_call, data.output
        if call is None or not self.turn.awaits(call.call_id):
            return None
        # Text is sent as it is. It may be the SDK's report of an error, which meets no schema.
        schema = None if isinstance(output, str) else tool.output_json_schema
        sent = ItemHelpers.tool_call_output_item(call, output, output_json_schema=schema)["output"]
        advice = await self.turn.record(call.call_id, sent, error=sent == _FAILURE)
        if advice is None:
            return None
        if isinstance(sent, str):
            return f"{sent}\n\n{advice}"
        return [*(output if isinstance(output, list | tuple) else [output]), ToolOutputText(text=advice)]


_runs: WeakKeyDictionary[RunContextWrapper[Any], _Run] = WeakKeyDictionary()
_current_run: ContextVar[_Run | None] = ContextVar("headway_run", default=None)


def _note_id(context: RunContextWrapper[Any]) -> str:
    """A tool may start a run with its own context, which has its caller's approvals."""
    return _TURN_NOTE + getattr(context, "tool_call_id", "")


def _noted_turn(context: RunContextWrapper[Any]) -> str | None:
    return context.get_rejection_message(_TURN_NOTE, _note_id(context))


class _Hooks(AgentHooks[Any]):
    def __init__(self, own: AgentHooks[Any]) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        """`agent.hooks.anything` still reaches the user's object."""
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]) -> None:
        if run := _runs.get(context):
            run.request = input_items
            with run.turn.shield:
                await run.settle(input_items)
            await run.raise_if_stopped()
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        await self._own.on_llm_end(context, agent, response)
        if run := _runs.get(context):
            if run.model is None:
                with run.turn.shield:
                    run.turn.start_step()
                    await run.turn.read((said := said_in(response)).pieces, calls=said.acts)
                    await run.turn.chat.aspent(said.tokens or 0)
            await run.raise_if_stopped()
            with run.turn.shield:
                await run.check(context, response.output)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        if (run := _current_run.get()) and run.agent is agent:  # This hook's context is not the run's.
            await run.turn.end()
        await self._own.on_end(context, agent, output)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        if run := _runs.get(context):
            run.handed_to = agent
        await self._own.on_handoff(context, agent=agent, source=source)

    async def on_start(self, *args: Any) -> None:
        await self._own.on_start(*args)

    async def on_tool_start(self, *args: Any) -> None:
        await self._own.on_tool_start(*args)

    async def on_tool_end(self, *args: Any) -> None:
        await self._own.on_tool_end(*args)
