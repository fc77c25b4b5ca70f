"""Files that users have stored. Never remake a sample: add one for a new format.

7ae9d0b read version_1.toml, which has all of its keys and rules. 0c60996 wrote the others, and trusted that file.
"""

import shutil
import time
from pathlib import Path

from headway import Guard, Policy
from tests.control.sessions import UNHINDERED, Session
from tests.driving import Call, drive
from tests.stores.repeating import LOOP

SAMPLES = Path(__file__).with_name("samples")
STATE = ".local/state/headway"
AS_THE_SAMPLE_SAYS = ["allow"] * 3 + ["refuse"] * 3 + ["stop"]


def test_version_1_of_the_policy_file():
    guard = Guard(Policy.load(SAMPLES / "version_1.toml"))
    searches = [Call("search", {"trace_id": n}, f"no hits, served by {'abcdefgh'[n] * 5}") for n in range(8)]
    assert drive(searches, chat=guard.conversation("a")).firsts == (4, 5, 6)
    assert drive([Call("mcp__dice__roll", {}, "Error: no die", True)] * 30, chat=guard.conversation("b")).refused == []
    chat = guard.conversation("c")
    drive([Call("build", {}, "Error: no compiler", True)] * 3, chat=chat)
    assert chat.check("build", {}).message.startswith("[headway] Refusal 4 of build, as ")


def test_a_trusted_file_is_still_trusted(home, guards):
    shutil.copy(SAMPLES / "version_1.toml", home.project / "headway.toml")
    shutil.copytree(SAMPLES / "trusted-1", home.path / STATE / "trusted-1")
    session = Session(guards, home.project)
    assert (session.repeat(7), session.live.notice) == (AS_THE_SAMPLE_SAYS, None)


def test_a_pause_with_no_end_holds_until_resume(home, guards):
    home.write(f"{STATE}/paused", (SAMPLES / "paused_until_resume").read_bytes())
    assert Session(guards, home.project, "during").repeat() == UNHINDERED
    assert home.headway("resume").stdout == "Headway has resumed.\n"
    assert Session(guards, home.project, "after").repeat() == LOOP


def test_a_pause_with_an_end_holds_until_then(home, guards, monkeypatch):
    home.write(f"{STATE}/paused", (SAMPLES / "paused_30m").read_bytes())
    monkeypatch.setattr(time, "time", lambda: 1_798_703_763)
    assert Session(guards, home.project, "during").repeat() == UNHINDERED
    monkeypatch.setattr(time, "time", lambda: 1_798_703_764)
    assert Session(guards, home.project, "after").repeat() == LOOP
