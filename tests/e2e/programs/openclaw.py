from tests.e2e.programs.base import Program
from tests.scripted import Call


class OpenClaw(Program):
    name = "openclaw"
    executable = "openclaw"

    def configure(self):
        self.env |= {"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_DISABLE_BONJOUR": "1"}
        provider = {
            "baseUrl": f"{self.model.url}/v1",
            "apiKey": "dummy",
            "api": "openai-completions",
            "models": [{"id": "m", "name": "m", "contextWindow": 200_000, "maxTokens": 4096}],
        }
        defaults = {
            "model": {"primary": "scripted/m"},
            "workspace": str(self.project),
            "skipBootstrap": True,
            "compaction": {"mode": "default"},
        }
        settings = {
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"scripted": provider}},
            "agents": {"defaults": defaults},
            # With no list, it loads dozens of bundled plugins.
            "plugins": {"allow": ["headway"], "slots": {"memory": "none"}},
        }
        self.write(".openclaw/openclaw.json", settings)

    def arguments(self, prompt, resume):
        return ["agent", "--local", "--agent", "main", "--message", prompt]

    def shell(self, command):
        return Call("exec", {"command": command})
