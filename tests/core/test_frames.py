"""What a host puts around every result, or beside every command, hides no loop and invents none."""

import json
import random
import string

import pytest

from tests.driving import LEFT_ALONE, Call, chat_under, drive, read, shell, word

STUCK = shell("make", "Nothing to be done for the target all.\nLeaving the folder")
WARM_UP = [read("a"), shell("ls", "app.py\nnotes.md\nsetup.cfg"), Call("plan", {}, "First look, then build it")]


def letters(n, alphabet=string.ascii_letters):
    return "".join(random.Random(n).choices(alphabet, k=14))


PLAIN_FRAMES = {
    "a count of the calls": lambda text, n: f"reply {n} of this session\n{text}",
    "a stamp in lower case": lambda text, n: f"trace {letters(n, string.ascii_lowercase)} ok\n{text}",
    "a meter in unknown units": lambda text, n: f"{text}\nVerbraucht bisher: {n * 37 + n * n % 7} Einheiten",
    "a field of an envelope": lambda text, n: json.dumps({"seq": 40 + 3 * n, "via": "gateway west", "body": text}),
}
ASIDES = {
    "in brackets": lambda text, n: f"[job {letters(n, string.ascii_lowercase)}]\n{text}",
    "in a tag": lambda text, n: f"{text}\n<meter>spent {n * 91} so far</meter>",
    "a prompt": lambda text, n: f"{text}\nme@box [{n}]$ ",
    "a random token": lambda text, n: f"{text}\nref: {letters(n)}",
    "a meter": lambda text, n: f"{text}\n{n * 812} tokens used",
}


def framed(calls, frame):
    return [call._replace(result=frame(call.result, n)) for n, call in enumerate(calls, 1)]


@pytest.mark.parametrize("frame", (PLAIN_FRAMES | ASIDES).values(), ids=PLAIN_FRAMES | ASIDES)
def test_a_frame_learnt_from_other_calls_is_noise(frame):
    story = drive(framed([*WARM_UP, *[STUCK] * 9], frame))
    assert (story.refusal, story.rule) == (len(WARM_UP) + 3, "generic_repeat")


@pytest.mark.parametrize("frame", ASIDES.values(), ids=ASIDES)
def test_with_no_other_call_to_learn_from_an_aside_is_a_guess(frame):
    story = drive(framed([STUCK] * 9, frame))
    assert (story.refused, story.rule) == ([5, 7], "stale_repeat")


def test_a_frame_is_remembered_into_the_next_turn():
    chat, calls = chat_under(), framed([*WARM_UP, *[STUCK] * 9], PLAIN_FRAMES["a stamp in lower case"])
    drive(calls[:3], chat=chat)
    chat.start_turn()
    assert drive(calls[3:], chat=chat).refusal == 3


@pytest.mark.parametrize("frame", (PLAIN_FRAMES | ASIDES).values(), ids=PLAIN_FRAMES | ASIDES)
@pytest.mark.parametrize(
    "work",
    [
        lambda n: shell("tail -1 copy.log", f"copied {n * 37} of 9000 files"),
        lambda n: Call("get_queue", {}, f"Queue: mail\nDepth: {900 - 7 * n}"),
        lambda n: Call("find_supplier", {"name": word(n)}, "[]"),
    ],
    ids=["a figure", "a last line", "empty answers"],
)
def test_good_work_inside_a_frame_is_left_alone(frame, work):
    assert drive(framed([*WARM_UP, *map(work, range(40))], frame)).firsts == LEFT_ALONE


def test_two_tools_with_one_schema_are_no_frame():
    start = Call("begin_import", {}, json.dumps({"job": 7, "rows": 0, "note": "under way now"}))
    polls = [Call("get_import", {}, json.dumps({"job": 7, "rows": 120 * n, "table": "orders"})) for n in range(1, 40)]
    assert drive([start, *polls]).firsts == LEFT_ALONE


def test_a_share_in_brackets_is_progress():
    assert drive([shell("cat state", f"[{n}/900] Linking the engine") for n in range(40)]).firsts == LEFT_ALONE


def test_a_heading_that_names_what_was_asked_for_is_part_of_the_answer():
    rest = "Plan: basic monthly, paid by debit card, renews on its own each month"
    calls = [Call("get_customer", {"name": word(n)}, f"[customer {word(n)}]\n{rest}") for n in range(20)]
    assert drive(calls).firsts == LEFT_ALONE


@pytest.mark.parametrize(("name", "rule"), [("title", "generic_repeat"), ("step_goal", "stale_repeat")])
@pytest.mark.parametrize("prose", [lambda n: f"Check the {word(n)} again", lambda n: f"再次检查构建{word(n)}"])
def test_prose_beside_a_command_is_a_remark(name, rule, prose):
    assert drive([STUCK._replace(args={"command": "make", name: prose(n)}) for n in range(9)]).rule == rule


@pytest.mark.parametrize(
    "call",
    [
        lambda n: Call("exec", {"command": "wc -w", "stdin": f"three words {word(n)}"}, "3"),
        lambda n: Call("exec", {"command": "git init", "workdir": f"/home/me/My {word(n)} folder"}, "Done"),
        lambda n: Call("tracker", {"command": "create", "title": f"Fix the {word(n)} page"}, "ok"),
        lambda n: Call("draw", {"description": f"an icon of a {word(n)}", "size": 64}, "ok"),
    ],
    ids=range(4),
)
def test_prose_that_is_the_subject_is_no_remark(call):
    assert drive([call(n) for n in range(20)]).firsts == LEFT_ALONE


def test_a_figure_that_differs_between_calls_but_not_every_time_is_no_frame():
    others = [Call(tool, {}, f"rows seen: {rows}\n{word(tool) * rows}") for tool, rows in (("a", 1), ("b", 2))]
    polls = [Call("wait_for_rows", {}, f"rows seen: {7 + n // 3}\nloaded") for n in range(60)]
    assert drive([*others, *polls]).refused == []


def test_one_other_call_with_the_same_answer_bears_out_an_aside():
    calls = framed([Call("reload", {}, STUCK.result), *[STUCK] * 9], ASIDES["in brackets"])
    assert (drive(calls).refusal, drive(calls).rule) == (4, "generic_repeat")
