import json
import socket

from tests.e2e.programs.base import BIN, Program, end, wait_until
from tests.scripted import Call


class OpenClaw(Program):
    name = "openclaw"
    executable = "openclaw"
    session = "main"
    _gateway = None

    def configure(self):
        self.env |= {"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_DISABLE_BONJOUR": "1"}
        provider = {
            "baseUrl": f"{self.model.url}/v1",
            "apiKey": "dummy",
            "api": "openai-completions",
            "models": [{"id": "m", "name": "m", "reasoning": True, "contextWindow": 200_000, "maxTokens": 4096}],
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
        return ["agent", *["--local"] * (self._gateway is None), "--session-key", self.key, "--message", prompt]

    @property
    def key(self):
        return f"agent:main:{self.session}"

    def settings(self, change):
        path = self.home / ".openclaw/openclaw.json"
        change(settings := json.loads(path.read_text()))
        self.write(path, settings)

    def ask_gateway(self, method, **params):
        done = self.run(BIN / self.executable, "gateway", "call", method, "--json", "--params", json.dumps(params))
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def interactive(self):
        self.start_gateway()
        return ["tui"], "connected"

    def prepare_for_sub_agents(self):
        # A job's end would start a run of its own after the test's.
        self.settings(lambda settings: settings.update(tools={"exec": {"notifyOnExit": False}}))
        self.start_gateway()

    def start_gateway(self, *, channels=False):
        """Sub-agents need one. Later turns go through it."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.env |= {"OPENCLAW_GATEWAY_TOKEN": "dummy", "OPENCLAW_GATEWAY_PORT": str(port)}
        self.env |= {"OPENCLAW_SKIP_CRON": "1"} | ({} if channels else {"OPENCLAW_SKIP_CHANNELS": "1"})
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

    def shell_in(self, folder, command):
        return Call("exec", {"command": command, "workdir": str(folder)})

    def in_background(self, command):
        return Call("exec", {"command": command, "background": True})

    def write_file(self, path, text):
        return Call("write", {"path": path, "content": text})

    def subagent(self, script, **more):
        """The parent is reminded of how the task begins, which must not name the sub-agent's script."""
        task = {"task": "Help. " * 60 + script.prompt, "label": "helper", **more}
        return Call("tool_call", {"id": "sessions_spawn", "args": task})

    def delegate(self, *steps):
        """A sub-agent always runs in the background, so the parent looks at the list once it has finished."""
        script = self.model.script(*steps)

        def once_it_is_done(request):
            wait_until(lambda: len(script.requests) > len(steps))
            return Call("tool_call", {"id": "subagents", "args": {"action": "list"}})

        return [
            self.subagent(script, label=f"helper {script.mark[8:-1]}", expectsCompletionMessage=False),
            once_it_is_done,
        ]
