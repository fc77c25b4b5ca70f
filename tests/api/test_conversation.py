"""Ids, steps, turns, sub-agents and listeners."""

import asyncio
import logging
import subprocess
import sys

import pytest

from headway import Guard, Intervention, Policy
from tests.driving import chat_under, drive, read

ARGS = {"path": "a"}


def run(chat, result="same", **ids):
    verdict = chat.check("read", ARGS, **ids)
    if verdict.action == "allow":
        chat.record(result, call_id=verdict.call_id)
    return verdict.action


def test_arguments_may_be_a_mapping_or_json_text():
    chat, actions = chat_under(), []
    for args in ({"a": 1, "b": 2}, '{"b": 2, "a": 1}', b'{"a":1,"b":2}'):
        actions.append((verdict := chat.check("find", args)).action)
        chat.record("same", call_id=verdict.call_id)
    assert actions == ["allow", "allow", "refuse"]


def test_a_verdict_carries_the_hosts_id_or_a_new_one():
    chat = chat_under()
    assert chat.check("read", ARGS, call_id="toolu_1").call_id == "toolu_1"
    made = {chat.check("read", {"path": n}).call_id for n in range(5)}
    chat.start_turn()
    assert len(made | {chat.check("read", ARGS).call_id}) == 6


@pytest.mark.parametrize("with_steps", [False, True])
def test_hooks_that_fire_twice_count_once_and_get_one_answer(with_steps):
    heard = []
    chat, actions = Guard(listeners=[heard.append]).conversation("c"), []
    for n in range(5):
        chat.start_turn("turn-1")
        ids = {"call_id": f"c{n}", "step": n if with_steps else None}
        verdict = chat.check("read", ARGS, **ids)
        assert chat.check("read", ARGS, **ids) == verdict
        if verdict.action == "allow":
            assert chat.record("same", call_id=f"c{n}") == chat.record("same", call_id=f"c{n}")
        actions.append(verdict.action)
    assert actions == ["allow", "allow", "refuse", "refuse", "stop"]
    assert [event.kind for event in heard] == ["advice", "refusal", "refusal", "stop"]


@pytest.mark.parametrize("with_steps", [False, True])
def test_a_provider_that_uses_one_id_in_every_step(with_steps):
    chat = chat_under()
    actions = [run(chat, call_id="call_0", step=n if with_steps else None) for n in range(5)]
    assert actions == ["allow", "allow", "refuse", "refuse", "stop"]


def test_a_new_turn_id_starts_afresh():
    chat = chat_under()
    chat.start_turn("one")
    assert [run(chat), run(chat), run(chat)] == ["allow", "allow", "refuse"]
    chat.start_turn("two")
    assert run(chat) == "allow"


def test_a_cancelled_call_is_forgotten():
    chat = chat_under()
    for step in range(10):
        verdict = chat.check("read", ARGS, step=step)
        assert verdict.action == "allow"
        chat.cancel(verdict.call_id)


def test_cancelling_a_settled_or_unknown_call_changes_nothing():
    chat = chat_under()
    for n in range(2):
        run(chat, call_id=f"c{n}")
        chat.cancel(f"c{n}")
        chat.cancel("never seen")
    assert run(chat) == "refuse"


def test_a_late_result_replaces_no_result():
    chat = chat_under()
    for step, result in enumerate(["north", "south", "east", "west"]):
        verdict = chat.check("read", ARGS, step=2 * step)
        assert verdict.action == "allow"
        chat.check("read", {"path": step}, step=2 * step + 1)
        chat.record(result, call_id=verdict.call_id)


def test_a_host_without_ids_names_the_call_when_it_records():
    chat, actions = chat_under(), []
    for _ in range(3):
        actions += [chat.check("read", {"path": path}).action for path in "ab"]
        for path in "ba":
            chat.record(f"text of {path}", tool="read", args={"path": path})
    assert actions == ["allow"] * 5 + ["refuse"]


def test_calls_that_are_only_reported_afterwards_are_advised_and_then_stopped():
    chat = chat_under()
    verdicts = [chat.record("bad input", tool="read", args="{oops", error=True, call_id=f"c{n}") for n in range(5)]
    assert [(each.action, bool(each.message)) for each in verdicts] == [
        ("allow", False),
        *[("allow", True)] * 3,
        ("stop", True),
    ]
    assert "did not run" not in verdicts[-1].message and "will be" not in verdicts[-1].message
    assert chat.stopped == verdicts[-1]


def test_nothing_leaks_between_conversations_or_agents():
    guard = Guard()
    names = [("a", None), ("a", "b"), ("a/b", None), ("a", ""), ("a", "c"), ("1:a", None)]
    for expected in ("allow", "allow", "refuse"):
        assert [run(guard.conversation(id, agent=agent)) for id, agent in names] == [expected] * len(names)


def test_forget_drops_the_state():
    chat = chat_under()
    assert drive([read("a")] * 5, chat=chat).stopped
    chat.forget()
    assert chat.stopped is None
    assert drive([read("a")] * 5, chat=chat).firsts == (2, 3, 5)


def test_the_async_methods_give_the_same_verdicts():
    async def actions(chat):
        await chat.astart_turn()
        await chat.acancel((await chat.acheck("read", ARGS)).call_id)
        for _ in range(5):
            verdict = await chat.acheck("read", ARGS)
            after = await chat.arecord("same", call_id=verdict.call_id)
            yield verdict.action, bool(after.message)

    async def main():
        return [each async for each in actions(chat_under())]

    assert asyncio.run(main()) == [("allow", False), ("allow", True), *[("refuse", False)] * 2, ("stop", False)]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_listeners_get_one_event_for_each_intervention(mode):
    heard = []
    chat = Guard(Policy(mode=mode), listeners=[heard.append]).conversation("chat", agent="scout")
    for n in range(3):
        run(chat, call_id=f"c{n}")
    assert [type(event) for event in heard] == [Intervention] * 2
    event = heard[1]
    assert (event.kind, event.conversation, event.agent, event.tool) == ("refusal", "chat", "scout", "read")
    assert (event.call_id, event.rule, event.count, event.observed) == ("c2", "generic_repeat", 3, mode == "observe")
    assert '{"path":"a"}' in event.message and "path" not in event.reason


def test_a_listener_that_raises_spoils_neither_the_verdict_nor_the_other_listeners(caplog):
    heard = []
    chat = Guard(listeners=[lambda event: 1 / 0, heard.append]).conversation("c")
    assert drive([read("a")] * 5, chat=chat).firsts == (2, 3, 5)
    assert len(heard) == 4
    assert sum(record.levelno == logging.ERROR for record in caplog.records) == 1


def test_interventions_are_logged_without_arguments_or_results(caplog):
    caplog.set_level(logging.INFO, "headway")
    drive([read("secret")._replace(result="password")] * 5)
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING", "WARNING", "WARNING"]
    assert "generic_repeat" in caplog.text
    assert "secret" not in caplog.text and "password" not in caplog.text


def test_importing_and_using_the_guard_loads_no_command_line_library():
    program = "import sys, headway; headway.Guard().conversation('c').check('t', {}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "headway._guard" in loaded
    assert loaded.isdisjoint({"typer", "click", "rich", "jinja2", "argparse"})


@pytest.mark.parametrize(("finished", "action"), [(False, "stop"), (True, "allow")])
def test_a_response_that_the_model_finished_is_never_cut(finished, action):
    response = chat_under().response(finished=finished)
    assert response.feed("I will now look at the file again. " * 400).action == action
    assert response.end().action == action
