"""Writing small transcripts, and reading them back in a form that is easy to compare."""

import json

from typer.testing import CliRunner

from headway._cli import app
from headway._scan.reading import read_file
from headway._transcripts.interface import Problem, Run
from headway._wire.events import Called, Changed, Responded, Returned, TurnStarted
from headway._wire.fields import decoded

TURN = "turn"


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def read(path, format=None):
    items = list(read_file(path, format))
    return [item for item in items if isinstance(item, Run)], [item for item in items if isinstance(item, Problem)]


def story(run):
    """Turns, and steps as lists of (tool, args, result). A failure is ("error", result), and no result is `...`."""
    told, calls, step = [], {}, None
    for event in run.events:
        if isinstance(event, TurnStarted) and event.afresh:
            told.append(TURN)
        elif isinstance(event, Called):
            if event.step != step:
                told.append([])
            step = event.step
            calls[event.id] = [event.tool, decoded(event.args), ...]
            told[-1].append(calls[event.id])
        elif isinstance(event, Returned):
            calls.pop(event.id)[2] = ("error", event.result) if event.error else event.result
    return [part if part == TURN else [tuple(call) for call in part] for part in told]


def tokens(run):
    """Those of each response, for its first call. None for any other call."""
    found, unclaimed = [], None
    for event in run.events:
        if isinstance(event, Responded):
            unclaimed = event.tokens
        elif isinstance(event, Called):
            found.append(unclaimed)
            unclaimed = None
    return found


def responses(run):
    """The text, reasoning and tokens of each. They must be numbered from 1."""
    found = [event for event in run.events if isinstance(event, Responded)]
    assert [event.number for event in found] == list(range(1, len(found) + 1))
    return [(event.text, event.reasoning, event.tokens) for event in found]


def turns(run):
    """Who began each."""
    return [event.by for event in run.events if isinstance(event, TurnStarted)]


def changed_before(run):
    """The numbers of the calls that are the first since something else changed the world."""
    kinds = [type(event) for event in run.events if isinstance(event, Called | Changed)]
    return [kinds[:index].count(Called) + 1 for index, kind in enumerate(kinds) if kind is Changed]


def callers(run):
    """Who made each call of its family, in order. None is the head."""
    return [name for name, event in run.family.events if isinstance(event, Called)]


def verdicts(run):
    """The numbers of the first call that `scan --json` says is refused, and of the one that is stopped."""
    done = CliRunner().invoke(app, ["scan", "--json", run.source])
    (line,) = (line for line in map(json.loads, done.stdout.splitlines()) if line["id"] == run.id)
    return line["first_refusal"], line["first_stop"]


def user(text="go", **more):
    return {"role": "user", "content": text, **more}


def asks(*calls, **more):
    """An OpenAI chat message with these (id, tool, args) calls."""
    made = [
        {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
        for id, tool, args in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": made, **more}


def answers(id, content, **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


CHAT = [user(), asks(("a", "ls", {"path": "é"})), answers("a", "two\nfiles")]
CHAT_STORY = [TURN, [("ls", {"path": "é"}, "two\nfiles")]]


def chat_run(id):
    return {"id": id, "messages": CHAT}
