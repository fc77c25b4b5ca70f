"""The end-to-end tests lean on the model's strictness, so that is tested."""

import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from tests.scripted import Call, ScriptedModel


def chat(prompt, answered):
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "tool_calls": [{"id": "a"}]}]
    messages += [{"role": "tool", "tool_call_id": "a", "content": "out"}] * answered
    return "/v1/chat/completions", {"model": "m", "messages": messages, "tools": [{"function": {"name": "ls"}}]}


def responses(prompt, answered):
    items = [{"role": "user", "content": prompt}, {"type": "function_call", "call_id": "a"}]
    items += [{"type": "function_call_output", "call_id": "a", "output": "out"}] * answered
    return "/v1/responses", {"model": "m", "input": items, "tools": [{"type": "function", "name": "ls"}]}


def anthropic(prompt, answered):
    results = [{"type": "tool_result", "tool_use_id": "a", "content": "out"}] * answered
    messages = [
        {"role": "user", "content": prompt},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a"}]},
        {"role": "user", "content": results or "Go on."},
    ]
    return "/v1/messages?beta=true", {"model": "m", "messages": messages, "tools": [{"name": "ls"}]}


def gemini(prompt, answered):
    contents = [{"parts": [{"text": prompt}]}, {"role": "model", "parts": [{"functionCall": {"name": "ls"}}]}]
    contents += [{"parts": [{"functionResponse": {"name": "ls", "response": {"output": "out"}}}]}] * answered
    tools = [{"functionDeclarations": [{"name": "ls"}]}]
    return "/v1beta/models/m:generateContent", {"contents": contents, "tools": tools}


def post(model, path, body):
    with urlopen(model.url + path, json.dumps(body).encode()) as response:
        return response.read().decode()


every_api = pytest.mark.parametrize("api", [chat, responses, anthropic, gemini])


@every_api
def test_conversations_follow_their_own_scripts(api):
    with ScriptedModel() as model:
        first, second = model.script(Call("first_tool"), "the end"), model.script(Call("second_tool"))
        assert "first_tool" in post(model, *api(first.prompt, answered=True))
        assert "second_tool" in post(model, *api(second.prompt, answered=True))
        assert "the end" in post(model, *api(first.prompt, answered=True))
    assert (len(first.requests), first.results) == (2, ["out"])


@every_api
def test_a_call_with_no_result_is_rejected(api):
    with ScriptedModel() as model, pytest.raises(HTTPError, match="400"):
        post(model, *api(model.script().prompt, answered=False))
    assert len(model.rejected) == 1
