import socket

from tests.e2e.programs.base import BIN, Program, end, wait_until
from tests.scripted import Call


class OpenClaw(Program):
    name = "openclaw"
    executable = "openclaw"
    _gateway = None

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
            "logging": {"file": str(self.home / "openclaw.log")},
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"scripted": provider}},
            "agents": {"defaults": defaults},
            # With no list, it loads dozens of bundled plugins.
            "plugins": {"allow": ["headway"], "slots": {"memory": "none"}},
        }
        self.write(".openclaw/openclaw.json", settings)

    def arguments(self, prompt, resume):
        return ["agent", *["--local"] * (self._gateway is None), "--agent", "main", "--message", prompt]

    def start_gateway(self):
        """Sub-agents need one. Later turns go through it."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.env |= {"OPENCLAW_GATEWAY_TOKEN": "dummy", "OPENCLAW_GATEWAY_PORT": str(port)}
        self.env |= {"OPENCLAW_SKIP_CHANNELS": "1", "OPENCLAW_SKIP_CRON": "1"}
        log = self.home / "gateway.log"
        with log.open("w") as output:
            command = "gateway run --allow-unconfigured --bind loopback".split()
            self._gateway = self.start(BIN / self.executable, *command, output=output)
        wait_until(lambda: "[gateway] ready" in log.read_text() or self._gateway.poll() is not None)
        assert self._gateway.poll() is None, log.read_text()

    def close(self):
        if self._gateway:
            end(self._gateway)

    def shell(self, command):
        return Call("exec", {"command": command})
