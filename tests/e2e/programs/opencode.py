from tests.e2e.programs.base import Program
from tests.scripted import Call


class Opencode(Program):
    name = "opencode"
    executable = "opencode"

    def configure(self):
        switches = "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS CLAUDE_CODE".split()
        self.env |= {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}
        self.env["npm_config_offline"] = "true"  # With any plugin, it first waits for the registry.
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


class Opencode2(Opencode):
    """It reads the same settings and plugins."""

    executable = "opencode2"

    def arguments(self, prompt, resume):
        return ["run", "--standalone", *super().arguments(prompt, resume)[1:]]

    def shell(self, command):
        return Call("shell", {"command": command})
