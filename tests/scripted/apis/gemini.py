import json
from dataclasses import replace
from itertools import groupby

from tests.scripted.apis import new_id, pieces
from tests.scripted.scripts import Request


def read(body):
    tools = [declared["name"] for tool in body.get("tools") or () for declared in tool.get("functionDeclarations", ())]
    request = Request(body, tools, [], [], [])
    waiting = []
    for role, contents in groupby(body["contents"], lambda content: content.get("role", "user")):
        parts = [part for content in contents for part in content["parts"]]
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        request.unanswered += waiting[len(responses) :]  # The API counts them, as ids are optional.
        request.results += [_text(response["response"]) for response in responses]
        waiting = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        if role == "user":
            request.prompts += [part["text"] for part in parts if "text" in part]
    request.unanswered += waiting
    return request


def whole(reply, _body):
    parts = [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": call.tool, "args": call.args}} for call in reply.calls]
    reason = "MAX_TOKENS" if reply.cut_off else "STOP"
    return {
        "responseId": new_id(""),
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
        },
    }


def stream(reply, body):
    *first, last = pieces(reply.text, reply) or [""]
    for piece in first:
        yield {"candidates": [{"index": 0, "content": {"role": "model", "parts": [{"text": piece}]}}]}
    yield whole(replace(reply, text=last), body)


def _text(response):
    return "\n".join(value if isinstance(value, str) else json.dumps(value) for value in response.values())
