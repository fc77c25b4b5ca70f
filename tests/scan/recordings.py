"""Invented runs, as events and as transcript files, and the scan of them."""

import json
from typing import NamedTuple

from typer.testing import CliRunner

from headway import Policy
from headway._cli import app
from headway._scan.findings import Auditor, audit
from headway._transcripts.interface import Run
from headway._wire.events import Called, Responded, Returned, TurnStarted
from tests.driving import Call, edit, shell, token, word

NEW_TURN = object()
MAKE = shell("make deploy", "make: *** No rule to make target 'deploy'.  Stop.", error=True)
CYCLE = [
    shell("pytest tests/test_login.py", "FAILED test_login - KeyError: 'session'", error=True),
    Call("read", {"path": "login.py"}, "def login(request):\n    return request['session']"),
    Call("grep", {"pattern": "session"}, "login.py:2: return request['session']"),
]
CHANT = "I need to open the class and look at the type of its id. " * 200
MARKUP = (
    "</script></pre><!--<script><img src=x onerror=window.ran=1><script>window.ran=1</script>"
    "[bold red]{{ 7*7 }}[/nothing]:smile:&amp;\"'"
)
ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m\r\x08\x00\u202e\u2028\ud800"


class Said(NamedTuple):
    """A response with no call, after which the host asks for more."""

    text: str
    reasoning: str = ""
    tokens: int | None = None


def work(count, name="work"):
    """Calls that make headway."""
    return [edit(word(f"{name}{n}"), word(f"{n}{name}")) for n in range(count)]


def rate_limited(count):
    return [Call("fetch", {"url": "/invoices"}, f"403 Forbidden\nrequest_id: {token(n)}") for n in range(count)]


def refund(number, result=None):
    """Each time with another reason, and another receipt."""
    args = {"order_id": "A-7", "amount": 40, "reason": word(number)}
    return Call("issue_refund", args, result or f"Refund RF-100{number} issued.", error=bool(result))


def _calls_of(step):
    return step if isinstance(step, list) else [step]


def run_of(steps, tokens=None):
    """Each step is a Call, a list of parallel Calls, NEW_TURN or a TurnStarted. Every response uses `tokens`."""
    events = [TurnStarted()]
    for number, step in enumerate(steps):
        if step is NEW_TURN:
            step = TurnStarted()
        if isinstance(step, TurnStarted):
            events.append(step)
            continue
        calls = list(enumerate(_calls_of(step)))
        events.append(Responded(number + 1, tokens=tokens, called=True))
        events += [Called(f"{number}.{n}", call.tool, call.args, number) for n, call in calls]
        events += [Returned(f"{number}.{n}", call.result, call.error) for n, call in calls if call.result is not None]
    return Run("run", events, source="runs.jsonl", format="openai-chat")


def audited(steps, tokens=None, **settings):
    return audit([Auditor("policy", Policy(**settings)._settings)], run_of(steps, tokens))


def messages_of(steps):
    messages = [{"role": "user", "content": "Please get on with it."}]
    for number, step in enumerate(steps):
        if step is NEW_TURN:
            messages.append({"role": "user", "content": "Try again."})
            continue
        if isinstance(step, Said):
            usage = step.tokens and {"usage": {"prompt_tokens": step.tokens - 1, "completion_tokens": 1}}
            reply = {"role": "assistant", "content": step.text, "reasoning_content": step.reasoning, **(usage or {})}
            messages += [reply, {"role": "user", "content": "Continue.", "synthetic": True}]
            continue
        calls = {f"call_{number}_{n}": call for n, call in enumerate(_calls_of(step))}
        asked = [
            {"id": id, "type": "function", "function": {"name": call.tool, "arguments": json.dumps(call.args)}}
            for id, call in calls.items()
        ]
        messages.append({"role": "assistant", "content": None, "tool_calls": asked})
        for id, call in calls.items():
            if call.result is not None:
                messages.append({"role": "tool", "tool_call_id": id, "content": call.result, "is_error": call.error})
    return messages


def write_runs(path, runs):
    """OpenAI chat transcripts, a line for each of `runs`, which maps ids to steps."""
    path.write_text(
        "".join(json.dumps({"id": id, "messages": messages_of(steps)}) + "\n" for id, steps in runs.items())
    )
    return path


def write_session(path, steps):
    """A Claude Code session in which every response used 1,000 tokens."""
    rows = [{"type": "user", "message": {"role": "user", "content": "Please get on with it."}}]
    for number, call in enumerate(steps):
        use = {"type": "tool_use", "id": f"toolu_{number}", "name": call.tool, "input": call.args}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": call.result, "is_error": call.error}
        usage = {"input_tokens": 900, "output_tokens": 100}
        reply = {"id": f"msg_{number}", "role": "assistant", "content": [use], "usage": usage}
        rows += [
            {"type": "assistant", "message": reply},
            {"type": "user", "message": {"role": "user", "content": [result]}},
        ]
    for number, row in enumerate(rows):
        row.update(sessionId=path.stem, uuid=f"u{number}", parentUuid=f"u{number - 1}" if number else None)
        row.update(isSidechain=False, cwd="/project", version="2.1.0")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class Scanned(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def scan(*args, stdin=None):
    plain = {"FORCE_COLOR": None, "TTY_COMPATIBLE": None}
    result = CliRunner().invoke(app, ["scan", *map(str, args)], input=stdin, env=plain, catch_exceptions=False)
    return Scanned(result.exit_code, result.stdout, result.stderr)
