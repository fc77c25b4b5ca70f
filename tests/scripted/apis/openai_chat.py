from tests.scripted.apis import new_id, pieces, text_of
from tests.scripted.scripts import Request


def read(body):
    request = Request(body, [tool["function"]["name"] for tool in body.get("tools") or ()], [], [], [])
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            request.results.append(text_of(message["content"]))
            waiting = [id for id in waiting if id != message["tool_call_id"]]
            continue
        request.unanswered += waiting
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
        if message["role"] == "user":
            request.prompts.append(text_of(message["content"]))
    request.unanswered += waiting
    return request


def whole(reply, body):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": call.raw_args}}
            for call in reply.calls
        ]
    reason = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def stream(reply, body):
    chunk = whole(reply, body) | {"object": "chat.completion.chunk"}
    (choice,), usage = chunk.pop("choices"), chunk.pop("usage")
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        call["index"] = index
    for delta in _deltas(choice["message"], reply) if reply.pace else [choice["message"]]:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield chunk | {"choices": [], "usage": usage}
    yield "[DONE]"


def _deltas(message, reply):
    yield {"role": "assistant"}
    for field in ("reasoning_content", "content"):
        yield from ({field: piece} for piece in pieces(message.get(field) or "", reply))
    for call in message.get("tool_calls", ()):
        yield {"tool_calls": [call | {"function": call["function"] | {"arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"], reply):
            yield {"tool_calls": [{"index": call["index"], "function": {"arguments": piece}}]}
