import shlex

from tests.e2e.programs.base import Program
from tests.scripted import Call


class Pi(Program):
    name = executable = "pi"

    def configure(self):
        self.env |= {"PI_OFFLINE": "1"}
        models = [{"id": "m", "reasoning": True}]
        provider = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": "dummy", "models": models}
        self.write(".pi/agent/models.json", {"providers": {"scripted": provider}})
        settings = {"defaultProvider": "scripted", "defaultModel": "m", "enableAnalytics": False}
        self.write(".pi/agent/settings.json", settings)

    def arguments(self, prompt, resume):
        return ["--approve", *["--continue"] * resume, "--print", prompt]

    def shell(self, command):
        return Call("bash", {"command": command})

    def write_file(self, path, text):
        return Call("write", {"path": path, "content": text})

    def delegate(self, *steps):
        """pi has no sub-agents. Its models start another pi."""
        return [self.shell(f"pi --print {shlex.quote(self.model.script(*steps).prompt)} </dev/null")]

    def interactive(self):
        return ["--approve"], "ctrl+c"

    def was_stopped(self, done):
        return done.returncode == 1 and "[headway]" in done.stderr
