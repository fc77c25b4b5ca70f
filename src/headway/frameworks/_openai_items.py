"""The OpenAI Agents SDK's items and stream events: the calls, results and text in them, and our own reply."""

from collections.abc import Iterator
from typing import Any, Final

from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseOutputMessage,
    ResponseOutputText,
    ResponseTextDeltaEvent,
)

from headway.frameworks._turn import Call, Piece

_DELTAS: Final[dict[str, Any]] = {
    "response.output_text.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "arguments",
}


def fields_of(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else item.model_dump(exclude_none=True, warnings=False)


def call_in(item: dict[str, Any]) -> Call | None:
    """The call that an item makes, if the model made it itself and it is of a kind that runs on this side."""
    if item.get("caller", {}).get("type") == "program":
        return None
    name = ".".join(item[key] for key in ("namespace", "name") if item.get(key))
    match item["type"]:
        case "function_call":
            return Call(item["call_id"], name, item["arguments"])
        case "custom_tool_call":
            return Call(item["call_id"], name, {"input": item["input"]})
        case "shell_call":
            return Call(item["call_id"], "shell", {"command": "\n".join(item["action"]["commands"])})
        case "local_shell_call":
            return Call(item["call_id"], "local_shell", item["action"])
        case "apply_patch_call":
            return Call(item["call_id"], "apply_patch", item.get("operation") or item["operations"])
        case "computer_call":
            *earlier, action = item.get("actions") or [item["action"]]
            args = {"action" if key == "type" else key: value for key, value in action.items()}
            return Call(item["call_id"], "computer", args | ({"after": earlier} if earlier else {}))
    return None


def is_result(item: dict[str, Any]) -> bool:
    return str(item.get("type")).endswith("_call_output") and "call_id" in item


def outcome_in(item: dict[str, Any]) -> tuple[object, bool]:
    """A result as the model reads it, and whether it is a failure."""
    if item["type"] != "shell_call_output":
        return item.get("output", ""), item.get("status") == "failed"
    text = "\n".join(each[stream] for each in item["output"] for stream in ("stdout", "stderr") if each[stream])
    return text, any(each["outcome"].get("exit_code") != 0 for each in item["output"])


def advised(item: dict[str, Any], advice: str) -> list[dict[str, Any]]:
    """The items to send in place of a result, so that the model reads the advice."""
    output = item.get("output", "")
    if item["type"] == "computer_call_output":  # A screenshot, with no room for text.
        return [item, {"role": "user", "content": advice}]
    if item["type"] == "shell_call_output":
        *earlier, last = output or [{"stdout": "", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
        output = [*earlier, last | {"stderr": f"{last['stderr']}\n\n{advice}"}]
    elif isinstance(output, str):
        output = output if output.endswith(advice) else f"{output}\n\n{advice}"
    elif not any(block.get("text") == advice for block in output):
        output = [*output, {"type": "input_text", "text": advice}]
    return [item | {"output": output}]


def pieces_in(items: list[dict[str, Any]]) -> Iterator[Piece]:
    for item in items:
        if item["type"] in ("message", "reasoning"):
            for part in (*item.get("summary", ()), *item.get("content", ())):
                yield part.get("text", ""), "text" if item["type"] == "message" else "reasoning"
        elif item["type"] in ("function_call", "custom_tool_call"):
            yield item.get("arguments") or item.get("input", ""), "arguments"


def pieces_streamed(event: Any) -> Iterator[Piece]:
    if kind := _DELTAS.get(event.type):
        yield event.delta, kind


def is_reply(items: list[dict[str, Any]]) -> bool:
    """Whether a response made no call of any kind."""
    return all(item["type"] in ("message", "reasoning") for item in items)


def message(text: str) -> ResponseOutputMessage:
    """The SDK leaves this id out when it sends the message back, as the provider would not know it."""
    content = ResponseOutputText(type="output_text", text=text, annotations=[])
    return ResponseOutputMessage(
        id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[content]
    )


def streamed(text: str) -> list[Any]:
    """The events of a response that holds this text alone."""
    response = Response.model_construct(id=FAKE_RESPONSES_ID, status="completed", output=[message(text)])
    delta = ResponseTextDeltaEvent(
        type="response.output_text.delta",
        delta=text,
        item_id=FAKE_RESPONSES_ID,
        output_index=0,
        content_index=0,
        logprobs=[],
        sequence_number=0,
    )
    return [delta, ResponseCompletedEvent(type="response.completed", response=response, sequence_number=1)]
