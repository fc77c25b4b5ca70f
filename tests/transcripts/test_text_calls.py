"""Histories whose calls are written as text, through `scan`."""

import pytest

from tests.transcripts.building import TURN, lines, story, verdicts

DIALECTS = {
    "ReAct": (
        "Write Action: and then Action Input:",
        'Thought: I will look.\nAction: read_file\nAction Input: {{"path": "{}"}}',
        "Observation: {}",
    ),
    "smolagents": ("End with final_answer(answer).", "<code>print(open('{}').read())</code>", "Observation:\n{}"),
    "mini-swe-agent": (
        "Give one mswea_bash_command.",
        "```mswea_bash_command\ncat {}\n```",
        "<returncode>0</returncode>\n<output>\n{}\n</output>",
    ),
}
SHAPES = {
    "array": lambda messages: messages,
    "lines": lambda messages: lines(*messages),
    "requests": lambda messages: lines(
        *({"model": "m", "messages": messages[:end]} for end in range(2, len(messages) + 1, 2))
    ),
}


def history(dialect, paths):
    instructions, call, result = DIALECTS[dialect]
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": "Find the port."}]
    for path in paths:
        messages.append({"role": "assistant", "content": call.format(path)})
        messages.append({"role": "user", "content": result.format(f"The text of {path}")})
    return messages


@pytest.mark.parametrize("format", [None, "text-calls"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_loop_is_found(run_of, dialect, shape, format):
    run = run_of(SHAPES[shape](history(dialect, ["a.txt"] * 6)), format)
    assert (run.format, len(story(run)), verdicts(run)) == ("text-calls", 7, (3, 5))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_work_that_moves_on_is_no_loop(run_of, dialect):
    run = run_of(history(dialect, [f"{name}.txt" for name in "abcdefghijkl"]))
    assert (len(story(run)), verdicts(run)) == (13, (None, None))


def test_a_person_who_pastes_such_a_log_makes_no_call(run_of):
    _, *chat = history("ReAct", ["a.txt"] * 6)
    assert story(run_of([{"role": "system", "content": "Be helpful."}, *chat])) == [TURN] * 7
