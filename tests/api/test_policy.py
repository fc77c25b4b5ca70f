import codecs
import re

import pytest

from headway import Guard, Policy, PolicyError
from tests.driving import LEFT_ALONE, Call, drive, read, shell, word

FAILING = shell("pytest", "FAILED test_total", True)
TOML = 'preset = "redcode"  # café\n\n[tools."re*"]\nrefuse_at = 4\n'


def drive_file(path, steps):
    return drive(steps, chat=Guard(Policy.load(path)).conversation("c"))


@pytest.mark.parametrize(
    "saved",
    [TOML.encode(), codecs.BOM_UTF8 + TOML.encode(), TOML.replace("\n", "\r\n").encode(), TOML.strip().encode()],
    ids=["clean", "byte-order mark", "CRLF", "no last newline"],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    (path := tmp_path / "headway.toml").write_bytes(saved)
    assert drive_file(path, [read("a")] * 9).firsts == (None, 4, 6)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (TOML.encode("utf-16"), "save it as UTF-8"),
        (TOML.encode("cp1252"), "save it as UTF-8"),
        (b"preset = default", "line 1"),
        (b"refuse_at = 3\nrefuse_at = 4\n", "line 2"),
        (b"[tools.exec]\nunlimted = true", "tools.exec.unlimted: unknown key"),
        (b"a = " + b"[" * 5000 + b"]" * 5000, "nested too deeply"),
        (b"#" * 1_000_001, "1 MB"),
        (None, "No such file"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, saved, cause):
    path = tmp_path / "headway.toml"
    if saved is not None:
        path.write_bytes(saved)
    with pytest.raises(PolicyError, match=f"^{re.escape(str(path))}: .*{cause}"):
        Policy.load(path)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"preset": "strict"}, "preset"),
        ({"version": 2}, "version"),
        ({"mode": "on"}, "mode"),
        ({"refuse_at": 1}, "refuse_at"),
        ({"refuse_at": "3"}, "refuse_at"),
        ({"refuse_at": True}, "refuse_at"),
        ({"refuse_at": 2.5}, "refuse_at"),
        ({"stop_at": 3}, "stop_at"),
        ({"advise_at": 3}, "advise_at"),
        ({"tools": ["exec"]}, "tools"),
        ({"tools": {"exec": True}}, "tools.exec"),
        ({"tools": {"exec": {"kind": "polls"}}}, "tools.exec.kind"),
        ({"tools": {"exec": {"ignore_args": "cwd"}}}, "tools.exec.ignore_args"),
        ({"tools": {"exec": {"noise": ["("]}}}, "tools.exec.noise"),
        ({"tools": {"exec": {"refuse_at": 9, "stop_at": 8}}}, "tools.exec.stop_at"),
        ({"tools": {"exec": {"unlimited": True, "refuse_at": 9}}}, "tools.exec.unlimited"),
        ({"rules": {"pingpong": {}}}, "rules.pingpong"),
        ({"rules": {"no_advance": {"stop_at": 4}}}, "rules.no_advance.stop_at"),
        ({"messages": {"refuse": "No"}}, "messages.refuse"),
        ({"messages": {"refusal": "{tool.__class__}"}}, "messages.refusal"),
        ({"messages": {"advice": "{"}}, "messages.advice"),
        ({"messages": {"stop": " "}}, "messages.stop"),
    ],
    ids=str,
)
def test_a_senseless_setting_is_named(settings, key):
    with pytest.raises(PolicyError, match=f"^{key}: "):
        Policy(**settings)


def test_a_tool_declared_to_poll_gets_a_polls_patience():
    assert drive([read("a")] * 30, tools={"read": {"kind": "poll"}}).firsts == (11, 21, 23)


def test_a_tool_declared_to_read_is_no_poll_whatever_it_is_called_or_says():
    stuck = [Call("wait_for_job", {}, "still running")] * 30
    assert drive(stuck).refusal == 21
    assert drive(stuck, tools={"wait_*": {"kind": "read"}}).refusal == 3


def test_a_tool_declared_to_change_things_gives_every_call_a_fresh_start():
    work = [call for n in range(20) for call in (Call("get_page", {"n": n}, word(n)), FAILING)]
    assert drive(work).refused
    assert drive(work, tools={"get_page": {"kind": "change"}}).refused == []


def test_a_tool_declared_to_send_makes_acts():
    pages = [Call("beep_oncall", {"text": "Disk full"}, f'{{"id": "{word(n)}"}}') for n in range(9)]
    assert drive(pages).firsts == LEFT_ALONE
    assert drive(pages, tools={"beep_oncall": {"kind": "send"}}).firsts == (None, 2, 6)


def test_a_tool_declared_to_wait_buys_a_probe():
    steps = [FAILING] * 3 + [Call("noop", {}, ""), FAILING]
    assert drive(steps).refused == [3, 5]
    assert drive(steps, tools={"noop": {"kind": "wait"}}).refused == [3]


def test_arguments_to_ignore():
    calls = [Call("fetch", {"url": "/a", "mood": word(n)}, "ok") for n in range(9)]
    assert drive(calls).firsts == LEFT_ALONE
    assert drive(calls, tools={"fetch": {"ignore_args": ["mood"]}}).firsts == (2, 3, 5)


def test_further_noise():
    calls = [shell("./greet", f"Down for repairs. Tip: {word(n)}") for n in range(9)]
    assert drive(calls).firsts == LEFT_ALONE
    assert drive(calls, tools={"exec": {"noise": [r"Tip: \w+"]}}).firsts == (2, 3, 5)


def test_a_tools_own_name_wins_over_a_glob_and_the_first_glob_over_the_next():
    tools = {"r*": {"refuse_at": 6}, "*": {"refuse_at": 7}, "read": {"refuse_at": 4}}
    assert [drive([Call(tool, {}, "x")] * 9, tools=tools).refusal for tool in ("read", "rot", "eat")] == [4, 6, 7]


def test_a_tools_thresholds_shorten_a_polls_patience_only_if_the_tool_is_a_poll():
    waiting = [shell("sleep 5; cat state", "busy")] * 30
    assert drive(waiting, tools={"exec": {"refuse_at": 4}}).refusal == 21
    assert drive(waiting, tools={"exec": {"refuse_at": 4, "kind": "poll"}}).refusal == 4


def test_a_rule_can_be_moved_or_switched_off():
    tries = [shell(f"deploy {n}", "Permission denied", True) for n in range(30)]
    assert drive(tries, rules={"same_outcome": {"refuse_at": 12}}).refusal == 12
    assert drive(tries, rules={"same_outcome": {"enabled": False}}).firsts == LEFT_ALONE


def test_messages_can_be_reworded():
    wording = {"advice": "{tool} x{count}", "refusal": "{args} gave {answer}", "stop": "{rule}: {{done}}"}
    verdicts = drive([Call("ask", {"q": "{count}"}, "{tool}")] * 5, messages=wording).verdicts
    assert [verdicts[number].message for number in (2, 3, 5)] == [
        "[headway] ask x2",
        '[headway] {"q":"{count}"} gave {tool}',
        "[headway] generic_repeat: {done}",
    ]
