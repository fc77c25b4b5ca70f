"""Loops inside one response, and between replies that make no call."""

import json
import pickle

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway._core import genres
from headway._core.text import Replies, TextWatch
from tests.core.responses import HONEST, LOOPS, MATERIAL, PROMISES, SENTENCES, lines, picked, prose

OPENING = prose(120, seed=7)
CHANT = SENTENCES["english"]


def cut(text, kind="text"):
    return TextWatch().feed(text, kind)


@pytest.mark.parametrize("name", HONEST)
def test_long_honest_output_is_never_cut(name):
    text = HONEST[name]
    assert cut(text) is None
    assert cut(OPENING + text, "reasoning") is None
    assert cut(f"Here it is.\n\n```\n{text}\n```\n") is None
    assert cut(json.dumps({"content": text}, ensure_ascii=False), "arguments") is None


@pytest.mark.parametrize(
    "remarks",
    [["Espere.", "Vou verificar.", "Certo.", "De novo."], ["待って。", "確認します。", "もう一度確認します。"]],
)
def test_three_or_four_sentences_that_take_turns_are_cut_late(remarks):
    assert 12_000 <= cut(picked(remarks, 4000, " ")) < 15_000


@pytest.mark.parametrize("name", MATERIAL)
def test_material_may_repeat_for_pages_but_not_for_ever(name):
    text = MATERIAL[name] * (60_000 // len(MATERIAL[name]))
    assert 30_000 <= cut("This is what it holds:\n\n" + text) < 50_000
    assert 30_000 <= cut("```\n" + text) < 50_000
    assert 30_000 <= cut(json.dumps({"content": text}, ensure_ascii=False), "arguments") < 50_000


@pytest.mark.parametrize("shift", range(122, 128))
@pytest.mark.parametrize(
    ("opening", "closing"), [("```", "```"), ("````", "````"), ("~~~", "~~~"), ("<pre>", "</pre>")]
)
def test_any_lines_may_repeat_inside_a_fence_and_not_after_it(opening, closing, shift):
    quoted = f"{OPENING[:shift]}\n{opening}\n" + (CHANT + "\n") * 150 + f"{closing}\n"
    assert len(quoted) < cut(quoted + (SENTENCES["german"] + "\n\n") * 100) < len(quoted) + 1500


def test_a_line_that_nothing_marks_as_a_log_may_be_quoted_thirty_times():
    line = "The connection was closed by the other side, so the upload will start again\n"
    assert cut("It printed this:\n" + line * 30) is None
    assert cut("It printed this:\n" + line * 400) < 3000


def test_log_lines_in_any_order_are_no_stale_prose():
    assert cut(picked([f"[worker] {prose(11, seed)}" for seed in range(5)], 400, "")) is None


@pytest.mark.parametrize("kind", ["text", "reasoning"])
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_cut_soon_after_it_begins(name, kind):
    slow = {"paragraphs in any order": 8000, "counting in one paragraph": 5000}
    assert 500 < cut(OPENING + LOOPS[name], kind) - len(OPENING) < slow.get(name, 1500)


@pytest.mark.parametrize("between", ["\n", " ", "\n\n"])
@pytest.mark.parametrize("name", PROMISES)
def test_a_few_short_sentences_in_any_order_are_cut(name, between):
    assert 1000 < cut(picked(PROMISES[name].split("|"), 1000, between)) < 3000


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("labels", ["主路由|备用电源", "ボタン|入力欄|見出し", "кнопка|поле ввода", "door|window"])
def test_labels_that_take_turns_in_a_list_are_cut_but_not_in_a_file(labels, indent):
    text = json.dumps({"seen": labels.split("|") * 400}, ensure_ascii=False, indent=indent)
    assert 3000 <= cut(text) < 3600
    assert 3000 <= cut("```json\n" + text) < 3600
    assert cut(json.dumps({"content": text}, ensure_ascii=False), "arguments") is None


def test_a_script_that_says_more_in_a_character_is_cut_in_fewer():
    assert cut(OPENING + SENTENCES["chinese"] * 400) < len(OPENING) + 800 < cut(OPENING + CHANT * 400)


def test_code_and_arguments_get_more_patience_but_whitespace_does_not():
    assert 6000 <= cut(json.dumps({"content": CHANT * 400}), "arguments") < 6500
    assert 30_000 <= cut(json.dumps({"content": (CHANT + "\n") * 600}), "arguments") < 31_000
    assert cut('{"path": "a.py"' + LOOPS["escaped whitespace"], "arguments") < 1500


def test_a_fence_that_has_closed_or_holds_one_long_string_gives_no_patience():
    assert cut("```\nls\n```\n" + (CHANT + "\n") * 400) < 2200
    assert cut('```json\n{"reasoning": "' + CHANT * 400) < 1500


@pytest.mark.parametrize("shift", range(0, 600, 100))
def test_an_answer_that_repeats_fences_and_all_gets_no_patience(shift):
    answer = "Run this:\n```\n" + lines("total += weight_{n} * value_{r}\n", 20) + "```\n"
    assert cut(OPENING[:shift] + answer * 20) < shift + 3.5 * len(answer)


def test_prose_that_ends_in_a_value_is_no_filler():
    assert genres.is_values("lse, " + "false, " * 100)
    assert not genres.is_values(CHANT * 15 + "It is 1, 2")


def test_a_long_block_of_code_may_be_written_four_times_but_not_for_ever():
    block = lines("    total += weight_{n} * value_{r}\n", 100)
    assert cut("```\n" + block * 4) is None
    assert cut("```\n" + block * 20) < 6 * len(block)


def test_a_fence_may_hold_sample_paragraphs_or_a_plot():
    assert cut("```\n" + LOOPS["paragraphs in any order"]) is None
    assert cut("```\n" + "".join(" " * abs(n % 80 - 40) + "*\n" for n in range(200))) is None


def test_a_short_response_is_never_cut():
    assert cut("👋" * 1000) is None
    assert cut("👋" * 2000) == 1024


def test_even_zeros_end_somewhere():
    assert 30_000 <= cut("0, " * 20_000) < 31_000


def test_one_endless_number_is_no_filler():
    assert 6000 <= cut("It is about 0." + "9" * 20_000) < 6500


def test_a_draft_in_reasoning_does_not_count_against_the_answer():
    watch = TextWatch()
    assert [watch.feed(CHANT * 14, kind) for kind in ("reasoning", "text", "arguments")] == [None] * 3


def test_the_offset_counts_every_kind_and_then_stays():
    watch = TextWatch()
    watch.feed(OPENING, "reasoning")
    assert watch.feed(CHANT * 100, "text") == len(OPENING) + cut(CHANT * 100) == watch.feed(OPENING, "text")


PARTS = [
    OPENING,
    "```\n",
    "`",
    "👋" * 700,
    "\ud800",
    "\n12",
    CHANT * 9,
    *(t[:2500] for t in [*LOOPS.values(), *HONEST.values()]),
]


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from(["text", "reasoning", "arguments"])), max_size=5),
    st.lists(st.integers(1, 300), min_size=1, max_size=6),
)
def test_splitting_the_text_differently_changes_no_verdict(parts, sizes):
    whole, split = TextWatch(), TextWatch()
    for text, kind in parts:
        verdict, start, turn = whole.feed(text, kind), 0, 0
        while start < len(text):
            size = sizes[turn % len(sizes)]
            latest = split.feed(text[start : start + size], kind)
            start, turn = start + size, turn + 1
        assert latest == verdict
    assert split.reply() == whole.reply()


def test_memory_does_not_grow_with_the_response():
    watch, sizes = TextWatch(), []
    for seed in range(120):
        assert watch.feed(prose(500, seed).replace("\n", " "), "text") is None
        sizes.append(len(pickle.dumps(watch)))
    assert max(sizes) < 250_000
    assert max(sizes[60:]) < 1.2 * max(sizes[:60])


def test_memory_does_not_grow_when_old_words_make_new_phrases():
    watch = TextWatch()
    assert watch.feed(picked(prose(50).split(), 40_000, " ")) is None
    assert len(pickle.dumps(watch)) < 150_000


def stopped_at(texts):
    """The number of the reply that is stopped, with the state stored and loaded before each."""
    replies = Replies()
    for number, text in enumerate(texts, 1):
        watch = TextWatch()
        watch.feed(prose(20, seed=number), "reasoning")
        watch.feed(text, "text")
        stored = msgspec.json.encode(replies)
        assert len(stored) < 4000
        replies = msgspec.json.decode(stored, type=Replies)
        if replies.take(watch.reply()):
            return number
    return None


@pytest.mark.parametrize("texts", [["", " ", "\n"], ["Done.", "Done.\n"], ["👍"], [prose(2000)]], ids=range(4))
def test_identical_replies_stop_at_the_sixth(texts):
    assert stopped_at(texts * 10) == 6


IDLE = {
    "waiting": ["Still waiting for the build.", "Waiting.", "Nothing to do until it ends.", "The build is running."],
    "thanks": ["Thanks, all agreed.", "You are welcome!", "Agreed, thanks.", "Noted.", "Great, all noted."],
    "chinese": ["好的，我在等待构建完成。", "我在等待。", "构建还在运行。", "好的。"],  # noqa: RUF001
    "counter": [f"Still waiting ({n} minutes so far)." for n in range(40)],
}


@pytest.mark.parametrize("name", IDLE)
def test_replies_that_say_nothing_new_stop_at_the_twelfth(name):
    assert stopped_at(IDLE[name] * 10) == 12


def test_long_replies_that_come_round_again_say_nothing_new():
    assert stopped_at([prose(2000, seed) for seed in range(2)] * 10) <= 2 + 12


def test_idle_replies_are_stopped_after_real_ones_too():
    assert stopped_at([*(prose(40, seed) for seed in range(10)), *IDLE["thanks"] * 10]) <= 10 + 12


TALKING = {
    "a debate": [prose(60, seed) for seed in range(40)],
    "a debate with short agreements": [text for seed in range(20) for text in (prose(60, seed), "Agreed.")],
    "a long answer in parts": [picked("ACGT", 3000 + part, "")[part:] for part in range(40)],
    "one template": [f"The word for it is {word}." for word in dict.fromkeys(prose(40).split())],
    "bare numbers": [str(n * n) for n in range(40)],
    "sums": [f"The total is {n * 37 % 101}." for n in range(40)],
    "rows": [f"Batch {n} has {n * 37 % 101} rows." for n in range(40)],
}


@pytest.mark.parametrize("name", TALKING)
def test_replies_that_keep_saying_something_are_left_alone(name):
    assert stopped_at(TALKING[name]) is None
