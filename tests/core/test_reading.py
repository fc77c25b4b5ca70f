"""Facts of a call or an answer that keep honest work from looking like a loop."""

from dataclasses import dataclass

import pytest

from headway._core.answer import AnswerReader, Substance
from headway._core.call import Waits
from headway._core.canonical import canonical
from headway._core.command import Effect
from headway._core.policy import Settings
from headway._core.profile import Profiles


def call_of(tool, args):
    return Profiles(Settings()).prepare(tool, args).call


@pytest.mark.parametrize(
    ("tool", "args", "fact", "value"),
    [
        ("shell", {"command": ["bash", "-lc", "rm a"]}, "effect", Effect.CHANGE),
        ("shell", {"command": ["rm", "a"]}, "effect", Effect.CHANGE),
        ("shell", {"commands": ["ls", "rm a"]}, "effect", Effect.CHANGE),
        ("shell", {"command": "edit 3:5\nls"}, "effect", Effect.CHANGE),
        ("python", {"code": "open('a', 'w').write(b)"}, "effect", Effect.CHANGE_AND_RUN),
        ("browser", {"request": {"kind": "click"}}, "points", True),
        ("shell", {"command": "scroll down"}, "moves_on", True),
        ("read_bash", {"id": "1"}, "waits", Waits.YES),
        ("job_status", {"id": "1"}, "waits", Waits.YES),
        ("wait", {"timeout": 30_000}, "seconds", 30),
        ("shell", {"command": "until ls a; do sleep 1; done"}, "seconds", 30),
    ],
)
def test_a_call(tool, args, fact, value):
    assert getattr(call_of(tool, args), fact) == value


@pytest.mark.parametrize(
    ("text", "fact", "value"),
    [
        ("Command failed with exit code 1", "substance", Substance.EMPTY),
        ("2 passed\nexit code 2", "failed", True),
        ("Error: no such session", "dead_end", True),
        ("Error: timed out waiting", "dead_end", False),
        ("Error: the job is still running", "dead_end", False),
        ("Unknown function: shell", "no_such_tool", True),
    ],
)
def test_an_answer(text, fact, value):
    answer = AnswerReader(text.encode(), False, "shell", call_of("shell", {"command": "test -f a"}), {}, whole=False)
    assert getattr(answer, fact) == value


def test_objects_that_hold_themselves_are_told_apart_by_their_fields():
    @dataclass
    class Node:
        name: str
        parent: object = None

    nodes = [Node("a"), Node("a"), Node("b")]
    for node in nodes:
        node.parent = node
    assert canonical(nodes[0]) == canonical(nodes[1]) != canonical(nodes[2])
