"""A verdict depends on the calls and outcomes alone: not on the store, and not on the Guard that gives it."""

import asyncio
import random
from itertools import product

import pytest

from headway import Guard, Policy
from tests.driving import PRESETS, Call, edit, read, shell, token, word

SEEDS = range(9)
RUNS = [*product(["sqlite", "redis"], SEEDS), *product(["valkey", "sentinel", "cluster"], [1, 2])]
"""The other servers get the bytes that Redis gets, so one blocking and one async session will do."""
CALLS = [
    lambda n: shell("make test", "FAILED test_total - assert 3 == 4", error=True),
    lambda n: shell("curl api", f"429 Too Many Requests (request id {token(n)})", error=True),
    lambda n: shell("date +%S", str(n * 37 % 60)),
    lambda n: shell("tail train.log", f"epoch {n} loss: {1000 / (n + 1):.3f}"),
    lambda n: shell("sleep 30"),
    lambda n: shell(f"echo {n}", str(n)),
    lambda n: shell("cat big.log", "a line of the log\n" * 900 + f"at 10:00:{n % 60:02}"),
    lambda n: shell(f"grep {word(n)} app.py", "grep: app.py: No such file or directory", error=True),
    lambda n: Call("process", {"action": "poll", "sessionId": "a"}, "still running"),
    lambda n: Call("send_message", {"text": "hello"}, {"ok": True, "id": token(n)}),
    lambda n: Call("serch", {"query": word(n)}, "Tool serch not found", error=True),
    lambda n: Call("write", {"path": "a", "content": "é\ud800" * 2000}, b"\xff\xfe"),
    lambda n: Call("search", '{"query": "unfinished', "invalid JSON", error=True),
    lambda n: edit(word(n), word(n + 1)),
    lambda n: edit(*(("a", "b") if n % 2 else ("b", "a"))),
    lambda n: read(n),
    lambda n: read(n % 3),
]


def session(seed):
    """Yields (method, args, keywords), and is sent each verdict: loops, batches, lost results and hooks fired twice."""
    dice, number, habits = random.Random(seed), 0, []
    labelled, with_ids = dice.random() < 0.5, dice.random() < 0.7
    for step in range(110):
        if not habits or dice.random() < 0.08:
            habits = dice.sample(CALLS, dice.choice([1, 1, 2, 3, 8]))
        running, stopped = [], False
        for _ in range(dice.choice([1] * 8 + [2, 6])):
            number += 1
            call = dice.choice(habits)(number)
            ids = {"call_id": f"call-{number}" if with_ids else None, "step": step if labelled else None}
            if dice.random() < 0.05:
                yield "record", (call.result,), {"tool": call.tool, "args": call.args, "error": call.error, **ids}
                continue
            for _ in range(2 if dice.random() < 0.05 else 1):
                verdict = yield "check", (call.tool, call.args), ids
            stopped |= "stop" in (verdict.action, verdict.would)
            if verdict.action == "allow":
                running.append((call, verdict.call_id))
        dice.shuffle(running)
        for call, call_id in running:
            if (fate := dice.random()) < 0.03:
                yield "cancel", (call_id,), {}
            elif fate > 0.06:
                yield "record", (call.result,), {"call_id": call_id, "error": call.error}
        if dice.random() < (0.6 if stopped else 0.005):
            yield "start_turn", (dice.choice([None, f"turn-{step // 20}"]),), {}


async def verdicts_of(seed, chat_for_each_call, *, awaited=False):
    script, verdict, verdicts = session(seed), None, []
    while True:
        try:
            method, args, keywords = script.send(verdict)
        except StopIteration:
            return [*verdicts, chat_for_each_call().stopped]
        chat = chat_for_each_call()
        verdict = getattr(chat, "a" * awaited + method)(*args, **keywords)
        verdicts.append(verdict := await verdict if awaited else verdict)


def policy_of(seed):
    preset = PRESETS[seed] if seed < len(PRESETS) else "default"
    return Policy.preset(preset, excerpts=seed != 3, mode={4: "observe", 5: "refuse-only"}.get(seed, "enforce"))


def in_memory(seed):
    chat = Guard(policy_of(seed)).conversation("chat")
    return asyncio.run(verdicts_of(seed, lambda: chat))


@pytest.mark.parametrize(("shared", "seed"), RUNS, indirect=["shared"])
def test_a_guard_rebuilt_before_every_call_agrees_with_memory(shared, seed, faults):
    def rebuilt():
        return Guard(policy_of(seed), store=shared.url_with("")).conversation("chat")

    (bystander := shared.chat()).forget()  # The last one to close a SQLite file syncs it, which is slow.
    assert asyncio.run(verdicts_of(seed, rebuilt, awaited=seed % 3 == 1)) == in_memory(seed)
    assert bystander.stopped == rebuilt().stopped
    assert not faults()


@pytest.mark.parametrize(("shared", "seed"), RUNS, indirect=["shared"])
def test_a_conversation_that_moves_between_lasting_guards_agrees(shared, seed, faults):
    chats = [Guard(policy_of(seed), store=shared.url_with("")).conversation("chat") for _ in range(2)]
    dice = random.Random(seed)
    assert asyncio.run(verdicts_of(seed, lambda: dice.choice(chats), awaited=seed % 3 == 2)) == in_memory(seed)
    assert not faults()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_guard_rebuilt_over_one_memory_that_packs_its_states_agrees(seed, monkeypatch, faults):
    expected, memory = in_memory(seed), Guard(policy_of(seed))._store
    monkeypatch.setattr("headway._stores.memory.MOST_UNPACKED", 1)

    def rebuilt():
        guard = Guard(policy_of(seed))
        guard._store = memory
        guard.conversation("another, which pushes the first out").start_turn()
        return guard.conversation("chat")

    assert asyncio.run(verdicts_of(seed, rebuilt)) == expected
    assert not faults()


def test_the_sessions_reach_every_kind_of_verdict():
    verdicts = [verdict for seed in SEEDS for verdict in in_memory(seed) if verdict and verdict.rule]
    assert {verdict.action for verdict in verdicts} == {"allow", "refuse", "stop"}
    assert len({verdict.rule for verdict in verdicts}) >= 5
