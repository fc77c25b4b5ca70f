"""What the proxy does not understand it forwards as it came, and it changes only what it has a quarrel with."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random
from uuid import uuid4

import pytest

from tests import needs
from tests.proxy.agents import CHANT, LOOP, NO_ASKING, READ, WITH_HISTORY, ChatAgent
from tests.proxy.provider import Says
from tests.proxy.provider_apis import Chat, Messages, Responses
from tests.proxy.test_server import CHAT, read_until, sending
from tests.stores.servers import until

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
APIS = {CHAT: Chat(), MESSAGES: Messages(), RESPONSES: Responses()}
STREAM = {"Content-Type": "text/event-stream"}
REMOVE = ("bash", {"command": "rm -rf 'data/tmp-cache/of-the-build/é😀'"})
each_path = pytest.mark.parametrize("path", APIS)


def looping(path, runs, result="no such file"):
    """A request whose history has READ this many times."""
    history = [{"role": "user", "content": "Do the job."}]
    for id in (uuid4().hex for _ in range(runs)):
        named = {"name": "read", "arguments": '{"path": "a.txt"}'}
        if path == CHAT:
            history.append({"role": "assistant", "tool_calls": [{"id": id, "function": named}]})
            history.append({"role": "tool", "tool_call_id": id, "content": result})
        elif path == RESPONSES:
            history.append({"type": "function_call", "call_id": id, **named})
            history.append({"type": "function_call_output", "call_id": id, "output": result})
        else:
            call = {"type": "tool_use", "id": id, "name": "read", "input": {"path": "a.txt"}}
            history.append({"role": "assistant", "content": [call]})
            history.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]})
    body = {"model": "m", "tools": [{}], "stream": True, "store": False}
    return body | {"input" if path == RESPONSES else "messages": history}


def post(proxy, path, body):
    with sending(proxy, path, json.dumps(body).encode(), {"x-api-key": uuid4().hex}) as response:
        return response.read()


def events_for(path, says):
    return list(APIS[path].events(APIS[path].whole(says, looping(path, 0))))


def framed(event):
    return (
        event if isinstance(event, bytes) else f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
    )


def relayed(provider, proxy, path, runs, events):
    provider.play(Says(raw=(200, STREAM, b"".join(map(framed, events)))))
    return post(proxy, path, looping(path, runs))


def events_in(data):
    lines = (line[5:].strip() for line in data.split(b"\n") if line.startswith(b"data:"))
    return [json.loads(line) for line in lines if line.startswith(b"{") and b"UNREADABLE" not in line]


def calls_in(data):
    """Each call's name and arguments, as a client puts them together from the pieces."""
    calls = {}
    for event in events_in(data):
        pieces = [each for choice in event.get("choices", ()) for each in choice["delta"].get("tool_calls", ())]
        pieces = [(each["index"], each["function"].get("name"), each["function"]["arguments"]) for each in pieces]
        if (opened := event.get("content_block") or event.get("item")) and "name" in opened:
            pieces = [(event.get("index", event.get("output_index")), opened["name"], "")]
        elif event.get("type") == "response.function_call_arguments.delta":
            pieces = [(event["output_index"], None, event["delta"])]
        elif event.get("type") == "content_block_delta" and "partial_json" in event["delta"]:
            pieces = [(event["index"], None, event["delta"]["partial_json"])]
        for index, name, text in pieces:
            calls.setdefault(index, [name, ""])[1] += text
    return [(name, json.loads(text)) for name, text in calls.values()]


ODD_VALUES = ["-Infinity", "NaN", '"\\ud83d"', "1e999", "1" + "0" * 40, "0.12345678901234567890123", '{"a": [null]}']
ODD_EVENTS = [b": hello\n\n", b"event: new\ndata: \xff\n\n", b'data: {"type": "new"}\n\n', b"data: [1]\n\n"]
UNREADABLE = [b'data: {"UNREADABLE\n\n', b'data: {"UNREADABLE": ' + b"[" * 5000 + b"]" * 5000 + b"}\n\n"]


@each_path
def test_every_call_that_arrives_has_the_arguments_that_the_model_wrote(provider, own_proxy, path):
    proxy, random, refusals = own_proxy("--refuse", "always", policy=NO_ASKING), Random(path), 0
    for _ in range(40):
        calls = [REMOVE, ("write", {"text": "\ud83d " + "x" * random.randrange(60), "n": 10**30})]
        random.shuffle(calls)
        raws = []
        for event in events_for(path, Says("All three.", [*READ.calls, *calls])):
            raw = framed(event)
            if event != "[DONE]" and random.random() < 0.3:
                raw = raw[:-3] + f', "unknown": {random.choice(ODD_VALUES)}}}\n\n'.encode()
            raws += [random.choice(ODD_EVENTS)] * (random.random() < 0.1) + [raw]
        if is_unreadable := random.random() < 0.25:
            raws.insert(random.randrange(len(raws)), random.choice(UNREADABLE))
        data = b"".join(raws)
        cuts = sorted(random.sample(range(1, len(data)), 6))
        provider.play(Says(raw=(200, STREAM, [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])))
        got = post(proxy, path, looping(path, 2))
        if is_unreadable:
            assert got == data
            continue
        refused, *arrived = calls_in(got)
        assert (refused[0], arrived) == ("headway_refused", calls)
        assert all(raw in got for raw in raws if raw in ODD_EVENTS or b"rm -rf" in raw[:200])
        refusals += 1
    assert refusals > 20


@each_path
def test_so_has_every_call_of_a_second_attempt(provider, proxy, path):
    random = Random(path)
    for _ in range(15):
        calls = [REMOVE, ("write", {"text": "\ud83d " + "x" * random.randrange(60), "n": 10**30})]
        random.shuffle(calls)
        attempts = []
        for says in (replace(READ, text="Once more."), Says("Both.", calls)):
            raws = []
            for raw in map(framed, events_for(path, says)):
                if b"[DONE]" not in raw and random.random() < 0.3:
                    raw = raw[:-3] + f', "unknown": {random.choice(ODD_VALUES)}}}\n\n'.encode()
                raws += [random.choice(ODD_EVENTS)] * (random.random() < 0.1) + [raw]
            cut = random.randrange(1, len(data := b"".join(raws)))
            attempts.append(Says(raw=(200, STREAM, [data[:cut], data[cut:]])))
        provider.play(*attempts)
        assert calls_in(post(proxy, path, looping(path, 2))) == calls


def test_a_whole_response_keeps_its_odd_values_beside_a_refusal(provider, proxies):
    whole = Messages().whole(Says(calls=[*READ.calls, ("pay", {"sum": "ODD"})]), looping(MESSAGES, 0))
    odd = b'[0.12345678901234567890123,"\\ud83d",-Infinity]'
    provider.play(
        Says(raw=(200, {"Content-Type": "application/json"}, json.dumps(whole).encode().replace(b'"ODD"', odd)))
    )
    got = post(proxies("--refuse", "always", policy=NO_ASKING), MESSAGES, looping(MESSAGES, 2) | {"stream": False})
    assert b"headway_refused" in got and odd in got


@pytest.mark.parametrize(("runs", "sign"), [(2, b"headway_refused"), (4, b"was ended")])
def test_fields_that_it_does_not_know_outlast_a_refusal_and_a_stop(provider, proxies, runs, sign):
    events = events_for(CHAT, READ)
    events[2]["choices"][0]["delta"]["reasoning_details"] = details = [{"type": "reasoning.encrypted", "data": "x"}]
    got = relayed(provider, proxies("--refuse", "always", policy=NO_ASKING), CHAT, runs, events)
    deltas = [choice["delta"] for event in events_in(got) for choice in event["choices"]]
    assert sign in got and [each["reasoning_details"] for each in deltas if "reasoning_details" in each] == [details]


@each_path
def test_a_stop_swallows_no_error(provider, proxy, path):
    events = events_for(path, READ)
    events.insert(-2, ({} if path == CHAT else {"type": "error"}) | {"error": {"message": "overloaded"}})
    assert relayed(provider, proxy, path, 4, events) == b"".join(map(framed, events))


def test_a_stop_adds_no_chunk_without_a_choice(provider, proxy):
    *events, usage, done = events_for(CHAT, READ)
    events[-1]["usage"] = usage["usage"]
    got = relayed(provider, proxy, CHAT, 4, [*events, done])
    assert b"was ended" in got and all(event["choices"] for event in events_in(got))
    assert events_in(got)[-1]["usage"] == usage["usage"]


@pytest.mark.parametrize("kind", WITH_HISTORY)
def test_a_response_that_arrives_whole_is_never_cut(provider, proxy, kind):
    rows = {"path": "id,name,price\n" + "0,placeholder,0.00\n" * 250}
    provider.play(Says(calls=[("read", rows)]), CHANT)
    agent = kind(proxy.url, stream=False)
    assert (agent.turn(), agent.ran) == (CHANT, [rows])


def test_nor_is_a_text_or_a_call_that_is_streamed_in_one_piece(provider, proxy):
    whole = Chat().whole(Says(CHANT, [("read", {"path": CHANT}), ("write", {"text": CHANT})]), looping(CHAT, 0))
    message = whole["choices"][0]["message"]
    deltas = [{"content": CHANT}, *({"tool_calls": [call | {"index": 0}]} for call in message["tool_calls"])]
    events = [*({"choices": [{"delta": delta}]} for delta in deltas), *events_for(CHAT, READ)[-3:]]
    assert relayed(provider, proxy, CHAT, 0, events) == b"".join(map(framed, events))


def test_a_call_whose_every_piece_has_a_new_id_arrives_whole(provider, proxy):
    events = events_for(CHAT, Says(calls=[("write", {"text": "\t" * 100})]))
    for event in events[1:-3]:
        event["choices"][0]["delta"]["tool_calls"][0]["id"] = uuid4().hex
    assert relayed(provider, proxy, CHAT, 0, events) == b"".join(map(framed, events))


def test_a_server_that_gives_no_reason_to_finish_is_asked_again_and_ends_well(provider, proxy):
    def streamed(says):
        *events, _, _, done = events_for(CHAT, says)
        return Says(raw=(200, STREAM, b"".join(map(framed, [*events, done]))))

    provider.play(*[streamed(READ)] * 4, toolless=streamed(Says("There is no a.txt.")))
    agent = ChatAgent(proxy.url)
    agent.history = looping(CHAT, 2)["messages"]
    assert agent.step().startswith("There is no a.txt.\n\n[headway]")
    provider.play(streamed(READ), streamed(Says("Done.")))
    agent.history = looping(CHAT, 2)["messages"]
    assert agent.step() == "Done."


def test_so_is_one_that_never_streams(provider, proxy):
    wholes = (json.dumps(Chat().whole(says, {"model": "m"})).encode() for says in (READ, Says("Another way.")))
    provider.play(*(Says(raw=(200, {"Content-Type": "application/json"}, whole)) for whole in wholes))
    assert json.loads(post(proxy, CHAT, looping(CHAT, 2)))["choices"][0]["message"]["content"] == "Another way."


@each_path
def test_a_request_that_is_turned_down_with_the_proxys_changes_goes_as_it_came(provider, proxies, path):
    provider.play(Says(raw=(400, {}, b"{}")), READ, "Another way.")
    assert b"Another way." in post(proxies(policy="[budget]\ntokens = 400"), path, body := looping(path, 2))
    changed, again, extra = provider.seen
    assert (b"[headway]" in changed.data, again.body) == (True, body)
    assert extra.results[:2] == again.results and "stream_options" not in extra.body


@pytest.mark.parametrize(
    "block", [{"type": "tool_reference", "tool_name": "a"}, {"type": "search_result", "title": "a"}]
)
def test_no_advice_goes_into_a_typed_result(provider, proxy, block):
    post(proxy, MESSAGES, body := looping(MESSAGES, 2, [block]))
    assert provider.seen[0].body == body


@pytest.mark.parametrize(
    ("call", "result", "has_room"),
    [
        ({"type": "tool_search_call", "arguments": {"q": "a"}}, {"type": "tool_search_output", "tools": []}, False),
        (
            {"type": "shell_call", "action": {"commands": ["ls a"]}},
            {"type": "shell_call_output", "output": [{"stdout": "", "stderr": "no", "outcome": {"exit_code": 1}}]},
            True,
        ),
    ],
)
def test_nor_into_the_lists_of_built_in_tools(provider, proxy, call, result, has_room):
    body = looping(RESPONSES, 0)
    body["input"] += [item | {"call_id": id} for id in "ab" for item in (call, result)]
    post(proxy, RESPONSES, body)
    sent = provider.seen[0].body["input"][-1]
    assert [each.keys() for each in sent.get("tools", sent.get("output"))] == [
        e.keys() for e in result.get("output", ())
    ]
    assert ("[headway]" in json.dumps(sent)) == has_room


def test_a_client_hears_real_events_while_a_call_is_held(provider, proxy):
    signs = {CHAT: b'"delta":{}', MESSAGES: b'{"type":"ping"}', RESPONSES: b"response.in_progress"}

    def listen(path):
        with sending(proxy, path, json.dumps(looping(path, 0)).encode()) as response:
            read_until(response, signs[path])

    provider.play(*[Says(calls=[("read", {"path": " and ".join(map(str, range(99)))})], pause_after=6)] * 6)
    agents = [kind(proxy.url) for kind in WITH_HISTORY]
    for agent in agents:
        needs.module(agent.sdk)  # In a thread, a missing one would not skip the test.
    with ThreadPoolExecutor(6) as pool:
        turns = [pool.submit(agent.turn) for agent in agents]
        try:
            until(lambda: len(provider.seen) >= 3)
            list(pool.map(listen, APIS))
        finally:
            provider.go_on.set()
        assert [each.result() for each in turns] == ["Done."] * 3  # The SDKs have had the same, and took it well.


def test_a_summary_from_a_provider_that_needs_the_tools(provider, proxy):
    provider.play(*LOOP, toolless="There is no a.txt.")
    assert ChatAgent(proxy.url, model="mistral").turn().startswith("There is no a.txt.")


def test_a_server_that_ignores_tool_choice_is_asked_again_with_no_tools(provider, proxy):
    provider.play(*LOOP, toolless=replace(READ, text="Once more."))
    ChatAgent(proxy.url).turn()
    assert ["tools" in seen.body for seen in provider.seen[4:]] == [True, False]


def test_so_is_one_that_turns_it_down(provider, proxy):
    provider.play(*LOOP, toolless=Says(raw=(400, {}, b"{}")))
    ChatAgent(proxy.url).turn()
    assert ["tools" in seen.body for seen in provider.seen[4:]] == [True, False]


def test_a_guard_that_is_off_changes_nothing(provider, proxies):
    provider.play(READ)
    assert post(proxies(policy='mode = "off"'), CHAT, body := looping(CHAT, 5)) == provider.seen[0].sent
    assert provider.seen[0].body == body


def test_a_response_that_cannot_be_judged_passes_whole_and_is_told_of(provider, own_proxy):
    proxy, as_json = own_proxy("--max-body-mb", "1"), {"Content-Type": "application/json"}
    large = b": " + b"x" * 2**21 + b"\n\n"
    *calling, finish, usage, done = map(framed, events_for(CHAT, READ))
    for headers, data in [
        (STREAM, b"".join([*calling, large, finish, usage, done])),
        (as_json, json.dumps(Chat().whole(replace(READ, text="x" * 2**21), {"model": "m"})).encode()),
        (as_json, b"[]"),
        (as_json, b'{"choices": []}'),
        (as_json | {"Content-Encoding": "gzip"}, gzip.compress(b"{}")),
    ]:
        provider.play(Says(raw=(200, headers, data)))
        assert post(proxy, CHAT, looping(CHAT, 2)) == data
    assert 'headway_unguarded_total{api="openai-chat"} 5' in proxy.get("/headway/metrics").splitlines()


def test_a_held_back_custom_call_goes_back_to_the_model_as_it_was_made(provider, proxy):
    body, call = looping(RESPONSES, 0), {"type": "custom_tool_call", "name": "read", "input": "a.txt"}
    result = {"type": "custom_tool_call_output", "output": "no such file"}
    body["input"] += [item | {"call_id": id} for id in "ab" for item in (call, result)]
    provider.play(Says(calls=[("read", "a.txt")]), "Another way.")
    assert b"Another way." in post(proxy, RESPONSES, body)
    assert [item["type"] for item in provider.seen[1].body["input"][-2:]] == [call["type"], result["type"]]


def test_reasoning_that_the_provider_kept_nowhere_is_not_sent_back_to_it(provider, proxy):
    whole = Responses().whole(replace(READ, thinking="Again."), looping(RESPONSES, 0))
    del whole["output"][0]["encrypted_content"]
    provider.play(Says(raw=(200, {"Content-Type": "application/json"}, json.dumps(whole).encode())), "Another way.")
    assert b"Another way." in post(proxy, RESPONSES, looping(RESPONSES, 2) | {"stream": False})
    assert not [item for item in provider.seen[1].body["input"] if "id" in item]
