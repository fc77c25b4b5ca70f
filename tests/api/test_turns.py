"""Who began the turn, what the calls do not show, a person's say, budgets, text, and the guard's own faults."""

import asyncio

import pytest

from headway import Guard, Policy
from tests.driving import LEFT_ALONE, Call, chat_under, drive, edit, read, shell, word

STUCK = shell("make", "no rule to make target", True)


def stopped_chat(by=None, **options):
    chat = Guard(**options).conversation("c")
    chat.start_turn(by=by)
    assert drive([STUCK] * 9, chat=chat).stopped == 5
    return chat


def attempt(chat, call=STUCK):
    verdict = chat.check(call.tool, call.args)
    chat.record(call.result, call_id=verdict.call_id, error=call.error)
    return verdict.action


def test_a_person_who_goes_on_after_a_stop_gets_a_polls_patience_for_that_call():
    chat = stopped_chat()
    chat.start_turn(by="person")
    assert drive([STUCK] * 30, chat=chat).firsts == (11, 21, 23)


def test_that_patience_covers_copies_in_one_step_but_no_other_call_or_turn():
    chat = stopped_chat()
    chat.start_turn(by="person")
    assert drive([[STUCK] * 10], chat=chat).refused == []
    assert [attempt(chat, read("a")) for _ in range(3)][-1] == "refuse"
    chat.start_turn(by="person")
    assert drive([STUCK] * 9, chat=chat).refusal == 3


@pytest.mark.parametrize("by", [None, "schedule"])
def test_other_new_turns_start_afresh(by):
    chat = stopped_chat()
    chat.start_turn(by=by)
    assert drive([STUCK] * 9, chat=chat).firsts == (2, 3, 5)


def test_a_loop_that_ends_one_scheduled_turn_after_another_is_stopped_sooner():
    heard = []
    chat = stopped_chat("schedule", listeners=[heard.append])
    for _ in range(2):
        chat.start_turn(by="schedule")
        assert drive([STUCK] * 9, chat=chat).firsts == (2, 3, 4)
    chat.start_turn(by="schedule")
    assert drive([read("a")] * 9, chat=chat).firsts == (2, 3, 5)
    assert [event.turns for event in heard if event.kind == "stop"] == [1, 2, 3, 1]


def test_a_scheduled_turn_that_went_well_ends_the_run():
    chat = stopped_chat("schedule")
    chat.start_turn(by="schedule")
    attempt(chat)
    chat.start_turn(by="schedule")
    assert drive([STUCK] * 9, chat=chat).stopped == 5


def test_an_event_lifts_a_stop_and_buys_one_try():
    chat = stopped_chat()
    chat.start_turn(by="event")
    assert chat.stopped is None
    assert [attempt(chat), attempt(chat)] == ["allow", "refuse"]


def test_the_hosts_own_message_resets_nothing():
    chat = stopped_chat()
    chat.start_turn("later", by="host")
    assert attempt(chat, read("new")) == "stop"
    assert chat.status().turn == "later"


def test_an_unknown_starter_is_a_fault_and_still_starts_the_turn():
    faults = []
    chat = stopped_chat(on_fault=lambda where, error: faults.append(str(error)))
    chat.start_turn(by="user")
    assert chat.stopped is None
    assert "not 'user'" in faults[0]


@pytest.mark.parametrize("preset", ["default", "redcode", "openclaw"])
def test_a_change_out_of_sight_gives_every_call_a_fresh_start(preset):
    chat = chat_under(preset)
    for _ in range(40):
        assert attempt(chat) == "allow"
        chat.changed()


@pytest.mark.parametrize(("seconds", "refused_at"), [(1, 21), (20, 121), (60, 62), (600, 21)])
def test_waits_out_of_sight_buy_tries_for_an_hour_or_120_steps(seconds, refused_at):
    chat, actions = chat_under(), []
    for _ in range(130):
        actions.append(attempt(chat))
        chat.waited(seconds)
    assert actions.index("refuse") + 1 == refused_at


def test_a_cancelled_call_does_not_take_a_change_with_it():
    chat = chat_under()
    attempt(chat), attempt(chat)
    call_id = chat.check("read", {}).call_id
    chat.changed()
    chat.cancel(call_id)
    assert attempt(chat) == "allow"


def test_a_person_can_allow_the_call_last_refused_for_good():
    assert chat_under().allow() is False
    chat = stopped_chat()
    assert attempt(chat, read("turned away under the stop")) == "stop"
    assert chat.allow() is True
    assert drive([STUCK] * 150, chat=chat).firsts == LEFT_ALONE
    chat.start_turn()
    assert drive([STUCK] * 9, chat=chat).firsts == LEFT_ALONE
    assert drive([read("a")] * 9, chat=chat).refusal == 3


def test_ending_a_step_parts_calls_under_one_label():
    chat, actions = chat_under(), []
    for _ in range(3):
        verdict = chat.check("read", {}, step="under way")
        chat.record("same", call_id=verdict.call_id)
        chat.end_step()
        actions.append(verdict.action)
    assert actions == ["allow", "allow", "refuse"]


def test_status_counts_changes_that_were_made():
    chat = chat_under()
    drive([read("a"), edit("a", "b", "Error: no match")._replace(error=True)], chat=chat)
    call_id = chat.check("write", {"path": "b", "content": "x"}, step="last").call_id
    assert (chat.status().changes, chat.status().pending, chat.status().step) == (0, {call_id: "write"}, "last")
    chat.record("ok", call_id=call_id)
    assert (chat.status().changes, chat.status().pending) == (1, {})


def test_a_scope_sets_a_history_apart_and_a_name_does_not():
    heard = []
    guard = Guard(listeners=[heard.append])
    chat = guard.conversation("c", scope="run-1", project="shop")
    attempt(chat), attempt(chat)
    assert attempt(guard.conversation("c", scope="run-2")) == "allow"
    assert attempt(chat.named("c", agent="billing")) == "refuse"
    event = heard[-1]
    assert (event.agent, event.project, event.subject, event.command) == ("billing", "shop", "make", True)


@pytest.mark.parametrize(("read_only", "refused"), [(True, True), (False, False), (None, False)])
def test_a_tools_own_hint_says_whether_it_can_change_anything(read_only, refused):
    chat, actions = chat_under(), []
    for n in range(9):
        verdict = chat.check("ledger", {"n": n}, hints={"readOnlyHint": read_only})
        chat.record(word(n), call_id=verdict.call_id)
        actions.append(attempt(chat))
    assert ("refuse" in actions) == refused


def test_a_hint_outranks_the_name():
    chat = chat_under()
    for n in range(9):
        chat.record(word(n), call_id=chat.check("get_page", {"n": n}, hints={"readOnlyHint": False}).call_id)
        assert attempt(chat) == "allow"


@pytest.mark.parametrize(
    "command", ["./flaky.sh", "cd app && ./flaky.sh -v", "timeout 5 ./flaky.sh", "CI=1 sudo ./flaky.sh | tail -1"]
)
def test_a_match_finds_a_command_behind_its_wrappers(command):
    match = [{"tool": "ex*", "command": "./flaky.sh*", "unlimited": True}]
    assert drive([shell(command, "failed")] * 30, match=match).firsts == LEFT_ALONE
    for other in (shell("echo './flaky.sh'", "x"), Call("bash", {"command": command}, "failed"), STUCK):
        assert drive([other] * 30, match=match).refusal == 3


def test_the_first_match_wins_over_later_ones_and_over_tools():
    settings = {
        "match": [{"args": {"path": "*.log", "follow": True}, "refuse_at": 9}, {"tool": "read", "refuse_at": 7}],
        "tools": {"read": {"refuse_at": 5}},
    }
    calls = [Call("read", {"path": path, "follow": True}, "x") for path in ("a.log", "a.py")]
    assert [drive([call] * 20, **settings).refusal for call in calls] == [9, 7]


@pytest.mark.parametrize("preset", ["default", "redcode"])
def test_a_budget_advises_then_refuses_then_stops_and_calls_nothing_a_loop(preset):
    chat = chat_under(preset, budget={"calls": 30})
    story = drive([read(n) for n in range(40)], chat=chat)
    assert (story.advised, story.refused, story.stopped) == ([27], [31, 32], 32)
    for number in (27, 31, 32):
        verdict = story.verdicts[number]
        assert verdict.rule == "budget" and "budget of 30" in verdict.message
        assert not any(each in verdict.message for each in ("loop", "repeat", "same"))
    assert chat.allow() is False
    chat.start_turn()
    assert drive([read(n) for n in range(30)], chat=chat).firsts == (27, None, None)


def test_a_response_that_repeats_itself_is_cut_once_and_ends_the_turn():
    heard = []
    chat = Guard(listeners=[heard.append]).conversation("c")
    response = chat.response()
    verdicts = [response.feed("Let me think about that again. ", "reasoning") for _ in range(200)]
    assert (verdicts[0].action, verdicts[-1].action, verdicts[-1].rule) == ("allow", "stop", "text_repeat")
    assert chat.stopped == response.end() == verdicts[-1]
    assert [event.kind for event in heard] == ["stop"]


@pytest.mark.parametrize(
    "settings",
    [{"preset": "redcode"}, {"mode": "off"}, {"mode": "refuse-only"}, {"rules": {"text_repeat": {"enabled": False}}}],
    ids=str,
)
def test_text_is_not_cut_where_the_rule_does_not_apply(settings):
    response = Guard(Policy(**settings)).conversation("c").response()
    assert response.feed("Let me think about that again. " * 500).action == "allow"


def test_a_response_touches_no_store_until_it_is_cut_or_ends(monkeypatch):
    guard = Guard(on_fault=lambda where, error: pytest.fail(where))
    monkeypatch.setattr(guard, "_store", None)
    assert guard.conversation("c").response().feed("An honest sentence.").action == "allow"


def reply(chat, text):
    response = chat.response()
    response.feed(text)
    return response.end().action


@pytest.mark.parametrize(
    ("text", "stopped_by"),
    [
        (lambda n: "", 6),
        (lambda n: "I will do it now.", 6),
        (lambda n: ["Thanks!", "You are welcome.", "Noted."][n % 3], 12),
    ],
    ids=["empty", "identical", "acknowledging"],
)
def test_z_replies_that_say_nothing_new(text, stopped_by):
    chat, actions = chat_under(), []
    for n in range(12):
        actions.append(reply(chat, text(n)))
        chat.start_turn(by="host")
    assert actions.index("stop") + 1 == stopped_by


@pytest.mark.parametrize("between", ["person", "event", "a call"])
def test_replies_do_not_add_up_across_work_or_messages(between):
    chat = chat_under()
    for n in range(20):
        assert reply(chat, "Done.") == "allow"
        attempt(chat, read(n)) if between == "a call" else chat.start_turn(by=between)


def test_observing_reports_one_stop_which_an_enforcing_worker_does_not_obey(tmp_path):
    heard, store = [], f"sqlite:///{tmp_path}/state.db"
    watcher = Guard(Policy(mode="observe"), store=store, listeners=[heard.append]).conversation("c")
    assert [attempt(watcher) for _ in range(12)] == ["allow"] * 12
    assert [event.kind for event in heard] == ["advice", "refusal", "refusal", "stop"]
    assert len({event.incident for event in heard}) == 1
    enforcer = Guard(store=store).conversation("c")
    assert enforcer.stopped is None
    assert drive([STUCK] * 9, chat=enforcer).firsts == (2, 3, 5)


@pytest.mark.parametrize("caller", ["sync", "sync in a loop", "async"])
def test_an_async_listener_runs(caller):
    heard = []

    async def listener(event):
        await asyncio.sleep(0)
        heard.append(event.kind)

    async def in_a_loop():
        if caller == "async":
            for _ in range(3):
                await chat.arecord("same", call_id=(await chat.acheck("read", {})).call_id)
        else:
            drive([STUCK] * 3, chat=chat)
            await asyncio.sleep(0.01)

    chat = Guard(listeners=[listener]).conversation("c")
    drive([STUCK] * 3, chat=chat) if caller == "sync" else asyncio.run(in_a_loop())
    assert heard == ["advice", "refusal"]


@pytest.mark.parametrize("lost", ["the edit", "each result"])
def test_no_call_is_refused_because_of_a_fault(lost, monkeypatch):
    faults = []
    guard = Guard(on_fault=lambda where, error: faults.append(where))
    chat = guard.conversation("c")
    for n in range(30):
        verdict = chat.check(STUCK.tool, STUCK.args)
        assert verdict.action == "allow"
        if lost == "the edit":
            chat.record(STUCK.result, call_id=verdict.call_id)
        with monkeypatch.context() as broken:
            broken.setattr(guard._store, "update", lambda *_: 1 / 0)
            attempt(chat, edit(word(n), "x")) if lost == "the edit" else chat.record(word(n), call_id=verdict.call_id)
    assert len(faults) >= 30
