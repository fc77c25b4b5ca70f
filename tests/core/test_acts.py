"""An act is not made twice unawares, and everyday work is no act."""

import json
from functools import reduce

import pytest

from headway import Guard, Policy, PolicyError
from headway._core.state import Codec, State
from tests.core.acts import ACTS, API, EVENT, FAILURES, MAIL, MONEY, NO_ACTS, bash
from tests.driving import LEFT_ALONE, Call, chat_under, drive, edit, read, word

REFUND = Call("issue_refund", {"order_id": "5521", "amount": 40}, "Refund RF-{n} issued")
CREATE = Call("create_event", EVENT, '{"id": "ev_{n}"}')
ONCE = {"tools": {"issue_refund": {"once": True}}}


def run(*steps, **settings):
    """Each call's `{n}` is 1000 and its number."""
    numbers = iter(range(1001, 9999))

    def numbered(call):
        return call._replace(result=call.result.replace("{n}", str(next(numbers))))

    return drive([list(map(numbered, step if isinstance(step, list) else [step])) for step in steps], **settings)


def duplicates(story):
    return [number for number in story.refused if story.verdicts[number].rule == "duplicate_act"]


def giving(call, **args):
    return call._replace(args={**call.args, **args})


@pytest.mark.parametrize("name", ACTS)
def test_the_second_is_refused(name):
    assert duplicates(run(ACTS[name], read("notes"), ACTS[name])) == [3]


@pytest.mark.parametrize("name", NO_ACTS)
def test_everyday_work_may_be_done_again(name, caplog):
    assert run(NO_ACTS[name], NO_ACTS[name]).refused == []
    assert not caplog.records  # A fault would let it run too.


@pytest.mark.parametrize("failure", FAILURES)
def test_an_act_that_failed_may_be_tried_again(failure):
    mail = Call("send_email", MAIL, "Sent")
    assert run(mail._replace(result=failure), mail, mail).refused == [3]


def test_an_act_that_is_later_found_to_have_failed_may_be_tried_again():
    look = Call("get_refund", {"id": "RF-1001"}, '{"status": "failed"}')
    assert run(REFUND, look, REFUND, REFUND).refused == [4]
    assert run(REFUND, [look, REFUND]).refused == [3]


CODE = Call("send_login_code", {"phone": "+4915"}, "Sent")


@pytest.mark.parametrize(
    ("act", "later"),
    [
        (CODE, Call("check_login_code", {"code": "four"}, "Error: the code has expired", True)),
        (ACTS["capitals"], Call("gmail_search", {"q": "newer_than:1h"}, "From: Mailer-Daemon")),
        (ACTS["an order"], Call("track", {"number": 1001}, "Order 1001 was cancelled by the seller")),
        (ACTS["curl"], Call("ask_user", {"question": "Is the server up?"}, "It is now")),
        (ACTS["a remark on a pull request"], bash("gh run watch 7", "Error: the run failed")),
        (REFUND, Call("stop_payment", {"id": "RF-1001"}, "ok")),
        (Call("place_order", {"payment_method": "card"}, "A-{n}"), Call("add_to_cart", {"sku": "tea"}, "ok")),
        (CREATE, Call("scrap", {"id": "ev_1001"}, "ok")),
        (ACTS["a script"], bash("python rebuild.py", "Error: one page was left out")),
        (ACTS["a script"], Call("Edit", {"path": "a.py", "new_string": "b", "description": "Mend it"}, "ok")),
        (ACTS["curl"], bash(f"curl -X PUT {API}/settings -d currency=eur", "ok")),
        (ACTS["curl"], bash("gh secret set TOKEN", "ok")),
        (ACTS["curl"], bash("./fetch_and_build.sh", "ok")),
    ],
)
def test_an_act_may_be_made_again_on_a_new_ground(act, later):
    assert duplicates(run(act, later, act, act)) == [4]


@pytest.mark.parametrize(
    ("act", "later"),
    [
        (REFUND, bash("sleep 1800")),
        (ACTS["silence"], bash("sleep 1800")),
        (CREATE, bash("cd /srv", "")),
        (CREATE, Call("export_report", {"month": "May"}, "ok")),
        (REFUND, Call("switch_account", {"to": "work"}, "ok")),
        (CREATE, Call("tag_event", {"id": "ev_1001", "tag": "sales"}, "ok")),
        (CREATE, Call("str_replace", {"path": "done.md", "old_string": "?", "new_string": "ev_1001"}, "ok")),
        (REFUND, Call("ask_user", {"question": "Shall I refund it again?"}, "No")),
        (REFUND, Call("list_refunds", {"order_id": "5521"}, '[{"id": "RF-7", "status": "failed"}]')),
        (REFUND, Call("reconcile", {"id": "RF-1001"}, "ok")),
        (REFUND, Call("get_order", {"order_id": "5521"}, '{"status": "cancelled"}')),
        (REFUND, Call("cancel_order", {"order_id": "5521"}, "ok")),
        (Call("pay", {"to": "depot"}, "ok"), Call("unsubscribe_list", {"name": "depot"}, "ok")),
        (Call("top_up", {"user": 7, "amount": 5}, "T-{n}"), edit("a", "b")),
        (ACTS["silence"], edit("a", "b")),
        (Call("create_label", {"order": 7}, "L-{n}"), edit("a", "b")),
        (REFUND, Call("freeze_payments", {"account": 7}, "ok")),
        (CREATE, Call("rename_calendar", {"name": "Work"}, "ok")),
    ],
)
def test_a_dearer_act_needs_a_stronger_ground(act, later):
    assert duplicates(run(act, later, act)) == [3]


def test_a_failure_that_opens_the_answer_is_no_quotation():
    text = ACTS["a failure that is quoted"]._replace(result="Declined, ref: A{n}")
    assert run(text, text).refused == []


def test_arguments_that_cannot_be_read_match_no_others():
    assert run(*[giving(REFUND, order_id=lambda: 1) for _ in range(2)]).refused == []


def test_arguments_may_be_nested_to_any_depth():
    deep = giving(REFUND, items=reduce(lambda inner, _: [inner], range(600), []))
    assert duplicates(run(deep, deep)) == [2]


def test_a_number_in_a_sentence_is_no_receipt():
    closed = ACTS["an order"]._replace(result="The market opens in 840 minutes")
    assert run(closed, closed).refused == []


def test_a_failure_that_the_host_flags_is_no_receipt():
    assert run(REFUND._replace(error=True), REFUND).refused == []


def test_a_model_that_has_read_the_refusal_gets_one_more_and_is_then_stopped():
    story = run(*[REFUND] * 9)
    assert (story.ran, story.advised, story.stopped) == ([1, 3], [], 6)
    first, later = story.verdicts[2], story.verdicts[4]
    assert first.quote == later.quote == "Refund RF-1001 issued"
    assert "ran once" in first.message and "once more, it will run and make a second" in first.message
    assert "ran 2 times" in later.message and "once more" not in later.message


def test_an_act_does_not_undo_itself():
    assert run(*[giving(CREATE, title="Cancel")] * 5).ran == [1, 3]


def test_the_promise_holds_though_the_receipts_are_the_same():
    assert run(*[ACTS["silence"]] * 4).ran == [1, 3]


def test_nothing_between_lifts_it_however_long():
    work = [edit(word(n), word(-n)) for n in range(1, 100)]
    story = run(REFUND, *work, bash("sleep 60"), REFUND)
    assert story.refused == [102]
    assert story.verdicts[102].quote == "Refund RF-1001 issued"


def test_a_new_turn_lifts_it_but_a_message_of_the_hosts_does_not():
    chat = chat_under()
    run(REFUND, chat=chat)
    chat.start_turn(by="event")
    assert chat.check(REFUND.tool, REFUND.args).action == "refuse"
    chat.start_turn()
    assert run(REFUND, chat=chat).refused == []


def test_a_copy_in_one_response_is_refused_and_ends_nothing():
    story = run([REFUND] * 6, [REFUND] * 2)
    assert (story.ran, story.stopped) == ([1, 7], None)
    assert "in one response" in story.verdicts[2].message


def test_a_copy_of_what_only_might_be_an_act_runs():
    assert run([NO_ACTS["a shape"]] * 3).refused == []


def test_a_copy_of_what_has_proved_to_be_an_act_is_refused():
    berth = ACTS["something unheard of"]
    assert run(berth, berth, [berth, berth]).ran == [1, 3]


def test_a_refused_copy_of_an_act_that_failed_offers_no_second():
    failed = REFUND._replace(result="Card declined")
    assert run([failed, failed], REFUND, REFUND).refused == [2, 4]


def test_copies_never_insist_though_no_answer_comes():
    chat = chat_under()
    actions = [chat.check(REFUND.tool, REFUND.args, step=step).action for step in (1, 1, 2, 2)]
    assert actions == ["allow", "refuse", "allow", "refuse"]


def test_a_second_that_is_running_is_not_offered_again():
    assert "once more" not in run(REFUND, REFUND, [REFUND, REFUND]).verdicts[4].message


def test_a_failure_on_the_way_does_not_use_up_the_second():
    failed = REFUND._replace(result="Card declined")
    assert run([failed, failed], REFUND, REFUND, REFUND).ran == [1, 3, 5]


def test_a_copy_does_not_insist_where_calls_run_one_by_one():
    chat = chat_under()
    chat.record("Refund RF-1 issued", call_id=chat.check(REFUND.tool, REFUND.args, step=1).call_id)
    assert [chat.check(REFUND.tool, REFUND.args, step=1).action for _ in range(5)] == ["refuse"] * 5


@pytest.mark.parametrize(
    ("call", "one", "other"),
    [
        (REFUND, {"reason": "It broke"}, {"reason": "Item 2 came damaged"}),
        (REFUND, {}, {"internal_note": "Second try"}),
        (Call("pay", {"invoice": 7}, "ok"), {"reason": "It is due"}, {"reason": "It is late"}),
        (REFUND, {"idempotency_key": "a1"}, {"idempotency_key": "b2"}),
        (REFUND, {}, {"amount": "40.00", "currency": None, "items": []}),
        (ACTS["a meeting"], {"justification": "She asked"}, {"justification": "It was wanted"}),
        (ACTS["an issue"], {"description": "File the issue"}, {"description": "Report it"}),
    ],
)
def test_other_remarks_make_no_other_act(call, one, other):
    assert duplicates(run(giving(call, **one), giving(call, **other))) == [2]


@pytest.mark.parametrize(
    ("call", "other"),
    [
        (REFUND, {"amount": 4}),
        (REFUND, {"order_id": "5522"}),
        (ACTS["capitals"], {"to": "bob@shop.example"}),
        (ACTS["capitals"], {"body": "It leaves the depot on Friday."}),
        (Call("send_money", {**MONEY, "memo": "Rent for March"}, "ok"), {"memo": "Rent for April"}),
        (Call("create_ticket", {"customer": 7, "reason": "Printer"}, "T-{n}"), {"reason": "Network"}),
        (ACTS["a ticket that quotes an error"], {"description": "The page stays white."}),
        (Call("send_payment_reminder", {"invoice": 7, "message": "It is due"}, "ok"), {"message": "It is late"}),
        (Call("add_payment_note", {"payment_id": 7, "note": "It is due"}, "ok"), {"note": "It is late"}),
        (Call("pay", {**MONEY, "payment_method": "card", "memo": "March"}, "ok"), {"memo": "April"}),
        (REFUND, {"credit_note_id": 4}),
        (REFUND, {"to_card": False}),
        (ACTS["an issue"], {"workdir": "/src/other"}),
    ],
)
def test_other_amounts_recipients_and_bodies_do(call, other):
    assert run(call, giving(call, **other)).refused == []


def test_different_acts_may_share_one_long_receipt():
    receipt = (
        "Your request was accepted, and our payment team will handle it within five working days. "
        "The customer gets a confirmation by mail, and the amount goes back to the card that was used."
    )
    assert run(*(giving(REFUND, order_id=n)._replace(result=receipt) for n in range(30))).firsts == LEFT_ALONE


@pytest.mark.parametrize(
    ("act", "undoing"),
    [
        (CREATE, Call("delete_event", {"id": "ev_1001"}, "Deleted")),
        (CREATE, Call("remove_from_calendar", {"title": "Lunch"}, "")),
        (CREATE, Call("update_event", {"id": "ev_1001", "status": "cancelled"}, "ok")),
        (CREATE, Call("undo", {}, "ok")),
        (CREATE, Call("delete_event", {"id": "ev_1001"}, "Deleted. This cannot be undone.")),
        (CREATE, Call("clear_events", {"calendar": "work"}, "ok")),
        (ACTS["a charge"], Call("issue_refund", {"customer": "c41"}, "Refunded")),
        (ACTS["a charge"], Call("void_all", {}, "ok")),
        (REFUND, Call("api", {"method": "POST", "path": "/refunds/RF-1001/cancel"}, "ok")),
        (bash("aws ec2 create-instance --name web1", '{"Id": "i-{n}"}'), bash("aws ec2 delete-instance --name web1")),
        (CREATE, Call("delete_event", {"day": "2026-05-15"}, "ok")),
        (ACTS["an id with a dot"], Call("chat_delete", {"channel": "C1", "ts": "1001.0042"}, "ok")),
        (ACTS["a trade"], Call("sell_shares", {"symbol": "V", "quantity": 2}, "Sold 2 V")),
        (ACTS["an order"], Call("cancel_all_orders", {}, "1 cancelled")),
        (ACTS["an order"], Call("cancel_all", {}, "ok")),
        (CREATE, Call("http", {"method": "DELETE", "url": f"{API}/events/ev_1001"}, "204")),
        (ACTS["a meeting"], Call("cancel_meeting", {"id": "m77"}, "Cancelled")),
        (ACTS["a booking"], Call("cancel_reservation", {"code": "KQ1001", "reason": "Wrong day"}, "Cancelled")),
        (ACTS["a charge"], Call("refund", {"customer": "c41"}, "Refunded")),
        (REFUND, Call("void_transaction", {"reference": "RF-1001"}, "Voided")),
        (ACTS["an issue"], bash("gh issue close 1001", "Closed")),
        (ACTS["an issue"], bash("cd ../other")),
        (CREATE, Call("switch_account", {"to": "work"}, "ok")),
    ],
)
def test_an_act_that_was_undone_may_be_made_again_and_once_only(act, undoing):
    assert run(act, undoing, act, act).refused == [4]
    assert run(act, [undoing, act]).refused == []


@pytest.mark.parametrize(
    ("act", "other"),
    [
        (CREATE, Call("delete_event", {"id": "ev_7"}, "Deleted")),
        (CREATE, Call("delete_event", {"id": "ev_1001"}, "Error: not allowed")),
        (CREATE, Call("get_event", {"id": "ev_1001"}, "Lunch")),
        (CREATE, Call("get_event", {"id": "ev_1001"}, "Error: the request failed")),
        (CREATE, Call("get_event", {"id": "ev_7"}, '{"status": "cancelled"}')),
        (CREATE, Call("select_tab", {"index": 1}, "ok")),
        (ACTS["a meeting"], Call("close_browser", {}, "ok")),
        (CREATE, Call("delete_file", {"path": "notes"}, "Deleted")),
        (REFUND, giving(REFUND, amount=5)),
        (REFUND, Call("update_ticket", {"id": 88, "note": "RF-1001"}, "Ticket updated")),
        (REFUND, Call("close_ticket", {"id": 88}, "Closed")),
        (ACTS["an issue"], edit("a", "b")),
        (ACTS["curl"], bash(f"curl {API}/charges", "[]")),
        (ACTS["curl"], bash("cd app && gh issue list | head", "")),
        (ACTS["a script"], Call("update_ticket", {"note": "The invoice is out."}, "ok")),
        (ACTS["a script"], REFUND),
        (ACTS["a script"], Call("editor", {"command": "inspect", "path": "a.py"}, "def main")),
        (ACTS["a meeting"], Call("list_meetings", {"status": "cancelled"}, "[]")),
        (ACTS["a bare yes"]._replace(tool="send_sms"), Call("issue_refund", {"customer": "c41"}, "Refunded")),
        (ACTS["silence"], Call("refund", {"item": "lamp"}, "Refunded")),
        (CREATE, bash("grep use notes", "")),
        (ACTS["capitals"], giving(ACTS["capitals"], to="bo@shop.example")._replace(result="Status: failed")),
        (ACTS["a trade"], Call("sell_shares", {"symbol": "W"}, "Sold W")),
        (Call("send_gift", {"to": "ada"}, "ok"), Call("void_payment", {"payee": "bo"}, "ok")),
    ],
)
def test_other_calls_undo_nothing(act, other):
    assert duplicates(run(act, other, act)) == [3]


@pytest.mark.parametrize("change", [edit("a", "b"), bash("git commit -am Fix"), bash("docker compose restart api")])
@pytest.mark.parametrize(
    "act",
    [
        ACTS["curl"],
        ACTS["a script"],
        ACTS["something unheard of"],
        ACTS["a remark on a pull request"],
        bash("aws cloudfront create-invalidation --paths /", '{"Id": "I{n}"}'),
        giving(ACTS["capitals"], attachments=["report.pdf"]),
        bash("gh pr comment 4 -b /retest", "https://git.example/a/pull/4#issuecomment-{n}"),
        bash("gh issue comment 4 --body-file notes.md", "https://git.example/a/issues/4#issuecomment-{n}"),
        Call("add_issue_comment", {"issue": 4, "body": "/retest"}, '{"id": {n}}'),
        Call("send_message", {"channel": "ops", "text": "/deploy web"}, "Sent"),
        Call("create_model", {"name": "small"}, '{"id": "m{n}"}'),
        CODE,
        Call("request_review", {"pull": 4}, '{"id": {n}}'),
    ],
)
def test_what_tests_or_sends_the_agents_own_work_is_new_after_a_change(act, change):
    assert run(act, change, act, act).refused == [4]


@pytest.mark.parametrize(
    ("tool", "hints", "action"),
    [
        ("moor_boat", {"idempotentHint": False, "openWorldHint": True}, "refuse"),
        ("moor_boat", {"idempotentHint": False, "openWorldHint": False}, "allow"),
        ("moor_boat", {"openWorldHint": True}, "allow"),
        ("moor_boat", None, "allow"),
        ("create_order", {"idempotentHint": True}, "allow"),
        ("create_order", {"readOnlyHint": True}, "allow"),
    ],
)
def test_a_tools_hints_come_before_its_name(tool, hints, action):
    chat = chat_under()
    chat.record('{"id": 7}', call_id=chat.check(tool, {"boat": "Ada"}, hints=hints).call_id)
    assert chat.check(tool, {"boat": "Ada"}, hints=hints).action == action


def test_a_hint_makes_no_act_of_running_code():
    chat, hints = chat_under(), {"idempotentHint": False}
    chat.record('{"id": 7}', call_id=chat.check("python", {"code": "f()"}, hints=hints).call_id)
    assert chat.check("python", {"code": "f()"}, hints=hints).action == "allow"


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": {"issue_refund": {"kind": "change"}}},
        {"tools": {"issue_refund": {"unlimited": True}}},
        {"tools": {"issue_refund": {"refuse_at": 10}}},
        {"rules": {"duplicate_act": {"enabled": False}}},
        {"preset": "redcode"},
        {"preset": "openclaw"},
    ],
)
def test_a_user_can_say_that_it_is_no_act(settings):
    assert run(REFUND, REFUND, **settings).refused == []


def test_a_user_can_say_that_it_is_one():
    moor = Call("moor", {"boat": "Ada"}, "ok")
    assert run(moor, moor, tools={"moor": {"kind": "send"}}).refused == [2]


@pytest.mark.parametrize("preset", ["default", "redcode", "openclaw"])
def test_with_once_nobody_can_insist_or_undo(preset):
    odd = REFUND._replace(result="The till rings.")
    story = run(odd, Call("undo", {}, "ok"), *[odd] * 5, preset=preset, **ONCE)
    assert (story.ran, story.stopped) == ([1, 2], 5)
    assert "once more" not in story.verdicts[3].message


def test_once_allows_another_try_after_a_failure_and_can_be_set_for_a_command():
    assert run(REFUND._replace(result="Card declined"), REFUND, **ONCE).refused == []
    assert run(bash("make ship"), bash("make ship"), match=[{"command": "make ship", "once": True}]).refused == [2]


@pytest.mark.parametrize(
    ("one", "other", "refused"),
    [
        ({"boat": "Ada", "reason": "Storm"}, {"boat": "Ada", "reason": "Wind"}, [2]),
        ({"dry_run": True}, {"dry_run": True}, [2]),
        ({"reason": "Storm"}, {"reason": "Wind"}, []),
        ("Ada", "Bo", []),
    ],
)
def test_what_once_takes_for_the_same_call(one, other, refused):
    assert run(Call("moor", one, "ok"), Call("moor", other, "ok"), tools={"moor": {"once": True}}).refused == refused


def test_a_person_can_allow_one_act_and_no_other():
    chat, other = chat_under(), giving(REFUND, order_id="9")
    run(giving(REFUND, reason="Broken"), giving(REFUND, reason="Damaged"), chat=chat)
    assert chat.allow()
    assert run(read("a"), REFUND, REFUND, other, other, chat=chat).refused == [5]


def test_a_refusal_that_is_held_back_lets_nobody_insist():
    referee, state = (guard := Guard())._referee, State()
    given = referee.profiles.prepare(REFUND.tool, REFUND.args)
    referee.record(state, b"Refund RF-1 issued", False, referee.check(state, given, None, "0")[0].call_id, None, None)
    verdicts = [guard._referee.check(state, given, None, str(step), True, True)[0] for step in (1, 2, 3)]
    assert [verdict.action for verdict in verdicts] == ["refuse", "refuse", "stop"]
    assert not any("once more" in verdict.message for verdict in verdicts)


@pytest.mark.parametrize("mode", ["enforce", "refuse-only"])
def test_a_duplicate_that_cannot_be_refused_ends_the_turn(mode):
    chat = chat_under(mode=mode)
    run(REFUND, chat=chat)
    assert chat.check(REFUND.tool, REFUND.args, refusable=False).action == "stop"


def test_refuse_only_never_stops():
    story = run(*[REFUND] * 12, mode="refuse-only")
    assert (story.ran, story.stopped) == ([1, 3], None)


def test_a_host_that_reports_calls_afterwards_is_told_the_truth():
    chat = chat_under()
    verdicts = [chat.record(f"Refund RF-10{n} issued", tool=REFUND.tool, args=REFUND.args) for n in range(3)]
    assert [verdict.action for verdict in verdicts] == ["allow", "allow", "stop"]
    assert "ran 2 times" in verdicts[1].message


def test_refuse_only_never_stops_a_host_that_reports_afterwards():
    chat = chat_under(mode="refuse-only")
    assert {chat.record("Refund issued", tool=REFUND.tool, args=REFUND.args).action for _ in range(4)} == {"allow"}


def test_a_failed_second_does_not_wipe_out_the_first():
    assert run(REFUND, REFUND, REFUND._replace(result="Card declined"), REFUND).refused == [2, 4]


def test_a_second_that_the_model_was_not_offered_uses_up_nothing():
    chat = chat_under()
    for _ in range(2):
        chat.record("Refund issued", tool=REFUND.tool, args=REFUND.args)
    assert run(REFUND, REFUND, chat=chat).ran == [2]


def test_a_call_that_was_cancelled_or_never_answered_made_nothing():
    chat = chat_under()
    chat.cancel(chat.check(REFUND.tool, REFUND.args, step=1).call_id)
    assert [chat.check(REFUND.tool, REFUND.args, step=step).action for step in (1, 2)] == ["allow", "allow"]


def test_the_ledger_is_stored_bounded_and_keeps_what_was_declared():
    referee, state, codec = Guard(Policy.preset("default", **ONCE))._referee, State(), Codec(excerpts=True)
    mails = [Call("send_email", {**MAIL, "to": f"{n}@shop.example"}, f"Sent as m{n}0 " * 20) for n in range(700)]
    for call in [REFUND._replace(result="Done, token=hunter2hunter2"), *mails]:
        verdict, _ = referee.check(state, referee.profiles.prepare(call.tool, call.args), None, None)
        referee.record(state, call.result.encode(), False, verdict.call_id, None, None)
        assert verdict.action == "allow" and (call.tool == "send_email" or b"hunter2" not in codec.dump(state))
    stored = codec.dump(state)
    assert len(stored) < 120_000
    for call in (REFUND, mails[300]):
        given = referee.profiles.prepare(call.tool, json.dumps(call.args))
        assert referee.check(codec.load(stored), given, None, None)[0].rule == "duplicate_act"


def test_no_receipt_is_kept_without_excerpts():
    assert "RF-1001" not in run(REFUND, REFUND, excerpts=False).verdicts[2].message


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"tools": {"pay": {"once": True, "unlimited": True}}}, "tools.pay.once"),
        ({"tools": {"pay": {"max_calls": 0}}}, "tools.pay.max_calls"),
        ({"rules": {"duplicate_act": {"refuse_at": 3}}}, "rules.duplicate_act"),
    ],
)
def test_a_policy_that_makes_no_sense_names_its_key(settings, key):
    with pytest.raises(PolicyError, match=key):
        Policy.preset("default", **settings)


def test_a_spent_budget_lets_no_duplicate_through_a_host_that_cannot_refuse():
    chat = chat_under(budget={"calls": 1})
    run(REFUND, chat=chat)
    assert chat.check(REFUND.tool, REFUND.args, refusable=False).action == "stop"
