"""What was done before version_2.sql and redis_1.json were taken, by 0c60996. Never remake them, or change this."""

from tests.driving import drive, shell
from tests.stores.repeating import repeat


def noisy(n):
    return shell("./sync", f"10:0{n}:07 cannot reach the mirror", True)


def begin_version_1(guard):
    """And before version_1.sql, by 7ae9d0b."""
    repeat(guard.conversation("repeating", agent="helper"), 2)
    repeat(guard.conversation("stopped"), 5)
    drive([shell("ls"), noisy(1)], chat=guard.conversation("noisy"))
    drive([shell("date +%S", f"1{n}") for n in range(8)], chat=guard.conversation("clock"))
    guard.conversation("pending").check("exec", {"command": "make test"}, call_id="a")


def begin_version_2(guard):
    begin_version_1(guard)
    repeat(allowed := guard.conversation("allowed", scope="run-7", project="/src/shop"), 3)
    allowed.allow()
    repeat(guard.conversation("refused"), 3)
    (scheduled := guard.conversation("scheduled")).start_turn("monday", by="schedule")
    repeat(scheduled, 5)
    scheduled.start_turn("tuesday", by="schedule")
    drive([shell("ls"), shell("pwd")] * 2, chat=guard.conversation("cycle"))
    drive([shell("./status", f"copied {n} of 90 files") for n in range(12)], chat=guard.conversation("advancing"))
    repeat(guard.conversation("leaky"), 3, "mongosh -p swordfish")
