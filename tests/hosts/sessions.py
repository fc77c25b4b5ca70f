"""A session of a host that runs commands: it reads its settings, and gives each event to the hooks in them."""

import json
import os
import subprocess
from itertools import count

SETTINGS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "copilot-cli": ".copilot/hooks/headway.json",
    "gemini-cli": ".gemini/settings.json",
}
BEFORE = {"claude-code": "PreToolUse", "codex": "PreToolUse", "copilot-cli": "preToolUse", "gemini-cli": "BeforeTool"}


class Session:
    def __init__(self, home, host="claude-code", id="s", folder=None, **environment):
        self.host, self.id, self.folder, self.environment = host, id, folder or home.project, environment
        self.settings = [home.path / SETTINGS[host]]
        self.told = []
        """What the person was shown."""
        self._numbers = count()

    def commands(self, event):
        event = event[0].lower() + event[1:] if self.host == "copilot-cli" else event
        groups = [group for path in self.settings for group in json.loads(path.read_text())["hooks"].get(event, [])]
        return [handler["command"] for group in groups for handler in group["hooks"]]

    def start(self, command):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, shell=True, cwd=self.folder, env=os.environ | self.environment, **pipes)

    def payload(self, event, **fields):
        common = {"hook_event_name": event, "session_id": self.id, "cwd": str(self.folder), "turn_id": "t"}
        if self.host == "copilot-cli":
            common = {"sessionId": self.id, "cwd": str(self.folder)}
        return json.dumps(common | {"timestamp": str(next(self._numbers))} | fields).encode()

    def event(self, event, **fields):
        """All that its hooks replied, as text."""
        given, replies = self.payload(event, **fields), []
        for command in self.commands(event):
            with self.start(command) as process:
                stdout, stderr = process.communicate(given)
            assert (process.returncode, stderr) == (0, b"")
            *progress, reply = map(json.loads, stdout.splitlines() or ["{}"])
            self.told += [line["message"] for line in [*progress, reply] if line.get("type") == "progress"]
            replies.append(reply)
        self.told += [reply["systemMessage"] for reply in replies if "systemMessage" in reply]
        return json.dumps([{key: each[key] for key in each.keys() - {"systemMessage"}} for each in replies])

    def call(self, result="same", command="ls", **fields):
        """Whether it "ran", was "advised" or was "refused"."""
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"c{next(self._numbers)}"}
        if self.host == "copilot-cli":
            call = {"toolName": "bash", "toolArgs": {"command": command}}
        if '"deny"' in self.event(BEFORE[self.host], **call, **fields):
            return "refused"
        if self.host == "claude-code":
            after = self.event("PostToolBatch", tool_calls=[call | {"tool_response": result}], **fields)
        elif self.host == "codex":
            after = self.event("PostToolUse", **call, tool_response=result, **fields)
        elif self.host == "copilot-cli":
            after = self.event("postToolUse", **call, toolResult={"resultType": "success", "textResultForLlm": result})
        else:
            after = self.event("AfterTool", **call, tool_response={"llmContent": result})
        return "advised" if "[headway]" in after else "ran"

    def loop(self, result="same"):
        return [self.call(result) for _ in range(3)]


GUARDED = ["ran", "advised", "refused"]
UNHINDERED = ["ran"] * 3
