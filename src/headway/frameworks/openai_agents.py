"""OpenAI Agents SDK: `HeadwayAgent(name=..., tools=...)` in place of `Agent(...)`."""

from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from headway._core.verdict import Verdict
from headway._guard import Guard
from headway.frameworks._extras import needs_extra
from headway.frameworks._options import OnStop, Options
from headway.frameworks._shield import Shield
from headway.frameworks._stop import TurnStopped, final_text
from headway.frameworks._turn import Turn

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        AgentHooks,
        AgentsException,
        FunctionTool,
        Handoff,
        ItemHelpers,
        ModelResponse,
        RunContextWrapper,
        TContext,
        Tool,
        ToolErrorFormatterArgs,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
        ToolOutputGuardrail,
        ToolOutputGuardrailData,
        ToolOutputText,
        ToolsToFinalOutputResult,
        default_tool_error_function,
        get_current_trace,
    )
    from agents.result import RunResultBase

__all__ = ["HeadwayAgent", "answer_unknown_tool", "stop_verdict"]

_shield = Shield("the OpenAI Agents adapter")
_FAILURE = default_tool_error_function(RunContextWrapper(None), Exception())
"""A guardrail gets no error flag, only this text in place of the result."""


@dataclass
class HeadwayAgent(Agent[TContext]):
    """An `Agent` with a guard. The SDK has no one place for one: it takes the tools, the hooks and the ending."""

    guard: Guard | None = field(default=None, kw_only=True)
    on_stop: OnStop = field(default="end", kw_only=True)

    def __post_init__(self) -> None:
        self.guard = Options(self.guard, self.on_stop).guard
        super().__post_init__()  # type: ignore[no-untyped-call]

    def __setattr__(self, name: str, value: Any) -> None:
        # A single slot, which the user may fill at any time, so ours wraps theirs.
        if name == "hooks" and not isinstance(value, _Hooks):
            value = _Hooks(value or AgentHooks())
        super().__setattr__(name, value)

    def __getattribute__(self, name: str) -> Any:
        # Ours shows only to a run that must end. Any callable here makes the SDK handle approvals differently.
        if name == "tool_use_behavior" and (run := _current_run.get()) and run.agent is self and run.ends_plainly:
            return run.end_plainly
        return super().__getattribute__(name)

    async def get_all_tools(self, run_context: RunContextWrapper[TContext]) -> list[Tool]:
        tools = await super().get_all_tools(run_context)  # Unlike `self.tools`, these include MCP servers' tools.
        with _shield:
            run = await _run_of(run_context, self)
            _current_run.set(run)
            run.tool_names = {tool.qualified_name for tool in tools if isinstance(tool, FunctionTool)}
            return [run.guarded(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]
        return tools


def stop_verdict(result: RunResultBase) -> Verdict | None:
    """The verdict that ended the turn, if one did, from a run's result, streamed or not."""
    run = _runs.get(result.context_wrapper)
    return run.turn.stop if run else None


async def answer_unknown_tool(args: ToolErrorFormatterArgs[Any]) -> str | None:
    """A `RunConfig.tool_error_formatter`, which is the only way to word the result of an unknown tool."""
    with _shield:
        if args.kind == "tool_not_found" and (run := _runs.get(args.run_context)):
            if refusal := run.turn.refusal(args.call_id):
                return refusal
            if advice := await run.turn.record(args.call_id, args.default_message, error=True):
                return f"{args.default_message}\n\n{advice}"
    return None


class _Stopped(TurnStopped, AgentsException):
    """The SDK fills in `run_data` for exceptions of its own kind."""


class _Run:
    """The part of a run that one agent has, up to a handoff."""

    def __init__(self, agent: HeadwayAgent[Any]) -> None:
        self.agent = agent
        group = getattr(get_current_trace(), "group_id", None)
        self.turn = Turn(Options(agent.guard, agent.on_stop).guard, group, agent.name)
        self.tool_names: set[str] = set()
        self.unknown_calls: set[str] = set()
        self._over = False

    @property
    def ends_plainly(self) -> bool:
        """If a stop does not, `on_llm_start` raises."""
        plain = self.agent.on_stop == "end" and self.agent.output_type in (None, str)
        return plain and self.turn.stop is not None and not self._over

    async def end_plainly(self, _context: object, _results: object) -> ToolsToFinalOutputResult:
        assert self.turn.stop is not None
        await self.end()
        return ToolsToFinalOutputResult(True, final_text(self.turn.stop))

    async def end(self) -> None:
        self._over = True
        await self.turn.end()

    def guarded(self, tool: FunctionTool) -> FunctionTool:
        async def advise(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
            with _shield:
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
        if group := getattr(data.context.run_config, "group_id", None):  # With tracing off, no trace has it.
            self.turn.name_conversation(group)
        refusal = self.turn.refusal(data.context.tool_call_id)
        return ToolGuardrailFunctionOutput.reject_content(refusal) if refusal else ToolGuardrailFunctionOutput.allow()

    async def _advised(self, tool: FunctionTool, data: ToolOutputGuardrailData) -> Any:
        call, output = data.context.tool_call, data.output
        if call is None or not self.turn.awaits(call.call_id):
            return None
        sent = ItemHelpers.tool_call_output_item(call, output, output_json_schema=_schema_met(tool, output))["output"]
        advice = await self.turn.record(call.call_id, sent, error=sent == _FAILURE)
        if advice is None:
            return None
        if isinstance(sent, str):
            return f"{sent}\n\n{advice}"
        return [*(output if isinstance(output, list | tuple) else [output]), ToolOutputText(text=advice)]


def _schema_met(tool: FunctionTool, output: object) -> dict[str, Any] | None:
    """Text is sent as it is. It may be the SDK's report of an error, which meets no schema."""
    return None if isinstance(output, str) else tool.output_json_schema


_runs: WeakKeyDictionary[RunContextWrapper[Any], _Run] = WeakKeyDictionary()
_current_run: ContextVar[_Run | None] = ContextVar("headway_run", default=None)


async def _run_of(context: RunContextWrapper[Any], agent: HeadwayAgent[Any]) -> _Run:
    run = _runs.get(context)
    if run is None or (run.agent.name != agent.name and run.turn.stop is None):
        if run:
            await run.end()
        run = _runs[context] = _Run(agent)
    return run


class _Hooks(AgentHooks[Any]):
    def __init__(self, own: AgentHooks[Any]) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        """`agent.hooks.anything` still reaches the user's object."""
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]) -> None:
        if run := _runs.get(context):
            if run.turn.stop:
                await run.end()
                raise _Stopped(run.turn.stop, input_items)
            with _shield:  # Results that passed by our guardrail: the user's own replaced them, or no tool ran.
                for item in reversed(input_items):
                    if item.get("type") == "function_call_output" and run.turn.awaits(item["call_id"]):
                        await run.turn.record(
                            item["call_id"], item["output"], error=item["call_id"] in run.unknown_calls
                        )
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        await self._own.on_llm_end(context, agent, response)
        with _shield:
            if (run := _runs.get(context)) is None:
                return
            calls = _calls_in(response, agent)
            run.unknown_calls = {call_id for call_id, tool, _ in calls if tool not in run.tool_names}
            await run.turn.check_step(calls)
            if not calls:  # A final answer or a handoff. `on_end` gets another context object, and tells no run.
                await run.turn.end()

    async def on_start(self, *args: Any) -> None:
        await self._own.on_start(*args)

    async def on_end(self, *args: Any) -> None:
        await self._own.on_end(*args)

    async def on_handoff(self, *args: Any, **kwargs: Any) -> None:
        await self._own.on_handoff(*args, **kwargs)

    async def on_tool_start(self, *args: Any) -> None:
        await self._own.on_tool_start(*args)

    async def on_tool_end(self, *args: Any) -> None:
        await self._own.on_tool_end(*args)


def _calls_in(response: ModelResponse, agent: Agent[Any]) -> list[tuple[str, str, object]]:
    """The function calls that the model made itself. A handoff cannot be refused, so it is not judged."""
    handoffs = {
        each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each) for each in agent.handoffs
    }
    return [
        (item.call_id, f"{item.namespace}.{item.name}" if item.namespace else item.name, item.arguments)
        for item in response.output
        if item.type == "function_call" and item.name not in handoffs and getattr(item.caller, "type", "") != "program"
    ]
