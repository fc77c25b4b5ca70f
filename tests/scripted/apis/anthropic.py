import json
from itertools import groupby

from tests.scripted.apis import new_id, pieces, text_of
from tests.scripted.scripts import Request


def read(body):
    request = Request(body, [tool["name"] for tool in body.get("tools") or ()], [], [], [])
    waiting = []
    spoken = (message for message in body["messages"] if message["role"] != "system")
    for role, messages in groupby(spoken, lambda message: message["role"]):  # The API merges these.
        blocks = [block for message in messages for block in _blocks(message["content"])]
        results = {block["tool_use_id"]: block for block in blocks if block["type"] == "tool_result"}
        request.unanswered += [id for id in waiting if id not in results]
        request.results += [text_of(block.get("content")) for block in results.values()]
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if role == "user":
            request.prompts += [block["text"] for block in blocks if block["type"] == "text"]
    request.unanswered += waiting
    return request


def whole(reply, body):
    text = [{"type": "text", "text": reply.text}] if reply.text else []
    calls = [{"type": "tool_use", "id": call.id, "name": call.tool, "input": call.args} for call in reply.calls]
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": text + calls,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
    }


def stream(reply, body):
    message = whole(reply, body)
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, deltas = (
                {"text": ""},
                [{"type": "text_delta", "text": each} for each in pieces(block["text"], reply)],
            )
        else:
            raw = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": each} for each in pieces(raw, reply)],
            )
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.output_tokens}}
    yield {"type": "message_stop"}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
