"""What most tests here have the model do, and what the default policy makes of it."""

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
