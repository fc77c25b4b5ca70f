import json
from threading import Event

from tests.e2e.programs.base import PATIENCE_SECONDS, Program
from tests.scripted import Call

_PERMISSIONS = "--permission-mode default --allowedTools Bash,Read,Agent,Edit(./src/**)".split()


class ClaudeCode(Program):
    name = "claude-code"
    executable = "claude"
    hooks_file = ".claude/settings.json"

    def configure(self):
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def arguments(self, prompt, resume):
        return ["-p", prompt, *_PERMISSIONS, "--output-format", "stream-json", "--verbose", *["--continue"] * resume]

    def interactive(self):
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", answers)
        return _PERMISSIONS, "for shortcuts"

    def shell(self, command):
        return Call("Bash", {"command": command})

    def in_background(self, command):
        return Call("Bash", {"command": command, "run_in_background": True})

    def write_file(self, path, text):
        return Call("Write", {"file_path": str(self.project / path), "content": text})

    def delegate(self, first, *steps):
        """In the background. The parent ends its reply, and the report wakes it."""
        asleep = Event()

        def once_the_parent_sleeps(request):
            asleep.wait(PATIENCE_SECONDS)
            return first

        def sleep(request):
            asleep.set()
            return "I will go on when it reports."

        child = self.model.script(once_the_parent_sleeps, *steps)
        return [Call("Agent", {"description": "Help", "prompt": child.prompt, "run_in_background": True}), sleep]

    def was_stopped(self, done):
        return json.loads(done.stdout.splitlines()[-1])["terminal_reason"] in ("hook_stopped", "stop_hook_prevented")
