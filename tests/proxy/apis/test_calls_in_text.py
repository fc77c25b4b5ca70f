"""Each dialect of calls in text over each API that carries it, as bytes. `test_libraries.py` has the real agents."""

import json
from itertools import pairwise
from random import Random
from uuid import uuid4

import pytest

from headway._wire import written
from headway._wire.apis import api_at
from headway._wire.written_api import api_for
from tests.proxy.agents import CHANT
from tests.proxy.apis.model import CHAT, GEMINI, GEMINI_STREAM, MESSAGES, OLLAMA, framed, post
from tests.proxy.provider import Says
from tests.wire.dialects import AGENTS

ENDED = "[headway] The turn was ended: "
each_agent = pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
each_path = pytest.mark.parametrize("path", [CHAT, MESSAGES, OLLAMA, GEMINI_STREAM])
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def request(path, stream, messages):
    system, task, *rest = messages
    body = {"model": "m", "stream": stream, "messages": [task | {"content": f"{task['content']} {uuid4()}"}, *rest]}
    if path == GEMINI_STREAM:
        roles = {"user": "user", "assistant": "model"}
        contents = [{"role": roles[each["role"]], "parts": [{"text": each["content"]}]} for each in body["messages"]]
        return {"systemInstruction": {"parts": [{"text": system["content"]}]}, "contents": contents}
    return body | ({"system": system["content"]} if path == MESSAGES else {"messages": [system, *body["messages"]]})


def reply_to(proxy, path, stream, messages):
    body = request(path, stream, messages)
    return text_in(post(proxy, GEMINI if path == GEMINI_STREAM and not stream else path, body).data)


def text_in(data):
    """As a client puts it together. A block of Anthropic's must be opened and closed."""
    lines = (line.removeprefix(b"data: ") for line in data.splitlines())
    text, open_blocks = "", set()
    for event in (json.loads(line) for line in lines if line.startswith(b"{")):
        if event.get("type") in ("content_block_start", "content_block_stop"):
            open_blocks ^= {event["index"]}
        assert event.get("type") != "content_block_delta" or event["index"] in open_blocks
        for holder in event.get("choices", [each["content"] for each in event.get("candidates", ())] or [event]):
            said = holder.get("delta") or holder.get("message") or holder
            content = said.get("content") or said.get("parts") or said.get("text") or ""
            text += content if isinstance(content, str) else "".join(block["text"] for block in content)
    assert not open_blocks
    return text


@each_agent
@each_path
@streamed_or_not
def test_a_loop_gets_advice_a_refusal_and_the_agents_own_ending(model, model_proxy, agent, path, stream):
    model.play(agent.call("a"), agent.call("a"), agent.answer("There is no a."))
    text = reply_to(model_proxy, path, stream, agent.history("aa"))
    assert f"There is no a.\n\n{ENDED}" in agent.answer_in(text)
    first, second, _ = (seen.get("messages") or seen["contents"] for seen in model.seen)
    assert "[headway] " in str(first[-1]) and "This call did not run" in str(second[-1])
    assert second[:-2] == first and text_in(json.dumps(second[-2]).encode()) == agent.call("a")


@each_agent
@each_path
@streamed_or_not
def test_a_model_that_heeds_the_refusal_goes_on(model, model_proxy, agent, path, stream):
    model.play(agent.call("a"), agent.call("b"))
    prose, other, _ = reply_to(model_proxy, path, stream, agent.history("aa")).rpartition(agent.call("b"))
    assert other and agent.call("a").startswith(prose.rstrip()) and bool(prose) == stream
    assert not any(dialect.mark.search(prose) for dialect in written.taught_by(agent.system))


@each_agent
@each_path
def test_healthy_work_passes_byte_for_byte(model, model_proxy, agent, path):
    for reply in agent.call("c"), agent.answer("Done."):
        model.play(reply)
        assert post(model_proxy, path, body := request(path, True, agent.history("ab"))).data == model.sent
        assert model.seen == [body]


@each_agent
@each_path
@pytest.mark.parametrize("where", ["in a thought", "in the first call"])
def test_text_that_goes_round_is_cut_with_the_agents_own_ending(model, model_proxy, agent, path, where):
    model.play(f"Thought: {CHANT}" if where == "in a thought" else agent.call(CHANT * 3))
    text = reply_to(model_proxy, path, True, agent.history("a" if where == "in a thought" else ""))
    assert ENDED in agent.answer_in(text) and len(text) < len(CHANT) / 2


@each_agent
def test_an_account_that_is_another_call_is_left_out(model, model_proxy, agent):
    model.play(agent.call("a"))
    text = reply_to(model_proxy, CHAT, False, agent.history("aa"))
    assert agent.answer_in(text).startswith(ENDED)


@each_path
@pytest.mark.parametrize("name", ["react", "cline"])
def test_prose_streams_but_no_part_of_a_refused_call_does_wherever_it_is_split(model, model_proxy, name, path):
    agent, api, random = AGENTS[name], model.api_at(path), Random(path + name)
    again, other, history = agent.call("a"), agent.call("b"), agent.history("aa")
    for _ in range(12):
        cuts = [0, *sorted(random.sample(range(1, len(again)), random.randrange(8, len(again) - 1))), None]
        events = list(api.events(api.whole(Says("PIECE"), {"model": "m"})))
        raws = [framed(path, event) for event in events]
        at = next(at for at, raw in enumerate(raws) if b"PIECE" in raw)
        texts = [json.dumps(again[a:b]).encode() for a, b in pairwise(cuts)]
        raws[at : at + 1] = [raws[at].replace(b'"PIECE"', text) for text in texts]
        model.play(raws, other)
        text = reply_to(model_proxy, path, True, history)
        prose = text.removesuffix(other)
        assert text.endswith(other) and prose.strip() and agent.prose.startswith(prose.removesuffix("\n\n"))


def test_the_role_is_told_once_though_its_chunk_was_held_as_half_a_mark(model, model_proxy):
    agent, api = AGENTS["react"], model.api_at(CHAT)
    events = list(api.events(api.whole(Says(f"ha.\n{agent.call('a')}"), {"model": "m"})))
    events[0]["choices"][0]["delta"]["content"] = "A"
    model.play([framed(CHAT, event) for event in events], agent.call("b"))
    assert post(model_proxy, CHAT, request(CHAT, True, agent.history("aa"))).data.count(b'"role"') == 1


def test_mini_swe_agent_is_told_of_the_stop_until_it_gives_up_and_the_model_is_not_asked(model, model_proxy):
    agent = AGENTS["mini-swe-agent"]
    model.play(agent.call("a"))
    body = request(CHAT, False, agent.history("aa"))
    for _ in range(3):
        assert text_in(post(model_proxy, CHAT, body).data).startswith(ENDED)
        body["messages"].append({"role": "user", "content": "Format error:\n\n<error>\nFound 0 actions.\n</error>"})
    assert len(model.seen) == 3


@pytest.mark.parametrize(("names", "is_ended"), [("path " * 7, True), ("path size mode user host port kind", False)])
def test_calls_that_smolagents_turns_down_are_ended_only_if_their_errors_are_alike(model, model_proxy, names, is_ended):
    agent = AGENTS["smolagents-tools"]
    messages = agent.history("")
    for name in names.split():
        messages[-1]["content"] += f"\nError:\nArgument {name} is required\nNow let's retry: take care!\n"
    model.play(agent.call("a"))
    text = reply_to(model_proxy, CHAT, False, messages)
    assert ENDED in agent.answer_in(text) if is_ended else text == agent.call("a")


def test_final_answer_is_never_the_only_tool_that_is_left(model, model_proxy):
    model.play(Says(calls=[("read", {"path": "a"})]))
    tools = [{"type": "function", "function": {"name": name}} for name in ("read", "final_answer")]
    post(model_proxy, CHAT, request(CHAT, False, AGENTS["smolagents-tools"].history("aa")) | {"tools": tools})
    assert "did not run" in model.seen[1]["messages"][-1]["content"]
    assert all(seen.get("tools", tools) == tools for seen in model.seen)


@each_agent
@pytest.mark.parametrize("how", ["pastes a run", "plays the tool", "asks for examples"])
def test_a_person_who_chats_about_a_format_is_no_agent(model, model_proxy, agent, how):
    system, task, *steps = agent.history("a" * 6)
    if how == "plays the tool":
        system = {"role": "system", "content": "You are a helpful assistant."}
    elif how == "pastes a run":
        pasted = "\n".join(message["content"] for message in steps[1:])
        steps = [{"role": "assistant", "content": "Show me."}, {"role": "user", "content": pasted}] * 6
    else:
        steps = [steps[0], {"role": "user", "content": "Show me that example again."}] * 6
    model.play(agent.call("a"))
    assert post(model_proxy, CHAT, body := request(CHAT, True, [system, task, *steps])).data == model.sent
    assert model.seen == [body]


def test_the_proxy_says_when_it_cannot_judge_such_an_agent(model, model_proxy):
    messages = AGENTS["smolagents-code"].history("aa")
    model.play("{}")
    post(model_proxy, CHAT, request(CHAT, False, messages) | {"response_format": {"type": "json_object"}})
    assert "calls are written as text" in model_proxy.log and len(model.seen) == 1
    body = {"instructions": messages[0]["content"], "input": messages[1:]}
    assert api_for(api_at("/v1/responses"), body).Request("/v1/responses", body).unguardable
