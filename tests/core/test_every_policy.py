"""What holds under every preset."""

import logging
import os
import subprocess
import sys

import pytest

from headway import Guard, Policy, PolicyError
from tests.driving import LEFT_ALONE, PRESETS, Call, chat_under, drive, edit, read, shell

pytestmark = pytest.mark.parametrize("preset", PRESETS)

STUCK = shell("make", "no rule to make target", True)
REFUSED_AT = {"redcode": 3, "openclaw": 21, "default": 3}
STOPPED_AT = {"redcode": 5, "openclaw": 31, "default": 5}


def test_a_refused_call_stays_in_its_streak(preset):
    story = drive([STUCK] * 40, preset)
    assert story.refused == list(range(REFUSED_AT[preset], STOPPED_AT[preset] + 1))
    assert [story.verdicts[number].count for number in story.refused] == story.refused


def test_a_refusal_reported_back_is_not_an_outcome(preset):
    chat, actions = chat_under(preset), []
    for _ in range(STOPPED_AT[preset]):
        verdict = chat.check("read", {"path": "a"})
        actions.append(verdict.action)
        chat.record(verdict.message or "same", call_id=verdict.call_id)
    assert actions.count("allow") == REFUSED_AT[preset] - 1
    assert actions[-1] == "stop"


def test_a_result_that_reads_like_a_refusal_is_an_outcome(preset):
    text = drive([STUCK] * 40, preset).verdicts[REFUSED_AT[preset]].message
    assert drive([read("a")._replace(result=text)] * 40, preset).refusal == REFUSED_AT[preset]
    advancing = [Call("command_status", {}, f"{text}\nbuilt {n} files") for n in range(40)]
    assert drive(advancing, preset).refused == []


def test_only_settled_calls_are_evidence(preset):
    chat = chat_under(preset, refuse_at=2, stop_at=3)
    assert [chat.check("read", {"path": "a"}).action for _ in range(4)] == ["allow"] * 4


def test_results_within_a_step_are_no_evidence_either(preset):
    chat = chat_under(preset, refuse_at=2, stop_at=3)
    for _ in range(4):
        verdict = chat.check("read", {"path": "a"}, step=1)
        assert verdict.action == "allow"
        chat.record("same", call_id=verdict.call_id)


def test_results_that_never_came_are_not_the_same_answer(preset):
    chat = chat_under(preset)
    verdicts = [chat.check("read", {"path": "a"}, step=step) for step in range(40)]
    rule = next((verdict.rule for verdict in verdicts if verdict.action != "allow"), None)
    assert rule == {"redcode": None, "openclaw": "consecutive_repeat", "default": "no_advance"}[preset]


def test_no_stop_before_the_model_has_seen_a_refusal(preset):
    story = drive([STUCK] * (REFUSED_AT[preset] - 1) + [[STUCK] * 15], preset)
    assert len(story.refused) == 15
    assert story.stopped is None


def test_a_stop_holds_for_every_call_until_the_next_turn(preset):
    chat = chat_under(preset, tools={"free": {"unlimited": True}})
    stop = drive([STUCK] * 40, chat=chat).verdicts[STOPPED_AT[preset]]
    assert chat.stopped == stop
    for tool in ("write", "free"):
        verdict = chat.check(tool, {"path": "new"})
        assert (verdict.action, verdict.rule) == ("stop", stop.rule)
        assert "did not run" in verdict.message
    chat.start_turn()
    assert chat.stopped is None
    assert chat.check(STUCK.tool, STUCK.args).action == "allow"


def test_a_host_without_turns_can_refuse_only(preset):
    story = drive([STUCK] * 150, preset, mode="refuse-only")
    assert story.refused == list(range(REFUSED_AT[preset], 151))
    assert story.stopped is None


def test_a_refusal_is_no_ban(preset):
    refused_at = REFUSED_AT[preset]
    story = drive([STUCK] * refused_at + [edit("a", "b"), STUCK], preset)
    assert story.refused == [refused_at]


def test_a_refusal_says_what_happened_and_the_ways_out(preset):
    call = shell("make " + "x" * 5000, "no rule to make target " + "y" * 5000)
    message = drive([call] * 40, preset).verdicts[REFUSED_AT[preset]].message
    for part in ("did not run", "make xxx", "no rule to make target", "change the arguments", "use another tool"):
        assert part in message
    assert "wait deliberately" in message and "tell the user what blocks you" in message
    assert len(message) < 1100


def test_thresholds_for_all_tools(preset):
    story = drive([STUCK] * 9, preset, refuse_at=2, stop_at=3)
    assert story.firsts == (None, 2, 3)
    assert STUCK.result in story.verdicts[2].message
    assert drive([STUCK] * 200, preset, advise_at=100, refuse_at=120, stop_at=150).firsts == (100, 120, 150)


def test_thresholds_for_one_tool(preset):
    tools = {"ex*": {"refuse_at": 2, "stop_at": 3}}
    assert drive([STUCK] * 9, preset, tools=tools).firsts == (None, 2, 3)
    assert drive([read("a")] * 40, preset, tools=tools).refusal == REFUSED_AT[preset]


def test_a_tool_can_repeat_without_limit(preset):
    assert drive([STUCK] * 200, preset, tools={"exec": {"unlimited": True}}).firsts == LEFT_ALONE


def test_switched_off(preset):
    assert drive([STUCK] * 200, preset, mode="off").firsts == LEFT_ALONE


def test_observing_reports_what_enforcing_does(preset):
    chat, enforced = chat_under(preset, mode="observe"), drive([STUCK] * 40, preset)
    for number in range(1, STOPPED_AT[preset] + 1):
        verdict = chat.check(STUCK.tool, STUCK.args)
        assert (verdict.action, verdict.message) == ("allow", None)
        assert verdict.would == enforced.verdicts[number].action
        assert chat.record(STUCK.result, call_id=verdict.call_id, error=True).message is None
    assert chat.stopped is None


def test_verdicts_are_the_same_in_every_process(preset):
    program = (
        "from tests.driving import *\n"
        "calls = [Call('t', {'s': {'x', 'y', 'z'}}, f'{word(n % 5)} load {n * 7 % 11}') for n in range(60)]\n"
        f"print(drive(calls, {preset!r}).verdicts)"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], cwd=root, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


def test_a_fault_lets_the_call_run_and_is_logged_once(preset, monkeypatch, caplog):
    guard = Guard(Policy.preset(preset))
    monkeypatch.setattr(guard._store, "update", lambda *_: 1 / 0)
    assert drive([STUCK] * 40, chat=guard.conversation("c")).firsts == LEFT_ALONE
    faults = [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR]
    assert len(faults) == 2
    assert "check" in faults[0] and "record" in faults[1] and "ZeroDivisionError" in faults[0]


def test_a_bad_policy_fails_at_load_naming_the_key(preset):
    with pytest.raises(PolicyError, match="refuse_after"):
        Policy.preset(preset, refuse_after=3)
