"""`headway stats`, on what real guards did with real stores."""

import asyncio
import json
import time
from datetime import datetime

import pytest
from typer.testing import CliRunner

from headway._cli import app
from headway._rescue import Ask, Ladder
from headway._stores import mark_allowed, read_log
from tests.driving import Call, drive, edit, shell, word
from tests.stores.backends import Redis, Sqlite
from tests.stores.conftest import SERVERS
from tests.stores.repeating import arepeat, repeat

TEST = shell("make test", "1 failed")
ENDINGS = ("calls", "loops", "refused", "stopped", "recovered")


@pytest.fixture
def store(tmp_path):
    return Sqlite(tmp_path / "headway.db")


def run(store, *options):
    return CliRunner().invoke(app, ["stats", "--store", store.url, *options], env={"COLUMNS": "100"})


def stats(store, *options):
    result = run(store, "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def endings(figures):
    return tuple(figures[name] for name in ENDINGS)


def reads(count):
    return [Call("read", {"path": word(n)}, f"The {word(n + 100)} of {word(n + 200)}.") for n in range(count)]


def play(chat, calls, tokens=0):
    """A response for each call. It goes on whatever the verdict, as an observed agent does."""
    for call in calls:
        verdict = chat.check(call.tool, call.args)
        if tokens:
            chat.spent(tokens)
        if verdict.action == "allow":
            chat.record(call.result, call_id=verdict.call_id, error=call.error)


def a_days_work(guard):
    play(guard.conversation("healthy", project="/src/shop"), reads(4))
    play(guard.conversation("advised", project="/src/shop"), [TEST] * 2)
    play(guard.conversation("recovered", project="/src/shop/api"), [TEST] * 3 + [edit("a", "b"), TEST])
    play(guard.conversation("gave up", project="/src/shop-old"), [TEST] * 3)
    asyncio.run(arepeat(guard.conversation("stopped"), 7))


def check_a_days_work(store):
    a_days_work(store.guard())
    found = stats(store)
    assert (endings(found), found["only_advised"]) == ((21, 3, 6, 1, 1), 1)
    assert endings(found["by_rule"]["generic_repeat"]) == endings(found["by_tool"]["exec"]) == (None, 3, 6, 1, 1)
    assert endings(found["by_project"][""]) == (7, 1, 4, 1, 0)
    assert sum(day["calls"] for day in found["by_day"].values()) == 21
    assert endings(stats(store, "--project", "/src/shop")) == (11, 1, 1, 0, 1)
    assert endings(stats(store, "--project", ".")) == (0, 0, 0, 0, 0)
    mark_allowed(store.url, read_log(store.url)[-1])
    assert (found["overruled"], stats(store)["overruled"]) == (0, 1)


def test_the_calls_and_how_each_loop_ended(store):
    check_a_days_work(store)


@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_the_same_in_redis(kind, tmp_path):
    with SERVERS[kind](tmp_path) as server:
        check_a_days_work(Redis(server))


@pytest.mark.parametrize(
    ("calls", "recovered"),
    [
        ([TEST] * 3 + reads(1), 1),
        ([TEST] * 3 + [shell("echo 1", "1")], 0),
        ([TEST, shell("ls", "a")] * 3, 0),
        ([[TEST], [TEST], [TEST, *reads(1)]], 0),
        ([TEST] * 3 + reads(1) + [shell("./sync", "no mirror")] * 5, 0),
    ],
    ids=["other work", "a throwaway call", "the rest of its cycle", "a call made beside it", "a stop later"],
)
def test_what_counts_as_recovering(store, calls, recovered):
    assert drive(calls, chat=store.chat()).refusal
    assert stats(store)["recovered"] == recovered


def test_two_loops_that_follow_closely_are_two(store):
    play(store.chat(), [TEST] * 3 + [shell("./sync", "no mirror")] * 3 + reads(1))
    assert endings(stats(store)) == (7, 2, 2, 0, 2)


def test_work_in_the_next_turn_is_no_recovery(store):
    repeat(chat := store.chat(), 3)
    chat.start_turn()
    play(chat, reads(2))
    assert endings(stats(store)) == (5, 1, 1, 0, 0)


def test_a_loop_that_comes_back_after_an_event_has_lifted_its_stop(store):
    actions = repeat(chat := store.chat(), 5)
    chat.start_turn(by="event")
    actions += repeat(chat, 6)
    found = stats(store)
    assert (found["calls"], found["loops"], found["stopped"]) == (11, 2, 2)
    assert found["refused"] + found["stopped"] == 11 - actions.count("allow")


def test_a_second_firing_and_a_replay_are_not_counted(store):
    chat = store.chat()
    for _ in range(2):
        chat.check("read", {"path": "a"}, call_id="a")
    repeat(chat.quietly(), 3)
    assert endings(stats(store)) == (1, 0, 0, 0, 0)


def test_a_call_that_is_cancelled_and_then_checked_again_is_one_call(store):
    chat = store.chat()
    for id in "aaab":
        chat.check("read", {"path": "a"}, call_id=id)
        chat.cancel(id)
    assert endings(stats(store)) == (2, 0, 0, 0, 0)


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("ids", ["abcdefgh", "aaaaaaaa"], ids=["fired twice", "one id for all"])
def test_each_call_after_a_stop_counts_once(store, mode, ids):
    chat = store.chat(mode=mode)
    for step, id in enumerate(ids):
        for _ in range(1 if ids.count(id) > 1 else 2):
            chat.check(TEST.tool, TEST.args, call_id=id, step=step)
        chat.record(TEST.result, call_id=id, tool=TEST.tool, args=TEST.args, step=step)
    found = stats(store)
    assert (found["calls"], found["loops"]) == (8, 1)
    assert (found["refused"], found["observed"]["did_not"]["calls"]) == ((5, 0) if mode == "enforce" else (0, 3))


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_calls_that_are_reported_only_once_they_have_run(store, mode):
    chat = store.chat(mode=mode)
    for id in "abcdefgh":
        chat.record(TEST.result, call_id=id, tool=TEST.tool, args=TEST.args)
    assert endings(stats(store)) == (8, 1, 0, mode == "enforce", 0)


@pytest.mark.parametrize(("replayed", "expected"), [(2, (5, 1, 2, 1, 0)), (4, (5, 1, 2, 1, 0)), (5, (6, 1, 3, 1, 0))])
def test_a_loop_that_goes_on_after_a_replay_is_one_loop(store, replayed, expected):
    repeat(store.chat(), replayed)
    other = store.guard().conversation("the same history")
    repeat(other.quietly(), replayed - 1)
    repeat(other.retold(), 1)
    repeat(other, expected[0] - replayed)
    found = stats(store)
    assert (endings(found), found["only_advised"]) == (expected, 0)


def test_a_sub_agents_calls_are_counted(store):
    guard = store.guard()
    repeat(guard.conversation("chat", agent="scout", parent=guard.conversation("chat")), 5)
    assert endings(stats(store)) == (5, 1, 2, 1, 0)


def test_a_loop_that_a_person_allowed_after_its_turn(store):
    repeat(chat := store.chat(), 5)
    chat.start_turn()
    assert chat.allow()
    chat.forget()
    repeat(chat, 5)  # Its incident has the same id.
    assert (stats(store)["loops"], stats(store)["overruled"]) == (2, 1)


def refund(number):
    return Call("issue_refund", {"order": "A-7", "amount": 20}, f'{{"status": "refunded", "id": "RF-100{number}"}}')


@pytest.mark.parametrize(
    ("steps", "prevented"),
    [([refund(1), refund(2), *reads(1)], 1), ([[refund(1), refund(2)]], 1), ([refund(1), refund(2), refund(3)], 0)],
    ids=["heeded", "a copy in one response", "the model insisted"],
)
def test_a_duplicate_act_is_prevented_only_if_it_is_not_made_after_all(store, steps, prevented):
    assert drive(steps, chat=store.chat()).rule == "duplicate_act"
    assert stats(store)["duplicate_acts_prevented"] == prevented


def test_a_cut_is_a_loop_with_no_tool(store):
    assert store.chat().response().feed("Let me check the file again. " * 400).action == "stop"
    assert endings(stats(store)["by_rule"]["text_repeat"]) == (None, 1, 0, 1, 0)


def test_a_cut_that_another_model_gets_out_of_is_no_stop(store):
    chat = store.chat(rescue={"model": "stronger"})
    cut = chat.response().feed("Let me check the file again. " * 400)
    assert asyncio.run(Ladder(chat).start(cut)).rung == "takeover"
    play(chat, reads(2))
    found = stats(store)
    assert (endings(found), found["recovered_by_asking_again"]) == ((2, 1, 0, 0, 1), 1)


@pytest.mark.parametrize("heeds", [True, False])
def test_asking_again(store, heeds):
    chat = store.chat()

    async def respond(call):
        ladder = Ladder(chat, tools=["exec", "read"])
        while True:
            verdict = await ladder.check(word(time.monotonic_ns()), call.tool, call.args)
            move = await ladder.decide(called=True)
            if not (isinstance(move, Ask) and move.is_judged):
                return chat.record(call.result, call_id=verdict.call_id)
            call = reads(1)[0] if heeds else call

    for _ in range(3):
        asyncio.run(respond(TEST))
    found = stats(store)
    assert (found["loops"], found["recovered_by_asking_again"], found["stopped"]) == (1, heeds, not heeds)
    assert found["refused"] == sum(entry.kind == "refusal" for entry in read_log(store.url))


def failing(count):
    return [shell(f"./get {word(n)}", "Error: the service has no such route to that host", True) for n in range(count)]


@pytest.mark.parametrize(
    ("calls", "group", "calls_after"),
    [
        ([TEST] * 5, "did_not", 0),
        ([TEST] * 30, "did_not", 25),
        ([TEST] * 7 + [edit("a", "b"), shell("make test", "3 passed")], "got_out", 4),
        ([TEST] * 7 + [shell("make test", "All 3 tests passed")], "got_out", 3),
        ([TEST] * 4 + [shell("make test", "All 3 tests passed")], "got_out", 0),
        ([TEST] * 7 + reads(1) + [TEST] * 12, "did_not", 15),
        (failing(40), "did_not", 20),
    ],
    ids=["ended", "went on", "mended", "cleared", "cleared at the stop", "went back", "varied calls"],
)
def test_what_an_observed_turn_did_after_its_stop(store, calls, group, calls_after):
    play(store.chat(mode="observe"), calls, tokens=100)
    found = stats(store)
    assert (endings(found), found["observed"]["stopped"]) == ((len(calls), 1, 0, 0, 0), 1)
    spent = {"calls": calls_after, "tokens": 100 * calls_after, "turns_with_tokens": int(calls_after > 0)}
    assert found["observed"][group] == {"turns": 1, **spent}


def test_no_tokens_are_claimed_where_none_were_seen(store):
    play(store.chat(mode="observe"), [TEST] * 9)
    assert "1 did not, with 4 calls after that point" in run(store).stdout


def test_since(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("headway._updates.time", lambda: time.time() - 2 * 86_400)
        repeat(store.guard().conversation("earlier"), 5)
    repeat(store.chat(), 3)
    assert (endings(stats(store, "--since", "1h")), endings(stats(store))) == ((3, 1, 1, 0, 0), (8, 2, 3, 1, 0))
    assert [line.split()[1:] for line in run(store).stdout.splitlines()[-3:]] == [
        ["5", "1", "█"],
        ["0", "0"],
        ["3", "1", "█"],
    ]


def test_since_within_one_minute(store, monkeypatch):
    minute = time.time() // 60 * 60 - 120
    for second, call in zip((5, 20, 21, 59, 60), reads(5), strict=True):
        monkeypatch.setattr("headway._updates.time", lambda second=second: minute + second)
        play(store.chat(), [call])
    assert stats(store, "--since", datetime.fromtimestamp(minute + 21).isoformat())["calls"] == 3


def test_the_counts_outlast_the_logs_pruning(store, monkeypatch):
    monkeypatch.setattr("headway._stores.sqlite.MOST_ENTRIES", 1)
    a_days_work(store.guard())
    assert (len(read_log(store.url)), endings(stats(store))) == (1, (21, 3, 6, 1, 1))


def test_a_tools_name_stays_text(store):
    drive([Call("[red]\x1b[2J", {}, "no")] * 3, chat=store.chat())
    assert "[red]\\x1b[2J" in run(store).stdout


def test_a_store_with_nothing_to_show(store, tmp_path):
    missing = run(store)
    assert (missing.exit_code, "No such file" in missing.stderr, store.path.exists()) == (2, True, False)
    default = CliRunner().invoke(app, ["stats"], env={"XDG_STATE_HOME": str(tmp_path), "HEADWAY_STORE": None})
    assert (default.exit_code, "No calls have been counted" in default.stderr) == (0, True)
    assert "is not a duration" in run(store, "--since", "soon").stderr


def test_a_call_under_a_clock_that_ran_fast_does_not_push_today_off_the_chart(store):
    repeat(store.chat(), 3)
    today = min(stats(store)["by_day"])
    store.sql("INSERT INTO calls SELECT minute + 30 * 1440, project, expires, '0' FROM calls")
    assert len(stats(store)["by_day"]) > 1 and f"\n{today}" in run(store).stdout
