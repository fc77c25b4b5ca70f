"""From verdicts to loops, and what each one cost."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway._wire.events import TurnStarted
from tests.driving import PRESETS, Call, drive, shell, word
from tests.scan.recordings import CYCLE, MAKE, NEW_TURN, audited, rate_limited, work

STATUS = shell("git status", "On branch main\nnothing to commit, working tree clean")


def finding_of(steps, **settings):
    return audited(steps, **settings).findings[0]


def spans(finding):
    return [(loop.first, loop.last, len(loop.wasted)) for loop in finding.loops]


def test_a_clean_run_has_no_findings():
    run = audited(work(30))
    assert (len(run.calls), run.looped, run.findings[0].marks) == (30, False, {})


def test_every_call_of_a_loop_has_its_fate():
    finding = finding_of([*work(2), *[MAKE] * 7, *work(2, "later")])
    fates = {number: mark.fate for number, mark in finding.marks.items()}
    assert fates == {
        **{4: "advice", 5: "refusal", 6: "refusal", 7: "stop"},
        **{8: "overrun", 9: "overrun", 10: "prevented", 11: "prevented"},
    }
    assert spans(finding) == [(3, 9, 5)]
    assert finding.what_the_guard_does(finding.loops[0]) == (
        "first refusal at call 5, turn ended at 7, which would also have prevented 2 other calls"
    )


def test_advice_alone_is_no_loop():
    finding = finding_of([MAKE] * 2)
    assert (finding.first("advice"), finding.loops, finding.wasted_calls) == (2, [], 0)


def test_a_cycle_is_one_loop_from_its_first_pass():
    finding = finding_of([*work(4), *CYCLE * 8])
    (loop,) = finding.loops
    assert (loop.first, loop.last, loop.different_calls) == (5, 28, 3)
    assert [call.number for call in loop.wasted] == list(range(finding.first_refusal, 29))


def test_two_loops_in_a_row_stay_apart():
    assert spans(finding_of([*[MAKE] * 4, *[STATUS] * 3])) == [(1, 4, 2), (5, 7, 1)]


def test_one_call_that_loops_again_after_progress_is_two_loops():
    assert spans(finding_of([*[MAKE] * 4, *work(1), *[MAKE] * 3])) == [(1, 4, 2), (6, 8, 1)]


def test_varied_calls_with_one_failure_are_one_loop():
    denied = "fatal: Authentication failed for the remote repository"
    finding = finding_of([*work(2), *(shell(f"git push origin try-{n}", denied, error=True) for n in range(8))])
    (loop,) = finding.loops
    assert (loop.verdict.rule, loop.first, loop.last) == ("same_outcome", 3, 10)


def test_a_loop_of_variations_begins_at_its_first_call_though_one_is_an_exact_repeat():
    queries = ["", " opening", " opening today", " weekend opening", " opening today"]
    hits = [f"{word(n)} guide: the {word(n + 50)} quay and its {word(n + 90)} ferry." for n in range(5)]
    calls = [
        Call("web_search", {"query": f"harbour museum hours{more}"}, "\n".join(hits[at:] + hits[:at]))
        for at, more in enumerate(queries)
    ]
    (loop,) = finding_of(calls).loops
    assert (loop.verdict.rule, loop.first, loop.last) == ("near_repeat", 1, 5)


def test_a_stop_ends_only_its_own_turn():
    finding = finding_of([*[MAKE] * 6, NEW_TURN, *work(1), *[MAKE] * 3])
    assert spans(finding) == [(1, 6, 4), (8, 10, 1)]
    assert 7 not in finding.marks
    assert finding.what_the_guard_does(finding.loops[1]) == "first refusal at call 10"


@pytest.mark.parametrize(("by", "fate"), [("event", None), ("host", "prevented")])
def test_an_event_lifts_a_stop_and_the_hosts_own_message_does_not(by, fate):
    mark = finding_of([*[MAKE] * 5, TurnStarted(by), *work(1)]).marks.get(6)
    assert (mark and mark.fate) == fate


def test_a_probe_runs_but_after_the_stop_it_is_wasted_like_the_rest():
    finding = finding_of([shell("date +%S", f"{n * 7 % 60:02}") for n in range(40)])
    refusal, stop = finding.first_refusal, finding.first("stop")
    assert [call.number for call in finding.loops[0].wasted] == [refusal, *range(stop, 41)]
    assert stop == refusal + 2


def test_a_loop_after_the_stop_is_said_to_be_one_that_would_not_have_happened():
    finding = finding_of([*[MAKE] * 5, *work(1), *rate_limited(4)])
    assert finding.what_the_guard_does(finding.loops[1]) == "would have ended the turn before this loop"
    assert (finding.first_refusal, finding.first("stop")) == (3, 5)


def test_tokens_are_those_of_the_wasted_calls_responses():
    assert finding_of([*work(3), *[MAKE] * 6], tokens=1000).wasted_tokens == 4000
    assert finding_of([MAKE] * 6).wasted_tokens is None


def test_parallel_calls_share_their_responses_tokens():
    finding = finding_of([[MAKE] * 6], tokens=600)
    assert (finding.wasted_calls, finding.wasted_tokens) == (2, 200)


def test_a_call_without_a_result_keeps_its_place():
    run = audited([Call("build", {}, None), *[MAKE] * 3])
    assert (run.calls[0].result(), run.calls[1].result()) == (None, MAKE.result)
    assert spans(run.findings[0]) == [(2, 4, 1)]


CALLS = st.sampled_from([MAKE, STATUS, *CYCLE, *work(2), *rate_limited(3), shell("sleep 5")])
BURSTS = st.tuples(st.lists(st.lists(CALLS, min_size=1, max_size=2), min_size=1, max_size=3), st.integers(1, 14))


@pytest.mark.parametrize("preset", PRESETS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(BURSTS, max_size=4))
def test_a_replay_agrees_with_the_live_guard_and_its_loops_never_overlap(preset, bursts):
    steps = [step for cycle, times in bursts for step in cycle * times]
    finding, live = finding_of(steps, preset=preset), drive(steps, preset)
    assert (finding.first("advice"), finding.first_refusal, finding.first("stop")) == live.firsts
    edges = [edge for loop in finding.loops for edge in (loop.first - 0.5, loop.last)]
    assert edges == sorted(edges)
    wasted = [number for number, mark in finding.marks.items() if mark.fate in ("refusal", "stop", "overrun")]
    assert [call.number for loop in finding.loops for call in loop.wasted] == wasted
