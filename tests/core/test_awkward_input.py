"""No input crashes the guard, blinds it, or makes it grow."""

import dataclasses
import enum
import gc
import logging
import sys
from collections import UserDict
from datetime import date
from decimal import Decimal
from pathlib import PurePosixPath

import pydantic
import pytest

from headway import Guard
from tests.driving import LEFT_ALONE, Call, drive, shell
from tests.hostile import SEEDS


@dataclasses.dataclass
class Query:
    text: str


class Model(pydantic.BaseModel):
    text: str


class Plain:
    def __init__(self, text):
        self.text = text


class Slotted:
    __slots__ = ("text",)

    def __init__(self, text):
        self.text = text


class WithAddress(Plain):
    def __repr__(self):
        return f"<{self.text} at {id(self):#x}>"


class Unprintable(Plain):
    def __repr__(self):
        raise RuntimeError("no repr")


class Terse(Plain):
    def __repr__(self):
        return "Terse(...)"


def nested(text, wrap):
    value = text
    for _ in range(5000):
        value = wrap(value)
    return value


def circular(text):
    value = {"text": text}
    value["self"] = [value]
    return value


def circular_object(text):
    value = Plain(text)
    value.me = value
    return value


VALUES = {
    "10 MB": lambda text: "a line of a log\n" * 330_000 + text + "a line of a log\n" * 330_000,
    "deep dict": lambda text: nested(text, lambda inner: {"a": inner}),
    "deep list": lambda text: nested(text, lambda inner: [inner]),
    "deep JSON text": lambda text: '{"a":' * 5000 + f'"{text}"' + "}" * 5000,
    "circular": circular,
    "circular object": circular_object,
    "NaN": lambda text: {"x": float("nan"), "y": float("inf"), "text": text},
    "NaN in JSON text": lambda text: f'{{"x": NaN, "text": "{text}"}}',
    "huge integer": lambda text: {"x": 10**5000, "text": text},
    "lone surrogate": lambda text: f"half \ud83d {text}",
    "lone surrogate in JSON text": lambda text: f'{{"x": "\\ud83d {text}"}}',
    "lone surrogate in a command": lambda text: {"command": f"./run \ud83d {text} # note", "\udc00": 1},
    "bytes": lambda text: b"\xff\x00" + text.encode(),
    "odd keys": lambda text: {1: "a", None: "b", (2, 3): text, "s": 4},
    "set": lambda text: {text, 1, None},
    "other mapping": lambda text: UserDict(text=text),
    "dataclass": Query,
    "pydantic model": lambda text: Model(text=text),
    "object": Plain,
    "object with slots": Slotted,
    "object that prints its address": WithAddress,
    "object that cannot be printed": Unprintable,
    "object whose repr leaves its content out": Terse,
    "standard types": lambda text: [date(2020, 1, 1), Decimal(1), PurePosixPath(text), enum.Enum("E", "a").a, 1j],
    "exception": ValueError,
    "image": lambda text: [{"type": "image", "source": {"type": "base64", "data": "iVBORw0K" * 9000 + text}}],
    "invalid JSON": lambda text: f'{{"path": "{text}',
    "command of the wrong type": lambda text: {"command": [text, 1], "action": 5, "cmd": None},
}
each_value = pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
each_place = pytest.mark.parametrize(
    "place",
    [lambda value: Call("run", value, "ok"), lambda value: Call("run", {"input": value}, "ok")],
    ids=["as the arguments", "among them"],
)


@pytest.fixture(autouse=True)
def no_fault(caplog):
    yield
    assert [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


@pytest.fixture(params=["memory", "sqlite"])
def chat(request, tmp_path):
    return Guard(store=f"sqlite:///{tmp_path}/state.db" if request.param == "sqlite" else None).conversation("c")


@each_value
@each_place
def test_a_loop_with_awkward_arguments_is_refused_at_3(make, place, chat):
    story = drive([place(make("same")) for _ in range(6)], chat=chat)
    assert story.firsts == (2, 3, 5)
    story.verdicts[3].message.encode()  # A provider rejects text that cannot be encoded.


@each_value
def test_a_loop_with_an_awkward_result_is_refused_at_3(make, chat):
    story = drive([Call("run", {}, make("same")) for _ in range(6)], chat=chat)
    assert story.firsts == (2, 3, 5)
    story.verdicts[3].message.encode()


@pytest.mark.parametrize("kind", VALUES)
def test_awkward_values_that_differ_are_told_apart(kind):
    values = [VALUES[kind](text) for text in ("north", "south", "east", "west")]
    assert drive([Call("run", {"input": value}, "ok") for value in values]).firsts == LEFT_ALONE
    assert drive([Call("run", {}, value) for value in values]).firsts == LEFT_ALONE


@pytest.mark.parametrize("make", [lambda text: lambda: text, lambda text: (letter for letter in text)], ids=range(2))
def test_objects_whose_content_cannot_be_seen_are_never_the_same(make, chat):
    assert drive([Call("run", {"input": make(str(n))}, "ok") for n in range(30)], chat=chat).firsts == LEFT_ALONE
    assert drive([Call("make", {}, make(str(n))) for n in range(9)], chat=chat).firsts == LEFT_ALONE


@pytest.mark.parametrize("name", ["", "\ud83d", "{tool}", "x" * 100_000, None, 7], ids=range(6))
def test_any_tool_name_and_any_id_will_do(name, chat):
    actions = []
    for step in range(3):
        verdict = chat.check(name, {}, call_id=f"{name}{step}", step=f"{name}{step}")
        chat.record("same", call_id=verdict.call_id)
        actions.append(verdict.action)
    assert actions == ["allow", "allow", "refuse"]


@pytest.mark.parametrize("seed", SEEDS, ids=ascii)
def test_text_made_to_trip_the_patterns_is_judged_like_any_other(seed):
    text = seed * (40_000 // len(seed))
    calls = [shell(text + " x", f"Error: refused (took {n}.5s)\n{text}", True) for n in range(6)]
    assert drive(calls).refusal in (3, 4)  # Noise in a long result is first sought when the call is repeated.


def size_of(root):
    seen, stack, total = set(), [root], 0
    while stack:
        value = stack.pop()
        if id(value) not in seen and not isinstance(value, type):
            seen.add(id(value))
            total += sys.getsizeof(value)
            stack += [getattr(value, name) for name in getattr(value, "__struct_fields__", ())]
            stack += gc.get_referents(value) + (list(value) if isinstance(value, dict) else [])
    return total


@pytest.mark.parametrize("answered", [lambda n: True, lambda n: False, lambda n: n % 3], ids=["all", "none", "some"])
def test_a_conversation_stays_under_2_mb_after_100_000_calls(answered):
    guard = Guard()
    chat = guard.conversation("c")
    for n in range(100_000):
        verdict = chat.check("read", {"path": f"{n} " + "a" * 4000})
        if answered(n):
            chat.record(f"{n:x}{'ghijklmnopq'[n % 11]}" + "b" * 8000, call_id=verdict.call_id)
    assert verdict.action == "allow"
    assert 100_000 < size_of(guard._store.read(chat._key)) < 2_000_000
