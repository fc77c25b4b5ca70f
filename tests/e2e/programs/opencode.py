import json

from tests.e2e.programs.base import Program
from tests.scripted import Call


class Opencode(Program):
    name = "opencode"
    executable = "opencode"

    def configure(self):
        switches = "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS CLAUDE_CODE".split()
        self.env |= {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}
        self.env["npm_config_offline"] = "true"  # With any plugin, it first waits for the registry.
        self.env["OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS"] = "1"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"m": {"limit": {"context": 200_000, "output": 4096}}},
        }
        settings = {
            "autoupdate": False,
            "share": "disabled",
            "model": "scripted/m",
            "small_model": "scripted/m",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": provider},
        }
        self.write(".config/opencode/opencode.json", settings)

    def arguments(self, prompt, resume):
        return ["run", "--title", "test", *["--continue"] * resume, prompt]

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def read(self, path):
        return Call("read", {"filePath": path})

    def write_file(self, path, text):
        return Call("write", {"filePath": path, "content": text})

    def subagent(self, script, **more):
        return Call("task", {"description": "help", "prompt": script.prompt, "subagent_type": "general", **more})

    def delegate(self, *steps):
        return [self.subagent(self.model.script(*steps))]

    def shell_in(self, folder, command):
        call = self.shell(command)
        return Call(call.tool, call.args | {"workdir": str(folder)})

    def interactive(self):
        return [], "m scripted"

    def set(self, **settings):
        path = self.home / ".config/opencode/opencode.json"
        self.write(path, json.loads(path.read_text()) | settings)


class Opencode2(Opencode):
    """It reads the same settings and plugins. Without `--standalone` it would leave a service running."""

    executable = "opencode2"

    def arguments(self, prompt, resume):
        return ["run", "--standalone", *super().arguments(prompt, resume)[1:]]

    def interactive(self):
        return ["--standalone"], "m scripted"

    def shell(self, command):
        return Call("shell", {"command": command})

    def in_background(self, command):
        return Call("shell", {"command": command, "background": True})

    def read(self, path):
        return Call("read", {"path": path})

    def write_file(self, path, text):
        return Call("write", {"path": path, "content": text})

    def subagent(self, script, **more):
        return Call("subagent", {"description": "help", "prompt": script.prompt, "agent": "general", **more})
