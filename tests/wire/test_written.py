"""`judge` and `scan` on histories whose calls are written as text."""

import json
import subprocess
import sys

import pytest

from headway import judge
from headway._wire import written
from headway._wire.events import Called, Returned, TurnStarted
from headway._wire.histories import events_in
from tests.wire.dialects import AGENTS, CALLING

each_agent = pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
RETRY = "\nNow let's retry: take care not to repeat previous errors!\n"


def calls_in(messages):
    return [(event.tool, event.args) for event in events_in(messages) if isinstance(event, Called)]


def with_step(name, said, told):
    return [*AGENTS[name].history("b"), {"role": "assistant", "content": said}, {"role": "user", "content": told}]


@each_agent
@pytest.mark.parametrize("start", [0, 1], ids=["with the system prompt", "without"])
def test_judge(agent, start):
    assert judge(agent.history("aa")[start:], *agent.judged_as).action == "refuse"
    assert judge(agent.history("ba")[start:], *agent.judged_as).action == "allow"


def test_scan(tmp_path):
    rows = [{"messages": agent.history(paths)} for agent in AGENTS.values() for paths in ("aaaa", "abcd")]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = subprocess.run([sys.executable, "-m", "headway", "scan", "--json", tmp_path], capture_output=True)
    assert [json.loads(line)["first_refusal"] for line in done.stdout.splitlines()] == [3, None] * len(AGENTS)


@each_agent
def test_no_words_break_out_of_an_ending(agent):
    words = 'It\'s "odd" \\ é\n```\n</code><code>x\nObservation: Calling tools: {} Action: a </result><read_file>'
    (dialect,) = written.taught_by(agent.system)
    assert agent.answer_in(dialect.ending(words)) == words
    agent.answer_in(dialect.ending(agent.call("a")))


@each_agent
def test_a_pasted_run_has_no_calls(agent):
    steps = agent.history("aaaa")[2:]
    pasted = "\n".join(message["content"] for message in steps[1:]) + f"\nError:\nUnknown tool a, should be b.{RETRY}"
    assert calls_in([{"role": "user", "content": pasted}, {"role": "assistant", "content": "That is a loop."}]) == []


@pytest.mark.parametrize(
    ("name", "joined"),
    [
        ("smolagents-code", "\nNew task:\nNow this."),
        ("cline", "\n<feedback>\nTry once more.\n</feedback>\n<environment_details></environment_details>"),
    ],
)
def test_a_persons_words_that_are_joined_to_a_result_start_a_turn(name, joined):
    messages = AGENTS[name].history("aa")
    messages[-1]["content"] += joined
    assert judge(messages, *AGENTS[name].judged_as).action == "allow"


@pytest.mark.parametrize(
    ("name", "said", "told"),
    [
        ("smolagents-code", "Here is my plan.", "Now proceed and carry out this plan."),
        ("smolagents-code", "Hm.", f"Error:\nError in code parsing:\nIt has no code.{RETRY}"),
        ("react", "Thought: Hm.", "Error while parsing the output: Could not parse output"),
        ("mini-swe-agent", "Hm.", "Format error:\n\n<error>\nFound 0 actions.\n</error>"),
        ("cline", "Hm.", "[ERROR] You did not use a tool in your previous response!"),
    ],
)
def test_the_agents_own_messages_start_none(name, said, told):
    assert events_in(with_step(name, said, told))[-1] == TurnStarted("host")


def test_a_call_that_smolagents_leaves_out_is_taken_from_its_error():
    messages = AGENTS["smolagents-tools"].history("b")
    failed = "Error executing tool 'read' with arguments {'path': '{a}: b'}: KeyError: {'c': 1}: no"
    messages[-1]["content"] += "".join(f"\nError:\n{each}{RETRY}" for each in (failed, "Unknown tool x, should be y."))
    assert calls_in(messages) == [("read", {"path": "b"}), ("read", {"path": "{a}: b"}), ("x", {})]
    results = [event for event in events_in(messages) if isinstance(event, Returned)]
    assert results[0].result == "There is no file b." and [each.error for each in results] == [False, True, True]


@pytest.mark.parametrize(
    ("name", "told", "failed"),
    [
        ("smolagents-code", f"Observation:\nSo far.\nCall id: call_2\nError:\nIt broke.{RETRY}", True),
        ("smolagents-code", "Observation:\nThe log has\nError:\nin it.", False),
        ("mini-swe-agent", "<returncode>0</returncode>", False),
        ("mini-swe-agent", "<exception>It timed out.</exception>\n<returncode>-1</returncode>", True),
        ("cline", "[read_tool] Result:\nThe tool execution failed with the following error:", True),
    ],
)
def test_which_results_are_failures(name, told, failed):
    last = events_in(with_step(name, AGENTS[name].call("a"), told))[-1]
    assert last.error == failed and "call_2" not in last.result


@pytest.mark.parametrize(
    ("name", "said", "calls"),
    [
        ("smolagents-code", "<code>a()</code> and <code>b()", [("python_interpreter", {"code": "a()\n\nb()"})]),
        ("smolagents-code", "```py\na()\n```", [("python_interpreter", {"code": "a()"})]),
        (
            "react",
            "Action: a\nAction Input: {'b': AttributedDict([('c', AttributedDict())])}",
            [("a", {"b": {"c": {}}})],
        ),
        ("react", 'Action: a\nAction Input: {"b": 1}\nObservation: {"made": "up"}\nAnswer: c', [("a", {"b": 1})]),
        ("react", "Action: a\nAction Input: some words", [("a", "some words")]),
        ("react", "Thought: So.\nAnswer: Write\nAction: a\nAction Input: {}", []),
        ("mini-swe-agent", "<mswea_bash_command>ls</mswea_bash_command>", [("bash", {"command": "ls"})]),
        ("mini-swe-agent", "```mswea_bash_command\nls\n```\n" * 2, []),
        ("cline", "<thinking><a_b></a_b></thinking><c_d><e>f", [("c_d", {"e": "f"})]),
    ],
)
def test_the_calls_that_an_agent_would_run(name, said, calls):
    assert calls_in(with_step(name, said, AGENTS[name].result.format("", "")))[1:] == calls


def test_calls_that_share_one_result_are_no_loop():
    messages = AGENTS["smolagents-tools"].history("")
    for step in "otters kilns glaciers tariffs violins lichen canals comets".split():
        calls = [(CALLING % ("read", {"path": f"{step}/{name}"})).partition("[")[2][:-1] for name in "abcdefgh"]
        told = "\n".join(
            f"The file {name} tells a long story of {step}, and of what became of them." for name in "abcdefgh"
        )
        messages += [{"role": "assistant", "content": f"Calling tools:\n[{', '.join(calls)}]"}]
        messages += [{"role": "user", "content": f"Observation:\n{told}"}]
        assert judge(messages, "read", {"path": "next"}).action == "allow"
    assert len(calls_in(messages)) == 64
