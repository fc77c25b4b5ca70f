"""The same conversations go in by every way there is, and get the same verdicts."""

import asyncio
import json
import urllib.request
from itertools import count
from operator import itemgetter
from typing import NamedTuple

import pytest

from headway import Guard, Policy, judge
from headway._hosts.claude_code.hook import respond
from tests import needs
from tests.driving import Call, word
from tests.proxy.provider import Provider, Says
from tests.proxy.running import Proxy
from tests.scan.recordings import scan
from tests.transcripts.building import answers, asks, lines, user

MAIN = "main"
TOOLS = ("Bash", "Edit", "Read", "ask_helper", "issue_refund")
NO_ASKING_AGAIN = "[rescue]\nretries = 0\nsummary = false\n"
"""Otherwise the model would be asked again, and the script would run ahead."""


class Message(NamedTuple):
    """The model replies without a call, and is sent this."""

    text: str
    by: str


class Delegation(NamedTuple):
    """A call that starts a sub-agent, which takes these steps."""

    name: str
    steps: list

    call = Call("ask_helper", {"question": "Why does the test fail?"}, "I have looked into it.")


def edit(seed):
    return Call("Edit", {"file_path": "app.py", "old_string": word(seed), "new_string": word(-seed)}, "Updated app.py.")


def read(seed):
    return Call("Read", {"file_path": f"{word(seed)}.py"}, f"def {word(seed)}():\n    return {word(-seed)}")


def between_tests(*what):
    return [step for each in what for step in (TEST, each)]


TEST = Call("Bash", {"command": "pytest"}, "FAILED test_login - KeyError: 'session'")
REFUND = Call("issue_refund", {"order_id": "A-7", "amount": 40}, "Refund RF-1001 issued.")
STOP_HOOK = Message("Stop hook feedback:\nThe tests still fail.", "host")
SUMMARY = Message("This session is being continued from a previous conversation that ran out of context.", "host")
JOB_ENDED = Message("<task-notification>\n<status>completed</status>\n</task-notification>", "event")
# Each with the first call refused and the call stopped, for every agent that has one.
CONVERSATIONS = {
    "a plain loop": ([TEST] * 6, {MAIN: (3, 5)}),
    "a second refund": ([REFUND, read(1), REFUND._replace(result="Refund RF-1002 issued.")], {MAIN: (3, None)}),
    "edits and tests": (between_tests(*map(edit, range(1, 6))), {}),
    "a stop hook": (between_tests(*[STOP_HOOK] * 6), {MAIN: (3, 5)}),
    "a compaction": ([TEST, TEST, SUMMARY, *[TEST] * 4], {MAIN: (3, 5)}),
    "a person": ([TEST, TEST, Message("Try again.", "person"), *[TEST] * 6], {MAIN: (5, 7)}),
    "a person in a host's words": ([TEST, TEST, Message("What did we do so far?", "person"), TEST, TEST], {}),
    "background jobs": (between_tests(*[JOB_ENDED] * 5), {}),
    "a sub-agent that loops": ([TEST, Delegation("a", [TEST] * 6), read(1)], {"a": (3, 5)}),
    "sub-agents that edit": ([Delegation(word(n), [edit(n)]) for n in range(1, 7)], {}),
    "sub-agents that read": ([Delegation(word(n), [read(n)]) for n in range(1, 7)], {MAIN: (3, 5)}),
    "one edit, then reads": ([Delegation("a", [read(n) if n else edit(9)]) for n in range(8)], {MAIN: (4, 6)}),
}


class Way:
    """Plays a conversation to its stop. A subclass has the events of one way in."""

    def __init__(self):
        self.actions, self._ids = {}, count()

    def play(self, steps, agent=MAIN):
        self.begin(agent)
        for step in steps:
            if isinstance(step, Message):
                self.message(agent, self.new_id(), step)
                continue
            call, id = getattr(step, "call", step), self.new_id()
            self.actions.setdefault(agent, []).append(action := self.check(agent, id, call))
            if action == "stop":
                break
            if action == "allow" and isinstance(step, Delegation):
                self.play(step.steps, step.name)
            self.record(agent, id, call, refused=action != "allow")
        else:
            self.end(agent)

    def end(self, agent):
        """The model gives its last reply."""

    def new_id(self):
        return word(f"id {next(self._ids)}")

    def verdicts(self):
        def first(actions, *wanted):
            return next((number for number, action in enumerate(actions, 1) if action in wanted), None)

        found = {name: (first(each, "refuse", "stop"), first(each, "stop")) for name, each in self.actions.items()}
        return {name: firsts for name, firsts in found.items() if any(firsts)}


class Chat(Way):
    """Each agent's history in OpenAI's form."""

    def __init__(self):
        super().__init__()
        self.histories = {}

    def begin(self, agent):
        self.histories[agent] = [user(f"The task of {agent}.")]

    def message(self, agent, id, message):
        self.histories[agent] += {"role": "assistant", "content": f"I looked at {id}."}, user(message.text)

    def check(self, agent, id, call):
        self.histories[agent].append(asks((id, call.tool, call.args)))
        return "allow"

    def record(self, agent, id, call, refused):
        self.histories[agent].append(answers(id, "It did not run." if refused else call.result))


class Judge(Chat):
    def check(self, agent, id, call):
        super().check(agent, id, call)
        return judge(self.histories[agent], call.tool, call.args).action


class ThroughProxy(Chat):
    def __init__(self, provider, proxy, conversation):
        super().__init__()
        self._provider, self._proxy, self._conversation = provider, proxy, conversation

    def message(self, agent, id, message):
        self._ask(agent, Says(f"I looked at {id}."))
        self.histories[agent].append(user(message.text))

    def end(self, agent):
        self._ask(agent, Says("Done."))

    def check(self, agent, id, call):
        made = self._ask(agent, Says(calls=[(call.tool, call.args)])).get("tool_calls")
        return "stop" if not made else "allow" if made[0]["function"]["name"] == call.tool else "refuse"

    def record(self, agent, id, call, refused):
        super().record(agent, self.histories[agent][-1]["tool_calls"][0]["id"], call, refused)

    def _ask(self, agent, says):
        self._provider.play(says)
        tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
        body = json.dumps({"model": "m", "messages": self.histories[agent], "tools": tools}).encode()
        headers = {"Content-Type": "application/json", "x-headway-conversation": self._conversation}
        headers |= {} if agent == MAIN else {"x-headway-agent": agent}
        request = urllib.request.Request(f"{self._proxy.url}/v1/chat/completions", body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            self.histories[agent].append(json.load(response)["choices"][0]["message"])
        return self.histories[agent][-1]


class Hook(Way):
    """Claude Code's payloads."""

    def __init__(self):
        super().__init__()
        self._guard, self._prompt = Guard(), "first"

    def begin(self, agent):
        self._send(agent, "UserPromptSubmit" if agent == MAIN else "SubagentStart", prompt="The task.")

    def message(self, agent, id, message):
        self._send(agent, "Stop", last_assistant_message=f"I looked at {id}.")
        if message.by != "host":  # No hook fires for these.
            self._prompt = id
            self._send(agent, "UserPromptSubmit", prompt=message.text)

    def check(self, agent, id, call):
        reply = self._send(agent, "PreToolUse", tool_use_id=id, tool_name=call.tool, tool_input=call.args)
        return "allow" if not reply else "stop" if reply.get("continue") is False else "refuse"

    def record(self, agent, id, call, refused):
        made = {"tool_use_id": id, "tool_name": call.tool, "tool_input": call.args}
        self._send(agent, "PostToolBatch", tool_calls=[made | {"tool_response": "Denied" if refused else call.result}])

    def _send(self, agent, event, **fields):
        common = {"hook_event_name": event, "session_id": "s", "prompt_id": self._prompt}
        return respond(self._guard, common | fields | ({} if agent == MAIN else {"agent_id": agent}))


class Session(Way):
    """Claude Code's transcripts, of a run that no guard was watching."""

    def __init__(self):
        super().__init__()
        self.rows, self._clock = {}, count(1000)

    def begin(self, agent):
        self._add(agent, "user", "The task.")

    def message(self, agent, id, message):
        self._add(agent, "assistant", f"I looked at {id}.")
        self._add(agent, "user", message.text)

    def check(self, agent, id, call):
        self._add(agent, "assistant", [{"type": "tool_use", "id": id, "name": call.tool, "input": call.args}])
        return "allow"

    def record(self, agent, id, call, refused):
        self._add(agent, "user", [{"type": "tool_result", "tool_use_id": id, "content": call.result}])

    def _add(self, agent, role, content):
        row = {"type": role, "sessionId": MAIN, "parentUuid": None, "timestamp": f"T{next(self._clock)}"}
        row |= {
            "message": {"role": role, "content": content},
            "isSidechain": agent != MAIN,
            "agentId": None if agent == MAIN else agent,
        }
        self.rows.setdefault(agent, []).append(row)


def played(way, steps):
    way.play(steps)
    return way


def scanned(folder):
    done = scan("--json", folder)
    assert (done.status, done.err) == (0, "")
    return {row["id"]: (row["first_refusal"], row["first_stop"]) for row in done.rows if row["first_refusal"]}


def conversations(without=None):
    return pytest.mark.parametrize(
        ("steps", "expected"),
        [pytest.param(*each, id=name) for name, each in CONVERSATIONS.items() if name not in (without or ())],
    )


# One agent's messages do not show what another did.
with_one_history = conversations(without=["sub-agents that edit", "one edit, then reads"])


@conversations()
def test_scan_of_an_agent_programs_transcripts(steps, expected, tmp_path):
    (tmp_path / MAIN / "subagents").mkdir(parents=True)
    for agent, rows in played(Session(), steps).rows.items():
        name = f"{MAIN}.jsonl" if agent == MAIN else f"{MAIN}/subagents/agent-{agent}.jsonl"
        (tmp_path / name).write_text(lines(*rows))
    assert scanned(tmp_path) == expected


@conversations()
def test_scan_of_the_claude_agent_sdks_stream(steps, expected, tmp_path):
    rows = sorted((row for rows in played(Session(), steps).rows.values() for row in rows), key=itemgetter("timestamp"))
    streamed = ({"message": row["message"], "session_id": MAIN, "parent_tool_use_id": row["agentId"]} for row in rows)
    (tmp_path / "stream.jsonl").write_text(lines(*streamed))
    assert {id.removeprefix(f"{MAIN}/"): firsts for id, firsts in scanned(tmp_path).items()} == expected


@with_one_history
def test_scan_of_a_model_apis_messages(steps, expected, tmp_path):
    histories = played(Chat(), steps).histories
    (tmp_path / "runs.jsonl").write_text(lines(*({"id": id, "messages": each} for id, each in histories.items())))
    assert scanned(tmp_path) == expected


@with_one_history
def test_judge(steps, expected):
    assert played(Judge(), steps).verdicts() == expected


@conversations()
def test_a_hook(steps, expected):
    assert played(Hook(), steps).verdicts() == expected


@pytest.fixture(scope="module")
def provider_and_proxy():
    provider = Provider()
    proxy = Proxy(provider.url, "--refuse", "always", policy=NO_ASKING_AGAIN)
    yield provider, proxy
    proxy.close()
    provider.close()


@conversations()
def test_the_proxy(steps, expected, provider_and_proxy, request):
    assert played(ThroughProxy(*provider_and_proxy, word(request.node.name)), steps).verdicts() == expected


@conversations(without=["background jobs"])  # The framework has none.
def test_an_adapter(steps, expected, tmp_path):
    ai, models = needs.module("pydantic_ai"), needs.module("pydantic_ai.models.function")
    from headway.frameworks.pydantic_ai import HeadwayCapability

    (tmp_path / "headway.toml").write_text(NO_ASKING_AGAIN)
    way, heard = Way(), {}
    guard = Guard(
        Policy.load(tmp_path / "headway.toml"), listeners=[lambda event: heard.update({event.call_id: event})]
    )

    async def run(name, steps):
        ids, script, step = way.actions.setdefault(name, []), iter(steps), None

        def model(messages, info):
            nonlocal step
            step = next(script, None)
            if step is None or isinstance(step, Message):
                return ai.ModelResponse([ai.TextPart(f"I looked at {way.new_id()}.")])
            call = getattr(step, "call", step)
            ids.append(way.new_id())
            return ai.ModelResponse([ai.ToolCallPart(call.tool, call.args, ids[-1])])

        async def tool(**args):
            if isinstance(step, Delegation):
                await run(step.name, step.steps)
            return getattr(step, "call", step).result

        def go_on_if_the_host_says_so(output):
            if isinstance(step, Message) and step.by == "host":
                raise ai.ModelRetry(step.text)
            return output

        tools = [ai.Tool.from_schema(tool, each, "", {"type": "object"}) for each in TOOLS]
        capabilities = [HeadwayCapability(guard=guard)]
        agent = ai.Agent(models.FunctionModel(model), name=name, tools=tools, retries=20, capabilities=capabilities)
        agent.output_validator(go_on_if_the_host_says_so)
        result = await agent.run("The task.")
        while isinstance(step, Message):
            result = await agent.run(step.text, message_history=result.all_messages())

    asyncio.run(run(MAIN, steps))
    actions = {"refusal": "refuse", "stop": "stop"}
    way.actions = {
        name: [id in heard and actions.get(heard[id].kind) for id in ids] for name, ids in way.actions.items()
    }
    assert way.verdicts() == expected
