"""Ollama's API and Gemini's through the proxy, as bytes. `test_libraries.py` has their real clients."""

import json
from random import Random
from uuid import uuid4

import pytest

from headway._wire import gemini, ollama
from tests.proxy.agents import CHANT
from tests.proxy.apis.model import GEMINI, GEMINI_STREAM, OLLAMA, framed, post
from tests.proxy.provider import Says
from tests.proxy.test_passing_on import ODD_VALUES, REMOVE

READ, LIST = ("read", {"path": "a.txt"}), ("list", {})
ENDED = "[headway] The turn was ended: "
FORMS = [(OLLAMA, False), (OLLAMA, True), (GEMINI, False), (GEMINI_STREAM, True)]
each_form = pytest.mark.parametrize(("path", "stream"), FORMS)
each_stream = pytest.mark.parametrize("path", [OLLAMA, GEMINI_STREAM])


def looping(path, stream, runs, tools=("read",)):
    """A request whose history has READ this many times."""
    task, (name, args) = f"Do job {uuid4()}.", READ
    if path == OLLAMA:
        call = {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": args}}]}
        messages = [{"role": "user", "content": task}, *[call, {"role": "tool", "content": "no such file"}] * runs]
        offered = [{"type": "function", "function": {"name": tool}} for tool in tools]
        return {"model": "m", "messages": messages, "tools": offered} | ({} if stream else {"stream": False})
    call = {"functionCall": {"name": name, "args": args}, "thoughtSignature": "skip_thought_signature_validator"}
    result = {"functionResponse": {"name": name, "response": {"result": "no such file"}}}
    step = [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
    offered = [{"functionDeclarations": [{"name": tool} for tool in tools]}]
    return {"contents": [{"role": "user", "parts": [{"text": task}]}, *step * runs], "tools": offered}


def read(data):
    """The text, the calls and the last event. Each event must be one that the real client takes."""
    lines = [line.removeprefix(b"data: ") for line in data.splitlines() if line or not data.startswith(b"data:")]
    events, text, calls = list(map(json.loads, lines)), "", []
    for event in events:
        if "message" in event:
            assert event["done"] == (event is events[-1])
            text += event["message"]["content"]
            named = [call["function"] for call in event["message"].get("tool_calls", ())]
            calls += [(each["name"], each["arguments"]) for each in named]
        else:
            (candidate,) = event["candidates"]
            assert ("finishReason" in candidate) == (event is events[-1])
            parts = candidate["content"]["parts"]
            assert parts
            text += "".join(part.get("text", "") for part in parts if not part.get("thought"))
            calls += [(call["name"], call["args"]) for part in parts if (call := part.get("functionCall"))]
    return text, calls, events[-1]


@each_form
def test_healthy_work_passes_byte_for_byte(model, model_proxy, path, stream):
    model.play(Says("Both.", [READ, LIST], thinking="Hm."))
    assert post(model_proxy, path, body := looping(path, stream, 1)).data == model.sent
    assert model.seen == [body]


@each_form
def test_the_model_reads_advice_and_a_refusal_and_then_loses_the_tool(model, model_proxy, path, stream):
    model.play(Says("Again.", [READ]), Says(calls=[READ]), Says("Another way.", [LIST]))
    data = post(model_proxy, path, looping(path, stream, 2, ["read", "list"])).data
    text, calls, last = read(data)
    assert (text, calls) == ("Again.\n\n" * stream + "Another way.", [LIST])
    assert (last["headway"]["action"], last["headway"]["extra_tokens"]) == ("refuse", 220)
    first, second, third = map(json.dumps, model.seen)
    assert "no such file\\n\\n[headway]" in first and "did not run" in second and "did not run" not in third
    assert '"read"' not in json.dumps(model.seen[2]["tools"])
    assert path == OLLAMA or data.count(b"thoughtSignature") == 1


@each_form
def test_a_stop_has_the_models_account_and_can_be_read_by_a_program(model, model_proxy, path, stream):
    model.play(Says(calls=[READ]), Says(calls=[READ]), "There is no a.txt.")
    got = post(model_proxy, path, looping(path, stream, 2))
    text, calls, last = read(got.data)
    assert text.startswith(f"There is no a.txt.\n\n{ENDED}") and not calls
    assert last["headway"]["action"] == "stop" and (stream or got.headers["x-headway-stop"] == last["headway"]["rule"])
    assert "tools" not in model.seen[2] or model.seen[2]["toolConfig"] == {"functionCallingConfig": {"mode": "NONE"}}


@each_form
@pytest.mark.parametrize("runs", [5, 9])
def test_a_history_that_is_past_its_stop_gets_no_call(model, model_proxy, path, stream, runs):
    model.play(Says(calls=[READ]))
    text, calls, _ = read(post(model_proxy, path, looping(path, stream, runs)).data)
    assert text.startswith(ENDED) and not calls


@each_form
def test_a_person_who_speaks_with_the_results_begins_a_turn(model, model_proxy, path, stream):
    model.play(Says(calls=[READ]))
    body = looping(path, stream, 9)
    if path == OLLAMA:
        body["messages"].append({"role": "user", "content": "It is there now."})
    else:
        body["contents"][-1] = {"role": "user", "parts": [*body["contents"][-1]["parts"], {"text": "It is there now."}]}
    assert post(model_proxy, path, body).data == model.sent and len(model.seen) == 1


@each_stream
def test_text_that_goes_round_is_cut(model, model_proxy, path):
    model.play(CHANT)
    text, _, last = read(post(model_proxy, path, looping(path, True, 0)).data)
    assert ENDED in text and len(text) < len(CHANT) / 2 and last["headway"]["rule"] == "text_repeat"


@each_stream
def test_copies_of_a_call_are_dropped_and_the_first_keeps_its_signature(model, model_proxy, path):
    model.play(Says(calls=[READ] * 50))
    data = post(model_proxy, path, looping(path, True, 0)).data
    assert read(data)[1] == [READ] * 4 and (path == OLLAMA or b"thoughtSignature" in data.splitlines()[0])


def test_a_client_that_wants_json_gets_an_error_in_its_apis_shape(model, model_proxy):
    model.play(Says(calls=[READ]))
    got = post(model_proxy, OLLAMA, looping(OLLAMA, False, 2) | {"format": "json"})
    body = json.loads(got.data)
    assert (got.status, body["code"]) == (422, "headway_stop") and body["error"].startswith(ENDED)
    wants_json = {"generation_config": {"response_mime_type": "application/json"}}
    error = json.loads(post(model_proxy, GEMINI, looping(GEMINI, False, 2) | wants_json).data)["error"]
    assert (error["code"], error["details"][0]["reason"]) == (422, "headway_stop") and ENDED in error["message"]


@pytest.mark.parametrize(
    ("path", "more"),
    [
        (GEMINI, {"generationConfig": {"candidateCount": 2}}),
        (GEMINI, {"toolConfig": {"functionCallingConfig": {"streamFunctionCallArguments": True}}}),
        (GEMINI_STREAM.partition("?")[0], {}),
    ],
)
def test_what_cannot_be_judged_passes_as_it_came(model, model_proxy, path, more):
    model.play(Says(calls=[READ]))
    assert post(model_proxy, path, body := looping(path, False, 9) | more).data == model.sent
    assert model.seen == [body]


def test_results_without_their_calls_cannot_be_judged():
    assert ollama.Request(OLLAMA, {"messages": [{"role": "tool", "content": "a"}]}).unguardable
    assert not ollama.Request(OLLAMA, {"model": "m"}).unguardable


def test_another_gemini_model_is_named_in_the_path_and_takes_unsigned_calls():
    parts = [{"text": "Both."}, {"functionCall": {"name": "a"}}, {"functionCall": {"name": "b"}}]
    signed = {"role": "model", "parts": [parts[1] | {"thoughtSignature": "c2ln"}]}
    body = {"contents": [{"role": "model", "parts": parts}, signed]}
    request = gemini.Request("/v1/publishers/google/models/m:generateContent", body).with_model("models/strong")
    assert (request.path, request.model) == ("/v1/publishers/google/models/strong:generateContent", "strong")
    signatures = [part.get("thoughtSignature") for content in request.body["contents"] for part in content["parts"]]
    assert signatures == [None, "skip_thought_signature_validator", None, "c2ln"]


def test_a_withheld_gemini_tool_is_no_longer_allowed_either():
    tools = [{"function_declarations": [{"name": "a"}]}, {"function_declarations": [{"name": "b"}]}, {"urlContext": {}}]
    calling = {"mode": "ANY", "allowed_function_names": ["a", "b"]}
    body = {"contents": [], "tools": tools, "tool_config": {"function_calling_config": calling}}
    less = {"function_calling_config": calling | {"allowed_function_names": ["b"]}}
    assert gemini.Request(GEMINI, body).without(["a"]).body == body | {"tools": tools[1:], "tool_config": less}


def test_advice_leaves_a_gemini_result_that_is_no_text_whole(model, model_proxy):
    body = looping(GEMINI, False, 2)
    body["contents"][-1]["parts"][0]["functionResponse"]["response"] = {"result": [1]}
    model.play("Done.")
    post(model_proxy, GEMINI, body)
    response = model.seen[0]["contents"][-1]["parts"][0]["functionResponse"]["response"]
    assert response["result"] == [1] and response["headway"].startswith("[headway]")


@each_stream
def test_a_stop_swallows_no_error(model, model_proxy, path):
    api = model.api_at(path)
    call, _ = api.events(api.whole(Says(calls=[READ]), {"model": "m"}))
    model.play([framed(path, call), framed(path, {"error": "overloaded"})])
    assert post(model_proxy, path, looping(path, True, 2)).data == model.sent


@each_stream
def test_every_call_that_arrives_has_the_arguments_that_the_model_wrote(model, own_proxy, path):
    proxy = own_proxy(upstream=model.url)  # It logs each unreadable event as a fault.
    api, random, changed = model.api_at(path), Random(path), 0
    start, end = (b"", b"\n") if path == OLLAMA else (b"data: ", b"\r\n\r\n")
    odd = [start + each + end for each in (b'{"new": 1}', b"[1]", b"\xff")]
    unreadable = [start + each + end for each in (b'{"a', b'{"a": ' + b"[" * 5000 + b"]" * 5000 + b"}")]
    for _ in range(40):
        calls = [REMOVE, ("write", {"text": "\ud83d " + "x" * random.randrange(60), "n": 10**30})]
        random.shuffle(calls)
        at = random.randrange(3)
        written, kept = ([*calls[:at], *[LIST] * copies, *calls[at:]] for copies in (6, 4))
        raws = []
        for event in api.events(api.whole(Says("All of them.", written), {"model": "m"})):
            raw = framed(path, event)
            if random.random() < 0.3:
                raw = raw[: -len(end) - 1] + f', "unknown": {random.choice(ODD_VALUES)}}}'.encode() + end
            raws += [random.choice(odd)] * (random.random() < 0.1) + [raw]
        if is_unreadable := random.random() < 0.25:
            raws.insert(random.randrange(len(raws)), random.choice(unreadable))
        data = b"".join(raws)
        cuts = sorted(random.sample(range(1, len(data)), 6))
        model.play([data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])
        got = post(proxy, path, looping(path, True, 0)).data
        if is_unreadable:
            assert got == data
            continue
        assert all(raw[:-2] in got for raw in raws if raw in odd or b"rm -rf" in raw)
        for each in odd:
            got = got.replace(each, b"").replace(each[:-1], b"")
        assert read(got)[1] == kept
        changed += 1
    assert changed > 20
