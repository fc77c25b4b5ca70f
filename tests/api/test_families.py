"""Sub-agents, faults that may have hidden an edit, notes, and allowing a whole loop."""

import asyncio

import pytest
from msgspec import Struct

from headway import Guard
from tests.driving import Call, drive, edit, read, shell

TEST = shell("pytest", "1 failed", error=True)


@pytest.fixture(params=["memory", "sqlite"])
def guard(request, tmp_path):
    guard = Guard(store=f"sqlite:///{tmp_path}/state.db" if request.param == "sqlite" else None)
    yield guard
    guard.close()


def do(chat, call):
    verdict = chat.check(call.tool, call.args)
    if verdict.action == "allow":
        chat.record(call.result, call_id=verdict.call_id, error=call.error)
    return verdict.action


def first_refusal(chat, between):
    for n in range(1, 16):
        if do(chat, TEST) != "allow":
            return n
        between(n)
    return None


def test_each_new_edit_of_a_sub_agent_is_its_parents_progress(guard):
    main = guard.conversation("c")
    helper = guard.conversation("c", agent="helper", parent=main)
    assert first_refusal(main, lambda n: do(helper, edit(f"a{n}", f"b{n}"))) is None


def test_a_sub_agent_that_edits_once_and_then_reads_is_progress_once(guard):
    main = guard.conversation("c")
    helper = guard.conversation("c", agent="helper", parent=main)
    assert first_refusal(main, lambda n: do(helper, edit("a", "b") if n == 1 else read(n))) == 4


def test_new_sub_agents_that_make_one_edit_are_progress_once(guard):
    main = guard.conversation("c")
    assert first_refusal(main, lambda n: do(guard.conversation("c", agent=n, parent=main), edit("a", "b"))) == 4


@pytest.mark.parametrize("editor", ["parent", "sibling"])
def test_another_members_edit_is_a_sub_agents_progress(guard, editor):
    main = guard.conversation("c")
    tester, sibling = (guard.conversation("c", agent=name, parent=main) for name in "ab")
    other = main if editor == "parent" else sibling
    assert first_refusal(tester, lambda n: do(other, edit(f"a{n}", f"b{n}"))) is None


def test_a_sub_agent_is_judged_as_it_would_be_alone(guard):
    steps = [edit("a", "b"), TEST, edit("b", "a"), TEST] * 8
    helper = guard.conversation("c", agent="helper", parent=guard.conversation("c"))
    assert drive(steps, chat=helper).firsts == drive(steps).firsts != (None, None, None)


def test_a_host_need_only_name_the_nearest_parent(guard):
    main = guard.conversation("c")
    do(guard.conversation("child", parent=main), read("a"))
    grandchild = guard.conversation("grandchild", parent=guard.conversation("child"))
    assert first_refusal(main, lambda n: do(grandchild, edit(f"a{n}", f"b{n}"))) is None


def test_a_parent_may_have_another_guard_and_the_sub_agent_may_be_async(guard):
    main = Guard().conversation("c")
    helper = guard.conversation("c", parent=main)

    async def edits(n):
        call = edit(f"a{n}", f"b{n}")
        await helper.arecord(call.result, call_id=(await helper.acheck(call.tool, call.args)).call_id)

    assert first_refusal(main, lambda n: asyncio.run(edits(n))) is None


def test_what_a_sub_agents_adapter_missed_may_have_been_an_edit():
    faults = []
    guard = Guard(on_fault=lambda where, error: faults.append(where))
    main = guard.conversation("c")
    helper = guard.conversation("c", agent="helper", parent=main)
    assert first_refusal(main, lambda n: helper.faulted("reading", KeyError()) if n < 3 else None) == 5
    assert faults == ["reading"] * 2


class Seen(Struct):
    step: int


def test_a_note_lasts_for_its_turn(guard):
    chat = guard.conversation("c")
    assert (chat.note(Seen(1)), chat.note(Seen(2))) == (None, Seen(1))
    chat.start_turn(by="host")
    assert guard.conversation("c").status().noted(Seen) == Seen(2)
    chat.start_turn(by="person")
    assert chat.status().noted(Seen) is None


def test_a_quiet_replay_counts_but_is_not_heard():
    heard = []
    chat = Guard(listeners=[heard.append]).conversation("c")
    assert [do(each, TEST) for each in [chat.quietly()] * 3 + [chat]] == ["allow", "allow", "refuse", "refuse"]
    assert [event.count for event in heard] == [4]


def test_allowing_frees_every_call_of_a_cycle(guard):
    chat, cycle = guard.conversation("c"), [read("a"), read("b"), read("c")]
    assert any(do(chat, call) == "refuse" for call in cycle * 3)
    assert chat.allow()
    assert {do(chat, call) for call in cycle * 10} == {"allow"}


def test_allowing_frees_a_tool_whose_varied_calls_were_refused(guard):
    chat = guard.conversation("c")
    tries = [Call("search", {"query": f"port {name}"}, "Error: the index is locked", True) for name in "abcdefghijklmn"]
    assert any(do(chat, call) == "refuse" for call in tries[:6])
    assert chat.allow()
    assert {do(chat, call) for call in tries[6:]} == {"allow"}


def test_an_earlier_loop_is_allowed_by_its_incident():
    heard = []
    chat = Guard(listeners=[heard.append]).conversation("c")
    for call in [TEST] * 3 + [read(n) for n in range(9)] + [read("a")] * 3:
        do(chat, call)
    first = next(event for event in heard if event.kind == "refusal")
    assert not chat.allow("no such incident")
    assert chat.allow(first.incident)
    assert (do(chat, read("a")), {do(chat, TEST) for _ in range(6)}) == ("refuse", {"allow"})


def test_a_refusal_masks_the_secrets_that_it_quotes_and_a_stop_quotes_no_arguments(guard):
    chat = guard.conversation("c")
    story = drive([shell("API_KEY=hunter2 ./deploy.sh", "Rejected: token=swordfish")] * 5, chat=chat)
    assert "API_KEY=*** ./deploy.sh" in story.verdicts[3].message
    assert story.verdicts[3].quote == "Rejected: token=***"
    assert "deploy" not in chat.stopped.message
