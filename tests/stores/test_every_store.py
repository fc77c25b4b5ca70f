"""What holds whichever store is chosen."""

import asyncio
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from headway import Guard
from headway._stores import conversations, mark_allowed, read_log
from headway._stores.notes import open_notes
from tests.stores.jobs import read_files
from tests.stores.repeating import LOOP, arepeat, repeat


def test_a_loop_is_refused_and_stopped_until_the_next_turn(store, faults):
    chat = store.chat()
    assert chat.stopped is None
    assert repeat(chat, 5) == LOOP
    assert chat.stopped.rule == "generic_repeat"
    chat.start_turn()
    assert chat.stopped is None
    assert repeat(chat, 5) == LOOP
    assert not faults()


@pytest.mark.filterwarnings("error")
def test_one_guard_serves_one_event_loop_after_another(store, faults):
    chat = store.chat()
    for _ in range(3):
        asyncio.run(chat.astart_turn())
        assert asyncio.run(arepeat(chat, 5)) == LOOP
    assert not faults()


def test_conversations_are_kept_apart_whatever_their_ids(store, faults):
    guard = store.guard()
    ids = ["", "a", "A", "a/b", "a\0b", "a\0c", "\ud800", "'; DROP TABLE conversations; --", "*", "é" * 50_000]
    chats = [*map(guard.conversation, ids), guard.conversation("a", agent="b"), guard.conversation("a", agent="")]
    for expected in LOOP:
        assert [repeat(chat, 1) for chat in chats] == [[expected]] * len(chats)
    assert not faults()


def test_forget_drops_one_conversation(store, faults):
    guard = store.guard()
    kept, dropped = guard.conversation("kept"), guard.conversation("dropped")
    assert repeat(kept, 2) == repeat(dropped, 2)
    dropped.forget()
    dropped.forget()
    assert guard._store.read(dropped._key) is None
    assert (repeat(kept, 1), repeat(dropped, 1)) == (["refuse"], ["allow"])
    assert not faults()


def test_threads_lose_no_update(store, faults):
    chat, interval = store.chat(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(lambda worker: list(read_files(chat, worker, range(40))), range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert {call_id for each in ids for call_id in each} == {f"headway-{n}" for n in range(1, 321)}
    assert not faults()


def test_parallel_tasks_are_judged_in_order(store, faults):
    chat = store.chat()

    async def batch():
        return await asyncio.gather(*(chat.acheck("read", {"path": "a"}, step=1) for _ in range(150)))

    verdicts = asyncio.run(batch())
    assert [verdict.call_id for verdict in verdicts] == [f"headway-{n}" for n in range(1, 151)]
    assert [verdict.action for verdict in verdicts[:6]] == ["allow"] * 4 + ["refuse"] * 2
    assert not faults()


def test_hundreds_of_conversations_at_once(store, faults):
    guard = store.guard()

    async def crowd():
        return await asyncio.gather(*(arepeat(guard.conversation(str(n)), 3) for n in range(200)))

    assert asyncio.run(crowd()) == [LOOP[:3]] * 200
    assert not faults()


def test_a_listener_that_raises_hinders_nothing(store, faults):
    heard = []
    chat = Guard(store=store.url_with(""), listeners=[lambda event: 1 / 0, heard.append]).conversation("chat")
    assert repeat(chat, 5) == LOOP
    assert [event.kind for event in heard] == ["advice", "refusal", "refusal", "stop"]
    assert len(faults()) == 1 and "ZeroDivisionError" in faults()[0]


@pytest.mark.parametrize("excerpts", [True, False])
def test_text_is_kept_only_with_excerpts(store, excerpts, faults):
    guard = store.guard(excerpts=excerpts)
    assert repeat(guard.conversation("stopped"), 6, "cat SECRETARG", "SECRETRESULT")[:5] == LOOP
    guard.conversation("pending").check("exec", {"command": "cat SECRETARG", "SECRETKEY": 1})
    for n in range(12):
        guard.conversation("late").record("SECRETRESULT", tool="exec", args={"command": "cat SECRETARG"})
        repeat(guard.conversation("moving"), 1, "cat SECRETARG", f"SECRETLABEL: {n}")
        guard.conversation("failing").record("SECRETRESULT", tool="get", args={"SECRETKEY": n}, error=True)
    held = pickle.dumps(guard._store._ledgers) if store.url == "memory://" else store.everything()
    assert (b"secret" in held.lower()) == excerpts
    assert not faults()


def test_stored_text_is_clipped(shared):
    text = "begin " * 2000 + "MIDDLE" + " end" * 2000
    assert repeat(shared.chat(), 5, text.replace("begin", "other"), text) == LOOP
    assert b"begin" in shared.everything() and b"MIDDLE" not in shared.everything()
    assert len(shared.states()[0]) < len(text) / 2


def test_state_from_a_newer_version_is_left_untouched(shared, faults):
    chat = shared.chat()
    repeat(chat, 2)
    newer = b"\x63" + shared.states()[0][1:]
    shared.overwrite(newer)
    chat.start_turn()
    assert repeat(chat, 5) == asyncio.run(arepeat(chat, 5)) == ["allow"] * 5
    chat.cancel("headway-1")
    chat.forget()
    assert chat.stopped is None
    assert shared.states() == [newer]
    assert faults() and all("format 99" in fault for fault in faults())
    assert repeat(shared.guard().conversation("another"), 5) == LOOP


@pytest.mark.parametrize("damage", [b"", b"\x01", b"\x01\x9a\x93", b"\x01\xa3abc", b"\x01\x91\x07", "\x01text"])
def test_damaged_state_costs_one_call(shared, damage, calls, faults):
    chat = shared.chat()
    repeat(chat, 2)
    shared.overwrite(damage)
    assert calls(chat, 4) == ["allow", *LOOP[:3]]
    assert len(faults()) == 1 and "starts afresh" in faults()[0]


def test_the_log_has_each_intervention_in_order_until_it_expires(shared, calls, faults):
    calls(shared.guard("log_ttl=0.001").conversation("brief"), 3)
    calls(shared.guard().conversation("chat", agent="scout", project="/src/shop"), 5)
    entries = read_log(shared.url)
    assert [entry.kind for entry in entries] == ["advice", "refusal", "refusal", "stop"]
    assert {(entry.conversation, entry.agent, entry.tool) for entry in entries} == {("chat", "scout", "exec")}
    assert not faults()


def test_notes_are_kept_beside_the_conversations(store):
    async def use(notes):
        before = await notes.get("proxy/a")
        await asyncio.gather(*(notes.put("proxy/a", data) for data in (b"first", b"\x00\xff")))
        return before, await notes.get("proxy/a"), await notes.get("proxy/b")

    with closing(open_notes(store.url_with(""))) as notes:
        assert asyncio.run(use(notes)) == (None, b"\x00\xff", None)


def test_a_note_can_outlast_the_conversations(shared):
    with closing(open_notes(shared.url_with("ttl=0.001"))) as notes:
        asyncio.run(notes.put("brief", b"a"))
        asyncio.run(notes.put("lasting", b"b", ttl=100))
        time.sleep(0.01)
        assert [asyncio.run(notes.get(key)) for key in ("brief", "lasting")] == [None, b"b"]


def test_the_conversations_are_listed_by_their_names(shared):
    assert conversations(shared.url) == []
    guard = shared.guard()
    repeat(guard.conversation("3:a/b", scope="7#run", project="/src/shop"), 2)
    repeat(guard.conversation("chat", agent="sc/out"), 1)
    asyncio.run(open_notes(shared.url_with("")).put("proxy/1", b"a"))
    project = "/src/shop" if shared.url.startswith("sqlite") else None
    assert sorted(conversations(shared.url)) == [("3:a/b", project), ("chat", None)]
    assert read_log(shared.url)[0].key == "5#7#run5:3:a/b"


def test_an_entry_is_marked_as_allowed(shared):
    repeat(shared.chat(), 4)
    mark_allowed(shared.url, read_log(shared.url)[1])
    assert [entry.allowed for entry in read_log(shared.url)] == [False, True, False]


def test_an_idle_conversation_expires(shared):
    assert repeat(shared.chat(), 4) == LOOP[:4]
    chat = shared.chat("ttl=0.2")
    assert repeat(chat, 1) == ["stop"]
    time.sleep(0.21)
    assert chat.stopped is None
    assert chat.check("read").call_id == "headway-1"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("state.db", "must start with"),
        ("postgres://user:hunter2@127.0.0.1/db", "must start with"),
        ("memory://shared", "no name or path"),
        ("memory://?max_conversations=0", "max_conversations must be a whole number"),
        ("memory://?max_conversations=1.5", "max_conversations must be a whole number"),
        ("memory://?ttl=5", "no option 'ttl'; choose from max_conversations"),
        ("sqlite://state.db", "sqlite:///relative"),
        ("sqlite:///", "name a file"),
        ("sqlite:///:memory:", "use memory://"),
        ("sqlite:///a.db?ttl=1d", "ttl must be a number of seconds"),
        ("sqlite:///a.db?timeout=nan", "timeout must be"),
        ("sqlite:///a.db?timeout", "timeout must be"),
        ("sqlite:///a.db?log_ttl=-1", "log_ttl must be"),
        ("sqlite:///a.db?ttl=1&ttl=2", "given twice"),
        ("redis://", "must have the form"),
        ("redis://:hunter2/x@127.0.0.1", "percent-encoded"),
        ("redis://user:hunter2?x@127.0.0.1", "percent-encoded"),
        ("redis://user:12?hunter2@127.0.0.1", "percent-encoded"),
        ("redis://:hunter2@127.0.0.1/cache", "must have the form"),
        ("redis://:hunter2@127.0.0.1?ttl=inf", "ttl must be"),
        ("redis://:hunter2@127.0.0.1?decode_responses=1", "no option 'decode_responses'"),
        ("redis://:hunter2@127.0.0.1?ssl_ca_certs=ca.pem", "no option 'ssl_ca_certs'"),
        ("rediss://:hunter2@127.0.0.1?ssl_typo=1", "ssl_typo"),
        ("redis://:hunter2@127.0.0.1:1,127.0.0.1:2", "must have the form"),
        ("redis+sentinel://:hunter2@127.0.0.1:1", "/SERVICE"),
        ("redis+sentinel://user:12/hunter2@127.0.0.1", "percent-encoded"),
        ("redis+sentinel://:hunter2@127.0.0.1:1,/fleet", "must have the form"),
        ("redis+cluster://:hunter2@127.0.0.1:1/2", r"form redis\+cluster://"),
        ("redis+cluster://127.0.0.1:1?sentinel_password=hunter2", "no option 'sentinel_password'"),
    ],
)
def test_a_url_that_cannot_work_fails_at_once_without_its_password(url, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        Guard(store=url)
    assert "hunter2" not in str(caught.value)
