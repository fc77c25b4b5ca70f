"""Each plugin alone under Node, with the real `headway serve`. These classes call its hooks in the host's order."""

import json
import subprocess
from itertools import count
from pathlib import Path

from tests import needs
from tests.e2e.programs.base import BIN

ANSWER = "nothing to report"


class Host:
    name: str
    """As given to `headway install`."""
    kind: str
    plugin: str

    def __init__(self, home):
        if not (BIN / "node").exists():
            needs.missing("node (run tests/e2e/install-hosts node)")
        self.home = home
        self.path = home.path / self.plugin
        self.asked = []
        self.runs = 0
        self.ended = False
        self._numbers = count(1)
        self._node = None
        assert home.headway("install", self.name).exit_code == 0
        self.relaunch(deadlineMs=120_000)  # On a busy machine its Python may be slow to start.

    @property
    def shown(self):
        """The lines that the person has been shown."""
        return [detail for what, detail in self.asked if what == "show"]

    def new_id(self):
        return f"id{next(self._numbers)}"

    def relaunch(self, **changes):
        """Change how the installed plugin starts Python."""
        header, launch, rest = self.path.read_text().split("\n", 2)
        launch = json.loads(launch.removeprefix("const LAUNCH = ").removesuffix(";")) | changes
        self.path.write_text(f"{header}\nconst LAUNCH = {json.dumps(launch)};\n{rest}")

    def hook(self, name, *arguments, may_throw=False):
        if self._node is None:
            command = [BIN / "node", "--no-warnings", Path(__file__).with_name("host.mjs"), self.kind, self.path]
            self._node = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(json.dumps([name, *arguments]), file=self._node.stdin, flush=True)
        reply = json.loads(self._node.stdout.readline())
        self.asked += reply["asked"]
        self.ended |= any(what == "abort" for what, _ in reply["asked"])
        assert may_throw or "threw" not in reply, reply["threw"]
        return reply

    def close(self):
        if self._node:
            self._node.communicate(timeout=60)
            assert self._node.returncode == 0

    def loop(self, times, **call):
        """What the model is told of each call, until the turn is ended."""
        return [self.call(**call) for _ in range(times) if not self.ended]

    def say(self, by="person", session="main"):
        """A message arrives, and the model is asked."""
        raise NotImplementedError

    def call(self, tool="shell", args=None, answer=ANSWER, *, failed=False, session="main"):
        """One step with one call, after which the model is asked again. Returns the result as the model sees it."""
        raise NotImplementedError

    def spawn(self, subagent, parent="main"):
        raise NotImplementedError

    def stream(self, text):
        """A piece of the response that is under way."""
        raise NotImplementedError

    def reply(self, text):
        """A whole response with no call."""
        raise NotImplementedError

    def finish(self):
        """The run is over, and so is what the plugin does in the background."""
        self.hook("settle")


class OpenClaw(Host):
    name = kind = "openclaw"
    plugin = ".openclaw/extensions/headway/index.js"
    _SOURCES = (("schedule", "heartbeat"), ("event", "exec"), ("host", "sessions_send"))
    _SDK = """
        export const abortAgentHarnessRun = note("abort"), queueAgentHarnessMessage = (_, text) => note("queue")(text);
        export const appendAssistantMirrorMessageByIdentity = ({ text }) => note("show")(text);
        export const patchSessionEntry = note("entry");
    """

    def __init__(self, home):
        super().__init__(home)
        home.write("node_modules/openclaw/package.json", {"type": "module", "exports": {"./plugin-sdk/*": "./sdk.js"}})
        home.write("node_modules/openclaw/sdk.js", self._SDK)
        self.contexts = {}

    def write(self, session="main", **message):
        return self.hook("before_message_write", {"message": message}, {"sessionKey": session}).get("returned")

    def say(self, by="person", session="main", *, same_run=False, session_id=None):
        self.ended = False
        source = dict(self._SOURCES).get(by)
        provenance = {"provenance": {"kind": "internal_system", "sourceTool": source}} if source else {}
        self.write(session, role="user", idempotencyKey=self.new_id(), **provenance)
        if not same_run:
            self.contexts[session] = {"sessionKey": session, "sessionId": session_id or session, "runId": self.new_id()}
        self.hook("model_call_started", {}, self.contexts[session])

    def call(self, tool="shell", args=None, answer=ANSWER, *, failed=False, session="main", withheld=None):
        context = self.contexts[session]
        event = {"toolName": tool, "params": args or {"command": "sh job.sh"}, "toolCallId": self.new_id()}
        block = self.hook("before_tool_call", event, context).get("returned")
        result = {"content": [{"type": "text", "text": block["blockReason"] if block else answer}]}
        if not block:
            self.runs += 1
            changed = self.hook("middleware", event | {"result": result, "isError": failed}, context).get("returned")
            result = changed["result"] if changed else result
        if withheld:
            result = json.loads(json.dumps(result).replace(withheld, "[withheld]"))
        self.hook("after_tool_call", event | {"result": result, "durationMs": 30_000}, context)
        self.hook("model_call_started", {}, context)
        return "\n\n".join(block["text"] for block in result["content"])

    def spawn(self, subagent, parent="main"):
        self.hook("subagent_spawned", {}, {"requesterSessionKey": parent, "childSessionKey": subagent})
        self.say(session=subagent)

    def stream(self, text):
        self.hook("event", {"runId": self.contexts["main"]["runId"], "stream": "assistant", "data": {"delta": text}})

    def reply(self, text):
        self.write(role="assistant", content=[{"type": "text", "text": text}], stopReason="stop")

    def finish(self):
        self.hook("event", {"runId": self.contexts["main"]["runId"], "stream": "lifecycle", "data": {"phase": "end"}})
        super().finish()


class Opencode(Host):
    name = kind = "opencode"
    plugin = ".config/opencode/plugins/headway.js"

    def __init__(self, home):
        super().__init__(home)
        self.stored = {}
        self._response = None
        self._withheld = None

    def _withhold(self):
        if self._withheld:
            self.hook("withhold", self._withheld)

    def request(self, session, **message):
        """Store a message, and return the messages as the model is given them."""
        self.stored.setdefault(session, []).append({"info": {"sessionID": session, **message.pop("info")}, **message})
        self._response = None
        reply = self.hook("experimental.chat.messages.transform", {}, {"messages": self.stored[session]})
        self._withhold()
        asking = {"sessionID": session, "agent": "build", "message": {"agent": "build"}}
        self.ended |= "threw" in self.hook("chat.params", asking, may_throw=True)
        return reply["args"][1]["messages"]

    def say(self, by="person", session="main"):
        self.ended = False
        info = {"id": self.new_id(), "role": "user", "agent": "build"}
        parts = [{"type": "text", "text": '<task id="a">' if by == "event" else "Go on.", "synthetic": by != "person"}]
        self.hook("chat.message", {"sessionID": session}, {"message": info, "parts": parts})
        self.request(session, info=info, parts=parts)

    def call(self, tool="shell", args=None, answer=ANSWER, *, failed=False, session="main", withheld=None):
        call, args = {"tool": tool, "sessionID": session, "callID": self.new_id()}, args or {"command": "sh job.sh"}
        error = self.hook("tool.execute.before", call, {"args": args}, may_throw=True).get("threw")
        self.runs += not error
        self._withheld = withheld
        state = {"status": "error", "error": error or answer} if error or failed else {"output": answer}
        part = {"type": "tool", "id": self.new_id(), **call, "state": {"status": "completed", **state}}
        state = self.request(session, info={"id": self.new_id(), "role": "assistant"}, parts=[part])
        state = state[-1]["parts"][0]["state"]
        return state.get("error") or state["output"]

    def event(self, type, **properties):
        self.hook("event", {"event": {"type": type, "properties": properties}})

    def spawn(self, subagent, parent="main"):
        self.event("session.created", info={"id": subagent, "parentID": parent})
        self.say(session=subagent)

    def stream(self, text):
        if self._response is None:
            self._response = {"sessionID": "main", "messageID": self.new_id()}
            self.event("message.part.updated", part={"type": "text", "id": "part", **self._response})
        self.event("message.part.delta", partID="part", delta=text, **self._response)

    def reply(self, text):
        self.stream(text)
        self.event("message.part.updated", part={"type": "step-finish", **self._response})

    def allow_repeats(self):
        self.hook("config", {"permission": {"doom_loop": "allow"}})


class Opencode2(Opencode):
    kind = "opencode2"

    def request(self, session, *messages):
        self.stored.setdefault(session, []).extend(messages)
        self._response = self.new_id()
        request = {"sessionID": session, "agent": "build", "messages": self.stored[session]}
        reply = self.hook("context", request, may_throw=True)
        self._withhold()
        if "threw" in reply:
            self.asked.append(["show", reply["threw"]])
            self.ended = True
        return reply["args"][0]["messages"]

    def say(self, by="person", session="main"):
        self.ended, id = False, self.new_id()
        if by == "person":
            self.hook("prompt", {"sessionID": session, "messageID": id})
        else:
            metadata = {"source": "shell", "state": "completed"} if by == "event" else {"source": "goal"}
            item = {"type": "synthetic", "payload": {"text": "Go on.", "metadata": metadata}}
            self.event("session.inbox.enqueued", sessionID=session, inboxID=id, item=item)
        self.request(session, {"id": id, "role": "user", "content": [{"type": "text", "text": "Go on."}]})

    def call(self, tool="shell", args=None, answer=ANSWER, *, failed=False, session="main", withheld=None):
        call = {"tool": tool, "sessionID": session, "id": self.new_id(), "input": args or {"command": "sh job.sh"}}
        error = self.hook("execute.before", call, may_throw=True).get("threw")
        self.runs += not error
        self._withheld = withheld
        result = {"type": "text", "value": answer}
        if error or failed:
            result = {"type": "error", "value": {"error": {"message": error or answer}}}
        response = {"id": self.new_id(), "role": "assistant", "content": []}
        sent = self.request(session, response, {"role": "tool", "content": [{"id": call["id"], "result": result}]})
        match sent[-1]["content"][0]["result"]["value"]:
            case {"error": {"message": text}} | str(text):
                return text
            case blocks:
                return "\n".join(block["text"] for block in blocks)

    def event(self, type, **data):
        self.hook("event", {"type": type, "data": data})

    def spawn(self, subagent, parent="main"):
        self.event("session.created", sessionID=subagent, parentID=parent)
        self.say(session=subagent)

    def stream(self, text):
        self.event("session.text.delta", sessionID="main", assistantMessageID=self._response, delta=text)

    def reply(self, text):
        self.stream(text)
        self.event("session.step.ended", sessionID="main", assistantMessageID=self._response)

    def allow_repeats(self):
        self.hook("permit", {"action": "doom_loop", "effect": "allow"})


class Pi(Host):
    name = kind = "pi"
    plugin = ".pi/agent/extensions/headway.js"

    def say(self, by="person", session="main"):
        self.ended = False
        if by != "host":
            self.hook("before_agent_start", {"messageType": "user" if by == "person" else "custom"})
        self.hook("message_end", {"message": {"role": "user" if by == "person" else "custom"}})
        self.hook("context", {})

    def call(self, tool="shell", args=None, answer=ANSWER, *, failed=False, session="main", withheld=None):
        call, args = {"toolCallId": self.new_id(), "toolName": tool}, args or {"command": "sh job.sh"}
        self.hook("tool_execution_start", call | {"args": args})
        block = self.hook("tool_call", call | {"input": args}).get("returned", {})
        self.runs += not block
        content = [{"type": "text", "text": block.get("reason", answer)}]
        result = {"message": call | {"role": "toolResult", "content": content, "isError": failed or bool(block)}}
        message = self.hook("message_end", result).get("returned", result)["message"]
        if withheld:
            message = json.loads(json.dumps(message).replace(withheld, "[withheld]"))
        self.hook("turn_end", {"toolResults": [message]})
        if block.get("terminate"):
            self.ended = True
        else:
            self.hook("context", {})
        return "\n".join(block["text"] for block in message["content"])

    def stream(self, text):
        self.hook("message_update", {"assistantMessageEvent": {"type": "text_delta", "delta": text}})

    def reply(self, text):
        self.stream(text)
        message = {"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop"}
        self.hook("message_end", {"message": message})


HOSTS = {host.kind: host for host in (OpenClaw, Opencode, Opencode2, Pi)}
