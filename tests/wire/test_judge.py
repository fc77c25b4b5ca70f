"""`judge` and `scan` on each API's history, with pictures, and with our mark in a tool's own words."""

import json
import subprocess
import sys

import pytest
from pydantic import BaseModel

from headway import Guard, Policy, judge
from headway._wire.marks import is_refusal, without_advice

ASK = {"role": "user", "content": "Go."}


class Sdk(BaseModel, extra="allow"):
    pass


def chat(id, result):
    call = {"id": id, "function": {"name": "read", "arguments": "{}"}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": result}]


def anthropic(id, result, block=dict):
    call, answer = block(type="tool_use", id=id, name="read", input={}), {"tool_use_id": id, "content": result}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [{"type": "tool_result", **answer}]}]


def anthropic_objects(id, result):
    return anthropic(id, result, Sdk)


def responses(id, result):
    call = Sdk(type="function_call", call_id=id, name="read", arguments="{}")
    return [call, {"type": "function_call_output", "call_id": id, "output": result}]


def gemini(id, result):
    return [
        {"role": "model", "parts": [{"functionCall": {"name": "read", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": result}}}]},
    ]


def ollama(id, result, **more):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "read", "arguments": {}}}]}
    return [call, Sdk(role="tool", tool_name="read", content=result or None, **more)]


def bedrock(id, result):
    return [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": "read", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": id, "content": [{"text": result}]}}]},
    ]


def history(shape, results):
    return [ASK, *(message for number, result in enumerate(results) for message in shape(f"c{number}", result))]


@pytest.mark.parametrize("shape", [chat, anthropic, anthropic_objects, responses, gemini, ollama, bedrock])
def test_every_api(shape, caplog):
    assert judge(history(shape, ["same"] * 2), "read", {}).action == "refuse"
    assert judge(history(shape, ["one thing", "another"]), "read", {}).action == "allow"
    assert not caplog.text


@pytest.mark.parametrize(
    "message",
    [
        {"type": "ai", "tool_calls": [{"name": "read", "args": {}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "read"}]},
        {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "read"}]},
        "Go.",
    ],
)
def test_it_says_so_when_it_cannot_read_them(message):
    verdict = judge([message] * 3, "read", {})
    assert verdict.action == "allow" and verdict.reason.startswith("the messages could not be read: ")


@pytest.mark.parametrize(("shape", "kind"), [(chat, "image_url"), (anthropic, "image"), (responses, "input_image")])
def test_a_picture_that_is_passed_back_is_part_of_the_result(shape, kind):
    def showing(id, screen):
        picture = {"type": kind, "data": screen * 2000}
        return [
            *shape(id, "See the picture."),
            {"role": "user", "content": [{"type": "text", "text": "Here:"}, picture]},
        ]

    assert judge(history(showing, "AA"), "read", {}).action == "refuse"
    assert judge(history(showing, "ABC"), "read", {}).action == "allow"


WORDS = [f"{a}{b}{c}ing" for a in "bdkr" for b in "aeou" for c in "lm"]


@pytest.mark.parametrize(("shape", "key"), [(gemini, "parts"), (bedrock, "content")])
def test_a_person_who_speaks_beside_the_results_begins_a_turn(shape, key):
    messages = history(shape, ["same"] * 2)
    messages[-1][key].append({"text": "It is there now."})
    assert judge(messages, "read", {}).action == "allow"


def ollama_screen(id, screen):
    return ollama(id, "", images=[screen * 999])


def gemini_screen(id, screen):
    call, result = gemini(id, "")
    return [call, result | {"parts": [*result["parts"], {"inlineData": {"data": screen * 999}}]}]


@pytest.mark.parametrize("shape", [ollama_screen, gemini_screen])
def test_so_is_one_that_stands_beside_it(shape):
    assert [judge(history(shape, screens), "read", {}).action for screens in ("AA", "AB")] == ["refuse", "allow"]


def test_ollamas_client_leaves_out_an_empty_result():
    assert judge(history(ollama, ["", ""]), "read", {}).action == "refuse"


@pytest.mark.parametrize("form", ["[headway] job {} is done", "The log:\n\n[headway] job {} is done"])
def test_a_tools_own_words_count_whatever_they_hold(form, tmp_path):
    changing, same = history(chat, map(form.format, WORDS)), history(chat, [form.format("one")] * 3)
    assert {judge(changing[:end], "read", {}).action for end in range(1, len(changing), 2)} == {"allow"}
    assert judge(same[:5], "read", {}).action == "refuse"
    (tmp_path / "runs.jsonl").write_text("\n".join(json.dumps({"messages": each}) for each in (changing, same)))
    done = subprocess.run([sys.executable, "-m", "headway", "scan", "--json", tmp_path], capture_output=True)
    assert [json.loads(line)["first_refusal"] for line in done.stdout.splitlines()] == [None, 3]


OWN_WORDS = {"advice": "{tool} again ({count})? Think.", "refusal": "No: {reason}\n{answer}", "stop": "Over. {reason}"}


@pytest.mark.parametrize("settings", [{}, {"preset": "openclaw"}, {"budget": {"calls": 20}}, {"messages": OWN_WORDS}])
def test_all_that_the_guard_says_is_known_for_ours(settings):
    policy, said = Policy(**settings), set()
    wording = policy._settings.messages
    works = [
        lambda n: ("read", {}, "same", False),
        lambda n: ("read", {"n": n % 2}, "same", False),
        lambda n: ("read", {}, str(n * 7919 % 61), False),
        lambda n: (
            ("bash", {"command": "pytest"}, "1 failed", True)
            if n % 2
            else ("edit", {"new": WORDS[n // 2]}, "ok", False)
        ),
    ]
    for work in works:
        for refusable in (True, False):
            conversation = Guard(policy).conversation("c")
            for number in range(60):
                tool, args, result, error = work(number)
                verdict = conversation.check(tool, args, step=number, refusable=refusable)
                if verdict.action != "allow":
                    said.add(verdict.action)
                    assert is_refusal(f"Hook error: {verdict.message}", wording)
                elif advice := conversation.record(result, error=error).message:
                    said.add("advice")
                    assert without_advice(f"{result}\n\n{advice}", wording) == result
                    assert without_advice(f"{result}\n{advice}", wording) == result  # As a block of its own.
    assert said == {"advice", "refuse", "stop"}


def test_so_is_the_advice_of_the_first_release():
    ways = "change the arguments, use another tool, wait deliberately, or tell the user what blocks you"
    advice = f"[headway] read was called 2 times. Repeating it will be refused. If you need something else, {ways}."
    assert without_advice(f"same\n\n{advice}") == "same"
