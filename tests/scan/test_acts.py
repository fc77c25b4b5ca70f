"""Duplicate acts and the user's limits are reported apart from loops."""

import tomllib

import pytest

from tests.driving import Call, drive, read
from tests.scan.recordings import MAKE, NEW_TURN, audited, refund, scan, work, write_runs

TWICE = [refund(1), *work(2), *[MAKE] * 3, refund(2)]


def row_of(tmp_path, steps, policy=""):
    (tmp_path / "headway.toml").write_text(policy)
    runs = write_runs(tmp_path / "runs.jsonl", {"run": steps})
    return scan("--json", "--policy", tmp_path / "headway.toml", runs).rows[0]


def test_the_json_has_an_act_apart_from_a_loop_that_lies_between_its_calls(tmp_path):
    row = row_of(tmp_path, TWICE)
    assert row["duplicate_acts"] == [{"tool": "issue_refund", "first_call": 1, "repeats": [7], "went_through": 1}]
    assert [(loop["rule"], loop["first_call"], loop["last_call"]) for loop in row["loops"]] == [
        ("generic_repeat", 4, 6)
    ]
    assert row["wasted_calls"] == 1


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([refund(n) for n in range(3)], [(1, [2, 3], 2)]),
        ([refund(n) for n in range(9)], [(1, list(range(2, 10)), 8)]),
        ([refund(1), refund(2, "Error: already refunded")], [(1, [2], 0)]),
        ([refund(1, "Error: try later"), refund(2), refund(3)], [(2, [3], 1)]),
        ([refund(1), refund(2), NEW_TURN, refund(3), refund(4)], [(1, [2], 1), (3, [4], 1)]),
    ],
    ids=["insisted on", "past the stop", "the repeat failed", "the first failed", "two turns"],
)
def test_every_repeat_is_counted_and_those_that_got_a_receipt(tmp_path, steps, found):
    row = row_of(tmp_path, steps)
    assert [(act["first_call"], act["repeats"], act["went_through"]) for act in row["duplicate_acts"]] == found
    assert (row["rule"], row["first_refusal"], row["loops"]) == ("duplicate_act", found[0][1][0], [])


def test_a_repeat_that_a_live_guard_refused_did_not_go_through(tmp_path):
    refusal = drive([refund(1), refund(2)]).verdicts[2].message
    assert row_of(tmp_path, [refund(1), refund(2)._replace(result=refusal)])["duplicate_acts"][0]["went_through"] == 0


def test_the_terminal_lists_them_first_and_its_offer_frees_that_act_alone(tmp_path):
    done = scan("--fail-on-loop", write_runs(tmp_path / "runs.jsonl", {"run": TWICE}))
    acts, loops = done.out.split("1 loop\n")
    assert acts.startswith("1 act made again") and "1 duplicate, of which 1 went through" in acts
    assert "Duplicate acts" in loops and "issue_refund" not in loops
    policy = tomllib.loads(acts[acts.index("[[match]]") :])
    assert drive(TWICE, **policy).refused == [6]
    other = Call("issue_refund", {"order_id": "B-9", "amount": 5}, "Refund RF-2001 issued.")
    assert drive([other] * 2, **policy).refused == [2]


def test_an_act_alone_fails_the_scan(tmp_path):
    assert scan("--fail-on-loop", write_runs(tmp_path / "runs.jsonl", {"run": [refund(1), refund(2)]})).status == 1


def test_what_one_policy_calls_an_act_and_another_a_loop_is_refused_by_both(tmp_path):
    runs = write_runs(tmp_path / "runs.jsonl", {"run": [refund(1)] * 4})
    for presets in (("default", "redcode"), ("redcode", "default")):
        out = scan(runs, "--preset", presets[0], "--preset", presets[1]).out
        assert "1 act made again that both refuse" in out and "that only" not in out


@pytest.mark.parametrize("table", ["[tools.read]", '[[match]]\ntool = "read"'])
def test_a_cap_on_a_tool_is_no_loop(tmp_path, table):
    row = row_of(tmp_path, [read(n) for n in range(5)], f"{table}\nmax_calls = 3")
    assert (row["over_budget"], row["rule"], row["loops"]) == (4, "max_calls", [])


def test_a_budget_of_tokens_goes_by_the_recorded_usage():
    finding = audited(work(9), tokens=1000, budget={"tokens": 4500}).findings[0]
    assert (finding.over_budget, finding.looped) == (5, False)
