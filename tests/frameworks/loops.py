"""What most tests here have the model do, and what the default policy makes of it."""

import re
import time

from tests.scripted import Call, Reply

ENDLESS = 12
"""More steps than any loop here lasts."""
READ = Call("read_file", {"path": "a.txt"})
ACCOUNT = "I read the file, and the port is not in it."
LADDER = ["advice", "refusal", "refusal", "stop"]
SHORT_LADDER = ["advice", "refusal", "stop"]
"""For an agent with one tool, which cannot be withheld."""


def loop(model, call=READ):
    return model.script(*[call] * ENDLESS, account=ACCOUNT)


def runaway(*calls, text=""):
    """A stream that does not end before its client closes it."""
    return Reply(calls, text, pace=1e-6, outlasts_the_client=True)


def was_hung_up_on(model):
    deadline = time.monotonic() + 60
    while not model.hung_up and time.monotonic() < deadline:
        time.sleep(0.01)
    return bool(model.hung_up)


def last_line(ending):
    return f"[headway] The turn was ended: {ending.stop.reason}."


def kinds(heard):
    return [event.kind for event in heard]


def read_file(path: str) -> str:
    """Read a file."""
    return f"The text of {path}"


def read(agent, path="a.txt"):
    return agent.call("read_file", {"path": path})


def told(script, event):
    """Whether the model got this intervention's reason. Frameworks quote text in ways of their own."""
    return re.sub(r"\W", "", event.reason) in re.sub(r"\W", "", "".join(each.text for each in script.requests))
