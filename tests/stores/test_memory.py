import tracemalloc

import pytest

from headway import Guard
from headway._stores.memory import MOST_UNPACKED
from tests.stores.jobs import read_files
from tests.stores.repeating import LOOP, repeat


@pytest.mark.parametrize("most", [2, MOST_UNPACKED, MOST_UNPACKED + 50])
def test_the_conversation_idle_longest_is_dropped(most):
    guard = Guard(store=f"memory://?max_conversations={most}")
    first, second = guard.conversation("first"), guard.conversation("second")
    assert repeat(first, 4) + repeat(second, 5) == LOOP[:4] + LOOP
    for n in range(most - 2):
        guard.conversation(str(n)).start_turn()
    assert second.stopped
    assert repeat(first, 1) == ["stop"]
    guard.conversation("one too many").start_turn()
    assert first.stopped and not second.stopped


def test_a_packed_conversation_can_be_forgotten(monkeypatch):
    monkeypatch.setattr("headway._stores.memory.MOST_UNPACKED", 1)
    guard = Guard()
    repeat(guard.conversation("idle"), 5)
    guard.conversation("busy").start_turn()
    guard.conversation("idle").forget()
    assert repeat(guard.conversation("idle"), 5) == LOOP


def test_memory_stops_growing_at_the_bound(monkeypatch):
    monkeypatch.setattr("headway._stores.memory.MOST_UNPACKED", 20)
    guard, sizes = Guard(store="memory://?max_conversations=200"), []
    tracemalloc.start()
    try:
        for batch in range(3):
            for n in range(400):
                list(read_files(guard.conversation(f"{batch}-{n}"), "worker", range(2)))
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < 20_000 < sizes[0]
