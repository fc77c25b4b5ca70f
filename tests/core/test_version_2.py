"""version_2.json has states as 0c60996 stored them, each cut after the calls given in `LOOPS`. Never remake it."""

import base64
import json
from pathlib import Path

import pytest

from headway import Guard
from headway._core.state import Codec
from tests.driving import Call, drive, edit, read, shell, word

FAILING = shell("pytest", "FAILED test_total - assert 3 == 4", True)
LOOPS = {
    "generic_repeat": (3, lambda n: [FAILING]),
    "ping_pong": (4, lambda n: [read("a"), read("b")]),
    "stale_repeat": (9, lambda n: [FAILING, read(n)]),
    "no_advance": (10, lambda n: [shell("date +%S", f"{n * 7 % 60:02}")]),
    "no_advance, of varied calls": (7, lambda n: [shell(f"echo {n}", str(n))]),
    "known_poll_no_progress": (15, lambda n: [Call("wait_for_job", {"id": n % 2}, "No change")]),
    "same_outcome": (5, lambda n: [shell(f"deploy --zone {n}", "Permission denied", True)]),
    "unknown_tool_repeat": (3, lambda n: [Call("google", {"q": word(n)}, "Tool google not found", True)]),
    "edit_revert": (
        9,
        lambda n: [edit("<", "<="), shell(f"./probe {n}", word(n)), edit("<=", "<"), shell(f"./try {n}")],
    ),
    "consecutive_repeat": (30, lambda n: [shell("./work", f"{n} files copied")]),
}


def calls_of(name):
    cut, round_of = LOOPS[name]
    return [call for n in range(120) for call in round_of(n)], cut


def resumed(name):
    stored = json.loads(Path(__file__).with_name("version_2.json").read_text("utf-8"))[name]
    guard = Guard()
    chat = guard.conversation("c")
    guard._store._ledgers[chat._key] = Codec(excerpts=True).load(base64.b64decode(stored))
    return chat


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_that_was_cut_midway_goes_on_to_its_stop(name):
    calls, cut = calls_of(name)
    whole, rest = drive(calls), drive(calls[cut:], chat=resumed(name))
    assert [cut + number for number in rest.refused] == [number for number in whole.refused if number > cut]
    assert rest.verdicts[rest.stopped].rule == name.partition(",")[0]


def test_the_call_that_was_refused_last_can_still_be_allowed():
    chat = resumed("generic_repeat")
    assert chat.allow()
    assert drive([FAILING] * 9, chat=chat).refused == []
