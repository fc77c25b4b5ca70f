"""The protocol of docs/protocol.md, against the real process."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from headway._folders import default_database
from tests.hosts.homes import USERS_POLICY

DOCS = Path(__file__).parents[2] / "docs" / "protocol.md"
COMMAND = [sys.executable, "-m", "headway", "serve"]


def serve(*requests, host=()):
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in requests]
    done = subprocess.run([*COMMAND, *host], input=b"\n".join(lines) + b"\n", capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return [json.loads(line) for line in done.stdout.splitlines()]


def request(op, number, **more):
    return {"version": 1, "op": op, "conversation": "c", "turn": 1, "step": number, "call_id": f"n{number}", **more}


def repeats(count, **more):
    pairs = (
        (request("check", n, tool="ls", args={}, **more), request("record", n, result="cut \ud83d", **more))
        for n in range(count)
    )
    return [each for pair in pairs for each in pair]


def actions(replies):
    return [reply["action"] for reply in replies[::2]]


def test_the_docs_example(home):
    lines = DOCS.read_text("utf-8").splitlines()
    asked, told = ([json.loads(line[2:]) for line in lines if line.startswith(mark)] for mark in ("> ", "< "))
    assert len(asked) == 2
    assert serve(*asked) == told


def test_a_loop_is_advised_refused_and_stopped_until_the_next_turn(home):
    replies = serve(*repeats(6), *repeats(1, turn=2))
    assert actions(replies) == ["allow", "allow", "refuse", "refuse", "stop", "stop", "allow"]
    assert "the next try will be refused" in replies[3]["message"]
    assert (replies[8]["rule"], replies[8]["count"]) == ("generic_repeat", 5)
    assert ["`ls" in reply.get("line", "") for reply in replies[:10:2]] == [False, False, True, True, True]


def test_state_outlasts_the_server_and_a_sub_agent_has_its_own(home):
    serve(*repeats(2))
    third = request("check", 3, tool="ls", args={})
    assert [reply["action"] for reply in serve(third | {"agent": "helper"}, third)] == ["allow", "refuse"]


def test_cancelled_calls_do_not_count(home):
    pairs = [(request("check", n, tool="ls"), request("cancel", n)) for n in range(5)]
    assert actions(serve(*(each for pair in pairs for each in pair))) == ["allow"] * 5


def test_each_folder_has_its_policy(home):
    home.trusted_policy("other", "refuse_at = 2")
    elsewhere = repeats(2, folder=str(home.path / "other"), conversation="d")
    assert actions(serve(*repeats(2), *elsewhere)) == ["allow", "allow", "allow", "refuse"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"\xff junk", "Error"),
        (b"[" * 100_000, "RecursionError"),
        (b"x" * 64_000_001, "64 MB"),
        (request("check", 0, tool="ls", version=2), '"version": 1'),
        (request("check", 0), "`tool`"),
        (request("judge", 0), "$.op"),
    ],
    ids=["junk", "deep", "large", "newer", "no tool", "unknown op"],
)
def test_a_bad_request_is_allowed_and_the_next_is_served(home, bad, cause):
    first, *rest = serve(bad, *repeats(3))
    assert first["action"] == "allow" and cause in first["fault"]
    assert actions(rest) == ["allow", "allow", "refuse"]


def test_a_plugins_fault_shows_in_doctor(home):
    home.headway("install", "opencode")
    serve(b"junk", host=["opencode"])
    doctor = home.headway("doctor")
    assert (doctor.exit_code, "JSONDecodeError" in doctor.output) == (1, True)


def test_what_other_languages_write_for_no_error_and_a_whole_number(home):
    copies = [
        request("check", 0, tool="ls", call_id=f"n{n}", step=[2, 2.0][n % 2], turn=[1, 1.0][n % 2]) for n in range(5)
    ]
    assert [reply["action"] for reply in serve(*copies)] == ["allow"] * 4 + ["refuse"]
    assert actions(serve(*repeats(3, error=None, conversation="d"))) == ["allow", "allow", "refuse"]


@pytest.mark.parametrize(
    ("between", "action"),
    [
        ({"op": "start_turn", "turn": None}, "allow"),
        ({"op": "start_turn", "turn": 2, "by": "person"}, "allow"),
        ({"op": "start_turn", "turn": 2, "by": "host"}, "refuse"),
        ({"op": "changed"}, "allow"),
        ({"op": "missed"}, "allow"),
        ({"op": "waited", "seconds": 30}, "allow"),
        ({"op": "end_step"}, "refuse"),
    ],
    ids=str,
)
def test_what_the_calls_do_not_show(home, between, action):
    *_, told, third = serve(*repeats(2), request("", 0) | between, request("check", 3, tool="ls", args={}, turn=None))
    assert (told, third["action"]) == ({"action": "allow"}, action)


def test_ending_a_step_parts_calls_that_have_one_label(home):
    def calls(ending, conversation):
        steps = [[*repeats(n + 1, step=0, conversation=conversation)[-2:], *ending] for n in range(3)]
        return serve(*(each for step in steps for each in step))

    assert calls([], "c")[-2]["action"] == "allow"
    assert calls([request("end_step", 0, conversation="d")], "d")[-3]["action"] == "refuse"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [(USERS_POLICY, "refuse_after = 3", "refuse_after"), (default_database, "junk" * 99, "not a database")],
    ids=["policy", "database"],
)
def test_the_person_is_told_of_a_fault_once_in_each_conversation(home, name, text, cause):
    home.write(name() if callable(name) else name, text)
    replies = serve(*repeats(3), *repeats(1, conversation="d")) + serve(*repeats(1))
    assert all(reply["action"] == "allow" and cause in reply["fault"] for reply in replies)
    assert [number for number, reply in enumerate(replies) if cause in reply.get("notice", "")] == [0, 6]


CHANT = "I should look at the file once more to be sure. "


def said(text, response, **more):
    return request("feed", 0, text=text, response=response, **more)


@pytest.mark.parametrize("kind", [None, "reasoning"])
def test_a_response_that_repeats_itself_is_cut_and_the_turn_is_over(home, kind):
    *replies, call = serve(*[said(CHANT, "r", kind=kind)] * 100, request("check", 1, tool="ls"))
    assert (replies[9]["action"], replies[-1]["rule"], call["action"]) == ("allow", "text_repeat", "stop")
    assert replies[-1]["reason"] in replies[-1]["line"]


@pytest.mark.parametrize("field", ["response", "agent", "conversation", "turn"])
def test_the_text_of_different_responses_does_not_add_up(home, field):
    replies = serve(*(said(CHANT * 5, "r") | {field: str(number)} for number in range(20)))
    assert {reply["action"] for reply in replies} == {"allow"}


def test_a_response_that_came_whole_is_not_cut_but_may_be_one_of_a_loop_of_replies(home):
    replies = serve(*(request("end", 0, text=CHANT * 100, response=n) for n in range(6)))
    assert [reply.get("rule") for reply in replies] == [None] * 5 + ["reply_repeat"]
    names = "alder birch cedar damson elm fir ginkgo hazel".split()
    others = (request("end", 0, text=f"The {name} is a {name}ish {name}wood.", conversation="d") for name in names)
    assert {reply["action"] for reply in serve(*others)} == {"allow"}


def test_two_agents_may_stream_at_once(home):
    replies = serve(*[said(CHANT, "r"), said("", "r", agent="helper")] * 100)
    assert [reply["action"] for reply in replies[-2:]] == ["stop", "allow"]


@pytest.mark.parametrize(
    ("text", "called", "rule"), [("Done.", None, "reply_repeat"), (None, None, "reply_repeat"), ("Done.", True, None)]
)
def test_replies_with_no_call_that_say_nothing_new(home, text, called, rule):
    steps = [[*[said(text, n)] * bool(text), request("end", 0, response=n, called=called)] for n in range(6)]
    replies = serve(*(each for step in steps for each in step))
    assert [reply.get("rule") for reply in replies] == [None] * (len(replies) - 1) + [rule]


@pytest.mark.parametrize("unseen", [False, True])
def test_a_result_that_the_model_may_not_have_seen_is_not_quoted(home, unseen):
    *_, refusal, _ = serve(*(each | {"result": "the password is swordfish"} for each in repeats(3, unseen=unseen)))
    assert (refusal["action"], "swordfish" in json.dumps(refusal)) == ("refuse", not unseen)


@pytest.mark.parametrize("only_reads", [False, True])
def test_a_tools_hints_say_whether_it_may_have_changed_what_is_polled(home, only_reads):
    def between(number):
        call = {"tool": "frob", "args": {"name": "abcdefghijkl"[number]}, "hints": {"readOnlyHint": only_reads}}
        return [request("check", f"{number}b", **call), request("record", f"{number}b", result="ok")]

    replies = serve(*(each for number in range(12) for each in (*repeats(number + 1)[-2:], *between(number))))
    assert ("refuse" in actions(replies)) == only_reads


def test_an_agent_that_shares_its_files_hears_which_calls_changed_them(home):
    calls = [("write_file", False), ("read_file", False), ("edit_file", True)]
    pairs = (
        (request("check", n, tool=tool, args={"path": "a"}), request("record", n, result="x", error=error, shares=True))
        for n, (tool, error) in enumerate(calls)
    )
    replies = serve(*(each for pair in pairs for each in pair))
    assert [reply.get("changed") for reply in replies[1::2]] == [True, None, None]


@pytest.mark.parametrize(
    ("editor", "action"),
    [({"agent": "a"}, "allow"), ({"conversation": "d", "parent": "c"}, "allow"), ({"conversation": "d"}, "refuse")],
    ids=str,
)
def test_a_sub_agents_edit_is_its_parents_progress(home, editor, action):
    edit = request("check", 9, tool="write_file", args={"path": "a"}), request("record", 9, result="Wrote a.")
    assert actions(serve(*repeats(2), *(each | editor for each in edit), *repeats(3)[-2:]))[-1] == action


def test_an_edit_in_a_request_that_failed_leads_to_no_refusal(home):
    *_, failed, third = serve(*repeats(2), request("record", 9, call_id=None), repeats(3)[-2])
    assert ("fault" in failed, third["action"]) == (True, "allow")


@pytest.mark.parametrize(
    ("text", "by", "action"), [("Stop hook feedback:\nGo on.", "host", "refuse"), ("Go on.", "person", "allow")]
)
def test_a_hosts_own_message_is_known_by_its_text(home, text, by, action):
    message = request("start_turn", 0, turn=2, by="person", text=text)
    *_, told, third = serve(*repeats(2), message, repeats(3, turn=2)[-2])
    assert (told["by"], third["action"]) == (by, action)
