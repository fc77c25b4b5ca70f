"""What most tests here have the model do, and what the default policy makes of it."""

import re

from tests.scripted import Call

ENDLESS = 12
"""More steps than any loop here lasts."""
READ = Call("read_file", {"path": "a.txt"})
LADDER = ["advice", "refusal", "refusal", "stop"]


def loop(model, call=READ):
    return model.script(*[call] * ENDLESS)


def kinds(heard):
    return [event.kind for event in heard]


def read_file(path: str) -> str:
    """Read a file."""
    return f"The text of {path}"


def read(agent, path="a.txt"):
    return agent.call("read_file", {"path": path})


def told(script, event):
    """Whether the model got this intervention's reason. Frameworks quote text in ways of their own."""
    return re.sub(r"\W", "", event.reason) in re.sub(r"\W", "", script.requests[-1].text)
