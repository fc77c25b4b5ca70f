import json

from tests.scripted.apis import new_id, pieces, text_of
from tests.scripted.scripts import Request

_BUILT_IN = ("shell_call", "apply_patch_call", "computer_call")
"""A Call with one of these as its tool is sent as an item of that type, with its arguments as the item's fields."""
_CALLS = ("function_call", "custom_tool_call", *_BUILT_IN)


def read(body):
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    tools = [*(body.get("tools") or ()), *(tool for item in items for tool in item.get("tools", ()))]
    request = Request(body, [tool.get("name", tool["type"]) for tool in tools], [], [], [])
    for item in items:
        if item.get("type") in _CALLS:
            request.unanswered.append(item["call_id"])
        elif item.get("type", "").removesuffix("_output") in _CALLS:
            plain = item["type"] in ("function_call_output", "custom_tool_call_output")
            request.results.append(text_of(item["output"]) if plain else json.dumps(item.get("output")))
            request.unanswered = [id for id in request.unanswered if id != item["call_id"]]
        elif item.get("role") == "user":
            request.prompts.append(text_of(item["content"]))
    return request


def whole(reply, body):
    output = [_message(reply.text)] if reply.text else []
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "model": body["model"],
        "output": output + [_call(call) for call in reply.calls],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def stream(reply, body):
    for number, event in enumerate(_events(whole(reply, body), reply)):
        yield event | {"sequence_number": number}


def _events(response, reply):
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments", "input") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "message":
            part, place = item["content"][0], place | {"content_index": 0}
            yield {"type": "response.content_part.added", "part": part | {"text": ""}} | place
            for piece in pieces(part["text"], reply):
                yield {"type": "response.output_text.delta", "delta": piece, "logprobs": []} | place
        elif item["type"] == "function_call":
            for piece in pieces(item["arguments"], reply):
                yield {"type": "response.function_call_arguments.delta", "delta": piece} | place
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _message(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": new_id("msg_"), "role": "assistant", "status": "completed", "content": content}


def _call(call):
    item = {"call_id": call.id, "name": call.tool, "status": "completed"}
    if call.tool in _BUILT_IN:
        return {"type": call.tool, "id": new_id("item_"), "call_id": call.id, "status": "completed"} | call.args
    if call.freeform:
        return item | {"type": "custom_tool_call", "id": new_id("ctc_"), "input": call.raw_args}
    namespace, _, name = call.tool.rpartition(".")
    item |= {"namespace": namespace, "name": name} if namespace else {}
    return item | {"type": "function_call", "id": new_id("fc_"), "arguments": call.raw_args}
