"""What a span means, by the GenAI or the OpenInference conventions."""

from typing import Any, Final, Literal

from msgspec import Struct

from headway._transcripts.interface import Row
from headway._transcripts.langchain import unwrapped
from headway._transcripts.otel.envelopes import RawSpan
from headway._transcripts.otel.messages import chat_messages
from headway._wire.fields import decoded, first_of, keyword, label, text_of, total, words_in

Kind = Literal["agent", "model", "tool", "other"]

_KINDS: Final[dict[str, Kind]] = {
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "call_llm"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
# After each convention's own name come those of Pydantic AI, any-agent and Google's ADK.
_ARGUMENTS: Final = (
    *("gen_ai.tool.call.arguments", "input.value"),
    *("tool_arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args"),
)
_RESULT: Final = (
    *("gen_ai.tool.call.result", "output.value"),
    *("tool_response", "gen_ai.output", "gcp.vertex.agent.tool_response"),
)
_REDACTED: Final = ("__REDACTED__", "[REDACTED]")


class Use(Struct):
    """A tool call. What is not recorded is None."""

    id: str | None
    tool: str
    args: object
    result: object = None
    failed: bool = False


class Span(Struct, eq=False):
    """All that is kept of a span."""

    id: str
    parent: str | None
    kind: Kind
    name: str
    start: float
    end: float
    conversation: str | None
    uses: list[Use] = []
    """The call that a tool span ran, or those that a model asked for."""
    answers: dict[str | None, object] = {}
    """The results that a model had just been given, by call id."""
    prompted: bool = False
    """It had just been given a user's message."""
    text: str = ""
    reasoning: str = ""
    tokens: int | None = None
    hides_calls: bool = False
    """The model asked for calls, which are not recorded."""


def span_of(raw: RawSpan) -> Span:
    attributes = _dotted(raw.attributes)
    kind = _kind(attributes)
    name = label(first_of(attributes, "gen_ai.agent.name", "agent.name")) if kind == "agent" else None
    conversation = label(first_of(attributes, "gen_ai.conversation.id", "session.id"))
    span = Span(raw.id, raw.parent, kind, name or raw.name, raw.start, raw.end, conversation)
    if kind == "tool":
        span.uses = [_use(raw, attributes)]
        span.name = span.uses[0].tool
    elif kind == "model":
        _add_response(span, raw, attributes)
    return span


def exchange_of(raw: RawSpan) -> tuple[list[Row], list[Row]]:
    """A model span's input and output, as OpenAI chat messages."""
    attributes = _dotted(raw.attributes) | raw.events.get("gen_ai.client.inference.operation.details", {})
    return chat_messages(attributes, "input"), chat_messages(attributes, "output")


def _dotted(attributes: Row) -> Row:
    """Phoenix nests the names that have dots. Arguments and results stay whole."""
    flat: Row = {}
    pending = list(attributes.items())
    for key, value in pending:
        flat[key] = value
        if isinstance(value, dict) and key not in _ARGUMENTS and key not in _RESULT:
            pending += ((f"{key}.{name}", inner) for name, inner in value.items())
        elif isinstance(value, list) and key.startswith("llm."):
            pending += ((f"{key}.{index}", inner) for index, inner in enumerate(value))
    return flat


def _kind(attributes: Row) -> Kind:
    if attributes.get("gen_ai.tool.name") == "(merged tools)":  # ADK's summary of calls that have their own spans.
        return "other"
    for key in ("gen_ai.operation.name", "openinference.span.kind"):
        if kind := _KINDS.get(keyword(attributes.get(key))):
            return kind
    return "tool" if "gen_ai.tool.name" in attributes else "other"


def _use(raw: RawSpan, attributes: Row) -> Use:
    # Before the conventions had attributes for them, Strands put the arguments and the result in events.
    args = _recorded(first_of(attributes, *_ARGUMENTS), raw.events.get("gen_ai.tool.message", {}).get("content"))
    result = _recorded(first_of(attributes, *_RESULT), raw.events.get("gen_ai.choice", {}).get("message"))
    if args == attributes.get("gcp.vertex.agent.tool_response") == "{}":  # ADK, told to record no content.
        args = result = None
    failed = raw.failed or "error.type" in attributes
    if failed and result is None:
        exception = raw.events.get("exception", {}).get("exception.message")
        result = exception or raw.status_message or attributes.get("error.type") or ""
    if args is None and result is not None and not failed and attributes.get("input.value") not in _REDACTED:
        args = {}
    result, refused = _out_of_message(result)
    tool = label(first_of(attributes, "gen_ai.tool.name", "tool.name")) or raw.name.removeprefix("execute_tool ")
    id = label(first_of(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id"))
    return Use(id, tool, _as_the_model_gave(decoded(args)), result, failed or refused)


def _recorded(*values: object) -> object:
    return next((value for value in values if value is not None and value not in _REDACTED), None)


def _as_the_model_gave(args: Any) -> object:
    """smolagents records the Python call."""
    if isinstance(args, dict) and "sanitize_inputs_outputs" in args and isinstance(args.get("kwargs"), dict):
        return {"args": args["args"], **args["kwargs"]} if args.get("args") else args["kwargs"]
    return args


def _out_of_message(result: object) -> tuple[object, bool]:
    """LangChain records its whole ToolMessage, whose call id would make every result a new one."""
    if isinstance(result, str) and result.startswith('[{"text"'):  # And Strands its content blocks.
        return text_of(decoded(result)), False
    message = decoded(result) if isinstance(result, str) and '"tool_call_id"' in result else result
    if isinstance(message, dict):
        kind, fields = unwrapped(message)
        if kind == "tool" and "tool_call_id" in fields:
            return text_of(fields.get("content")), fields.get("status") == "error"
    return result, False


def _add_response(span: Span, raw: RawSpan, attributes: Row) -> None:
    given, made = exchange_of(raw)
    for message in reversed(given):
        if message["role"] != "tool":
            break
        span.answers[label(message["tool_call_id"])] = message["content"]
    span.prompted = bool(given) and given[-1]["role"] == "user"
    for call in (call for message in made for call in message.get("tool_calls", ())):
        span.uses.append(Use(label(call["id"]), label(call["name"]) or "", _recorded(decoded(call["arguments"]))))
    span.text = "".join(words_in(message["content"]) for message in made)
    span.reasoning = "".join(message.get("reasoning", "") for message in made)
    span.hides_calls = not span.uses and "tool" in str(attributes.get("gen_ai.response.finish_reasons"))
    span.tokens = total(
        first_of(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        first_of(
            attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"
        ),
    ) or total(attributes.get("llm.token_count.total"))
