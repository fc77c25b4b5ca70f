"""Recorded text made fit to show, and what differed between two results."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway._scan.display import arguments, block, headline, one_line
from headway._scan.page.difference import difference
from headway._scan.repeats import in_response
from headway._wire.events import Called
from tests.driving import word

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def called(args):
    return Called("1", "exec", args, 1)


def test_controls_are_spelled_out_and_other_scripts_are_kept():
    assert one_line("\x1b[31m\x9b\n\u202e\ud800 café 日本") == r"\x1b[31m\x9b\n\u202e\ud800 café 日本"
    assert block("a\r\n\tb\rc\x1b", 100) == "a\n\tb\\rc\\x1b"


@quick
@given(st.text(st.characters(exclude_categories=())))
def test_no_control_or_override_gets_through(text):
    unsafe = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
    assert not unsafe.search(one_line(text + "\u202e"))
    assert not unsafe.search(block(text, 20).replace("\n", "").replace("\t", ""))


def test_invisible_characters_are_kept_only_where_a_script_needs_them():
    scotland = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
    persian = "می\u200cخواهم\u200f"  # noqa: RUF001
    for text in ("1\u202f000\u00a0km", "全\u3000角", persian, "🧑\u200d💻 ❤\ufe0f\u200d🔥", scotland):
        assert one_line(text) == block(text, 100) == text
    assert one_line("rm\u200d -\u200brf\U000e0067") == r"rm\u200d -\u200brf\U000e0067"


def test_a_long_block_keeps_both_ends_and_says_what_is_missing():
    assert (
        block("start" + "-" * 2000 + "end", 30)
        == "start---------------\n[... 1,978 characters left out ...]\n-------end"
    )


def test_arguments_read_as_they_were_typed():
    assert arguments(called('{"command": "echo \\"a\\"\\nls", "timeout": 5}')) == 'command: echo "a"\nls\ntimeout: 5'
    assert headline(called({"command": "echo a\n  ls"}), 50) == "exec echo a ls"
    assert headline(called({"path": "a.py", "lines": [1, 2]}), 50) == "exec path=a.py lines=[1,2]"
    assert headline(called({"command": "x" * 10_000}), 10) == "exec xxxxx..."


def test_arguments_that_are_not_json_are_shown_as_they_are():
    for args in ('{"command": "ls', "[" * 100_000):
        assert arguments(called(args)) == args
    assert headline(called(None), 50) == "exec"


@pytest.mark.parametrize(
    ("text", "unit", "how_often"),
    [
        ("Hmm, so it is done. We go on. " + "So it is done. We go on. " * 90, "We go on. So it is done. ", "90 times"),
        (
            "".join(f"Now I try row {n}, which fails. " for n in range(90)),
            "Now I try row #, which fails. ",
            "90 times, with #",
        ),
        (
            "".join(f"The goat crosses the river. {word(n)}. " for n in range(90)),
            "The goat crosses the river.",
            "90 times",
        ),
        ("Well" + "\n" * 2000, "'\\n'", "2,000 times"),
    ],
    ids=["from the start of a sentence", "counting", "no cycle", "blank"],
)
def test_what_a_response_repeats(text, unit, how_often):
    repeat = in_response(text, 1500)
    assert (repeat.visible(), repeat.how_often()[: len(how_often)]) == (unit, how_often)


def test_only_the_words_that_changed_are_marked():
    changed = difference("429\nrequest id: abc1 (eu)\nretry", "429\nrequest id: ffe9 (eu)\nretry")
    assert changed.lines == [(["request id: ", "abc1", " (eu)"], ["request id: ", "ffe9", " (eu)"])]


def test_a_change_far_into_a_long_line_is_found():
    ((old, new),) = difference("word " * 5000 + "seven", "word " * 5000 + "eight").lines
    assert (old[1], new[1]) == ("seven", "eight")
    assert len("".join(old)) < 300


def test_lines_that_came_went_or_moved():
    assert difference("a", "a\nb").lines == [([], ["", "b"])]
    assert difference("a\nb", "a").lines == [(["", "b"], [])]
    assert difference("a\nb", "b\na").lines == []


def test_an_escaped_line_break_ends_a_line_only_in_json():
    def changed_line(form):
        before, after = (form(f"start\nC:\\new\\notes.txt has {count} lines\nend") for count in ("two", "ten"))
        return "".join(difference(before, after).lines[0][1])

    assert changed_line(str) == r"C:\new\notes.txt has ten lines"
    assert changed_line(lambda text: json.dumps({"out": text})) == r"C:\\new\\notes.txt has ten lines"


def test_a_wholly_new_result_is_cut_short():
    changed = difference(*("\n".join(f"{side}{n}" for n in range(1000)) for side in "ab"))
    assert (len(changed.lines), changed.more) == (5, 995)
